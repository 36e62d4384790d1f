//! One board that the tests take turns with, and a new host for each.

use pocketprof_lab::process::{Run, find};
use pocketprof_lab::{Arch, Board, Job, NetBoard, Tree, cross};
use serde_json::Value;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub const POCKETPROF: &str = env!("CARGO_BIN_EXE_pocketprof");
pub const SSH: &str = "--ssh=board";
pub const ADB: &str = "--adb";

pub static AGENT: LazyLock<PathBuf> = LazyLock::new(|| cross::agent(Arch::ARMV7).unwrap());
static BOARD: Mutex<Option<NetBoard>> = Mutex::new(None);

/// Undoes whatever the last test did. The kernel lowers its highest sample rate by itself if a busy
/// host stalls it in a counter's interrupt.
const RESET: &str = r"
killall -9 shares writer 2>/dev/null
umount -l /tmp /data/local /root 2>/dev/null
[ -e /dev/pts/ptmx ] || umount -l /dev
rm -rf /tmp/* /data/local/tmp/* /dev/pocketprof-* /root/pocketprof-* /usr/lib/debug
echo 100000 >/proc/sys/kernel/perf_event_max_sample_rate
chmod 1777 /data/local/tmp
chmod 4755 /job/become";

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/remote/fixtures").join(name)
}

fn boot() -> anyhow::Result<NetBoard> {
    let job = Job::new(Board::ARMV7)?;
    let root = &job.root;
    root.add_packages(&job.board.debian().unpack_with_libraries(&["dash", "mksh", "toybox"])?)?;
    root.compile(Arch::ARMV7, &fixture("become.c"), &[], "/job/become")?;
    let flags = ["-O2", "-g", "-funwind-tables"];
    let shares = root.compile(Arch::ARMV7, &fixture("shares.c"), &flags, "/job/shares")?;
    let objcopy = |options: &[&str], to| {
        let mut objcopy = Arch::ARMV7.tool("objcopy");
        objcopy.current_dir(root.join("/job")).args(options).arg(&shares).arg(to).run()
    };
    objcopy(&["--only-keep-debug"], "shares.debug")?;
    objcopy(&["--strip-all", "--add-gnu-debuglink=shares.debug"], "stripped")?;

    extern "C" fn shut_down() {
        drop(BOARD.lock().unwrap_or_else(PoisonError::into_inner).take());
    }
    // SAFETY: the function takes no arguments, and runs when no test holds the lock any more.
    unsafe { libc::atexit(shut_down) };
    NetBoard::start(job)
}

pub struct Bench {
    board: MutexGuard<'static, Option<NetBoard>>,
    /// The working folder, the home and the cache of the host.
    pub host: Tree,
}

impl Bench {
    pub fn new() -> Bench {
        let host = Tree::new().unwrap();
        host.copy(&*AGENT, "data/pocketprof/agents/armv7/pocketprof-agent").unwrap();
        let mut board = BOARD.lock().unwrap_or_else(PoisonError::into_inner);
        board.get_or_insert_with(|| boot().unwrap()).ssh(RESET).unwrap();
        Bench { board, host }
    }

    pub fn board(&mut self) -> &mut NetBoard {
        self.board.as_mut().unwrap()
    }

    /// Runs shell commands on the board.
    pub fn ssh(&self, commands: &str) -> String {
        self.board.as_ref().unwrap().ssh(commands).unwrap()
    }

    /// A program on the host, which finds the wrappers first.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.board.as_ref().unwrap().command("sh");
        command.args(["-c", r#"REAL_PATH=$PATH PATH=$PWD/bin:$PATH exec "$@""#, "sh", program]);
        command.current_dir(self.host.path()).stdin(Stdio::null());
        command.env("XDG_DATA_HOME", self.host.join("data"));
        command.env("POCKETPROF_CACHE", self.host.join("cache"));
        command
    }

    /// Puts a script in place of ssh or adb. In it, `$real` runs the true program.
    pub fn wrap(&self, program: &str, script: &str) {
        assert!(find(program).is_some(), "{program} is not installed");
        let script = format!("#!/bin/bash\nPATH=$REAL_PATH real={program}\n{script}\n");
        self.host.write_script(&format!("bin/{program}"), &script).unwrap();
    }

    pub fn record(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.command(POCKETPROF);
        command.arg("record").args(arguments);
        command
    }

    /// Each stack of `pocketprof.data`, with its samples.
    pub fn stacks(&self) -> Vec<(String, u64)> {
        let folded =
            self.command(POCKETPROF).args(["export", "--format", "folded"]).text().unwrap();
        let lines = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        lines.map(|(stack, samples)| (stack.into(), samples.parse().unwrap())).collect()
    }

    pub fn samples_in(&self, chain: &str) -> u64 {
        self.stacks().iter().filter(|(stack, _)| stack.contains(chain)).map(|row| row.1).sum()
    }

    /// The host's clock drives this board, so a busy host blurs the shares.
    pub fn assert_shares(&self) {
        let samples =
            ["one", "two", "three"].map(|name| self.samples_in(&format!("main;{name};spin")));
        let all: u64 = samples.iter().sum();
        assert!(all >= 300, "{:#?}", self.stacks());
        for (samples, sixths) in samples.into_iter().zip(1..) {
            let share = samples as f64 / all as f64;
            assert!((share - f64::from(sixths) / 6.0).abs() < 0.08, "{:#?}", self.stacks());
        }
    }

    pub fn info(&self) -> Value {
        let info = finish(self.command(POCKETPROF).args(["info", "--json"]), 0);
        serde_json::from_str(&info.stdout).unwrap()
    }

    pub fn assert_recording_is_whole(&self) {
        let info = self.info();
        let is_whole = info["warnings"].as_array().is_some_and(Vec::is_empty);
        assert!(is_whole && info["samples"].as_u64() > Some(0), "{info}");
    }

    pub fn wait_until_no_agent_runs(&self) {
        wait_until("the agent ends", || {
            !self.ssh("ls -l /proc/*/exe 2>&1; :").contains("pocketprof")
        });
    }
}

