//! Call trees, both ways up. Branches unfold on demand, so what a threshold hides costs nothing.

use crate::order::roots;
use crate::sampled::Step;
use crate::{Frame, FunctionId, LocationId, Sampled, Selection, StackEnd, StackId, Weight};
use std::cmp::Reverse;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From callers to callees.
    TopDown,
    /// From callees to callers.
    BottomUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Label {
    Function(FunctionId),
    /// Stands for the callers that a cut stack lacks.
    Cut,
    /// A sample with no frames, and no reason for that.
    Unknown,
}

/// What a tree says about one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub label: Label,
    /// The samples that were running in this node; bottom-up, only first nodes have any.
    pub own: Weight,
    pub total: Weight,
    /// Whether a frame pointer alone links some of its samples to the node before.
    pub is_guess: bool,
    /// Whether all its calls were inlined.
    pub is_inlined: bool,
}

/// A node that can be unfolded.
pub struct Branch {
    pub node: Node,
    cursors: Vec<Cursor>,
}

/// One frame of one stack, or a root, with the samples that the tree has followed there.
#[derive(Clone, Copy)]
struct Cursor {
    label: Label,
    stack: StackId,
    /// Counted from the location's innermost frame.
    frame: u16,
    is_guess: bool,
    is_inlined: bool,
    weight: Weight,
}

pub struct Tree<'a> {
    selection: &'a Selection<'a>,
    sampled: &'a Sampled,
    direction: Direction,
}

impl Branch {
    /// Takes in a sibling, for views in which the two read the same.
    pub fn absorb(&mut self, other: &mut Branch) {
        self.node.own += other.node.own;
        self.node.total += other.node.total;
        self.node.is_guess |= other.node.is_guess;
        self.node.is_inlined &= other.node.is_inlined;
        self.cursors.append(&mut other.cursors);
    }
}

impl<'a> Tree<'a> {
    /// `sampled` is the selection's own, or that of one of its groups.
    pub fn new(selection: &'a Selection, sampled: &'a Sampled, direction: Direction) -> Self {
        Tree { selection, sampled, direction }
    }

    /// Top-down, the outermost functions; bottom-up, those that were running. Heaviest first.
    pub fn roots(&self) -> Vec<Branch> {
        let mut cursors = Vec::new();
        for root in roots() {
            let mut weight = self.sampled.own(root);
            match self.direction {
                Direction::TopDown if is_cut(root) => {
                    weight += self.callees(root).map(|callee| callee.weight).sum();
                }
                Direction::TopDown => cursors.extend(self.callees(root)),
                Direction::BottomUp => {}
            }
            cursors.extend(Some(self.cursor(root, 0, weight)).filter(|_| !weight.is_zero()));
        }
        if self.direction == Direction::TopDown {
            return self.branches(cursors);
        }
        self.sampled.walk(|step| match step {
            Step::Leave { stack, own, .. } if !own.is_zero() => {
                cursors.push(self.cursor(stack, 0, own))
            }
            _ => {}
        });
        let mut branches = self.branches(cursors);
        branches.iter_mut().for_each(|branch| branch.node.own = branch.node.total);
        branches
    }

    /// The tree that starts at the functions of one name. So that a recursive function's samples
    /// count once and lose no frame, it starts at their outermost call top-down, and at their
    /// innermost call bottom-up.
    pub fn roots_at(&self, function: FunctionId) -> Vec<Branch> {
        let synonyms = &self.selection.synonyms;
        let name = synonyms.function_name(function);
        let find = |location| {
            let is_named = |frame: &Frame| synonyms.function_name(frame.function) == name;
            let mut frames = self.frames(location).iter();
            match self.direction {
                Direction::TopDown => frames.rposition(is_named),
                Direction::BottomUp => frames.position(is_named),
            }
        };
        let (mut cursors, mut running) = (Vec::new(), Vec::new());
        // For each call on the walk's path, the samples that no deeper call has taken.
        let mut calls: Vec<Weight> = Vec::new();
        self.sampled.walk(|step| match step {
            Step::Enter(location) => calls.extend(find(location).map(|_| Weight::ZERO)),
            Step::Leave { stack, location, own, total } => {
                if let Some(nearest) = calls.last_mut() {
                    *nearest += own;
                }
                let Some(frame) = find(location) else { return };
                let nearest = calls.pop().unwrap_or_default();
                if self.direction == Direction::TopDown {
                    cursors.extend(calls.is_empty().then(|| self.cursor(stack, frame, total)));
                } else if !nearest.is_zero() {
                    let cursor = self.cursor(stack, frame, nearest);
                    running.extend((frame == 0).then_some((cursor.label, own)));
                    cursors.push(cursor);
                }
            }
        });
        let mut branches = self.branches(cursors);
        for Branch { node, .. } in &mut branches {
            node.own += running.iter().filter(|it| it.0 == node.label).map(|it| it.1).sum();
        }
        branches
    }

