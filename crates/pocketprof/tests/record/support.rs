use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

pub const POCKETPROF: &str = env!("CARGO_BIN_EXE_pocketprof");

/// A folder to build and record in, with a file cache of its own.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Desk {
        Desk(tempfile::tempdir().unwrap())
    }

    /// With `program.c` built as `./program`.
    pub fn with(program: &str, flags: &str) -> Desk {
        let desk = Desk::new();
        desk.sh(&format!("gcc -O2 $SRC/{program}.c -o {program} {flags}"));
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// In the script, `$P` is the program under test and `$SRC` the folder of C sources.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(self.0.path()).stdin(Stdio::null());
        command.env("P", POCKETPROF).env("POCKETPROF_CACHE", self.path("cache"));
        command.env("SRC", Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/record/programs"));
        command
    }

    pub fn try_sh(&self, script: &str) -> Ran {
        Ran::from(self.shell(script).output().unwrap())
    }

    pub fn sh(&self, script: &str) -> Ran {
        let ran = self.try_sh(script);
        assert_eq!(ran.status, Some(0), "{script}: {ran:?}");
        ran
    }

    pub fn spawn(&self, script: &str) -> Child {
        let mut command = self.shell(script);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn record(&self, command: &str) -> Stacks {
        self.sh(&format!("$P record -- {command}"));
        self.stacks("")
    }

    pub fn stacks(&self, options: &str) -> Stacks {
        let folded = self.sh(&format!("$P export --no-inline --format folded {options}")).stdout;
        let parse = |line: &str| {
            let (stack, count) = line.rsplit_once(' ').unwrap();
            (format!(";{stack};"), count.parse().unwrap())
        };
        Stacks(folded.lines().map(parse).collect())
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.sh(&format!("$P {arguments} --json")).stdout).unwrap()
    }

    /// Until a running recorder has made this many samples readable.
    pub fn wait_for_samples(&self, wanted: u64) {
        wait_until(|| {
            let info = serde_json::from_str::<Value>(&self.try_sh("$P info --json").stdout);
            info.is_ok_and(|info| info["samples"].as_u64().unwrap() >= wanted)
        });
    }

    /// The recording gets its name once the events are open.
    pub fn wait_for_start(&self) {
        wait_until(|| self.path("pocketprof.data").metadata().is_ok_and(|file| file.len() > 0));
    }
}

pub fn is_root() -> bool {
    Desk::new().sh("id -u").stdout == "0\n"
}

/// What to put before a command, so that it has no privileges.
pub fn unprivileged() -> &'static str {
    if is_root() { "setpriv --reuid 65534 --regid 65534 --clear-groups" } else { "" }
}

pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    for _ in 0..3000 {
        if is_so() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    panic!("waited for a minute in vain");
}

pub fn first_line(child: &mut Child) -> String {
    BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

/// Folded stacks, with a `;` before and after every name.
#[derive(Debug)]
pub struct Stacks(pub Vec<(String, u64)>);

impl Stacks {
    /// The samples with these consecutive frames, such as `main;work`.
    pub fn count(&self, frames: &str) -> u64 {
        self.count_if(|stack| stack.contains(&format!(";{frames};")))
    }

    pub fn count_if(&self, is_it: impl Fn(&str) -> bool) -> u64 {
        self.0.iter().filter(|(stack, _)| is_it(stack)).map(|(_, count)| count).sum()
    }

    pub fn total(&self) -> u64 {
        self.count_if(|_| true)
    }

    /// Every sample under the last of `frames` has them all as callers, and a whole stack.
    #[track_caller]
    pub fn assert_chain(&self, frames: &str) {
        let last = self.count(frames.rsplit(';').next().unwrap());
        let whole =
            |stack: &str| !stack.starts_with(";[cut]") && stack.contains(&format!(";{frames};"));
        assert!(last >= 20 && self.count_if(whole) == last, "{frames} in {self:#?}");
    }

    #[track_caller]
    pub fn assert_one_two_three(&self) {
        let counts = ["one", "two", "three"].map(|name| self.count(name) as f64);
        let total: f64 = counts.iter().sum();
        for (count, part) in counts.into_iter().zip([1.0, 2.0, 3.0]) {
            assert!((count / total - part / 6.0).abs() < 0.06, "{counts:?} in {self:#?}");
        }
    }

    /// What `chain.c` must give, however it was built.
    #[track_caller]
    pub fn assert_is_chain_program(&self) {
        self.assert_one_two_three();
        for leaf in ["one", "two", "three"] {
            self.assert_chain(&format!("main;outer;inner;{leaf}"));
        }
    }
}
