//! A64 (Arm Architecture Reference Manual for A-profile, chapter C4).
//!
//! Register 31 is the stack pointer in some fields and zero in others.

use super::instruction::{Bits, Flow, Instruction, Op, Reach};

const SP: u8 = 31;
const LR: u8 = 30;

/// A store that lowers sp, or a subtraction from it.
pub(super) fn is_prologue(word: u32) -> bool {
    word & 0xffe0_03e0 == 0xa9a0_03e0
        || word & 0xfff0_0fe0 == 0xf810_0fe0
        || word & 0xff80_03ff == 0xd100_03ff
}

/// `register` as a set, where 31 means zero.
fn general(register: u8) -> u32 {
    1 << register & !(1 << SP)
}

pub(super) fn decode(word: u32, at: u32, out: &mut Instruction) {
    let word = Bits(word);
    match word.field(25, 4) {
        8 | 9 => immediate(word, at, out),
        10 | 11 => control(word, at, out),
        4 | 6 | 12 | 14 => memory(word, at, out),
        5 | 13 => registers(word, out),
        // Conversions to integers, and moves from vectors.
        7 | 15
            if word.matches(0x5f20_fc00, 0x1e20_0000) && matches!(word.field(16, 3), 2 | 3 | 7) => {
        }
        7 | 15
            if word.matches(0x5f20_fc00, 0x1e20_0000) || word.matches(0xbfe0_ec00, 0x0e00_2c00) =>
        {
            out.op(Op::Kill(general(word.small(0, 5))));
        }
        2 | 7 | 15 => {}
        _ if word.0 >> 16 == 0 => out.flow = Flow::Trap,
        _ => out.flow = Flow::Invalid,
    }
}

fn immediate(word: Bits, at: u32, out: &mut Instruction) {
    let (to, from) = (word.small(0, 5), word.small(5, 5));
    let distance = word.gather_signed([(5, 19), (29, 2)]);
    let amount = (word.field(10, 12) << (12 * word.field(22, 1))) as i32;
    let bits = (u64::from(word.field(5, 16)) << (16 * word.field(21, 2))) as i32;
    match (word.field(23, 3), word.field(29, 2)) {
        (2, 3) if to == SP => out.op(Op::Limit(amount as u32 + 1)),
        (2, _) if to != SP || !word.bit(29) => {
            out.add(to, from, if word.bit(30) { -amount } else { amount });
        }
        (4, 0..=2) => out.kill(to),
        _ if to == SP => {}
        (0 | 1, _) if word.bit(31) => {
            out.op(Op::Address { to, address: (at & !0xfff).wrapping_add_signed(distance << 12) });
        }
        (0 | 1, _) => out.op(Op::Address { to, address: at.wrapping_add_signed(distance) }),
        (5, 0) => out.op(Op::Constant { to, value: !bits }),
        (5, 2) => out.op(Op::Constant { to, value: bits }),
        (5, 3) => out.op(Op::Or { to, from: to, bits }),
        _ => out.kill(to),
    }
}

fn control(word: Bits, at: u32, out: &mut Instruction) {
    let register = word.small(5, 5);
    match word.field(24, 8) {
        0x14..=0x17 => out.jump(at, word.signed(0, 26) << 2),
        0x94..=0x97 => out.call(at, word.signed(0, 26) << 2),
        0x34 | 0x35 | 0xb4 | 0xb5 | 0x54 => out.branch(at, word.signed(5, 19) << 2),
        0x36 | 0x37 | 0xb6 | 0xb7 => out.branch(at, word.signed(5, 14) << 2),
        0xd4 if word.matches(0xe0_001f, 1) => out.op(Op::SystemCall),
        0xd4 => out.flow = Flow::Trap,
        0xd5 if word.bit(21) => out.op(Op::Kill(general(word.small(0, 5)))),
        0xd5 => {}
        0xd6 | 0xd7 => {
            out.flow = match (word.field(21, 3), register) {
                (1, _) => Flow::Call(None),
                // A return that authenticates lr first.
                (2, SP) => Flow::Indirect(LR, Reach::Any),
                (0, 16 | 17) => Flow::Indirect(register, Reach::Away),
                (0 | 2, _) => Flow::Indirect(register, Reach::Any),
                _ => Flow::Invalid,
            };
        }
        _ => out.flow = Flow::Invalid,
    }
}

