//! Reports and file descriptions for scripts.

use crate::labels::{self, Origin};
use crate::report::{Report, Threshold, outlines};
use crate::strings::is_unprintable;
use pocketprof_elf::Identity;
use pocketprof_profile::{
    Direction, Key, Label, ModuleId, Rank, Selection, StackEnd, UNKNOWN, Value, Weight,
};
use serde_json::{Map, Value as Json, json};
use std::io::{self, Write};

type Object = Map<String, Json>;

/// With no threshold, every row is written.
pub fn report(
    out: &mut dyn Write,
    selection: &Selection,
    report: &Report,
    threshold: Option<f64>,
) -> io::Result<()> {
    let threshold = Threshold::for_report(selection, report, threshold.unwrap_or(0.0));
    let mut document = Document::begin(out)?;
    document.fields(json!({
        "event": selection.event().map_or(UNKNOWN, |event| &event.name),
        "is_clock": selection.event().is_some_and(|event| event.is_clock),
        "samples": selection.total().samples,
        "value": selection.total().value,
        "threshold_percent": threshold.percent,
        "quality": quality(selection),
    }))?;
    match report {
        Report::Overview => {
            rows(&mut document, selection, &[Key::Function, Key::Library], Rank::Own, threshold)?
        }
        Report::Rows { keys, rank } => rows(&mut document, selection, keys, *rank, threshold)?,
        Report::Tree { keys, direction, start } => {
            let name = if *direction == Direction::TopDown { "top_down" } else { "bottom_up" };
            document.fields(json!({ "direction": name }))?;
            let trees = outlines(selection, (keys, *direction, *start), threshold).0;
            let mut next_index = 0;
            let rows = trees.iter().flat_map(|(group, outline)| {
                let first = next_index;
                next_index += outline.entries.len();
                outline.entries.iter().map(move |entry| {
                    let mut row = key_fields(selection, keys, &group.values);
                    row.extend(function_fields(selection, entry.node.label));
                    row.extend(weight_fields(entry.node.own, entry.node.total));
                    row.extend(object(json!({
                        "depth": entry.depth,
                        "parent": entry.parent.map_or(-1, |parent| (first + parent) as i64),
                        "inlined": entry.node.is_inlined,
                        "guessed": entry.node.is_guess,
                    })));
                    row
                })
            });
            document.list("rows", rows)?;
        }
        Report::Calls(function) => {
            let calls = selection.calls(*function);
            let mut row = key_fields(selection, &[Key::Function], &[Value::Function(*function)]);
            row.extend(weight_fields(calls.own, calls.total));
            document.list("rows", [row])?;
            for (name, links) in [("callers", calls.callers), ("callees", calls.callees)] {
                let shown = links.into_iter().filter(|link| threshold.shows(link.1));
                document.list(
                    name,
                    shown.map(|(label, weight)| {
                        let mut row = function_fields(selection, label);
                        row.extend(object(
                            json!({ "samples": weight.samples, "value": weight.value }),
                        ));
                        row
                    }),
                )?;
            }
        }
    }
    document.end()
}

fn rows(
    document: &mut Document,
    selection: &Selection,
    keys: &[Key],
    rank: Rank,
    threshold: Threshold,
) -> io::Result<()> {
    document.fields(json!({ "keys": keys.iter().map(|key| key.name()).collect::<Vec<_>>() }))?;
    let rows =
        selection.rows(keys, rank).into_iter().filter(|row| threshold.shows(row.weight(rank)));
    document.list(
        "rows",
        rows.map(|row| {
            let mut fields = key_fields(selection, keys, &row.values);
            fields.extend(weight_fields(row.own, row.total));
            fields
        }),
    )
}

/// The keys, and whatever else it takes to tell apart two rows whose keys read the same.
fn key_fields(selection: &Selection, keys: &[Key], values: &[Value]) -> Object {
    let profile = selection.profile;
    let mut fields = Object::new();
    for (key, &value) in keys.iter().zip(values) {
        fields.insert(key.name().into(), labels::plain(selection, value).into());
        fields.extend(object(match value {
            Value::Process(id) => json!({ "pid": profile.processes[id.index()].pid }),
            Value::Thread(id) => {
                let thread = &profile.threads[id.index()];
                json!({ "pid": profile.processes[thread.process.index()].pid, "tid": thread.tid })
            }
            Value::Address(module, _) => json!({ "library": profile.library_path(module) }),
            Value::Unknown if *key == Key::Address => json!({ "library": UNKNOWN }),
            _ => continue,
        }));
    }
    fields
}

fn function_fields(selection: &Selection, label: Label) -> Object {
    let library = library(selection, labels::module(selection, label));
    object(json!({ "function": labels::name(selection, label), "library": library }))
}

fn weight_fields(own: Weight, total: Weight) -> Object {
    object(json!({
        "self_samples": own.samples,
        "total_samples": total.samples,
        "self_value": own.value,
        "total_value": total.value,
    }))
}

fn library(selection: &Selection, module: Option<ModuleId>) -> String {
    labels::plain(selection, module.map_or(Value::Unknown, Value::Library))
}

