//! Named profiles, written as stacks of text.

use pocketprof_elf::{FileOffset, Identity, Machine};
use pocketprof_profile::*;

const PERIOD_NS: u64 = 1_000_000;
const MODULES: [(&str, &str, ModuleKind); 4] = [
    ("app", "/usr/bin/player", ModuleKind::File),
    ("c", "/lib/libc.so.6", ModuleKind::File),
    ("z", "/lib/libz.so.1", ModuleKind::File),
    ("k", "[kernel]", ModuleKind::Kernel),
];

pub struct Fixture {
    pub profile: Profile,
    pub names: Names,
}

impl Fixture {
    /// Threads 0 and 1 are in the process `player`, and thread 2 in `indexer`.
    pub fn empty() -> Fixture {
        let (mut profile, mut names) = (Profile::default(), Names::default());
        profile.format = "pocketprof".into();
        profile.setup = Setup {
            machine: Some(Machine::X86_64),
            cpus: 2,
            host_name: "board".into(),
            kernel_release: "6.1.0".into(),
            recorder: "pocketprof 0.1.0".into(),
            sampler: "perf".into(),
            command: vec!["player".into(), "my film.mkv".into()],
            events: vec![Event { name: "cpu-clock".into(), is_clock: true, frequency_hz: 1000 }],
            ..Setup::default()
        };
        profile.ending = Some(Ending {
            end_ns: 1250 * PERIOD_NS,
            exit_status: Some(0),
            recorder_cpu_ns: 3 * PERIOD_NS,
        });
        for (index, (_, path, kind)) in (1..).zip(MODULES) {
            let identity = Identity::BuildId(vec![index; 8]);
            profile.modules.push(Module { kind, path: path.into(), identity, ..Module::default() });
            names.modules.push(ModuleNames::default());
        }
        for (pid, name) in [(100, "player"), (200, "indexer")] {
            profile.processes.push(Process { pid, name: name.into(), ..Process::default() });
        }
        for (process, tid, name) in [(0, 100, "player"), (0, 101, "audio"), (1, 200, "indexer")] {
            profile.threads.push(Thread {
                process: ProcessId(process),
                tid,
                name: name.into(),
                ..Thread::default()
            });
        }
        names.source_files.push("src/player.c".into());
        Fixture { profile, names }
    }

    /// A bit of everything that a report must explain.
    pub fn player() -> Fixture {
        let mut it = Fixture::empty();
        let recursion = format!("main{} c:strlen", " parse_list parse_item".repeat(20));
        for (thread, end, samples, stack) in [
            (0, StackEnd::Whole, 400, "main play decode idct"),
            (0, StackEnd::Whole, 100, "main play decode"),
            (0, StackEnd::Whole, 120, "main play decode c:memcpy"),
            (0, StackEnd::Whole, 80, "main play c:read k:vfs_read k:copy_to_user"),
            (0, StackEnd::Whole, 3, "main play log"),
            (0, StackEnd::Whole, 60, &recursion),
            (1, StackEnd::Whole, 70, "c:start_thread mix ?resample"),
            (1, StackEnd::Whole, 30, "c:start_thread mix c:memcpy"),
            (
                2,
                StackEnd::Whole,
                90,
                "main std::vector<std::pair<int,std::string>,std::allocator<std::pair<int,std::string>>>::push_back",
            ),
            (2, StackEnd::NoRule, 45, "z:libz.so.1+0x4a10"),
            (2, StackEnd::Damaged, 2, ""),
        ] {
            it.add(thread, end, samples, &stack.split_terminator(' ').collect::<Vec<_>>());
        }
        it.profile.losses.samples = 12;
        it.profile.setup.notes.push("the clock is the kernel's own".into());
        it.names.modules[2].problem =
            Some("it is stripped; give its debug file with --symbols".into());
        it.names.modules[2].refused.push("/lib/libz.so.1 has build ID aa, but 0303 ran".into());
        it
    }

    /// Frames come root first. `c:`, `z:` and `k:` choose a module, and `?` marks a guessed caller.
    pub fn add(&mut self, thread: u32, end: StackEnd, samples: u64, frames: &[&str]) {
        let mut stack = end.root();
        for frame in frames {
            let location = self.location(frame);
            stack = self.profile.stacks.push(StackNode { caller: stack, location });
        }
        for _ in 0..samples {
            let (time_ns, cpu) = (self.profile.samples.len() as u64 * PERIOD_NS, thread as u16 % 2);
            let thread = ThreadId(thread);
            self.profile.samples.push(Sample {
                stack,
                thread,
                time_ns,
                cpu,
                event: 0,
                value: PERIOD_NS,
            });
        }
    }

    fn location(&mut self, frame: &str) -> LocationId {
        let (caller_is_guess, frame) =
            frame.strip_prefix('?').map_or((false, frame), |it| (true, it));
        let in_module = |(id, module): (u32, (&str, _, _))| {
            Some((ModuleId(id), frame.strip_prefix(module.0)?.strip_prefix(':')?))
        };
        let (module, name) = (0..).zip(MODULES).find_map(in_module).unwrap_or((ModuleId(0), frame));
        let function = Function { module, name: name.into(), has_symbol: !name.contains("+0x") };
        let functions = &mut self.names.functions;
        let id = functions.iter().position(|known| *known == function).unwrap_or_else(|| {
            functions.push(function);
            functions.len() - 1
        }) as u32;
        let file = (module == ModuleId(0)).then_some(SourceFileId(0));
        self.names.push_location([Frame { function: FunctionId(id), file, line: 10 * id + 1 }]);
        let offset = FileOffset(0x1000 + 0x40 * u64::from(id));
        self.profile.locations.push(Location {
            module,
            offset,
            caller_is_guess,
            ..Location::default()
        });
        LocationId(self.profile.locations.len() as u32 - 1)
    }

    pub fn function(&self, name: &str) -> FunctionId {
        FunctionId(self.names.functions.iter().position(|it| it.name == name).unwrap() as u32)
    }

    pub fn render(
        &self,
        view: impl FnOnce(&mut Vec<u8>, &Selection) -> std::io::Result<()>,
    ) -> String {
        let mut out = Vec::new();
        view(&mut out, &Selection::new(&self.profile, &self.names, &Filter::default()).unwrap())
            .unwrap();
        String::from_utf8(out).unwrap()
    }
}
