//! Several profiles as one.

use crate::{
    Ending, Life, Location, LocationId, Module, ModuleId, ModuleKind, Process, ProcessId, Profile,
    Sample, StackId, StackNode, Thread, ThreadId,
};
use pocketprof_elf::Identity;
use rustc_hash::FxHashMap;

impl Profile {
    /// Appends another profile, as if it had been recorded right after this one.
    ///
    /// Modules that are the same file become one, so that it is named once. Events are matched by
    /// name. Processes and threads stay apart.
    pub fn merge(&mut self, other: Profile) {
        let seam_ns = self.setup.start_ns.saturating_add(self.duration_ns());
        let end_ns = seam_ns.saturating_add(other.duration_ns());
        let shift = |ns: u64| seam_ns.saturating_add(ns.saturating_sub(other.setup.start_ns));
        let shift_life = |life: Life| Life {
            start_ns: life.start_ns.map(shift),
            end_ns: life.end_ns.map(shift),
        };

        let (first_process, first_thread) =
            (self.processes.len() as u32, self.threads.len() as u32);
        for process in &other.processes {
            self.processes.push(Process { life: shift_life(process.life), ..process.clone() });
        }
        for thread in &other.threads {
            let process = ProcessId(first_process + thread.process.0);
            self.threads.push(Thread { process, life: shift_life(thread.life), ..thread.clone() });
        }
        let modules = self.merge_modules(&other, first_process);
        let locations = self.merge_locations(&other, &modules);
        let stack_offset = self.stacks.id_limit() as u32 - StackId::FIRST_FRAME.0;
        let stack = |id: StackId| StackId(id.0 + id.as_root().map_or(stack_offset, |_| 0));
        for (_, node) in other.stacks.iter() {
            let location = locations[node.location.index()];
            self.stacks.push(StackNode { caller: stack(node.caller), location });
        }
        let events = self.merge_events(&other);
        other.samples.iter().for_each(|sample| {
            self.samples.push(Sample {
                stack: stack(sample.stack),
                thread: ThreadId(first_thread + sample.thread.0),
                time_ns: shift(sample.time_ns),
                event: events[usize::from(sample.event)],
                ..sample
            })
        });
        self.merge_description(other, end_ns);
    }

    fn merge_modules(&mut self, other: &Profile, first_process: u32) -> Vec<ModuleId> {
        let mut ids = Vec::new();
        for (old_id, module) in (0..).map(ModuleId).zip(&other.modules) {
            let index = self.modules.iter().position(|known| is_same_file(known, module));
            let id = ModuleId(index.unwrap_or(self.modules.len()) as u32);
            if index.is_none() {
                let owner = module.owner.map(|owner| ProcessId(first_process + owner.0));
                self.modules.push(Module { owner, ..module.clone() });
            }
            if let Some(more) = other.symbols.get(&old_id) {
                let symbols = self.symbols.entry(id).or_default();
                symbols.extend_from_slice(more);
                symbols.sort();
                symbols.dedup();
            }
            ids.push(id);
        }
        ids
    }

    fn merge_locations(&mut self, other: &Profile, modules: &[ModuleId]) -> Vec<LocationId> {
        let mut known: FxHashMap<Location, u32> = self.locations.iter().copied().zip(0..).collect();
        let intern = |location: &Location| {
            let location = Location { module: modules[location.module.index()], ..*location };
            LocationId(*known.entry(location).or_insert_with(|| {
                self.locations.push(location);
                self.locations.len() as u32 - 1
            }))
        };
        other.locations.iter().map(intern).collect()
    }

    fn merge_events(&mut self, other: &Profile) -> Vec<u16> {
        let events = &mut self.setup.events;
        let mut indices = Vec::new();
        for event in &other.setup.events {
            let known = events
                .iter()
                .position(|it| (&it.name, it.is_clock) == (&event.name, event.is_clock));
            indices.push(known.unwrap_or(events.len()) as u16);
            match known {
                Some(index) if events[index] != *event => events[index].frequency_hz = 0,
                Some(_) => {}
                None => events.push(event.clone()),
            }
        }
        indices
    }

    fn merge_description(&mut self, other: Profile, end_ns: u64) {
        let setup = &mut self.setup;
        list_also(&mut self.format, &other.format);
        list_also(&mut setup.host_name, &other.setup.host_name);
        list_also(&mut setup.kernel_release, &other.setup.kernel_release);
        list_also(&mut setup.recorder, &other.setup.recorder);
        list_also(&mut setup.sampler, &other.setup.sampler);
        setup.machine = setup.machine.filter(|&machine| other.setup.machine == Some(machine));
        setup.cpus = setup.cpus.max(other.setup.cpus);
        if setup.command != other.setup.command {
            setup.command.clear();
        }
        for note in other.setup.notes {
            if !setup.notes.contains(&note) {
                setup.notes.push(note);
            }
        }
        let [ours, theirs] = [self.ending.take(), other.ending].map(Option::unwrap_or_default);
        self.ending = Some(Ending {
            end_ns,
            exit_status: ours.exit_status.filter(|&status| theirs.exit_status == Some(status)),
            recorder_cpu_ns: ours.recorder_cpu_ns.saturating_add(theirs.recorder_cpu_ns),
        });
        let losses = &mut self.losses;
        losses.samples = losses.samples.saturating_add(other.losses.samples);
        losses.task_records = losses.task_records.saturating_add(other.losses.task_records);
        losses.throttles = losses.throttles.saturating_add(other.losses.throttles);
        self.warnings.extend(other.warnings);
    }
}

/// Other kinds of module count run-time addresses, which mean nothing in another run.
fn is_same_file(a: &Module, b: &Module) -> bool {
    let has_file_offsets = matches!(a.kind, ModuleKind::File | ModuleKind::Virtual);
    has_file_offsets
        && match a.identity {
            Identity::Unknown => a == b,
            _ => (a.kind, &a.identity, &a.layout) == (b.kind, &b.identity, &b.layout),
        }
}

fn list_also(list: &mut String, item: &str) {
    if list.is_empty() {
        *list = item.into();
    } else if !item.is_empty() && list != item && !list.split(", ").any(|known| known == item) {
        *list = format!("{list}, {item}");
    }
}
