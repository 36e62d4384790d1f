//! Finds the function and the inlined calls around each address, in one pass over a unit.

use super::lines::Row;
use super::units::Reference;
use super::{LiveCode, Reader};
use crate::claims::inside;
use gimli::{Abbreviation, AttributeValue, EntriesRaw, UnitOffset, UnitRef};
use std::ops::Range;

/// A function, or a call that was inlined into it.
pub struct Call {
    /// An index into the same list.
    caller: Option<usize>,
    /// The entry that leads to its name.
    pub function: Reference,
    /// Where its caller calls it.
    pub site: Option<Row>,
    /// Its caller is the same function.
    pub is_recursive: bool,
}

impl Call {
    pub fn is_inlined(&self) -> bool {
        self.caller.is_some()
    }
}

pub struct Calls {
    list: Vec<Call>,
    /// For each address, an index into `list`.
    innermost: Vec<Option<usize>>,
    /// How many addresses have no function yet.
    unplaced: usize,
}

impl Calls {
    pub fn find(unit: UnitRef<Reader>, addresses: &[u64], live: LiveCode) -> gimli::Result<Calls> {
        let count = addresses.len();
        let mut calls = Calls { list: Vec::new(), innermost: vec![None; count], unplaced: count };
        // Types, and functions that hold no address, are most of a unit and can be jumped over. But
        // lambdas and nested functions hide inside them, so what is left over needs a full pass.
        let has_jumped = calls.walk(unit, addresses, live, true)?;
        if has_jumped && calls.unplaced > 0 {
            calls.walk(unit, addresses, live, false)?;
        }
        Ok(calls)
    }

    /// The calls around the address at `position`, innermost first.
    pub fn at(&self, position: usize) -> impl Iterator<Item = &Call> {
        let innermost = self.innermost[position].map(|index| &self.list[index]);
        std::iter::successors(innermost, |call| Some(&self.list[call.caller?]))
    }

    /// Returns whether it jumped over anything.
    fn walk(
        &mut self,
        unit: UnitRef<Reader>,
        addresses: &[u64],
        live: LiveCode,
        may_jump: bool,
    ) -> gimli::Result<bool> {
        let mut entries = unit.entries_raw(None)?;
        // For each entry whose children are being read: the call with addresses that they are in.
        let mut open: Vec<Option<usize>> = Vec::new();
        let mut has_jumped = false;
        while !entries.is_empty() && (self.unplaced > 0 || open.len() > 1) {
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation()? else {
                open.pop();
                continue;
            };
            let around = open.last().copied().flatten();
            let (call, sibling) = match abbreviation.tag() {
                gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine => {
                    let is_inlined = abbreviation.tag() == gimli::DW_TAG_inlined_subroutine;
                    let entry = CodeEntry::read(&mut entries, abbreviation)?;
                    let call = if is_inlined && around.is_none() {
                        None
                    } else {
                        let caller = around.filter(|_| is_inlined);
                        self.add(unit, offset, &entry, caller, addresses, live)?
                    };
                    (call, entry.sibling)
                }
                gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type if may_jump => {
                    (None, CodeEntry::read(&mut entries, abbreviation)?.sibling)
                }
                _ => {
                    entries.skip_attributes(abbreviation.attributes())?;
                    (around, None)
                }
            };
            if abbreviation.has_children() {
                match sibling.filter(|&next| may_jump && call.is_none() && next > offset) {
                    Some(next) if next.is_in_bounds(&unit.header) => {
                        entries = unit.unit.entries_raw(Some(next))?;
                        has_jumped = true;
                    }
                    _ => open.push(call),
                }
            }
        }
        Ok(has_jumped)
    }

    /// Takes over the addresses that `caller` holds so far and `entry` covers, if there are any.
    fn add<'data>(
        &mut self,
        unit: UnitRef<Reader<'data>>,
        offset: UnitOffset,
        entry: &CodeEntry<'data>,
        caller: Option<usize>,
        addresses: &[u64],
        live: LiveCode,
    ) -> gimli::Result<Option<usize>> {
        let index = self.list.len();
        let mut taken = 0;
        entry.for_each_range(unit, live, |range| {
            for innermost in &mut self.innermost[inside(addresses, range)] {
                if *innermost == caller {
                    *innermost = Some(index);
                    taken += 1;
                }
            }
        })?;
        if taken == 0 {
            return Ok(None);
        }
        if caller.is_none() {
            self.unplaced -= taken;
        }
        let function = entry.origin.unwrap_or(Reference::Unit(offset));
        let site = entry.call_file.map(|file| Row { file, line: entry.call_line });
        let is_recursive = caller.is_some_and(|caller| self.list[caller].function == function);
        self.list.push(Call { caller, function, site, is_recursive });
        Ok(Some(index))
    }
}

/// The attributes that place a function or an inlined call.
#[derive(Default)]
pub struct CodeEntry<'data> {
    low: Option<AttributeValue<Reader<'data>>>,
    high: Option<AttributeValue<Reader<'data>>>,
    ranges: Option<AttributeValue<Reader<'data>>>,
    pub origin: Option<Reference>,
    sibling: Option<UnitOffset>,
    call_file: Option<u64>,
    call_line: u32,
}

impl<'data> CodeEntry<'data> {
    #[inline]
    pub fn read(
        entries: &mut EntriesRaw<Reader<'data>>,
        abbreviation: &Abbreviation,
    ) -> gimli::Result<CodeEntry<'data>> {
        let mut entry = CodeEntry::default();
        for specification in abbreviation.attributes() {
            let mut read = || entries.read_attribute(*specification);
            match specification.name() {
                gimli::DW_AT_low_pc => entry.low = Some(read()?.value()),
                gimli::DW_AT_high_pc => entry.high = Some(read()?.value()),
                gimli::DW_AT_ranges => entry.ranges = Some(read()?.value()),
                gimli::DW_AT_abstract_origin => {
                    entry.origin = Reference::from_value(read()?.raw_value())
                }
                gimli::DW_AT_call_file => entry.call_file = read()?.udata_value(),
                gimli::DW_AT_call_line => {
                    entry.call_line = read()?.udata_value().unwrap_or(0) as u32
                }
                gimli::DW_AT_sibling => {
                    if let AttributeValue::UnitRef(next) = read()?.raw_value() {
                        entry.sibling = Some(next);
                    }
                }
                _ => entries.skip_attributes(std::slice::from_ref(specification))?,
            }
        }
        Ok(entry)
    }

    pub fn for_each_range(
        &self,
        unit: UnitRef<Reader<'data>>,
        live: LiveCode,
        mut visit: impl FnMut(Range<u64>),
    ) -> gimli::Result<()> {
        let mut visit = |range| live.range(range).map(&mut visit);
        if let Some(ranges) = self.ranges {
            if let Some(mut ranges) = unit.attr_ranges(ranges)? {
                while let Some(range) = ranges.next()? {
                    visit(range);
                }
            }
        } else if let (Some(low), Some(high)) = (self.low, self.high)
            && let Some(begin) = unit.attr_address(low)?
        {
            let end = match high {
                AttributeValue::Udata(size) => begin.checked_add(size),
                address => unit.attr_address(address)?,
            };
            visit(gimli::Range { begin, end: end.unwrap_or(begin) });
        }
        Ok(())
    }
}
