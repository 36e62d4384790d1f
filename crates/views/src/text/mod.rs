//! Reports for a terminal or a text file.

mod account;
mod calls;
mod heading;
mod info;
mod overview;
mod page;
mod rows;
mod table;
mod tree;

pub use account::cautions;
pub(crate) use heading::summary;
pub use heading::why_no_samples;
pub use info::info;
pub use page::Style;

use crate::report::{Report, Threshold};
use page::{Page, Tone};
use pocketprof_profile::Selection;
use std::io::{self, Write};

const DEFAULT_THRESHOLD_PERCENT: f64 = 0.5;
/// A tree repeats each sample on every level, so it needs a firmer trim than a table.
const DEFAULT_TREE_THRESHOLD_PERCENT: f64 = 1.0;

/// Writes what ran, the report itself, and the quality account.
pub fn report(
    out: &mut dyn Write,
    style: Style,
    selection: &Selection,
    report: &Report,
    threshold: Option<f64>,
) -> io::Result<()> {
    let page = &mut Page { out, style };
    heading::write(page, selection)?;
    if let Some(reason) = why_no_samples(selection.profile) {
        page.paragraph("", Tone::Plain, &reason)?;
        return account::write(page, selection);
    }
    let or = |default| Threshold::for_report(selection, report, threshold.unwrap_or(default));
    match report {
        Report::Overview => overview::write(page, selection, threshold)?,
        Report::Rows { keys, rank } => {
            rows::write(page, selection, keys, *rank, or(DEFAULT_THRESHOLD_PERCENT))?
        }
        Report::Tree { keys, direction, start } => {
            tree::write(
                page,
                selection,
                (keys, *direction, *start),
                or(DEFAULT_TREE_THRESHOLD_PERCENT),
            )?;
        }
        Report::Calls(function) => {
            calls::write(page, selection, *function, or(DEFAULT_THRESHOLD_PERCENT))?
        }
    }
    account::write(page, selection)
}
