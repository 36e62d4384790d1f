//! Folded stacks: function names, root first, joined by `;`, then a space and a sample count.

use crate::{labels, printable};
use pocketprof_profile::{Branch, Direction, Selection, Tree};
use std::io::{self, Write};

enum Pending {
    Line { samples: u64 },
    Callees(Branch),
}

/// Lines come out sorted by stack, and no stack comes twice.
pub fn write(out: &mut dyn Write, selection: &Selection) -> io::Result<()> {
    let tree = Tree::new(selection, selection.sampled(), Direction::TopDown);
    let mut line = String::new();
    let mut pending = Vec::new();
    queue(selection, tree.roots(), 0, &mut pending);
    while let Some((text, start, item)) = pending.pop() {
        line.truncate(start);
        line.push_str(&text);
        match item {
            Pending::Line { samples } => writeln!(out, "{line} {samples}")?,
            Pending::Callees(branch) => {
                queue(selection, tree.children(branch), line.len(), &mut pending)
            }
        }
    }
    Ok(())
}

/// `a`, `a.cold` and `a;b` sort in that order, so a line and its callees' lines are queued apart.
fn queue(
    selection: &Selection,
    siblings: Vec<Branch>,
    start: usize,
    pending: &mut Vec<(String, usize, Pending)>,
) {
    let name =
        |branch: &Branch| printable(labels::name(selection, branch.node.label)).replace(';', ":");
    let mut named: Vec<_> = siblings.into_iter().map(|branch| (name(&branch), branch)).collect();
    named.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    named.dedup_by(|next, kept| {
        let is_same = next.0 == kept.0;
        if is_same {
            kept.1.absorb(&mut next.1);
        }
        is_same
    });
    let first = pending.len();
    for (name, branch) in named {
        let (own, total) = (branch.node.own.samples, branch.node.total.samples);
        if own < total {
            pending.push((format!("{name};"), start, Pending::Callees(branch)));
        }
        if own > 0 {
            pending.push((name, start, Pending::Line { samples: own }));
        }
    }
    pending[first..].sort_unstable_by(|a, b| b.0.cmp(&a.0));
}
