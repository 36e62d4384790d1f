//! Call trees that stay readable at any depth: only forks indent, and recursion is folded.

use super::page::{Page, Tone};
use super::table::{self, Line, share};
use crate::report::{Threshold, outlines};
use crate::{labels, units};
use pocketprof_profile::{Direction, Entry, FunctionId, Hidden, Key, Outline, Selection, Weight};
use std::io;

/// The outer forks of a deeper tree scroll out to the left.
const MOST_FORKS_DRAWN: usize = 24;
const LONGEST_CYCLE: usize = 16;
/// Folding fewer lines than this hides more than it saves.
const FEWEST_LINES_FOLDED: usize = 4;
const GUESS_MARK: &str = "? ";

pub fn write(
    page: &mut Page,
    selection: &Selection,
    (keys, direction, start): (&[Key], Direction, Option<FunctionId>),
    threshold: Threshold,
) -> io::Result<()> {
    let (trees, hidden_groups) = outlines(selection, (keys, direction, start), threshold);
    let title = match direction {
        Direction::TopDown => "Function, then what it calls",
        Direction::BottomUp => "Function, then what calls it",
    };
    let mut lines = vec![Line::heading(&["Total", "Self"], title, "Library")];
    for (group, outline) in trees.iter().filter(|(_, it)| *it != Outline::default()) {
        if !keys.is_empty() {
            let values = group.values.iter().map(|&value| labels::readable(selection, value));
            let name = values.collect::<Vec<_>>().join(" > ");
            lines.push(Line::default());
            lines.push(Line {
                tone: Tone::Strong,
                ..Line::new([share(selection, group.weight)], name)
            });
        }
        Drawing::new(selection, outline, threshold, &mut lines).draw();
    }
    if !hidden_groups.is_empty() {
        let weight = hidden_groups.iter().map(|group| group.weight).sum();
        let name = format!("… {}", units::counted(hidden_groups.len() as u64, "more tree"));
        lines.push(Line::new([share(selection, weight)], name).faint());
    }
    table::write(page, &lines)?;

    let entries = || trees.iter().flat_map(|(_, outline)| &outline.entries);
    let hides = |hidden: Hidden| hidden.count > 0;
    let mut legend = Vec::new();
    if !hidden_groups.is_empty()
        || entries().any(|entry| hides(entry.hidden_children))
        || trees.iter().any(|(_, outline)| hides(outline.hidden_roots))
    {
        let whole = if start.is_some() { " of its total" } else { "" };
        let percent = threshold.percent;
        legend.push(format!("Branches under {percent}%{whole} are hidden; -t sets that."));
    }
    if entries().any(|entry| entry.node.is_guess) {
        legend.push(
            "A ? marks a link to the line's parent that was guessed from a frame pointer.".into(),
        );
    }
    legend.iter().try_for_each(|sentence| page.paragraph("", Tone::Faint, sentence))
}

/// A line still to be drawn.
#[derive(Clone, Copy)]
enum Item {
    Entry(usize),
    Hidden(Hidden),
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Only,
    Sibling,
    LastSibling,
}

struct Drawing<'a> {
    selection: &'a Selection<'a>,
    entries: &'a [Entry],
    /// By entry; the roots come last.
    children: Vec<Vec<Item>>,
    /// For each fork above the current line, whether it has further branches to come.
    forks: Vec<bool>,
    lines: &'a mut Vec<Line>,
}

impl<'a> Drawing<'a> {
    fn new(
        selection: &'a Selection,
        outline: &'a Outline,
        threshold: Threshold,
        lines: &'a mut Vec<Line>,
    ) -> Self {
        let entries = &outline.entries[..];
        let mut children = vec![Vec::new(); entries.len() + 1];
        for (index, entry) in entries.iter().enumerate() {
            children[entry.parent.unwrap_or(entries.len())].push(Item::Entry(index));
        }
        let hidden =
            entries.iter().map(|entry| entry.hidden_children).chain([outline.hidden_roots]);
        for (index, hidden) in hidden.enumerate() {
            if hidden.count > 0 && (threshold.shows(hidden.weight) || index == entries.len()) {
                children[index].push(Item::Hidden(hidden));
            }
        }
        Drawing { selection, entries, children, forks: Vec::new(), lines }
    }

