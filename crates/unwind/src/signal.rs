//! Signal frames: the code that handlers return to, and where the kernel saved the registers.
//!
//! The layouts are kernel ABI, so they serve C libraries with and without tables for this code.

use crate::code::Code;
use crate::{Registers, Stack};
use pocketprof_elf::{Arch, Machine};

/// An index into [`LAYOUTS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalFrame(u8);

struct Layout {
    arch: Arch,
    /// The instructions that make the `sigreturn` call.
    code: &'static [u8],
    /// The offsets into `code` at which the stack pointer is as the handler's return left it.
    instructions: &'static [u8],
    /// Bytes from that stack pointer to the first saved register.
    start: u16,
    /// What each saved word holds, as a DWARF number.
    slots: &'static [u8],
}

const PC: u8 = 0xff;

const LAYOUTS: &[Layout] = &[Layout {
    arch: Arch::X86_64,
    code: b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05",
    instructions: &[0, 7, 9],
    start: 40,
    slots: &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC],
}];

impl SignalFrame {
    /// The frame, and the address where its code starts, if `address` is in such code.
    pub(crate) fn at(code: Code, address: u64) -> Option<(SignalFrame, u64)> {
        let mut buffer = [0; 16];
        let layouts = LAYOUTS.iter().zip(0..).filter(|(l, _)| l.arch == code.headers.machine.arch);
        for (layout, index) in layouts {
            for start in layout.instructions.iter().map(|&back| address.wrapping_sub(back.into())) {
                if code.read(start, &mut buffer).starts_with(layout.code) {
                    return Some((SignalFrame(index), start));
                }
            }
        }
        None
    }

    /// The registers of the code that the signal interrupted.
    pub(crate) fn restore(self, machine: Machine, sp: u64, stack: &Stack) -> Option<Registers> {
        let layout = &LAYOUTS[usize::from(self.0)];
        let mut registers = Registers::default();
        for (&register, index) in layout.slots.iter().zip(0..) {
            let offset = u64::from(layout.start) + index * machine.word_bytes();
            let value = stack.word(machine, sp.wrapping_add(offset))?;
            match register {
                PC => registers.pc = value,
                _ => registers.set(register, value),
            }
        }
        Some(registers)
    }
}
