//! What to say when a filter or a pattern finds nothing: what the profile holds instead.

use crate::{labels, strings::shorten, units};
use pocketprof_profile::{
    Criterion, Filter, FilterError, FunctionId, Key, Names, Profile, Rank, Selection, Value,
    matching_functions,
};

const MOST_LISTED: usize = 12;
const NAME_COLUMNS: usize = 60;

pub fn explain_filter_error(
    profile: &Profile,
    names: &Names,
    filter: &Filter,
    error: &FilterError,
) -> String {
    let (criterion, complaint) = match error {
        FilterError::NoSuch(criterion, name) => {
            (*criterion, format!("no {} matches `{name}`", noun(*criterion)))
        }
        FilterError::Empties(Criterion::IgnoredFunction) => {
            return "every sample has an ignored function on its stack".into();
        }
        FilterError::Empties(criterion) => {
            (*criterion, format!("that {} has no samples", noun(*criterion)))
        }
        FilterError::NothingInCommon => {
            return "each filter matches samples, but no sample passes them all; drop one".into();
        }
        FilterError::BadPattern { pattern, reason } => return bad_pattern(pattern, reason),
    };
    let event = filter.event.clone().filter(|_| criterion != Criterion::Event);
    match Selection::new(profile, names, &Filter { event, ..Filter::default() }) {
        Ok(everything) => format!("{complaint}; {}", what_exists(&everything, criterion)),
        Err(_) => complaint,
    }
}

/// The sampled function that `pattern` stands for. Of several, the heaviest, with a remark.
pub fn find_function(
    selection: &Selection,
    pattern: &str,
) -> Result<(FunctionId, Option<String>), String> {
    let matches = matching_functions(selection.names, pattern).map_err(|error| {
        explain_filter_error(selection.profile, selection.names, &Filter::default(), &error)
    })?;
    let rows = selection.rows(&[Key::Function], Rank::Total);
    let mut found = rows.iter().filter_map(|row| row.function.filter(|id| matches[id.0 as usize]));
    let Some(heaviest) = found.next() else {
        let exists = what_exists(selection, Criterion::Function);
        return Err(format!("no function with samples matches `{pattern}`; {exists}"));
    };
    let others: Vec<_> = found.map(Value::Function).collect();
    let remark = (!others.is_empty()).then(|| {
        format!(
            "showing the heaviest match of `{pattern}`; the others: {}",
            list(selection, others)
        )
    });
    Ok((heaviest, remark))
}

fn bad_pattern(pattern: &str, reason: &str) -> String {
    format!("`{pattern}` is neither a function's name nor a regular expression: {reason}")
}

fn noun(criterion: Criterion) -> &'static str {
    match criterion {
        Criterion::Process => "process",
        Criterion::Thread => "thread",
        Criterion::Library => "library",
        Criterion::Function | Criterion::IgnoredFunction => "function",
        Criterion::Time => "time range",
        Criterion::Cpu => "CPU",
        Criterion::Event => "event",
    }
}

fn what_exists(selection: &Selection, criterion: Criterion) -> String {
    let key = match criterion {
        Criterion::Process => Key::Process,
        Criterion::Thread => Key::Thread,
        Criterion::Library => Key::Library,
        Criterion::Function | Criterion::IgnoredFunction => Key::Function,
        Criterion::Cpu => Key::Cpu,
        Criterion::Time => {
            return match selection.profile.duration_ns() {
                0 => "the profile has no times".into(),
                ns => format!("the recording lasts {}", units::duration(ns)),
            };
        }
        Criterion::Event => {
            let events = selection.profile.setup.events.iter().zip(selection.census().events);
            let sampled = events.filter(|(_, weight)| !weight.is_zero());
            let names: Vec<_> = sampled.map(|(event, _)| event.name.as_str()).collect();
            return format!("these have samples: {}", names.join(", "));
        }
    };
    let rows = selection.rows(&[key], Rank::Own);
    let running = rows.iter().filter(|row| !row.own.is_zero()).map(|row| row.values[0]);
    format!("these have samples: {}", list(selection, running.collect()))
}

fn list(selection: &Selection, values: Vec<Value>) -> String {
    let name = |&value| shorten(&labels::readable(selection, value), NAME_COLUMNS).into_owned();
    let listed = values.iter().take(MOST_LISTED).map(name).collect::<Vec<_>>().join(", ");
    match values.len().saturating_sub(MOST_LISTED) {
        0 => listed,
        more => format!("{listed} and {} more", units::count(more as u64)),
    }
}
