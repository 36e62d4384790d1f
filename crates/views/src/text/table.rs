//! Figures, a name and a remark, lined up in columns.

use super::page::{Page, Tone};
use crate::labels::Origin;
use crate::strings::{printable, shorten, truncate};
use crate::units;
use pocketprof_profile::{ModuleId, Selection, Weight};
use std::io;
use unicode_width::UnicodeWidthStr;

const GAP: &str = "  ";
/// Longer names push their remarks to the right, and leave the other lines' in place.
const MOST_ALIGNED_COLUMNS: usize = 64;
const FEWEST_NAME_COLUMNS: usize = 16;
const BAR_COLUMNS: usize = 8;

#[derive(Clone, Default)]
pub struct Line {
    pub figures: Vec<String>,
    /// A percentage to draw, in the colour of the remark.
    pub bar: Option<f64>,
    /// The indentation or the tree's branches, which are never shortened.
    pub guide: String,
    pub name: String,
    pub tone: Tone,
    pub remark: String,
    pub remark_tone: Tone,
}

impl Line {
    pub fn new(figures: impl IntoIterator<Item = String>, name: impl Into<String>) -> Line {
        Line { figures: figures.into_iter().collect(), name: name.into(), ..Line::default() }
    }

    pub fn heading(figures: &[&str], name: &str, remark: &str) -> Line {
        let line = Line::new(figures.iter().map(|&figure| figure.into()), name);
        Line { tone: Tone::Strong, remark: remark.into(), remark_tone: Tone::Strong, ..line }
    }

    pub fn faint(self) -> Line {
        Line { tone: Tone::Faint, ..self }
    }

    pub fn in_library(self, selection: &Selection, module: Option<ModuleId>) -> Line {
        let remark =
            module.map(|module| selection.profile.library_name(module)).unwrap_or_default();
        Line { remark, remark_tone: Tone::Code(Origin::of(selection.profile, module)), ..self }
    }

    fn is_blank(&self) -> bool {
        self.figures.is_empty() && self.name.is_empty()
    }
}

/// A percentage for a column, in which nothing is a dot, so that the rest stand out.
pub fn share(selection: &Selection, weight: Weight) -> String {
    if weight.is_zero() { ".".into() } else { units::share(selection, weight) }
}

pub fn write(page: &mut Page, lines: &[Line]) -> io::Result<()> {
    let widest = |width: &dyn Fn(&Line) -> usize| lines.iter().map(width).max().unwrap_or(0);
    let figure_widths: Vec<usize> = (0..widest(&|line| line.figures.len()))
        .map(|column| widest(&|line| line.figures.get(column).map_or(0, |text| text.width())))
        .collect();
    let has_bars = lines.iter().any(|line| line.bar.is_some());
    let used: usize = figure_widths.iter().map(|width| width + GAP.len()).sum();
    let used = used + if has_bars { BAR_COLUMNS + 1 } else { 0 };
    let room = page.style.columns.map(|columns| columns.saturating_sub(used));
    let width_of = |line: &Line| line.guide.width() + printable(&line.name).width();
    let remark_width = widest(&|line| printable(&line.remark).width());
    let (name_width, remark_room) = match room {
        Some(room) if remark_width > 0 => {
            let kept_for_remarks = remark_width.min(room / 3) + GAP.len();
            let name_width = widest(&width_of).min(room.saturating_sub(kept_for_remarks));
            (name_width, room.saturating_sub(name_width + GAP.len()))
        }
        Some(room) => (room, 0),
        None => {
            let aligned = lines.iter().map(width_of).filter(|&width| width <= MOST_ALIGNED_COLUMNS);
            (aligned.max().unwrap_or(0), usize::MAX)
        }
    };
    for line in lines {
        if line.is_blank() {
            page.end_line()?;
            continue;
        }
        for (column, &width) in figure_widths.iter().enumerate() {
            let figure = line.figures.get(column).map_or("", String::as_str);
            page.put(line.tone, &format!("{figure:>width$}{GAP}"))?;
        }
        if has_bars {
            page.put(line.remark_tone, &format!("{:BAR_COLUMNS$} ", bar(line.bar.unwrap_or(0.0))))?;
        }
        page.put(Tone::Faint, &line.guide)?;
        let name = printable(&line.name);
        let name_room = match room {
            Some(room) if line.remark.is_empty() => room,
            Some(_) => name_width,
            None => usize::MAX,
        };
        let name =
            shorten(&name, name_room.saturating_sub(line.guide.width()).max(FEWEST_NAME_COLUMNS));
        page.put(line.tone, &name)?;
        if !line.remark.is_empty() {
            let padding = name_width.saturating_sub(line.guide.width() + name.width());
            page.put(Tone::Plain, &" ".repeat(padding + GAP.len()))?;
            page.put(line.remark_tone, &truncate(&printable(&line.remark), remark_room))?;
        }
        page.end_line()?;
    }
    Ok(())
}

fn bar(percent: f64) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (percent / 100.0 * (BAR_COLUMNS * 8) as f64).round() as usize;
    "█".repeat(eighths / 8) + PARTS[eighths % 8]
}
