//! Moves the sampler's records through capture into chunks, and the chunks to the output.

use crate::Result;
use crate::linux::files::{LiveSystem, read_memory};
use crate::linux::perf::Sampler;
use crate::linux::{attach, sys};
use crate::output::Output;
use crate::text;
use pocketprof_capture::perf::Record;
use pocketprof_capture::{Capture, Walked};
use pocketprof_recording::{Ending, Losses, Setup, Sink, StackEnd, Writer};

const MAX_EPOCH_NS: u64 = 10_000_000_000;
const CHEAP_BYTES_PER_SAMPLE: u64 = 12;
const MAX_COPY_BYTES: u64 = 64 << 10;
const HOLES_PER_CHUNK: u32 = 16;
/// Time that no sample stands for is worth a note from this many periods, and a tenth of all, on.
const NOTABLE_PERIODS: u64 = 20;

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub samples: u64,
    pub cut_stacks: u64,
    ended_threads: u64,
}

pub struct Recorder {
    pub sampler: Sampler,
    pub capture: Capture<LiveSystem>,
    pub setup: Setup,
    pub counts: Counts,
    pub output: Output,
    /// The pids and names of programs that the kernel has taken our events from.
    pub shielded: Vec<(u32, String)>,
    writer: Writer,
    written_losses: Losses,
    epoch_start_ns: u64,
    epoch_start_samples: u64,
    /// The process and address at which a copy last stopped short, and how often we may look there.
    stack_hole: Option<(u32, u64)>,
    hole_budget: u32,
    /// Since records of tasks were lost, a record may be of a process that we know nothing of.
    has_lost_track: bool,
}

impl Recorder {
    pub fn new(
        sampler: Sampler,
        capture: Capture<LiveSystem>,
        setup: Setup,
        output: Output,
    ) -> Recorder {
        Recorder {
            sampler,
            capture,
            setup,
            counts: Counts::default(),
            output,
            shielded: Vec::new(),
            writer: Writer::default(),
            written_losses: Losses::default(),
            epoch_start_ns: sys::now_ns(),
            epoch_start_samples: 0,
            stack_hole: None,
            hole_budget: HOLES_PER_CHUNK,
            has_lost_track: false,
        }
    }

    /// Takes a record that we made up from `/proc`.
    pub fn add(&mut self, record: &Record) {
        self.capture.record(record, 0, &mut self.writer);
    }

    pub fn write_setup(&mut self) -> Result<()> {
        self.writer.setup(&self.setup);
        self.writer.seal();
        self.write_sealed()
    }

    /// Takes all that the kernel has written so far.
    pub fn drain(&mut self) {
        let Recorder {
            sampler, capture, writer, counts, shielded, stack_hole, has_lost_track, ..
        } = self;
        let mut has_forgotten = false;
        sampler.drain(|record| {
            match record {
                // Records are missing, so any process may be running another program by now.
                Record::Lost(_) if !std::mem::replace(&mut has_forgotten, true) => {
                    *has_lost_track = true;
                    for pid in capture.pids().collect::<Vec<u32>>() {
                        capture.forget_process(pid, writer);
                    }
                }
                Record::Sample(sample) if !capture.has_thread(sample.tid) => {
                    describe(sample.pid, capture, writer);
                }
                // These would make a thread known, but without its mappings.
                &(Record::Fork { parent_pid: pid, parent_tid: tid, .. }
                | Record::Comm { pid, tid, is_exec: false, .. })
                    if *has_lost_track && !capture.has_thread(tid) =>
                {
                    describe(pid, capture, writer);
                }
                &Record::Exit { tid, .. } => {
                    counts.ended_threads += 1;
                    shielded.extend(capture.unloaded_program(tid).map(|name| (tid, name.into())));
                }
                _ => {}
            }
            let walked = capture.record(record, 0, writer)?;
            let Walked { pid, end, copy_end, .. } = walked;
            counts.samples += 1;
            counts.cut_stacks += u64::from(end.is_cut());
            if end == StackEnd::NotCopied {
                *stack_hole = Some((pid, copy_end.0));
            }
            Some(walked)
        });
        self.fill_stack_hole();
        if self.capture.is_full() {
            self.new_epoch();
        }
    }

