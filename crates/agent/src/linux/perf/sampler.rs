//! The events of all recorded threads, and their records in order of time.
//!
//! Each CPU has a ring for samples and a small one for mappings, names, forks and exits, so that a
//! flood of samples never costs a mapping. The rings belong to events on our own thread, which
//! outlives every recorded one.

use super::copy_size::{CopySize, SIZES};
use super::event::{Event, flag};
use super::probe::Features;
use super::ring::Ring;
use crate::linux::{procfs, sys};
use crate::options::EventKind;
use crate::{Error, Result};
use pocketprof_capture::Walked;
use pocketprof_capture::perf::{Format, Record};
use pocketprof_elf::Machine;
use pocketprof_recording::{Losses, StackEnd};
use std::io;
use std::os::fd::{AsRawFd, RawFd};

/// A ring holds this much time's samples of the largest size, within the two bounds below.
const RING_MS: usize = 32;
const MIN_SAMPLE_RING_BYTES: usize = 1 << 20;
const MAX_SAMPLE_RING_BYTES: usize = 8 << 20;
const ADDRESS_RING_BYTES: usize = 128 << 10;
const TASK_RING_BYTES: usize = 64 << 10;
/// All rings together take at most one part in this many of the device's memory.
const MEMORY_SHARE: u64 = 32;

struct Cpu {
    number: i32,
    tasks: Ring,
    samples: Ring,
}

pub struct Sampler {
    features: Features,
    format: Format,
    cpus: Vec<Cpu>,
    /// The copy sizes in use, largest first, and the sampling events of each.
    sizes: Vec<u32>,
    sampling: Vec<Vec<Event>>,
    tracking: Vec<Event>,
    copy_size: CopySize,
    is_sampling: bool,
    spare: Vec<u8>,
    pub losses: Losses,
}

impl Sampler {
    /// `threads` is about how many will be added.
    pub fn new(
        machine: Machine,
        event: EventKind,
        frequency_hz: u32,
        threads: usize,
    ) -> Result<Sampler> {
        let features = Features::probe(machine, event, frequency_hz)?;
        let cpus = map_rings(&features)?;
        let room = cpus[0].samples.size() as u32;
        let mut sizes = match features.copies_stacks() {
            true => SIZES.into_iter().filter(|&size| size <= room / 4).collect(),
            false => Vec::new(),
        };
        sizes.extend(sizes.is_empty().then_some(room.min(SIZES[2]) / 4));
        // Each size costs a descriptor per thread and CPU.
        if (sizes.len() + 1) * threads * cpus.len() > sys::config(libc::_SC_OPEN_MAX) as usize / 2 {
            sizes.truncate(1);
        }
        Ok(Sampler {
            format: features.format(),
            features,
            cpus,
            sampling: sizes.iter().map(|_| Vec::new()).collect(),
            sizes,
            tracking: Vec::new(),
            copy_size: CopySize::default(),
            is_sampling: false,
            spare: Vec::new(),
            losses: Losses::default(),
        })
    }

    pub fn features(&self) -> &Features {
        &self.features
    }

    pub fn cpu_count(&self) -> usize {
        self.cpus.len()
    }

    /// The largest copy, if short locked memory keeps it below the kernel's limit.
    pub fn reduced_copy_bytes(&self) -> Option<u32> {
        Some(self.sizes[0]).filter(|&size| self.features.copies_stacks() && size < SIZES[0])
    }

    /// Follows a command that has yet to call `exec`, and samples it from then if `at_once`.
    pub fn add_command(&mut self, pid: u32, at_once: bool) -> io::Result<()> {
        self.is_sampling = at_once;
        self.add(pid, true)
    }

    /// Follows a running thread and all that it starts. It is sampled from [`Self::set_sampling`].
    pub fn add_thread(&mut self, tid: u32) -> io::Result<()> {
        self.add(tid, false)
    }

    fn add(&mut self, tid: u32, from_exec: bool) -> io::Result<()> {
        let on_exec = if from_exec { flag::ENABLE_ON_EXEC } else { 0 };
        for cpu in &self.cpus {
            let event = Event::open(&self.features.tracking(on_exec), tid, cpu.number)?;
            event.write_to(cpu.tasks.as_raw_fd())?;
            if !from_exec {
                event.set_enabled(true);
            }
            self.tracking.push(event);
            for (level, events) in self.sampling.iter_mut().enumerate() {
                let on_exec = if level == 0 && self.is_sampling { on_exec } else { 0 };
                let event = Event::open(
                    &self.features.sampling(self.sizes[level], on_exec),
                    tid,
                    cpu.number,
                )?;
                event.write_to(cpu.samples.as_raw_fd())?;
                events.push(event);
            }
        }
        Ok(())
    }

    pub fn set_sampling(&mut self, is_sampling: bool) {
        self.is_sampling = is_sampling;
        self.sampling[self.copy_size.level()]
            .iter()
            .for_each(|event| event.set_enabled(is_sampling));
    }

    /// Starts to sample the threads that were added while the others were being sampled.
    pub fn sample_added_threads(&mut self) {
        self.set_sampling(self.is_sampling);
    }

    pub fn fds(&self) -> impl Iterator<Item = RawFd> {
        self.cpus.iter().flat_map(|cpu| [cpu.tasks.as_raw_fd(), cpu.samples.as_raw_fd()])
    }

