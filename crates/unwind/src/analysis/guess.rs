//! Code that no visible edge leads to: cases of computed jumps, and landing pads for exceptions.
//!
//! It is tried in each frame that the function has at such a jump or at a call. It belongs to the
//! function if it then shows that it has that frame, or could not be a function of its own.

use super::function::Explorer;
use super::shape::Place;
use super::state::State;
use super::trace::{Memory, Via};
use crate::decode::{Isa, may_be_arm};
use alloc::vec::Vec;

const MAX_CANDIDATES: usize = 5;
const MAX_CALLS_AHEAD: usize = 12;
const MAX_STUB_INSTRUCTIONS: u32 = 3;
/// So many jumps through pointers show a threaded interpreter.
const MANY_GOTOS: u32 = 3;

/// One state for each frame that unseen edges could start from.
#[derive(Default)]
pub(super) struct Candidates {
    /// Indexes into [`Memory::states`].
    pub states: Vec<u8>,
    /// They differ in more than which registers are saved.
    are_unlike: bool,
}

impl Candidates {
    pub fn add(&mut self, new: u8, memory: &Memory, needs_fp: bool) {
        let frame = |state: u8| {
            let shape = memory.shapes[usize::from(memory.states[usize::from(state)].shape_id) - 1];
            let is_saved =
                shape.saved.map(|place| matches!(place, Place::Slot(_) | Place::Both(_)));
            ((shape.fp.filter(|_| needs_fp).ok_or(shape.sp), shape.saved[0]), is_saved)
        };
        let (own, is_saved) = frame(new);
        if self.states.len() < MAX_CANDIDATES
            && self.states.iter().all(|&old| frame(old) != (own, is_saved))
        {
            self.are_unlike |= self.states.first().is_some_and(|&first| frame(first).0 != own);
            // Where both fit, code is likelier to have more registers saved.
            let fewer = |&old: &u8| frame(old).0 == own && frame(old).1 < is_saved;
            self.states
                .insert(self.states.iter().position(fewer).unwrap_or(self.states.len()), new);
        }
    }
}

impl Explorer<'_, '_, '_> {
    /// Supposes that a switch, an exception or a far branch leads to `gap`, in each frame that
    /// they could. Returns whether one fits.
    pub fn guess(&mut self, gap: u32) -> bool {
        let was_doubtful = self.extent.is_doubtful;
        let switch_count = self.switches.states.len();
        let fits = (0..switch_count + self.calls.states.len()).any(|index| {
            let is_case = index < switch_count;
            let kept = if is_case {
                self.switches.states[index]
            } else {
                self.calls.states[index - switch_count]
            };
            let mut state = self.tracer.state(kept).clone();
            state.inherit();
            !state.is_root && self.fits(gap, state, is_case)
        });
        self.extent.is_doubtful = was_doubtful;
        fits
    }

    fn fits(&mut self, gap: u32, state: State, is_case: bool) -> bool {
        let (is_inner, is_frameless) = (self.code_after(gap).is_some(), state.is_frameless());
        let is_arm = matches!(self.extent.isa, Isa::Arm | Isa::Thumb);
        let may_catch = self.tracer.may_catch && !self.follows_data(gap);
        let may_be_arm = self.extent.isa == Isa::Thumb && may_be_arm(self.tracer.text, gap);
        let mut only_calls = false;
        let is_kept = self.try_from(gap, state.clone(), |this, found| {
            // Read as Thumb, ARM code is full of branches, and sooner or later one hits our code.
            if may_be_arm && found.instructions > MAX_STUB_INSTRUCTIONS {
                return false;
            }
            if this.is_unsaved(found) || is_frameless {
                return is_frameless && (found.joins || is_inner);
            }
            only_calls = found.calls && !found.lowers_sp && (is_case || !this.calls.are_unlike);
            // On ARM, clang saves nothing in a function that never returns. Unlike a landing pad,
            // that tends to follow a pool, and to start by finding a message to print.
            let is_no_function =
                !is_arm || is_inner || found.uses_frame || may_catch && !found.makes_address;
            found.joins
                || found.returns
                || found.uses_frame
                    && !found.lowers_sp
                    && !found.calls
                    && !this.tracer.memory.new_edges.is_empty()
                || found.has_goto && (is_inner || this.gotos >= MANY_GOTOS)
                || only_calls && is_no_function
        });
        is_kept
            || only_calls
                && self.leads_back(gap, state.clone())
                && self.try_from(gap, state, |_, _| true)
    }

    /// Whether the code at `address` shows, within a few calls, that it has this function's frame.
    fn leads_back(&mut self, address: u32, state: State) -> bool {
        let mut next = Some((address, state));
        let is_shown = (0..MAX_CALLS_AHEAD).any(|_| {
            let attempt = next.take().and_then(|(at, state)| self.tracer.attempt(at, state).ok());
            let Some(found) = attempt.filter(|found| !found.lowers_sp) else { return false };
            let edge = self.tracer.memory.new_edges.iter().find(|edge| edge.via == Via::Return);
            next = edge.map(|edge| (edge.address, self.tracer.state(edge.state).clone()));
            found.joins || found.returns || found.uses_frame
        });
        self.tracer.memory.cells.settle(false);
        is_shown
    }
}
