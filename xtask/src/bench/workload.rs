//! The programs that the benchmark records: Debian's own builds, with no frame pointers.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use pocketprof_lab::process::Run;

pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub command: Vec<OsString>,
    /// The target for whole stacks.
    pub whole_percent: f64,
}

fn source(name: &str) -> PathBuf {
    pocketprof_lab::checkout().join("xtask/workloads").join(name)
}

impl Workload {
    fn new(name: &'static str, title: &'static str, words: &[&str], last: OsString) -> Workload {
        let command = words.iter().map(Into::into).chain([last]).collect();
        Workload { name, title, command, whole_percent: 99.5 }
    }

    pub fn python(rounds: u64) -> Workload {
        let mut python =
            Workload::new("python", "CPython", &["/usr/bin/python3"], source("mixed.py").into());
        python.command.push(rounds.to_string().into());
        python
    }

    pub fn all(folder: &Path) -> Result<Vec<Workload>> {
        let deep = folder.join("deep");
        Command::new("gcc").arg("-O2").arg(source("deep.c")).arg("-o").arg(&deep).run()?;
        let compile = ["g++", "-O2", "-S", "-o", "/dev/null"];
        let query = ["sqlite3", ":memory:", ".quit", "-init"];
        Ok(vec![
            Workload::python(60),
            Workload::new("c++", "A C++ compile", &compile, source("templates.cpp").into()),
            Workload::new("sqlite", "SQLite", &query, source("orders.sql").into()),
            Workload {
                whole_percent: 97.0,
                ..Workload::new("deep", "Stacks 40 KB deep", &[], deep.into())
            },
        ])
    }
}