    /// The kernel's copy stops at a page that is not in memory, such as the middle of a large array
    /// that was never written. Reading the page from outside maps it, for all later samples.
    fn fill_stack_hole(&mut self) {
        if let Some((pid, address)) = self.stack_hole.take().filter(|_| self.hole_budget > 0) {
            self.hole_budget -= 1;
            read_memory(pid, address, MAX_COPY_BYTES);
        }
    }

    /// Makes everything so far readable.
    pub fn seal(&mut self) -> Result<()> {
        self.hole_budget = HOLES_PER_CHUNK;
        self.write_names_and_losses(false);
        self.writer.seal();
        if self.epoch_is_due() {
            self.new_epoch();
        }
        self.write_sealed()
    }

    pub fn write_sealed(&mut self) -> Result<()> {
        let sealed = self.writer.output();
        let result = if sealed.is_empty() { Ok(()) } else { self.output.write(sealed) };
        sealed.clear();
        result
    }

    pub fn finish(&mut self, exit_status: Option<u8>) -> Result<Ending> {
        let end_ns = sys::now_ns();
        self.sampler.set_sampling(false);
        self.drain();
        let count = self.sampler.read_totals();
        self.note_brief_threads(count);
        let kernel = &mut self.capture.system.kernel;
        while kernel.is_behind() {
            kernel.step();
        }
        if kernel.is_hidden {
            self.setup.notes.push(
                "Kernel functions have no names, because the kernel hides its addresses: \
                 set kernel.kptr_restrict to 1 or less and record as root."
                    .into(),
            );
        }
        self.write_names_and_losses(true);
        let recorder_cpu_ns = sys::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID);
        let ending = Ending { end_ns, exit_status, recorder_cpu_ns };
        self.writer.ending(&ending);
        self.write_setup()?;
        Ok(ending)
    }

    /// A thread's last, unfinished period has no sample, which adds up where threads are brief.
    fn note_brief_threads(&mut self, clock_ns: u64) {
        let Some(event) = self.setup.events.first().filter(|event| event.is_clock) else { return };
        let period_ns = (1_000_000_000 / u64::from(event.frequency_hz)).max(1);
        let Counts { samples, ended_threads, .. } = self.counts;
        let periods = clock_ns / period_ns;
        let missed = periods.saturating_sub(samples + self.sampler.losses.samples);
        let missed = missed.min(ended_threads);
        if missed >= NOTABLE_PERIODS.max(periods / 10) {
            self.setup.notes.push(format!(
                "Up to {} of {} of CPU time has no samples, as {} ended before their next one: raise -F \
                 to see brief work.",
                text::seconds(missed * period_ns),
                text::seconds(clock_ns),
                text::count(ended_threads, "thread"),
            ));
        }
    }

    fn write_names_and_losses(&mut self, is_last: bool) {
        self.capture
            .system
            .kernel
            .resolve(&mut |module, symbol| self.writer.symbol(module, symbol));
        self.capture.system.jit.resolve(is_last, &mut self.writer);
        if self.sampler.losses != self.written_losses {
            self.written_losses = self.sampler.losses;
            self.writer.losses(&self.written_losses);
        }
    }

    /// Damage to a chunk can cost names until its epoch ends. So no epoch is long; and while that
    /// is cheap, none is longer than all before it, which protects short recordings too.
    fn epoch_is_due(&self) -> bool {
        let samples = self.counts.samples - self.epoch_start_samples;
        let age_ns = sys::now_ns() - self.epoch_start_ns;
        let earlier_ns = self.epoch_start_ns.saturating_sub(self.setup.start_ns);
        let is_cheap = self.writer.epoch_bytes() <= samples * CHEAP_BYTES_PER_SAMPLE;
        samples > 0 && (age_ns >= MAX_EPOCH_NS || is_cheap && age_ns + age_ns / 8 >= earlier_ns)
    }

    fn new_epoch(&mut self) {
        self.capture.new_epoch(&mut self.writer);
        self.writer.setup(&self.setup);
        self.written_losses = Losses::default();
        (self.epoch_start_ns, self.epoch_start_samples) = (sys::now_ns(), self.counts.samples);
    }
}

#[cold]
fn describe(pid: u32, capture: &mut Capture<LiveSystem>, writer: &mut Writer) {
    attach::describe_process(pid, |made| _ = capture.record(&made, 0, writer));
}
