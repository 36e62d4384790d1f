//! `archive`: a profile and its symbols in one file, which every reading command takes.

use crate::host_files::HostFiles;
use crate::input::{self, DEFAULT_FILE};
use crate::output::{failure, warn};
use crate::symbol_args::SymbolArgs;
use anyhow::Result;
use clap::Args;
use pocketprof_agent::text::{bytes, count, say, shell_word};
use pocketprof_profile::ModuleKind;
use pocketprof_symbols::FileFinder;
use std::collections::BTreeSet;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct ArchiveArgs {
    /// The profile to bundle
    #[arg(value_name = "FILE", default_value = DEFAULT_FILE)]
    file: PathBuf,
    /// Where to write [default: FILE.tar.gz]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(args: ArchiveArgs) -> Result<()> {
    let output = args.output.unwrap_or_else(|| args.file.with_added_extension("tar.gz"));
    if args.file.metadata().is_ok_and(|file| !file.is_file())
        || input::is_standard_stream(&args.file)
    {
        return Err(failure("archive reads its profile twice; save it to a file first"));
    }
    if same_file::is_same_file(&args.file, &output).unwrap_or(false) {
        return Err(failure("that would overwrite the profile; choose another name with -o"));
    }
    let mut host = HostFiles::new(args.symbols.options().map_err(failure)?);
    let profile = input::read(&args.file, &mut host)?;
    if host.has_read_archive() {
        return Err(failure(format!("{} is an archive already", args.file.display())));
    }
    profile.warnings.iter().for_each(|warning| warn(warning));

    let finder = FileFinder::new(&profile, &host.options);
    let mut files = BTreeSet::new();
    for module in &profile.modules {
        let found = match module.kind {
            ModuleKind::File | ModuleKind::Kernel => finder.paths(module),
            _ => continue,
        };
        if module.kind == ModuleKind::File && found.code.is_none() && found.debug.is_none() {
            let path = String::from_utf8_lossy(&module.path);
            warn(&format!(
                "{path} was not found, so it will have no names; add --sysroot or --symbols"
            ));
        }
        files.extend([found.code, found.debug, found.supplement].into_iter().flatten());
    }

    let files = Vec::from_iter(files);
    let size = write(&args.file, &files, &output).map_err(|error| {
        failure(format!("cannot write {}: {error}; choose another place with -o", output.display()))
    })?;
    let (files, name) = (count(files.len() as u64, "file"), shell_word(&output.to_string_lossy()));
    say(&format!(
        "bundled the profile and {files} in {}. Next: pocketprof report {name}",
        bytes(size)
    ));
    Ok(())
}

/// Like a recording, it is readable by its owner only; and it gets its name once it is whole.
fn write(profile: &Path, files: &[PathBuf], output: &Path) -> std::io::Result<u64> {
    let mut file = tempfile::NamedTempFile::new_in(output.parent().unwrap_or(Path::new("")))?;
    pocketprof_formats::archive::write(profile, files, BufWriter::new(&mut file))?;
    Ok(file.persist(output)?.metadata()?.len())
}
