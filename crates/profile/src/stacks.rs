//! Call stacks as a tree: each is its caller's stack plus one location.

use crate::{LocationId, StackEnd, StackId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackNode {
    pub caller: StackId,
    pub location: LocationId,
}

/// A caller's id is always below its callees'. Ids below [`StackId::FIRST_FRAME`] are roots, which
/// have no location and say why the walk ended.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    nodes: Vec<StackNode>,
}

impl Stacks {
    /// One more than the highest id: the length of a table indexed by [`StackId`].
    pub fn id_limit(&self) -> usize {
        StackId::FIRST_FRAME.index() + self.nodes.len()
    }

    /// Adds a stack without looking for an equal one.
    pub fn push(&mut self, node: StackNode) -> StackId {
        debug_assert!(node.caller.index() < self.id_limit());
        self.nodes.push(node);
        StackId(self.id_limit() as u32 - 1)
    }

    /// `None` for a root.
    #[inline]
    pub fn node(&self, stack: StackId) -> Option<StackNode> {
        Some(self.nodes[stack.index().checked_sub(StackId::FIRST_FRAME.index())?])
    }

    /// Every stack but the roots, callers first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (StackId, StackNode)> {
        let id = |index| StackId(StackId::FIRST_FRAME.0 + index as u32);
        self.nodes.iter().enumerate().map(move |(index, &node)| (id(index), node))
    }

    /// The locations of a stack, leaf first.
    pub fn locations(&self, stack: StackId) -> impl Iterator<Item = LocationId> {
        std::iter::successors(self.node(stack), |node| self.node(node.caller)).map(|n| n.location)
    }

    /// Takes time in proportion to the stack's depth.
    pub fn end(&self, mut stack: StackId) -> StackEnd {
        while let Some(node) = self.node(stack) {
            stack = node.caller;
        }
        stack.as_root().unwrap_or(StackEnd::Unstated)
    }
}
