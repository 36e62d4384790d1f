//! The standard library of one target, laid out so that `rustc --sysroot` takes it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::{STATIC_FLAGS, add_target, tools};
use crate::process::Run;
use crate::{Arch, cache, cargo};

/// An empty program, whose build leaves the library's crates behind. Generic code is compiled
/// with its callers, so little that is hot comes under this `opt-level`.
const SEED_MANIFEST: &str = r#"
[package]
name = "seed"
edition = "2024"

[[bin]]
name = "seed"
path = "seed.rs"

[workspace]

[profile.release]
opt-level = "s"
lto = true
codegen-units = 1
panic = "abort"
"#;

const BUILD_STD: [&str; 2] = ["-Zbuild-std=std,panic_abort", "-Zbuild-std-features="];

/// Makes a cargo command compile the standard library too, for targets that have none installed.
pub fn build_std(cargo: &mut Command) -> Result<&mut Command> {
    let source = tools::rust_source()?;
    Ok(cargo.args(BUILD_STD).env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", source))
}

pub(super) fn sysroot(arch: Arch) -> Result<PathBuf> {
    let target = arch.rust_target;
    let recipe = (tools::rustc(&["-vV"])?, target, SEED_MANIFEST, BUILD_STD, STATIC_FLAGS);
    cache::entry(&format!("std-{arch}"), recipe, |sysroot| {
        eprintln!("Building Rust's standard library for {arch}, once");
        let seed = sysroot.join("seed");
        fs::create_dir(&seed)?;
        fs::write(seed.join("Cargo.toml"), SEED_MANIFEST)?;
        fs::write(seed.join("seed.rs"), "fn main() {}")?;

        let mut build = cargo();
        build.args(["build", "--release", "--manifest-path"]).arg(seed.join("Cargo.toml"));
        let remap = format!("--remap-path-prefix={}=rust", tools::rust_source()?.display());
        add_target(&mut build, arch, &[&remap])?;
        build_std(&mut build)?.env("CARGO_TARGET_DIR", &seed).text()?;

        let libraries = sysroot.join("lib/rustlib").join(target).join("lib");
        fs::create_dir_all(&libraries)?;
        for file in fs::read_dir(seed.join(target).join("release/deps"))? {
            let file = file?;
            if file.path().extension().is_some_and(|kind| kind == "rlib" || kind == "rmeta") {
                fs::rename(file.path(), libraries.join(file.file_name()))?;
            }
        }
        Ok(fs::remove_dir_all(seed)?)
    })
}