    /// Passes on all that the kernel had written when the call began.
    ///
    /// The rings are looked at twice. Whatever caused a record of the first look, such as the
    /// mapping that a sample hit, was written before it, and so is there by the second.
    pub fn drain(&mut self, mut each: impl FnMut(&Record) -> Option<Walked>) {
        struct Queue<'a> {
            ring: &'a mut Ring,
            has_samples: bool,
            due_bytes: usize,
            next: Option<(usize, u64)>,
        }
        let rings = self
            .cpus
            .iter_mut()
            .flat_map(|cpu| [(&mut cpu.tasks, false), (&mut cpu.samples, true)]);
        let mut queues: Vec<Queue> = rings
            .map(|(ring, has_samples)| Queue {
                due_bytes: ring.refresh(),
                ring,
                has_samples,
                next: None,
            })
            .collect();
        for queue in &mut queues {
            if queue.ring.refresh() > queue.ring.size() / 8 * 7 && queue.has_samples {
                self.copy_size.ring_was_nearly_full();
            }
            queue.next = queue.ring.peek(&self.format);
        }
        // With many CPUs most rings are empty, and every record searches the others.
        let (mut queues, mut idle): (Vec<_>, Vec<_>) =
            queues.into_iter().partition(|queue| queue.next.is_some());

        while queues.iter().any(|queue| queue.due_bytes > 0 && queue.next.is_some()) {
            let waiting = queues.iter_mut().filter_map(|queue| Some((queue.next?, queue)));
            let Some(((length, _), queue)) = waiting.min_by_key(|&((_, time_ns), _)| time_ns)
            else {
                break;
            };
            let mut was_slow = false;
            match self.format.parse(queue.ring.record(&self.format, length, &mut self.spare)) {
                Some(Record::Lost(count)) if queue.has_samples => {
                    self.losses.samples += count;
                    self.copy_size.lost(count);
                }
                Some(Record::Throttle) => self.losses.throttles += 1,
                Some(record) => {
                    if let Record::Lost(count) = record {
                        self.losses.task_records += count;
                    }
                    if let Some(walked) = each(&record) {
                        was_slow = walked.met_new_code;
                        self.copy_size.sampled(walked.used_bytes, walked.end == StackEnd::TooDeep);
                    }
                }
                None => self.losses.samples += 1,
            }
            queue.ring.consume(length);
            queue.due_bytes = queue.due_bytes.saturating_sub(length);
            queue.next = queue.ring.peek(&self.format);
            if was_slow {
                for queue in queues.iter_mut().chain(&mut idle) {
                    queue.ring.spill_if_crowded(&self.format);
                }
            }
        }
        self.resize_copies();
    }

    fn resize_copies(&mut self) {
        let old = self.copy_size.level();
        self.copy_size.decide(&self.sizes);
        let new = self.copy_size.level();
        if self.is_sampling && new != old {
            for (old, new) in self.sampling[old].iter().zip(&self.sampling[new]) {
                old.set_enabled(false);
                new.set_enabled(true);
            }
        }
    }

    /// The ring reports a loss only with its next record, so the last ones must be asked for.
    /// Returns the event's count, whether sampled or not.
    pub fn read_totals(&mut self) -> u64 {
        let totals = self.sampling.iter().flatten().map(Event::totals);
        let [count, lost] = totals.fold([0, 0], |sum, one| [sum[0] + one[0], sum[1] + one[1]]);
        self.losses.samples = self.losses.samples.max(lost);
        count
    }
}

/// Halves the rings until they fit in the memory that we may lock.
fn map_rings(features: &Features) -> Result<Vec<Cpu>> {
    let numbers = procfs::present_cpus();
    let page_size = sys::page_size();
    let share =
        sys::config(libc::_SC_PHYS_PAGES) * page_size as u64 / MEMORY_SHARE / numbers.len() as u64;
    let samples = (features.frequency_hz as usize * RING_MS / 1000).next_power_of_two();
    let wanted = match features.copies_stacks() {
        true => (samples << 16).clamp(MIN_SAMPLE_RING_BYTES, MAX_SAMPLE_RING_BYTES),
        false => ADDRESS_RING_BYTES,
    };
    let wakeup_bytes = wanted / 2;
    // Without priority we wait for a CPU, and the program runs on through our slow moments.
    let wanted = if sys::has_priority() { wanted } else { MAX_SAMPLE_RING_BYTES.min(4 * wanted) };
    let mut size = wanted.min(1 << share.max(1).ilog2().min(30)).max(page_size);
    loop {
        let ring = |cpu, size: usize, wakeup_bytes| {
            Ring::map(Event::open(&features.ring_owner(wakeup_bytes), 0, cpu)?, size.max(page_size))
        };
        let cpus = numbers.iter().map(|&number| {
            let number = number as i32;
            // A file must be opened while its process lives, so every task record wakes us.
            let tasks = ring(number, TASK_RING_BYTES.min(size / 2), 1)?;
            Ok(Cpu {
                number,
                tasks,
                samples: ring(number, size, wakeup_bytes.min(size / 2) as u32)?,
            })
        });
        let is_offline = |cpu: &io::Result<Cpu>| {
            cpu.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ENODEV))
        };
        match cpus.filter(|cpu| !is_offline(cpu)).collect::<io::Result<Vec<Cpu>>>() {
            Ok(cpus) if cpus.is_empty() => return Err(Error::new("no CPU accepts perf events")),
            Ok(cpus) => return Ok(cpus),
            Err(error) if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                return Err(Error::new(format!(
                    "cannot set up the kernel's buffers: {}",
                    sys::reason(&error)
                )));
            }
            Err(_) if size > page_size => size /= 2,
            Err(_) => {
                return Err(Error::new(
                    "no locked memory is left for the kernel's buffers; end other profilers, or \
                     raise `ulimit -l` or kernel.perf_event_mlock_kb",
                ));
            }
        }
    }
}
