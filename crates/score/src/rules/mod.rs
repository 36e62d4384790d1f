//! The static score: the unwinder's rule at every instruction and return address, against CFI.

mod cfi;
mod failures;
mod replay;
mod state;
pub mod table;
mod truth;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pocketprof_elf::{ElfAddr, FileOffset};
use pocketprof_unwind::{FrameInfo, Image, Scratch};

use crate::corpus::Prepared;
use crate::listing::{self, Line};
use crate::{Stripped, Tables, Tally, Verdict};
use cfi::Function;
pub use failures::Failure;
pub use state::Observed;
use state::Target;
pub use truth::Prediction;
use truth::{Question, Truth};

/// One address in this many is also timed with nothing cached.
const TIMED_STRIDE: u64 = 101;

#[derive(Clone, Debug)]
pub struct Options {
    pub tables: Tables,
    /// Ask about one instruction in this many, and one return address in a tenth as many.
    pub stride: u64,
    /// Only the function of this name.
    pub function: Option<String>,
}

#[derive(Clone, Default)]
pub struct Score {
    pub returns: Tally,
    pub tops: Tally,
    /// The part of `returns` and `tops` where the code contradicts CFI.
    pub stale: Tally,
    pub starts: Tally,
    /// Addresses that are not scored, since no witness knows their caller.
    pub undecided: u64,
    /// A sample of the times for one address with nothing cached.
    pub cold_times: Vec<Duration>,
    pub worst_time: Duration,
}

/// What the score takes to be so, for a running program to bear out.
#[derive(Default)]
pub struct Predictions {
    pub top_frames: HashMap<ElfAddr, Prediction>,
    pub return_addresses: HashSet<ElfAddr>,
}

/// A binary with all that the witnesses say about it.
pub struct Witnessed {
    elf: Vec<u8>,
    listing: String,
    target: Target,
    functions: Vec<Function>,
}

impl Witnessed {
    pub fn read(binary: &Prepared) -> Result<Witnessed> {
        let elf = fs::read(&binary.elf)?;
        let machine = pocketprof_elf::Headers::parse(&elf).context("not ELF")?.machine;
        let target = Target::of(machine).with_context(|| format!("cannot score {machine}"))?;
        let functions = cfi::functions(&elf, target.followed)?;
        Ok(Witnessed { listing: fs::read_to_string(&binary.listing)?, elf, target, functions })
    }

    /// Calls `each` with the lines and the questions of every function that `wanted` names.
    fn for_each_function(
        &self,
        stripped: &Stripped,
        wanted: Option<&str>,
        mut each: impl FnMut(&Function, &[Line], Vec<Question>),
    ) {
        let machine = self.target.machine;
        let literal = |address| {
            let offset = stripped.headers.layout.offset(ElfAddr(address))?;
            machine.endian.u32(&self.elf, offset.0 as usize)
        };
        let lines = listing::parse(&self.listing, machine.arch);
        let index = |address| lines.partition_point(|line| line.address < address);
        for function in &self.functions {
            let lines = &lines[index(function.start)..index(function.end)];
            if lines.first().is_some_and(|line| wanted.is_none_or(|name| line.symbol == name)) {
                each(function, lines, truth::questions(function, lines, self.target, &literal));
            }
        }
    }

    pub fn predictions(&self) -> Result<Predictions> {
        let stripped = Stripped::new(&self.elf, Tables::None).context("no loadable segments")?;
        let mut all = Predictions::default();
        self.for_each_function(&stripped, None, |_, _, questions| {
            for Question { address, is_return, truth, .. } in questions {
                let address = ElfAddr(address & !1);
                if is_return {
                    all.return_addresses.insert(address);
                } else if !matches!(truth, Truth::Root | Truth::Gone | Truth::Undecided) {
                    all.top_frames.insert(address, Prediction(truth, self.target));
                }
            }
        });
        Ok(all)
    }

