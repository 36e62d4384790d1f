//! The stepping score: our whole walk at each instruction of a run under qemu-user, against the
//! calls that the CPU really made.

mod extent;
pub mod programs;
mod shadow;
mod space;
mod stub;
pub mod table;
mod tracer;
pub mod witness;

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result};
use object::{Object, ObjectSymbol};
use pocketprof_elf::{Arch, Headers};
use pocketprof_unwind::{Registers, Stack, WalkEnd, walk};

use crate::qemu::Launch;
use crate::{Tally, Verdict};
use shadow::Entered;
use space::Space;
use stub::Stub;
use tracer::Tracer;

/// What is copied above the outermost frame that was seen, for those that were not.
const OUTER_STACK_BYTES: u64 = 1024;

#[derive(Clone, Debug, Default)]
pub struct Score {
    /// Right is whole with every frame right; unknown is cut short with every frame right.
    pub stacks: Tally,
    /// The callers that the walks gave.
    pub frames: Tally,
    /// How often each thing went wrong, and where.
    pub failures: HashMap<String, u64>,
}

/// Calls `each` at up to `max_steps` instructions of the run.
fn trace(launch: Launch, max_steps: u64, mut each: impl FnMut(&Tracer, &mut Space)) -> Result<()> {
    let elf = fs::read(&launch.file)?;
    let Headers { machine, layout, .. } = Headers::parse(&elf).context("not ELF")?;
    let mut tracer = Tracer::new(Stub::start(launch.qemu, machine, launch.guest_base)?)?;
    let mut space = Space::default();
    if let Some(name) = launch.start {
        let file = object::File::parse(elf.as_slice())?;
        let function = file.symbol_by_name(name).context("no such function")?.address() & !1;
        let path = launch.file.canonicalize()?;
        let first = tracer.stub.mappings()?.into_iter().find(|mapping| mapping.path == path);
        let base = first.context("the program is not mapped")?.addresses.start;
        tracer.skip_to(base + function - layout.base().0)?;
    }
    for _ in 0..max_steps {
        let callers = tracer.shadow.callers.iter().filter(|c| c.entered != Entered::Unseen);
        for address in callers.map(|caller| caller.address).chain([tracer.cpu.pc]) {
            space.cover(&tracer.stub, address)?;
        }
        if !tracer.shadow.is_between_stacks && !tracer.is_in_helper() {
            each(&tracer, &mut space);
        }
        if !tracer.advance()? {
            break;
        }
    }
    Ok(())
}

pub fn score(launch: Launch, max_steps: u64) -> Result<Score> {
    let mut score = Score::default();
    trace(launch, max_steps, |tracer, space| {
        let end = walk_here(tracer, space);
        score.compare(tracer, space, end);
    })?;
    Ok(score)
}

/// Walks with what a perf sample would hold.
fn walk_here(tracer: &Tracer, space: &mut Space) -> WalkEnd {
    let Tracer { stub, cpu, shadow, .. } = tracer;
    let mut registers = Registers::default();
    registers.are_current = true;
    registers.pc = cpu.pc | u64::from(cpu.has_mode_bit && stub.machine.arch == Arch::Mips);
    cpu.general.iter().zip(0..).for_each(|(&value, number)| registers.set(number, value));
    let start = shadow.sp(cpu);
    let outermost = shadow.callers.first().map_or(start, |caller| caller.sp.max(start));
    let bytes = stub.read(start, outermost - start + OUTER_STACK_BYTES);
    space.walked.clear();
    walk(stub.machine, registers, Stack { start, bytes: &bytes }, space)
}

impl Score {
    fn compare(&mut self, tracer: &Tracer, space: &Space, end: WalkEnd) {
        let truth = &tracer.shadow.callers;
        let true_caller = |depth: usize| truth.iter().rev().nth(depth);
        let mut first_wrong = None;
        for (depth, (pc, _)) in space.walked.iter().skip(1).enumerate() {
            let is_right = true_caller(depth).is_some_and(|caller| {
                caller.entered == Entered::Unseen || caller.address == pc.address.0 & !1
            });
            self.frames.count(if is_right { Verdict::Right } else { Verdict::Wrong });
            first_wrong = first_wrong.or((!is_right).then_some(depth));
        }
        let last = space.walked.len().saturating_sub(1);
        let (verdict, depth, what) = match (first_wrong, end) {
            (None, WalkEnd::Root) if last == truth.len() => {
                return self.stacks.count(Verdict::Right);
            }
            (None, WalkEnd::Root) => {
                let right = true_caller(last).map_or("none".into(), |c| space.describe(c.address));
                (Verdict::Wrong, last, format!("a root in place of {right}"))
            }
            (None, WalkEnd::CopyExhausted(_)) => {
                (Verdict::Unknown, last, "cut past the stack".into())
            }
            (None, end) => (Verdict::Unknown, last, format!("cut by {end:?}")),
            (Some(depth), _) => {
                let ours = space.describe(space.walked[depth + 1].0.address.0);
                let right = true_caller(depth).map_or("none".into(), |c| space.describe(c.address));
                (Verdict::Wrong, depth, format!("caller {ours} in place of {right}"))
            }
        };
        self.stacks.count(verdict);
        let place = space.walked.get(depth).map_or(String::new(), |(pc, rule)| {
            let frame = if pc.is_return { "return" } else { "top" };
            format!("{frame} {}, ours {rule:?}", space.describe(pc.address.0))
        });
        *self.failures.entry(format!("{what} at {place}")).or_default() += 1;
    }
}
