//! Gives each stack one id, in the order of first appearance.
//!
//! A sample's new frames get consecutive ids, so most stacks are simply the one before them plus a
//! frame. Only the first of each such run needs a place in the hash table, which keeps that small
//! enough for the CPU's cache.

use crate::{LocationId, StackId};
use alloc::vec::Vec;
use core::hash::BuildHasher;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// Marks the location of a stack that is found through the hash table.
const STARTS_RUN: u32 = 1 << 31;

struct Run {
    caller: StackId,
    location: LocationId,
    first: StackId,
}

#[inline]
fn hash(caller: StackId, location: LocationId) -> u64 {
    FxBuildHasher.hash_one((caller, location))
}

#[derive(Default)]
pub struct StackInterner {
    /// Of each stack from [`StackId::FIRST_FRAME`] on.
    locations: Vec<u32>,
    runs: HashTable<Run>,
}

impl StackInterner {
    /// Interns `caller` followed by `callees`, and tells `each` the id after each of them.
    /// Returns the longest stack that was known, and the callees that follow it.
    #[inline]
    pub fn intern<'a>(
        &mut self,
        caller: StackId,
        mut callees: &'a [LocationId],
        mut each: impl FnMut(LocationId, StackId),
    ) -> (StackId, &'a [LocationId]) {
        let mut known = caller;
        while let [location, ref rest @ ..] = *callees {
            let next = StackId(known.0 + 1);
            let index = next.index().wrapping_sub(StackId::FIRST_FRAME.index());
            known = if self.locations.get(index) == Some(&location.0) {
                next
            } else {
                let is_it = |run: &Run| (run.caller, run.location) == (known, location);
                let Some(run) = self.runs.find(hash(known, location), is_it) else { break };
                run.first
            };
            each(location, known);
            callees = rest;
        }

        if let Some(&location) = callees.first() {
            let index = self.locations.len();
            let first = StackId(StackId::FIRST_FRAME.0 + index as u32);
            let hash = |run: &Run| hash(run.caller, run.location);
            let run = Run { caller: known, location, first };
            self.runs.insert_unique(hash(&run), run, hash);
            self.locations.extend(callees.iter().map(|location| location.0));
            self.locations[index] |= STARTS_RUN;
            callees.iter().zip(first.0..).for_each(|(&location, id)| each(location, StackId(id)));
        }
        (known, callees)
    }

    pub fn stack_count(&self) -> usize {
        self.locations.len()
    }

    pub fn run_count(&self) -> usize {
        self.runs.len()
    }

    pub fn clear(&mut self) {
        self.locations.clear();
        self.runs.clear();
    }
}
