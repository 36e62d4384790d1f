//! One small decoder for each instruction set.
//!
//! A decoder knows all control flow, every write to a general register, and the arithmetic that
//! builds frames and finds jump tables. All else is an instruction that does nothing.

mod aarch64;
mod arm;
mod instruction;
mod mips;
mod mips16;
mod riscv;
mod text;
mod thumb;

pub(crate) use instruction::{ALWAYS, Delay, Flow, Instruction, Op, Reach, Table, Width};
pub(crate) use text::{Blocks, Text};
pub(crate) use thumb::switch_helper;

use pocketprof_elf::{Arch, Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isa {
    Arm,
    Thumb,
    Aarch64,
    Mips,
    Mips16,
    Riscv,
}

/// How compilers and Linux use an instruction set's registers.
pub(crate) struct Convention {
    pub sp: u8,
    /// The link register, then [`Abi::frame`](crate::Abi::frame).
    pub followed: [u8; 3],
    pub frame_pointer: u8,
    /// The registers that survive a call.
    pub preserved: u32,
    /// The register that always reads as zero, as a mask.
    pub zero: u32,
    pub word_bytes: i32,
    /// The register that holds a system call's number.
    pub call_number: u8,
    /// The registers that a system call changes.
    pub results: u32,
    pub clone_number: i32,
    /// `exit`, and the calls that return from signal handlers.
    pub final_numbers: [i32; 3],
}

const ARM: Convention = Convention {
    sp: 13,
    followed: [14, 11, 7],
    frame_pointer: 11,
    preserved: 0x2ff0,
    zero: 0,
    word_bytes: 4,
    call_number: 7,
    results: 1,
    clone_number: 120,
    final_numbers: [1, 119, 173],
};
const AARCH64: Convention = Convention {
    sp: 31,
    followed: [30, 29, 19],
    frame_pointer: 29,
    preserved: 0xbff8_0000,
    zero: 0,
    word_bytes: 8,
    call_number: 8,
    results: 1,
    clone_number: 220,
    final_numbers: [93, 139, 139],
};
const MIPS: Convention = Convention {
    sp: 29,
    followed: [31, 30, 17],
    frame_pointer: 30,
    preserved: 0x70ff_0001,
    zero: 1,
    word_bytes: 4,
    call_number: 2,
    results: 0x8c,
    clone_number: 4120,
    final_numbers: [4001, 4119, 4193],
};
const RISCV: Convention = Convention {
    sp: 2,
    followed: [1, 8, 9],
    frame_pointer: 8,
    preserved: 0x0ffc_0305,
    zero: 1,
    call_number: 17,
    results: 1 << 10,
    ..AARCH64
};

impl Isa {
    /// `mode_bit` is bit 0 of a code address.
    pub fn of(machine: Machine, mode_bit: bool) -> Option<Isa> {
        match (machine.arch, machine.is_64_bit) {
            (Arch::Arm, false) => Some(if mode_bit { Isa::Thumb } else { Isa::Arm }),
            (Arch::Mips, false) => Some(if mode_bit { Isa::Mips16 } else { Isa::Mips }),
            (Arch::Aarch64, true) => Some(Isa::Aarch64),
            (Arch::Riscv, true) => Some(Isa::Riscv),
            _ => None,
        }
    }

    /// The other instruction set that the same program may hold.
    pub fn other(self) -> Option<Isa> {
        match self {
            Isa::Arm => Some(Isa::Thumb),
            Isa::Thumb => Some(Isa::Arm),
            Isa::Mips => Some(Isa::Mips16),
            Isa::Mips16 => Some(Isa::Mips),
            Isa::Aarch64 | Isa::Riscv => None,
        }
    }

    pub fn convention(self) -> &'static Convention {
        match self {
            Isa::Arm => &ARM,
            Isa::Thumb => &Convention { frame_pointer: 7, ..ARM },
            Isa::Aarch64 => &AARCH64,
            Isa::Mips => &MIPS,
            Isa::Mips16 => &Convention { frame_pointer: 17, ..MIPS },
            Isa::Riscv => &RISCV,
        }
    }

    pub fn is_aligned(self, address: u32) -> bool {
        address & if matches!(self, Isa::Arm | Isa::Aarch64 | Isa::Mips) { 3 } else { 1 } == 0
    }

    /// How far from their users compilers put constants between the instructions, if they do.
    pub fn literal_reach(self) -> u32 {
        match self {
            Isa::Mips | Isa::Riscv => 0,
            Isa::Arm | Isa::Thumb | Isa::Aarch64 => 4200,
            Isa::Mips16 => 32 << 10,
        }
    }

    /// Whether the bytes at `address` look like the instruction that starts a frame or a PLT stub.
    #[inline]
    pub fn is_prologue(self, text: &mut Text, address: u32) -> bool {
        self.is_aligned(address)
            && match self {
                Isa::Arm => arm::is_prologue(text, address),
                Isa::Thumb => thumb::is_prologue(text, address),
                Isa::Aarch64 => aarch64::is_prologue(text.word(address)),
                Isa::Mips => mips::is_prologue(text.word(address)),
                Isa::Mips16 => mips16::is_prologue(text, address),
                Isa::Riscv => riscv::is_prologue(text, address),
            }
    }

    /// What the instruction at `at` reads, if it looks like a load of a later word of the code.
    pub fn literal_address(self, text: &mut Text, at: u32) -> Option<u32> {
        match self {
            Isa::Arm => arm::literal_address(text, at),
            Isa::Thumb => thumb::literal_address(text, at),
            Isa::Mips16 => mips16::literal_address(text, at),
            _ => None,
        }
    }

    /// Whether the word at `address` may be a constant, and some instruction before loads it.
    pub fn is_literal(self, text: &mut Text, address: u32) -> bool {
        const MAX_HALVES_BACK: u32 = 2052;
        let value = text.number(address, 4);
        let is_plausible = match self {
            Isa::Arm => value >> 28 != ALWAYS.into(),
            Isa::Thumb | Isa::Mips16 => value.wrapping_add(1 << 26) < 1 << 27,
            _ => false,
        };
        let mut users = (1..=MAX_HALVES_BACK).map(|back| address.wrapping_sub(2 * back));
        is_plausible
            && address & 3 == 0
            && users.any(|at| self.literal_address(text, at) == Some(address))
    }

    /// How many bytes of filler, such as toolchains and the kernel put between functions, are at `address`.
    pub fn padding(self, text: &mut Text, address: u32) -> u32 {
        let (half, word) = (text.half(address), text.word(address));
        let (is_short, is_long) = match self {
            Isa::Arm | Isa::Thumb => (
                self == Isa::Thumb && matches!(half, 0xbf00 | 0x46c0 | 0xd4d4)
                    || half == 0 && (self == Isa::Thumb && address & 2 != 0),
                matches!(
                    word,
                    0 | 0xe320_f000 | 0xe1a0_0000 | 0x8000_f3af | 0xd4d4_d4d4 | 0xe7fd_def1
                ),
            ),
            Isa::Aarch64 => (false, matches!(word, 0 | 0xd503_201f | 0xd4d4_d4d4)),
            Isa::Mips | Isa::Mips16 => (
                self == Isa::Mips16 && (half == 0x6500 || half == 0 && address & 2 != 0),
                matches!(word, 0 | 0xefef_efef | 0x0417_0001) && address & 2 == 0,
            ),
            Isa::Riscv => (half <= 1, word == 0x13),
        };
        if is_short { 2 } else { 4 * u32::from(is_long) }
    }
}

