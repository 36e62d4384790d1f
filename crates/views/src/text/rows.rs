//! Tables by any keys, each key nested under the one before.

use super::page::{Page, Tone};
use super::table::{self, Line, share};
use crate::labels;
use crate::report::Threshold;
use crate::units::{self, Unit};
use pocketprof_profile::{Key, Rank, Row, Selection, Value, Weight};
use rustc_hash::FxHashMap;
use std::io;

pub fn write(
    page: &mut Page,
    selection: &Selection,
    keys: &[Key],
    rank: Rank,
    threshold: Threshold,
) -> io::Result<()> {
    // Totals do not add up, so each level is a query of its own.
    let levels: Vec<_> =
        (1..=keys.len()).map(|depth| selection.rows(&keys[..depth], rank)).collect();
    let mut children = FxHashMap::<&[Value], Vec<&Row>>::default();
    for row in levels.iter().flatten() {
        children.entry(&row.values[..row.values.len() - 1]).or_default().push(row);
    }
    let layout = Layout { selection, keys, rank };
    let mut lines = vec![layout.heading()];
    layout.nest(&children, &[], threshold, &mut lines);
    table::write(page, &lines)?;
    if levels.iter().flatten().any(|row| !threshold.shows(row.weight(rank))) {
        let text = format!("Rows under {}% are hidden; -t 0 shows all.", threshold.percent);
        page.paragraph("", Tone::Faint, &text)?;
    }
    Ok(())
}

pub struct Layout<'a> {
    pub selection: &'a Selection<'a>,
    pub keys: &'a [Key],
    pub rank: Rank,
}

impl Layout<'_> {
    pub fn heading(&self) -> Line {
        let title = |key: &Key| match key {
            Key::Cpu => "CPU".into(),
            _ => key.name()[..1].to_uppercase() + &key.name()[1..],
        };
        let name = self.keys.iter().map(title).collect::<Vec<_>>().join(" > ");
        let remark = self.keys.last().and_then(|&key| self.remark_key(key));
        let unit = Unit::of(self.selection).heading();
        let figures = self.figures("Self", unit, "Total");
        Line::heading(&figures, &name, &remark.as_ref().map(title).unwrap_or_default())
    }

    /// The amount stands beside the share that it spells out.
    fn figures<T>(&self, own: T, amount: T, total: T) -> [T; 3] {
        match self.rank {
            Rank::Own => [own, amount, total],
            Rank::Total => [total, amount, own],
        }
    }

    /// What helps to place a value of the last key, unless the table shows that anyway.
    fn remark_key(&self, key: Key) -> Option<Key> {
        let remark = match key {
            Key::Function => Key::Library,
            Key::Line | Key::Address => Key::Function,
            Key::Thread => Key::Process,
            _ => return None,
        };
        (self.keys.last() == Some(&key) && !self.keys.contains(&remark)).then_some(remark)
    }

    pub fn line(&self, row: &Row) -> Line {
        let selection = self.selection;
        let depth = row.values.len() - 1;
        let value = row.values[depth];
        let amount = Unit::of(selection).amount(row.weight(self.rank));
        let figures = self.figures(share(selection, row.own), amount, share(selection, row.total));
        let line = Line::new(figures, labels::readable(selection, value));
        let line = Line { guide: "  ".repeat(depth), ..line.in_library(selection, row.library) };
        let remark = match (self.remark_key(self.keys[depth]), value, row.function) {
            (Some(Key::Library), _, Some(_)) if row.library.is_none() => "several".into(),
            (Some(Key::Library), ..) => return line,
            (Some(Key::Function), Value::Line(..) | Value::Address(..), Some(function)) => {
                selection.names.function(function).name.clone()
            }
            (Some(Key::Process), Value::Thread(thread), _) => {
                let process = selection.profile.threads[thread.index()].process;
                labels::readable(selection, Value::Process(process))
            }
            _ => String::new(),
        };
        Line { remark, ..line }
    }

    /// Stands for rows that are left out. Their totals overlap, so only self weights are summed.
    pub fn rest<'r>(&self, rows: impl Iterator<Item = &'r Row>, depth: usize) -> Option<Line> {
        let rows: Vec<_> = rows.filter(|row| !row.weight(self.rank).is_zero()).collect();
        let (count, own) = (rows.len() as u64, rows.iter().map(|row| row.own).sum::<Weight>());
        let amount = if self.rank == Rank::Own {
            Unit::of(self.selection).amount(own)
        } else {
            String::new()
        };
        let figures = self.figures(share(self.selection, own), amount, String::new());
        let name =
            format!("… {}", units::counted(count, &format!("more {}", self.keys[depth].name())));
        (count > 0).then(|| Line { guide: "  ".repeat(depth), ..Line::new(figures, name).faint() })
    }

    fn nest(
        &self,
        children: &FxHashMap<&[Value], Vec<&Row>>,
        path: &[Value],
        threshold: Threshold,
        lines: &mut Vec<Line>,
    ) {
        let Some(rows) = children.get(path) else { return };
        let (shown, hidden) =
            rows.split_at(rows.partition_point(|row| threshold.shows(row.weight(self.rank))));
        for row in shown {
            let is_title = path.is_empty() && self.keys.len() > 1;
            lines.push(Line {
                tone: if is_title { Tone::Strong } else { Tone::Plain },
                ..self.line(row)
            });
            self.nest(children, &row.values, threshold, lines);
        }
        lines.extend(self.rest(hidden.iter().copied(), path.len()));
    }
}
