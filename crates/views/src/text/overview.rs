//! One screenful that answers "what is slow?".

use super::page::{Page, Tone};
use super::rows::Layout;
use super::table::{self, Line};
use crate::report::Threshold;
use crate::strings::{printable, shorten};
use crate::{labels, units};
use pocketprof_profile::{Direction, Key, Rank, Row, Selection, Tree};
use std::io;
use unicode_width::UnicodeWidthStr;

const MOST_SPLIT_ROWS: usize = 4;
const LEAST_SPLIT_PERCENT: f64 = 1.0;
/// Shared by the splits and the functions.
const TABLE_LINES: usize = 25;
const MOST_FUNCTIONS: usize = 15;
const LEAST_FUNCTION_PERCENT: f64 = 0.1;
const LEAST_PATH_PERCENT: f64 = 10.0;
const PATH_COLUMNS: usize = 200;
const PATH_NAME_COLUMNS: usize = 48;

/// A threshold replaces the limits on the number of rows.
pub fn write(page: &mut Page, selection: &Selection, threshold: Option<f64>) -> io::Result<()> {
    let section = |key: Key, rows: &[Row], most: usize, least_percent: f64| {
        let layout = Layout { selection, keys: &[key], rank: Rank::Own };
        let most = if threshold.is_some() { usize::MAX } else { most };
        let threshold = Threshold::new(selection, threshold.unwrap_or(least_percent));
        let count = rows.iter().take(most).take_while(|row| threshold.shows(row.own)).count();
        // A line that stands for one row might as well be that row.
        let running = rows.partition_point(|row| !row.own.is_zero());
        let count = if running == count + 1 && most != usize::MAX { running } else { count };
        let line = |row: &Row| Line { bar: Some(selection.percent(row.own)), ..layout.line(row) };
        let mut lines = vec![layout.heading()];
        lines.extend(rows[..count].iter().map(line));
        lines.extend(layout.rest(rows[count..].iter(), 0));
        lines
    };
    let split = |key| {
        let rows = selection.rows(&[key], Rank::Own);
        let is_split = rows.get(1).is_some_and(|second| !second.own.is_zero());
        // Among hundreds of equal threads, none may be large enough for a line.
        let least = Threshold::new(selection, threshold.unwrap_or(LEAST_SPLIT_PERCENT));
        (is_split && least.shows(rows[0].own))
            .then(|| section(key, &rows, MOST_SPLIT_ROWS, LEAST_SPLIT_PERCENT))
    };
    let tasks = [Key::Program, Key::Process, Key::Thread].into_iter().find_map(split);
    let mut lines = Vec::new();
    for split in [tasks, split(Key::Library)].into_iter().flatten() {
        lines.extend(split);
        lines.push(Line::default());
    }
    let most = (TABLE_LINES.saturating_sub(lines.len())).min(MOST_FUNCTIONS);
    let functions = selection.rows(&[Key::Function], Rank::Own);
    lines.extend(section(Key::Function, &functions, most, LEAST_FUNCTION_PERCENT));
    table::write(page, &lines)?;
    write_hottest_path(page, selection)
}

fn write_hottest_path(page: &mut Page, selection: &Selection) -> io::Result<()> {
    let threshold = Threshold::new(selection, LEAST_PATH_PERCENT);
    let tree = Tree::new(selection, selection.sampled(), Direction::TopDown);
    let mut path = tree.heaviest_path(|weight| threshold.shows(weight));
    let Some(last) = path.last().copied().filter(|_| path.len() > 1) else { return Ok(()) };
    path.dedup_by_key(|node| node.label);
    // What comes before `main` is the same in every program.
    let start = path.iter().position(|node| labels::name(selection, node.label) == "main");
    let path = &path[start.filter(|&start| start + 1 < path.len()).unwrap_or(0)..];
    let name =
        |label| shorten(&printable(labels::name(selection, label)), PATH_NAME_COLUMNS).into_owned();
    let mut names: Vec<String> = path.iter().map(|node| name(node.label)).collect();
    let mut used = 0;
    let fits = |name: &&String| {
        used += name.width() + " > ".len();
        used <= PATH_COLUMNS
    };
    let first_kept = names.len() - names.iter().rev().take_while(fits).count();
    if first_kept > 2 {
        names.splice(
            1..first_kept,
            [format!("… {} …", units::counted(first_kept as u64 - 1, "call"))],
        );
    }
    page.end_line()?;
    page.put(Tone::Strong, "Hottest path")?;
    page.line(
        Tone::Plain,
        &format!(" ({}; --tree shows all):", units::share(selection, last.total)),
    )?;
    page.paragraph("  ", Tone::Plain, &names.join(" > "))
}
