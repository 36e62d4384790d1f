//! A32, and what Thumb-2 shares with it (Arm Architecture Reference Manual, ARMv7-A, chapter A5).

use super::instruction::{ALWAYS, Bits, Flow, Instruction, Op, Reach, Table, Width};
use super::text::Text;

pub(super) const SP: u8 = 13;
pub(super) const PC: u8 = 15;
pub(crate) const BX_LR: u32 = 0xe12f_ff1e;
const IP: u8 = 12;
/// No real register has this number.
pub(super) const TEMPORARY: u8 = 16;

/// How many of the `count` words from `address` start with a byte in `range`.
fn count_words(text: &mut Text, address: u32, count: u32, range: fn(u32) -> bool) -> usize {
    let words = (0..count).map(|index| text.word((address & !3).wrapping_add(4 * index)));
    // Thumb's `b` has the same first bits as "always", and landing pads are long runs of it.
    words.filter(|word| range(word >> 24) && word >> 11 & 31 != 0x1c).count()
}

/// How many of the `count` words from `address` are unconditional arithmetic, loads or stores.
/// That is most words of ARM code. In Thumb code they would end in a long branch, which few do.
pub(crate) fn typical_words(text: &mut Text, address: u32, count: u32) -> usize {
    count_words(text, address, count, |byte| matches!(byte, 0xe1..=0xe5))
}

/// Whether most of the next words have the condition "always", as one in ten does in Thumb code.
pub(crate) fn is_mostly_unconditional(text: &mut Text, address: u32) -> bool {
    address & 3 == 0
        && count_words(text, address, 8, |byte| matches!(byte, 0xe0..=0xe5 | 0xe8..=0xef)) >= 5
}

/// Whether the code on both sides of `address` looks like ARM rather than Thumb.
pub(crate) fn is_amid_arm(text: &mut Text, address: u32) -> bool {
    const MOV_PC_LR: u32 = 0xe1a0_f00e;
    // The kernel's helpers are too short to judge by numbers.
    let returns =
        |index: u32| matches!(text.word(address.wrapping_add(4 * index)), BX_LR | MOV_PC_LR);
    address & 3 == 0
        && ((0..3).any(returns) || typical_words(text, address.wrapping_sub(32), 16) >= 3)
}

pub(super) fn is_prologue(text: &mut Text, address: u32) -> bool {
    let word = text.word(address);
    let is_stub = word >> 12 == 0xe28fc && text.word(address + 4) >> 12 == 0xe28cc;
    (word & 0xffff_4000 == 0xe92d_4000 || word == 0xe52d_e004 || is_stub)
        && typical_words(text, address, 8) >= 2
}

/// What the instruction at `at` reads, if it looks like a load of a later word.
pub(super) fn literal_address(text: &mut Text, at: u32) -> Option<u32> {
    let word = text.word(at);
    (at & 3 == 0 && word >> 16 & 0xfff == 0x59f).then_some(at.wrapping_add(8 + (word & 0xfff)))
}

pub(super) fn decode(text: &mut Text, at: u32, out: &mut Instruction) {
    let word = Bits(text.word(at));
    let pc = at + 8;
    if word.field(28, 4) == 15 {
        return match word.field(24, 4) {
            10 | 11 => out.call(pc, word.signed(0, 24) << 2 | i32::from(word.bit(24)) << 1),
            4 if !word.bit(20) => vector_transfer(word, out),
            2..=7 | 12..=14 => {}
            _ => out.flow = Flow::Invalid,
        };
    }
    out.condition = word.small(28, 4);
    match word.field(25, 3) {
        0 if word.matches(0x90, 0x90) => multiply_or_extra_transfer(word, pc, out),
        0 | 1 if word.matches(0x0190_0000, 0x0100_0000) => miscellaneous(word, out),
        0 | 1 => arithmetic(word, pc, out),
        3 if word.bit(4) => match word.field(20, 5) {
            31 if word.field(4, 4) == 15 => out.flow = Flow::Trap,
            20 => out.op(Op::Kill(1 << word.field(16, 4) | 1 << word.field(12, 4))),
            16..=24 => out.kill(word.small(16, 4)),
            _ => out.kill(word.small(12, 4)),
        },
        2 | 3 => {
            let access = Access::new(word, pc, if word.bit(22) { 1 } else { 4 });
            match word.bit(25) {
                true => access.by_register(word.small(0, 4), out),
                false => access.by_constant(word.field(0, 12), out),
            }
        }
        4 => multiple(word, out),
        5 if word.bit(24) => out.call(pc, word.signed(0, 24) << 2),
        5 => out.jump(pc, word.signed(0, 24) << 2),
        7 if word.bit(24) => out.op(Op::SystemCall),
        _ => coprocessor(word, pc, out),
    }
    // Before ARMv5, a call through a register is `mov lr, pc` and a jump.
    if matches!(out.flow, Flow::Indirect(..) | Flow::Jump(_))
        && matches!(text.word(at.wrapping_sub(4)) & 0x0fff_ffff, 0x01a0_e00f | 0x028f_e000)
    {
        out.flow = Flow::Call(None);
    }
}

