//! `record`, from start to end.

mod recorder;
mod shielded;
mod start;

use super::child::Child;
use super::files::{HitFile, LiveSystem};
use super::signals::{Signals, Stop};
use super::{attach, procfs, sys};
use crate::options::{DEFAULT_FILE, RecordOptions, Target};
use crate::output::Output;
use crate::status::StatusLine;
use crate::text::{self, count, say};
use crate::{Error, Result};
use recorder::Recorder;
use shielded::Shielded;

const SECOND_NS: u64 = 1_000_000_000;
const TICK_NS: u64 = SECOND_NS / 4;
/// Children that outlive the command are recorded until they have been idle this long.
const IDLE_CHILDREN_NS: u64 = SECOND_NS;
/// A signal sent to our whole group ends the command within this time, and is then not sent twice.
const FORWARD_AFTER_NS: u64 = SECOND_NS / 5;

/// A recording that has ended. Its command may still be running.
pub struct Recorded {
    pub hit_files: Vec<HitFile>,
    child: Option<Child>,
    signals: Signals,
    stop: Option<Stop>,
    failed: bool,
    quiet: bool,
}

/// What the caller, and not the user, decides.
#[derive(Default)]
pub struct Wiring {
    /// Fill [`Recorded::hit_files`].
    pub keeps_files: bool,
    /// Write here; the options' output is then only its name.
    pub output: Option<Box<dyn std::io::Write>>,
    /// Shows the live status, in place of this process's terminal.
    pub status: Option<StatusLine>,
}

/// Records until the processes end, the time is up or a signal asks us to stop.
pub fn record(options: &RecordOptions, wiring: Wiring) -> Result<Recorded> {
    let (mut child, pids) = match &options.target {
        // The recording has standard output to itself.
        Target::Command(command) => {
            let child = Child::fork(command, [0, if options.streams() { 2 } else { 1 }, 2]);
            (
                Some(child.map_err(|e| {
                    Error::new(format!("cannot start the command: {}", sys::reason(&e)))
                })?),
                Vec::new(),
            )
        }
        Target::Running(selectors) => (None, attach::find_processes(selectors, options)?),
    };
    let output = match wiring.output {
        Some(stream) => Output::stream(&options.output.to_string_lossy(), stream),
        None => Output::create(&options.output)?,
    };
    // Only now: opening a FIFO waits for its reader, and Ctrl-C must end that.
    let signals = Signals::install().map_err(|error| Error::new(sys::reason(&error)))?;
    let mut system = LiveSystem::default();
    system.hit = wiring.keeps_files.then(Default::default);
    let mut recorder = start::open_events(options, child.as_ref(), &pids, system, output)?;
    if !options.quiet {
        recorder.setup.notes.iter().for_each(|note| say(note));
    }

    let said_notes = recorder.setup.notes.len();

    let delay_ns = options.delay.as_nanos() as u64;
    recorder.setup.start_ns = sys::now_ns().saturating_add(delay_ns);
    recorder.setup.start_unix_ns = sys::clock_ns(libc::CLOCK_REALTIME).saturating_add(delay_ns);
    if let Some(child) = &mut child {
        child.release()?;
    }
    let status = wiring.status.unwrap_or_else(|| StatusLine::new(options.quiet));
    let mut session = Session { options, recorder, child, pids, signals, status, stop: None };
    let result = session.run();
    session.status.clear();

    let Session { mut recorder, mut child, signals, stop, .. } = session;
    let result = result.and_then(|()| recorder.finish(child.as_mut().and_then(Child::status)));
    match &result {
        Err(error) => say(&error.message),
        Ok(_) if options.quiet => {}
        Ok(ending) => {
            recorder.setup.notes[said_notes..].iter().for_each(|note| say(note));
            say(&summary(options, &recorder, ending.end_ns));
        }
    }
    let hit_files = recorder.capture.system.hit.take().unwrap_or_default().into_values().collect();
    Ok(Recorded { hit_files, child, signals, stop, failed: result.is_err(), quiet: options.quiet })
}

struct Session<'a> {
    options: &'a RecordOptions,
    recorder: Recorder,
    child: Option<Child>,
    pids: Vec<u32>,
    signals: Signals,
    status: StatusLine,
    stop: Option<Stop>,
}

