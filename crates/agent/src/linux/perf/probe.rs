//! Finds what this kernel can do by trying it, never by its version number.

use super::event::{Attributes, Event, READ_LOST, flag};
use crate::linux::{procfs, sys};
use crate::options::EventKind;
use crate::{Error, Result};
use pocketprof_capture::perf::{Format, register_mask, sample_type};
use pocketprof_elf::{Endian, Machine};
use std::io;

const SOFTWARE_DUMMY: u64 = 9;

/// The attributes that work here, from which each event's are made.
#[derive(Clone, Debug)]
pub struct Features {
    pub event: EventKind,
    pub frequency_hz: u32,
    sampling: Attributes,
    tracking: Attributes,
}

impl Features {
    pub fn probe(machine: Machine, event: EventKind, frequency_hz: u32) -> Result<Features> {
        let mut sampling = Attributes {
            source: event.source,
            config: event.config,
            sample_type: sample_type::IP | sample_type::TID | sample_type::TIME | sample_type::CPU,
            flags: flag::DISABLED,
            ..Attributes::default()
        };
        if event.is_clock() {
            sampling.period_or_frequency = 1_000_000_000 / u64::from(frequency_hz);
        } else {
            sampling.period_or_frequency = frequency_hz.into();
            sampling.flags |= flag::FREQUENCY;
            sampling.sample_type |= sample_type::PERIOD;
        }

        let user_only = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HYPERVISOR;
        // While one event stays open, opening another does not wait for the scheduler's hooks.
        let _first = Event::open(&sampling, 0, -1)
            .or_else(|first_error| {
                sampling.flags |= user_only;
                // Some PMUs cannot exclude the kernel, which makes the first error the true one.
                let is_unsupported =
                    |error: &io::Error| error.raw_os_error() == Some(libc::EOPNOTSUPP);
                Event::open(&sampling, 0, -1)
                    .map_err(|e| if is_unsupported(&e) { first_error } else { e })
            })
            .map_err(|error| explain(&error, event))?;

        let adopt = |attributes: &mut Attributes, change: &dyn Fn(&mut Attributes)| {
            let mut changed = *attributes;
            change(&mut changed);
            let works = Event::open(&changed, 0, -1).is_ok();
            *attributes = if works { changed } else { *attributes };
            works
        };
        adopt(&mut sampling, &|it| it.flags |= flag::SAMPLE_ID_ALL);
        adopt(&mut sampling, &|it| {
            (it.flags, it.clock) = (it.flags | flag::USE_CLOCK, libc::CLOCK_MONOTONIC)
        });

        let clock = EventKind::CPU_CLOCK;
        let mut tracking = Attributes {
            source: clock.source,
            config: clock.config,
            period_or_frequency: 0,
            ..sampling
        };
        tracking.flags = tracking.flags & !flag::FREQUENCY | user_only;
        adopt(&mut tracking, &|it| it.config = SOFTWARE_DUMMY);
        adopt(&mut tracking, &|it| it.flags |= flag::MMAP2 | flag::COMM_EXEC);

        adopt(&mut sampling, &|it| it.read_format = READ_LOST);
        // The kernel's own user chains follow frame pointers, which gives wrong callers.
        if sampling.flags & flag::EXCLUDE_KERNEL == 0 {
            adopt(&mut sampling, &|it| {
                it.sample_type |= sample_type::CALLCHAIN;
                it.flags |= flag::EXCLUDE_USER_CHAIN;
            });
        }
        adopt(&mut sampling, &|it| {
            it.sample_type |= sample_type::REGS_USER | sample_type::STACK_USER;
            (it.register_mask, it.stack_bytes) = (register_mask(machine.arch), 8);
        });
        Ok(Features { event, frequency_hz, sampling, tracking })
    }

    pub fn sees_kernel(&self) -> bool {
        self.sampling.flags & flag::EXCLUDE_KERNEL == 0
    }

    pub fn copies_stacks(&self) -> bool {
        self.sampling.sample_type & sample_type::STACK_USER != 0
    }

    pub fn is_monotonic(&self) -> bool {
        self.sampling.flags & flag::USE_CLOCK != 0
    }

    /// An event that only owns a ring, and wakes us when that holds `wakeup_bytes`.
    pub fn ring_owner(&self, wakeup_bytes: u32) -> Attributes {
        let flags = self.tracking.flags & !(flag::MMAP2 | flag::COMM_EXEC) | flag::WATERMARK;
        Attributes { flags, wakeup_bytes, ..self.tracking }
    }

    /// An event that reports mappings, names, forks and exits.
    pub fn tracking(&self, more_flags: u64) -> Attributes {
        let flags = self.tracking.flags | flag::INHERIT | flag::MMAP | flag::COMM | flag::TASK;
        Attributes { flags: flags | more_flags, ..self.tracking }
    }

    pub fn sampling(&self, stack_bytes: u32, more_flags: u64) -> Attributes {
        Attributes {
            flags: self.sampling.flags | flag::INHERIT | more_flags,
            stack_bytes,
            ..self.sampling
        }
    }

    pub fn format(&self) -> Format {
        Format {
            endian: Endian::NATIVE,
            sample_type: self.sampling.sample_type,
            register_mask: self.sampling.register_mask,
            sample_id_all: self.sampling.flags & flag::SAMPLE_ID_ALL != 0,
            period: self.sampling.period_or_frequency,
        }
    }
}

fn explain(error: &io::Error, event: EventKind) -> Error {
    let paranoid = procfs::kernel_setting("perf_event_paranoid");
    let name = event.name;
    Error::new(match (error.raw_os_error().unwrap_or(0), paranoid) {
        (libc::EACCES | libc::EPERM, Some(level @ 3..)) => format!(
            "permission denied: kernel.perf_event_paranoid is {level}; \
             record as root, or run `sysctl kernel.perf_event_paranoid=2` as root"
        ),
        (libc::ENOSYS, None) => {
            "this kernel has no perf events; build it with CONFIG_PERF_EVENTS=y".into()
        }
        (libc::EACCES | libc::EPERM | libc::ENOSYS, _) if !event.is_hardware() => {
            "permission denied: a seccomp filter or a security module blocks perf_event_open; \
             in a container, add the capability PERFMON, or record from outside with -p"
                .into()
        }
        _ if event.is_hardware() => format!(
            "this machine cannot sample `{name}` ({}): its kernel has no driver for the counters, \
             or they cannot interrupt; leave out -e to sample the clock",
            sys::reason(error)
        ),
        _ => format!("the kernel refuses to sample `{name}`: {}", sys::reason(error)),
    })
}
