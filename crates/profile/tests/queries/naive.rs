//! Every sample spelt out in strings: the slow, obvious model that the queries must agree with.

use crate::generate::{Case, START_NS};
use pocketprof_profile::*;
use std::collections::{BTreeMap, BTreeSet};

/// Self and total.
pub type Table<K> = BTreeMap<K, (Weight, Weight)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Spelt {
    pub sample: Sample,
    pub end: StackEnd,
    /// Leaf first.
    pub frames: Vec<(Location, Frame)>,
}

impl Spelt {
    pub fn weight(&self) -> Weight {
        Weight::of_sample(self.sample.value)
    }
}

/// Counts a sample once for each of `keys`, and as its own for `own`.
pub fn count<K: Ord>(
    table: &mut Table<K>,
    spelt: &Spelt,
    own: Option<K>,
    keys: impl IntoIterator<Item = K>,
) {
    for key in keys.into_iter().collect::<BTreeSet<_>>() {
        table.entry(key).or_default().1 += spelt.weight();
    }
    if let Some(own) = own {
        table.entry(own).or_default().0 += spelt.weight();
    }
}

impl Case {
    pub fn spelt(&self, filter: &Filter) -> Vec<Spelt> {
        let spell = |sample: Sample| {
            let frames = self.profile.stacks.locations(sample.stack).flat_map(|id| {
                let location = self.profile.locations[id.index()];
                self.names.frames(id).iter().map(move |&frame| (location, frame))
            });
            Spelt { sample, end: self.profile.stacks.end(sample.stack), frames: frames.collect() }
        };
        self.profile.samples.iter().map(spell).filter(|spelt| self.passes(spelt, filter)).collect()
    }

    fn passes(&self, Spelt { sample, frames, .. }: &Spelt, filter: &Filter) -> bool {
        let thread = &self.profile.threads[sample.thread.index()];
        let process = &self.profile.processes[thread.process.index()];
        let any = |wanted: &[String], test: &dyn Fn(&str) -> bool| {
            wanted.is_empty() || wanted.iter().any(|name| test(name))
        };
        let calls =
            |name: &str| frames.iter().any(|it| self.names.function(it.1.function).name == name);
        let runs_in = |name: &str| {
            frames.first().is_some_and(|it| self.profile.library_path(it.0.module).contains(name))
        };
        any(&filter.processes, &|name| name == process.name || name == process.pid.to_string())
            && any(&filter.threads, &|name| name == thread.name || name == thread.tid.to_string())
            && any(&filter.libraries, &runs_in)
            && any(&filter.functions, &calls)
            && !filter.ignored_functions.iter().any(|name| calls(name))
            && filter
                .time_ns
                .as_ref()
                .is_none_or(|time| time.contains(&(sample.time_ns - START_NS)))
            && (filter.cpus.is_empty() || filter.cpus.iter().any(|cpus| cpus.contains(&sample.cpu)))
            && filter.event == Some(format!("e{}", sample.event))
    }

    pub fn text(&self, value: Value) -> String {
        let profile = &self.profile;
        match value {
            Value::Program(id) => profile.processes[id.index()].name.clone(),
            Value::Library(module) | Value::NoSource(module) => profile.library_path(module).into(),
            Value::Function(id) => self.names.function(id).name.clone(),
            Value::Address(module, offset) => {
                format!("{}+{}", profile.library_path(module), offset.0)
            }
            other => format!("{other:?}"),
        }
    }

    pub fn key_text(&self, key: Key, sample: &Sample, at: Option<&(Location, Frame)>) -> String {
        let process = self.profile.threads[sample.thread.index()].process;
        self.text(match (key, at) {
            (Key::Program, _) => Value::Program(process),
            (Key::Process, _) => Value::Process(process),
            (Key::Thread, _) => Value::Thread(sample.thread),
            (Key::Cpu, _) => Value::Cpu(sample.cpu),
            (_, None) => Value::Unknown,
            (Key::Library, Some((at, _))) => Value::Library(at.module),
            (Key::Address, Some((at, _))) => Value::Address(at.module, at.offset),
            (Key::Function, Some((_, frame))) => Value::Function(frame.function),
            (Key::File, Some((_, Frame { file: Some(file), .. }))) => Value::File(*file),
            (Key::Line, Some((_, Frame { file: Some(file), line, .. }))) => {
                Value::Line(*file, *line)
            }
            (Key::File | Key::Line, Some((at, _))) => Value::NoSource(at.module),
        })
    }

    pub fn label_text(&self, label: Label) -> String {
        let Label::Function(id) = label else { return format!("{label:?}") };
        let function = self.names.function(id);
        format!("{} in {}", function.name, self.profile.library_path(function.module))
    }

    /// Leaf first.
    pub fn path(&self, spelt: &Spelt) -> Vec<String> {
        let mut labels: Vec<_> =
            spelt.frames.iter().map(|it| Label::Function(it.1.function)).collect();
        if spelt.end.is_cut() {
            labels.push(Label::Cut);
        } else if labels.is_empty() {
            labels.push(Label::Unknown);
        }
        labels.into_iter().map(|label| self.label_text(label)).collect()
    }
}
