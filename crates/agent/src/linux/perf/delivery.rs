//! Whether an event really gives samples on each CPU. Many open without complaint and stay silent:
//! their interrupt is not wired, or reaches one core only.

use super::event::Event;
use super::probe::Features;
use super::ring::Ring;
use crate::linux::{procfs, sys};
use crate::options::EventKind;
use pocketprof_capture::perf::Record;
use std::hint::black_box;
use std::io;

/// A counter's first overflow is set up differently from all later ones.
const WANTED_SAMPLES: u32 = 3;
/// A working event gives fifty samples in this much CPU time.
const SPIN_NS: u64 = 50_000_000;
/// A clock with no precise timers fires only with the tick, which can be as slow as 100 Hz.
const CLOCK_SPIN_NS: u64 = 200_000_000;
/// Under a hypervisor, CPU time can pass while we do not run.
const MIN_ROUNDS: u32 = 50;
const COPY_BYTES: u32 = 64;
/// Enough to miss in the first cache, whatever its size.
const SCRATCH_BYTES: usize = 1 << 20;

/// The rate at which to probe the features that [`on_each_cpu`] is given.
pub fn frequency_hz() -> u32 {
    let limit_hz = procfs::kernel_setting("perf_event_max_sample_rate").unwrap_or(i64::MAX);
    limit_hz.clamp(1, 1000) as u32
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delivery {
    /// With the user's registers and stack.
    Stacks,
    Addresses,
    Silent,
    /// The kernel does not open the event on this CPU.
    Refused,
    /// No locked memory is left for a ring.
    NoRoom,
    /// The CPU is off line, or closed to this process.
    Unreachable,
}

impl Delivery {
    pub fn delivers(self) -> bool {
        matches!(self, Delivery::Stacks | Delivery::Addresses)
    }
}

/// Samples a short spin of this thread on one CPU after another, as the iterator advances.
pub fn on_each_cpu(features: &Features) -> impl Iterator<Item = (u32, Delivery)> {
    let home = Affinity::save();
    let cpus = procfs::present_cpus();
    cpus.clone().into_iter().map(move |cpu| {
        let _restored_with_the_iterator = &home;
        let delivery = match pin(cpu).then(|| sample(features, cpu, &cpus)) {
            None => Delivery::Unreachable,
            Some(delivery) => delivery.unwrap_or(Delivery::Refused),
        };
        (cpu, delivery)
    })
}

/// Why a recording of this event would miss some or all of the work.
pub fn fault(name: &str, mut cpus: impl Iterator<Item = (u32, Delivery)>) -> Option<String> {
    cpus.find_map(|(cpu, delivery)| match delivery {
        Delivery::Silent => Some(format!("`{name}` opens but gives no samples on CPU {cpu}")),
        Delivery::Refused => Some(format!("CPU {cpu} cannot sample `{name}`")),
        _ => None,
    })
}

fn sample(features: &Features, cpu: u32, cpus: &[u32]) -> io::Result<Delivery> {
    let owner = Event::open(&features.ring_owner(u32::MAX), 0, cpu as i32)?;
    let Ok(mut ring) = Ring::map(owner, sys::page_size()) else { return Ok(Delivery::NoRoom) };
    let event = Event::open(&features.sampling(COPY_BYTES, 0), 0, cpu as i32)?;
    event.write_to(std::os::fd::AsRawFd::as_raw_fd(&ring))?;
    event.set_enabled(true);

    let cpu_time_ns = || sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID);
    let end_ns = cpu_time_ns() + if features.event.is_clock() { CLOCK_SPIN_NS } else { SPIN_NS };
    let (format, mut spare, mut scratch) = (features.format(), Vec::new(), vec![0; SCRATCH_BYTES]);
    let (mut samples, mut has_stacks, mut rounds) = (0, false, 0);
    while samples < WANTED_SAMPLES && (rounds < MIN_ROUNDS || cpu_time_ns() < end_ns) {
        rounds += 1;
        if provoke(features.event, cpu, cpus, &mut scratch) == Cost::Sleep && rounds > MIN_ROUNDS {
            break;
        }
        ring.refresh();
        while let Some((length, _)) = ring.peek(&format) {
            if let Some(Record::Sample(sample)) =
                format.parse(ring.record(&format, length, &mut spare))
            {
                samples += 1;
                has_stacks |= sample.user.is_some_and(|user| !user.bytes.is_empty());
            }
            ring.consume(length);
        }
    }
    // Rare events may manage no more than one, but cycles and instructions never pause.
    let is_steady = matches!(features.event.name, "cycles" | "instructions");
    Ok(match samples >= if is_steady { WANTED_SAMPLES } else { 1 } {
        false => Delivery::Silent,
        true if has_stacks => Delivery::Stacks,
        true => Delivery::Addresses,
    })
}

#[derive(PartialEq)]
enum Cost {
    Work,
    /// CPU time hardly passes.
    Sleep,
}

/// Makes the event happen, for well under a millisecond.
fn provoke(event: EventKind, cpu: u32, cpus: &[u32], scratch: &mut [u8]) -> Cost {
    match event.name {
        "context-switches" => std::thread::sleep(std::time::Duration::from_micros(200)),
        "cpu-migrations" => _ = cpus.iter().any(|&other| other != cpu && pin(other)) && pin(cpu),
        "page-faults" => touch_new_page(),
        _ => {
            let mut state = sys::now_ns() as u32 | 1;
            for _ in 0..2000 {
                state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                // Neither the branch nor the address can be predicted.
                if state >> 31 == 0 {
                    black_box(&mut *scratch)[(state >> 8) as usize % SCRATCH_BYTES] ^= 1;
                }
            }
            return Cost::Work;
        }
    }
    Cost::Sleep
}

fn touch_new_page() {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: the page is new, ours alone and writable, and is not used once it is unmapped.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, access, kind, -1, 0);
        if page != libc::MAP_FAILED {
            page.cast::<u8>().write_volatile(1);
            libc::munmap(page, 1);
        }
    }
}

/// The CPUs that this thread may run on, which it gets back when this is dropped.
struct Affinity(libc::cpu_set_t);

impl Affinity {
    fn save() -> Affinity {
        // SAFETY: all zeros are an empty set, and the call writes no more than the given size.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set);
            Affinity(set)
        }
    }
}

impl Drop for Affinity {
    fn drop(&mut self) {
        run_on(&self.0);
    }
}

fn run_on(set: &libc::cpu_set_t) -> bool {
    // SAFETY: the call reads one set, of the given size.
    unsafe { libc::sched_setaffinity(0, size_of_val(set), set) == 0 }
}

fn pin(cpu: u32) -> bool {
    // SAFETY: all zeros are an empty set, and the CPU's bit is checked to be inside it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        if (cpu as usize) < 8 * size_of_val(&set) {
            libc::CPU_SET(cpu as usize, &mut set);
        }
        run_on(&set)
    }
}

#[cfg(test)]
mod tests {
    use super::Delivery::*;
    use super::*;

    #[test]
    fn one_silent_or_refusing_cpu_is_a_fault_and_an_offline_one_is_not() {
        let fault = |cpus: &[Delivery]| fault("cycles", (0..).zip(cpus.iter().copied()));
        assert_eq!(fault(&[Stacks, Unreachable, Stacks]), None);
        // An i.MX6, whose cores share one interrupt; and big.LITTLE with a driver for one cluster.
        assert!(fault(&[Stacks, Silent]).unwrap().ends_with("no samples on CPU 1"));
        assert!(fault(&[Stacks, Stacks, Refused]).unwrap().starts_with("CPU 2 cannot"));
    }
}
