//! The true call stack, kept by watching calls and returns as the CPU makes them.

use pocketprof_elf::{Arch, Machine};
use pocketprof_unwind::Abi;

use super::stub::Cpu;

/// MIPS's lazy-binding stubs keep their caller's return address here, and never get control back.
const MIPS_T7: usize = 15;
/// It holds the callee's address in a call between position-independent functions.
const MIPS_T9: usize = 25;
/// MIPS code finds its own address and a few words of data by calling over them.
const MAX_SKIPPED_BYTES: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entered {
    Call,
    /// The kernel's call of a signal handler, whose stack pointer was not seen.
    Handler,
    /// A signal, at an instruction that has not run yet.
    Interruption,
    /// Before the stepping began, so any one frame fits.
    Unseen,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub entered: Entered,
    /// Where it will go on, without the mode bit.
    pub address: u64,
    /// Its stack pointer then.
    pub sp: u64,
    /// Its frame registers then.
    pub frame: [u64; 2],
}

pub struct Shadow {
    machine: Machine,
    abi: Abi,
    /// Outermost first.
    pub callers: Vec<Caller>,
    /// A `longjmp` or a `throw` has moved the stack pointer but not yet jumped: no stack is true.
    pub is_between_stacks: bool,
}

impl Shadow {
    pub fn new(machine: Machine, abi: Abi) -> Shadow {
        Shadow { machine, abi, callers: Vec::new(), is_between_stacks: false }
    }

    pub fn sp(&self, cpu: &Cpu) -> u64 {
        cpu.general[usize::from(self.abi.sp)]
    }

    pub fn link(&self, cpu: &Cpu) -> u64 {
        self.abi.link.map_or(0, |link| cpu.general[usize::from(link)] & !1)
    }

    pub fn push(&mut self, entered: Entered, address: u64, cpu: &Cpu) {
        let frame = self.abi.frame.map(|register| cpu.general[usize::from(register)]);
        self.callers.push(Caller { entered, address, sp: self.sp(cpu), frame });
    }

    /// Follows one step, of an instruction that is followed by `next`. True if it was a call.
    pub fn follow(&mut self, next: u64, after: &Cpu) -> bool {
        let (sp, link) = (self.sp(after), self.link(after));
        let has_jumped = after.pc != next;
        let top = self.callers.last();

        let is_back = |top: &Caller| match top.entered {
            // Thumb-1's switch helpers return to an arm of the switch.
            Entered::Call => {
                sp == top.sp && (after.pc == top.address || has_jumped && after.pc == link)
            }
            _ => after.pc == top.address,
        };
        if top.is_some_and(is_back) {
            self.callers.pop();
        } else if link == next && self.is_call(next, after) {
            self.push(Entered::Call, link, after);
            return true;
        } else if self.is_between_stacks || top.is_some_and(|top| sp > top.sp) {
            self.callers.retain(|caller| caller.sp > sp);
            self.is_between_stacks = !has_jumped;
        }
        false
    }

    /// Whether a step that left `next` in the link register began a frame.
    fn is_call(&self, next: u64, after: &Cpu) -> bool {
        if self.machine.arch != Arch::Mips {
            return after.pc != next;
        }
        let top = self.callers.last();
        let is_stub =
            |top: &Caller| top.sp == self.sp(after) && top.address == after.general[MIPS_T7] & !1;
        let is_far = after.pc.wrapping_sub(next) > MAX_SKIPPED_BYTES;
        (is_far || after.pc == after.general[MIPS_T9] & !1) && !top.is_some_and(is_stub)
    }
}