fn memory(word: Bits, at: u32, out: &mut Instruction) {
    let (first, base, is_vector) = (word.small(0, 5), word.small(5, 5), word.bit(26));
    let own = |register| if is_vector { 0 } else { general(register) };
    let size = word.field(30, 2);
    match word.field(28, 2) {
        0 if is_vector && word.bit(23) => out.kill(base),
        0 if is_vector => {}
        // Exclusive and ordered accesses, with their status register.
        0 if word.bit(22) => {
            out.op(Op::Kill(own(first) | own(word.small(10, 5)) | own(word.small(16, 5))))
        }
        0 => out.op(Op::Kill(own(word.small(16, 5)))),
        1 if !word.bit(24) => {
            // ip1 stands in for the pc; nothing that matters lives in it.
            out.op(Op::Address { to: 17, address: at });
            let bytes = if is_vector { 4 << size } else { 4 << (size & 1) };
            out.op(Op::Touch { base: 17, offset: word.signed(5, 19) << 2, bytes });
            out.op(Op::Kill(own(first) | 1 << 17));
        }
        1 => out.op(Op::Kill(own(first))),
        2 => {
            let (second, mode, is_load) = (word.small(10, 5), word.field(23, 2), word.bit(22));
            let distance = word.signed(15, 7) << (2 + if is_vector { size } else { size >> 1 });
            let offset = if mode == 1 { 0 } else { distance };
            if size == 2 && (first != base || !is_load) {
                out.transfer(is_load, own(first), base, offset);
                out.transfer(is_load, own(second), base, offset + 8);
            } else if is_load {
                out.op(Op::Kill(own(first) | own(second)));
            }
            if mode & 1 == 1 {
                out.add(base, base, distance);
            }
        }
        _ => single(word, out),
    }
}

fn single(word: Bits, out: &mut Instruction) {
    let (register, base, size) = (word.small(0, 5), word.small(5, 5), word.field(30, 2));
    let (kind, mode, distance) = (word.field(22, 2), word.field(10, 2), word.signed(12, 9));
    let is_prefetch = (size, kind) == (3, 2);
    let registers = if word.bit(26) || is_prefetch { 0 } else { general(register) };
    if !word.bit(24) && word.bit(21) {
        if mode == 2 && kind != 0 && size < 3 && registers != 0 {
            out.sum(register, base, word.small(16, 5));
            out.load_part(register, register, 0, 1 << size, kind > 1 || size == 2);
        } else if mode != 2 || kind != 0 {
            out.op(Op::Kill(registers));
        }
        return;
    }
    let offset = match (word.bit(24), mode) {
        (true, _) => (word.field(10, 12) << size) as i32,
        (false, 1) => 0,
        (false, _) => distance,
    };
    if size == 3 {
        out.transfer(kind != 0, registers, base, offset);
    } else if kind != 0 {
        out.op(Op::Kill(registers));
    }
    if !word.bit(24) && mode & 1 == 1 {
        out.add(base, base, distance);
    }
}

fn registers(word: Bits, out: &mut Instruction) {
    let (to, left, right) = (word.small(0, 5), word.small(5, 5), word.small(16, 5));
    let is_extended = word.matches(0x3fe0_0000, 0x0b20_0000);
    let is_shifted = word.matches(0x3fe0_0000, 0x0b00_0000) && ![to, left].contains(&SP);
    let shift = word.small(10, if is_extended { 3 } else { 5 });
    if (is_extended || is_shifted) && right != SP {
        match (word.bit(30), shift) {
            (false, _) => {
                // GCC sign-extends a switch's entry only as it adds it.
                if is_extended && matches!(word.field(13, 3), 4 | 5) {
                    out.op(Op::SignEntry);
                }
                out.op(Op::Sum { to, left, right, shift });
            }
            (true, 0) => out.op(Op::Difference { to, left, right }),
            (true, _) => out.kill(to),
        }
    } else if word.matches(0xffe0_ffe0, 0xaa00_03e0) && ![to, right].contains(&SP) {
        out.add(to, right, 0);
    } else if !word.matches(0x1fe0_0000, 0x1a40_0000) {
        // Conditional comparisons, left out here, have flags in place of a result.
        out.op(Op::Kill(general(to)));
    }
}
