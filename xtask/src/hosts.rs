//! `cargo xtask hosts`: the host program type-checks for the systems that we cannot run.

use anyhow::Result;
use pocketprof_lab::process::Run;
use pocketprof_lab::{cargo, cross};

const TARGETS: [&str; 2] = ["x86_64-pc-windows-msvc", "aarch64-apple-darwin"];

pub fn check() -> Result<()> {
    let mut check = cargo();
    check.args(["clippy", "--package", "pocketprof", "--config", "profile.dev.panic='abort'"]);
    for target in TARGETS {
        check.args(["--target", target]);
    }
    cross::build_std(&mut check)?.args(["--", "-D", "warnings"]).run()
}
