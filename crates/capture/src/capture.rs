//! Takes the kernel's records in the order of their time, and tells a sink of samples.

use crate::System;
use crate::convert::stack_end;
use crate::locations::{Locations, Walker};
use crate::modules::Modules;
use crate::perf::{self, KERNEL_PID, Mmap, Record, UserStack};
use crate::space::{Mapping, Space};
use crate::stacks::Stacks;
use crate::tasks::Tasks;
use alloc::vec::Vec;
use pocketprof_elf::{Identity, Machine, RuntimeAddr};
use pocketprof_recording::{
    LocationId, Mapped, Module, ModuleId, ModuleKind, ProcessId, Sample, Sink, StackCopy, StackEnd,
    ThreadId,
};
use pocketprof_unwind::{Abi, Frames, Pc, Stack, walk};

/// Call chain entries from here up say whose addresses follow.
const FIRST_CONTEXT_MARKER: u64 = -4095i64 as u64;
const CONTEXT_USER: u64 = -512i64 as u64;

/// How a sample's walk went, for the sampler that sizes the stack copies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Walked {
    pub pid: u32,
    pub end: StackEnd,
    /// How much of the copy the walk used.
    pub used_bytes: u64,
    /// It had to work out a rule, which can be slow.
    pub met_new_code: bool,
    /// The first address that the kernel did not copy.
    pub copy_end: RuntimeAddr,
}

pub struct Capture<Y> {
    pub system: Y,
    /// Also tell the sink each sample's registers and stack, which can hold secrets.
    pub keeps_stacks: bool,
    machine: Machine,
    kernel: Space,
    modules: Modules,
    tasks: Tasks,
    locations: Locations,
    stacks: Stacks,
    frames: Vec<LocationId>,
}

impl<Y: System> Capture<Y> {
    /// `machine` and `kernel` describe the kernel that makes the records.
    pub fn new(machine: Machine, kernel: Identity, system: Y) -> Capture<Y> {
        let mut modules = Modules::new();
        let (kind, path) = (ModuleKind::Kernel, b"[kernel]".into());
        let module =
            Module { kind, path, identity: kernel, machine: Some(machine), ..Module::default() };
        let (module, file) = modules.intern(module, None);
        let mut kernel = Space::default();
        kernel.insert(Mapping { start: 0, end: u64::MAX, bias: 0, module, file });
        let (tasks, locations, stacks, frames) = Default::default();
        Capture {
            system,
            keeps_stacks: false,
            machine,
            kernel,
            modules,
            tasks,
            locations,
            stacks,
            frames,
        }
    }

    /// `event` is the index of the event that a sample belongs to.
    #[inline]
    pub fn record(&mut self, record: &Record, event: u16, sink: &mut impl Sink) -> Option<Walked> {
        match *record {
            Record::Sample(ref sample) => return Some(self.sample(sample, event, sink)),
            Record::Mmap(ref mmap) => self.map(mmap, sink),
            Record::Comm { pid, tid, name, is_exec, time_ns } => {
                if is_exec {
                    self.tasks.exec(pid, time_ns, sink);
                }
                self.tasks.rename(pid, tid, name, sink);
            }
            Record::Fork { pid, tid, parent_pid, parent_tid, time_ns } => {
                self.tasks.fork((pid, tid), (parent_pid, parent_tid), time_ns, sink);
                if pid != parent_pid {
                    let child = self.tasks.process(pid);
                    self.modules.fork(&mut child.space, child.id, parent_pid);
                    self.drop_unmapped_modules();
                }
            }
            Record::Exit { tid, time_ns } => self.tasks.exit(tid, Some(time_ns), sink),
            Record::Lost(_) | Record::Throttle | Record::Other => {}
        }
        None
    }

