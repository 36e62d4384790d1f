//! The stacks that a set of samples reaches, with their weights. Queries walk this, not samples.

use crate::{LocationId, StackId, Stacks, Weight};

/// In a list of callees. No root is a callee, so roots' ids are free to serve as marks.
const UNLINKED: u32 = 0;
const END: u32 = 1;

pub struct Sampled<'a> {
    stacks: &'a Stacks,
    // Plain integers, so that the allocator hands out zeroed pages only as they are touched.
    own: Vec<[u64; 2]>,
    /// The first callee and the next sibling.
    links: Vec<[u32; 2]>,
    total: Weight,
}

/// One step of a depth-first walk. Roots have no location, and so no steps.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Enter(LocationId),
    Leave { stack: StackId, location: LocationId, own: Weight, total: Weight },
}

pub(crate) fn roots() -> impl Iterator<Item = StackId> {
    (0..StackId::FIRST_FRAME.0).map(StackId)
}

impl<'a> Sampled<'a> {
    pub(crate) fn new(stacks: &'a Stacks) -> Self {
        let limit = stacks.id_limit();
        let (own, links) = (vec![[0; 2]; limit], vec![[UNLINKED; 2]; limit]);
        Sampled { stacks, own, links, total: Weight::ZERO }
    }

    pub fn total(&self) -> Weight {
        self.total
    }

    /// The samples that have exactly this stack.
    #[inline]
    pub(crate) fn own(&self, stack: StackId) -> Weight {
        let [value, samples] = self.own[stack.index()];
        Weight { value, samples }
    }

    #[inline]
    pub(crate) fn add(&mut self, stack: StackId, weight: Weight) {
        let mut own = self.own(stack);
        if own.is_zero() {
            self.link(stack);
        }
        own += weight;
        self.own[stack.index()] = [own.value, own.samples];
        self.total += weight;
    }

    fn link(&mut self, mut stack: StackId) {
        while let (UNLINKED, Some(node)) = (self.links[stack.index()][1], self.stacks.node(stack)) {
            let sibling = std::mem::replace(&mut self.links[node.caller.index()][0], stack.0);
            self.links[stack.index()][1] = sibling.max(END);
            stack = node.caller;
        }
    }

    /// Takes time in proportion to what was added, not to the whole profile.
    pub(crate) fn clear(&mut self) {
        let mut pending: Vec<StackId> = roots().collect();
        while let Some(stack) = pending.pop() {
            pending.extend(self.callees(stack));
            self.own[stack.index()] = [0; 2];
            self.links[stack.index()] = [UNLINKED; 2];
        }
        self.total = Weight::ZERO;
    }

    #[inline]
    fn follow(&self, stack: StackId, link: usize) -> Option<StackId> {
        Some(self.links[stack.index()][link]).filter(|&id| id > END).map(StackId)
    }

    pub(crate) fn callees(&self, stack: StackId) -> impl Iterator<Item = StackId> {
        std::iter::successors(self.follow(stack, 0), |&callee| self.follow(callee, 1))
    }

    /// The samples whose stacks have no location at all.
    pub(crate) fn frameless(&self) -> Weight {
        roots().map(|root| self.own(root)).sum()
    }

    pub(crate) fn walk(&self, mut visit: impl FnMut(Step)) {
        let mut path: Vec<(StackId, LocationId, Weight)> = Vec::new();
        for root in roots() {
            let mut next = self.follow(root, 0);
            loop {
                if let Some((stack, node)) = next.and_then(|id| Some((id, self.stacks.node(id)?))) {
                    visit(Step::Enter(node.location));
                    path.push((stack, node.location, Weight::ZERO));
                    next = self.follow(stack, 0);
                } else if let Some((stack, location, mut total)) = path.pop() {
                    let own = self.own(stack);
                    total += own;
                    visit(Step::Leave { stack, location, own, total });
                    if let Some((.., callers_total)) = path.last_mut() {
                        *callers_total += total;
                    }
                    next = self.follow(stack, 1);
                } else {
                    break;
                }
            }
        }
    }
}
