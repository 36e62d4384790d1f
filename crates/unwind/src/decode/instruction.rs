//! The form that every decoder produces: what an instruction does to registers, and where it goes.

/// Registers have their DWARF numbers, and a set of them is a bit mask.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    /// The registers get values that do not matter.
    Kill(u32),
    Constant {
        to: u8,
        value: i32,
    },
    /// A constant that was derived from the pc.
    Address {
        to: u8,
        address: u32,
    },
    /// Also a move.
    Add {
        to: u8,
        from: u8,
        amount: i32,
    },
    Or {
        to: u8,
        from: u8,
        bits: i32,
    },
    /// Left shifts and negation.
    Multiply {
        to: u8,
        from: u8,
        factor: i32,
    },
    /// `left + (right << shift)`.
    Sum {
        to: u8,
        left: u8,
        right: u8,
        shift: u8,
    },
    Difference {
        to: u8,
        left: u8,
        right: u8,
    },
    /// Whole registers from consecutive words, the lowest number first.
    Load {
        registers: u32,
        base: u8,
        offset: i32,
    },
    Store {
        registers: u32,
        base: u8,
        offset: i32,
    },
    /// A load of less than a register, which may be from a jump table.
    LoadPart {
        to: u8,
        base: u8,
        offset: i32,
        width: Width,
    },
    /// Reads data into registers that are not followed.
    Touch {
        base: u8,
        offset: i32,
        bytes: u8,
    },
    /// A range check, which a jump table with this many entries may follow.
    Limit(u32),
    /// The same, by testing whether the first register is below the second.
    LimitBy(u8, u8),
    /// The same, by comparing with the highest index, which either register may hold.
    Compare(u8, u8),
    /// The jump table entry that was loaded last is signed after all.
    SignEntry,
    SystemCall,
}

impl Op {
    pub fn written(self) -> u32 {
        match self {
            Op::Kill(registers) | Op::Load { registers, .. } => registers,
            Op::Constant { to, .. }
            | Op::Address { to, .. }
            | Op::Add { to, .. }
            | Op::Or { to, .. }
            | Op::Multiply { to, .. }
            | Op::Sum { to, .. }
            | Op::Difference { to, .. }
            | Op::LoadPart { to, .. } => 1 << to,
            _ => 0,
        }
    }
}

/// The size of a jump table's entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Width {
    pub bytes: u8,
    pub signed: bool,
}

impl Width {
    pub const WORD: Width = Width { bytes: 4, signed: true };
}

/// Entry `n` leads to `base + (entry << shift)`. With a width of zero the entries are branches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Table {
    pub address: u32,
    pub base: u32,
    pub width: Width,
    pub shift: u8,
}

/// What a jump through a register is used for, as far as its encoding tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Switches and computed gotos.
    Local,
    /// Tail calls and linker stubs.
    Away,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Jump(u32),
    /// With its target, if the instruction holds it.
    Call(Option<u32>),
    /// RISC-V's call through t0, to a routine that builds the caller's frame.
    Millicode(u32),
    Indirect(u8, Reach),
    Table(Table),
    Trap,
    Invalid,
}

/// Whether the next instruction runs before the jump takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delay {
    None,
    Always,
    IfTaken,
}

/// ARM's condition code for "always". Flipping bit 0 of any lower code gives its opposite.
pub(crate) const ALWAYS: u8 = 14;
/// The condition of a branch that compares registers itself.
pub(crate) const SOMETIMES: u8 = 16;

const MAX_OPS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub address: u32,
    pub bytes: u8,
    pub condition: u8,
    pub flow: Flow,
    pub delay: Delay,
    count: u8,
    ops: [Op; MAX_OPS],
}

impl Instruction {
    pub fn new(address: u32) -> Instruction {
        Instruction {
            address,
            bytes: 4,
            condition: ALWAYS,
            flow: Flow::Next,
            delay: Delay::None,
            count: 0,
            ops: [Op::Kill(0); MAX_OPS],
        }
    }

    pub(super) fn reset(&mut self, address: u32) {
        (self.address, self.bytes, self.condition) = (address, 4, ALWAYS);
        (self.flow, self.delay, self.count) = (Flow::Next, Delay::None, 0);
    }

    pub fn ops(&self) -> &[Op] {
        &self.ops[..self.count.into()]
    }

    pub fn op(&mut self, op: Op) {
        match self.ops.get_mut(usize::from(self.count)) {
            Some(slot) => (*slot, self.count) = (op, self.count + 1),
            None => self.flow = Flow::Invalid,
        }
    }

    pub fn kill(&mut self, register: u8) {
        self.op(Op::Kill(1 << register));
    }

    pub fn add(&mut self, to: u8, from: u8, amount: i32) {
        self.op(Op::Add { to, from, amount });
    }

    pub fn sum(&mut self, to: u8, left: u8, right: u8) {
        self.op(Op::Sum { to, left, right, shift: 0 });
    }

    pub fn shift_left(&mut self, to: u8, from: u8, count: u32) {
        self.op(Op::Multiply { to, from, factor: 1i32.checked_shl(count).unwrap_or(0) });
    }

    /// A switch on a few low bits, with every case present, needs no other range check.
    pub fn mask(&mut self, to: u8, bits: i32) {
        self.kill(to);
        if matches!(bits, 3 | 7 | 15 | 31) {
            self.op(Op::Limit(bits as u32 + 1));
        }
    }

    pub fn transfer(&mut self, is_load: bool, registers: u32, base: u8, offset: i32) {
        self.op(match is_load {
            true => Op::Load { registers, base, offset },
            false => Op::Store { registers, base, offset },
        });
    }

    pub fn load_part(&mut self, to: u8, base: u8, offset: i32, bytes: u8, signed: bool) {
        self.op(Op::LoadPart { to, base, offset, width: Width { bytes, signed } });
    }

    pub fn jump(&mut self, from: u32, distance: i32) {
        self.flow = Flow::Jump(from.wrapping_add_signed(distance));
    }

    pub fn branch(&mut self, from: u32, distance: i32) {
        self.jump(from, distance);
        self.condition = SOMETIMES;
    }

    pub fn call(&mut self, from: u32, distance: i32) {
        self.flow = Flow::Call(Some(from.wrapping_add_signed(distance)));
    }
}

/// The fields of an encoded instruction.
#[derive(Clone, Copy)]
pub(super) struct Bits(pub u32);

impl Bits {
    #[inline(always)]
    pub fn field(self, low: u32, count: u32) -> u32 {
        self.0 >> low & ((1 << count) - 1)
    }

    #[inline(always)]
    pub fn small(self, low: u32, count: u32) -> u8 {
        self.field(low, count) as u8
    }

    #[inline(always)]
    pub fn signed(self, low: u32, count: u32) -> i32 {
        ((self.0 << (32 - low - count)) as i32) >> (32 - count)
    }

    #[inline(always)]
    pub fn bit(self, number: u32) -> bool {
        self.0 >> number & 1 == 1
    }

    #[inline(always)]
    pub fn matches(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    /// Joins the `(low, count)` fields, the most significant first.
    #[inline(always)]
    pub fn gather<const N: usize>(self, fields: [(u32, u32); N]) -> u32 {
        fields.iter().fold(0, |value, &(low, count)| value << count | self.field(low, count))
    }

    #[inline(always)]
    pub fn gather_signed<const N: usize>(self, fields: [(u32, u32); N]) -> i32 {
        Bits(self.gather(fields)).signed(0, fields.iter().map(|field| field.1).sum())
    }
}
