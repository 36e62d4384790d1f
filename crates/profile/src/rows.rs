//! Flat tables: self and total weights by any keys.

use crate::{FunctionId, Key, ModuleId, Selection, Value, Weight, tally::Grouping};
use std::cmp::Reverse;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// One for each key.
    pub values: Vec<Value>,
    /// The samples that were running here. Over all rows, these add up to the selection.
    pub own: Weight,
    /// The samples that have it anywhere on their stacks, each counted once.
    pub total: Weight,
    /// One of the functions that the row covers.
    pub function: Option<FunctionId>,
    /// The row's library, if it has just one.
    pub library: Option<ModuleId>,
}

/// Which weight orders rows, and decides whether they reach a threshold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rank {
    #[default]
    Own,
    Total,
}

impl Row {
    pub fn weight(&self, rank: Rank) -> Weight {
        match rank {
            Rank::Own => self.own,
            Rank::Total => self.total,
        }
    }
}

impl Selection<'_> {
    /// One row for each combination of values that the samples reach, heaviest first.
    pub fn rows(&self, keys: &[Key], rank: Rank) -> Vec<Row> {
        let plain = |values, weight| Row {
            values,
            own: weight,
            total: weight,
            function: None,
            library: None,
        };
        let groups = self.groups(keys);
        let frame_keys: Vec<Key> = keys.iter().copied().filter(|key| key.is_of_frames()).collect();
        if frame_keys.is_empty() {
            return groups.into_iter().map(|group| plain(group.values, group.weight)).collect();
        }
        let mut grouping = Grouping::new(self.profile, self.names, |location, frame| {
            let values = frame_keys.iter().map(|&key| self.synonyms.of_frame(key, location, frame));
            Some(values.collect::<Vec<_>>())
        });
        let library_of = |function| self.synonyms.library(self.names.function(function).module);
        let mut rows = Vec::new();
        self.for_each_group(&groups, |group, sampled| {
            for (index, count) in grouping.tally(sampled, |a, b| library_of(a) == library_of(b)) {
                rows.push(Row {
                    values: interleave(keys, &group.values, &grouping.keys[index]),
                    own: count.own,
                    total: count.total,
                    function: Some(count.function),
                    library: (!count.has_other_libraries).then(|| library_of(count.function)),
                });
            }
            if !sampled.frameless().is_zero() {
                rows.push(plain(interleave(keys, &group.values, &[]), sampled.frameless()));
            }
        });
        let order = |row: &Row| Reverse((row.weight(rank), row.total, row.own));
        rows.sort_unstable_by(|a, b| (order(a), &a.values).cmp(&(order(b), &b.values)));
        rows
    }
}

/// Puts the values of a sample's keys and of a frame's keys back in the order of `keys`.
fn interleave(keys: &[Key], of_sample: &[Value], of_frame: &[Value]) -> Vec<Value> {
    let (mut of_sample, mut of_frame) = (of_sample.iter(), of_frame.iter());
    let next = |key: &Key| if key.is_of_frames() { of_frame.next() } else { of_sample.next() };
    keys.iter().map(next).map(|value| value.copied().unwrap_or(Value::Unknown)).collect()
}
