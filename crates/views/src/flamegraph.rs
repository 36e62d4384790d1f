//! The flame graph, as an SVG without scripts.
//!
//! Callers are above their callees, so that a tall graph opens on its roots and not on its tips.

use crate::labels::{self, Origin};
use crate::report::Threshold;
use crate::strings::{printable, shorten, truncate};
use crate::text::summary;
use crate::units::{self, Unit};
use pocketprof_profile::{Branch, Direction, Entry, Node, Selection, Tree};
use std::collections::BTreeSet;
use std::io::{self, Write};

const WIDTH: f64 = 1260.0;
const MARGIN: f64 = 16.0;
const GRAPH_WIDTH: f64 = WIDTH - 2.0 * MARGIN;
const GRAPH_TOP: f64 = 72.0;
const ROW_HEIGHT: f64 = 18.0;
/// Of the 11-pixel monospaced font.
const COLUMN_WIDTH: f64 = 6.65;
const TEXT_INSET: f64 = 3.0;
const NARROWEST_BOX: f64 = 0.5;
const FEWEST_COLUMNS: usize = 4;
const LEGEND_STEP: f64 = 92.0;

const STYLE: &str = "\
:root{margin:auto}\
text{font:11px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;fill:#1c1917}\
.f text{pointer-events:none}\
.f:hover rect{stroke:#1c1917}\
.inlined{font-style:italic}\
.title{font:600 17px system-ui,sans-serif}\
.note{font:12px system-ui,sans-serif;fill:#57534e}";

pub fn write(out: &mut dyn Write, selection: &Selection) -> io::Result<()> {
    let tree = Tree::new(selection, selection.sampled(), Direction::TopDown);
    let threshold = Threshold::new(selection, 100.0 * NARROWEST_BOX / GRAPH_WIDTH);
    // By name, so that two graphs of one program look alike.
    let by_name = |siblings: &mut [Branch]| {
        siblings.sort_by_key(|it| (labels::name(selection, it.node.label), it.node.label));
    };
    let entries = tree.outline(tree.roots(), |weight| threshold.shows(weight), by_name).entries;
    let rows = entries.iter().map(|entry| entry.depth + 1).max().unwrap_or(1);
    let height = GRAPH_TOP + rows as f64 * ROW_HEIGHT + MARGIN;
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    // With no size of its own, a browser would shrink a tall graph to fit the window.
    let size = format!(r#"width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}""#);
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" {size}>"#)?;
    writeln!(out, "<style>{STYLE}</style>")?;
    writeln!(out, r##"<rect width="100%" height="100%" fill="#fff"/>"##)?;
    write_heading(out, selection, &entries)?;
    // Where the next box of each depth starts.
    let mut edges = vec![MARGIN];
    for entry in &entries {
        let width = GRAPH_WIDTH * selection.percent(entry.node.total) / 100.0;
        let x = edges[entry.depth];
        edges.truncate(entry.depth);
        edges.extend([x + width, x]);
        write_box(
            out,
            selection,
            &entry.node,
            x,
            GRAPH_TOP + entry.depth as f64 * ROW_HEIGHT,
            width,
        )?;
    }
    writeln!(out, "</svg>")
}

fn write_heading(out: &mut dyn Write, selection: &Selection, entries: &[Entry]) -> io::Result<()> {
    let command = Some(labels::command(selection.profile)).filter(|text| !text.is_empty());
    let title = escape(&truncate(command.as_deref().unwrap_or("Flame graph"), 110));
    writeln!(out, "<title>{title}</title>")?;
    writeln!(out, r#"<text class="title" x="{MARGIN}" y="30">{title}</text>"#)?;
    let hint = if entries.is_empty() { "" } else { " Callers are above their callees." };
    let summary = escape(&summary(selection));
    writeln!(out, r#"<text class="note" x="{MARGIN}" y="54">{summary}{hint}</text>"#)?;
    let origins: BTreeSet<_> = entries.iter().map(|entry| origin(selection, &entry.node)).collect();
    for (place, &origin) in origins.iter().rev().enumerate() {
        let x = WIDTH - MARGIN - LEGEND_STEP * (place + 1) as f64;
        let (fill, name) = (colour(origin, "", ""), origin.name());
        writeln!(out, r#"<rect x="{x}" y="44" width="12" height="12" rx="2" fill="{fill}"/>"#)?;
        writeln!(out, r#"<text class="note" x="{}" y="54">{name}</text>"#, x + 17.0)?;
    }
    Ok(())
}

fn write_box(
    out: &mut dyn Write,
    selection: &Selection,
    node: &Node,
    x: f64,
    y: f64,
    width: f64,
) -> io::Result<()> {
    let name = printable(labels::name(selection, node.label));
    let module = labels::module(selection, node.label);
    let library = module.map(|module| selection.profile.library_path(module)).unwrap_or_default();
    let fill = colour(origin(selection, node), &library, &name);
    write!(out, r#"<g class="f"><title>{}</title>"#, tooltip(selection, node, &name, &library))?;
    // The gap between boxes must not swallow the thin ones.
    let (drawn, height) = (width - (width / 4.0).min(0.8), ROW_HEIGHT - 1.0);
    write!(
        out,
        r#"<rect x="{x:.2}" y="{y}" width="{drawn:.2}" height="{height}" rx="1.5" fill="{fill}"/>"#
    )?;
    let columns = ((width - 2.0 * TEXT_INSET) / COLUMN_WIDTH) as usize;
    if columns >= FEWEST_COLUMNS {
        let class = if node.is_inlined { r#" class="inlined""# } else { "" };
        let (x, y, name) = (x + TEXT_INSET, y + 12.0, escape(&shorten(&name, columns)));
        write!(out, r#"<text{class} x="{x:.1}" y="{y}">{name}</text>"#)?;
    }
    writeln!(out, "</g>")
}

fn tooltip(selection: &Selection, node: &Node, name: &str, library: &str) -> String {
    let samples = units::counted(node.total.samples, "sample");
    let mut lines = vec![format!("{name} ({samples}, {})", units::share(selection, node.total))];
    let unit = Unit::of(selection);
    lines.push(format!("total {}, self {}", unit.amount(node.total), unit.amount(node.own)));
    lines.extend((!library.is_empty()).then(|| format!("in {library}")));
    lines.extend(node.is_inlined.then(|| "inlined into its caller".into()));
    lines.extend(node.is_guess.then(|| "its caller is a guess from a frame pointer".into()));
    lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("\n")
}

fn origin(selection: &Selection, node: &Node) -> Origin {
    Origin::of(selection.profile, labels::module(selection, node.label))
}

/// The origin picks a family of hues, the library a hue within it, and the name a shade.
fn colour(origin: Origin, library: &str, name: &str) -> String {
    let scatter = |text: &str, range: u32| {
        let hash = text
            .bytes()
            .fold(0u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        if text.is_empty() { range / 2 } else { (hash >> 8) % range }
    };
    let (hue, saturation) = match origin {
        Origin::Program => (20 + scatter(library, 8) + scatter(name, 18), 95),
        Origin::Library => (172 + scatter(library, 44), 62),
        Origin::Kernel => (262 + scatter(library, 24), 68),
        Origin::Generated => (105, 50),
        Origin::Unknown => (30, 4),
    };
    format!("hsl({hue},{saturation}%,{}%)", 69 + scatter(name, 13))
}

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
