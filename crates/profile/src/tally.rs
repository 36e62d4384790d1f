//! Self and total weights for any grouping of frames, in one walk.

use crate::sampled::{Sampled, Step};
use crate::{Frame, FunctionId, Location, LocationId, Names, Profile, Weight};
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// Frames sorted into groups by a key. A frame may be in no group.
pub(crate) struct Grouping<K> {
    pub keys: Vec<K>,
    /// Each location's members, innermost first.
    members: Vec<Member>,
    starts: Vec<u32>,
    counters: Vec<Counter>,
}

#[derive(Clone, Copy)]
struct Member {
    group: u32,
    function: FunctionId,
    is_innermost: bool,
}

#[derive(Clone, Copy, Default)]
struct Counter {
    /// How many of the group's frames are on the walk's path.
    depth: u32,
    count: Option<Count>,
}

#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub own: Weight,
    /// A sample counts once, however many of its frames are in the group.
    pub total: Weight,
    /// One of the group's functions.
    pub function: FunctionId,
    pub has_other_libraries: bool,
}

impl<K: Clone + Eq + Hash> Grouping<K> {
    pub fn new(
        profile: &Profile,
        names: &Names,
        mut key_of: impl FnMut(&Location, &Frame) -> Option<K>,
    ) -> Self {
        let mut groups = FxHashMap::default();
        let (mut keys, mut members, mut starts) = (Vec::new(), Vec::new(), vec![0]);
        for (id, location) in (0..).map(LocationId).zip(&profile.locations) {
            for (index, frame) in names.frames(id).iter().enumerate() {
                let Some(key) = key_of(location, frame) else { continue };
                let group = *groups.entry(key).or_insert_with_key(|key| {
                    keys.push(key.clone());
                    keys.len() as u32 - 1
                });
                members.push(Member { group, function: frame.function, is_innermost: index == 0 });
            }
            starts.push(members.len() as u32);
        }
        Grouping { counters: vec![Counter::default(); keys.len()], keys, members, starts }
    }

    /// The groups that the samples reach, each as an index into `keys`.
    pub fn tally(
        &mut self,
        sampled: &Sampled,
        same_library: impl Fn(FunctionId, FunctionId) -> bool,
    ) -> Vec<(usize, Count)> {
        let Grouping { members, starts, counters, .. } = self;
        if members.is_empty() {
            return Vec::new();
        }
        let at =
            |id: LocationId| &members[starts[id.index()] as usize..starts[id.index() + 1] as usize];
        let mut reached = Vec::new();
        sampled.walk(|step| match step {
            Step::Enter(location) => {
                at(location).iter().for_each(|member| counters[member.group as usize].depth += 1);
            }
            Step::Leave { location, own, total, .. } => {
                for &Member { group, function, is_innermost } in at(location) {
                    let counter = &mut counters[group as usize];
                    let count = counter.count.get_or_insert_with(|| {
                        reached.push(group as usize);
                        let (own, total) = Default::default();
                        Count { own, total, function, has_other_libraries: false }
                    });
                    counter.depth -= 1;
                    if counter.depth == 0 {
                        count.total += total;
                    }
                    if is_innermost {
                        count.own += own;
                    }
                    if function != count.function && !count.has_other_libraries {
                        count.has_other_libraries = !same_library(function, count.function);
                    }
                }
            }
        });
        reached
            .into_iter()
            .filter_map(|group| Some((group, counters[group].count.take()?)))
            .collect()
    }
}
