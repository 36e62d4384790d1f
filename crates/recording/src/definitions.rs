//! Everything but samples, locations and stacks: a tag, a length, then the fields in order.
//!
//! Readers skip unknown tags and trailing bytes, which leaves room to add both.

use crate::wire::{Wire, put_bytes, take_bytes, wire_as, wire_fields};
use crate::{
    Ending, Event, Life, Losses, Mapped, Module, ModuleId, ModuleKind, Process, ProcessId, Setup,
    Sink, StackCopy, Symbol, Thread, ThreadId,
};
use alloc::vec::Vec;
use pocketprof_elf::{
    Arch, CodeHash, ElfAddr, Endian, FileOffset, Identity, Layout, Machine, Segment,
};

pub(crate) const SETUP: u8 = 1;
pub(crate) const MODULE: u8 = 2;
pub(crate) const SYMBOL: u8 = 3;
pub(crate) const PROCESS: u8 = 4;
pub(crate) const THREAD: u8 = 5;
pub(crate) const LOSSES: u8 = 6;
pub(crate) const ENDING: u8 = 7;
pub(crate) const MAPPINGS: u8 = 8;
pub(crate) const STACK_COPY: u8 = 9;

/// `id` is zero for the kinds that have none.
pub(crate) fn put(tag: u8, id: u32, value: &impl Wire, out: &mut Vec<u8>) {
    let mut body = Vec::new();
    id.put(&mut body);
    value.put(&mut body);
    out.push(tag);
    put_bytes(&body, out);
}

/// Returns whether the ending was among them.
pub(crate) fn read_all(mut input: &[u8], sink: &mut impl Sink) -> Option<bool> {
    let mut ended = false;
    while let Some(tag) = u8::take(&mut input) {
        let body = &mut take_bytes(&mut input)?;
        let id = u32::take(body)?;
        match tag {
            SETUP => sink.setup(&Wire::take(body)?),
            MODULE => sink.module(ModuleId(id), &Wire::take(body)?),
            SYMBOL => sink.symbol(ModuleId(id), &Wire::take(body)?),
            PROCESS => sink.process(ProcessId(id), &Wire::take(body)?),
            THREAD => sink.thread(ThreadId(id), &Wire::take(body)?),
            LOSSES => sink.losses(&Wire::take(body)?),
            ENDING => sink.ending(&Wire::take(body)?),
            MAPPINGS => sink.mappings(ProcessId(id), &Vec::take(body)?),
            STACK_COPY => sink.stack_copy(ProcessId(id), &Wire::take(body)?),
            _ => {}
        }
        ended |= tag == ENDING;
    }
    Some(ended)
}

wire_fields!(Setup {
    machine,
    page_size,
    cpus,
    host_name,
    kernel_release,
    recorder,
    sampler,
    command,
    start_ns,
    start_unix_ns,
    monotonic,
    events,
    notes
});
wire_fields!(Event { name, is_clock, frequency_hz });
wire_fields!(Ending { end_ns, exit_status, recorder_cpu_ns });
wire_fields!(Losses { samples, task_records, throttles });
wire_fields!(Module { kind, path, outer_path, identity, machine, layout, owner, image });
wire_fields!(Machine { arch, is_64_bit, endian });
wire_fields!(Segment { offset, address, size, executable });
wire_fields!(CodeHash { start, size, crc });
wire_fields!(Symbol { start, size, name });
wire_fields!(Process { pid, parent_pid, name, life });
wire_fields!(Thread { process, tid, name, life });
wire_fields!(Mapped { start, end, bias, module });
wire_fields!(StackCopy { thread, time_ns, machine, pc, registers, bytes, filled_its_room });
wire_fields!(Life { start_ns, end_ns });

wire_as!(FileOffset as u64, |offset| offset.0, |n| Some(FileOffset(n)));
wire_as!(ElfAddr as u64, |address| address.0, |n| Some(ElfAddr(n)));
wire_as!(ModuleId as u32, |id| id.0, |n| Some(ModuleId(n)));
wire_as!(ThreadId as u32, |id| id.0, |n| Some(ThreadId(n)));
wire_as!(ProcessId as u32, |id| id.0, |n| Some(ProcessId(n)));
wire_as!(Layout as Vec<Segment>, |layout| layout.0.clone(), |segments| Some(Layout(segments)));
wire_as!(Arch as u16, |arch| arch.to_elf(), |n| Some(Arch::from_elf(n)));
wire_as!(Endian as bool, |&endian| endian == Endian::Big, |big| {
    Some(if big { Endian::Big } else { Endian::Little })
});
wire_as!(ModuleKind as u8, |&kind| kind as u8, |n| {
    use ModuleKind::{Anonymous, File, Kernel, KernelModule, Unknown, Virtual};
    let known = [File, Virtual, Anonymous, Kernel, KernelModule];
    Some(known.into_iter().find(|&kind| kind as u8 == n).unwrap_or(Unknown))
});

impl Wire for Identity {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Identity::Unknown => out.push(0),
            Identity::BuildId(id) => {
                out.push(1);
                id.put(out);
            }
            Identity::Code(hash) => {
                out.push(2);
                hash.put(out);
            }
        }
    }

    fn take(input: &mut &[u8]) -> Option<Identity> {
        match u8::take(input)? {
            0 => Some(Identity::Unknown),
            1 => Wire::take(input).map(Identity::BuildId),
            2 => Wire::take(input).map(Identity::Code),
            _ => None,
        }
    }
}
