//! Thumb-1 and Thumb-2 (Arm Architecture Reference Manual, ARMv7-A, chapter A6).

use super::arm::{self, Access, PC, SP, TEMPORARY};
use super::instruction::{Bits, Flow, Instruction, Op, Reach, Table, Width};
use super::text::Text;

const LR: u8 = 14;

pub(super) fn is_prologue(text: &mut Text, address: u32) -> bool {
    let saves_lr = match text.half(address) {
        0xe92d => text.half(address + 2) & 0xe000 == 0x4000,
        0xf84d => text.half(address + 2) == 0xed04,
        // Before a zero, it is half of a literal.
        first => first >> 8 == 0xb5 && text.half(address + 2) != 0,
    };
    // After an odd number of what look like first halves, this is a second half.
    let is_first_half = |back: &u32| text.half(address.wrapping_sub(2 * back)) >= 0xe800;
    saves_lr
        && (1..8).take_while(is_first_half).count() % 2 == 0
        && arm::typical_words(text, address, 4) < 2
}

/// What the instruction at `at` reads, if it looks like a load of a later word.
pub(super) fn literal_address(text: &mut Text, at: u32) -> Option<u32> {
    let distance = match text.half(at) {
        0xf8df => text.half(at.wrapping_add(2)) & 0xfff,
        half if half >> 11 == 9 => 4 * (half & 0xff),
        _ => return None,
    };
    Some((at & !3).wrapping_add(4 + distance))
}

pub(super) fn decode(text: &mut Text, at: u32, if_then: &mut u8, out: &mut Instruction) {
    let first = Bits(text.half(at));
    if *if_then != 0 {
        out.condition = *if_then >> 4;
        *if_then = if *if_then & 7 == 0 { 0 } else { *if_then & 0xe0 | *if_then << 1 & 0x1f };
    }
    if first.0 >= 0xe800 {
        wide(Bits(first.0 << 16 | text.half(at + 2)), at, out);
    } else {
        out.bytes = 2;
        match first.field(8, 8) {
            0xbf if first.field(0, 4) != 0 => *if_then = first.small(0, 8),
            _ => narrow(first, at, out),
        }
    }
}

/// At `-Os`, GCC's Thumb-1 switches call libgcc's `__gnu_thumb1_case_*` and put the table after.
pub(crate) fn switch_helper(text: &mut Text, at: u32, target: u32) -> Option<Table> {
    (text.word(target) & !1 == 0x4671_b402).then_some(())?;
    let table = |address, bytes, signed, shift| {
        Some(Table { address, base: address, width: Width { bytes, signed }, shift })
    };
    (4..7).find_map(|index| match text.half(target.wrapping_add(2 * index)) {
        0x5c09 => table(at + 4, 1, false, 1),
        0x5609 => table(at + 4, 1, true, 1),
        0x5a09 => table(at + 4, 2, false, 1),
        0x5e09 => table(at + 4, 2, true, 1),
        0x5808 => table((at + 6) & !3, 4, true, 0),
        _ => None,
    })
}

fn narrow(half: Bits, at: u32, out: &mut Instruction) {
    let (low, middle, third) = (half.small(0, 3), half.small(3, 3), half.small(6, 3));
    let (high, byte) = (half.small(8, 3), half.field(0, 8) as i32);
    let (pc, is_load) = (at + 4, half.bit(11));
    match half.field(11, 5) {
        0 if half.field(6, 5) == 0 => out.add(low, middle, 0),
        0 => out.shift_left(low, middle, half.field(6, 5)),
        1 | 2 => out.kill(low),
        3 => match half.field(9, 2) {
            0 => out.sum(low, middle, third),
            1 => out.op(Op::Difference { to: low, left: middle, right: third }),
            2 => out.add(low, middle, third.into()),
            _ => out.add(low, middle, -i32::from(third)),
        },
        4 => out.op(Op::Constant { to: high, value: byte }),
        5 => out.op(Op::Limit(byte as u32 + 1)),
        6 => out.add(high, high, byte),
        7 => out.add(high, high, -byte),
        8 if half.bit(10) => high_registers(half, pc, out),
        8 => match half.field(6, 4) {
            8 | 11 => {}
            10 => out.op(Op::Compare(low, middle)),
            9 => out.op(Op::Multiply { to: low, from: middle, factor: -1 }),
            _ => out.kill(low),
        },
        9 => {
            out.op(Op::Address { to: PC, address: pc & !3 });
            out.transfer(true, 1 << high, PC, 4 * byte);
        }
        10 | 11 if half.field(9, 3) >= 3 => {
            let kind = half.field(9, 3) as usize - 3;
            out.sum(low, middle, third);
            out.load_part(low, low, 0, [1, 4, 2, 1, 2][kind], !matches!(kind, 2 | 3));
        }
        12 | 13 => out.transfer(is_load, 1 << low, middle, 4 * half.field(6, 5) as i32),
        15 => out.load_part(low, middle, half.field(6, 5) as i32, 1, false),
        17 => out.load_part(low, middle, 2 * half.field(6, 5) as i32, 2, false),
        18 | 19 => out.transfer(is_load, 1 << high, SP, 4 * byte),
        20 => out.op(Op::Address { to: high, address: (pc & !3) + 4 * byte as u32 }),
        21 => out.add(high, SP, 4 * byte),
        22 | 23 => miscellaneous(half, pc, out),
        24 | 25 => {
            let fields = u32::from(is_load) << 20 | u32::from(high) << 16 | byte as u32;
            arm::multiple(Bits(0x00a0_0000 | fields), out);
        }
        26 | 27 => match half.small(8, 4) {
            14 => out.flow = Flow::Trap,
            15 => out.op(Op::SystemCall),
            condition => {
                out.condition = condition;
                out.jump(pc, half.signed(0, 8) << 1);
            }
        },
        28 => out.jump(pc, half.signed(0, 11) << 1),
        _ => {}
    }
}

