//! Real Debian kernels in QEMU, with busybox and no network.

mod initramfs;
mod job;
mod kernel;
mod qemu;

use std::str::FromStr;

use anyhow::{Context, Error};

use crate::{Arch, Debian};
pub(crate) use job::Running;
pub use job::{Job, Outcome};
use kernel::Kernel;

#[derive(Clone, Copy, Debug)]
pub struct Board {
    pub name: &'static str,
    /// The agent and the compiler that suit it.
    pub arch: Arch,
    /// The Debian release of its programs.
    suite: &'static str,
    kernel: Kernel,
    machine: &'static str,
    memory_mb: u32,
    kernel_options: &'static str,
    device_tree: DeviceTree,
}

#[derive(Clone, Copy, Debug)]
enum DeviceTree {
    /// QEMU's own, if the machine has one.
    Generated,
    /// QEMU's own leaves the 32-bit PMU undescribed, and `cycles` needs it.
    GeneratedWithPmu,
    FromKernel(&'static str),
}

impl Board {
    const fn new(name: &'static str, arch: Arch, kernel: Kernel, machine: &'static str) -> Self {
        Self {
            name,
            arch,
            suite: "bookworm",
            kernel,
            machine,
            memory_mb: 256,
            kernel_options: "",
            device_tree: DeviceTree::Generated,
        }
    }

    /// A Raspberry Pi Zero.
    pub const ARMV6: Self = Self {
        memory_mb: 512,
        // QEMU has no such power controller, and its driver faults.
        kernel_options: "initcall_blacklist=bcm2835_pm_driver_init",
        device_tree: DeviceTree::FromKernel("bcm2835-rpi-zero.dtb"),
        ..Self::new("armv6", Arch::ARMV5, Kernel::Flavour("rpi"), "-M raspi0")
    };
    pub const ARMV7: Self = Self {
        device_tree: DeviceTree::GeneratedWithPmu,
        ..Self::new(
            "armv7",
            Arch::ARMV7,
            Kernel::Flavour("armmp"),
            "-M virt -cpu cortex-a15,pmu=on",
        )
    };
    /// It runs 32-bit ARM programs too.
    pub const AARCH64: Self = Self::new(
        "aarch64",
        Arch::AARCH64,
        Kernel::Flavour("arm64"),
        "-M virt -cpu cortex-a53,pmu=on",
    );
    /// With pointer authentication, by QEMU's own cipher, which is far quicker to emulate.
    pub const AARCH64_PAUTH: Self = Self {
        name: "aarch64-pauth",
        machine: "-M virt -cpu max,pauth-impdef=on,sve=off",
        ..Self::AARCH64
    };
    /// With pages of 16 KB.
    pub const AARCH64_16K: Self = Self {
        name: "aarch64-16k",
        suite: "trixie",
        kernel: Kernel::Flavour("arm64-16k"),
        machine: "-M virt -cpu cortex-a76",
        ..Self::AARCH64
    };
    pub const MIPSEL: Self = Self::new(
        "mipsel",
        Arch::MIPSEL,
        Kernel::Flavour("4kc-malta"),
        "-M malta -cpu 24Kf -vga none",
    );
    /// Its kernel cannot copy user registers or stacks.
    pub const MIPSEL_5_10: Self =
        Self { name: "mipsel-5.10", kernel: Kernel::BullseyeMalta, ..Self::MIPSEL };
    pub const RISCV64: Self = Self {
        suite: "trixie",
        ..Self::new(
            "riscv64",
            Arch::RISCV64,
            Kernel::Flavour("riscv64"),
            "-M virt -cpu rv64,sscofpmf=true",
        )
    };
    pub const I686: Self =
        Self::new("i686", Arch::I686, Kernel::Flavour("686"), "-M pc -cpu qemu32 -vga none");
    /// It runs 32-bit x86 programs too.
    pub const X86_64: Self =
        Self::new("x86_64", Arch::X86_64, Kernel::Flavour("amd64"), "-M pc -cpu qemu64 -vga none");

    pub const ALL: [Self; 10] = [
        Self::ARMV6,
        Self::ARMV7,
        Self::AARCH64,
        Self::AARCH64_PAUTH,
        Self::AARCH64_16K,
        Self::MIPSEL,
        Self::MIPSEL_5_10,
        Self::RISCV64,
        Self::I686,
        Self::X86_64,
    ];

    /// The source of stock programs for this board.
    pub fn debian(self) -> Debian {
        Debian::new(self.suite, self.arch)
    }
}

impl FromStr for Board {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|board| board.name == name).with_context(|| {
            let names = Self::ALL.map(|board| board.name).join(", ");
            format!("no board is named {name}; choose from {names}")
        })
    }
}
