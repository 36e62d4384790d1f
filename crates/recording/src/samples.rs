//! Locations, stacks and samples: the bulk of a recording, in columns so that it compresses.
//!
//! Each value is coded against the one before it in the same chunk, never in an earlier chunk, so
//! that a chunk can be read after a damaged one.

use crate::wire::{Wire, put_bytes, take_bytes};
use crate::{Location, LocationId, ModuleId, Sample, Sink, StackId, ThreadId};
use alloc::vec::Vec;
use pocketprof_elf::FileOffset;

/// More locations or stacks than this in one epoch are refused; the recorder stays far below.
const MAX_IDS: u32 = 1 << 22;

const IS_RETURN: u64 = 1;
const CALLER_IS_GUESS: u64 = 2;
const HAS_FUNCTION: u64 = 4;
const LOCATION_FLAG_BITS: u32 = 3;

const NEW_THREAD_OR_CPU: u64 = 1;
const NEW_EVENT_OR_VALUE: u64 = 2;
const SAMPLE_FLAG_BITS: u32 = 2;

/// The ids that the next location and stack will get.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct NextIds {
    pub location: LocationId,
    pub stack: StackId,
}

impl Default for NextIds {
    fn default() -> NextIds {
        NextIds { location: LocationId(0), stack: StackId::FIRST_FRAME }
    }
}

/// What the writer and the reader both expect to come next.
#[derive(Default)]
struct Prediction {
    sample: Sample,
    /// By CPU number, modulo the length.
    times_ns: [u64; 16],
    /// By module id, modulo the length.
    offsets: [u64; 16],
    /// New locations are mostly used in the order of their definition.
    unused_location: u32,
}

impl Prediction {
    fn starting_at(ids: NextIds) -> Prediction {
        Prediction { unused_location: ids.location.0, ..Prediction::default() }
    }

    /// A busy CPU is sampled again exactly one period later.
    fn time_ns(&mut self, cpu: u16) -> &mut u64 {
        &mut self.times_ns[usize::from(cpu) % 16]
    }

    fn offset(&mut self, module: ModuleId) -> &mut u64 {
        &mut self.offsets[module.index() % 16]
    }
}

#[derive(Default)]
pub(crate) struct SampleEncoder {
    first: NextIds,
    next: NextIds,
    prediction: Prediction,
    locations: Vec<u8>,
    heads: Vec<u8>,
    times: Vec<u8>,
    paths: Vec<u8>,
}

impl SampleEncoder {
    pub fn location(&mut self, location: &Location) {
        let out = &mut self.locations;
        let head = u64::from(location.module.0) << LOCATION_FLAG_BITS
            | flag(location.is_return, IS_RETURN)
            | flag(location.caller_is_guess, CALLER_IS_GUESS)
            | flag(location.function_start.is_some(), HAS_FUNCTION);
        head.put(out);
        let before = core::mem::replace(self.prediction.offset(location.module), location.offset.0);
        (location.offset.0.wrapping_sub(before) as i64).put(out);
        if let Some(start) = location.function_start {
            location.offset.0.wrapping_sub(start.0).put(out);
        }
        self.next.location.0 += 1;
    }

    pub fn sample(&mut self, sample: &Sample, callees: &[LocationId]) {
        let last = core::mem::replace(&mut self.prediction.sample, *sample);
        let moved = (sample.thread, sample.cpu) != (last.thread, last.cpu);
        let revalued = (sample.event, sample.value) != (last.event, last.value);
        let head = (callees.len() as u64) << SAMPLE_FLAG_BITS
            | flag(moved, NEW_THREAD_OR_CPU)
            | flag(revalued, NEW_EVENT_OR_VALUE);
        head.put(&mut self.heads);
        if moved {
            (sample.thread.0, sample.cpu).put(&mut self.heads);
        }
        if revalued {
            (sample.event, sample.value).put(&mut self.heads);
        }
        sample.stack.0.put(&mut self.heads);

        let before = core::mem::replace(self.prediction.time_ns(sample.cpu), sample.time_ns);
        (sample.time_ns.wrapping_sub(before).wrapping_sub(sample.value) as i64)
            .put(&mut self.times);

        // Leaf first, the order in which a walk meets and defines new locations.
        for callee in callees.iter().rev() {
            if callee.0 == self.prediction.unused_location {
                self.prediction.unused_location += 1;
                self.paths.push(0);
            } else {
                (callee.0 + 1).put(&mut self.paths);
            }
        }
        self.next.stack.0 += callees.len() as u32;
    }

