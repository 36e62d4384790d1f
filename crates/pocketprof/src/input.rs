//! From file names to a named, filtered profile: the first half of every reading command.

use crate::filter_args::FilterArgs;
use crate::host_files::HostFiles;
use crate::output::{failure, warn};
use crate::symbol_args::SymbolArgs;
use anyhow::Result;
use clap::Args;
pub use pocketprof_agent::options::DEFAULT_FILE;
use pocketprof_profile::{Filter, Names, Profile, Selection};
use pocketprof_symbols::{SymbolOptions, symbolize};
use pocketprof_views::{explain_filter_error, text};
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct InputArgs {
    /// Profiles to read and merge; - is standard input
    #[arg(value_name = "FILE", default_value = DEFAULT_FILE)]
    pub files: Vec<PathBuf>,
    /// Count inlined code as part of the function that holds it
    #[arg(long)]
    no_inline: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

/// How much a command shows of each frame. Each step costs more reading of debug information.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Libraries,
    Functions,
    Lines,
}

pub struct Input {
    profile: Profile,
    names: Names,
    filter: Filter,
}

impl InputArgs {
    pub fn load(self, detail: Detail) -> Result<Input> {
        let mut host = HostFiles::new(self.symbols.options().map_err(failure)?);
        let mut merged: Option<Profile> = None;
        for path in &self.files {
            let profile = read(path, &mut host)?;
            match &mut merged {
                Some(merged) => merged.merge(profile),
                None => merged = Some(profile),
            }
        }
        let (profile, filter) = (merged.unwrap_or_default(), Filter::from(self.filter));
        if profile.samples.is_empty() && !profile.warnings.is_empty() {
            let cause = profile.warnings.join("; ");
            return Err(failure(format!(
                "{cause}, and no sample is left; copy or record it again"
            )));
        }
        profile.warnings.iter().for_each(|warning| warn(warning));
        let filters_functions =
            !filter.functions.is_empty() || !filter.ignored_functions.is_empty();
        let inlines = !self.no_inline && (detail >= Detail::Functions || filters_functions);
        let options =
            SymbolOptions { inlines, lines: detail == Detail::Lines, ..host.options.clone() };
        Ok(Input { names: symbolize(&profile, &options), profile, filter })
    }
}

impl Input {
    pub fn select(&self) -> Result<Selection<'_>> {
        let Input { profile, names, filter } = self;
        Selection::new(profile, names, filter)
            .map_err(|error| failure(explain_filter_error(profile, names, filter, &error)))
    }
}

/// For output that has no quality account of its own, or that no person reads.
pub fn warn_of_flaws(selection: &Selection) {
    text::cautions(selection).iter().for_each(|caution| warn(caution));
    text::why_no_samples(selection.profile).iter().for_each(|reason| warn(reason));
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn read(path: &Path, host: &mut HostFiles) -> Result<Profile> {
    let (name, result) = if is_standard_stream(path) {
        if io::stdin().is_terminal() {
            return Err(failure(
                "standard input is a terminal; pipe a profile in, or name its file",
            ));
        }
        ("standard input".into(), pocketprof_formats::read_with(io::stdin().lock(), host))
    } else {
        let file = File::open(path).map_err(Into::into);
        (
            path.display().to_string(),
            file.and_then(|file| pocketprof_formats::read_with(file, host)),
        )
    };
    let mut profile =
        result.map_err(|error| failure(format!("{name}: {}", explain(path, &error))))?;
    profile.warnings.iter_mut().for_each(|warning| *warning = format!("{name}: {warning}"));
    Ok(profile)
}

fn explain(path: &Path, error: &pocketprof_formats::Error) -> String {
    let pocketprof_formats::Error::Io(cause) = error else { return error.to_string() };
    match cause.kind() {
        ErrorKind::NotFound if path == Path::new(DEFAULT_FILE) => {
            "no such file in this folder; make one with `pocketprof record -- COMMAND`, or name a profile".into()
        }
        ErrorKind::NotFound => "no such file; check the name, or make it with `pocketprof record -o FILE`".into(),
        ErrorKind::PermissionDenied => {
            "permission denied; only its owner may read a recording, so run as that user, or chown it".into()
        }
        ErrorKind::IsADirectory => "it is a folder; name a profile in it".into(),
        _ => cause.to_string(),
    }
}
