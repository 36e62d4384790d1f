//! Builds a [`Profile`] from what a [`Sink`] is told, merging the tables of all epochs.
//!
//! After damage an id may have no definition. It then stands for something visibly unknown, never
//! for something else.

use crate::Host;
use crate::rewalk::{Rewalked, Rewalker};
use pocketprof_profile::{
    Ending, Event, Location, LocationId, Losses, Module, ModuleId, ModuleKind, Process, ProcessId,
    Profile, Sample, Setup, StackEnd, StackId, StackNode, Symbol, Thread, ThreadId,
};
use pocketprof_recording::{Mapped, Sink, StackCopy, StackInterner};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const DAMAGED: &str = "[damaged]";
/// More than one chunk can hold.
const MAX_STRANDED_COPIES: usize = 1024;

/// Keys are the ids that the sink is told; values are the profile's.
#[derive(Default)]
pub struct Builder<'a> {
    rewalker: Option<Rewalker<'a>>,
    rewalked: VecDeque<Rewalked>,
    profile: Profile,
    modules: FxHashMap<ModuleId, ModuleId>,
    processes: FxHashMap<ProcessId, ProcessId>,
    threads: FxHashMap<ThreadId, ThreadId>,
    locations: Vec<Option<LocationId>>,
    /// From [`StackId::FIRST_FRAME`] on.
    stacks: Vec<StackId>,
    equal_modules: FxHashMap<Module, ModuleId>,
    equal_locations: FxHashMap<Location, LocationId>,
    equal_stacks: StackInterner,
    callees: Vec<LocationId>,
    event_count: usize,
}

impl<'a> Builder<'a> {
    /// It unwinds the recording's stack copies again, with the files that `host` finds.
    pub fn with_host(host: &'a mut dyn Host) -> Builder<'a> {
        Builder { rewalker: Some(Rewalker::new(host)), ..Builder::default() }
    }

    pub fn finish(self, format: &str) -> Profile {
        let mut profile = self.profile;
        profile.format = format.into();
        let events = &mut profile.setup.events;
        let unknown = Event { name: DAMAGED.into(), ..Event::default() };
        events.resize(events.len().max(self.event_count), unknown);
        for symbols in profile.symbols.values_mut() {
            symbols.sort_unstable();
            symbols.dedup();
        }
        profile
    }

    /// Until its definition comes again, which the next epoch sees to, a module is a placeholder.
    fn module_id(&mut self, told: ModuleId) -> ModuleId {
        let modules = &mut self.profile.modules;
        *self.modules.entry(told).or_insert_with(|| {
            ModuleId(append(modules, Module { path: DAMAGED.into(), ..Module::default() }))
        })
    }

    fn process_id(&mut self, told: ProcessId) -> ProcessId {
        let processes = &mut self.profile.processes;
        *self.processes.entry(told).or_insert_with(|| {
            ProcessId(append(processes, Process { name: DAMAGED.into(), ..Process::default() }))
        })
    }

    #[inline]
    fn thread_id(&mut self, told: ThreadId) -> ThreadId {
        if let Some(&id) = self.threads.get(&told) {
            return id;
        }
        let process = ProcessId(u32::MAX);
        self.thread(told, &Thread { process, name: DAMAGED.into(), ..Thread::default() });
        self.threads[&told]
    }

    pub(crate) fn module_of(&self, told: ModuleId) -> Option<&Module> {
        Some(&self.profile.modules[self.modules.get(&told)?.index()])
    }

    pub(crate) fn intern_location(&mut self, told: &Location) -> LocationId {
        let location = Location { module: self.module_id(told.module), ..*told };
        let locations = &mut self.profile.locations;
        *self
            .equal_locations
            .entry(location)
            .or_insert_with(|| LocationId(append(locations, location)))
    }

    /// Adds `self.callees` to `stack`; `are_told` if the sink's ids count them too.
    #[inline]
    fn intern_callees(&mut self, mut stack: StackId, are_told: bool) -> StackId {
        self.equal_stacks.intern(stack, &self.callees, |location, id| {
            if id.index() == self.profile.stacks.id_limit() {
                self.profile.stacks.push(StackNode { caller: stack, location });
            }
            self.stacks.extend(are_told.then_some(id));
            stack = id;
        });
        stack
    }

    /// The host's walk of the sample's user side, under the kernel frames of `recorded`.
    #[cold]
    fn rewalked_stack(&mut self, sample: &Sample, recorded: StackId) -> Option<StackId> {
        let is_its = |it: &Rewalked| (it.thread, it.time_ns) == (sample.thread, sample.time_ns);
        let rewalked = self.rewalked.pop_front_if(|it| is_its(it)).or_else(|| {
            // After damage, copies whose samples were lost are in the way.
            let index = self.rewalked.iter().take(MAX_STRANDED_COPIES).position(is_its)?;
            self.rewalked.drain(..=index).next_back()
        })?;
        let Profile { stacks, locations, modules, .. } = &self.profile;
        let in_kernel = |id: &LocationId| {
            let kind = modules[locations[id.index()].module.index()].kind;
            matches!(kind, ModuleKind::Kernel | ModuleKind::KernelModule)
        };
        self.callees =
            stacks.locations(recorded).take_while(in_kernel).chain(rewalked.frames).collect();
        self.callees.reverse();
        Some(self.intern_callees(rewalked.end.root(), false))
    }
}

fn append<T>(table: &mut Vec<T>, item: T) -> u32 {
    table.push(item);
    table.len() as u32 - 1
}

impl Sink for Builder<'_> {
    fn setup(&mut self, setup: &Setup) {
        self.profile.setup = setup.clone();
    }

