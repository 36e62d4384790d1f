//! Architecture, word size and byte order, as data.

use core::fmt;
use object::elf;

/// An instruction set family. [`Machine`] adds the word size and byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    X86,
    X86_64,
    Arm,
    Aarch64,
    Mips,
    Riscv,
    /// One that we can name functions for but not unwind, by its ELF number.
    Other(u16),
}

const ELF_NUMBERS: [(Arch, u16); 6] = [
    (Arch::X86, elf::EM_386.0),
    (Arch::X86_64, elf::EM_X86_64.0),
    (Arch::Arm, elf::EM_ARM.0),
    (Arch::Aarch64, elf::EM_AARCH64.0),
    (Arch::Mips, elf::EM_MIPS.0),
    (Arch::Riscv, elf::EM_RISCV.0),
];

impl Arch {
    pub fn from_elf(number: u16) -> Arch {
        ELF_NUMBERS.iter().find(|known| known.1 == number).map_or(Arch::Other(number), |k| k.0)
    }

    pub fn to_elf(self) -> u16 {
        match self {
            Arch::Other(number) => number,
            _ => ELF_NUMBERS.iter().find(|known| known.0 == self).map_or(0, |known| known.1),
        }
    }

    /// Whether bit 0 of a code address selects Thumb or MIPS16 instead of naming a byte.
    pub fn has_mode_bit(self) -> bool {
        matches!(self, Arch::Arm | Arch::Mips)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endian {
    Little,
    Big,
}

macro_rules! read_integer {
    ($name:ident) => {
        /// The integer at byte `at`, if all of it is there.
        #[inline]
        pub fn $name(self, bytes: &[u8], at: usize) -> Option<$name> {
            let bytes = *bytes.get(at..)?.first_chunk()?;
            Some(match self {
                Endian::Little => $name::from_le_bytes(bytes),
                Endian::Big => $name::from_be_bytes(bytes),
            })
        }
    };
}

impl Endian {
    pub const NATIVE: Endian =
        if cfg!(target_endian = "big") { Endian::Big } else { Endian::Little };

    read_integer!(u16);
    read_integer!(u32);
    read_integer!(u64);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    pub arch: Arch,
    pub is_64_bit: bool,
    pub endian: Endian,
}

impl Machine {
    pub const X86_64: Machine =
        Machine { arch: Arch::X86_64, is_64_bit: true, endian: Endian::Little };

    #[inline]
    pub fn word_bytes(self) -> u64 {
        if self.is_64_bit { 8 } else { 4 }
    }

    /// All the bits of a word; address arithmetic wraps within it.
    #[inline]
    pub fn word_mask(self) -> u64 {
        if self.is_64_bit { u64::MAX } else { u32::MAX.into() }
    }

    #[inline]
    pub fn word(self, bytes: &[u8], at: usize) -> Option<u64> {
        if self.is_64_bit {
            self.endian.u64(bytes, at)
        } else {
            self.endian.u32(bytes, at).map(u64::from)
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let big = self.endian == Endian::Big;
        f.write_str(match (self.arch, self.is_64_bit, big) {
            (Arch::X86, ..) => "i686",
            (Arch::X86_64, ..) => "x86_64",
            (Arch::Arm, _, false) => "arm",
            (Arch::Arm, _, true) => "armeb",
            (Arch::Aarch64, _, false) => "aarch64",
            (Arch::Aarch64, _, true) => "aarch64_be",
            (Arch::Mips, false, false) => "mipsel",
            (Arch::Mips, false, true) => "mips",
            (Arch::Mips, true, false) => "mips64el",
            (Arch::Mips, true, true) => "mips64",
            (Arch::Riscv, false, _) => "riscv32",
            (Arch::Riscv, true, _) => "riscv64",
            (Arch::Other(number), ..) => return write!(f, "ELF machine {number}"),
        })
    }
}