fn high_registers(half: Bits, pc: u32, out: &mut Instruction) {
    let (to, from) = (half.gather([(7, 1), (0, 3)]) as u8, half.small(3, 4));
    if to == PC || from == PC {
        out.op(Op::Address { to: PC, address: pc });
    }
    match half.field(8, 2) {
        0 => out.sum(to, to, from),
        1 => return out.op(Op::Compare(to, from)),
        2 => out.add(to, from, 0),
        _ if half.field(0, 3) != 0 => return out.flow = Flow::Invalid,
        _ if half.bit(7) => return out.flow = Flow::Call(None),
        // `bx pc` starts a stub that goes on in ARM code.
        _ if from == PC => {
            out.kill(PC);
            return out.flow = Flow::Indirect(PC, Reach::Away);
        }
        _ => return out.flow = Flow::Indirect(from, Reach::Any),
    }
    if to == PC {
        out.flow = Flow::Indirect(PC, Reach::Local);
    }
}

fn miscellaneous(half: Bits, pc: u32, out: &mut Instruction) {
    let (list, has_extra) = (half.field(0, 8), half.field(8, 1));
    match half.field(8, 4) {
        0 => out.add(SP, SP, half.field(0, 7) as i32 * if half.bit(7) { -4 } else { 4 }),
        1 | 3 | 9 | 11 => out.branch(pc, (half.gather([(9, 1), (3, 5)]) << 1) as i32),
        2 | 10 => out.kill(half.small(0, 3)),
        4 | 5 => arm::multiple(Bits(0x012d_0000 | has_extra << LR | list), out),
        12 | 13 => arm::multiple(Bits(0x00bd_0000 | has_extra << PC | list), out),
        14 => out.flow = Flow::Trap,
        7 | 8 => out.flow = Flow::Invalid,
        _ => {}
    }
}

fn wide(word: Bits, at: u32, out: &mut Instruction) {
    let (to, pc) = (word.small(8, 4), at + 4);
    match word.field(25, 4) {
        4 if word.bit(22) => dual_or_exclusive(word, pc, out),
        4 if word.bit(23) == word.bit(24) => out.flow = Flow::Invalid,
        4 => arm::multiple(word, out),
        5 => shifted_register(word, out),
        6 | 7 | 14 | 15 if word.field(24, 2) != 3 => arm::coprocessor(word, pc & !3, out),
        8..=11 if word.bit(15) => control(word, pc, out),
        8 | 10 => modified_immediate(word, out),
        9 | 11 => plain_immediate(word, pc & !3, out),
        12 if word.bit(24) && !word.bit(20) => arm::vector_transfer(word, out),
        12 => single(word, pc & !3, out),
        // Long multiplications have two results, and divisions put 15 in place of the first.
        13 if word.field(23, 2) == 3 => out.op(Op::Kill(1 << to | 1 << word.field(12, 4))),
        13 => out.kill(to),
        _ => {}
    }
}

fn dual_or_exclusive(word: Bits, pc: u32, out: &mut Instruction) {
    let (first, second) = (word.small(12, 4), word.small(8, 4));
    if word.bit(24) || word.bit(21) {
        let access = Access { second: Some(second), ..Access::new(word, pc & !3, 4) };
        return access.by_constant(4 * word.field(0, 8), out);
    }
    match (word.bit(23), word.bit(20), word.field(4, 4)) {
        (true, true, kind @ (0 | 1)) if word.small(16, 4) == PC => {
            let width = Width { bytes: kind as u8 + 1, signed: false };
            out.flow = Flow::Table(Table { address: pc, base: pc, width, shift: 1 });
        }
        // clang puts some tables in a pool nearby.
        (true, true, kind @ (0 | 1)) => {
            out.sum(PC, word.small(16, 4), word.small(0, 4));
            out.load_part(PC, PC, 0, kind as u8 + 1, false);
            out.op(Op::Address { to: TEMPORARY, address: pc });
            out.op(Op::Sum { to: PC, left: TEMPORARY, right: PC, shift: 1 });
            out.flow = Flow::Indirect(PC, Reach::Local);
        }
        (_, true, _) => out.op(Op::Kill(1 << first | 1 << second)),
        (true, false, _) => out.kill(word.small(0, 4)),
        (false, false, _) => out.kill(second),
    }
}