    fn epoch(&mut self) {
        self.locations.clear();
        self.stacks.clear();
        self.rewalked.clear();
        self.rewalker.iter_mut().for_each(Rewalker::forget_mappings);
    }

    fn skip_to(&mut self, location: LocationId, stack: StackId) {
        self.rewalker.iter_mut().for_each(Rewalker::forget_mappings);
        self.locations.resize(location.index(), None);
        let frames = stack.index().saturating_sub(StackId::FIRST_FRAME.index());
        self.stacks.resize(frames, StackEnd::Damaged.root());
    }

    fn module(&mut self, told: ModuleId, module: &Module) {
        let module = Module { owner: module.owner.map(|id| self.process_id(id)), ..module.clone() };
        if let (None, Some(&equal)) = (self.modules.get(&told), self.equal_modules.get(&module)) {
            self.modules.insert(told, equal);
            return;
        }
        let id = self.module_id(told);
        self.profile.modules[id.index()] = module.clone();
        self.equal_modules.insert(module, id);
    }

    fn symbol(&mut self, module: ModuleId, symbol: &Symbol) {
        let module = self.module_id(module);
        self.profile.symbols.entry(module).or_default().push(symbol.clone());
    }

    fn location(&mut self, location: &Location) {
        let id = self.intern_location(location);
        self.locations.push(Some(id));
    }

    fn process(&mut self, told: ProcessId, process: &Process) {
        let id = self.process_id(told);
        self.profile.processes[id.index()] = process.clone();
    }

    fn thread(&mut self, told: ThreadId, thread: &Thread) {
        let thread = Thread { process: self.process_id(thread.process), ..thread.clone() };
        match self.threads.get(&told) {
            Some(id) => self.profile.threads[id.index()] = thread,
            None => {
                self.threads.insert(told, ThreadId(append(&mut self.profile.threads, thread)));
            }
        }
    }

    fn sample(&mut self, sample: &Sample, callees: &[LocationId]) {
        let mut stack = match sample.stack.index().checked_sub(StackId::FIRST_FRAME.index()) {
            Some(index) => self.stacks.get(index).copied().unwrap_or(StackEnd::Damaged.root()),
            None => sample.stack,
        };
        self.callees.clear();
        for callee in callees {
            let location = self.locations.get(callee.index()).copied().flatten();
            let lost = Location { module: ModuleId(u32::MAX), ..Location::default() };
            let location = location.unwrap_or_else(|| self.intern_location(&lost));
            self.callees.push(location);
        }
        stack = self.intern_callees(stack, true);
        if !self.rewalked.is_empty() {
            stack = self.rewalked_stack(sample, stack).unwrap_or(stack);
        }
        self.event_count = self.event_count.max(usize::from(sample.event) + 1);
        let thread = self.thread_id(sample.thread);
        self.profile.samples.push(Sample { stack, thread, ..*sample });
    }

    fn mappings(&mut self, process: ProcessId, mappings: &[Mapped]) {
        self.rewalker.iter_mut().for_each(|rewalker| rewalker.set_mappings(process, mappings));
    }

    fn stack_copy(&mut self, process: ProcessId, copy: &StackCopy) {
        let Some(mut rewalker) = self.rewalker.take() else { return };
        let rewalked = rewalker.walk(process, copy, self);
        self.rewalked.extend(rewalked);
        self.rewalker = Some(rewalker);
    }

    fn losses(&mut self, losses: &Losses) {
        self.profile.losses = *losses;
    }

    fn ending(&mut self, ending: &Ending) {
        self.profile.ending = Some(ending.clone());
    }
}