    /// Whether the tables have reached the size at which a recorder starts a new epoch.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.locations.is_full() || self.stacks.is_full()
    }

    pub fn new_epoch(&mut self, sink: &mut impl Sink) {
        sink.epoch();
        self.modules.new_epoch();
        self.tasks.new_epoch();
        self.locations.new_epoch();
        self.stacks.new_epoch();
    }

    #[inline]
    pub fn has_thread(&self, tid: u32) -> bool {
        self.tasks.has_thread(tid)
    }

    /// The name of a process that has called `exec` and mapped nothing since. If its exit comes
    /// now, the kernel has taken its events away, as it does from set-uid programs.
    pub fn unloaded_program(&self, pid: u32) -> Option<&str> {
        self.tasks.unloaded_program(pid)
    }

    /// The processes that have not been seen to end.
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.tasks.processes().map(|(pid, _)| pid)
    }

    /// For when records of the process were lost, so that its mappings may be another program's.
    pub fn forget_process(&mut self, pid: u32, sink: &mut impl Sink) {
        self.tasks.end_process(pid, None, sink);
    }

    fn map(&mut self, mmap: &Mmap, sink: &mut dyn Sink) {
        if mmap.pid == KERNEL_PID {
            return self.kernel.insert(self.modules.map(mmap, ProcessId(0), &mut self.system));
        }
        let process = self.tasks.process(mmap.pid);
        process.is_space_told = false;
        process.complete_name(mmap.plain_path(), sink);
        process.space.insert(self.modules.map(mmap, process.id, &mut self.system));
        self.drop_unmapped_modules();
    }

    fn drop_unmapped_modules(&mut self) {
        if self.modules.is_crowded() {
            let spaces = self.tasks.processes().map(|(_, process)| &process.space);
            let mappings = spaces.chain([&self.kernel]).flat_map(Space::mappings);
            let mut mapped: Vec<ModuleId> = mappings.map(|mapping| mapping.module).collect();
            mapped.sort_unstable();
            self.modules.keep_only(&mapped);
        }
    }

    fn sample(&mut self, sample: &perf::Sample, event: u16, sink: &mut impl Sink) -> Walked {
        let thread = self.tasks.sampled(sample.pid, sample.tid, sink);
        let process = self.tasks.process(sample.pid);
        process.is_loading &= sample.in_kernel;
        self.frames.clear();
        let mut walker = Walker {
            locations: &mut self.locations,
            modules: &mut self.modules,
            system: &mut self.system,
            sink,
            frames: &mut self.frames,
            pid: sample.pid,
            machine: self.machine,
            space: &process.space,
            kernel: &self.kernel,
            mapping: None,
            last_sp: 0,
            met_new_code: false,
        };
        push_call_chain(&mut walker, sample);
        let end = if sample.has_stack_copies { StackEnd::KernelOnly } else { StackEnd::Unstated };
        let mut walked = Walked {
            pid: sample.pid,
            end,
            used_bytes: 0,
            met_new_code: false,
            copy_end: RuntimeAddr(0),
        };
        if let Some(user) = &sample.user {
            push_user_stack(&mut walker, user, process.is_loading, &mut walked);
        }

        if let Some(user) =
            sample.user.as_ref().filter(|_| self.keeps_stacks && walked.end != StackEnd::KernelOnly)
        {
            self.keep_stack(sample, user, thread, sink);
        }

        self.frames.reverse();
        let (stack, callees) = self.stacks.intern(thread, walked.end.root(), &self.frames);
        let cpu = sample.cpu.and_then(|cpu| cpu.try_into().ok()).unwrap_or(Sample::UNKNOWN_CPU);
        let (time_ns, value) = (sample.time_ns, sample.period);
        sink.sample(&Sample { stack, thread, time_ns, cpu, event, value }, callees);
        walked
    }

    #[cold]
    fn keep_stack(
        &mut self,
        sample: &perf::Sample,
        user: &UserStack,
        thread: ThreadId,
        sink: &mut dyn Sink,
    ) {
        let (machine, all) = perf::user_registers(self.machine, user);
        let process = self.tasks.process(sample.pid);
        if !core::mem::replace(&mut process.is_space_told, true) {
            // A better walk may reach modules that ours did not.
            let shared = self.kernel.mappings().iter().filter(|mapping| mapping.file.is_some());
            let mut mapped = Vec::new();
            for mapping @ &Mapping { start, end, bias, module, .. } in
                process.space.mappings().iter().chain(shared)
            {
                self.modules.define(mapping, (sample.pid, machine), &mut self.system, sink);
                mapped.push(Mapped { start, end, bias, module });
            }
            sink.mappings(process.id, &mapped);
        }
        let copy = StackCopy {
            thread,
            time_ns: sample.time_ns,
            machine,
            pc: all.pc,
            registers: (0..32).filter_map(|number| Some((number, all.get(number)?))).collect(),
            bytes: user.bytes.into(),
            filled_its_room: user.filled_its_room,
        };
        sink.stack_copy(process.id, &copy);
    }
}

/// Pushes the frames that the kernel found itself. Its user frames count only where there is no copy.
#[inline(never)]
fn push_call_chain(walker: &mut Walker, sample: &perf::Sample) {
    let endian = walker.machine.endian;
    let (mut in_kernel, mut is_return) = (sample.in_kernel, false);
    let mut push = |walker: &mut Walker, address| {
        if address >= FIRST_CONTEXT_MARKER {
            (in_kernel, is_return) = (address != CONTEXT_USER, false);
            return;
        }
        let pc = Pc { address: RuntimeAddr(address & walker.machine.word_mask()), is_return };
        if in_kernel {
            walker.push_kernel(pc);
        } else if sample.user.is_none() && walker.push(pc, 0).is_none() {
            walker.push_unmapped(pc);
        }
        is_return = true;
    };
    let chain = sample.call_chain.chunks_exact(8).filter_map(|entry| endian.u64(entry, 0));
    chain.for_each(|address| push(walker, address));
    if walker.frames.is_empty() {
        push(walker, if sample.in_kernel { FIRST_CONTEXT_MARKER } else { CONTEXT_USER });
        push(walker, sample.ip);
    }
}

// Kept out of line, so that it is compiled for speed even where the caller is compiled for size.
#[inline(never)]
fn push_user_stack(walker: &mut Walker, user: &UserStack, is_loading: bool, walked: &mut Walked) {
    let (machine, registers) = perf::user_registers(walker.machine, user);
    walker.machine = machine;
    let pc = Pc { address: RuntimeAddr(registers.pc), is_return: false };
    let is_mapped = walker.user_mapping(registers.pc).is_some();
    // Until `exec` returns, the registers are those of the program that it replaced.
    if is_loading && (!is_mapped || user.bytes.is_empty()) {
        return;
    }
    if !is_mapped {
        walker.push_unmapped(pc);
        walked.end = StackEnd::NoRule;
        return;
    }
    let sp = Abi::of(machine.arch).and_then(|abi| registers.get(abi.sp)).unwrap_or(0);
    let end = walk(machine, registers, Stack { start: sp, bytes: user.bytes }, walker);
    walked.end = stack_end(end, user.filled_its_room);
    walked.met_new_code = walker.met_new_code;
    walked.used_bytes = walker.last_sp.wrapping_sub(sp);
    walked.copy_end = RuntimeAddr(sp.wrapping_add(user.bytes.len() as u64));
}
