//! `pocketprof report`.

use crate::input::{Detail, InputArgs, warn_of_flaws};
use crate::output::{failure, stdout_style, to_stdout, warn};
use anyhow::{Result, bail};
use clap::{ArgGroup, Args, FromArgMatches, ValueEnum};
use pocketprof_profile::{Direction, Key, Rank, Selection};
use pocketprof_views::{Report, find_function, json, text};
use std::path::Path;

#[derive(Args)]
#[command(group = ArgGroup::new("shape").args(["bottom_up", "callers", "callees", "calls", "sort"]))]
pub struct ReportArgs {
    /// Group by these keys, each nested in the one before: process, thread, cpu, library,
    /// function, file, line, address, or program for all the processes of one name
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    by: Vec<Key>,
    /// Order the rows, and apply the threshold, by this column [default: self]
    #[arg(long, value_name = "COLUMN", conflicts_with = "tree")]
    sort: Option<Column>,
    /// Show the call tree, from callers to callees
    #[arg(long)]
    tree: bool,
    /// Show the call tree, from the running functions to their callers
    #[arg(long)]
    bottom_up: bool,
    /// Show the tree of one function's callers
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,
    /// Show the tree of one function's callees
    #[arg(long, value_name = "FUNCTION")]
    callees: Option<String>,
    /// Show one function's direct callers and callees
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["tree", "by"])]
    calls: Option<String>,
    /// Hide what has less than this share [default: 0.5; 1 in a tree; 0 in JSON]
    #[arg(short, long, value_name = "PERCENT", value_parser = parse_percent)]
    threshold: Option<f64>,
    /// Write JSON, for scripts
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Column {
    #[value(name = "self")]
    Own,
    Total,
}

/// What the options ask for, before any profile is read.
enum Request {
    Ready(Report),
    TreeAt { keys: Vec<Key>, direction: Direction, pattern: String },
    Calls(String),
}

/// What `pocketprof report FILE` shows.
pub fn overview(file: &Path) -> Result<()> {
    let command = ReportArgs::augment_args(clap::Command::new("report"));
    let matches = command.try_get_matches_from([Path::new("report"), Path::new("--"), file])?;
    run(ReportArgs::from_arg_matches(&matches)?)
}

pub fn run(args: ReportArgs) -> Result<()> {
    let (request, detail) = (args.request()?, args.detail());
    let input = args.input.load(detail)?;
    let selection = input.select()?;
    let report = request.resolve(&selection)?;
    if args.json {
        warn_of_flaws(&selection);
        to_stdout(|out| json::report(out, &selection, &report, args.threshold))
    } else {
        to_stdout(|out| text::report(out, stdout_style(), &selection, &report, args.threshold))
    }
}

impl ReportArgs {
    fn direction(&self) -> Option<Direction> {
        if self.bottom_up || self.callers.is_some() {
            Some(Direction::BottomUp)
        } else {
            (self.tree || self.callees.is_some()).then_some(Direction::TopDown)
        }
    }

    fn request(&self) -> Result<Request> {
        let mut keys = self.by.clone();
        if let Some((_, key)) = keys.iter().enumerate().find(|(at, key)| keys[..*at].contains(key))
        {
            bail!("--by names {} twice", key.name());
        }
        if let Some(pattern) = &self.calls {
            return Ok(Request::Calls(pattern.clone()));
        }
        let Some(direction) = self.direction() else {
            let rank = if let Some(Column::Total) = self.sort { Rank::Total } else { Rank::Own };
            if keys.is_empty() && self.sort.is_none() {
                return Ok(Request::Ready(Report::Overview));
            } else if keys.is_empty() {
                keys.push(Key::Function);
                keys.extend(self.json.then_some(Key::Library));
            }
            return Ok(Request::Ready(Report::Rows { keys, rank }));
        };
        // Every node of a tree has these two.
        keys.retain(|key| !matches!(key, Key::Function | Key::Library));
        if let Some(key) = keys.iter().find(|key| key.is_of_frames()) {
            bail!(
                "a call tree is made of functions; for a table by {}, use --by alone",
                key.name()
            );
        }
        Ok(match self.callers.clone().or(self.callees.clone()) {
            Some(pattern) => Request::TreeAt { keys, direction, pattern },
            None => Request::Ready(Report::Tree { keys, direction, start: None }),
        })
    }

    fn detail(&self) -> Detail {
        let of_key = |key: &Key| match key {
            Key::File | Key::Line => Detail::Lines,
            Key::Function | Key::Address => Detail::Functions,
            _ => Detail::Libraries,
        };
        let is_table = !self.by.is_empty() && self.direction().is_none();
        self.by.iter().map(of_key).max().filter(|_| is_table).unwrap_or(Detail::Functions)
    }
}

impl Request {
    fn resolve(self, selection: &Selection) -> Result<Report> {
        let find = |pattern: &str| -> Result<_> {
            let (function, remark) = find_function(selection, pattern).map_err(failure)?;
            remark.iter().for_each(|remark| warn(remark));
            Ok(function)
        };
        Ok(match self {
            Request::Ready(report) => report,
            _ if selection.total().is_zero() => Report::Overview,
            Request::Calls(pattern) => Report::Calls(find(&pattern)?),
            Request::TreeAt { keys, direction, pattern } => {
                Report::Tree { keys, direction, start: Some(find(&pattern)?) }
            }
        })
    }
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .ok_or("give a percentage from 0 to 100")
}
