//! The direct callers and callees of one function.

use crate::sampled::Step;
use crate::{FunctionId, Label, Selection, Weight};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Each weight is that of the samples with such a call on their stacks, counted once. So under
/// recursion, the callers' or the callees' weights can add up to more than the total.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Calls {
    pub own: Weight,
    pub total: Weight,
    /// Heaviest first.
    pub callers: Vec<(Label, Weight)>,
    /// Heaviest first.
    pub callees: Vec<(Label, Weight)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Link {
    Itself,
    Caller(Label),
    Callee(Label),
}

impl Selection<'_> {
    /// Covers every function that has the same name as `function`.
    pub fn calls(&self, function: FunctionId) -> Calls {
        let name = self.synonyms.function_name(function);
        let is_subject = |function| self.synonyms.function_name(function) == name;
        let label = |function| Label::Function(self.synonyms.function(function));
        let mut calls = Calls::default();
        // For each link, how often it is on the walk's path, and its weight so far.
        let mut links = FxHashMap::<Link, (u32, Weight)>::default();
        let mut path: Vec<FunctionId> = Vec::new();
        self.sampled().walk(|step| {
            let (Step::Enter(location) | Step::Leave { location, .. }) = step;
            let frames = self.names.frames(location);
            let mut count = |link| {
                let (depth, weight) = links.entry(link).or_default();
                match step {
                    Step::Enter(_) => *depth += 1,
                    Step::Leave { total, .. } => {
                        *depth -= 1;
                        *weight += if *depth == 0 { total } else { Weight::ZERO };
                    }
                }
            };
            if let Step::Leave { own, .. } = step {
                path.pop();
                if is_subject(frames[0].function) {
                    calls.own += own;
                }
            }
            let mut caller = path.last().copied();
            for callee in frames.iter().rev().map(|frame| frame.function) {
                if is_subject(callee) {
                    count(Link::Itself);
                    caller.into_iter().for_each(|caller| count(Link::Caller(label(caller))));
                }
                if caller.is_some_and(is_subject) {
                    count(Link::Callee(label(callee)));
                }
                caller = Some(callee);
            }
            match step {
                Step::Enter(_) => path.push(frames[0].function),
                Step::Leave { stack, total, .. } if path.is_empty() => {
                    let is_outermost = frames.last().is_some_and(|it| is_subject(it.function));
                    if is_outermost && self.profile.stacks.end(stack).is_cut() {
                        links.entry(Link::Caller(Label::Cut)).or_default().1 += total;
                    }
                }
                Step::Leave { .. } => {}
            }
        });
        let mut links: Vec<_> = links.into_iter().collect();
        links.sort_by_key(|&(link, (_, weight))| (Reverse(weight), link));
        for (link, (_, weight)) in links {
            match link {
                Link::Itself => calls.total = weight,
                Link::Caller(label) => calls.callers.push((label, weight)),
                Link::Callee(label) => calls.callees.push((label, weight)),
            }
        }
        calls
    }
}
