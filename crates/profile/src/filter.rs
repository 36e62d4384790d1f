//! Which samples a reading command looks at.

use crate::{FunctionId, LocationId, ModuleId, Names, Profile, Sample, StackId};
use regex_lite::Regex;
use std::ops::{Range, RangeInclusive};

/// The kernel keeps this many bytes of a task's name.
const TASK_NAME_BYTES: usize = 15;

/// A sample must pass every field, by matching any of its entries. An empty field passes all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    /// Names or ids.
    pub processes: Vec<String>,
    /// Names or ids.
    pub threads: Vec<String>,
    /// Where the sample was running: a path, a file name, or a name without its version.
    pub libraries: Vec<String>,
    /// Patterns for a function anywhere on the stack.
    pub functions: Vec<String>,
    /// Patterns for functions that must be nowhere on the stack.
    pub ignored_functions: Vec<String>,
    /// From the start of the recording.
    pub time_ns: Option<Range<u64>>,
    pub cpus: Vec<RangeInclusive<u16>>,
    /// Without a name, the first event that has samples.
    pub event: Option<String>,
}

/// A field of a [`Filter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    Process,
    Thread,
    Library,
    Function,
    IgnoredFunction,
    Time,
    Cpu,
    Event,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FilterError {
    /// Nothing in the profile goes by this name.
    NoSuch(Criterion, String),
    /// This field alone leaves no sample.
    Empties(Criterion),
    /// Each field leaves samples, but no sample passes them all.
    NothingInCommon,
    BadPattern {
        pattern: String,
        reason: String,
    },
}

/// A filter, resolved against one profile's tables.
pub(crate) struct Matcher {
    pub event: Option<u16>,
    threads: Option<Vec<bool>>,
    stacks: Option<Vec<bool>>,
    time_ns: Option<Range<u64>>,
    cpus: Vec<RangeInclusive<u16>>,
}

impl Filter {
    /// Each field that is in use, as a filter of its own.
    pub(crate) fn parts(&self) -> Vec<(Criterion, Filter)> {
        let none = || Filter { event: self.event.clone(), ..Filter::default() };
        let it = self.clone();
        let parts = [
            (Criterion::Process, Filter { processes: it.processes, ..none() }),
            (Criterion::Thread, Filter { threads: it.threads, ..none() }),
            (Criterion::Library, Filter { libraries: it.libraries, ..none() }),
            (Criterion::Function, Filter { functions: it.functions, ..none() }),
            (
                Criterion::IgnoredFunction,
                Filter { ignored_functions: it.ignored_functions, ..none() },
            ),
            (Criterion::Time, Filter { time_ns: it.time_ns, ..none() }),
            (Criterion::Cpu, Filter { cpus: it.cpus, ..none() }),
        ];
        parts.into_iter().filter(|(_, part)| *part != none()).collect()
    }
}

impl Matcher {
    pub fn new(profile: &Profile, names: &Names, filter: &Filter) -> Result<Self, FilterError> {
        let event = filter.event.as_ref().map(|name| {
            let index = profile.setup.events.iter().position(|event| event.name == *name);
            index
                .map(|index| index as u16)
                .ok_or(FilterError::NoSuch(Criterion::Event, name.clone()))
        });
        let on_clock = |ns: u64| ns.saturating_add(profile.setup.start_ns);
        // A sample stamped just before the recorder read the clock still belongs to the start.
        let start = |ns: u64| if ns == 0 { 0 } else { on_clock(ns) };
        Ok(Matcher {
            event: event.transpose()?,
            threads: matching_threads(profile, filter)?,
            stacks: matching_stacks(profile, names, filter)?,
            time_ns: filter.time_ns.as_ref().map(|time| start(time.start)..on_clock(time.end)),
            cpus: filter.cpus.clone(),
        })
    }

    /// By everything but the event.
    #[inline]
    pub fn passes(&self, sample: &Sample) -> bool {
        self.threads.as_ref().is_none_or(|threads| threads[sample.thread.index()])
            && self.time_ns.as_ref().is_none_or(|time| time.contains(&sample.time_ns))
            && (self.cpus.is_empty() || self.cpus.iter().any(|cpus| cpus.contains(&sample.cpu)))
            && self.stacks.as_ref().is_none_or(|stacks| stacks[sample.stack.index()])
    }
}

/// Marks the entries of a table that any of `wanted` matches; `None` if nothing is wanted.
fn mark(
    criterion: Criterion,
    wanted: &[String],
    matches: impl Fn(&str) -> Result<Vec<bool>, FilterError>,
) -> Result<Option<Vec<bool>>, FilterError> {
    let mut marks: Option<Vec<bool>> = None;
    for name in wanted {
        let mut found = matches(name)?;
        // Ignoring what never ran is harmless, and lets one command line serve many profiles.
        if !found.contains(&true) && criterion != Criterion::IgnoredFunction {
            return Err(FilterError::NoSuch(criterion, name.clone()));
        }
        found.iter_mut().zip(marks.iter().flatten()).for_each(|(new, old)| *new |= old);
        marks = Some(found);
    }
    Ok(marks)
}

