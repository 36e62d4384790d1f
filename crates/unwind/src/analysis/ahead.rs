//! The second method: run on from an address to the return, and see what frame is taken down.
//!
//! It needs no function start, so it serves linker stubs, the kernel's helpers and odd assembly.

use super::shape::{Place, Shape};
use super::state::{LINK, State, Value, members};
use super::trace::{Tracer, Via};
use crate::Rule;
use crate::decode::{Isa, Op, Reach};
use alloc::vec::Vec;

/// How many calls and cases to go on from, before giving up.
const MAX_ATTEMPTS: usize = 64;

const MAX_STORES: usize = 256;

impl Tracer<'_, '_> {
    pub fn rule_from_return(&mut self, isa: Isa, address: u32, is_return: bool) -> Rule {
        self.restart(isa, address, true);
        self.memory.stored.clear();
        self.memory.written = if is_return { !isa.convention().preserved } else { 0 };
        let mut state = State::entry(isa, address);
        if is_return {
            state.return_from_call();
        }
        let mut edges = Vec::new();
        let mut next = Some((address, state));
        for _ in 0..MAX_ATTEMPTS {
            let Some((address, state)) = next else { break };
            let is_sound = self.attempt(address, state).is_ok();
            let memory = &mut *self.memory;
            memory.cells.settle(is_sound);
            if is_sound && let [first, rest @ ..] = &memory.answers[..] {
                let agrees = |other: &Shape| (other.sp, other.fp) == (first.sp, first.fp);
                return match rest.iter().all(agrees) {
                    true => first.rule(isa.convention(), false),
                    false => Rule::Unknown,
                };
            }
            if is_sound {
                edges.extend(
                    memory.new_edges.iter().filter(|edge| edge.via <= Via::Return).copied(),
                );
            }
            // Calls that never return tend to come last.
            let lowest = (0..edges.len()).min_by_key(|&index| edges[index].address);
            let edge = lowest.map(|index| edges.swap_remove(index));
            next = edge.map(|edge| (edge.address, memory.states[usize::from(edge.state)].clone()));
        }
        Rule::Unknown
    }

    /// A slot that is filled on the way does not hold its word yet.
    pub(super) fn note_writes(&mut self, op: Op, state: &State) {
        let memory = &mut *self.memory;
        if let Op::Store { registers, base, offset } = op
            && let Value::Frame(base) = state.get(base)
        {
            let mut slot = base.wrapping_add(offset);
            for register in members(registers) {
                let is_intact = memory.written >> register & 1 == 0;
                if slot >= 0 && memory.stored.len() < MAX_STORES {
                    memory
                        .stored
                        .push((slot, if is_intact { Place::In(register) } else { Place::Lost }));
                }
                slot = slot.wrapping_add(state.convention.word_bytes);
            }
        }
        memory.written |= op.written();
    }

    /// Notes what a jump out of the function says of the frame. `returned_to` is where it goes, or
    /// `None` if it may be a tail call.
    pub(super) fn answer(&mut self, returned_to: Option<Value>, reach: Reach, state: &State) {
        let Some(size) = state.sp().filter(|&size| size >= 0) else { return };
        let place = |value, index| match value {
            Value::Entry(own) if own == index => {
                Place::In(state.convention.followed[usize::from(index)])
            }
            Value::Slot(slot) if (0..size).contains(&slot) => {
                let stored = self.memory.stored.iter().find(|stored| stored.0 == slot);
                stored.map_or(Place::Slot(slot - size), |stored| stored.1)
            }
            _ => Place::Lost,
        };
        let return_address = match (returned_to, place(state.followed(LINK), LINK)) {
            (Some(value), _) => place(value, LINK),
            // With the link register untouched, a jump through a pointer could as well be a goto.
            (None, Place::In(_)) if reach != Reach::Away && size == 0 => Place::Lost,
            (None, link) => link,
        };
        if return_address != Place::Lost {
            let saved = [return_address, place(state.followed(1), 1), place(state.followed(2), 2)];
            self.memory.answers.push(Shape { sp: Some(-size), fp: None, saved, is_root: false });
        }
    }
}
