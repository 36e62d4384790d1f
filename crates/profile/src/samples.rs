//! Samples, stored in columns.

use crate::{Sample, StackId, ThreadId};

#[derive(Clone, Debug, Default)]
pub struct Samples {
    stacks: Vec<StackId>,
    threads: Column<ThreadId>,
    times_ns: Column<u64>,
    cpus: Column<u16>,
    events: Column<u16>,
    values: Column<u64>,
}

impl Samples {
    pub fn len(&self) -> usize {
        self.stacks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }

    #[inline]
    pub fn push(&mut self, sample: Sample) {
        let row = self.len();
        self.stacks.push(sample.stack);
        self.threads.push(row, sample.thread);
        self.times_ns.push(row, sample.time_ns);
        self.cpus.push(row, sample.cpu);
        self.events.push(row, sample.event);
        self.values.push(row, sample.value);
    }

    pub fn iter(&self) -> impl Iterator<Item = Sample> {
        self.stacks.iter().enumerate().map(|(row, &stack)| Sample {
            stack,
            thread: self.threads.get(row),
            time_ns: self.times_ns.get(row),
            cpu: self.cpus.get(row),
            event: self.events.get(row),
            value: self.values.get(row),
        })
    }
}

/// A column that takes no room while all its values are equal, as most are.
#[derive(Clone, Debug, Default)]
struct Column<T> {
    first: T,
    all: Vec<T>,
}

impl<T: Copy + PartialEq> Column<T> {
    #[inline]
    fn push(&mut self, row: usize, value: T) {
        if row == 0 {
            self.first = value;
        } else if !self.all.is_empty() || value != self.first {
            self.all.resize(row, self.first);
            self.all.push(value);
        }
    }

    #[inline]
    fn get(&self, row: usize) -> T {
        self.all.get(row).copied().unwrap_or(self.first)
    }
}