fn multiply_or_extra_transfer(word: Bits, pc: u32, out: &mut Instruction) {
    let (high, low, kind) = (word.small(16, 4), word.small(12, 4), word.field(5, 2));
    if kind == 0 {
        return out.op(Op::Kill(match word.field(20, 5) {
            0..=3 | 6 => 1 << high,
            0..=15 => 1 << high | 1 << low,
            27 => 3 << low,
            _ => 1 << low,
        }));
    }
    let mut access = Access::new(word, pc, if kind == 2 { 1 } else { 2 });
    access.width.signed = kind > 1;
    if kind > 1 && !word.bit(20) {
        (access.is_load, access.width.bytes, access.second) = (kind == 2, 4, Some(low + 1));
    }
    match word.bit(22) {
        true => access.by_constant(word.gather([(8, 4), (0, 4)]), out),
        false => access.by_register(word.small(0, 4), out),
    }
}

fn miscellaneous(word: Bits, out: &mut Instruction) {
    let to = word.small(12, 4);
    let immediate = word.gather([(16, 4), (0, 12)]) as i32;
    match (word.bit(25), word.field(21, 2), word.field(4, 4)) {
        (true, 0, _) => out.op(Op::Constant { to, value: immediate }),
        (true, 2, _) => out.op(Op::Or { to, from: to, bits: immediate << 16 }),
        (true, ..) | (_, 1 | 3, 0) => {}
        (_, 1, 1) => out.flow = Flow::Indirect(word.small(0, 4), Reach::Any),
        (_, 1, 3) => out.flow = Flow::Call(None),
        (_, _, 7) => out.flow = Flow::Trap,
        (_, 2, 8..) => out.op(Op::Kill(1 << word.field(16, 4) | 1 << to)),
        (_, _, 8..) => out.kill(word.small(16, 4)),
        _ => out.kill(to),
    }
}

fn arithmetic(word: Bits, pc: u32, out: &mut Instruction) {
    let (to, left, right) = (word.small(12, 4), word.small(16, 4), word.small(0, 4));
    let immediate = word.field(0, 8).rotate_right(2 * word.field(8, 4)) as i32;
    let shift = (!word.bit(25) && word.field(4, 3) == 0).then_some(word.small(7, 5));
    let operation = word.field(21, 4);
    if left == PC || right == PC && shift.is_some() {
        out.op(Op::Address { to: PC, address: pc });
    }
    match (operation, word.bit(25), shift) {
        (10, true, _) => return out.op(Op::Limit((immediate as u32).wrapping_add(1))),
        (10, _, Some(0)) => return out.op(Op::Compare(left, right)),
        (8..=11, ..) => return,
        (4, _, Some(2)) if (to, left) == (PC, PC) && out.condition != ALWAYS => {
            return out.flow = Flow::Table(Table { address: pc, ..Table::default() });
        }
        (0, true, _) => out.mask(to, immediate),
        (2, true, _) => out.add(to, left, immediate.wrapping_neg()),
        (4, true, _) => out.add(to, left, immediate),
        (12, true, _) => out.op(Op::Or { to, from: left, bits: immediate }),
        (13, true, _) => out.op(Op::Constant { to, value: immediate }),
        (15, true, _) => out.op(Op::Constant { to, value: !immediate }),
        (2, _, Some(0)) => out.op(Op::Difference { to, left, right }),
        (4, _, Some(shift)) => out.op(Op::Sum { to, left, right, shift }),
        (13, _, Some(0)) => out.add(to, right, 0),
        (13, _, Some(shift)) => out.shift_left(to, right, shift.into()),
        _ => out.kill(to),
    }
    if to == PC {
        out.flow = Flow::Indirect(PC, if operation == 4 { Reach::Local } else { Reach::Any });
    }
}

/// A load or store of one register or two.
pub(super) struct Access {
    pub is_load: bool,
    pub register: u8,
    pub second: Option<u8>,
    pub base: u8,
    pub width: Width,
    pub is_upward: bool,
    /// Whether the offset is added before the access.
    pub is_indexed: bool,
    pub writes_back: bool,
    pub pc: u32,
}

