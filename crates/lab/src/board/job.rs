//! One boot of a board: files and commands in, output and files out.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::{Board, initramfs, qemu};
use crate::Tree;
use crate::process::{Background, Run};

/// How long a board that is past its limit gets to send what it has.
const GRACE: Duration = Duration::from_secs(15);

pub struct Job {
    pub board: Board,
    /// What the board finds in its root, besides busybox.
    pub root: Tree,
    /// With more than one, time is the host's.
    pub cpus: u32,
    /// Follow the host's clock. By default the board counts instructions as time, so that sample
    /// counts do not depend on the host's load.
    pub real_time: bool,
    /// A guard against hangs, by the host's clock.
    pub limit: Duration,
    /// An image to boot in place of Debian's.
    pub kernel: Option<PathBuf>,
}

pub struct Outcome {
    /// The shell's exit status, which is that of the last command.
    pub status: u8,
    pub stdout: String,
    pub stderr: String,
    results: Tree,
}

impl Job {
    pub fn new(board: Board) -> Result<Self> {
        let limit = Duration::from_secs(300);
        Ok(Self { board, root: Tree::new()?, cpus: 1, real_time: false, limit, kernel: None })
    }

    /// Boots the board, and runs shell `commands` as root in `/job`.
    pub fn run(&self, commands: &str) -> Result<Outcome> {
        self.start(commands, Command::new("env"), &[])?.finish(self.limit)
    }

    /// As [`Self::run`], but stops at the first command that fails, and makes that an error.
    pub fn run_ok(&self, commands: &str) -> Result<Outcome> {
        let outcome = self.run(&format!("set -e\n{commands}"))?;
        let Outcome { status, stdout, stderr, .. } = &outcome;
        ensure!(*status == 0, "status {status} on {}:\n{stdout}{stderr}", self.board.name);
        Ok(outcome)
    }

    /// `launcher` is a command that executes its arguments, such as `env`.
    pub(crate) fn start(
        &self,
        commands: &str,
        mut launcher: Command,
        qemu_options: &[&str],
    ) -> Result<Running> {
        let scratch = Tree::new()?;
        let busybox = self.board.debian().unpack(&["busybox-static"])?;
        let in_usr = busybox.join("usr/bin/busybox");
        let busybox = if in_usr.exists() { in_usr } else { busybox.join("bin/busybox") };
        scratch.copy(&busybox, "base/.lab/busybox")?;
        scratch.write("base/.lab/commands", commands)?;
        scratch.write_script("base/init", include_str!("init.sh"))?;
        scratch.write("initramfs", initramfs::pack(&[&scratch.join("base"), self.root.path()])?)?;

        qemu::add_to(&mut launcher, self, scratch.path())?;
        let log = File::options().create(true).append(true).open(scratch.join("log"))?;
        launcher.args(qemu_options).stdin(Stdio::piped()).stdout(Stdio::piped());
        launcher.stderr(log.try_clone()?);
        let mut qemu = Background::spawn(launcher)?;

        let console = qemu.child.stdout.take().expect("it is piped");
        let (send, results) = mpsc::channel();
        std::thread::spawn(move || read_results(console, log).map(|archive| send.send(archive)));
        Ok(Running { qemu, results, scratch, name: self.board.name })
    }

    /// The folder with this kernel's network drivers.
    pub(crate) fn modules(&self) -> Result<PathBuf> {
        self.board.kernel.fetch(self.board.debian())
    }
}

/// Copies the console to `log` until `init.sh` announces its archive, and returns that.
fn read_results(console: impl Read, mut log: File) -> Option<Vec<u8>> {
    let mut console = BufReader::new(console);
    let size = console.by_ref().split(b'\n').map_while(Result::ok).find_map(|line| {
        let line = String::from_utf8_lossy(&line);
        writeln!(log, "{}", line.trim_end()).ok()?;
        line.split_once("@@results ")?.1.parse().ok()
    })?;
    let mut archive = vec![0; size];
    console.read_exact(&mut archive).ok()?;
    Some(archive)
}

/// A board that runs until this is dropped.
pub(crate) struct Running {
    qemu: Background,
    results: Receiver<Vec<u8>>,
    scratch: Tree,
    name: &'static str,
}

impl Running {
    pub(crate) fn has_ended(&mut self) -> bool {
        !matches!(self.qemu.child.try_wait(), Ok(None))
    }

    pub(crate) fn finish(mut self, limit: Duration) -> Result<Outcome> {
        let mut archive = self.results.recv_timeout(limit);
        if archive == Err(RecvTimeoutError::Timeout) {
            self.qemu.child.stdin.as_mut().expect("it is piped").write_all(b"\n")?;
            archive = self.results.recv_timeout(GRACE);
        }
        let Ok(archive) = archive else {
            let log = fs::read_to_string(self.scratch.join("log"))?;
            bail!("{} crashed or hangs. Its console:\n{log}", self.name);
        };
        self.scratch.write("results.tar", archive)?;
        let results = Tree::new()?;
        let mut tar = Command::new("tar");
        tar.current_dir(results.path()).args(["--no-same-owner", "-xmf"]);
        tar.arg(self.scratch.join("results.tar")).text()?;

        let read = |name| {
            let bytes = fs::read(results.join(".lab/run").join(name))?;
            anyhow::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        let (stdout, stderr) = (read("stdout")?, read("stderr")?);
        let Ok(status) = read("status") else {
            bail!("{} did not finish within {limit:?}. Its output:\n{stdout}{stderr}", self.name);
        };
        Ok(Outcome { status: status.trim().parse()?, stdout, stderr, results })
    }
}

impl Outcome {
    /// The host's copy of the board's `/out`, which lasts as long as this outcome.
    pub fn out(&self) -> PathBuf {
        self.results.join("out")
    }
}
