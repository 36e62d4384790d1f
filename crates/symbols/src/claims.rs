//! Hands each of a few addresses to the first of many ranges that covers it.

use std::collections::BTreeSet;
use std::ops::Range;

/// The positions in the sorted `addresses` of those inside `range`.
pub fn inside(addresses: &[u64], range: Range<u64>) -> Range<usize> {
    let first = addresses.partition_point(|&address| address < range.start);
    if addresses.get(first).is_none_or(|&address| address >= range.end) {
        return first..first;
    }
    first..first + addresses[first..].partition_point(|&address| address < range.end)
}

/// For each of the sorted `addresses`, the owner of the first range that covers it.
///
/// An address is visited once however the ranges overlap.
pub fn first_claims<T: Clone>(
    addresses: &[u64],
    ranges: impl IntoIterator<Item = (Range<u64>, T)>,
) -> Vec<Option<T>> {
    let mut owners = vec![None; addresses.len()];
    let mut unclaimed: BTreeSet<usize> = (0..addresses.len()).collect();
    for (range, owner) in ranges {
        let positions = inside(addresses, range);
        if !positions.is_empty() {
            for position in unclaimed.extract_if(positions, |_| true) {
                owners[position] = Some(owner.clone());
            }
        }
    }
    owners
}