/// The limit only guards against a hang.
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[derive(Debug)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    #[track_caller]
    pub fn of(output: Output, status: i32) -> Printed {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let printed = Printed { stdout: text(&output.stdout), stderr: text(&output.stderr) };
        assert_eq!(output.status.code(), Some(status), "{printed:?}");
        printed
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Printed {
        assert!(self.stderr.contains(words), "no `{words}` in {self:?}");
        self
    }

    #[track_caller]
    pub fn never_says(&self, words: &str) -> &Printed {
        assert!(!self.stderr.contains(words), "`{words}` in {self:?}");
        self
    }
}

#[track_caller]
pub fn finish(command: &mut Command, status: i32) -> Printed {
    Printed::of(command.output().unwrap(), status)
}

/// A job in a process group of its own, as a shell starts it.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Running {
        command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
        Running(command.spawn().unwrap())
    }

    /// Reads standard output up to the first line that holds `words`, and returns that line.
    pub fn wait_for(&mut self, words: &str) -> String {
        line_with(self.0.stdout.as_mut().unwrap(), words)
    }

    pub fn wait_for_message(&mut self, words: &str) {
        line_with(self.0.stderr.as_mut().unwrap(), words);
    }

    pub fn press_ctrl_c(&self) {
        signal(-(self.0.id() as i32), libc::SIGINT);
    }

    #[track_caller]
    pub fn finish(self, status: i32) -> Printed {
        Printed::of(self.0.wait_with_output().unwrap(), status)
    }
}

fn line_with(stream: impl std::io::Read, words: &str) -> String {
    let mut seen = Vec::new();
    for line in BufReader::with_capacity(1, stream).lines().map(Result::unwrap) {
        if line.contains(words) {
            return line;
        }
        seen.push(line);
    }
    panic!("no `{words}` in {seen:?}");
}

pub fn signal(pid: i32, signal: i32) {
    // SAFETY: no pointers.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}