    /// Calls `report` for each function with its lines and the answers that were not right.
    pub fn score(
        &self,
        options: &Options,
        mut report: impl FnMut(&[Line], &[Failure]),
    ) -> Result<Score> {
        let stripped = Stripped::new(&self.elf, options.tables).context("no loadable segments")?;
        let layout = &stripped.headers.layout;
        let mut unwinder = Unwinder::new(&stripped);
        let mut score = Score::default();
        self.for_each_function(
            &stripped,
            options.function.as_deref(),
            |function, lines, questions| {
                let true_start = layout.offset(ElfAddr(function.start));
                let mut failures = Vec::new();
                for question in questions {
                    let Question { address, is_return, ref truth, .. } = question;
                    let stride =
                        if is_return { options.stride.div_ceil(10) } else { options.stride };
                    // A return address may lie just past its segment, so go by the call.
                    let call = lines[question.line].address;
                    let Some(offset) = layout.offset(ElfAddr(call)) else { continue };
                    let offset = FileOffset(offset.0 + (address - call));
                    if !is_picked(address, stride) {
                        continue;
                    }
                    let (info, time) = unwinder.ask(offset, is_return);
                    score.time(&stripped, offset, is_return, time);

                    let start = info.function_start.map(|start| FileOffset(start.0 & !1));
                    score.starts.count(match start {
                        None => Verdict::Unknown,
                        _ if start == true_start => Verdict::Right,
                        _ => Verdict::Wrong,
                    });
                    let Some((verdict, reason)) = truth.judge(info.rule, is_return, self.target)
                    else {
                        score.undecided += 1;
                        continue;
                    };
                    if is_return { &mut score.returns } else { &mut score.tops }.count(verdict);
                    let is_stale = matches!(truth, Truth::StaleCfi(_));
                    if is_stale {
                        score.stale.count(verdict);
                    }
                    if verdict != Verdict::Right || start != true_start || is_stale {
                        let start = start.and_then(|start| layout.address(start));
                        let has_right_start = start == Some(ElfAddr(function.start));
                        let rule = info.rule;
                        failures.push(Failure {
                            question,
                            verdict,
                            reason,
                            rule,
                            start,
                            has_right_start,
                        });
                    }
                }
                report(lines, &failures);
            },
        );
        Ok(score)
    }
}

/// A fixed choice of one address in `stride` that follows no pattern in the code.
fn is_picked(address: u64, stride: u64) -> bool {
    let mut hasher = DefaultHasher::new();
    (address, stride).hash(&mut hasher);
    hasher.finish().is_multiple_of(stride)
}

struct Unwinder<'a> {
    bytes: &'a Vec<u8>,
    image: Image,
    scratch: Scratch,
}

impl Unwinder<'_> {
    fn new(file: &Stripped) -> Unwinder<'_> {
        let image = Image::new(file.headers.clone());
        Unwinder { bytes: &file.bytes, image, scratch: Scratch::default() }
    }

    fn ask(&mut self, offset: FileOffset, is_return: bool) -> (FrameInfo, Duration) {
        let start = Instant::now();
        let info = self.image.frame_at(self.bytes, offset, is_return, &mut self.scratch);
        (info, start.elapsed())
    }
}

impl Score {
    /// Times a sample of addresses cold, and any that was slow enough to be the worst.
    fn time(&mut self, file: &Stripped, offset: FileOffset, is_return: bool, warm: Duration) {
        let is_sampled = is_picked(offset.0, TIMED_STRIDE);
        if is_sampled || warm > self.worst_time {
            // The better of two runs leaves out the times when another process had the CPU.
            let [first, second] = [(); 2].map(|()| Unwinder::new(file).ask(offset, is_return).1);
            self.worst_time = self.worst_time.max(first.min(second));
            self.cold_times.extend(is_sampled.then_some(first.min(second)));
        }
    }

    pub fn add(&mut self, other: &Score) {
        self.returns += other.returns;
        self.tops += other.tops;
        self.stale += other.stale;
        self.starts += other.starts;
        self.undecided += other.undecided;
        self.cold_times.extend(&other.cold_times);
        self.worst_time = self.worst_time.max(other.worst_time);
    }
}
