//! `load.c` on a board, and what a profile of it must show.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use pocketprof_lab::process::Run;
use pocketprof_lab::{Arch, Board, Job, Tree};
use serde_json::Value;

/// Each call chain from `main` down, with its sixths of the time.
const CHAINS: [(&str, &str, f64); 3] = [
    ("one", "main;one;spin", 1.0),
    ("two", "main;two;grow;spin", 2.0),
    ("three", "main;three;descend;descend;descend;spin", 3.0),
];

pub struct Load {
    /// Has the agent, and the program as it ships: stripped, as `/job/load`.
    pub job: Job,
    /// The developer's copy of the device's files, with symbols.
    sysroot: Tree,
}

impl Load {
    pub fn new(board: Board, arch: Arch, flags: &[&str]) -> Result<Self> {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/boards/load.c");
        let flags = [&["-O2", "-g", "-fomit-frame-pointer", "-fasynchronous-unwind-tables"], flags];
        let sysroot = Tree::new()?;
        sysroot.compile(arch, &source, &flags.concat(), "/job/load")?;
        let job = Job::new(board)?;
        job.root.copy(sysroot.path(), "/")?;
        arch.tool("strip").arg(job.root.join("/job/load")).text()?;
        job.root.add_agent(board.arch)?;
        Ok(Self { job, sysroot })
    }

    /// The output of a reading command of `pocketprof`.
    pub fn read(&self, recording: &Path, command: &[&str]) -> Result<String> {
        let mut pocketprof = Command::new(env!("CARGO_BIN_EXE_pocketprof"));
        pocketprof.args(command).arg(recording).arg("--sysroot").arg(self.sysroot.path());
        pocketprof.env("XDG_CACHE_HOME", self.sysroot.join("cache")).text()
    }

    /// A column's sum over the rows of `report --by KEY` whose key `matches`.
    pub fn samples(
        &self,
        recording: &Path,
        key: &str,
        column: &str,
        matches: impl Fn(&str) -> bool,
    ) -> Result<f64> {
        let report = self.read(recording, &["report", "--json", "-t", "0", "--by", key])?;
        let report: Value = serde_json::from_str(&report)?;
        let rows = report["rows"].as_array().expect("a report has rows").iter();
        let rows = rows.filter(|row| matches(row[key].as_str().expect("keys are strings")));
        Ok(rows.map(|row| row[column].as_f64().expect("counts are numbers")).sum())
    }

    /// Checks that every stack in `spin` is whole and is one of the true ones, and counts them.
    pub fn assert_true_chains(&self, recording: &Path) -> Result<f64> {
        let folded = self.read(recording, &["export", "--format", "folded"])?;
        let mut in_spin = 0.0;
        for line in folded.lines() {
            let (stack, count) = line.rsplit_once(' ').expect("a line ends in its count");
            // An interrupt may lie above `spin`.
            let frames: Vec<_> = stack.split(';').collect();
            let Some(top) = frames.iter().position(|&frame| frame == "spin") else { continue };
            let main = frames.iter().position(|&frame| frame == "main").unwrap_or(0);
            let chain = frames[main.min(top)..=top].join(";");
            assert!(CHAINS.iter().any(|(_, known, _)| chain == *known), "{line}\nin\n{folded}");
            // Between the two are `__libc_start_main` and its unexported helper.
            assert!(frames[0].ends_with("_start") && main == 3, "not whole: {line}");
            in_spin += count.parse::<f64>()?;
        }
        let all = self.samples(recording, "function", "self_samples", |_| true)?;
        assert!(in_spin >= 300.0 && in_spin >= 0.95 * all, "{in_spin} of {all}:\n{folded}");
        Ok(in_spin)
    }

    /// Checks the chains and their shares.
    pub fn assert_designed_profile(&self, recording: &Path) -> Result<()> {
        let in_spin = self.assert_true_chains(recording)?;
        for (function, _, sixths) in CHAINS {
            let total = self.samples(recording, "function", "total_samples", |f| f == function)?;
            let share = total / in_spin;
            assert!((share - sixths / 6.0).abs() < 0.02, "{function} has a share of {share}");
        }
        Ok(())
    }
}