    /// Heaviest first.
    pub fn children(&self, branch: Branch) -> Vec<Branch> {
        let mut next = Vec::new();
        for cursor in branch.cursors {
            let frame = usize::from(cursor.frame);
            match self.direction {
                Direction::TopDown if cursor.label == Label::Unknown => {}
                Direction::TopDown if frame == 0 => next.extend(self.callees(cursor.stack)),
                Direction::TopDown => {
                    next.push(self.cursor(cursor.stack, frame - 1, cursor.weight))
                }
                Direction::BottomUp => next.extend(self.caller(cursor)),
            }
        }
        self.branches(next)
    }

    /// No compiler inlines as deeply as a cursor can count.
    fn frames(&self, location: LocationId) -> &[Frame] {
        let frames = self.selection.names.frames(location);
        &frames[..frames.len().min(u16::MAX.into())]
    }

    fn cursor(&self, stack: StackId, frame: usize, weight: Weight) -> Cursor {
        let (label, is_inlined) = match self.selection.profile.stacks.node(stack) {
            Some(node) => {
                let frames = self.frames(node.location);
                let function = self.selection.synonyms.function(frames[frame].function);
                (Label::Function(function), frame + 1 < frames.len())
            }
            None => (if is_cut(stack) { Label::Cut } else { Label::Unknown }, false),
        };
        Cursor { label, stack, frame: frame as u16, is_guess: false, is_inlined, weight }
    }

    fn callees(&self, stack: StackId) -> impl Iterator<Item = Cursor> {
        self.sampled.callees(stack).filter_map(|(callee, total)| {
            let node = self.selection.profile.stacks.node(callee)?;
            let outermost = self.frames(node.location).len() - 1;
            let cursor = self.cursor(callee, outermost, total);
            Some(Cursor { is_guess: self.selection.profile.caller_is_guess(node), ..cursor })
        })
    }

    fn caller(&self, cursor: Cursor) -> Option<Cursor> {
        if cursor.is_inlined {
            return Some(self.cursor(cursor.stack, usize::from(cursor.frame) + 1, cursor.weight));
        }
        let node = self.selection.profile.stacks.node(cursor.stack)?;
        let caller = self.cursor(node.caller, 0, cursor.weight);
        let is_guess = self.selection.profile.caller_is_guess(node);
        (caller.label != Label::Unknown).then_some(Cursor { is_guess, ..caller })
    }

    fn branches(&self, mut cursors: Vec<Cursor>) -> Vec<Branch> {
        cursors.sort_unstable_by_key(|cursor| (cursor.label, cursor.stack, cursor.frame));
        // Bottom-up, paths meet at their common callers, and go on as one.
        cursors.dedup_by(|next, kept| {
            let is_same = (next.stack, next.frame) == (kept.stack, kept.frame);
            if is_same {
                kept.weight += next.weight;
                kept.is_guess |= next.is_guess;
            }
            is_same
        });
        let is_running = |it: &&Cursor| it.frame == 0 && self.direction == Direction::TopDown;
        let branch = |cursors: &[Cursor]| Branch {
            node: Node {
                label: cursors[0].label,
                own: cursors.iter().filter(is_running).map(|it| self.sampled.own(it.stack)).sum(),
                total: cursors.iter().map(|cursor| cursor.weight).sum(),
                is_guess: cursors.iter().any(|cursor| cursor.is_guess),
                is_inlined: cursors.iter().all(|cursor| cursor.is_inlined),
            },
            cursors: cursors.to_vec(),
        };
        let mut branches: Vec<_> =
            cursors.chunk_by(|a, b| a.label == b.label).map(branch).collect();
        branches.sort_by_key(|branch| Reverse(branch.node.total));
        branches
    }
}

fn is_cut(stack: StackId) -> bool {
    stack.as_root().is_some_and(StackEnd::is_cut)
}
