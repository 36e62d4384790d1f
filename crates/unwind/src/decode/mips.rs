//! MIPS32 up to release 5 (MIPS Architecture for Programmers, volume II-A, appendix A).

use super::instruction::{Bits, Delay, Flow, Instruction, Op, Reach};
use super::text::Text;

pub(super) const RA: u8 = 31;
/// Position-independent code calls through this register.
const T9: u8 = 25;

pub(super) fn is_prologue(word: u32) -> bool {
    word & 0xffff_8003 == 0x27bd_8000
}

/// Whether one of the first instructions at `address` computes with ra or loads through it.
fn reads_ra(text: &mut Text, address: u32) -> bool {
    (0..4).map(|index| Bits(text.word(address + 4 * index))).any(|word| {
        let (is_special, is_jump) = (word.field(26, 6) == 0, word.matches(0xfc00_003e, 8));
        !is_jump && (word.small(21, 5) == RA || is_special && word.small(16, 5) == RA)
    })
}

pub(super) fn decode(text: &mut Text, at: u32, out: &mut Instruction) {
    let word = Bits(text.word(at));
    let (from, to, immediate) = (word.small(21, 5), word.small(16, 5), word.signed(0, 16));
    let branch = |out: &mut Instruction, is_certain: bool, is_likely: bool| {
        match is_certain {
            true => out.jump(at + 4, immediate << 2),
            false => out.branch(at + 4, immediate << 2),
        }
        out.delay = if is_likely { Delay::IfTaken } else { Delay::Always };
    };
    let region_target = (at + 4) & 0xf000_0000 | word.field(0, 26) << 2;
    match word.field(26, 6) {
        0 => special(word, out),
        1 => match to {
            0..=3 => branch(out, from == 0 && to & 1 == 1, to & 2 != 0),
            // A call to the next instruction, or one that is never taken, only reads the pc.
            16..=19 if immediate == 1 && reads_ra(text, at + 8) || from == 0 && to & 1 == 0 => {
                out.op(Op::Address { to: RA, address: at + 8 });
            }
            16..=19 => {
                out.call(at + 4, immediate << 2);
                out.delay = Delay::Always;
            }
            8..=14 | 31 => {}
            28 => branch(out, false, false),
            _ => out.flow = Flow::Invalid,
        },
        2 => (out.flow, out.delay) = (Flow::Jump(region_target), Delay::Always),
        3 | 29 => (out.flow, out.delay) = (Flow::Call(Some(region_target)), Delay::Always),
        6 | 7 | 22 | 23 if to != 0 => out.flow = Flow::Invalid,
        code @ (4..=7 | 20..=23) => branch(out, code & 3 == 0 && from == to, code >= 20),
        8 | 9 => out.add(to, from, immediate),
        11 => {
            out.kill(to);
            out.op(Op::Limit(immediate as u32));
        }
        13 => out.op(Op::Or { to, from, bits: immediate & 0xffff }),
        15 if from == 0 => out.op(Op::Constant { to, value: immediate << 16 }),
        10 | 12 | 14 | 32..=34 | 36..=38 | 48 | 56 => out.kill(to),
        17 | 18 => match from {
            0..=3 => out.kill(to),
            8 => branch(out, false, word.bit(17)),
            _ => {}
        },
        // Multiply-accumulate instructions have zero in place of a result.
        28 => out.kill(word.small(11, 5)),
        31 if matches!(word.field(0, 6), 0 | 4 | 59) => out.kill(to),
        31 => out.kill(word.small(11, 5)),
        code @ (35 | 43) => out.transfer(code == 35, 1 << to, from, immediate),
        19 | 30 | 40..=42 | 46 | 47 | 49..=51 | 53 | 54 | 57 | 58 | 61 | 62 => {}
        _ => out.flow = Flow::Invalid,
    }
}

fn special(word: Bits, out: &mut Instruction) {
    let (left, right, to) = (word.small(21, 5), word.small(16, 5), word.small(11, 5));
    match word.field(0, 6) {
        0 if left == 0 => out.shift_left(to, right, word.field(6, 5)),
        8 | 9 if right != 0 => out.flow = Flow::Invalid,
        9 if to != 0 => (out.flow, out.delay) = (Flow::Call(None), Delay::Always),
        8 | 9 => {
            let reach = if left == T9 { Reach::Away } else { Reach::Local };
            (out.flow, out.delay) = (Flow::Indirect(left, reach), Delay::Always);
        }
        12 => out.op(Op::SystemCall),
        // Checks for overflow and division by zero branch around these.
        13 => out.flow = Flow::Trap,
        52 if left == right => out.flow = Flow::Trap,
        32 | 33 | 37 if left == 0 || right == 0 => out.add(to, left | right, 0),
        32 | 33 => out.sum(to, left, right),
        34 | 35 => out.op(Op::Difference { to, left, right }),
        1..=7 | 10 | 11 | 16 | 18 | 36..=39 | 42 | 43 => out.kill(to),
        15 | 17 | 19 | 24..=27 | 48..=52 | 54 => {}
        _ => out.flow = Flow::Invalid,
    }
}
