//! Interns stacks, so that a sample costs only the frames that no earlier one had.

use alloc::vec::Vec;
use core::hash::BuildHasher;
use hashbrown::HashTable;
use pocketprof_recording::{LocationId, StackId, ThreadId};
use rustc_hash::FxBuildHasher;

/// Just under what a table of 128 Ki slots holds.
const MAX_STACKS: usize = 104_000;
const REMEMBERED_THREADS: usize = 16;

#[derive(Clone, Copy)]
struct Node {
    caller: StackId,
    location: LocationId,
    id: StackId,
}

#[inline]
fn hash(caller: StackId, location: LocationId) -> u64 {
    FxBuildHasher.hash_one((caller, location))
}

#[derive(Default)]
pub(crate) struct Stacks {
    nodes: HashTable<Node>,
    /// Recent threads' last stacks, outermost first. A thread's next one mostly starts alike.
    recent: [Vec<Node>; REMEMBERED_THREADS],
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
        let same_root = recent.first().is_some_and(|node| node.caller == root);
        let pairs = recent.iter().zip(outermost_first);
        recent.truncate(pairs.take_while(|(node, at)| same_root && node.location == **at).count());

        let mut known = recent.last().map_or(root, |node| node.id);
        for &location in &outermost_first[recent.len()..] {
            let is_it = |node: &Node| (node.caller, node.location) == (known, location);
            let Some(&node) = self.nodes.find(hash(known, location), is_it) else { break };
            recent.push(node);
            known = node.id;
        }

        let new = &outermost_first[recent.len()..];
        let mut caller = known;
        for &location in new {
            let id = StackId(StackId::FIRST_FRAME.0 + self.nodes.len() as u32);
            let node = Node { caller, location, id };
            self.nodes.insert_unique(hash(caller, location), node, |n| hash(n.caller, n.location));
            recent.push(node);
            caller = id;
        }
        (known, new)
    }

    pub fn is_full(&self) -> bool {
        self.nodes.len() >= MAX_STACKS
    }

    pub fn new_epoch(&mut self) {
        self.nodes.clear();
        self.recent.iter_mut().for_each(Vec::clear);
    }
}
