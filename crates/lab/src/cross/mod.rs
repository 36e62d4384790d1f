//! Static Rust programs for every architecture.
//!
//! Rust ships no standard library for MIPS, and the ones that it does ship carry a backtrace
//! printer that is a quarter of an agent's size. So each target gets a standard library of our
//! own, built once into the cache, and zig supplies the linker and the C library.

mod sysroot;
mod tools;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::Run;
use crate::{Arch, cargo, target_dir};

pub use sysroot::build_std;

/// Builds the agent from the current source, and returns its path for each of `arches`.
pub fn agents(arches: &[Arch]) -> Result<Vec<PathBuf>> {
    programs("pocketprof-agent", "agent", arches)
}

/// Builds the agent from the current source, and returns its path.
pub fn agent(arch: Arch) -> Result<PathBuf> {
    Ok(agents(&[arch])?.remove(0))
}

/// Builds the program of `package` that has the same name, and returns its path for each of
/// `arches`. The `profile` must have LTO on, since our standard libraries hold only bitcode.
pub fn programs(package: &str, profile: &str, arches: &[Arch]) -> Result<Vec<PathBuf>> {
    let mut build = cargo();
    build.args(["build", "--quiet", "--profile", profile, "--package", package, "--bin", package]);
    for &arch in arches {
        let sysroot = format!("--sysroot={}", sysroot::sysroot(arch)?.display());
        // Panics abort, so the tables would serve nothing. On x86 they are 7% of the agent.
        add_target(&mut build, arch, &[&sysroot, "-Cforce-unwind-tables=no"])?;
    }
    build.run()?;
    let path = |arch: &Arch| target_dir().join(arch.rust_target).join(profile).join(package);
    Ok(arches.iter().map(path).collect())
}

/// Without these, MIPS links as a static PIE, which crashes at start.
const STATIC_FLAGS: [&str; 3] =
    ["-Ctarget-feature=+crt-static", "-Crelocation-model=static", "-Clink-self-contained=no"];

/// Makes a cargo command build for `arch` too.
fn add_target(cargo: &mut Command, arch: Arch, extra_flags: &[&str]) -> Result<()> {
    let mut flags = STATIC_FLAGS.map(String::from).to_vec();
    flags.push(format!("-Clinker={}", tools::linker(arch)?.display()));
    if let Some(home) = std::env::home_dir() {
        // Panic messages name source files, and need not name whoever built them.
        flags.push(format!("--remap-path-prefix={}=~", home.display()));
    }
    flags.extend(extra_flags.iter().map(|&flag| flag.to_owned()));
    let target = arch.rust_target;
    cargo.args(["--target", target, "--config", &format!("target.{target}.rustflags={flags:?}")]);
    // Either would replace the flags above.
    cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    Ok(())
}
