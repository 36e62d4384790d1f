//! A file's compilation units, parsed on first use and shared between threads.

use super::names::Outline;
use super::sections::Sections;
use super::{LiveCode, Reader};
use crate::claims::first_claims;
use gimli::{
    AttributeValue, DebugInfoOffset, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef, UnitType,
};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

pub struct Units<'data> {
    dwarf: Dwarf<Reader<'data>>,
    /// In the order of their offsets.
    list: Vec<LazyUnit<'data>>,
    /// What dwz moved to a file that several programs share.
    shared: Option<Box<Units<'data>>>,
}

struct LazyUnit<'data> {
    header: UnitHeader<Reader<'data>>,
    unit: OnceLock<gimli::Result<Box<Unit<Reader<'data>>>>>,
    outline: OnceLock<Outline>,
}

/// A unit together with its neighbours, to which its entries may refer.
#[derive(Clone, Copy)]
pub struct UnitIn<'a, 'data> {
    units: &'a Units<'data>,
    unit: &'a Unit<Reader<'data>>,
    outline: &'a OnceLock<Outline>,
}

impl<'data> Units<'data> {
    pub fn new(mut dwarf: Dwarf<Reader<'data>>, shared: Option<&'data Sections>) -> Units<'data> {
        let mut list = Vec::new();
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            list.push(LazyUnit { header, unit: OnceLock::new(), outline: OnceLock::new() });
        }
        let shared = shared.map(|sections| {
            dwarf.set_sup(sections.dwarf());
            Box::new(Units::new(sections.dwarf(), None))
        });
        Units { dwarf, list, shared }
    }

    pub fn get(&self, index: usize) -> gimli::Result<UnitIn<'_, 'data>> {
        self.get_adjusted(index, |_| {})
    }

    fn get_adjusted(
        &self,
        index: usize,
        adjust: impl FnOnce(&mut Unit<Reader<'data>>),
    ) -> gimli::Result<UnitIn<'_, 'data>> {
        let lazy = &self.list[index];
        let unit = lazy.unit.get_or_init(|| {
            let mut unit = Box::new(self.dwarf.unit(lazy.header)?);
            adjust(&mut unit);
            Ok(unit)
        });
        Ok(UnitIn {
            units: self,
            unit: unit.as_ref().map_err(|error| *error)?,
            outline: &lazy.outline,
        })
    }

    /// The unit of this split file that `skeleton` stands for.
    pub fn split_unit(&self, skeleton: &Unit<Reader<'data>>) -> Option<UnitIn<'_, 'data>> {
        (0..self.list.len())
            .filter(|&index| self.may_hold_code(index))
            .filter_map(|index| {
                self.get_adjusted(index, |unit| unit.copy_relocated_attributes(skeleton)).ok()
            })
            .find(|found| found.unit.dwo_id == skeleton.dwo_id)
    }

    fn may_hold_code(&self, index: usize) -> bool {
        let kind = self.list[index].header.type_();
        !matches!(kind, UnitType::Type { .. } | UnitType::SplitType { .. } | UnitType::Partial)
    }

    /// The index of the unit that starts at or before `offset`.
    fn index_of(&self, offset: DebugInfoOffset) -> Option<usize> {
        self.list.partition_point(|lazy| lazy.header.offset().0 <= offset.0).checked_sub(1)
    }

    fn entry_at(&self, offset: DebugInfoOffset) -> Option<(UnitIn<'_, 'data>, UnitOffset)> {
        let found = self.get(self.index_of(offset)?).ok()?;
        Some((found, offset.to_unit_offset(&found.unit.header)?))
    }

    /// Pairs of a unit's index and the positions in `addresses` of those that lie in it.
    ///
    /// Several units may claim an inline function of which the linker kept one copy: the first's.
    pub fn deal(&self, addresses: &[u64], live: LiveCode) -> BTreeMap<usize, Vec<usize>> {
        let mut is_indexed = vec![false; self.list.len()];
        let mut ranges = Vec::new();
        let mut sets = self.dwarf.debug_aranges.headers();
        while let Ok(Some(set)) = sets.next() {
            let Some(index) = self.index_of(set.debug_info_offset()) else { continue };
            let mut entries = set.entries();
            while let Ok(Some(entry)) = entries.next() {
                is_indexed[index] = true;
                ranges.extend(live.range(entry.range()).map(|range| (range, index)));
            }
        }
        let mut owners = first_claims(addresses, ranges);

        // Clang writes no index by default, so its units have to be asked one by one.
        if owners.contains(&None) {
            let others = (0..self.list.len()).into_par_iter();
            let others = others.filter(|&index| !is_indexed[index] && self.may_hold_code(index));
            let ranges = others.flat_map_iter(|index| {
                let ranges = self.declared_ranges(index, live).unwrap_or_default();
                ranges.into_iter().map(move |range| (range, index))
            });
            let late_owners = first_claims(addresses, ranges.collect::<Vec<_>>());
            owners.iter_mut().zip(late_owners).for_each(|(owner, late)| *owner = owner.or(late));
        }

        let mut dealt = BTreeMap::<usize, Vec<usize>>::new();
        for (position, owner) in owners.into_iter().enumerate() {
            if let Some(index) = owner {
                dealt.entry(index).or_default().push(position);
            }
        }
        dealt
    }

    /// Keeps nothing: most units are never needed again.
    fn declared_ranges(&self, index: usize, live: LiveCode) -> gimli::Result<Vec<Range<u64>>> {
        let unit = self.dwarf.unit(self.list[index].header)?;
        let (mut declared, mut ranges) = (self.dwarf.unit_ranges(&unit)?, Vec::new());
        while let Some(range) = declared.next()? {
            ranges.extend(live.range(range));
        }
        Ok(ranges)
    }
}

impl<'a, 'data> UnitIn<'a, 'data> {
    pub fn unit(self) -> UnitRef<'a, Reader<'data>> {
        self.unit.unit_ref(&self.units.dwarf)
    }

    pub fn outline(self, live: LiveCode) -> &'a Outline {
        self.outline.get_or_init(|| Outline::read(self.unit(), live))
    }

    /// The entry that `reference` points to, in whichever unit or file.
    pub fn follow(self, reference: Reference) -> Option<(UnitIn<'a, 'data>, UnitOffset)> {
        match reference {
            Reference::Unit(offset) => Some((self, offset)),
            Reference::File(offset) => self.units.entry_at(offset),
            Reference::SharedFile(offset) => self.units.shared.as_ref()?.entry_at(offset),
        }
    }
}

/// Points to an entry, from the unit that holds the pointer.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reference {
    Unit(UnitOffset),
    File(DebugInfoOffset),
    SharedFile(DebugInfoOffset),
}

impl Reference {
    pub fn from_value(value: AttributeValue<Reader>) -> Option<Reference> {
        match value {
            AttributeValue::UnitRef(offset) => Some(Reference::Unit(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(Reference::File(offset)),
            AttributeValue::DebugInfoRefSup(offset) => Some(Reference::SharedFile(offset)),
            _ => None,
        }
    }
}