impl Session<'_> {
    fn run(&mut self) -> Result<()> {
        self.recorder.output.commit()?;
        self.recorder.write_setup()?;
        let start_ns = self.recorder.setup.start_ns;
        let duration_ns = self.options.duration.map_or(u64::MAX, |time| time.as_nanos() as u64);
        let end_ns = start_ns.saturating_add(duration_ns);
        let mut starts_later = self.child.is_none() || !self.options.delay.is_zero();
        let fds: Vec<_> = self.recorder.sampler.fds().chain([self.signals.fd()]).collect();

        let (mut ticks, mut next_tick_ns) = (0u64, sys::now_ns() + TICK_NS);
        let mut orphans: Option<Orphans> = None;
        let mut shielded = Shielded::default();
        loop {
            let now_ns = sys::now_ns();
            if starts_later && now_ns >= start_ns {
                self.recorder.sampler.set_sampling(true);
                starts_later = false;
            }
            let names_ns = self.recorder.capture.system.kernel.catch_up(now_ns);
            let wake_ns =
                next_tick_ns.min(names_ns).min(if starts_later { start_ns } else { end_ns });
            sys::wait_readable(&fds, wake_ns.saturating_sub(now_ns));
            let was_signalled = self.signals.arrived();
            if was_signalled {
                self.stop = self.signals.take();
            }
            self.recorder.drain();
            shielded.follow(&mut self.recorder);
            self.recorder.write_sealed()?;

            let now_ns = sys::now_ns();
            if self.stop.is_some() || now_ns >= end_ns {
                return Ok(());
            }
            let is_tick = now_ns >= next_tick_ns;
            if is_tick {
                (ticks, next_tick_ns) = (ticks + 1, now_ns + TICK_NS);
                // Short recordings get more chunks, so that a cut one still holds something.
                if ticks < 4 || ticks % 4 == 0 {
                    self.recorder.seal()?;
                }
                self.status.show(|| progress(&self.recorder, now_ns));
            }
            let sees_none = self.recorder.capture.pids().next().is_none();
            if (is_tick || was_signalled || sees_none) && self.has_ended(&mut orphans, now_ns) {
                return Ok(());
            }
        }
    }

    /// A daemon's real work is done by children that outlive the command, so those are followed
    /// while they are busy; or until the time is up, if the user gave one.
    fn has_ended(&mut self, orphans: &mut Option<Orphans>, now_ns: u64) -> bool {
        let is_living = |&pid: &u32| procfs::living_thread(pid).is_some();
        self.pids.retain(is_living);
        if !self.pids.is_empty()
            || self.child.as_mut().is_some_and(|child| child.status().is_none())
        {
            return false;
        }
        // A process that has ended has reported all its forks.
        let mut living = 0;
        for _ in 0..2 {
            self.recorder.drain();
            living = living.max(self.recorder.capture.pids().filter(is_living).count());
        }
        if living == 0 {
            return true;
        }
        let samples = self.recorder.counts.samples;
        let orphans = orphans.get_or_insert(Orphans { samples, busy_ns: now_ns, since_ns: now_ns });
        if orphans.samples != samples {
            (orphans.samples, orphans.busy_ns) = (samples, now_ns);
        }
        if now_ns.saturating_sub(orphans.since_ns) > IDLE_CHILDREN_NS + TICK_NS
            && !self.options.quiet
        {
            orphans.since_ns = u64::MAX;
            self.status.clear();
            say(&format!(
                "still recording {} left behind; Ctrl-C stops",
                count(living as u64, "process")
            ));
        }
        self.options.duration.is_none() && now_ns - orphans.busy_ns >= IDLE_CHILDREN_NS
    }
}

/// Children that outlive what the user named.
struct Orphans {
    samples: u64,
    /// When `samples` last grew.
    busy_ns: u64,
    /// When they were left behind, until the user has been told.
    since_ns: u64,
}

fn progress(recorder: &Recorder, now_ns: u64) -> String {
    let Some(elapsed_ns) = now_ns.checked_sub(recorder.setup.start_ns) else {
        return format!(
            " recording starts in {} ",
            text::seconds(recorder.setup.start_ns - now_ns)
        );
    };
    let (samples, lost) =
        (count(recorder.counts.samples, "sample"), recorder.sampler.losses.samples);
    format!(" recording: {}, {samples}, {lost} lost ", text::seconds(elapsed_ns))
}

fn summary(options: &RecordOptions, recorder: &Recorder, end_ns: u64) -> String {
    let (counts, lost) = (recorder.counts, recorder.sampler.losses.samples);
    let elapsed = text::seconds(end_ns.saturating_sub(recorder.setup.start_ns));
    let mut line = format!("{} in {elapsed}, {lost} lost", count(counts.samples, "sample"));
    // A note or a loss may be the cause.
    if counts.samples + lost == 0 && recorder.setup.notes.is_empty() {
        line += " (the program ran only briefly, or slept)";
    } else if counts.cut_stacks * 100 > counts.samples {
        line += &format!(
            ", {}% of stacks cut",
            text::tenths(counts.cut_stacks * 1000 / counts.samples)
        );
    }
    line += &format!("; wrote {}", text::bytes(recorder.output.written_bytes));
    let path = options.output.to_string_lossy();
    match &*path {
        "-" => line,
        DEFAULT_FILE => format!("{line} to {path}. Next: pocketprof report"),
        _ => format!("{line}. Next: pocketprof report {}", text::shell_word(&path)),
    }
}

impl Recorded {
    /// Waits for the command, and returns the status to exit with.
    ///
    /// We never end the command ourselves. But a signal sent to us alone would have reached it had
    /// we not stood between, so that is passed on.
    pub fn finish(mut self) -> u8 {
        let Some(mut child) = self.child else { return self.failed.into() };
        let (mut stop, mut is_silent) = (self.stop, !self.quiet);
        loop {
            if let Some(status) = child.status() {
                return if status == 0 { self.failed.into() } else { status };
            }
            sys::wait_readable(&[self.signals.fd()], FORWARD_AFTER_NS);
            let next = self.signals.take();
            match stop.filter(|stop| stop.from_process) {
                Some(stop) => child.signal(stop.signal),
                None if child.status().is_none() && std::mem::take(&mut is_silent) => {
                    say(&format!("waiting for `{}` (pid {}) to end", child.program(), child.pid()));
                }
                None => {}
            }
            stop = next;
        }
    }
}
