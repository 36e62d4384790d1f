//! Running processes: finding them, and describing what they did before we came.

use super::{procfs, sys};
use crate::options::{RecordOptions, Selector};
use crate::text::say;
use crate::{Error, Result};
use pocketprof_capture::perf::Record;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

/// Long enough for `program & pocketprof record -p program`, short enough to show a typing error.
const DEFAULT_WAIT_NS: u64 = 5_000_000_000;
/// A program that we do not see at once gets this long before we say that we are waiting.
const SILENT_WAIT_NS: u64 = 200_000_000;

pub fn find_processes(selectors: &[Selector], options: &RecordOptions) -> Result<Vec<u32>> {
    let mut pids = Vec::new();
    for selector in selectors {
        let found = match selector {
            Selector::Pid(pid) => vec![process_of(*pid)?],
            Selector::Name(name) => wait_for_name(name, options)?,
        };
        for pid in found {
            if !pids.contains(&pid) {
                pids.push(pid);
            }
        }
    }
    Ok(pids)
}

fn process_of(tid: u32) -> Result<u32> {
    let pid = procfs::field(&procfs::status(tid), "Tgid").and_then(|pid| pid.parse().ok());
    pid.filter(|&pid| procfs::living_thread(pid).is_some())
        .ok_or_else(|| Error::new(format!("no process has pid {tid}; `ps` lists those that run")))
}

fn wait_for_name(name: &OsStr, options: &RecordOptions) -> Result<Vec<u32>> {
    let start_ns = sys::now_ns();
    let mut is_silent = true;
    loop {
        let search_start_ns = sys::now_ns();
        let mut pids = procfs::pids();
        pids.retain(|&pid| pid != std::process::id() && is_named(pid, name.as_bytes()));
        if !pids.is_empty() {
            return Ok(pids);
        }
        let (name, now_ns) = (name.to_string_lossy(), sys::now_ns());
        if now_ns - start_ns > DEFAULT_WAIT_NS && !options.wait {
            return Err(Error::new(format!(
                "no process is named `{name}`; check with `ps`, or add --wait if it starts later"
            )));
        }
        if now_ns - start_ns > SILENT_WAIT_NS && std::mem::take(&mut is_silent) && !options.quiet {
            say(&format!("waiting for a process named `{name}`"));
        }
        // Searching takes a tenth of a CPU at most, however slow the board.
        std::thread::sleep(Duration::from_nanos((9 * (now_ns - search_start_ns)).max(5_000_000)));
    }
}

fn is_named(pid: u32, name: &[u8]) -> bool {
    let Some(stat) = procfs::stat(pid, pid) else { return false };
    // The kernel keeps 15 bytes of a name, and a script's name is its interpreter's argument.
    let is_cut = name.len() > 15 && name.starts_with(stat.name.as_bytes()) && stat.name.len() == 15;
    let arguments = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let mut words = arguments.split(|&byte| byte == 0).take(if is_cut { 2 } else { 1 });
    let is_it =
        |word: &[u8]| word == name || word.rsplit(|&byte| byte == b'/').next() == Some(name);
    (stat.name.as_bytes() == name || !name.is_empty() && words.any(is_it))
        && procfs::living_thread(pid).is_some()
}

/// Parents first. It leaves out `pids` themselves, and this recorder with its own children.
pub fn descendants(pids: &[u32]) -> Vec<u32> {
    let all = if pids.is_empty() { Vec::new() } else { procfs::pids() };
    let others = all.into_iter().filter(|pid| *pid != std::process::id() && !pids.contains(pid));
    let mut others: Vec<(u32, u32)> =
        others.filter_map(|pid| Some((pid, procfs::stat(pid, pid)?.parent_pid))).collect();
    let (mut family, mut next) = (pids.to_vec(), 0);
    while let Some(&parent) = family.get(next) {
        family.extend(others.extract_if(.., |other| other.1 == parent).map(|child| child.0));
        next += 1;
    }
    family.split_off(pids.len())
}

/// Gives the records that the kernel would have, had we watched the process from its start.
pub fn describe_process(pid: u32, mut each: impl FnMut(Record)) {
    let Some(living) = procfs::living_thread(pid) else { return };
    let mut ended = Vec::new();
    for tid in procfs::threads(pid) {
        let Some(stat) = procfs::stat(pid, tid) else { continue };
        each(Record::Comm { pid, tid, name: stat.name.as_bytes(), is_exec: false, time_ns: 0 });
        ended.extend(stat.is_dead.then_some(tid));
    }
    ended.into_iter().for_each(|tid| each(Record::Exit { tid, time_ns: 0 }));
    let maps = fs::read(format!("/proc/{living}/maps")).unwrap_or_default();
    procfs::executable_mappings(pid, &maps).map(Record::Mmap).for_each(each);
}

/// The command line of a process, for a recording's title.
pub fn command_line(pid: u32) -> Vec<String> {
    procfs::text(&format!("/proc/{pid}/cmdline")).split_terminator('\0').map(Into::into).collect()
}
