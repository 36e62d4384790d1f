//! How long an instruction is: all that the shadow stack needs to know of its bits.

use pocketprof_elf::Arch;

use super::stub::Stub;

pub struct Extent {
    /// Past the instruction and its delay slot.
    pub end: u64,
    pub delay_slot: Option<u64>,
}

impl Extent {
    /// Of the instruction at `pc`; or of the next, which the step over a system call runs too.
    pub fn of(stub: &Stub, pc: u64, has_mode_bit: bool) -> Extent {
        let (machine, code) = (stub.machine, &stub.read(pc, 4));
        let half = machine.endian.u16(code, 0).unwrap_or(0);
        let word = machine.endian.u32(code, 0).unwrap_or(0);
        let (own, slot) = match (machine.arch, has_mode_bit) {
            (Arch::Arm, true) if half == 0xdf00 => return Extent::of(stub, pc + 2, true),
            (Arch::Arm, false) if word == 0xef00_0000 => return Extent::of(stub, pc + 4, false),
            (Arch::Mips, false) if word == 0x0c => return Extent::of(stub, pc + 4, false),
            (Arch::Riscv, _) if word == 0x73 => return Extent::of(stub, pc + 4, false),
            (Arch::Arm, true) if half < 0xe800 => (2, 0),
            (Arch::Riscv, _) if half & 3 != 3 => (2, 0),
            // `jal` and `jalx`; `jr` and `jalr`; `extend`; the rest.
            (Arch::Mips, true) if half >> 11 == 3 => (4, 2),
            (Arch::Mips, true) if half & 0xf89f == 0xe800 => (2, 2),
            (Arch::Mips, true) if half >> 11 == 30 => (4, 0),
            (Arch::Mips, true) => (2, 0),
            (Arch::Mips, false) if is_mips_branch(word) => (4, 4),
            _ => (4, 0),
        };
        Extent { end: pc + own + slot, delay_slot: (slot > 0).then_some(pc + own) }
    }
}

fn is_mips_branch(word: u32) -> bool {
    match word >> 26 {
        0 => matches!(word & 63, 8 | 9),
        17 => word >> 21 & 31 == 8,
        opcode => matches!(opcode, 1..=7 | 20..=23 | 29),
    }
}
