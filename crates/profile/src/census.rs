//! Sample counts for everything that a profile defines.

use crate::{Selection, StackEnd, Weight, order::roots};

/// Counts cover every event, since they describe the file and not the program's costs.
#[derive(Clone, Debug, PartialEq)]
pub struct Census {
    pub samples: u64,
    /// In the order of the profile's events.
    pub events: Vec<Weight>,
    /// In the order of [`StackEnd::ALL`].
    pub ends: [u64; StackEnd::ALL.len()],
    /// By id: the samples that were running in each.
    pub modules: Vec<u64>,
    pub processes: Vec<u64>,
    pub threads: Vec<u64>,
}

impl Selection<'_> {
    pub fn census(&self) -> Census {
        let profile = self.profile;
        let mut census = Census {
            samples: 0,
            events: vec![Weight::ZERO; profile.setup.events.len()],
            ends: Default::default(),
            modules: vec![0; profile.modules.len()],
            processes: vec![0; profile.processes.len()],
            threads: vec![0; profile.threads.len()],
        };
        let mut stacks = vec![0u64; profile.stacks.id_limit()];
        self.samples_of_any_event().for_each(|sample| {
            census.samples += 1;
            census.events[usize::from(sample.event)] += Weight::of_sample(sample.value);
            census.threads[sample.thread.index()] += 1;
            stacks[sample.stack.index()] += 1;
        });
        for (thread, samples) in profile.threads.iter().zip(&census.threads) {
            census.processes[thread.process.index()] += samples;
        }
        for (stack, node) in profile.stacks.iter() {
            let module = profile.locations[node.location.index()].module;
            census.modules[module.index()] += stacks[stack.index()];
        }
        for (stack, node) in profile.stacks.iter().rev() {
            stacks[node.caller.index()] += stacks[stack.index()];
        }
        for root in roots() {
            census.ends[profile.stacks.end(root) as usize] += stacks[root.index()];
        }
        census
    }
}
