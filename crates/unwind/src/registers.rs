//! Registers by their DWARF numbers, and which of them unwinding follows.

use pocketprof_elf::Arch;

/// The registers that lead from a frame to its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abi {
    pub sp: u8,
    /// Where a call leaves its return address, if not on the stack.
    pub link: Option<u8>,
    /// The two callee-saved registers that code uses to find its frame; the usual one first.
    pub frame: [u8; 2],
}

impl Abi {
    pub fn of(arch: Arch) -> Option<Abi> {
        let (sp, link, frame) = match arch {
            // rbp, and rbx for the dynamic linker's resolver.
            Arch::X86_64 => (7, None, [6, 3]),
            Arch::X86 => (4, None, [5, 3]),
            // ARM code uses r11 and Thumb code r7.
            Arch::Arm => (13, Some(14), [11, 7]),
            Arch::Aarch64 => (31, Some(30), [29, 19]),
            // s8, and s1 for MIPS16.
            Arch::Mips => (29, Some(31), [30, 17]),
            Arch::Riscv => (2, Some(1), [8, 9]),
            Arch::Other(_) => return None,
        };
        Some(Abi { sp, link, frame })
    }
}

/// All general registers are known in an interrupted frame, and only a few in its callers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub pc: u64,
    /// They come from a signal frame or a stopped thread, so none is stale.
    pub are_current: bool,
    values: [u64; 32],
    known: u32,
}

impl Registers {
    #[inline]
    pub fn get(&self, register: u8) -> Option<u64> {
        let value = *self.values.get(usize::from(register))?;
        (self.known >> register & 1 == 1).then_some(value)
    }

    /// Ignores numbers past the general registers.
    #[inline]
    pub fn set(&mut self, register: u8, value: u64) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value;
            self.known |= 1 << register;
        }
    }

    #[inline]
    pub fn forget_all(&mut self) {
        self.known = 0;
    }
}