    fn draw(mut self) {
        let mut pending = Vec::new();
        self.queue_children(self.entries.len(), &mut pending);
        while let Some((item, place, forks)) = pending.pop() {
            self.forks.truncate(forks);
            let guide = self.guide(place);
            self.forks.extend((place != Place::Only).then_some(place == Place::Sibling));
            match item {
                Item::Hidden(Hidden { count, weight }) => {
                    let name = format!("… {} more", units::count(count as u64));
                    self.lines.push(Line {
                        guide,
                        ..Line::new([share(self.selection, weight)], name).faint()
                    });
                }
                Item::Entry(first) => {
                    let last = self.draw_chain(first, guide);
                    self.queue_children(last, &mut pending);
                }
            }
        }
    }

    fn queue_children(&self, parent: usize, pending: &mut Vec<(Item, Place, usize)>) {
        let children = &self.children[parent];
        for (from_last, &item) in children.iter().rev().enumerate() {
            let place = match (children.len(), from_last) {
                (1, _) => Place::Only,
                (_, 0) => Place::LastSibling,
                _ => Place::Sibling,
            };
            pending.push((item, place, self.forks.len()));
        }
    }

    fn guide(&self, place: Place) -> String {
        let scrolled = self.forks.len().saturating_sub(MOST_FORKS_DRAWN);
        let mut guide = if scrolled > 0 { format!("+{scrolled:<3} ") } else { String::new() };
        guide.extend(
            self.forks[scrolled..].iter().map(|&goes_on| if goes_on { "│ " } else { "  " }),
        );
        guide
            + match place {
                Place::Only => "",
                Place::Sibling => "├ ",
                Place::LastSibling => "└ ",
            }
    }

    /// Draws an entry and its line of only children, which follow it in the list. Returns the last.
    fn draw_chain(&mut self, first: usize, first_guide: String) -> usize {
        let mut last = first;
        while let [Item::Entry(only)] = self.children[last][..] {
            last = only;
        }
        let (guide, mut first_guide) = (self.guide(Place::Only), Some(first_guide));
        let mut chain = &self.entries[first..=last];
        while !chain.is_empty() {
            let (cycle, repeats) = find_cycle(chain).unwrap_or((1, 0));
            let (drawn, rest) = chain.split_at(cycle);
            let (folded, rest) = rest.split_at(cycle * repeats);
            for entry in drawn {
                let guide = first_guide.take().unwrap_or_else(|| guide.clone());
                self.lines.push(Line { guide, ..self.line(entry) });
            }
            if let Some(innermost) = folded.last() {
                let own: Weight = folded.iter().map(|entry| entry.node.own).sum();
                let what =
                    if cycle == 1 { "the line".into() } else { format!("the {cycle} lines") };
                let name =
                    format!("… {what} above, {}", units::counted(repeats as u64, "more time"));
                let figures = [innermost.node.total, own].map(|it| share(self.selection, it));
                self.lines.push(Line { guide: guide.clone(), ..Line::new(figures, name).faint() });
            }
            chain = rest;
        }
        last
    }

    /// The library is named where it changes.
    fn line(&self, entry: &Entry) -> Line {
        let (selection, node) = (self.selection, entry.node);
        let mark = if node.is_guess { GUESS_MARK } else { "" };
        let name = format!("{mark}{}", labels::name(selection, node.label));
        let line = Line::new([node.total, node.own].map(|weight| share(selection, weight)), name);
        let module = labels::module(selection, node.label);
        let module_of = |parent: usize| labels::module(selection, self.entries[parent].node.label);
        if entry.parent.map(module_of) != Some(module) {
            line.in_library(selection, module)
        } else if node.is_inlined {
            Line { remark: "inlined".into(), remark_tone: Tone::Faint, ..line }
        } else {
            line
        }
    }
}

/// The length of the shortest cycle that the chain starts with, and how often it then repeats.
fn find_cycle(chain: &[Entry]) -> Option<(usize, usize)> {
    let look = |entry: &Entry| (entry.node.label, entry.node.is_guess);
    let cycles = (1..=LONGEST_CYCLE.min(chain.len())).map(|cycle| {
        let pairs = chain.iter().zip(&chain[cycle..]);
        (cycle, pairs.take_while(|(a, b)| look(a) == look(b)).count() / cycle)
    });
    cycles.into_iter().find(|(cycle, repeats)| cycle * repeats >= FEWEST_LINES_FOLDED)
}
