//! All of a profile's stacks in depth-first order, where a stack and those under it are one range.
//!
//! Stacks are numbered as they were first seen, so following their links misses the cache at every
//! step. Ordering them takes passes whose misses overlap, and makes every later walk sequential.

use crate::{LocationId, StackId, Stacks};

pub(crate) struct Order {
    /// By stack id.
    pub positions: Vec<u32>,
    /// By position.
    pub slots: Vec<Slot>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    pub stack: StackId,
    /// Meaningless for a root.
    pub location: LocationId,
    /// The position after the last stack under this one.
    pub end: u32,
}

impl Order {
    pub fn new(stacks: &Stacks) -> Order {
        let mut sizes = vec![1u32; stacks.id_limit()];
        // At first, each stack's distance from its caller.
        let mut positions = vec![0u32; stacks.id_limit()];
        for (id, node) in stacks.iter().rev() {
            positions[id.index()] = sizes[node.caller.index()];
            sizes[node.caller.index()] += sizes[id.index()];
        }
        let mut slots = vec![Slot::default(); stacks.id_limit()];
        let mut next = 0;
        for root in roots() {
            positions[root.index()] = next;
            let end = next + sizes[root.index()];
            slots[next as usize] = Slot { stack: root, end, ..Slot::default() };
            next = end;
        }
        for (stack, node) in stacks.iter() {
            let position = positions[stack.index()] + positions[node.caller.index()];
            positions[stack.index()] = position;
            let end = position + sizes[stack.index()];
            slots[position as usize] = Slot { stack, location: node.location, end };
        }
        Order { positions, slots }
    }
}

pub(crate) fn roots() -> impl Iterator<Item = StackId> {
    (0..StackId::FIRST_FRAME.0).map(StackId)
}
