//! The samples of one event that pass a filter: what every query starts from.

use crate::filter::Matcher;
use crate::keys::Synonyms;
use crate::{
    Criterion, Event, Filter, FilterError, Key, Names, Profile, Sample, Sampled, StackId, ThreadId,
    Value, Weight, column::Column,
};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

pub struct Selection<'a> {
    pub profile: &'a Profile,
    pub names: &'a Names,
    pub(crate) synonyms: Synonyms,
    matcher: Matcher,
    event: u16,
    sampled: Sampled,
    unfiltered: Weight,
    /// Each pair of a thread and a CPU that has samples.
    places: Vec<(ThreadId, u16, Weight)>,
}

/// The samples that share values of keys such as process and CPU.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub values: Vec<Value>,
    pub weight: Weight,
    places: Vec<(ThreadId, u16)>,
}

impl<'a> Selection<'a> {
    /// A profile with no samples gives an empty selection; a filter that leaves none is an error.
    pub fn new(
        profile: &'a Profile,
        names: &'a Names,
        filter: &Filter,
    ) -> Result<Self, FilterError> {
        let everything = Filter::default();
        let filter = if profile.samples.is_empty() { &everything } else { filter };
        let matcher = Matcher::new(profile, names, filter)?;
        let event = matcher.event.unwrap_or_else(|| first_sampled_event(profile));
        let (mut sampled, mut unfiltered) = (Sampled::new(&profile.stacks), Weight::ZERO);
        let mut places = FxHashMap::<_, Weight>::default();
        let of_event = profile.samples.iter().filter(|sample| sample.event == event);
        sampled.load(of_event.filter_map(|sample| {
            let weight = Weight::of_sample(sample.value);
            unfiltered += weight;
            matcher.passes(&sample).then(|| {
                *places.entry((sample.thread, sample.cpu)).or_default() += weight;
                (sample.stack, sample.value)
            })
        }));
        if sampled.total().is_zero() && !profile.samples.is_empty() {
            return Err(why_empty(profile, names, filter, event));
        }
        let places = places.into_iter().map(|((thread, cpu), sum)| (thread, cpu, sum)).collect();
        let synonyms = Synonyms::new(profile, names);
        Ok(Selection { profile, names, synonyms, matcher, event, sampled, unfiltered, places })
    }

    /// `None` if the profile defines no event.
    pub fn event(&self) -> Option<&'a Event> {
        self.profile.setup.events.get(usize::from(self.event))
    }

    pub fn sampled(&self) -> &Sampled {
        &self.sampled
    }

    pub fn total(&self) -> Weight {
        self.sampled.total()
    }

    /// All the samples of the event.
    pub fn unfiltered(&self) -> Weight {
        self.unfiltered
    }

    pub fn percent(&self, weight: Weight) -> f64 {
        weight.percent_of(self.total())
    }

    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        self.samples_of_any_event().filter(|sample| sample.event == self.event)
    }

    /// Other events' samples too, unless the filter names an event.
    pub(crate) fn samples_of_any_event(&self) -> impl Iterator<Item = Sample> {
        self.profile.samples.iter().filter(|sample| {
            self.matcher.event.is_none_or(|event| event == sample.event)
                && self.matcher.passes(sample)
        })
    }

    /// Splits the samples by those of `keys` that are not of frames, heaviest first.
    pub fn groups(&self, keys: &[Key]) -> Vec<Group> {
        let mut groups = FxHashMap::<Vec<Value>, (Weight, Vec<_>)>::default();
        for &(thread, cpu, weight) in &self.places {
            let sample = Sample { thread, cpu, ..Sample::default() };
            let keys = keys.iter().filter(|key| !key.is_of_frames());
            let values = keys.map(|&key| self.synonyms.of_sample(key, self.profile, &sample));
            let (sum, places) = groups.entry(values.collect()).or_default();
            *sum += weight;
            places.push((thread, cpu));
        }
        let group = |(values, (weight, places))| Group { values, weight, places };
        let mut groups: Vec<Group> = groups.into_iter().map(group).collect();
        groups.sort_by(|a, b| (Reverse(a.weight), &a.values).cmp(&(Reverse(b.weight), &b.values)));
        groups
    }

    /// Visits the stacks of each of `groups`, which come from one call of [`Self::groups`].
    pub fn for_each_group(&self, groups: &[Group], mut visit: impl FnMut(&Group, &Sampled)) {
        if let [only] = groups
            && only.weight == self.total()
        {
            return visit(only, &self.sampled);
        }
        let mut group_at = FxHashMap::default();
        for (index, group) in groups.iter().enumerate() {
            group_at.extend(group.places.iter().map(|&place| (place, index)));
        }
        let mut parts = vec![(Column::default(), Column::default()); groups.len()];
        self.samples().for_each(|sample| {
            if let Some(&index) = group_at.get(&(sample.thread, sample.cpu)) {
                parts[index].0.push(sample.stack.0.into());
                parts[index].1.push(sample.value);
            }
        });
        let mut sampled = self.sampled.sibling();
        for (group, (stacks, values)) in groups.iter().zip(parts) {
            sampled.load(stacks.iter().map(|id| StackId(id as u32)).zip(values.iter()));
            visit(group, &sampled);
        }
    }
}

fn first_sampled_event(profile: &Profile) -> u16 {
    let mut first = None::<u16>;
    for sample in profile.samples.iter() {
        if sample.event == 0 {
            return 0;
        }
        first = Some(first.map_or(sample.event, |first| first.min(sample.event)));
    }
    first.unwrap_or(0)
}

fn why_empty(profile: &Profile, names: &Names, filter: &Filter, event: u16) -> FilterError {
    let samples = || profile.samples.iter().filter(|sample| sample.event == event);
    if samples().next().is_none() {
        return FilterError::Empties(Criterion::Event);
    }
    let leaves_none = |part: &Filter| {
        Matcher::new(profile, names, part).is_ok_and(|it| !samples().any(|one| it.passes(&one)))
    };
    let culprit = filter.parts().into_iter().find(|(_, part)| leaves_none(part));
    culprit.map_or(FilterError::NothingInCommon, |(criterion, _)| FilterError::Empties(criterion))
}
