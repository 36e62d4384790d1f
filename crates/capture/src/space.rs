//! The executable mappings of one process at one moment.

use alloc::{rc::Rc, vec::Vec};
use pocketprof_elf::{FileOffset, Source};
use pocketprof_recording::ModuleId;

#[derive(Clone)]
pub(crate) struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Added to an address to give its offset in the module.
    pub bias: u64,
    pub module: ModuleId,
    /// Mappings own the file, so that we never keep a file system busy longer than they do.
    pub file: Option<Rc<dyn Source>>,
}

impl Mapping {
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    #[inline]
    pub fn offset(&self, address: u64) -> FileOffset {
        FileOffset(address.wrapping_add(self.bias))
    }
}

/// Sorted and disjoint. A forked child shares its parent's until one of them maps something.
#[derive(Clone, Default)]
pub(crate) struct Space(Rc<Vec<Mapping>>);

impl Space {
    /// The kernel reports no unmapping, so a new mapping cuts away whatever it overlaps.
    pub fn insert(&mut self, new: Mapping) {
        if new.start >= new.end {
            return;
        }
        let mappings = Rc::make_mut(&mut self.0);
        let first = mappings.partition_point(|old| old.end <= new.start);
        let after = mappings.partition_point(|old| old.start < new.end);
        let overlapped = &mappings[first..after];
        let head = overlapped.first().filter(|old| old.start < new.start);
        let head = head.map(|old| Mapping { end: new.start, ..old.clone() });
        let tail = overlapped.last().filter(|old| old.end > new.end);
        let tail = tail.map(|old| Mapping { start: new.end, ..old.clone() });
        mappings.drain(first..after);
        for mapping in [tail, Some(new), head].into_iter().flatten() {
            mappings.insert(first, mapping);
        }
    }

    pub fn replace_module(&mut self, old: ModuleId, new: ModuleId) {
        let mappings = Rc::make_mut(&mut self.0).iter_mut();
        mappings.filter(|mapping| mapping.module == old).for_each(|mapping| mapping.module = new);
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let index = self.0.partition_point(|mapping| mapping.end <= address);
        self.0.get(index).filter(|mapping| mapping.start <= address)
    }

    pub fn mappings(&self) -> &[Mapping] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_address_belongs_to_the_last_mapping_over_it(
            ranges in prop::collection::vec((0..64u64, 0..24u64, any::<u64>()), 0..12),
        ) {
            let mut space = Space::default();
            let mut expected = [None; 90];
            for (&(start, size, bias), id) in ranges.iter().zip(0..) {
                let module = ModuleId(id);
                space.insert(Mapping { start, end: start + size, bias, module, file: None });
                for address in start..start + size {
                    expected[address as usize] = Some((module, address.wrapping_add(bias)));
                }
            }
            for (address, expected) in (0..).zip(expected) {
                let found = space.find(address).map(|found| (found.module, found.offset(address).0));
                prop_assert_eq!(found, expected);
            }
        }
    }
}
