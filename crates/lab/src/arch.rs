//! The architectures that get an agent, and what each tool calls them.

use std::fmt;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arch {
    /// The folder under `agents/`.
    pub name: &'static str,
    pub rust_target: &'static str,
    /// Decides which instructions the C library may use, so it must match `rust_target`.
    pub(crate) zig_options: &'static str,
    /// The prefix of Debian's compiler and binutils.
    pub gnu_triple: &'static str,
    pub debian: &'static str,
    /// The suffix of the `qemu-` and `qemu-system-` programs.
    pub qemu: &'static str,
}

impl Arch {
    pub const ARMV5: Self = Self {
        name: "armv5",
        rust_target: "armv5te-unknown-linux-musleabi",
        zig_options: "-target arm-linux-musleabi -mcpu=generic+v5te+soft_float+strict_align",
        gnu_triple: "arm-linux-gnueabi",
        debian: "armel",
        qemu: "arm",
    };
    /// Soft-float: a static program has no ABI to match, and many routers' ARMv7 has no FPU.
    pub const ARMV7: Self = Self {
        name: "armv7",
        rust_target: "armv7-unknown-linux-musleabi",
        zig_options: "-target arm-linux-musleabi -mcpu=generic+v7a+soft_float-neon",
        gnu_triple: "arm-linux-gnueabihf",
        debian: "armhf",
        qemu: "arm",
    };
    pub const AARCH64: Self = Self {
        name: "aarch64",
        rust_target: "aarch64-unknown-linux-musl",
        zig_options: "-target aarch64-linux-musl -mcpu=generic",
        gnu_triple: "aarch64-linux-gnu",
        debian: "arm64",
        qemu: "aarch64",
    };
    pub const MIPSEL: Self = Self {
        name: "mipsel",
        rust_target: "mipsel-unknown-linux-musl",
        zig_options: "-target mipsel-linux-musleabi -mcpu=mips32r2+soft_float",
        gnu_triple: "mipsel-linux-gnu",
        debian: "mipsel",
        qemu: "mipsel",
    };
    pub const MIPS: Self = Self {
        name: "mips",
        rust_target: "mips-unknown-linux-musl",
        zig_options: "-target mips-linux-musleabi -mcpu=mips32r2+soft_float",
        gnu_triple: "mips-linux-gnu",
        debian: "mips",
        qemu: "mips",
    };
    pub const RISCV64: Self = Self {
        name: "riscv64",
        rust_target: "riscv64gc-unknown-linux-musl",
        zig_options: "-target riscv64-linux-musl -mcpu=generic_rv64+m+a+f+d+c",
        gnu_triple: "riscv64-linux-gnu",
        debian: "riscv64",
        qemu: "riscv64",
    };
    /// Rust's `i686` needs SSE2, which Geode, Vortex86 and Quark lack.
    pub const I686: Self = Self {
        name: "i686",
        rust_target: "i586-unknown-linux-musl",
        zig_options: "-target x86-linux-musl -mcpu=pentium",
        gnu_triple: "i686-linux-gnu",
        debian: "i386",
        qemu: "i386",
    };
    pub const X86_64: Self = Self {
        name: "x86_64",
        rust_target: "x86_64-unknown-linux-musl",
        zig_options: "-target x86_64-linux-musl -mcpu=x86_64",
        gnu_triple: "x86_64-linux-gnu",
        debian: "amd64",
        qemu: "x86_64",
    };

    pub const ALL: [Self; 8] = [
        Self::ARMV5,
        Self::ARMV7,
        Self::AARCH64,
        Self::MIPSEL,
        Self::MIPS,
        Self::RISCV64,
        Self::I686,
        Self::X86_64,
    ];

    /// The architecture of this machine.
    pub fn host() -> Result<Self, Error> {
        std::env::consts::ARCH.parse()
    }

    /// Debian's `gcc`, `strip`, `objdump` or the like for this architecture.
    pub fn tool(self, name: &str) -> Command {
        Command::new(format!("{}-{name}", self.gnu_triple))
    }

    /// The most that the agent may weigh. MIPS code is half as large again as the others'.
    pub fn agent_limit_bytes(self) -> u64 {
        if self == Self::MIPS || self == Self::MIPSEL { 900_000 } else { 600_000 }
    }
}

impl FromStr for Arch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|arch| arch.name == name).with_context(|| {
            let names = Self::ALL.map(|arch| arch.name).join(", ");
            format!("no architecture is named {name}; choose from {names}")
        })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}
