//! A call tree, trimmed by weight and laid out as a list.

use crate::{Branch, Node, Tree, Weight};

/// The nodes that reach a threshold, each before its children.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outline {
    pub entries: Vec<Entry>,
    pub hidden_roots: Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub node: Node,
    /// Zero for a root.
    pub depth: usize,
    /// The index of the entry that it hangs under.
    pub parent: Option<usize>,
    pub hidden_children: Hidden,
}

/// Siblings that fall short of a threshold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hidden {
    pub count: usize,
    pub weight: Weight,
}

impl Tree<'_> {
    /// `arrange` may reorder siblings, which come to it heaviest first.
    pub fn outline(
        &self,
        roots: Vec<Branch>,
        is_shown: impl Fn(Weight) -> bool,
        arrange: impl Fn(&mut [Branch]),
    ) -> Outline {
        let mut pending = Vec::new();
        let queue = |pending: &mut Vec<_>, mut siblings: Vec<Branch>, parent, depth| {
            let light = siblings.split_off(siblings.partition_point(|it| is_shown(it.node.total)));
            arrange(&mut siblings);
            pending.extend(siblings.into_iter().rev().map(|branch| (branch, parent, depth)));
            Hidden { count: light.len(), weight: light.iter().map(|it| it.node.total).sum() }
        };
        let hidden_roots = queue(&mut pending, roots, None, 0);
        let mut entries = Vec::new();
        while let Some((branch, parent, depth)) = pending.pop() {
            let node = branch.node;
            let children = self.children(branch);
            let hidden_children = queue(&mut pending, children, Some(entries.len()), depth + 1);
            entries.push(Entry { node, depth, parent, hidden_children });
        }
        Outline { entries, hidden_roots }
    }

    /// Follows the heaviest branch for as long as it is shown and outweighs its parent's own work.
    pub fn heaviest_path(&self, is_shown: impl Fn(Weight) -> bool) -> Vec<Node> {
        let mut path: Vec<Node> = Vec::new();
        let mut siblings = self.roots();
        while let Some(heaviest) = siblings.into_iter().next() {
            let weight = heaviest.node.total;
            if !is_shown(weight) || path.last().is_some_and(|parent| parent.own > weight) {
                break;
            }
            path.push(heaviest.node);
            siblings = self.children(heaviest);
        }
        path
    }
}
