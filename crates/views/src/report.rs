//! The kinds of report, which text and JSON both show.

use pocketprof_profile::{
    Direction, FunctionId, Group, Key, Outline, Rank, Selection, Tree, Weight,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    /// What is slow, in one screenful. As JSON, rows by function and library.
    Overview,
    /// Text nests the keys; JSON is flat.
    Rows { keys: Vec<Key>, rank: Rank },
    /// One tree for each value of `keys`, which are not keys of frames.
    Tree { keys: Vec<Key>, direction: Direction, start: Option<FunctionId> },
    /// Direct callers and callees.
    Calls(FunctionId),
}

/// The least percentage of a selection that is shown.
#[derive(Clone, Copy)]
pub(crate) struct Threshold {
    pub percent: f64,
    whole: Weight,
}

impl Threshold {
    pub fn new(selection: &Selection, percent: f64) -> Self {
        Threshold { percent, whole: selection.total() }
    }

    /// A report about one function is trimmed by that function's total, however light it is.
    pub fn for_report(selection: &Selection, report: &Report, percent: f64) -> Self {
        match *report {
            Report::Calls(function) | Report::Tree { start: Some(function), .. } => {
                Threshold { percent, whole: selection.calls(function).total }
            }
            _ => Threshold::new(selection, percent),
        }
    }

    pub fn shows(self, weight: Weight) -> bool {
        weight.percent_of(self.whole) >= self.percent
    }
}

/// The trees of a [`Report::Tree`], and the groups that are too light to have one.
pub(crate) fn outlines(
    selection: &Selection,
    (keys, direction, start): (&[Key], Direction, Option<FunctionId>),
    threshold: Threshold,
) -> (Vec<(Group, Outline)>, Vec<Group>) {
    let (shown, hidden): (Vec<_>, _) =
        selection.groups(keys).into_iter().partition(|group| threshold.shows(group.weight));
    let mut outlines = Vec::new();
    selection.for_each_group(&shown, |group, sampled| {
        let tree = Tree::new(selection, sampled, direction);
        let roots = start.map_or_else(|| tree.roots(), |function| tree.roots_at(function));
        outlines
            .push((group.clone(), tree.outline(roots, |weight| threshold.shows(weight), |_| {})));
    });
    (outlines, hidden)
}
