//! Gets from the options to a recorder whose events are open.

use super::recorder::Recorder;
use crate::linux::child::Child;
use crate::linux::files::LiveSystem;
use crate::linux::machine::{self, Kernel};
use crate::linux::perf::{Features, Sampler, delivery};
use crate::linux::{attach, procfs, sys};
use crate::options::{EventKind, RecordOptions, Target};
use crate::output::Output;
use crate::{Error, Result};
use pocketprof_capture::Capture;
use pocketprof_capture::perf::Record;
use pocketprof_elf::Machine;
use pocketprof_recording::{Event, Setup};
use std::io;

/// `pids` are the running processes to record, if there is no `child`.
pub fn open_events(
    options: &RecordOptions,
    child: Option<&Child>,
    pids: &[u32],
    system: LiveSystem,
    output: Output,
) -> Result<Recorder> {
    sys::take_headroom();
    let kernel = Kernel::running();
    let limit_hz =
        procfs::kernel_setting("perf_event_max_sample_rate").and_then(|hz| hz.try_into().ok());
    let frequency_hz = options.frequency_hz.min(limit_hz.unwrap_or(u32::MAX)).max(1);
    let family = pids.iter().copied().chain(attach::descendants(pids));
    let threads = family.map(|pid| procfs::threads(pid).len()).sum();
    let (event, step_down) = proven_event(kernel.machine, options.event);
    let sampler = Sampler::new(kernel.machine, event, frequency_hz, threads)?;

    let mut capture = Capture::new(kernel.machine, kernel.identity(), system);
    capture.keeps_stacks = options.keep_stacks;
    let mut setup = describe(options, pids, kernel, &sampler);
    setup.notes.extend(step_down);
    let mut recorder = Recorder::new(sampler, capture, setup, output);
    machine::shared_mappings(|mapping| recorder.add(&Record::Mmap(mapping)));
    if let Some(child) = child {
        let added = recorder.sampler.add_command(child.pid(), options.delay.is_zero());
        added.map_err(|error| explain(&error, child.pid()))?;
        // Sampling starts inside `exec`, a moment before the kernel announces it.
        let (pid, name) = (child.pid(), child.program().rsplit('/').next().unwrap_or_default());
        let time_ns = sys::now_ns();
        recorder.add(&Record::Comm {
            pid,
            tid: pid,
            name: name.as_bytes(),
            is_exec: true,
            time_ns,
        });
    }
    for &pid in pids {
        attach_to(&mut recorder, pid)?;
    }
    // The work of `make` or of a server is done by children that are already running.
    let descendants = attach::descendants(pids);
    recorder.drain();
    for pid in descendants {
        if !recorder.capture.has_thread(pid)
            && let Err(error) = attach_to(&mut recorder, pid)
            && procfs::living_thread(pid).is_some()
        {
            recorder.setup.notes.push(format!("A child was left out: {error}."));
        }
    }
    Ok(recorder)
}

/// A counter that misses a CPU would give a believable profile with that CPU's work left out. So it
/// must prove itself on each, or give way to the clock, with a note that says why.
fn proven_event(machine: Machine, event: EventKind) -> (EventKind, Option<String>) {
    let fault = || match Features::probe(machine, event, delivery::frequency_hz()) {
        Ok(features) => delivery::fault(event.name, delivery::on_each_cpu(&features)),
        Err(_) => Some(format!("This machine cannot sample `{}`", event.name)),
    };
    let note = event.is_hardware().then(fault).flatten().map(|fault| {
        format!("{fault}, so the CPU clock was sampled instead: `doctor` shows what works here.")
    });
    (if note.is_some() { EventKind::CPU_CLOCK } else { event }, note)
}

pub fn attach_to(recorder: &mut Recorder, pid: u32) -> Result<()> {
    let mut tried = std::collections::BTreeSet::new();
    let mut is_attached = false;
    // A thread that starts meanwhile inherits events if its parent already has them; then the
    // kernel announces it, and a second set would count it twice.
    loop {
        let mut threads = procfs::threads(pid);
        recorder.drain();
        threads.retain(|&tid| {
            (tried.is_empty() || !recorder.capture.has_thread(tid)) && !tried.contains(&tid)
        });
        if threads.is_empty() {
            break;
        }
        for tid in threads {
            tried.insert(tid);
            match recorder.sampler.add_thread(tid) {
                Ok(()) => is_attached = true,
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                Err(error) => return Err(explain(&error, pid)),
            }
        }
    }
    if !is_attached {
        return Err(Error::new(format!("process {pid} ended before it could be recorded")));
    }
    // Only now: a mapping made from here on is in the rings, and one made before is in `/proc`.
    attach::describe_process(pid, |record| recorder.add(&record));
    Ok(())
}

fn explain(error: &io::Error, pid: u32) -> Error {
    let cause = match error.raw_os_error().unwrap_or(0) {
        libc::EACCES | libc::EPERM => {
            "permission denied; it belongs to another user or is set-uid, so record as root".into()
        }
        libc::EMFILE => "it has more threads than we may open files for; raise `ulimit -n`".into(),
        _ => sys::reason(error),
    };
    Error::new(format!("cannot record process {pid}: {cause}"))
}

fn describe(options: &RecordOptions, pids: &[u32], kernel: Kernel, sampler: &Sampler) -> Setup {
    let features = sampler.features();
    let mut notes = Vec::new();
    if !features.sees_kernel() {
        notes.push(
            "Only user code was recorded, not time in the kernel: record as root, or set \
             kernel.perf_event_paranoid to 1."
                .into(),
        );
    }
    if !features.copies_stacks() {
        notes.push(
            "This kernel cannot copy user stacks, so samples have no callers: that needs \
             CONFIG_HAVE_PERF_USER_STACK_DUMP, which newer kernels have."
                .into(),
        );
    }
    if let Some(bytes) = sampler.reduced_copy_bytes() {
        notes.push(format!(
            "Locked memory is short, so only {} KB of each stack were copied: raise `ulimit -l` or \
             kernel.perf_event_mlock_kb.",
            bytes / 1024
        ));
    }
    if features.frequency_hz < options.frequency_hz {
        notes.push(format!(
            "The rate is {} Hz, the most that kernel.perf_event_max_sample_rate allows.",
            features.frequency_hz
        ));
    }
    let command = match &options.target {
        Target::Command(words) => words.iter().map(|word| word.to_string_lossy().into()).collect(),
        Target::Running(_) => {
            pids.first().map(|&pid| attach::command_line(pid)).unwrap_or_default()
        }
    };
    let (event, frequency_hz) = (features.event, features.frequency_hz);
    Setup {
        machine: Some(kernel.machine),
        page_size: sys::page_size() as u32,
        cpus: sampler.cpu_count() as u32,
        host_name: kernel.host_name,
        kernel_release: kernel.release,
        recorder: concat!("pocketprof ", env!("CARGO_PKG_VERSION")).into(),
        sampler: if features.copies_stacks() { "perf" } else { "perf, addresses only" }.into(),
        command,
        monotonic: features.is_monotonic(),
        events: vec![Event { name: event.name.into(), is_clock: event.is_clock(), frequency_hz }],
        notes,
        ..Setup::default()
    }
}