fn shifted_register(word: Bits, out: &mut Instruction) {
    let (to, left, right) = (word.small(8, 4), word.small(16, 4), word.small(0, 4));
    let shift = (word.field(4, 2) == 0).then_some(word.gather([(12, 3), (6, 2)]) as u8);
    match (word.field(21, 4), shift) {
        (13, Some(0)) if to == PC => out.op(Op::Compare(left, right)),
        _ if to == PC => {}
        (2, Some(0)) if left == PC => out.add(to, right, 0),
        (2, Some(shift)) if left == PC => out.shift_left(to, right, shift.into()),
        (8, Some(shift)) => out.op(Op::Sum { to, left, right, shift }),
        (13, Some(0)) => out.op(Op::Difference { to, left, right }),
        _ => out.kill(to),
    }
}

fn modified_immediate(word: Bits, out: &mut Instruction) {
    let (to, from) = (word.small(8, 4), word.small(16, 4));
    let code = word.gather([(26, 1), (12, 3), (0, 8)]);
    let value = match code >> 8 {
        kind @ 0..=3 => (code & 0xff) * [1, 0x0001_0001, 0x0100_0100, 0x0101_0101][kind as usize],
        _ => (code & 0x7f | 0x80).rotate_right(code >> 7),
    } as i32;
    match word.field(21, 4) {
        13 if to == PC => out.op(Op::Limit((value as u32).wrapping_add(1))),
        _ if to == PC => {}
        2 if from == PC => out.op(Op::Constant { to, value }),
        3 if from == PC => out.op(Op::Constant { to, value: !value }),

        0 => out.mask(to, value),
        2 => out.op(Op::Or { to, from, bits: value }),
        8 => out.add(to, from, value),
        13 => out.add(to, from, value.wrapping_neg()),
        _ => out.kill(to),
    }
}

fn plain_immediate(word: Bits, pc: u32, out: &mut Instruction) {
    let (to, from) = (word.small(8, 4), word.small(16, 4));
    let short = word.gather([(26, 1), (12, 3), (0, 8)]) as i32;
    let long = i32::from(from) << 12 | short;
    match word.field(20, 5) {
        operation @ (0 | 10) => {
            if from == PC {
                out.op(Op::Address { to: PC, address: pc });
            }
            out.add(to, from, if operation == 0 { short } else { -short });
        }
        4 => out.op(Op::Constant { to, value: long }),
        12 => out.op(Op::Or { to, from: to, bits: long << 16 }),
        _ => out.kill(to),
    }
}

fn control(word: Bits, pc: u32, out: &mut Instruction) {
    // Two bits of a long distance are stored inverted when it is positive.
    let flipped = Bits(if word.bit(26) { word.0 } else { word.0 ^ 0x2800 });
    let far = flipped.gather_signed([(26, 1), (13, 1), (11, 1), (16, 10), (0, 11)]) << 1;
    match (word.bit(14), word.bit(12)) {
        (true, true) => out.call(pc, far),
        (true, false) if word.bit(0) => out.flow = Flow::Invalid,
        (true, false) => out.call(pc & !3, far),
        (false, true) => out.jump(pc, far),
        _ if word.field(23, 3) != 7 => {
            out.condition = word.small(22, 4);
            out.jump(pc, word.gather_signed([(26, 1), (11, 1), (13, 1), (16, 6), (0, 11)]) << 1);
        }
        _ if word.bit(26) => out.flow = Flow::Trap,
        _ if word.field(21, 2) == 3 => out.kill(word.small(8, 4)),
        _ => {}
    }
}

fn single(word: Bits, pc: u32, out: &mut Instruction) {
    let mut access = Access::new(word, pc, 1 << word.field(21, 2));
    access.width.signed |= word.bit(24);
    (access.is_indexed, access.writes_back) = (true, false);
    if access.width.bytes == 8 {
        out.flow = Flow::Invalid;
    } else if word.bit(23) || access.base == PC {
        access.by_constant(word.field(0, 12), out);
    } else if word.bit(11) {
        (access.is_indexed, access.is_upward) = (word.bit(10), word.bit(9));
        access.writes_back = word.bit(8);
        access.by_constant(word.field(0, 8), out);
    } else if word.field(6, 5) == 0 {
        access.is_upward = true;
        access.by_register(word.small(0, 4), out);
    } else {
        out.flow = Flow::Invalid;
    }
}
