//! Interns stacks, so that a sample costs only the frames that no earlier one had.
//!
//! A sample's new frames get consecutive ids, so most stacks are simply the one before them plus a
//! frame. Only the first of each such run needs a place in the hash table, which keeps that small
//! enough for the CPU's cache.

use alloc::vec::Vec;
use core::hash::BuildHasher;
use hashbrown::HashTable;
use pocketprof_recording::{LocationId, StackId, ThreadId};
use rustc_hash::FxBuildHasher;

/// Each just under what its table holds without growing.
const MAX_STACKS: usize = 120_000;
const MAX_RUNS: usize = 27_000;
const REMEMBERED_THREADS: usize = 16;
/// Marks the location of a stack whose caller is not the stack before it.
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

/// A thread's last stack, outermost first. Its next one mostly starts alike.
#[derive(Default)]
struct Recent {
    root: StackId,
    frames: Vec<(LocationId, StackId)>,
}

#[derive(Default)]
pub(crate) struct Stacks {
    /// Of each stack from [`StackId::FIRST_FRAME`] on.
    locations: Vec<u32>,
    runs: HashTable<Run>,
    recent: [Recent; REMEMBERED_THREADS],
}

impl Stacks {
    /// Returns the longest stack already known, and the new frames that follow it.
    #[inline]
    pub fn intern<'a>(
        &mut self,
        thread: ThreadId,
        root: StackId,
        outermost_first: &'a [LocationId],
    ) -> (StackId, &'a [LocationId]) {
        let recent = &mut self.recent[thread.index() % REMEMBERED_THREADS];
        let same_root = core::mem::replace(&mut recent.root, root) == root;
        let recent = &mut recent.frames;
        let pairs = recent.iter().zip(outermost_first);
        recent.truncate(pairs.take_while(|(frame, at)| same_root && frame.0 == **at).count());

        let mut known = recent.last().map_or(root, |frame| frame.1);
        for &location in &outermost_first[recent.len()..] {
            let next = StackId(known.0 + 1);
            let index = next.index().wrapping_sub(StackId::FIRST_FRAME.index());
            known = if self.locations.get(index) == Some(&location.0) {
                next
            } else {
                let is_it = |run: &Run| (run.caller, run.location) == (known, location);
                let Some(run) = self.runs.find(hash(known, location), is_it) else { break };
                run.first
            };
            recent.push((location, known));
        }

        let new = &outermost_first[recent.len()..];
        if let Some(&location) = new.first() {
            let index = self.locations.len();
            let first = StackId(StackId::FIRST_FRAME.0 + index as u32);
            let hash = |run: &Run| hash(run.caller, run.location);
            let run = Run { caller: known, location, first };
            self.runs.insert_unique(hash(&run), run, hash);
            self.locations.extend(new.iter().map(|location| location.0));
            self.locations[index] |= STARTS_RUN;
            recent.extend(new.iter().copied().zip((first.0..).map(StackId)));
        }
        (known, new)
    }

    pub fn is_full(&self) -> bool {
        self.locations.len() >= MAX_STACKS || self.runs.len() >= MAX_RUNS
    }

    pub fn new_epoch(&mut self) {
        self.locations.clear();
        self.runs.clear();
        self.recent.iter_mut().for_each(|recent| recent.frames.clear());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_stack_is_defined_exactly_once(
            samples in prop::collection::vec(
                (0..3u32, prop_oneof![Just(0), Just(15)], prop::collection::vec(0..3u32, 0..6)),
                0..60,
            ),
        ) {
            let mut stacks = Stacks::default();
            let mut defined: Vec<Vec<u32>> = (0..StackId::FIRST_FRAME.0).map(|root| [root].into()).collect();
            for (thread, root, frames) in samples {
                let locations: Vec<LocationId> = frames.iter().copied().map(LocationId).collect();
                let (known, new) = stacks.intern(ThreadId(thread), StackId(root), &locations);
                let mut path = defined[known.index()].clone();
                for location in new {
                    path.push(location.0);
                    prop_assert!(!defined.contains(&path));
                    defined.push(path.clone());
                }
                prop_assert_eq!((path[0], &path[1..]), (root, &frames[..]));
            }
        }
    }
}
