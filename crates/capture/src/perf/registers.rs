//! From the kernel's register numbers (`asm/perf_regs.h`) to DWARF's.

use super::UserStack;
use pocketprof_elf::{Arch, Machine};
use pocketprof_unwind::Registers;

const PC: u8 = 0xff;
const OTHER: u8 = 0xfe;

/// The general registers and the program counter, as `sample_regs_user`.
pub fn register_mask(kernel: Arch) -> u64 {
    match kernel {
        Arch::X86 => 0x1ff,
        Arch::X86_64 => 0xff_01ff,
        Arch::Arm => 0xffff,
        Arch::Aarch64 => 0x1_ffff_ffff,
        // Asking for k0 or k1 makes the kernel print a warning.
        Arch::Mips => 0xf3ff_ffff,
        Arch::Riscv => 0xffff_ffff,
        Arch::Other(_) => 0,
    }
}

fn dwarf_number(kernel: Arch, program: Arch, index: u32) -> u8 {
    let index = index as u8;
    match (kernel, program, index) {
        (_, Arch::X86_64, 0..=8) => [0, 3, 2, 1, 4, 5, 6, 7, PC][usize::from(index)],
        (_, Arch::X86_64, 16..=23) => index - 8,
        (_, Arch::X86, 0..=8) => [0, 3, 1, 2, 6, 7, 5, 4, PC][usize::from(index)],
        (Arch::Aarch64, _, 32) | (Arch::Arm, _, 15) | (Arch::Mips | Arch::Riscv, _, 0) => PC,
        (Arch::Aarch64, Arch::Arm, 30) => 14,
        (Arch::Aarch64, Arch::Arm, 31) => 13,
        (_, Arch::Arm, 0..=14) | (_, Arch::Aarch64 | Arch::Mips | Arch::Riscv, _) => index,
        _ => OTHER,
    }
}

/// The program's machine, which differs from the kernel's for 32-bit programs, and its registers.
pub(crate) fn user_registers(kernel: Machine, user: &UserStack) -> (Machine, Registers) {
    let (is_64_bit, mut mask) = (user.is_64_bit, user.register_mask);
    let arch = match (kernel.arch, is_64_bit) {
        (Arch::X86_64, false) => Arch::X86,
        (Arch::Aarch64, false) => Arch::Arm,
        (arch, _) => arch,
    };
    let machine = Machine { arch, is_64_bit, ..kernel };
    let mut registers = Registers::default();
    for value in user.registers.chunks_exact(8) {
        // MIPS extends the sign of 32-bit values.
        let value = kernel.endian.u64(value, 0).unwrap_or(0) & machine.word_mask();
        match dwarf_number(kernel.arch, arch, mask.trailing_zeros()) {
            PC => registers.pc = value,
            number => registers.set(number, value),
        }
        mask &= mask.wrapping_sub(1);
    }
    (machine, registers)
}
