//! The system packages that the tests need, and their installation.

use std::collections::HashSet;
use std::process::Command;

use anyhow::{Context, Result, bail};
use pocketprof_lab::process::{Run, find};

/// By their names in Debian and Ubuntu. The boards' QEMU is not here: the lab unpacks its own.
pub const FOR_TESTS: &[&str] = &[
    // Programs to profile, for every architecture.
    "clang",
    "dwz",
    "g++",
    "gcc-aarch64-linux-gnu",
    "gcc-arm-linux-gnueabi",
    "g++-arm-linux-gnueabihf",
    "gcc-i686-linux-gnu",
    "gcc-mips-linux-gnu",
    "gcc-mipsel-linux-gnu",
    "gcc-riscv64-linux-gnu",
    "libc6-dev-arm64-cross",
    "libc6-dev-armel-cross",
    "libc6-dev-armhf-cross",
    "libc6-dev-i386-cross",
    "libc6-dev-mips-cross",
    "libc6-dev-mipsel-cross",
    "libc6-dev-riscv64-cross",
    "libc6-dbg",
    "lld",
    "musl-tools",
    "xz-utils",
    // The program itself calls this for debuginfod.
    "curl",
    // Outside witnesses.
    "bzip2",
    "elfutils",
    "gdb-multiarch",
    "llvm",
    "linux-perf",
    "qemu-user",
    "sqlite3",
    // Cross builds and boards.
    "adb",
    "debian-archive-keyring",
    "device-tree-compiler",
    "iproute2",
    "openssh-client",
    "python-apt-common",
    "python3-pip",
];

/// Installs those of `packages` that are missing.
pub fn install(packages: &[&str]) -> Result<()> {
    if find("apt-get").is_none() {
        bail!(
            "this needs Debian or Ubuntu, in a container if you like: it unpacks Debian's kernels \
             with apt, and uses these packages: {}",
            packages.join(" ")
        );
    }
    let states = Command::new("dpkg-query")
        .args(["--show", "--showformat=${db:Status-Status} ${Package}\n"])
        .text()?;
    let installed: HashSet<_> =
        states.lines().filter_map(|line| line.strip_prefix("installed ")).collect();
    let missing: Vec<_> = packages.iter().copied().filter(|p| !installed.contains(p)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let list = missing.join(" ");
    eprintln!("Installing {list}");
    // One unreachable third-party source fails the update, but need not fail the installation.
    if let Err(error) = apt_get().arg("update").run() {
        eprintln!("warning: {error:#}");
    }
    let mut install = apt_get();
    install.args(["install", "--yes", "--no-remove", "--no-install-recommends"]).args(missing);
    install.run().with_context(|| format!("install these packages as root, then retry: {list}"))
}

fn apt_get() -> Command {
    let mut command = Command::new(if pocketprof_lab::process::is_root() { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-oDPkg::Lock::Timeout=300"]);
    command
}
