//! Names for generated code, from the `/tmp/perf-PID.map` of each process that was hit in it.
//!
//! They go into the recording because the file is on the device, or in a container, and a later
//! process with the same pid will overwrite it.

use super::files::open_regular;
use super::{procfs, sys};
use pocketprof_elf::FileOffset;
use pocketprof_recording::{ModuleId, Sink, Symbol, perf_map};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

const MAX_LINE_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct JitMaps(BTreeMap<ModuleId, Process>);

struct Process {
    own: Map,
    /// That of the process that it was forked from, which names the code that it began with.
    inherited: Option<Map>,
    hit: Hits,
}

type Hits = BTreeMap<FileOffset, Option<Symbol>>;

struct Map {
    pid: u32,
    uid: Option<u32>,
    /// Seconds since 1970. An older file was left by an earlier process.
    started: i64,
    /// In its own root; and in ours, for a runtime that writes the file as it exits.
    paths: Vec<PathBuf>,
    /// Opened early, because a container's files go when its last process does.
    file: Option<File>,
}

impl JitMaps {
    pub fn watch(&mut self, module: ModuleId, pid: u32) {
        let new = || Process { own: Map::new(pid), inherited: None, hit: Hits::new() };
        self.0.entry(module).or_insert_with(new).own.open();
    }

    pub fn inherit(&mut self, module: ModuleId, origin_pid: u32) {
        if let Some(process) = self.0.get_mut(&module) {
            process.inherited.get_or_insert_with(|| Map::new(origin_pid)).open();
        }
    }

    /// Returns whether the module is one of those watched.
    pub fn want(&mut self, module: ModuleId, offset: FileOffset) -> bool {
        self.0.get_mut(&module).map(|process| process.hit.insert(offset, None)).is_some()
    }

    /// Names the code of processes that have ended; or of all, when the recording does.
    pub fn resolve(&mut self, all: bool, sink: &mut dyn Sink) {
        self.0.retain(|&module, process| {
            process.own.open();
            let goes_on = !all && procfs::living_thread(process.own.pid).is_some();
            if !goes_on {
                for map in process.inherited.iter_mut().chain([&mut process.own]) {
                    map.read_names(&mut process.hit);
                }
                let mut symbols: Vec<&Symbol> = process.hit.values().flatten().collect();
                symbols.dedup();
                symbols.into_iter().for_each(|symbol| sink.symbol(module, symbol));
            }
            goes_on
        });
    }
}

impl Map {
    fn new(pid: u32) -> Map {
        let status = procfs::status(pid);
        let last_number = |name| procfs::field(&status, name)?.rsplit('\t').next()?.parse().ok();
        let own_pid = last_number("NSpid").unwrap_or(pid);
        let mut paths = vec![format!("/proc/{pid}/root/tmp/perf-{own_pid}.map").into()];
        paths.extend((own_pid == pid).then(|| format!("/tmp/perf-{pid}.map").into()));

        let seconds = |clock| (sys::clock_ns(clock) / 1_000_000_000) as i64;
        let age = procfs::stat(pid, pid).map_or(0, |stat| {
            seconds(libc::CLOCK_BOOTTIME)
                - (stat.start_ticks / sys::config(libc::_SC_CLK_TCK)) as i64
        });
        let started = seconds(libc::CLOCK_REALTIME) - age - 2;
        Map { pid, uid: last_number("Uid"), started, paths, file: None }
    }

    fn open(&mut self) {
        if self.file.is_none() {
            let mut found = self.paths.iter().filter_map(|path| open_regular(path));
            let is_its_own = |(_, metadata): &(File, std::fs::Metadata)| {
                metadata.mtime() >= self.started && self.uid.is_none_or(|uid| uid == metadata.uid())
            };
            self.file = found.find(is_its_own).map(|(file, _)| file);
        }
    }

    /// A later line describes the code that replaced an earlier line's.
    fn read_names(&mut self, hit: &mut Hits) {
        self.open();
        let Some(file) = self.file.take() else { return };
        let mut reader = BufReader::new(file);
        let mut line = Vec::new();
        while (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|n| n > 0) {
            if let Some(symbol) = perf_map::parse_line(&line) {
                let end = FileOffset(symbol.start.0.saturating_add(symbol.size));
                hit.range_mut(symbol.start..end).for_each(|(_, name)| *name = Some(symbol.clone()));
            }
            line.clear();
        }
    }
}