    pub fn pending_bytes(&self) -> usize {
        self.locations.len() + self.heads.len() + self.times.len() + self.paths.len()
    }

    /// Moves this chunk's columns to `out`, and starts the next chunk.
    pub fn drain(&mut self, out: &mut Vec<u8>) {
        (self.first.location.0, self.first.stack.0).put(out);
        for column in [&mut self.locations, &mut self.heads, &mut self.times, &mut self.paths] {
            put_bytes(column, out);
            column.clear();
        }
        self.first = self.next;
        self.prediction = Prediction::starting_at(self.first);
    }
}

fn flag(is_set: bool, bit: u64) -> u64 {
    if is_set { bit } else { 0 }
}

/// Reads what [`SampleEncoder::drain`] wrote. `next` follows what the sink has been told.
pub(crate) fn read_all(input: &mut &[u8], next: &mut NextIds, sink: &mut impl Sink) -> Option<()> {
    let first =
        NextIds { location: LocationId(u32::take(input)?), stack: StackId(u32::take(input)?) };
    let in_range = |from: u32, id: u32| (from..=MAX_IDS).contains(&id);
    if !in_range(next.location.0, first.location.0) || !in_range(next.stack.0, first.stack.0) {
        return None;
    }
    if first != *next {
        sink.skip_to(first.location, first.stack);
        *next = first;
    }
    let mut prediction = Prediction::starting_at(first);
    let mut locations = take_bytes(input)?;
    while !locations.is_empty() {
        sink.location(&take_location(&mut locations, &mut prediction)?);
        next.location.0 += 1;
    }

    let (heads, times, paths) =
        (&mut take_bytes(input)?, &mut take_bytes(input)?, &mut take_bytes(input)?);
    let mut callees = Vec::new();
    let mut sample = Sample::default();
    while !heads.is_empty() {
        let head = u64::take(heads)?;
        if head & NEW_THREAD_OR_CPU != 0 {
            (sample.thread, sample.cpu) = (ThreadId(u32::take(heads)?), u16::take(heads)?);
        }
        if head & NEW_EVENT_OR_VALUE != 0 {
            (sample.event, sample.value) = Wire::take(heads)?;
        }
        sample.stack = StackId(u32::take(heads)?);

        let time_ns = prediction.time_ns(sample.cpu);
        *time_ns = time_ns.wrapping_add(sample.value).wrapping_add_signed(i64::take(times)?);
        sample.time_ns = *time_ns;

        callees.clear();
        for _ in 0..head >> SAMPLE_FLAG_BITS {
            callees.push(LocationId(u32::take(paths)?.checked_sub(1).unwrap_or_else(|| {
                prediction.unused_location += 1;
                prediction.unused_location - 1
            })));
        }
        callees.reverse();
        sink.sample(&sample, &callees);
        next.stack.0 += callees.len() as u32;
    }
    Some(())
}

fn take_location(input: &mut &[u8], prediction: &mut Prediction) -> Option<Location> {
    let head = u64::take(input)?;
    let module = ModuleId((head >> LOCATION_FLAG_BITS).try_into().ok()?);
    let offset = prediction.offset(module);
    *offset = offset.wrapping_add_signed(i64::take(input)?);
    let function_start = match head & HAS_FUNCTION {
        0 => None,
        _ => Some(FileOffset(offset.wrapping_sub(u64::take(input)?))),
    };
    Some(Location {
        module,
        offset: FileOffset(*offset),
        is_return: head & IS_RETURN != 0,
        function_start,
        caller_is_guess: head & CALLER_IS_GUESS != 0,
    })
}
