//! Samples, stored in columns: about ten bytes each.

use crate::{Sample, StackId, ThreadId, column::Column};

#[derive(Clone, Debug, Default)]
pub struct Samples {
    stacks: Column,
    threads: Column,
    times_ns: Column,
    cpus: Column,
    events: Column,
    values: Column,
    latest_ns: u64,
}

impl Samples {
    pub fn len(&self) -> usize {
        self.stacks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The greatest time of any sample.
    pub fn latest_ns(&self) -> u64 {
        self.latest_ns
    }

    #[inline]
    pub fn push(&mut self, sample: Sample) {
        self.stacks.push(sample.stack.0.into());
        self.threads.push(sample.thread.0.into());
        self.times_ns.push(sample.time_ns);
        self.cpus.push(sample.cpu.into());
        self.events.push(sample.event.into());
        self.values.push(sample.value);
        self.latest_ns = self.latest_ns.max(sample.time_ns);
    }

    pub fn iter(&self) -> impl Iterator<Item = Sample> {
        let columns =
            [&self.stacks, &self.threads, &self.times_ns, &self.cpus, &self.events, &self.values];
        (0..self.stacks.block_count()).flat_map(move |index| {
            let [stacks, threads, times_ns, cpus, events, values] =
                columns.map(|column| column.block(index));
            (0..stacks.len()).map(move |row| Sample {
                stack: StackId(stacks[row] as u32),
                thread: ThreadId(threads[row] as u32),
                time_ns: times_ns[row],
                cpu: cpus[row] as u16,
                event: events[row] as u16,
                value: values[row],
            })
        })
    }
}
