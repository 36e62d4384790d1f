//! Steps through a program, and runs at full speed through code that has been seen enough.
//!
//! QEMU makes some ten thousand steps a second, so the steps go to as many different places as
//! they can, not to where the time is spent.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use pocketprof_elf::Arch;
use pocketprof_unwind::Abi;

use super::extent::Extent;
use super::shadow::{Entered, Shadow};
use super::stub::{Cpu, Stop, Stub};

/// After this many calls of a function, only a call from a new place is stepped into.
const CALLS_PER_FUNCTION: u32 = 3;
/// A function that has been nowhere new for this many steps of its own is left to finish.
const DULL_STEPS: u32 = 600;

/// The outermost functions, down to `main`, would finish only with the program.
const LASTING_FRAMES: usize = 3;
const ARM_HELPERS: u64 = 0xffff_0000;

pub struct Tracer {
    pub stub: Stub,
    pub cpu: Cpu,
    pub shadow: Shadow,
    visited: HashSet<u64>,
    calls: HashMap<u64, u32>,
    call_sites: HashSet<(u64, u64)>,
    dull_steps: u32,
    /// Stepping ends when the stack gets shallower than this.
    least_depth: usize,
}

impl Tracer {
    pub fn new(mut stub: Stub) -> Result<Tracer> {
        let abi = Abi::of(stub.machine.arch).context("no such ABI")?;
        Ok(Tracer {
            cpu: stub.cpu()?,
            shadow: Shadow::new(stub.machine, abi),
            stub,
            visited: HashSet::new(),
            calls: HashMap::new(),
            call_sites: HashSet::new(),
            dull_steps: 0,
            least_depth: 0,
        })
    }

    /// Runs until any thread enters `function`, and follows that call alone. The outer frames are
    /// taken to be two, as they are for a thread's start routine.
    pub fn skip_to(&mut self, function: u64) -> Result<()> {
        anyhow::ensure!(self.stub.run_to(function)? == Stop::Trap, "the function never ran");
        self.cpu = self.stub.cpu()?;
        self.shadow.push(Entered::Unseen, 0, &self.cpu);
        self.shadow.push(Entered::Call, self.shadow.link(&self.cpu), &self.cpu);
        self.least_depth = 2;
        Ok(())
    }

    /// Goes on to another instruction. False at the end.
    pub fn advance(&mut self) -> Result<bool> {
        self.dull_steps = if self.visited.insert(self.cpu.pc) { 0 } else { self.dull_steps + 1 };
        let innermost = self.shadow.callers.last().map(|caller| caller.entered);
        let is_running = match innermost {
            // Stepping `sigreturn` would run an instruction of the interrupted code unseen.
            Some(Entered::Interruption) => self.finish_frame()?,
            Some(Entered::Call) if self.is_dull() || self.is_in_helper() => self.finish_frame()?,
            _ => self.step()?,
        };
        Ok(is_running && self.shadow.callers.len() >= self.least_depth)
    }

    fn is_dull(&self) -> bool {
        self.dull_steps > DULL_STEPS && self.shadow.callers.len() > LASTING_FRAMES
    }

    /// QEMU emulates ARM's kernel helpers whole: there is no code to read or to step through.
    pub fn is_in_helper(&self) -> bool {
        self.stub.machine.arch == Arch::Arm && self.cpu.pc >= ARM_HELPERS
    }

    fn step(&mut self) -> Result<bool> {
        let extent = Extent::of(&self.stub, self.cpu.pc, self.cpu.has_mode_bit);
        let before = self.cpu.clone();
        let stop = loop {
            let stop = self.stub.step()?;
            if stop == Stop::Exit {
                return Ok(false);
            }
            let previous = std::mem::replace(&mut self.cpu, self.stub.cpu()?);
            // No interrupt ever names a delay slot, but QEMU's stub stops there.
            if previous.pc != before.pc || Some(self.cpu.pc) != extent.delay_slot {
                break stop;
            }
        };
        let is_call = self.shadow.follow(extent.end, &self.cpu);
        if let Stop::Signal(signal) = stop {
            return self.enter_handler(signal);
        }
        if is_call {
            let calls = self.calls.entry(self.cpu.pc).or_default();
            *calls += 1;
            let is_new_site = self.call_sites.insert((before.pc, self.cpu.pc));
            if *calls > CALLS_PER_FUNCTION && !is_new_site {
                return self.finish_frame();
            }
        }
        Ok(true)
    }

    fn enter_handler(&mut self, signal: u8) -> Result<bool> {
        let interrupted = self.cpu.clone();
        self.shadow.push(Entered::Interruption, interrupted.pc, &interrupted);
        anyhow::ensure!(self.stub.step_into_handler(signal)? == Stop::Trap, "no handler ran");
        self.cpu = self.stub.cpu()?;
        self.shadow.push(Entered::Handler, self.shadow.link(&self.cpu), &interrupted);
        Ok(true)
    }

    fn finish_frame(&mut self) -> Result<bool> {
        let caller = self.shadow.callers.pop().context("no frame to finish")?;
        self.dull_steps = 0;
        loop {
            if self.stub.run_to(caller.address)? == Stop::Exit {
                return Ok(false);
            }
            self.cpu = self.stub.cpu()?;
            let sp = self.shadow.sp(&self.cpu);
            if sp >= caller.sp {
                // Higher up, a `longjmp` has left the frame, and the true stack is not known.
                return Ok(sp == caller.sp);
            }
            // A deeper call of the same function returned here.
            if self.stub.step()? == Stop::Exit {
                return Ok(false);
            }
        }
    }
}