pub(crate) use arm::{
    BX_LR, is_amid_arm, is_mostly_unconditional as may_be_arm, typical_words as typical_arm_words,
};

/// A position in a stream of instructions.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub isa: Isa,
    pub address: u32,
    /// The conditions that an IT instruction has set for the next ones, as Thumb's ITSTATE.
    if_then: u8,
    /// In a delay slot, how far back its jump is.
    jump_bytes: u8,
}

impl Cursor {
    pub fn new(isa: Isa, address: u32) -> Cursor {
        Cursor { isa, address, if_then: 0, jump_bytes: 0 }
    }

    pub fn next(&mut self, text: &mut Text) -> Instruction {
        let mut instruction = Instruction::new(self.address);
        self.decode(text, &mut instruction);
        instruction
    }

    /// The same as [`Cursor::next`], in place.
    #[inline(never)]
    pub fn decode(&mut self, text: &mut Text, out: &mut Instruction) {
        let at = self.address;
        out.reset(at);
        match self.isa {
            isa if !text.segment.contains(&at) || !isa.is_aligned(at) => out.flow = Flow::Invalid,
            Isa::Arm => arm::decode(text, at, out),
            Isa::Thumb => thumb::decode(text, at, &mut self.if_then, out),
            Isa::Aarch64 => aarch64::decode(text.word(at), at, out),
            Isa::Mips => mips::decode(text, at, out),
            Isa::Mips16 => mips16::decode(text, at, self.jump_bytes, out),
            Isa::Riscv => riscv::decode(text, at, out),
        }
        self.address = at.wrapping_add(out.bytes.into());
        self.jump_bytes = if out.delay == Delay::None { 0 } else { out.bytes };
    }
}

/// The target, if it is known, of the call that returns to `address`. `None` if no call does.
pub(crate) fn call_before(text: &mut Text, isa: Isa, address: u32) -> Option<Option<u32>> {
    let lengths: &[u32] = match isa {
        Isa::Arm | Isa::Aarch64 => &[4],
        Isa::Thumb | Isa::Riscv => &[4, 2],
        Isa::Mips => &[8],
        Isa::Mips16 => &[6, 4, 2],
    };
    lengths.iter().find_map(|&length| {
        let mut cursor = Cursor::new(isa, address.wrapping_sub(length));
        let instruction = cursor.next(text);
        if instruction.delay != Delay::None {
            cursor.next(text);
        }
        match instruction.flow {
            _ if cursor.address != address => None,
            Flow::Call(target) => Some(target),
            _ => None,
        }
    })
}
