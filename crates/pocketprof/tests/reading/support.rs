//! A recording made with the writer, and the program run on it.

use pocketprof_elf::FileOffset;
use pocketprof_recording::*;
use std::path::PathBuf;
use std::process::{Command, Output};

pub const SECOND_NS: u64 = 1_000_000_000;
const FUNCTIONS: [&str; 4] = ["main", "work", "spin", "copy"];

pub fn setup() -> Setup {
    let clock = Event { name: "cpu-clock".into(), is_clock: true, frequency_hz: 1000 };
    let faults = Event { name: "page-faults".into(), ..Event::default() };
    Setup {
        command: vec!["demo".into()],
        start_ns: SECOND_NS,
        events: vec![clock, faults],
        ..Setup::default()
    }
}

/// On the clock: 60 samples of `main;work;spin` by `alpha` on CPU 0 in the first second, and 40 of
/// `main;copy` by `beta` on CPU 1 in the next. Then 5 page faults in `copy`, in a chunk of their own.
/// The names are in the recording, so no file of this machine plays a part.
pub fn recording() -> Vec<u8> {
    let mut writer = Writer::default();
    writer.setup(&setup());
    for (id, name) in (0..).zip(["alpha", "beta"]) {
        let (process, pid) = (ProcessId(id), 10 + id);
        writer.process(process, &Process { pid, name: name.into(), ..Process::default() });
        let name = format!("{name}-thread");
        writer.thread(ThreadId(id), &Thread { process, tid: 20 + id, name, ..Thread::default() });
    }
    for (id, (kind, path)) in
        (0..).zip([(ModuleKind::Kernel, "[kernel]"), (ModuleKind::KernelModule, "[usb]")])
    {
        writer.module(ModuleId(id), &Module { kind, path: path.into(), ..Module::default() });
    }
    for (index, name) in (1..).zip(FUNCTIONS) {
        let (module, offset) = (ModuleId((name == "copy").into()), FileOffset(0x100 * index));
        writer.symbol(module, &Symbol { start: offset, size: 0x100, name: name.into() });
        writer.location(&Location { module, offset, ..Location::default() });
    }
    for (task, event, count, stack) in
        [(0, 0, 60, &[0, 1, 2][..]), (1, 0, 40, &[0, 3]), (1, 1, 5, &[0, 3])]
    {
        let callees: Vec<_> = stack.iter().map(|&id| LocationId(id)).collect();
        for index in 0..count {
            let sample = Sample {
                stack: StackEnd::Whole.root(),
                thread: ThreadId(task.into()),
                time_ns: (1 + u64::from(task + event)) * SECOND_NS + index * 1_000_000,
                cpu: task,
                event,
                value: if event == 0 { 1_000_000 } else { 7 },
            };
            writer.sample(&sample, &callees);
        }
        writer.seal();
    }
    writer.ending(&Ending { end_ns: 4 * SECOND_NS, exit_status: Some(0), recorder_cpu_ns: 1 });
    writer.finish()
}

/// A folder that holds the recording as `pocketprof.data`.
pub struct Folder(tempfile::TempDir);

pub struct Run {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Run {
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Run { status: output.status.code(), out, err }
    }
}

impl Folder {
    pub fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.write("pocketprof.data", &recording());
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pocketprof"));
        command.args(words.split(' ')).current_dir(&self.0);
        command
    }

    pub fn run(&self, words: &str) -> Run {
        self.command(words).output().unwrap().into()
    }

    /// The output of a command that succeeds without a message.
    pub fn output(&self, words: &str) -> String {
        let run = self.run(words);
        assert_eq!((run.status, run.err.as_str()), (Some(0), ""), "{words}");
        run.out
    }

    pub fn json(&self, words: &str) -> serde_json::Value {
        serde_json::from_str(&self.output(words)).unwrap()
    }

    /// The one line of a command that fails without output.
    pub fn refusal(&self, words: &str) -> String {
        let run = self.run(words);
        let outcome = (run.status, run.out.as_str(), run.err.lines().count());
        assert_eq!(outcome, (Some(1), "", 1), "{words}: {}", run.err);
        run.err
    }
}
