//! Interns stacks, so that a sample costs only the frames that no earlier one had.

use alloc::vec::Vec;
use pocketprof_recording::{LocationId, StackId, StackInterner, ThreadId};

/// Each just under what its table holds without growing.
const MAX_STACKS: usize = 120_000;
const MAX_RUNS: usize = 27_000;
const REMEMBERED_THREADS: usize = 16;

/// A thread's last stack, outermost first. Its next one mostly starts alike.
#[derive(Default)]
struct Recent {
    root: StackId,
    frames: Vec<(LocationId, StackId)>,
}

#[derive(Default)]
pub(crate) struct Stacks {
    interner: StackInterner,
    recent: [Recent; REMEMBERED_THREADS],
}

impl Stacks {
    /// Returns the longest stack already known, and the new frames that follow it.
    #[inline(never)]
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

        let (shared, rest) =
            (recent.last().map_or(root, |frame| frame.1), &outermost_first[recent.len()..]);
        self.interner.intern(shared, rest, |location, id| recent.push((location, id)))
    }

    pub fn is_full(&self) -> bool {
        self.interner.stack_count() >= MAX_STACKS || self.interner.run_count() >= MAX_RUNS
    }

    pub fn new_epoch(&mut self) {
        self.interner.clear();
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
