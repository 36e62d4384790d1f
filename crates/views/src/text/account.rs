//! The quality account: what was lost, cut or unnamed, where, and what to do about it.

use super::page::{Page, Tone};
use crate::units::{self, counted, share};
use pocketprof_profile::{ModuleId, Profile, Quality, Selection, StackEnd, Unnamed, Weight};
use std::io;

const MOST_LIBRARIES_LISTED: usize = 3;
const MOST_UNNAMED_LINES: usize = 3;
/// With fewer samples, a share of a half is uncertain by more than ten points.
const FEWEST_TRUSTED_SAMPLES: u64 = 100;

type Item = (&'static str, String);

pub fn write(page: &mut Page, selection: &Selection) -> io::Result<()> {
    let quality = selection.quality();
    let mut items = losses(selection.profile);
    items.extend(cuts(selection, &quality));
    items.extend(guesses(selection, &quality));
    items.extend(unnamed(selection, &quality.unnamed));
    items.extend(refusals(selection));
    items.extend(selection.profile.setup.notes.iter().map(|note| ("Note", note.clone())));
    let samples = selection.total().samples;
    if (1..FEWEST_TRUSTED_SAMPLES).contains(&samples) {
        let text = format!(
            "with only {}, shares are rough; record for longer, or raise -F",
            counted(samples, "sample")
        );
        items.push(("Note", text));
    }
    if samples > 0 || !items.is_empty() {
        page.end_line()?;
    }
    if samples > 0 {
        page.paragraph("Quality  ", Tone::Strong, &verdict(selection, &quality))?;
    }
    for (label, text) in items {
        page.paragraph(&format!("{label:9}"), Tone::Caution, &text)?;
    }
    Ok(())
}

/// What a reader must hear even where the output has no room for an account.
pub fn cautions(selection: &Selection) -> Vec<String> {
    let items = losses(selection.profile).into_iter().chain(refusals(selection));
    items.map(|(label, text)| format!("{}: {text}", label.to_lowercase())).collect()
}

fn verdict(selection: &Selection, quality: &Quality) -> String {
    let ending = |ends: &[StackEnd]| -> Weight {
        quality.ends.iter().filter(|end| ends.contains(&end.reason)).map(|end| end.weight).sum()
    };
    let stacks = match ending(&[StackEnd::Whole, StackEnd::KernelOnly]) {
        whole if whole == selection.total() => "all stacks are whole".into(),
        _ if ending(&[StackEnd::Unstated]) == selection.total() => {
            "the profile does not say whether its stacks are whole".into()
        }
        whole => format!("{} of stacks are whole", share(selection, whole)),
    };
    let frameless = quality.ends.iter().filter(|end| end.library.is_none()).map(|end| end.weight);
    let names = match quality.unnamed.iter().map(|it| it.own).chain(frameless).sum::<Weight>() {
        Weight::ZERO => "all running code is named".into(),
        unnamed => format!("{} ran in unnamed code", share(selection, unnamed)),
    };
    let profile = selection.profile;
    let losses = match profile.losses.samples {
        _ if !profile.warnings.is_empty() => "part of the file is missing".into(),
        0 => "no samples were lost".into(),
        lost => format!("{} lost", counted(lost, "sample")),
    };
    format!("{stacks}; {names}; {losses}")
}

fn losses(profile: &Profile) -> Vec<Item> {
    let (losses, mut items) = (profile.losses, Vec::new());
    if losses.samples > 0 {
        let lost = losses.samples as f64;
        let share = units::percent(100.0 * lost / (lost + profile.samples.len() as f64));
        let samples = counted(losses.samples, "sample");
        items.push(format!(
            "{samples} ({share}), as the recorder fell behind; lower the rate with -F"
        ));
    }
    if losses.task_records > 0 {
        let records = counted(losses.task_records, "record");
        items.push(format!(
            "{records} of mappings and tasks, so names may be missing; lower the rate with -F"
        ));
    }
    if losses.throttles > 0 {
        let times = counted(losses.throttles, "time");
        items.push(format!("the kernel paused sampling {times}; lower -F, or raise kernel.perf_event_max_sample_rate"));
    }
    items.into_iter().map(|text| ("Lost", text)).collect()
}

fn cuts(selection: &Selection, quality: &Quality) -> Vec<Item> {
    let mut items = Vec::new();
    for reason in StackEnd::ALL {
        let why = match reason {
            StackEnd::Whole | StackEnd::KernelOnly | StackEnd::Unstated => continue,
            StackEnd::TooDeep => {
                "deeper than the kernel's copy of the stack; --bottom-up shows their inner frames"
            }
            StackEnd::NoRule => {
                "no unwind information; build that code with -fasynchronous-unwind-tables"
            }
            StackEnd::BadCaller => {
                "unwinding led to no caller; assembly code there may lack correct CFI"
            }
            StackEnd::OtherStack => {
                "a signal handler ran on its own stack, and only that one is copied"
            }
            StackEnd::NotCopied => {
                "the kernel could not copy the stack, as when a page of it is not in memory"
            }
            StackEnd::Damaged => {
                "their callers were in a damaged part of the file; copy or record it again"
            }
        };
        let ends = || quality.ends.iter().filter(|end| end.reason == reason);
        let weight: Weight = ends().map(|end| end.weight).sum();
        let libraries: Vec<_> = ends().filter_map(|end| Some((end.library?, end.weight))).collect();
        let place = if libraries.is_empty() {
            "early".into()
        } else {
            format!("in {}", list(selection, &libraries))
        };
        if !weight.is_zero() {
            items.push((
                weight,
                format!("{} of stacks stop {place}: {why}", share(selection, weight)),
            ));
        }
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.0));
    items.into_iter().map(|(_, text)| ("Cut", text)).collect()
}

