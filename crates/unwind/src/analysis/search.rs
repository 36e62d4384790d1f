//! Finds the function that holds an address.
//!
//! A prologue is easy to spot, but a function can start well before its own, or have none. So the
//! search takes the prologue before that, traces its function to its end, and goes on from
//! function to function until one holds the address.

use super::cells::Cell;
use super::function::{Explorer, Extent, Rows};
use super::trace::Tracer;
use crate::decode::{ALWAYS, BX_LR, Isa, may_be_arm, typical_arm_words};

/// How far back to look for prologues.
const MAX_SCAN_BYTES: u32 = 256 << 10;
/// How many prologues to start from.
const MAX_ANCHORS: usize = 64;

pub(super) struct Function {
    pub extent: Extent,
    /// Whether the start is that of the function, and not just a place in it with no frame.
    pub has_true_start: bool,
    pub rows: Rows,
}

#[derive(Clone, Copy)]
pub(super) struct Query {
    pub address: u32,
    pub isa: Isa,
    /// If not, `isa` is a guess.
    pub knows_isa: bool,
    /// Where the function, or an earlier one, is known to start.
    pub floor: Option<u32>,
}

enum Sweep {
    Found(Function),
    /// It came to the start of a function that an earlier sweep found.
    Confirmed,
    /// The first function is not one.
    FalseStart,
    /// A later one is not.
    Broken,
}

/// Where a sweep starts.
#[derive(Clone, Copy)]
enum Anchor {
    Prologue(u32, Isa),
    /// Where a function is known to start, or another to end.
    Floor(u32),
}

impl Tracer<'_, '_> {
    pub fn find_function(&mut self, query: Query) -> Option<Function> {
        let bottom = query.address.saturating_sub(MAX_SCAN_BYTES).max(self.text.segment.start);
        let floor = query.floor.filter(|&floor| floor >= bottom);
        let bottom = floor.map_or(bottom, |floor| floor + 2);

        let nearest = self.prologue_before(query, query.address + 2, bottom);
        let mut anchor = nearest;
        let mut best: Option<Function> = None;
        for _ in 0..MAX_ANCHORS {
            let end = match anchor {
                Some(Anchor::Prologue(address, _)) => address,
                Some(Anchor::Floor(_)) => break,
                None => bottom,
            };
            anchor = self.prologue_before(query, end, bottom).or(floor.map(Anchor::Floor));
            let Some(anchor) = anchor.filter(|_| self.budget > 0) else { break };
            match self.sweep(query, anchor, best.as_ref().map(|best| best.extent.start)) {
                Sweep::Found(function) if function.has_true_start => return Some(function),
                Sweep::Found(function) => best = Some(function),
                Sweep::Confirmed => {
                    return best.map(|best| Function { has_true_start: true, ..best });
                }
                Sweep::FalseStart => {}
                Sweep::Broken => break,
            }
        }
        best.or_else(|| {
            self.budget = self.budget.max(super::BUDGET / 2);
            match self.sweep(query, nearest?, None) {
                Sweep::Found(function) => Some(function),
                _ => None,
            }
        })
    }

    /// The last prologue in `bottom..end`.
    fn prologue_before(&mut self, query: Query, end: u32, bottom: u32) -> Option<Anchor> {
        // Too many halves of MIPS32 instructions look like MIPS16 prologues.
        let other = query.isa.other().filter(|&other| other != Isa::Mips16);
        (bottom.div_ceil(2)..end / 2).rev().find_map(|index| {
            let mut sets = [Some(query.isa), other].into_iter().flatten();
            sets.find(|isa| isa.is_prologue(self.text, 2 * index))
                .map(|isa| Anchor::Prologue(2 * index, isa))
        })
    }

    /// `found` is the start of a function that is known to hold the address.
    fn sweep(&mut self, query: Query, anchor: Anchor, found: Option<u32>) -> Sweep {
        let (mut has_true_start, mut may_be_case) = (matches!(anchor, Anchor::Floor(_)), false);
        let mut extent = match anchor {
            Anchor::Prologue(start, isa) => Explorer::explore(self, isa, start, false),
            Anchor::Floor(start) if Some(start) == found => return Sweep::Confirmed,
            Anchor::Floor(start) => self.explore_next(query.isa, start),
        };
        let mut failure = Sweep::FalseStart;
        while let Some(current) = extent.filter(|extent| extent.start <= query.address) {
            if query.address < current.end {
                let is_reached = self.memory.cells.get(query.address) != Cell::EMPTY;
                let has_isa = !query.knows_isa || current.isa == query.isa;
                if !has_isa || !is_reached && !has_true_start {
                    break;
                }
                let rows = self.rows(&current);
                let target = current.tail_call.filter(|_| !current.is_proven);
                if target.is_some_and(|target| !self.can_enter(current.isa, target)) {
                    break;
                }
                let has_true_start = has_true_start && !may_be_case;
                return Sweep::Found(Function { extent: current, has_true_start, rows });
            }

            may_be_case = current.may_go_on || may_be_case && !current.has_frame;
            (has_true_start, failure) = (true, Sweep::Broken);
            if Some(current.end) == found && !may_be_case {
                return Sweep::Confirmed;
            }
            // A pool can end with words that nothing loads.
            let follows_pool = self.memory.cells.get(current.end - 2) == Cell::DATA;
            let mut starts =
                (0..if follows_pool { 4 } else { 1 }).map(|words| current.end + 4 * words);
            extent = starts.find_map(|start| self.explore_next(current.isa, start));
        }
        failure
    }

    /// Traces the function at `start` or after the padding there, in whichever set it is.
    fn explore_next(&mut self, previous: Isa, mut start: u32) -> Option<Extent> {
        for _ in 0..32 {
            start = start.wrapping_add(previous.padding(self.text, start));
        }
        let likely = match previous {
            Isa::Arm | Isa::Thumb => self.arm_or_thumb(start, previous),
            _ => previous,
        };
        let first = Explorer::explore(self, likely, start, true);
        let is_clear = likely == previous
            && match likely {
                Isa::Arm => {
                    typical_arm_words(self.text, start, 5) > 1
                        || matches!(self.text.word(start) >> 16, 0xea00 | 0xeaff)
                }
                Isa::Thumb => !may_be_arm(self.text, start),
                // A function that only jumps, such as `frame_dummy`.
                Isa::Mips => matches!(self.text.word(start) >> 26, 2 | 4),
                _ => false,
            };
        if first.is_some_and(|extent| extent.is_proven || is_clear) {
            return first;
        }
        let Some(other) = likely.other().filter(|other| other.is_aligned(start)) else {
            return first;
        };
        match Explorer::explore(self, other, start, false) {
            Some(second) if second.is_proven => Some(second),
            _ => first.and_then(|_| Explorer::explore(self, likely, start, true)),
        }
    }

    /// The likelier set for a function that starts at `start`.
    fn arm_or_thumb(&mut self, start: u32, previous: Isa) -> Isa {
        let first = self.text.word(start);
        let needed = if previous == Isa::Arm || first >> 16 == 0xe92d { 1 } else { 2 };
        let is_arm = first >> 28 >= ALWAYS.into()
            && typical_arm_words(self.text, start, 5) >= needed
            || first == BX_LR
            || previous == Isa::Arm && (first >> 24 == 0xea || may_be_arm(self.text, start));
        if is_arm && Isa::Arm.is_aligned(start) { Isa::Arm } else { Isa::Thumb }
    }
}
