//! One function between its direct callers and callees.

use super::page::{Page, Tone};
use super::table::{self, Line, share};
use crate::labels;
use crate::report::Threshold;
use crate::units::{self, Unit};
use pocketprof_profile::{FunctionId, Label, Selection, Weight};
use std::io;

pub fn write(
    page: &mut Page,
    selection: &Selection,
    function: FunctionId,
    threshold: Threshold,
) -> io::Result<()> {
    let (calls, unit) = (selection.calls(function), Unit::of(selection));
    let line =
        |weight, name: &str| Line::new([share(selection, weight), unit.amount(weight)], name);
    let heading = |name, remark| Line::heading(&["Total", unit.heading()], name, remark);
    let list = |links: &[(Label, Weight)], noun: &str| {
        let (shown, hidden) = links.split_at(links.partition_point(|link| threshold.shows(link.1)));
        let link = |&(label, weight): &(Label, Weight)| {
            let module = labels::module(selection, label);
            line(weight, labels::name(selection, label)).in_library(selection, module)
        };
        let mut lines: Vec<Line> = shown.iter().map(link).collect();
        if !hidden.is_empty() {
            let count = units::counted(hidden.len() as u64, &format!("more {noun}"));
            lines.push(Line::new([], format!("… {count}; -t 0 shows all")).faint());
        }
        lines
    };
    let mut lines =
        vec![heading("Function", ""), line(calls.total, &selection.names.function(function).name)];
    lines.extend([Line::default(), heading("Called by", "Library")]);
    lines.extend(list(&calls.callers, "caller"));
    lines.extend([Line::default(), heading("Calls", "Library"), line(calls.own, "(its own code)")]);
    lines.extend(list(&calls.callees, "callee"));
    table::write(page, &lines)?;
    let sum = |links: &[(Label, Weight)]| links.iter().map(|link| link.1.samples).sum::<u64>();
    if sum(&calls.callers).max(sum(&calls.callees) + calls.own.samples) > calls.total.samples {
        page.paragraph(
            "",
            Tone::Faint,
            "It is recursive, so one sample can count for several lines.",
        )?;
    }
    Ok(())
}
