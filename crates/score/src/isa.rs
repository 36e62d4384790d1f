//! The instruction sets that are scored, and where code for each comes from.

use std::fmt;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Error};
use pocketprof_lab::{Arch, Debian};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    Arm,
    Thumb2,
    Thumb1,
    Mipsel,
    Mips,
    Mips16,
    Riscv64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compiler {
    Gcc,
    Clang,
}

impl Isa {
    pub const ALL: [Isa; 7] =
        [Isa::Arm, Isa::Thumb2, Isa::Thumb1, Isa::Mipsel, Isa::Mips, Isa::Mips16, Isa::Riscv64];

    pub fn arch(self) -> Arch {
        match self {
            Isa::Arm | Isa::Thumb1 => Arch::ARMV5,
            Isa::Thumb2 => Arch::ARMV7,
            Isa::Mipsel | Isa::Mips16 => Arch::MIPSEL,
            Isa::Mips => Arch::MIPS,
            Isa::Riscv64 => Arch::RISCV64,
        }
    }

    /// The Debian port that is built for this instruction set, if there is one.
    pub fn debian(self) -> Option<Debian> {
        match self {
            Isa::Arm | Isa::Thumb2 | Isa::Mipsel => Some(Debian::new("bookworm", self.arch())),
            Isa::Riscv64 => Some(Debian::new("trixie", self.arch())),
            Isa::Thumb1 | Isa::Mips | Isa::Mips16 => None,
        }
    }

    /// The instruction set of the libraries that this one's programs are linked with.
    pub fn of_libraries(self) -> Isa {
        match self {
            Isa::Thumb1 => Isa::Arm,
            Isa::Mips16 => Isa::Mipsel,
            _ => self,
        }
    }

    pub fn compiler(self, compiler: Compiler) -> Command {
        let mut command = match compiler {
            Compiler::Gcc => self.arch().tool("gcc"),
            Compiler::Clang => {
                let mut clang = Command::new("clang");
                clang.arg(format!("--target={}", self.arch().gnu_triple));
                clang
            }
        };
        command.args::<_, &&str>(match self {
            Isa::Arm => &["-marm", "-march=armv5te"][..],
            Isa::Thumb2 => &["-mthumb", "-march=armv7-a", "-mfpu=vfpv3-d16"],
            Isa::Thumb1 => &["-mthumb", "-march=armv5te"],
            Isa::Mips16 => &["-mips16", "-minterlink-mips16"],
            Isa::Mipsel | Isa::Mips | Isa::Riscv64 => &[],
        });
        command
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Isa {
    type Err = Error;

    fn from_str(name: &str) -> Result<Isa, Error> {
        let found = Isa::ALL.into_iter().find(|isa| isa.to_string() == name);
        found.with_context(|| format!("no instruction set is named {name}"))
    }
}
