//! ARM's own unwind tables, `.ARM.exidx` and `.ARM.extab` (Exception Handling ABI for the Arm
//! Architecture, sections 6, 7 and 10.3).
//!
//! The index is sorted pairs of words: a function's address, then "cannot unwind", three bytes of
//! opcodes, or the address of more. They describe a function's body only. Entries have no end, and
//! linkers merge equal ones, so one can cover many functions, and code that has no table at all.

use crate::code::Code;
use crate::{Cfa, Rule, Saved, Step};

const CANNOT_UNWIND: u32 = 1;
const SP: u8 = 13;
const LR: u8 = 14;
const PC: u8 = 15;
const FINISH: u8 = 0xb0;

pub(crate) struct Entry {
    pub start: u32,
    /// Where the entry's second word is.
    content: u32,
}

fn word(code: Code, address: u32) -> Option<u32> {
    code.headers.machine.endian.u32(code.read(address.into(), &mut [0; 4]), 0)
}

/// Follows the signed 31-bit distance at `address`.
fn target(code: Code, address: u32) -> Option<u32> {
    Some(address.wrapping_add_signed((word(code, address)? << 1) as i32 >> 1))
}

impl Entry {
    /// The last entry that starts at or before `address`.
    pub fn find(code: Code, address: u32) -> Option<Entry> {
        let span = code.headers.arm_exidx?;
        let (mut low, mut high, mut found) = (0, span.size as u32 / 8, None);
        while low < high {
            let middle = low + (high - low) / 2;
            let at = (span.address.0 as u32).wrapping_add(8 * middle);
            match target(code, at)? & !1 {
                start if start > address => high = middle,
                start => {
                    (low, found) = (middle + 1, Some(Entry { start, content: at.wrapping_add(4) }))
                }
            }
        }
        found
    }

    /// Whether there is room for a list of landing pads.
    pub fn may_catch(&self, code: Code) -> bool {
        word(code, self.content).is_some_and(|first| first != CANNOT_UNWIND && first >> 31 == 0)
    }

    /// The rule during any call from the function's body.
    pub fn rule(&self, code: Code) -> Option<Rule> {
        let mut at = self.content;
        let mut first = word(code, at).filter(|&first| first != CANNOT_UNWIND)?;
        if first >> 31 == 0 {
            at = target(code, at)?;
            first = word(code, at)?;
        }
        let (skipped, more_words) = match first >> 24 {
            0x80 => (1, 0),
            0x81 | 0x82 => (2, first >> 16 & 0xff),
            0x83.. => return None,
            // A personality routine's address. GCC's and LLVM's all put the opcodes next.
            _ => {
                at = at.wrapping_add(4);
                (1, word(code, at)? >> 24)
            }
        };
        let words = (0..=more_words).map_while(|index| word(code, at.wrapping_add(4 * index)));
        compile(&mut words.flat_map(u32::to_be_bytes).skip(skipped)).map(Rule::Step)
    }
}

/// The virtual stack pointer, and where it has passed each register.
struct Frame {
    base: u8,
    offset: i32,
    slots: [Option<i32>; 16],
}

impl Frame {
    fn pop(&mut self, registers: u16) {
        for register in (0..16).filter(|register| registers >> register & 1 == 1) {
            self.slots[register] = Some(self.offset);
            self.offset = self.offset.wrapping_add(4);
        }
    }
}

fn compile(opcodes: &mut dyn Iterator<Item = u8>) -> Option<Step> {
    let mut frame = Frame { base: SP, offset: 0, slots: [None; 16] };
    while let Some(opcode) = opcodes.next().filter(|&opcode| opcode != FINISH) {
        let low = |bits: u32| i32::from(opcode) & ((1 << bits) - 1);
        let mut operand = || opcodes.next().map(u16::from);
        let mut bytes = 0;
        match opcode {
            0x00..=0x3f => bytes = 4 * low(6) + 4,
            0x40..=0x7f => bytes = -4 * low(6) - 4,
            0x80..=0x8f => {
                frame.pop(Some((low(4) as u16) << 12 | operand()? << 4).filter(|&set| set != 0)?)
            }
            0x90..=0x9c | 0x9e if frame.slots == [None; 16] => {
                (frame.base, frame.offset) = (low(4) as u8, 0)
            }
            0xa0..=0xaf => frame.pop(((2 << low(3)) - 1) << 4 | u16::from(opcode & 8 != 0) << LR),
            0xb1 => frame.pop(operand().filter(|set| (1..16).contains(set))?),
            0xb2 => {
                let (mut number, mut byte) = (0, 0x80);
                for shift in (0..28).step_by(7) {
                    if byte & 0x80 != 0 {
                        byte = i32::from(operand()?);
                        number |= (byte & 0x7f) << shift;
                    }
                }
                bytes = 0x204 + (number << 2);
            }
            // Floating-point and iWMMXt registers. The FSTMFDX forms store one more word.
            0xb3 => bytes = 8 * i32::from(operand()? & 15) + 12,
            0xb8..=0xbf => bytes = 8 * low(3) + 12,
            0xc6 | 0xc8 | 0xc9 => bytes = 8 * i32::from(operand()? & 15) + 8,
            0xc7 => bytes = 4 * operand()?.count_ones() as i32,
            0xc0..=0xc5 | 0xd0..=0xd7 => bytes = 8 * low(3) + 8,
            _ => return None,
        }
        frame.offset = frame.offset.wrapping_add(bytes);
    }

    let Frame { base, offset, slots } = frame;
    let near = |slot: i32| i16::try_from(slot).ok();
    let cfa = match slots[usize::from(SP)] {
        Some(slot) => Cfa::Loaded { register: base, offset: near(slot)?, add: 0 },
        None => Cfa::Register { register: base, offset },
    };
    let saved = |register: u8| match (slots[usize::from(register)], cfa) {
        (None, _) => Saved::In(register),
        (Some(slot), Cfa::Loaded { .. }) => {
            near(slot).map_or(Saved::Lost, |slot| Saved::At(base, slot))
        }
        (Some(slot), _) => Saved::on_stack(cfa, i64::from(slot) - i64::from(offset)),
    };
    let return_address = saved(if slots[usize::from(PC)].is_some() { PC } else { LR });
    Some(Step { cfa, return_address, frame: [saved(11), saved(7)] })
}
