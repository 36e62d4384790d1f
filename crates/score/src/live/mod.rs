//! The live score: the agent, and Debian's perf, on emulated boards with stock programs.

mod calls;
mod jobs;
mod samples;
pub mod table;

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use pocketprof_lab::process::Run;
use pocketprof_lab::{Board, Job as Boot};

use crate::qemu::{self, Launch};
use crate::{Isa, Tally, Verdict};
use calls::{Calls, Frame};
pub use jobs::{JOBS, Job};
use samples::Sample;

pub const ISAS: [Isa; 4] = [Isa::Arm, Isa::Thumb2, Isa::Mipsel, Isa::Riscv64];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Pocketprof,
    Perf,
}

#[derive(Clone, Debug, Default)]
pub struct Score {
    /// Right reaches the outermost frame with no wrong caller; unknown stops short of it.
    pub stacks: Tally,
    /// Unknown is a caller of code that the witness never saw run, such as the vDSO.
    pub callers: Tally,
    /// Samples in `exec` and `exit`, when there is no stack to find.
    pub kernel_only: u64,
    /// A control: the verdicts on the same stacks with one caller left out, which should be wrong.
    pub skipping: Tally,
    pub failures: HashMap<String, u64>,
}

pub fn score(isa: Isa, job: Job, tool: Tool) -> Result<Score> {
    let root = qemu::root(isa, job.package)?;
    let program = qemu::find_program(&root, job.name)?;
    let launch = Launch::new(isa, &root, program.clone(), job.args)?;
    let calls = Calls::observe(&format!("{isa}-{}", job.name), launch)?;
    let on_board = Path::new("/").join(program.strip_prefix(&root)?);
    let mut score = Score::default();
    for sample in record(isa, job, tool, &root, &on_board)? {
        score.count(&sample, &calls);
    }
    Ok(score)
}

fn record(isa: Isa, job: Job, tool: Tool, root: &Path, program: &Path) -> Result<Vec<Sample>> {
    let board = match isa {
        Isa::Arm | Isa::Thumb2 => Board::ARMV7,
        Isa::Mipsel => Board::MIPSEL,
        _ => Board::RISCV64,
    };
    let mut boot = Boot::new(board)?;
    boot.limit = Duration::from_secs(400);
    boot.root.add_packages(root)?;
    boot.root.copy(qemu::inputs()?, "/job")?;
    let args = job.args.iter().map(|arg| format!(" '{}'", arg.replace('\'', r"'\''")));
    let command = format!("{}{} >/dev/null", program.display(), args.collect::<String>());
    let setting = qemu::REPEATABLE;
    if tool == Tool::Pocketprof {
        boot.root.add_agent(board.arch)?;
        let outcome =
            boot.run_ok(&format!("{setting} pocketprof-agent record -o /out/data -- {command}"))?;
        let profile = pocketprof_formats::read(File::open(outcome.out().join("data"))?)?;
        Ok(samples::of_profile(&profile))
    } else {
        let debian = isa.debian().context("no Debian port")?;
        boot.root.add_packages(&debian.unpack_with_libraries(&["linux-perf"])?)?;
        // Trixie's perf prints run-time addresses where bookworm's prints file offsets.
        let place = if isa == Isa::Riscv64 { "dso,dsoff" } else { "dso" };
        // The board's memory has no room for all that perf's packages bring.
        let clutter = "rm -rf usr/share usr/libexec usr/bin/perl5* usr/bin/trace \
            usr/lib/python3* usr/lib/*/perl usr/lib/*/perl-base/unicore usr/lib/*/gconv";
        Command::new("sh").args(["-c", clutter]).current_dir(boot.root.path()).run()?;
        let outcome = boot.run_ok(&format!(
            "mount -t tmpfs tmpfs /tmp
             {setting} perf record -q -N -o /tmp/data -e cpu-clock -F 200 --call-graph dwarf -- {command}
             perf script -i /tmp/data --no-inline -F tid,ip,{place} >/out/script"
        ))?;
        Ok(samples::of_perf_script(&std::fs::read_to_string(outcome.out().join("script"))?))
    }
}

impl Score {
    fn count(&mut self, sample: &Sample, calls: &Calls) {
        let Sample::User { frames, end } = sample else {
            self.kernel_only += 1;
            return;
        };
        // A return address may lie past its call's block, so look up the call.
        let running = |depth: usize| {
            let Frame { file, offset } = &frames[depth];
            Frame { file: file.clone(), offset: offset.saturating_sub((depth > 0).into()) }
        };
        let describe = |frame: &Frame| format!("{}:{:x}", frame.file, frame.offset);
        let mut failure = None;
        for (depth, caller) in frames.iter().skip(1).enumerate() {
            let judge = |caller| match calls.confirms(&running(depth), Some(caller)) {
                Some(true) => Verdict::Right,
                Some(false) => Verdict::Wrong,
                None => Verdict::Unknown,
            };
            if let Some(next) = frames.get(depth + 2).filter(|next| *next != caller) {
                self.skipping.count(judge(next));
            }
            let verdict = judge(caller);
            self.callers.count(verdict);
            if verdict == Verdict::Wrong && failure.is_none() {
                let [callee, caller] = [&frames[depth], caller].map(describe);
                failure = Some((verdict, format!("{callee} never ran under {caller}")));
            }
        }
        let outermost = frames.len().checked_sub(1).map(running);
        if failure.is_none() && outermost.and_then(|at| calls.confirms(&at, None)) != Some(true) {
            let place = frames.last().map_or("no frame".into(), describe);
            failure = Some((Verdict::Unknown, format!("{end} at {place}, {} deep", frames.len())));
        }
        self.stacks.count(failure.as_ref().map_or(Verdict::Right, |failure| failure.0));
        if let Some((_, text)) = failure {
            *self.failures.entry(text).or_default() += 1;
        }
    }
}
