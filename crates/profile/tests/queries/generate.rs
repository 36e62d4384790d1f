//! Small random profiles, dense with recursion, inlining, cut stacks and repeated names.

use pocketprof_elf::{FileOffset, Identity};
use pocketprof_profile::*;
use proptest::{collection::vec, prelude::*, sample::Index};

pub const START_NS: u64 = 1000;
const MODULES: u32 = 3;
const NAMES: u32 = 3;
const THREADS: u32 = 4;

#[derive(Clone, Debug)]
pub struct Case {
    pub profile: Profile,
    pub names: Names,
}

pub fn case() -> impl Strategy<Value = Case> {
    let location = (0..MODULES, 0..3u64, any::<bool>(), vec((0..NAMES, 0..3u32, 1..3u32), 1..4));
    let stacks = vec((any::<Index>(), any::<Index>()), 0..40);
    let sample = (any::<Index>(), 0..THREADS, 0..100u64, 0..3u16, 0..2u16, 1..1000u64);
    (vec(location, 1..10), stacks, vec(sample, 1..300)).prop_map(|(locations, stacks, samples)| {
        let Case { mut profile, mut names } = tables();
        for (module, offset, caller_is_guess, frames) in locations {
            let (module, offset) = (ModuleId(module), FileOffset(offset));
            profile.locations.push(Location {
                module,
                offset,
                caller_is_guess,
                ..Location::default()
            });
            names.push_location(frames.into_iter().map(|(name, file, line)| Frame {
                function: FunctionId(module.0 * NAMES + name),
                file: file.checked_sub(1).map(SourceFileId),
                line,
            }));
        }
        let ends = [StackEnd::Whole, StackEnd::NoRule, StackEnd::Damaged, StackEnd::KernelOnly];
        let mut ids = ends.map(StackEnd::root).to_vec();
        for (caller, location) in stacks {
            let location = LocationId(location.index(profile.locations.len()) as u32);
            ids.push(profile.stacks.push(StackNode { caller: *caller.get(&ids), location }));
        }
        for (stack, thread, time, cpu, event, value) in samples {
            let (stack, thread, time_ns) = (*stack.get(&ids), ThreadId(thread), START_NS + time);
            profile.samples.push(Sample { stack, thread, time_ns, cpu, event, value });
        }
        Case { profile, names }
    })
}

/// The last module has the first one's path, and the last process the first one's name.
fn tables() -> Case {
    let (mut profile, mut names) = (Profile::default(), Names::default());
    profile.setup.start_ns = START_NS;
    profile.setup.events =
        ["e0", "e1"].map(|name| Event { name: name.into(), ..Event::default() }).into();
    for module in 0..MODULES {
        let (path, identity) =
            (format!("/lib/m{}.so", module % 2), Identity::BuildId(vec![module as u8]));
        profile.modules.push(Module {
            kind: ModuleKind::File,
            path: path.into(),
            identity,
            ..Module::default()
        });
        names.modules.push(ModuleNames::default());
        names.functions.extend((0..NAMES).map(|name| Function {
            module: ModuleId(module),
            name: format!("f{name}"),
            has_symbol: name > 0,
        }));
    }
    names.source_files = vec!["a.c".into(), "b.c".into()];
    profile.processes = (0..3)
        .map(|pid| Process { pid, name: format!("p{}", pid % 2), ..Process::default() })
        .collect();
    profile.threads = (0..THREADS)
        .map(|tid| Thread {
            process: ProcessId(tid % 3),
            tid,
            name: "t".into(),
            ..Thread::default()
        })
        .collect();
    Case { profile, names }
}

pub fn filter() -> impl Strategy<Value = Filter> {
    let some_of = |names: &'static [&'static str]| {
        let names = vec(proptest::sample::select(names).prop_map(String::from), 1..3);
        prop_oneof![4 => Just(Vec::new()), 1 => names]
    };
    let time_ns = proptest::option::weighted(0.2, (0..50u64, 50..101u64).prop_map(|(a, b)| a..b));
    let cpus = vec((0..2u16).prop_map(|cpu| cpu..=2 * cpu), 0..2);
    let tasks = (some_of(&["p0", "p1", "2"]), some_of(&["t", "1", "3"]));
    let code = (some_of(&["m0", "m1.so"]), some_of(&["f0", "f1"]), some_of(&["f2"]));
    (tasks, code, time_ns, cpus, 0..2).prop_map(|(tasks, code, time_ns, cpus, event)| Filter {
        processes: tasks.0,
        threads: tasks.1,
        libraries: code.0,
        functions: code.1,
        ignored_functions: code.2,
        time_ns,
        cpus,
        event: Some(format!("e{event}")),
    })
}