fn is_task(wanted: &str, id: u32, name: &str) -> bool {
    name == wanted
        || wanted.parse() == Ok(id)
        || (name.len() == TASK_NAME_BYTES && wanted.starts_with(name))
}

fn matching_threads(profile: &Profile, filter: &Filter) -> Result<Option<Vec<bool>>, FilterError> {
    let by_process = mark(Criterion::Process, &filter.processes, |wanted| {
        let owners = profile.threads.iter().map(|it| &profile.processes[it.process.index()]);
        Ok(owners.map(|process| is_task(wanted, process.pid, &process.name)).collect())
    })?;
    let by_thread = mark(Criterion::Thread, &filter.threads, |wanted| {
        Ok(profile.threads.iter().map(|thread| is_task(wanted, thread.tid, &thread.name)).collect())
    })?;
    let both = |a: Vec<bool>, b: Vec<bool>| a.iter().zip(b).map(|(a, b)| a & b).collect();
    Ok([by_process, by_thread].into_iter().flatten().reduce(both))
}

/// `libc` is `libc.so.6` and `libc-2.19.so`, but neither `libcrypto.so` nor `libc-client.so`.
fn is_library(wanted: &str, profile: &Profile, module: ModuleId) -> bool {
    let name = profile.library_name(module);
    let is_version = |rest: &str| {
        rest.is_empty()
            || rest.starts_with('.')
            || rest.strip_prefix('-').is_some_and(|rest| rest.starts_with(char::is_numeric))
    };
    profile.library_path(module) == wanted
        || name.trim_matches(['[', ']']) == wanted
        || name.strip_prefix(wanted).is_some_and(is_version)
}

/// Marks the functions that a pattern stands for, by [`FunctionId`]: those of exactly that name,
/// with or without parameters, or else those in which it finds a match as a regular expression.
pub fn matching_functions(names: &Names, pattern: &str) -> Result<Vec<bool>, FilterError> {
    let all = || names.functions.iter().map(|function| &function.name);
    let is_parameters = |rest: &str| rest.is_empty() || rest.starts_with('(');
    let exact: Vec<bool> =
        all().map(|name| name.strip_prefix(pattern).is_some_and(is_parameters)).collect();
    if exact.contains(&true) {
        return Ok(exact);
    }
    let regex = Regex::new(pattern).map_err(|error| FilterError::BadPattern {
        pattern: pattern.into(),
        reason: error.to_string(),
    })?;
    Ok(all().map(|name| regex.is_match(name)).collect())
}

/// Marks the stacks that have one of the marked functions anywhere.
fn stacks_through(profile: &Profile, names: &Names, functions: &[bool]) -> Vec<bool> {
    let is_marked = |function: FunctionId| functions[function.0 as usize];
    let locations: Vec<bool> = (0..profile.locations.len() as u32)
        .map(|id| names.frames(LocationId(id)).iter().any(|frame| is_marked(frame.function)))
        .collect();
    let mut stacks = vec![false; profile.stacks.id_limit()];
    for (id, node) in profile.stacks.iter() {
        stacks[id.index()] = stacks[node.caller.index()] || locations[node.location.index()];
    }
    stacks
}

fn matching_stacks(
    profile: &Profile,
    names: &Names,
    filter: &Filter,
) -> Result<Option<Vec<bool>>, FilterError> {
    let libraries = mark(Criterion::Library, &filter.libraries, |wanted| {
        let modules = (0..profile.modules.len() as u32).map(ModuleId);
        Ok(modules.map(|module| is_library(wanted, profile, module)).collect())
    })?;
    let through = |criterion, patterns: &[String]| {
        let functions = mark(criterion, patterns, |pattern| matching_functions(names, pattern))?;
        Ok(functions.map(|functions| stacks_through(profile, names, &functions)))
    };
    let wanted = through(Criterion::Function, &filter.functions)?;
    let ignored = through(Criterion::IgnoredFunction, &filter.ignored_functions)?;
    if libraries.is_none() && wanted.is_none() && ignored.is_none() {
        return Ok(None);
    }
    let passes = |stack: StackId| {
        let leaf = profile.stacks.node(stack).map(|it| &profile.locations[it.location.index()]);
        libraries.as_ref().is_none_or(|marks| leaf.is_some_and(|leaf| marks[leaf.module.index()]))
            && wanted.as_ref().is_none_or(|marks| marks[stack.index()])
            && ignored.as_ref().is_none_or(|marks| !marks[stack.index()])
    };
    Ok(Some((0..profile.stacks.id_limit() as u32).map(StackId).map(passes).collect()))
}
