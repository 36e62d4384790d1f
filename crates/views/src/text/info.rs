//! What a profile file holds.

use super::page::{Page, Style, Tone};
use super::table::{self, Line};
use crate::labels;
use crate::units::{self, count, counted, duration};
use pocketprof_profile::{Census, ModuleId, Profile, Selection, StackEnd};
use std::cmp::Reverse;
use std::io::{self, Write};

const MOST_PROCESSES: usize = 20;

pub fn info(out: &mut dyn Write, style: Style, selection: &Selection) -> io::Result<()> {
    let page = &mut Page { out, style };
    let (profile, census) = (selection.profile, selection.census());
    for (label, text) in facts(profile, &census).into_iter().filter(|fact| !fact.1.is_empty()) {
        page.paragraph(&format!("{label:10}"), Tone::Strong, &text)?;
    }
    for lines in [processes(profile, &census), modules(selection, &census)] {
        if lines.len() > 1 {
            page.end_line()?;
            table::write(page, &lines)?;
        }
    }
    let problems = (0..).map(ModuleId).zip(&selection.names.modules);
    let problems = problems.filter_map(|(id, names)| Some((id, names.problem.as_ref()?)));
    for (index, (module, problem)) in problems.enumerate() {
        if index == 0 {
            page.end_line()?;
        }
        page.paragraph(
            "Unnamed   ",
            Tone::Caution,
            &format!("{}: {problem}", profile.library_name(module)),
        )?;
    }
    Ok(())
}

fn facts(profile: &Profile, census: &Census) -> Vec<(&'static str, String)> {
    let (setup, wall_ns) = (&profile.setup, profile.duration_ns());
    let ending = profile.ending.clone().unwrap_or_default();
    let when = |is_known: bool, text: String| if is_known { text } else { String::new() };
    let join = |parts: Vec<String>| {
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ")
    };
    let status = ending.exit_status.map(|status| format!("exit status {status}"));
    let mut facts = vec![
        ("Format", profile.format.clone()),
        ("Command", labels::command(profile)),
        ("Duration", join(vec![when(wall_ns > 0, duration(wall_ns)), status.unwrap_or_default()])),
        (
            "Machine",
            join(vec![
                setup.host_name.clone(),
                setup.machine.map(|machine| machine.to_string()).unwrap_or_default(),
                when(setup.cpus > 0, counted(setup.cpus.into(), "CPU")),
            ]),
        ),
        ("Kernel", setup.kernel_release.clone()),
        ("Sampler", setup.sampler.clone()),
    ];
    let cost_ns = ending.recorder_cpu_ns;
    let per_sample_us = cost_ns as f64 / 1e3 / profile.samples.len() as f64;
    facts.push((
        "Recorder",
        join(vec![
            setup.recorder.clone(),
            when(cost_ns > 0, format!("used {} of CPU time", duration(cost_ns))),
            when(
                cost_ns > 0 && !profile.samples.is_empty(),
                format!("{per_sample_us:.1} µs a sample"),
            ),
        ]),
    ));
    facts.push((
        "Samples",
        format!("{}, and {} lost", count(census.samples), count(profile.losses.samples)),
    ));
    for (event, weight) in setup.events.iter().zip(&census.events) {
        facts.push((
            "Event",
            join(vec![
                format!("{}: {}", event.name, counted(weight.samples, "sample")),
                if event.is_clock {
                    duration(weight.value)
                } else {
                    counted(weight.value, "event")
                },
                when(event.frequency_hz > 0, format!("at {} Hz", event.frequency_hz)),
            ]),
        ));
    }
    let ends = StackEnd::ALL.into_iter().zip(census.ends).filter(|&(_, samples)| samples > 0);
    let ends = ends.map(|(end, samples)| {
        let share = units::percent(100.0 * samples as f64 / census.samples as f64);
        let name = labels::stack_end(end).replace('_', " ");
        if end.is_cut() { format!("{share} cut ({name})") } else { format!("{share} {name}") }
    });
    facts.push(("Stacks", join(ends.collect())));
    facts.extend(setup.notes.iter().map(|note| ("Note", note.clone())));
    facts
}

/// Indices into `counts`, greatest count first.
fn busiest_first(counts: &[u64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..counts.len()).collect();
    order.sort_by_key(|&index| Reverse(counts[index]));
    order
}

fn processes(profile: &Profile, census: &Census) -> Vec<Line> {
    let mut threads = vec![0; profile.processes.len()];
    profile.threads.iter().for_each(|thread| threads[thread.process.index()] += 1);
    let mut lines = vec![Line::heading(&["Samples", "PID", "Threads"], "Process", "")];
    let mut order = busiest_first(&census.processes);
    let rest = order.split_off(order.len().min(MOST_PROCESSES));
    for index in order {
        let process = &profile.processes[index];
        let figures =
            [count(census.processes[index]), process.pid.to_string(), count(threads[index])];
        lines.push(Line::new(figures, &process.name));
    }
    if !rest.is_empty() {
        let samples = rest.iter().map(|&index| census.processes[index]).sum();
        let name = format!("… {}; --json lists all", counted(rest.len() as u64, "more process"));
        lines.push(Line::new([count(samples)], name).faint());
    }
    lines
}

/// The build ID is a figure, so that a narrow terminal shortens the path and not the ID.
fn modules(selection: &Selection, census: &Census) -> Vec<Line> {
    let profile = selection.profile;
    let mut lines = vec![Line::heading(&["Samples", "Build ID"], "Module", "")];
    for index in busiest_first(&census.modules) {
        let figures = [count(census.modules[index]), profile.modules[index].identity.to_string()];
        let path = profile.library_path(ModuleId(index as u32));
        lines.push(Line::new(figures, path.as_ref()));
        let elsewhere =
            selection.names.modules[index].sources.iter().filter(|&source| *source != path);
        for source in elsewhere {
            lines.push(Line { guide: "  names from ".into(), ..Line::new([], source).faint() });
        }
    }
    lines
}
