//! Looks for the `perf-PID.map` of a process whose names the recorder did not store.

use crate::elf_file::open_regular;
use crate::find::FileFinder;
use pocketprof_profile::{Process, Setup, Symbol};
use pocketprof_recording::perf_map::parse_line;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Files are stamped by a clock that lags by up to a timer tick.
const STAMP_SLACK: Duration = Duration::from_millis(50);

pub fn file_name(process: &Process) -> PathBuf {
    format!("perf-{}.map", process.pid).into()
}

pub fn in_options(process: &Process, finder: &FileFinder) -> Option<PathBuf> {
    finder.called(&file_name(process)).next()
}

/// The map in `/tmp`, or an error if that may be of another process with the same number.
pub fn in_tmp(process: &Process, setup: &Setup) -> Option<Result<PathBuf, String>> {
    let path = Path::new("/tmp").join(file_name(process));
    let metadata = path.metadata().ok().filter(|_| setup.start_unix_ns != 0)?;
    let wall_time = |ns: u64| {
        let since_start = Duration::from_nanos(ns.saturating_sub(setup.start_ns));
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(setup.start_unix_ns) + since_start)
    };
    let started = wall_time(process.life.start_ns.unwrap_or(setup.start_ns))?;
    let ended = process.life.end_ns.and_then(wall_time);
    let why_not = if metadata.modified().ok()? + STAMP_SLACK < started {
        "is older than the process"
    } else if metadata.created().ok().zip(ended).is_some_and(|(made, end)| made > end + STAMP_SLACK)
    {
        "was made after the process ended"
    } else {
        return Some(Ok(path));
    };
    Some(Err(format!("{} {why_not}; give it to --symbols if it is the right one", path.display())))
}

/// The entries that cover any of the sorted `addresses`, in the order of the file.
pub fn read(path: &Path, addresses: &[u64]) -> Result<Vec<Symbol>, String> {
    let file = open_regular(path)
        .map_err(|error| format!("{} cannot be used: {error}", path.display()))?;
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    let is_hit = |symbol: &Symbol| !crate::claims::inside(addresses, extent(symbol)).is_empty();
    Ok(lines.filter_map(|line| parse_line(&line)).filter(is_hit).collect())
}

pub fn extent(symbol: &Symbol) -> std::ops::Range<u64> {
    symbol.start.0..symbol.start.0.saturating_add(symbol.size)
}