fn guesses(selection: &Selection, quality: &Quality) -> Option<Item> {
    let (share, libraries) =
        (share(selection, quality.guessed), list(selection, &quality.guessed_in));
    let text = format!(
        "{share} of stacks rest on a frame pointer in {libraries}, and may skip a caller; \
         unwind tables would make them sure"
    );
    (!quality.guessed.is_zero()).then_some(("Guessed", text))
}

/// Libraries that have the same problem share a line.
fn unnamed(selection: &Selection, unnamed: &[Unnamed]) -> Vec<Item> {
    let mut groups: Vec<(&str, Vec<_>)> = Vec::new();
    for library in unnamed {
        let problem = selection.names.modules[library.module.index()].problem.as_deref();
        let problem =
            problem.unwrap_or("no symbol covers the code; give its debug file with --symbols");
        let index = groups.iter().position(|group| group.0 == problem).unwrap_or(groups.len());
        if index == groups.len() {
            groups.push((problem, Vec::new()));
        }
        let amount = match library.own {
            Weight::ZERO => "callers only".into(),
            own => share(selection, own),
        };
        groups[index]
            .1
            .push(format!("{} ({amount})", selection.profile.library_name(library.module)));
    }
    let rest: Vec<_> =
        groups.drain(groups.len().min(MOST_UNNAMED_LINES)..).flat_map(|it| it.1).collect();
    if !rest.is_empty() {
        groups.push(("`pocketprof info` gives the reasons", rest));
    }
    let item = |(problem, libraries)| ("Unnamed", format!("{}: {problem}", enumerate(libraries)));
    groups.into_iter().map(item).collect()
}

fn refusals(selection: &Selection) -> Vec<Item> {
    let mut items: Vec<Item> = Vec::new();
    for reason in selection.names.modules.iter().flat_map(|module| &module.refused) {
        if !items.iter().any(|item| item.1 == *reason) {
            items.push(("Refused", reason.clone()));
        }
    }
    items
}

fn list(selection: &Selection, libraries: &[(ModuleId, Weight)]) -> String {
    let name = |module| selection.profile.library_name(module);
    match libraries {
        [(only, _)] => name(*only),
        _ => enumerate(
            libraries
                .iter()
                .map(|&(module, weight)| format!("{} ({})", name(module), share(selection, weight)))
                .collect(),
        ),
    }
}

fn enumerate(mut names: Vec<String>) -> String {
    if names.len() > MOST_LIBRARIES_LISTED + 1 {
        let more = names.split_off(MOST_LIBRARIES_LISTED).len();
        return format!("{} and {more} more", names.join(", "));
    }
    names.join(", ")
}
