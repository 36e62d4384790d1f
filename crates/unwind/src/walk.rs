//! The walk from an interrupted instruction to the start of its thread.

use crate::{Abi, Cfa, Registers, Rule, Saved, Step, frame_pointer, frame_record};
use pocketprof_elf::{Arch, Machine, RuntimeAddr};

/// A copy of the stack from the interrupted stack pointer upward.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Stack<'_> {
    #[inline]
    pub fn word(&self, machine: Machine, address: u64) -> Option<u64> {
        machine.word(self.bytes, usize::try_from(address.wrapping_sub(self.start)).ok()?)
    }
}

/// The address of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pc {
    /// On ARM and MIPS, bit 0 is still set for Thumb and MIPS16 code where that is known.
    pub address: RuntimeAddr,
    /// A return address, as opposed to an interrupted instruction.
    pub is_return: bool,
}

/// What precedes a possible return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Not a call, or not code at all.
    None,
    /// A call whose target the instruction does not tell, or code that cannot be read.
    Indirect,
    /// A call to this many bytes from the return address.
    Direct(i32),
}

/// The process being walked. Its owner caches the rules and collects the frames.
pub trait Frames {
    /// Returns the rule at `pc`, or `None` if that is not in code. Adds `pc` as the next frame
    /// outward if the rule [is that of a frame](Rule::is_frame).
    fn push(&mut self, pc: Pc, sp: u64) -> Option<Rule>;

    fn call_before(&mut self, address: RuntimeAddr) -> Call;

    /// The highest address of mapped code. Pointer authentication signs the bits above it.
    fn highest_address(&self) -> u64 {
        (1 << 48) - 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkEnd {
    Root,
    /// The next word that the walk needs is at this address, past the end of the copy.
    CopyExhausted(u64),
    /// Nothing says where the last frame's caller is.
    NoRule,
    /// The last frame's rule led to something that is not a caller.
    BadCaller,
    /// A signal interrupted code on another stack.
    OtherStack,
}

/// Pushes every frame to `frames`, innermost first. It ends for any input, because the stack
/// pointer must rise with every frame but an interrupted one, and stay within the copy.
#[inline]
pub fn walk(
    machine: Machine,
    mut registers: Registers,
    stack: Stack,
    frames: &mut impl Frames,
) -> WalkEnd {
    let abi = Abi::of(machine.arch);
    let stack_end = stack.start.saturating_add(stack.bytes.len() as u64);
    let address_mask = address_mask(machine, frames);
    let mut sp = stack.start;
    let mut is_return = false;
    loop {
        let pc = Pc { address: RuntimeAddr(registers.pc), is_return };
        let Some(rule) = frames.push(pc, sp) else { return WalkEnd::BadCaller };
        let Some(abi) = abi else { return WalkEnd::NoRule };
        let step = match rule {
            Rule::Step(step) => Ok(step),
            Rule::Root | Rule::BeyondRoot => Err(WalkEnd::Root),
            Rule::Unknown => Err(WalkEnd::NoRule),
            Rule::NotCaller => Err(WalkEnd::BadCaller),
            Rule::FramePointer { .. } | Rule::UncheckedFramePointer => {
                if machine.arch == Arch::Aarch64 {
                    return frame_record::walk(machine, &registers, sp, stack, frames);
                }
                let frame = frame_pointer::Frame { machine, abi, pc, sp, stack };
                frame.step(rule, &registers, frames)
            }
            Rule::Signal(frame) => {
                let Some(interrupted) = frame.restore(machine, sp, &stack) else {
                    return WalkEnd::CopyExhausted(stack_end);
                };
                let handler_sp = sp;
                sp = interrupted.get(abi.sp).unwrap_or(0);
                (registers, is_return) = (interrupted, false);
                if sp <= handler_sp || sp - handler_sp > MAX_SIGNAL_FRAME_BYTES && sp >= stack_end {
                    frames.push(Pc { address: RuntimeAddr(registers.pc), is_return }, sp);
                    return WalkEnd::OtherStack;
                }
                continue;
            }
        };
        let caller_sp = match step.and_then(|step| apply(machine, abi, step, &mut registers, stack))
        {
            Ok(caller_sp) => caller_sp,
            Err(end) => return end,
        };
        // Only a function that has called nothing yet can share its caller's stack pointer.
        if caller_sp < sp || caller_sp == sp && is_return && registers.pc != 0 {
            return WalkEnd::BadCaller;
        }
        if caller_sp > stack_end {
            return WalkEnd::CopyExhausted(stack_end);
        }
        registers.pc &= address_mask;
        // Thread libraries and language runtimes start a stack with a null return address.
        if registers.pc == 0 {
            return WalkEnd::Root;
        }
        (sp, is_return) = (caller_sp, true);
    }
}

/// The bits of a return address that are not its signature.
#[inline]
pub(crate) fn address_mask(machine: Machine, frames: &(impl Frames + ?Sized)) -> u64 {
    match machine.arch {
        Arch::Aarch64 => u64::MAX >> (frames.highest_address() | 1).leading_zeros(),
        _ => u64::MAX,
    }
}

/// With the largest vector registers, a signal frame is about this long.
const MAX_SIGNAL_FRAME_BYTES: u64 = 16 << 10;

/// Turns `registers` into the caller's, and returns its stack pointer.
#[inline(always)]
fn apply(
    machine: Machine,
    abi: Abi,
    step: Step,
    registers: &mut Registers,
    stack: Stack,
) -> Result<u64, WalkEnd> {
    let add =
        |base: u64, offset: i32| base.wrapping_add_signed(offset.into()) & machine.word_mask();
    let register = |number| registers.get(number).ok_or(WalkEnd::NoRule);
    let load = |address: u64| {
        stack.word(machine, address).ok_or(if address < stack.start {
            WalkEnd::BadCaller
        } else {
            WalkEnd::CopyExhausted(address)
        })
    };
    let cfa = match step.cfa {
        Cfa::Register { register: base, offset } => add(register(base)?, offset),
        Cfa::Loaded { register: base, offset, add: extra } => {
            add(load(add(register(base)?, offset.into()))?, extra.into())
        }
    };
    let restore = |saved: Saved, own: Option<u8>| {
        let slot = match saved {
            Saved::In(number) => return register(number),
            Saved::InUnlessStale(number) if registers.are_current => return register(number),
            Saved::AtCfa(offset) => add(cfa, offset.into()),
            Saved::At(base, offset) => add(register(base)?, offset.into()),
            Saved::InUnlessStale(_) | Saved::Lost => return Err(WalkEnd::NoRule),
        };
        match own {
            // In an epilogue, tables still name the slot of a register that was already popped.
            Some(number) if slot < stack.start => register(number),
            _ => load(slot),
        }
    };
    let pc = restore(step.return_address, abi.link)?;
    let frame = [0, 1].map(|index| restore(step.frame[index], Some(abi.frame[index])).ok());

    registers.forget_all();
    registers.pc = pc;
    registers.set(abi.sp, cfa);
    for (number, value) in abi.frame.into_iter().zip(frame) {
        if let Some(value) = value {
            registers.set(number, value);
        }
    }
    Ok(cfa)
}
