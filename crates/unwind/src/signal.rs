//! Signal frames: the code that handlers return to, and where the kernel saved the registers.
//!
//! The layouts are kernel ABI, so they serve C libraries with and without tables for this code,
//! and the kernel's own copies of it.

use crate::code::Code;
use crate::{Registers, Stack};
use pocketprof_elf::{Arch, Endian, Machine};

/// Where the saved registers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalFrame {
    /// Bytes from the stack pointer to the first of them.
    start: u16,
}

struct Trampoline {
    arch: Arch,
    /// The instructions that make the `sigreturn` call, little-endian.
    code: &'static [u8],
    /// The offsets into `code` at which the frame is at `start`. The last is after the call.
    instructions: &'static [u8],
    start: u16,
}

const fn trampoline(arch: Arch, code: &'static [u8], at: &'static [u8], start: u16) -> Trampoline {
    Trampoline { arch, code, instructions: at, start }
}

/// A frame for `rt_sigreturn` holds this much `siginfo_t` more than one for `sigreturn`.
const INFO: u16 = 128;

const TRAMPOLINES: &[Trampoline] = &[
    trampoline(Arch::X86_64, b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", &[0, 7, 9], 40),
    // The first instruction pops the signal's number.
    trampoline(Arch::X86, b"\x58\xb8\x77\0\0\0\xcd\x80", &[0], 20),
    trampoline(Arch::X86, b"\x58\xb8\x77\0\0\0\xcd\x80", &[1, 6, 8], 16),
    trampoline(Arch::X86, b"\xb8\xad\0\0\0\xcd\x80", &[0, 5, 7], INFO + 48),
    // ARM, ARM with the call's number in the `svc` as the kernel has it, Thumb-1 and Thumb-2.
    trampoline(Arch::Arm, b"\x77\x70\xa0\xe3\0\0\0\xef", &[0, 4, 8], 32),
    trampoline(Arch::Arm, b"\xad\x70\xa0\xe3\0\0\0\xef", &[0, 4, 8], INFO + 32),
    trampoline(Arch::Arm, b"\x77\x70\xa0\xe3\x77\0\x90\xef", &[0, 4, 8], 32),
    trampoline(Arch::Arm, b"\xad\x70\xa0\xe3\xad\0\x90\xef", &[0, 4, 8], INFO + 32),
    // arm64's copies for 32-bit programs.
    trampoline(Arch::Arm, b"\x77\x70\xa0\xe3\x77\0\0\xef", &[0, 4, 8], 32),
    trampoline(Arch::Arm, b"\xad\x70\xa0\xe3\xad\0\0\xef", &[0, 4, 8], INFO + 32),
    trampoline(Arch::Arm, b"\x77\x27\x77\xdf", &[0, 2, 4], 32),
    trampoline(Arch::Arm, b"\xad\x27\xad\xdf", &[0, 2, 4], INFO + 32),
    trampoline(Arch::Arm, b"\x77\x27\0\xdf", &[0, 2, 4], 32),
    trampoline(Arch::Arm, b"\xad\x27\0\xdf", &[0, 2, 4], INFO + 32),
    trampoline(Arch::Arm, b"\x4f\xf0\x77\x07\0\xdf", &[0, 4, 6], 32),
    trampoline(Arch::Arm, b"\x4f\xf0\xad\x07\0\xdf", &[0, 4, 6], INFO + 32),
    trampoline(Arch::Aarch64, b"\x68\x11\x80\xd2\x01\0\0\xd4", &[0, 4, 8], INFO + 184),
    trampoline(Arch::Mips, b"\x17\x10\x02\x24\x0c\0\0\0", &[0, 4, 8], 32),
    trampoline(Arch::Mips, b"\x61\x10\x02\x24\x0c\0\0\0", &[0, 4, 8], INFO + 56),
    trampoline(Arch::Riscv, b"\x93\x08\xb0\x08\x73\0\0\0", &[0, 4, 8], INFO + 176),
];

const MAX_CODE_BYTES: usize = 9;
const PC: u8 = 0xff;
const ARM_STATUS: u8 = 0xfe;
const ARM_THUMB_FLAG: u32 = 5;
const OTHER: u8 = 0xfd;

/// What the saved word number `index` holds, as a DWARF number. `None` after the last.
fn slot(arch: Arch, index: u8) -> Option<u8> {
    let listed = |slots: &[u8]| slots.get(usize::from(index)).copied();
    match (arch, index) {
        (Arch::X86_64, _) => listed(&[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC]),
        (Arch::X86, _) => listed(&[7, 6, 5, 4, 3, 2, 1, 0, OTHER, OTHER, PC]),
        (Arch::Arm, 15) | (Arch::Aarch64, 32) | (Arch::Mips | Arch::Riscv, 0) => Some(PC),
        (Arch::Arm, 16) => Some(ARM_STATUS),
        (Arch::Arm, ..15) | (Arch::Aarch64 | Arch::Riscv, ..32) => Some(index),
        (Arch::Mips, ..=32) => Some(index - 1),
        _ => None,
    }
}

impl SignalFrame {
    /// The frame, and the address where its code starts, if `address` is in such code.
    pub(crate) fn at(code: Code, address: u64, is_return: bool) -> Option<(SignalFrame, u64)> {
        let machine = code.headers.machine;
        let mut found = None;
        for trampoline in TRAMPOLINES.iter().filter(|known| known.arch == machine.arch) {
            // One trampoline may end where the next starts.
            for &back in trampoline.instructions {
                if back != 0 && (is_return || found.is_some()) {
                    break;
                }
                let (start, mut buffer) = (address.wrapping_sub(back.into()), [0; MAX_CODE_BYTES]);
                let count = code.read(start, &mut buffer).len();
                if machine.arch == Arch::Mips && machine.endian == Endian::Big {
                    buffer.chunks_exact_mut(4).for_each(<[u8]>::reverse);
                }
                if buffer[..count].starts_with(trampoline.code) {
                    found = Some((SignalFrame { start: trampoline.start }, start));
                }
            }
        }
        found
    }

    /// The registers of the code that the signal interrupted.
    pub(crate) fn restore(self, machine: Machine, sp: u64, stack: &Stack) -> Option<Registers> {
        // MIPS saves 64 bits of each register even for 32-bit programs.
        let saved =
            Machine { is_64_bit: machine.is_64_bit || machine.arch == Arch::Mips, ..machine };
        let mut registers = Registers::default();
        registers.are_current = true;
        let mut address = sp.wrapping_add(self.start.into());
        for register in (0..).map_while(|index| slot(machine.arch, index)) {
            let value = stack.word(saved, address)? & machine.word_mask();
            match register {
                PC => registers.pc = value,
                ARM_STATUS => registers.pc |= value >> ARM_THUMB_FLAG & 1,
                _ => registers.set(register, value),
            }
            address = address.wrapping_add(saved.word_bytes());
        }
        Some(registers)
    }
}