impl Access {
    pub fn new(word: Bits, pc: u32, bytes: u8) -> Access {
        Access {
            is_load: word.bit(20),
            register: word.small(12, 4),
            second: None,
            base: word.small(16, 4),
            width: Width { bytes, signed: bytes == 4 },
            is_upward: word.bit(23),
            is_indexed: word.bit(24),
            writes_back: word.bit(21) || !word.bit(24),
            pc,
        }
    }

    pub fn by_constant(&self, distance: u32, out: &mut Instruction) {
        let Access { register, base, width, .. } = *self;
        let distance = if self.is_upward { distance as i32 } else { -(distance as i32) };
        let offset = if self.is_indexed { distance } else { 0 };
        if base == PC {
            out.op(Op::Address { to: PC, address: self.pc });
        }
        match self.second {
            // The first load must not change the base of the second.
            Some(second) if register == base => {
                out.transfer(self.is_load, 1 << second, base, offset + 4);
                out.transfer(self.is_load, 1 << register, base, offset);
            }
            Some(second) => {
                out.transfer(self.is_load, 1 << register, base, offset);
                out.transfer(self.is_load, 1 << second, base, offset + 4);
            }
            None if width.bytes == 4 => out.transfer(self.is_load, 1 << register, base, offset),
            None if self.is_load => out.op(Op::LoadPart { to: register, base, offset, width }),
            None => {}
        }
        if self.writes_back {
            out.add(base, base, distance);
        }
        // Linker stubs jump through ip, through a literal, or with lr pointing at the GOT.
        let is_stub =
            base == IP && self.writes_back || base == PC || base == 14 && self.writes_back;
        self.jump_if_loads_pc(if is_stub { Reach::Away } else { Reach::Any }, out);
    }

    pub fn by_register(&self, index: u8, out: &mut Instruction) {
        let Access { register, base, width, .. } = *self;
        if base == PC {
            out.op(Op::Address { to: PC, address: self.pc });
        }
        match self.second {
            _ if !self.is_load => {}
            None if self.is_upward && self.is_indexed && base != SP => {
                out.sum(TEMPORARY, base, index);
                out.op(Op::LoadPart { to: register, base: TEMPORARY, offset: 0, width });
            }
            second => out.op(Op::Kill(1 << register | 1 << second.unwrap_or(register))),
        }
        if self.writes_back {
            out.kill(base);
        }
        self.jump_if_loads_pc(Reach::Local, out);
    }

    fn jump_if_loads_pc(&self, reach: Reach, out: &mut Instruction) {
        // Narrower loads of the pc are prefetch hints.
        if self.is_load && self.register == PC && self.width.bytes == 4 {
            out.flow = Flow::Indirect(PC, reach);
        }
    }
}

/// LDM and STM.
pub(super) fn multiple(word: Bits, out: &mut Instruction) {
    let (registers, base, is_load) = (word.field(0, 16), word.small(16, 4), word.bit(20));
    let bytes = 4 * registers.count_ones() as i32;
    let (is_upward, step) = (word.bit(23), 4 * i32::from(word.bit(24)));
    out.transfer(is_load, registers, base, if is_upward { step } else { 4 - step - bytes });
    if word.bit(21) && !(is_load && registers >> base & 1 == 1) {
        out.add(base, base, if is_upward { bytes } else { -bytes });
    }
    if word.bit(22) || registers == 0 {
        out.flow = Flow::Invalid;
    } else if is_load && word.bit(PC.into()) {
        out.flow = Flow::Indirect(PC, Reach::Any);
    }
}

/// Floating-point transfers, among others.
pub(super) fn coprocessor(word: Bits, pc: u32, out: &mut Instruction) {
    let (base, register) = (word.small(16, 4), word.small(12, 4));
    let distance = word.field(0, 8) as i32 * if word.bit(23) { 4 } else { -4 };
    if word.bit(25) {
        if word.bit(4) && word.bit(20) {
            out.kill(register);
        }
    } else if word.field(21, 4) == 2 {
        if word.bit(20) {
            out.op(Op::Kill(1 << base | 1 << register));
        }
    } else if word.bit(21) {
        out.add(base, base, distance);
    } else if word.bit(20) {
        if base == PC {
            out.op(Op::Address { to: PC, address: pc });
        }
        out.op(Op::Touch { base, offset: distance, bytes: if word.bit(8) { 8 } else { 4 } });
    }
}

/// NEON's VLDn and VSTn.
pub(super) fn vector_transfer(word: Bits, out: &mut Instruction) {
    let base = word.small(16, 4);
    if word.bit(21) && !word.bit(23) {
        out.op(Op::Touch { base, offset: 0, bytes: if word.field(8, 4) == 10 { 16 } else { 8 } });
    }
    if word.small(0, 4) != PC {
        out.kill(base);
    }
}
