//! RV64GC (The RISC-V Instruction Set Manual, volume I).

use super::instruction::{Bits, Flow, Instruction, Op, Reach};
use super::text::Text;

const RA: u8 = 1;
const SP: u8 = 2;
/// The link register of calls to millicode.
const T0: u8 = 5;

/// `ld t0, 8(t0)`, just before the PLT's first entry jumps to the resolver.
const LOAD_LINK_MAP: u32 = 0x0082_b283;

/// Lowers sp in any of three encodings, calls millicode to do so, or starts a PLT stub.
pub(super) fn is_prologue(text: &mut Text, address: u32) -> bool {
    const JALR_T1_T3: u32 = 0x000e_0367;
    let word = text.word(address);
    word & 0x80ff_ffff == 0x8001_0113
        || word & 0xff83 == 0x7101
        || word & 0xffbf == 0x1101
        || word & 0xfff == 0x2ef
        || word & 0xfff == 0xe17 && text.word(address + 8) == JALR_T1_T3
}

pub(super) fn decode(text: &mut Text, at: u32, out: &mut Instruction) {
    let word = Bits(text.word(at));
    if word.field(0, 2) != 3 {
        out.bytes = 2;
        return compressed(Bits(word.0 & 0xffff), at, out);
    }
    let (to, left, right) = (word.small(7, 5), word.small(15, 5), word.small(20, 5));
    let (kind, immediate, upper) = (word.field(12, 3), word.signed(20, 12), word.0 & !0xfff);
    match word.field(2, 5) {
        0 if kind == 3 => out.transfer(true, 1 << to, left, immediate),
        0 if kind & 3 == 2 => out.load_part(to, left, immediate, 4, true),
        4 | 6 if kind == 0 => out.add(to, left, immediate),
        4 if kind == 1 && word.field(26, 6) == 0 => out.shift_left(to, left, word.field(20, 6)),
        5 => out.op(Op::Address { to, address: at.wrapping_add(upper) }),
        8 if kind == 3 => {
            out.transfer(false, 1 << right, left, word.gather_signed([(25, 7), (7, 5)]));
        }
        12 => match (word.field(25, 7), kind) {
            (0, 0) => out.sum(to, left, right),
            (32, 0) => out.op(Op::Difference { to, left, right }),
            // Zba's `sh2add`.
            (16, 4) => out.op(Op::Sum { to, left: right, right: left, shift: 2 }),
            _ => out.kill(to),
        },
        13 => out.op(Op::Constant { to, value: upper as i32 }),
        24 => {
            if kind >= 6 {
                out.op(Op::LimitBy(left, right));
            }
            out.branch(at, word.gather_signed([(31, 1), (7, 1), (25, 6), (8, 4)]) << 1);
        }
        25 => {
            let before = Bits(text.word(at.wrapping_sub(4)));
            if before.field(0, 12) == u32::from(left) << 7 | 0x17 {
                let from = at.wrapping_sub(4).wrapping_add(before.0 & !0xfff);
                direct(to, from.wrapping_add_signed(immediate), out);
            } else if before.0 == LOAD_LINK_MAP {
                out.flow = Flow::Indirect(left, Reach::Away);
            } else {
                indirect(to, left, out);
            }
        }
        27 => {
            let distance = word.gather_signed([(31, 1), (12, 8), (20, 1), (21, 10)]) << 1;
            direct(to, at.wrapping_add_signed(distance), out);
        }
        28 if word.0 == 0x73 => out.op(Op::SystemCall),
        28 if kind == 0 || word.0 == 0xc000_1073 => out.flow = Flow::Trap,
        // Of floating-point operations, only comparisons, conversions and moves give integers.
        20 if !matches!(word.field(27, 5), 20 | 24 | 28) => {}
        // Of vector operations, only `vsetvl` and the unary reductions do.
        21 if kind != 7 && (kind, word.field(26, 6)) != (2, 16) => {}
        0 | 2 | 4 | 6 | 11 | 14 | 20 | 21 | 28 => out.kill(to),
        1 | 3 | 8 | 9 | 16..=19 => {}
        _ => out.flow = Flow::Invalid,
    }
}

fn direct(link: u8, target: u32, out: &mut Instruction) {
    out.flow = match link {
        0 => Flow::Jump(target),
        RA => Flow::Call(Some(target)),
        T0 => Flow::Millicode(target),
        _ => Flow::Invalid,
    };
}

fn indirect(link: u8, register: u8, out: &mut Instruction) {
    out.flow = match (link, register) {
        (RA, _) => Flow::Call(None),
        // PLT stubs link through t1, to tell the resolver which of them ran.
        (1.., _) | (_, T0) => Flow::Indirect(register, Reach::Away),
        _ => Flow::Indirect(register, Reach::Any),
    };
}

fn compressed(half: Bits, at: u32, out: &mut Instruction) {
    let (to, from) = (half.small(7, 5), half.small(2, 5));
    let (high, low) = (half.small(7, 3) + 8, half.small(2, 3) + 8);
    let immediate = half.gather_signed([(12, 1), (2, 5)]);
    let scaled = |units: u32, bytes: i32| units as i32 * bytes;
    match (half.field(0, 2), half.field(13, 3)) {
        (0, 0) if half.0 == 0 => out.flow = Flow::Trap,
        (0, 0) => out.add(low, SP, scaled(half.gather([(7, 4), (11, 2), (5, 1), (6, 1)]), 4)),
        (0, 2) => {
            out.load_part(low, high, scaled(half.gather([(5, 1), (10, 3), (6, 1)]), 4), 4, true)
        }
        (0, kind @ (3 | 7)) => {
            out.transfer(kind == 3, 1 << low, high, scaled(half.gather([(5, 2), (10, 3)]), 8));
        }
        // Zcb's narrow loads.
        (0, 4) if !half.bit(11) => out.kill(low),
        (1, 0 | 1) => out.add(to, to, immediate),
        (1, 2) => out.op(Op::Constant { to, value: immediate }),
        (1, 3) if to == SP => {
            out.add(SP, SP, half.gather_signed([(12, 1), (3, 2), (5, 1), (2, 1), (6, 1)]) << 4);
        }
        (1, 3) => out.op(Op::Constant { to, value: immediate << 12 }),
        (1, 4) if half.matches(0x1c60, 0x0c00) => {
            out.op(Op::Difference { to: high, left: high, right: low });
        }
        (1, 4) => out.kill(high),
        (1, 5) => {
            let fields = [(12, 1), (8, 1), (9, 2), (6, 1), (7, 1), (2, 1), (11, 1), (3, 3)];
            out.jump(at, half.gather_signed(fields) << 1);
        }
        (1, _) => {
            out.branch(at, half.gather_signed([(12, 1), (5, 2), (2, 1), (10, 2), (3, 2)]) << 1)
        }
        (2, 0) => out.shift_left(to, to, immediate as u32 & 63),
        (2, 2) => out.kill(to),
        (2, 3) => {
            out.transfer(true, 1 << to, SP, scaled(half.gather([(2, 3), (12, 1), (5, 2)]), 8))
        }
        (2, 4) => match (half.bit(12), to, from) {
            (_, 0, 0) => out.flow = Flow::Trap,
            (links, _, 0) => indirect(links.into(), to, out),
            (false, ..) => out.add(to, from, 0),
            (true, ..) => out.sum(to, to, from),
        },
        (2, 7) => out.transfer(false, 1 << from, SP, scaled(half.gather([(7, 3), (10, 3)]), 8)),
        _ => {}
    }
}