fn quality(selection: &Selection) -> Json {
    let Selection { profile, names, .. } = selection;
    let quality = selection.quality();
    let ends = quality.ends.iter().map(|end| {
        json!({
            "end": labels::stack_end(end.reason),
            "is_cut": end.reason.is_cut(),
            "library": library(selection, end.library),
            "samples": end.weight.samples,
        })
    });
    let unnamed = quality.unnamed.iter().map(|unnamed| {
        json!({
            "library": profile.library_path(unnamed.module),
            "self_samples": unnamed.own.samples,
            "total_samples": unnamed.total.samples,
            "problem": names.modules[unnamed.module.index()].problem.as_deref().unwrap_or_default(),
        })
    });
    json!({
        "lost_samples": profile.losses.samples,
        "guessed_samples": quality.guessed.samples,
        "stack_ends": ends.collect::<Json>(),
        "unnamed": unnamed.collect::<Json>(),
        "refused": names.modules.iter().flat_map(|module| &module.refused).collect::<Vec<_>>(),
        "notes": profile.setup.notes,
        "warnings": profile.warnings,
    })
}

pub fn info(out: &mut dyn Write, selection: &Selection) -> io::Result<()> {
    let (profile, census) = (selection.profile, selection.census());
    let (setup, ending) = (&profile.setup, profile.ending.as_ref());
    let ends = StackEnd::ALL.iter().zip(census.ends);
    let ends: Object =
        ends.map(|(&end, count)| (labels::stack_end(end).into(), count.into())).collect();
    let mut document = Document::begin(out)?;
    document.fields(json!({
        "format": profile.format,
        "samples": census.samples,
        "lost_samples": profile.losses.samples,
        // The model holds samples alone, and no recorded calls.
        "calls": 0,
        "duration_ns": profile.duration_ns(),
        "start_unix_ns": setup.start_unix_ns,
        "command": setup.command,
        "exit_status": ending.and_then(|ending| ending.exit_status),
        "host": setup.host_name,
        "machine": setup.machine.map(|machine| machine.to_string()).unwrap_or_default(),
        "cpus": setup.cpus,
        "page_size": setup.page_size,
        "kernel": setup.kernel_release,
        "sampler": setup.sampler,
        "recorder": setup.recorder,
        "recorder_cpu_ns": ending.map(|ending| ending.recorder_cpu_ns),
        "lost_task_records": profile.losses.task_records,
        "throttles": profile.losses.throttles,
        "stack_ends": ends,
        "notes": setup.notes,
        "warnings": profile.warnings,
    }))?;
    document.list(
        "events",
        setup.events.iter().zip(&census.events).map(|(event, weight)| {
            object(json!({
                "name": event.name,
                "samples": weight.samples,
                "value": weight.value,
                "is_clock": event.is_clock,
                "frequency_hz": event.frequency_hz,
            }))
        }),
    )?;
    document.list("processes", profile.processes.iter().zip(&census.processes).map(|(it, samples)| {
        object(json!({ "name": it.name, "pid": it.pid, "parent_pid": it.parent_pid, "samples": samples }))
    }))?;
    document.list(
        "threads",
        profile.threads.iter().zip(&census.threads).map(|(it, samples)| {
            let pid = profile.processes[it.process.index()].pid;
            object(json!({ "name": it.name, "pid": pid, "tid": it.tid, "samples": samples }))
        }),
    )?;
    document.list(
        "modules",
        (0..).map(ModuleId).zip(&profile.modules).map(|(id, module)| {
            let is_build_id = matches!(module.identity, Identity::BuildId(_));
            object(json!({
                "path": profile.library_path(id),
                "kind": Origin::of(profile, Some(id)).name(),
                "build_id": if is_build_id { module.identity.to_string() } else { String::new() },
                "identity": module.identity.to_string(),
                "samples": census.modules[id.index()],
                "symbols_from": selection.names.modules[id.index()].sources,
            }))
        }),
    )?;
    document.end()
}

fn object(json: Json) -> Object {
    if let Json::Object(object) = json { object } else { Object::new() }
}

/// One object, written as it is made: a line for each field, and for each item of its lists.
struct Document<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

impl<'a> Document<'a> {
    fn begin(out: &'a mut dyn Write) -> io::Result<Self> {
        write!(out, "{{")?;
        Ok(Document { out, separator: "" })
    }

    fn name(&mut self, name: &str) -> io::Result<()> {
        write!(self.out, "{}\n  \"{name}\": ", std::mem::replace(&mut self.separator, ","))
    }

    /// JSON lets some control characters stand as they are; a terminal would obey them.
    fn value(&mut self, value: &Json) -> io::Result<()> {
        let text = serde_json::to_string(value)?;
        let mut start = 0;
        for (at, c) in text.char_indices().filter(|&(_, c)| is_unprintable(c)) {
            write!(self.out, "{}\\u{:04x}", &text[start..at], u32::from(c))?;
            start = at + c.len_utf8();
        }
        self.out.write_all(&text.as_bytes()[start..])
    }

    fn fields(&mut self, fields: Json) -> io::Result<()> {
        for (name, value) in object(fields) {
            self.name(&name)?;
            self.value(&value)?;
        }
        Ok(())
    }

    fn list(&mut self, name: &str, items: impl IntoIterator<Item = Object>) -> io::Result<()> {
        self.name(name)?;
        write!(self.out, "[")?;
        for (index, item) in items.into_iter().enumerate() {
            write!(self.out, "{}\n    ", if index == 0 { "" } else { "," })?;
            self.value(&item.into())?;
        }
        write!(self.out, "\n  ]")
    }

    fn end(self) -> io::Result<()> {
        writeln!(self.out, "\n}}")
    }
}
