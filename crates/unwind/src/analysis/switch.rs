//! Reads jump tables.
//!
//! The range check before a jump tells how many entries its table has. Where there is none, a table
//! in the code ends at its first case, and any other at its first entry that leads nowhere.

use super::state::{Fault, State};
use super::trace::{Tracer, Via};
use crate::decode::{Cursor, Flow, Isa, Table};
use core::ops::Range;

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
        state.generalise();
        let kept = self.keep(state);
        let is_whole = match (table.width.bytes, is_inline) {
            (0, false) => false,
            (0, true) => self.branches(table.address, limit, kept)?,
            (_, true) => self.inline_cases(table, next, limit, kept)?,
            (_, false) => {
                let count = self.cases(table, next, limit.unwrap_or(MAX_CASES), false)?.0;
                if limit == Some(count) && table.address.abs_diff(next) < self.isa.literal_reach() {
                    self.mark_data(table.address, count * u32::from(table.width.bytes))?;
                }
                // With nothing to say where it ends, we may have read on into another function's.
                self.defer_cases(table, 0..count, limit.map_or(Via::Maybe, |_| Via::Case), kept);
                limit.map_or(count > 1 && state.is_frameless(), |limit| count == limit)
            }
        };
        if !is_whole {
            self.found.has_goto |= !state.is_frameless();
            self.unresolved(state);
        }
        Ok(())
    }

    /// A table of four-byte branches, whose last case may stand in it. Returns whether that was all.
    fn branches(
        &mut self,
        start: u32,
        limit: Option<u32>,
        kept: Option<u8>,
    ) -> Result<bool, Fault> {
        for index in 0..limit.unwrap_or(MAX_CASES) {
            self.spend()?;
            let at = start.wrapping_add(4 * index);
            let entry = Cursor::new(self.isa, at).next(self.text);
            let is_branch = matches!(entry.flow, Flow::Jump(_)) && entry.bytes == 4;
            self.defer(at, if is_branch || limit.is_some() { Via::Jump } else { Via::Maybe }, kept);
            if !is_branch {
                return Ok(limit == Some(index + 1));
            }
        }
        Ok(true)
    }

    /// Returns whether we know where the table ends.
    fn inline_cases(
        &mut self,
        table: Table,
        next: u32,
        limit: Option<u32>,
        kept: Option<u8>,
    ) -> Result<bool, Fault> {
        let (count, meets_code) = self.cases(table, next, limit.unwrap_or(MAX_CASES), true)?;
        self.defer_cases(table, 0..count, Via::Jump, kept);
        self.mark_data(table.address, count * u32::from(table.width.bytes))?;
        Ok(count > 0 && (meets_code || limit == Some(count)))
    }

    /// How many entries could be cases, and whether code follows the last.
    fn cases(
        &mut self,
        table: Table,
        next: u32,
        most: u32,
        is_inline: bool,
    ) -> Result<(u32, bool), Fault> {
        let stride = u32::from(table.width.bytes);
        // The code after the table need not be a case, if a branch leads there.
        let branches = self.memory.branches.iter().map(|branch| branch.0);
        let mut first_case =
            branches.filter(|&target| target > table.address).min().unwrap_or(u32::MAX);
        for index in 0..most {
            self.spend()?;
            let (at, target) =
                (table.address.wrapping_add(index * stride), self.case(table, index));
            if is_inline
                && (at.saturating_add(stride) > first_case
                    || self.memory.cells.get(at).shape_id().is_some())
            {
                return Ok((index, true));
            }
            if target.abs_diff(next) > MAX_CASE_DISTANCE
                || !self.text.segment.contains(&target)
                || !self.isa.is_aligned(target)
                || (table.address..=at).contains(&target)
            {
                return Ok((index, is_inline && first_case.wrapping_sub(at) < 4));
            }
            if target > at {
                first_case = first_case.min(target);
            }
        }
        Ok((most, false))
    }

    fn defer_cases(&mut self, table: Table, indexes: Range<u32>, via: Via, kept: Option<u8>) {
        let mut previous = None;
        for index in indexes {
            let target = self.case(table, index);
            if previous.replace(target) != Some(target)
                && (target >= self.start || self.seeks_return)
            {
                self.defer(target, via, kept);
            }
        }
    }

    fn case(&mut self, table: Table, index: u32) -> u32 {
        let bytes = u32::from(table.width.bytes);
        let entry = self.text.number(table.address.wrapping_add(index * bytes), table.width.bytes);
        let spare_bits = 32 - 8 * bytes;
        let entry = match table.width.signed {
            true => ((entry << spare_bits) as i32 >> spare_bits) as u32,
            false => entry,
        };
        let target = table.base.wrapping_add(entry.wrapping_shl(table.shift.into()));
        // A jump to an even address would leave MIPS16.
        if self.isa == Isa::Mips16 && target & 1 == 0 { u32::MAX } else { target & !1 }
    }
}
