//! Reads jump tables.

use super::cells::Cell;
use super::state::{Fault, State};
use super::trace::{Tracer, Via};
use crate::decode::{Cursor, Flow, Table};

const MAX_CASES: u32 = 2048;
/// How far from its jump a case can be.
const MAX_CASE_DISTANCE: u32 = 256 << 10;
/// A table that lies in the code follows its jump this closely.
const MAX_INLINE_DISTANCE: u32 = 32;

impl Tracer<'_, '_> {
    /// `next` is the address after the jump.
    pub fn switch(&mut self, table: Table, next: u32, state: &mut State) -> Result<(), Fault> {
        let limit = Some(state.limit).filter(|limit| (1..=MAX_CASES).contains(limit));
        let is_inline = table.address.wrapping_sub(next) <= MAX_INLINE_DISTANCE;
        let holds_branches = table.width.bytes == 0;
        let stride = if holds_branches { 4 } else { table.width.bytes.into() };
        // With nothing to say where a table ends, we may read on into another function's.
        let via = if limit.is_some() || is_inline { Via::Jump } else { Via::Maybe };
        state.generalise();
        let kept = self.keep(state);

        // A table in the code ends before its first case.
        let (mut at, mut end, mut count, mut previous) = (table.address, u32::MAX, 0, 0);
        while count < limit.unwrap_or(MAX_CASES)
            && at.saturating_add(stride) <= end
            && at < u32::MAX - 8
        {
            self.spend()?;
            let target = if holds_branches { at } else { self.case(table, at) };
            let is_reached = is_inline && self.memory.cells.get(at).shape_id().is_some();
            if is_reached && !holds_branches
                || target.abs_diff(next) > MAX_CASE_DISTANCE
                || !self.text.segment.contains(&target)
                || !self.isa.is_aligned(target)
                || !holds_branches && (table.address..=at).contains(&target)
            {
                break;
            }
            if is_inline && !holds_branches && target > at {
                end = end.min(target);
            }
            if target != previous && (target >= self.start || self.seeks_return) {
                self.defer(target, via, kept);
            }
            (at, count, previous) = (at + stride, count + 1, target);
            // The last case may stand in the table itself.
            if holds_branches
                && !matches!(Cursor::new(self.isa, target).next(self.text).flow, Flow::Jump(_))
            {
                return Ok(());
            }
        }
        if is_inline && !holds_branches && count > 0 {
            self.mark_data(table.address, at - table.address)?;
        }
        let is_whole = limit == Some(count)
            || is_inline && self.memory.cells.get(at) != Cell::EMPTY
            || end.wrapping_sub(at) < 4
            || limit.is_none() && count > 1 && state.is_frameless();
        if !is_whole {
            self.unresolved(state);
        }
        Ok(())
    }

    fn case(&mut self, table: Table, at: u32) -> u32 {
        let entry = self.text.number(at, table.width.bytes);
        let spare_bits = 32 - 8 * u32::from(table.width.bytes);
        let entry = match table.width.signed {
            true => ((entry << spare_bits) as i32 >> spare_bits) as u32,
            false => entry,
        };
        table.base.wrapping_add(entry.wrapping_shl(table.shift.into())) & !1
    }
}
