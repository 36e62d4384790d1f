//! The last resort on x86: frame pointers, believed only as far as the code bears them out.
//!
//! A function that keeps no frame pointer leaves an ancestor's in the register, and following that
//! would skip callers. So each step looks for signs of such a function, and gives up on seeing one.

use crate::code::Code;
use crate::{Abi, Call, Cfa, Frames, Pc, Registers, Rule, Saved, Stack, Step, WalkEnd};
use pocketprof_elf::{Arch, Machine, RuntimeAddr};

/// How far back to look for the start of a function.
const MAX_FUNCTION_BYTES: usize = 16 << 10;
/// A function that touches no stack is short.
const MAX_FRAMELESS_BYTES: u64 = 2048;
/// How much of a frame to search for a skipped return address.
const MAX_SEARCHED_WORDS: usize = 128;
/// The compiler may put a few instructions between saving and setting the frame pointer.
const MAX_PROLOGUE_BYTES: usize = 24;

const PUSH_FP: u8 = 0x55;

fn is_x86(arch: Arch) -> bool {
    matches!(arch, Arch::X86 | Arch::X86_64)
}

/// `mov %rsp,%rbp`.
fn set_fp(machine: Machine) -> &'static [u8] {
    if machine.is_64_bit { b"\x48\x89\xe5" } else { b"\x89\xe5" }
}

/// The rule for `address`, which no table covers. Code before `floor` belongs to other functions.
pub(crate) fn rule(code: Code, address: u64, is_return: bool, floor: u64) -> Rule {
    let machine = code.headers.machine;
    let Some(abi) = Abi::of(machine.arch).filter(|_| is_x86(machine.arch)) else {
        return Rule::Unknown;
    };
    let mut before =
        alloc::vec![0; address.saturating_sub(floor).min(MAX_FUNCTION_BYTES as u64) as usize];
    let before = code.read_before(address, &mut before);
    if !is_return {
        let mut here = [0; 4];
        match code.read(address, &mut here) {
            // A return, or a function's first instruction: `endbr` or the push.
            [0xc3, ..] | [0xf3, 0xc3, ..] | [0xf3, 0x0f, 0x1e, 0xfa | 0xfb] => {
                return Rule::Step(words_above(machine, abi, abi.sp, 0));
            }
            [PUSH_FP, rest @ ..] if rest.starts_with(set_fp(machine)) => {
                return Rule::Step(words_above(machine, abi, abi.sp, 0));
            }
            here if here.starts_with(set_fp(machine)) && before.ends_with(&[PUSH_FP]) => {
                return Rule::Step(words_above(machine, abi, abi.sp, 1));
            }
            _ => {}
        }
    }
    let prologue = (0..before.len()).rev().find_map(|at| {
        before[at..].starts_with(set_fp(machine)).then_some(())?;
        (at.saturating_sub(MAX_PROLOGUE_BYTES)..at).rfind(|&push| before[push] == PUSH_FP)
    });
    Rule::FramePointer { prologue_distance: prologue.map(|at| (before.len() - at) as u16) }
}

/// The return address is `words` (0 or 1) above `register`; the saved frame pointer is below it.
fn words_above(machine: Machine, abi: Abi, register: u8, words: i16) -> Step {
    let word = machine.word_bytes() as i16;
    let fp = if words == 0 { Saved::In(abi.frame[0]) } else { Saved::AtCfa(-2 * word) };
    let second = if register == abi.sp { Saved::In(abi.frame[1]) } else { Saved::Lost };
    Step {
        cfa: Cfa::Register { register, offset: ((words + 1) * word).into() },
        return_address: Saved::AtCfa(-word),
        frame: [fp, second],
    }
}

pub(crate) fn call_before(code: Code, address: u64) -> Call {
    if !is_x86(code.headers.machine.arch) {
        return Call::Indirect;
    }
    let mut bytes = [0; 7];
    let bytes = code.read_before(address, &mut bytes);
    if let [.., 0xe8, a, b, c, d] = *bytes {
        return Call::Direct(i32::from_le_bytes([a, b, c, d]));
    }
    let is_indirect_call = |instruction: &[u8]| {
        let [0xff, modrm, rest @ ..] = instruction else { return false };
        let has_index = modrm >> 6 != 3 && modrm & 7 == 4;
        let base = if has_index { rest.first().unwrap_or(&0) & 7 } else { modrm & 7 };
        let displacement = match modrm >> 6 {
            0 if base == 5 => 4,
            1 => 1,
            2 => 4,
            _ => 0,
        };
        modrm >> 3 & 7 == 2 && rest.len() == usize::from(has_index) + displacement
    };
    if (0..bytes.len()).any(|at| is_indirect_call(&bytes[at..])) {
        Call::Indirect
    } else {
        Call::None
    }
}

pub(crate) struct Frame<'a> {
    pub machine: Machine,
    pub abi: Abi,
    pub pc: Pc,
    pub sp: u64,
    pub stack: Stack<'a>,
}

impl Frame<'_> {
    #[cold]
    pub fn step(
        &self,
        rule: Rule,
        registers: &Registers,
        frames: &mut dyn Frames,
    ) -> Result<Step, WalkEnd> {
        let Frame { machine, abi, pc, sp, stack } = *self;
        if !is_x86(machine.arch) {
            return Err(WalkEnd::NoRule);
        }
        let word = machine.word_bytes();
        let fp = registers.get(abi.frame[0]).filter(|&fp| fp >= sp && fp % word == 0);

        if let Rule::FramePointer { prologue_distance } = rule {
            // A call to between the nearest prologue and here shows a function that has none.
            let reach = prologue_distance.map_or(MAX_FUNCTION_BYTES as u64, |distance| {
                u64::from(distance).saturating_sub(MAX_PROLOGUE_BYTES as u64 / 2)
            });
            let distance_from_callee = |frames: &mut dyn Frames, slot| {
                let address = stack.word(machine, slot)?;
                let Call::Direct(distance) = frames.call_before(RuntimeAddr(address)) else {
                    return None;
                };
                pc.address.0.checked_sub(address.wrapping_add_signed(distance.into()))
            };
            let is_frameless = |distance| distance < reach.min(MAX_FRAMELESS_BYTES);
            if !pc.is_return && distance_from_callee(frames, sp).is_some_and(is_frameless) {
                return Ok(words_above(machine, abi, abi.sp, 0));
            }
            let slots = (sp..fp.unwrap_or(sp)).step_by(word as usize).take(MAX_SEARCHED_WORDS);
            let mut distances = slots.filter_map(|slot| distance_from_callee(frames, slot));
            if prologue_distance.is_none() || distances.any(|distance| distance < reach) {
                return Err(WalkEnd::NoRule);
            }
            // An indirect call to a leaf would look like this, and so would a stale word.
            let top = stack.word(machine, sp).filter(|_| !pc.is_return && fp != Some(sp));
            if top.is_some_and(|top| frames.call_before(RuntimeAddr(top)) == Call::Indirect) {
                return Err(WalkEnd::NoRule);
            }
        }

        let slot = fp.ok_or(WalkEnd::NoRule)?.wrapping_add(word);
        let Some(return_address) = stack.word(machine, slot) else {
            let is_near = slot.wrapping_sub(stack.start) < 2 * stack.bytes.len() as u64;
            return Err(if is_near { WalkEnd::CopyExhausted(slot) } else { WalkEnd::NoRule });
        };
        match frames.call_before(RuntimeAddr(return_address)) {
            Call::None => Err(WalkEnd::NoRule),
            _ => Ok(words_above(machine, abi, abi.frame[0], 1)),
        }
    }
}
