//! What ran, and for how long.

use super::page::{Page, Tone};
use crate::labels;
use crate::strings::{printable, truncate};
use crate::units::{self, Unit};
use pocketprof_profile::{Profile, Selection};
use std::io;

/// Enough to recognise a command by; `info` has all of it.
const COMMAND_COLUMNS: usize = 200;

pub fn write(page: &mut Page, selection: &Selection) -> io::Result<()> {
    let command = labels::command(selection.profile);
    if !command.is_empty() {
        let columns = page.style.columns.unwrap_or(COMMAND_COLUMNS);
        page.line(Tone::Strong, &truncate(&printable(&command), columns))?;
    }
    if selection.total().is_zero() {
        return Ok(());
    }
    page.paragraph("", Tone::Plain, &summary(selection))?;
    let events = &selection.profile.setup.events;
    let others = events.iter().filter(|&event| Some(event) != selection.event());
    let others: Vec<_> = others.map(|event| event.name.as_str()).collect();
    if !others.is_empty() {
        let text = format!("Also recorded: {}; choose with --event.", others.join(", "));
        page.paragraph("", Tone::Plain, &text)?;
    }
    page.end_line()
}

/// The amount measured against wall time, as a sentence or two.
pub fn summary(selection: &Selection) -> String {
    let (total, all) = (selection.total(), selection.unfiltered());
    let Some(event) = selection.event().filter(|_| !all.is_zero()) else {
        return "No samples.".into();
    };
    let wall_ns = selection.profile.duration_ns();
    let unit = Unit::of(selection);
    let mut text = match unit {
        Unit::Time => format!("{} of CPU time", units::duration(all.value)),
        Unit::Events => format!("{} {}", units::count(all.value), event.name),
        Unit::Samples => event.name.clone(),
    };
    if wall_ns > 0 {
        text += &format!(" in {}", units::duration(wall_ns));
    }
    if wall_ns > 0 && unit == Unit::Time {
        text += &match all.value as f64 / wall_ns as f64 {
            cpus @ ..0.01 => format!(" ({} of one CPU)", units::percent(100.0 * cpus)),
            cpus @ ..1.05 => format!(" ({:.0}% of one CPU)", 100.0 * cpus.min(1.0)),
            cpus => format!(" ({cpus:.1} CPUs)"),
        };
    }
    text += &format!(": {}", units::counted(all.samples, "sample"));
    if event.frequency_hz > 0 {
        text += &format!(" at {} Hz", event.frequency_hz);
    }
    if total != all {
        let (samples, share) = (units::count(total.samples), units::percent(total.percent_of(all)));
        text += &format!(". The filter keeps {samples} ({share}); shares are of those");
    }
    text + "."
}

/// `None` if the profile has samples.
pub fn why_no_samples(profile: &Profile) -> Option<String> {
    /// A program that ran for this many periods would have been sampled had it been busy.
    const FAIR_CHANCES: u64 = 20;
    if !profile.samples.is_empty() {
        return None;
    }
    let (wall_ns, event) = (profile.duration_ns(), profile.setup.events.first());
    let wall = units::duration(wall_ns);
    let period_ns = event.and_then(|event| 1_000_000_000u64.checked_div(event.frequency_hz.into()));
    Some(match (event, period_ns) {
        _ if profile.losses.samples > 0 => "No samples: all were lost.".into(),
        _ if wall_ns == 0 => "No samples: the program was too brief, or asleep.".into(),
        _ if !profile.setup.notes.is_empty() => format!(
            "No samples in {wall}: the program was too brief or asleep, unless a note of the \
             recorder's gives another cause."
        ),
        (Some(event), _) if !event.is_clock => format!(
            "No samples in {wall}: the program was too brief or asleep, or `{}` did not occur. \
             Try recording without -e.",
            event.name
        ),
        (_, Some(period_ns)) if wall_ns < FAIR_CHANCES * period_ns => format!(
            "No samples in {wall}: the program was too brief for one sample every {} of CPU time. \
             Give it more work, run it in a loop, or raise the rate with `record -F`.",
            units::duration(period_ns)
        ),
        _ => format!(
            "No samples in {wall}: the program used next to no CPU time. It was asleep, or waiting \
             for input, a lock or a device, and only running threads are sampled."
        ),
    })
}
