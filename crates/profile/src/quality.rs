//! How much of a selection is cut, guessed or unnamed, and in which libraries.

use crate::order::roots;
use crate::sampled::Step;
use crate::{LocationId, ModuleId, Selection, StackEnd, Weight};
use std::{cmp::Reverse, collections::BTreeMap};

/// Every list is heaviest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quality {
    /// All the samples, by how their stacks end.
    pub ends: Vec<End>,
    /// The samples with a caller that came from a frame pointer.
    pub guessed: Weight,
    /// The same, by the library of the frame that had no better rule.
    pub guessed_in: Vec<(ModuleId, Weight)>,
    pub unnamed: Vec<Unnamed>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct End {
    pub reason: StackEnd,
    /// That of the outermost frame.
    pub library: Option<ModuleId>,
    pub weight: Weight,
}

/// The code of one module that has no symbols.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unnamed {
    pub module: ModuleId,
    pub own: Weight,
    pub total: Weight,
}

/// Sums the samples that have a marked frame, counting each once.
#[derive(Clone, Copy, Default)]
struct Marked {
    depth: u32,
    own: Weight,
    total: Weight,
}

impl Marked {
    fn step(&mut self, step: Step) {
        let Step::Leave { own, total, .. } = step else { return self.depth += 1 };
        self.depth -= 1;
        self.own += own;
        if self.depth == 0 {
            self.total += total;
        }
    }
}

impl Selection<'_> {
    pub fn quality(&self) -> Quality {
        let profile = self.profile;
        // Small enough to stay in the cache, which the tables behind it are not.
        let flaws: Vec<(ModuleId, bool, bool)> = (0..)
            .map(LocationId)
            .zip(&profile.locations)
            .map(|(id, location)| {
                let has_symbol = self.names.function(self.names.frames(id)[0].function).has_symbol;
                (location.module, !has_symbol, location.caller_is_guess)
            })
            .collect();
        let mut unnamed = vec![Marked::default(); profile.modules.len()];
        let (mut guessed_in, mut guessed) = (unnamed.clone(), Marked::default());
        let mut ends = BTreeMap::<_, Weight>::new();
        for root in roots().filter(|&root| !self.sampled().own(root).is_zero()) {
            *ends.entry((profile.stacks.end(root), None)).or_default() += self.sampled().own(root);
        }
        let mut depth = 0;
        self.sampled().walk(|step| {
            let (Step::Enter(location) | Step::Leave { location, .. }) = step;
            let (module, is_unnamed, is_guess) = flaws[location.index()];
            depth -= usize::from(matches!(step, Step::Leave { .. }));
            if is_unnamed {
                unnamed[module.index()].step(step);
            }
            if is_guess && depth > 0 {
                guessed.step(step);
                guessed_in[self.synonyms.library(module).index()].step(step);
            }
            match step {
                Step::Enter(_) => depth += 1,
                Step::Leave { stack, total, .. } if depth == 0 => {
                    let library = Some(self.synonyms.library(module));
                    *ends.entry((profile.stacks.end(stack), library)).or_default() += total;
                }
                Step::Leave { .. } => {}
            }
        });
        let reached = |table: Vec<Marked>| {
            (0..).map(ModuleId).zip(table).filter(|(_, marked)| !marked.total.is_zero())
        };
        let end = |((reason, library), weight)| End { reason, library, weight };
        let mut quality = Quality {
            ends: ends.into_iter().map(end).collect(),
            guessed: guessed.total,
            guessed_in: reached(guessed_in).map(|(module, it)| (module, it.total)).collect(),
            unnamed: reached(unnamed)
                .map(|(module, Marked { own, total, .. })| Unnamed { module, own, total })
                .collect(),
        };
        quality.ends.sort_by_key(|end| Reverse(end.weight));
        quality.guessed_in.sort_by_key(|&(_, weight)| Reverse(weight));
        quality.unnamed.sort_by_key(|unnamed| Reverse((unnamed.own, unnamed.total)));
        quality
    }
}
