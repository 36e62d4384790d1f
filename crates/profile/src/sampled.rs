//! The weight of a set of samples on every stack. Queries walk this, not samples.

use crate::order::{Order, Slot, roots};
use crate::{LocationId, StackId, Stacks, Weight};
use std::sync::Arc;

const BLOCK_SLOTS: usize = 64;
/// Samples are added in batches, in loops so short that their cache misses overlap.
const BATCH_SAMPLES: usize = 1024;

/// A value and a sample count. Sums wrap, which leaves their differences right.
/// Plain integers let the allocator hand out zeroed pages only as they are touched.
type Sum = [u64; 2];

/// Running sums over the depth-first order, so that any stack's total is one subtraction.
///
/// They restart at each block, so that a small set of samples touches only its own blocks.
pub struct Sampled {
    order: Arc<Order>,
    /// By position: the sum of the slots before it in its block.
    within_block: Vec<Sum>,
    /// By block: the sum of the blocks before it.
    before_block: Vec<Sum>,
    is_touched: Vec<bool>,
}

/// One step of a depth-first walk. Roots have no location, and so no steps.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Enter(LocationId),
    Leave { stack: StackId, location: LocationId, own: Weight, total: Weight },
}

#[inline]
fn add(a: Sum, b: Sum) -> Sum {
    [a[0].wrapping_add(b[0]), a[1].wrapping_add(b[1])]
}

impl Sampled {
    pub(crate) fn new(stacks: &Stacks) -> Self {
        Sampled::in_order(Arc::new(Order::new(stacks)))
    }

    /// An empty set over the same stacks.
    pub(crate) fn sibling(&self) -> Self {
        Sampled::in_order(self.order.clone())
    }

    fn in_order(order: Arc<Order>) -> Self {
        // The position after the last has a sum too.
        let blocks = order.slots.len() / BLOCK_SLOTS + 1;
        Sampled {
            order,
            within_block: vec![[0; 2]; blocks * BLOCK_SLOTS],
            before_block: vec![[0; 2]; blocks],
            is_touched: vec![false; blocks],
        }
    }

    /// Replaces the set with these samples, each a stack and a value.
    pub(crate) fn load(&mut self, samples: impl Iterator<Item = (StackId, u64)>) {
        for (block, is_touched) in
            self.within_block.chunks_mut(BLOCK_SLOTS).zip(&mut self.is_touched)
        {
            if std::mem::take(is_touched) {
                block.fill([0; 2]);
            }
        }
        let mut batch = Vec::with_capacity(BATCH_SAMPLES);
        samples.for_each(|(stack, value)| {
            batch.push((stack.index(), value));
            if batch.len() == BATCH_SAMPLES {
                self.add_batch(&mut batch);
            }
        });
        self.add_batch(&mut batch);
        let mut before = [0; 2];
        for (index, block) in self.within_block.chunks_mut(BLOCK_SLOTS).enumerate() {
            self.before_block[index] = before;
            if self.is_touched[index] {
                let run = |sum, slot: &mut Sum| add(sum, std::mem::replace(slot, sum));
                before = add(before, block.iter_mut().fold([0; 2], run));
            }
        }
    }

    fn add_batch(&mut self, batch: &mut Vec<(usize, u64)>) {
        batch.iter_mut().for_each(|(index, _)| *index = self.order.positions[*index] as usize);
        for (position, value) in batch.drain(..) {
            self.within_block[position] = add(self.within_block[position], [value, 1]);
            self.is_touched[position / BLOCK_SLOTS] = true;
        }
    }

    #[inline]
    fn between(&self, start: u32, end: u32) -> Weight {
        let before = |at: usize| add(self.before_block[at / BLOCK_SLOTS], self.within_block[at]);
        let (start, end) = (before(start as usize), before(end as usize));
        Weight { value: end[0].wrapping_sub(start[0]), samples: end[1].wrapping_sub(start[1]) }
    }

    pub fn total(&self) -> Weight {
        self.between(0, self.order.slots.len() as u32)
    }

    /// The samples that have exactly this stack.
    pub(crate) fn own(&self, stack: StackId) -> Weight {
        let position = self.order.positions[stack.index()];
        self.between(position, position + 1)
    }

    /// The callees that have samples at or under them, with the weight of those.
    pub(crate) fn callees(&self, stack: StackId) -> impl Iterator<Item = (StackId, Weight)> {
        let position = self.order.positions[stack.index()];
        let (mut next, end) = (position + 1, self.order.slots[position as usize].end);
        let all = std::iter::from_fn(move || {
            let slot = self.order.slots[..end as usize].get(next as usize)?;
            Some((slot.stack, self.between(std::mem::replace(&mut next, slot.end), slot.end)))
        });
        all.filter(|(_, total)| !total.is_zero())
    }

    /// The samples whose stacks have no location at all.
    pub(crate) fn frameless(&self) -> Weight {
        roots().map(|root| self.own(root)).sum()
    }

    /// Visits the stacks that have samples at or under them.
    pub(crate) fn walk(&self, mut visit: impl FnMut(Step)) {
        let mut path: Vec<(Slot, Weight, Weight)> = Vec::new();
        let mut position = 0;
        while let Some(&slot) = self.order.slots.get(position as usize) {
            let total = self.between(position, slot.end);
            if total.is_zero() {
                position = slot.end;
            } else {
                if slot.stack >= StackId::FIRST_FRAME {
                    visit(Step::Enter(slot.location));
                    path.push((slot, self.between(position, position + 1), total));
                }
                position += 1;
            }
            while let Some((slot, own, total)) = path.pop_if(|(slot, ..)| slot.end == position) {
                visit(Step::Leave { stack: slot.stack, location: slot.location, own, total });
            }
        }
    }
}
