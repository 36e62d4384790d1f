//! `cargo xtask test`: everything that a change must pass.

use std::process::Command;

use anyhow::{Context, Result};
use lexopt::Parser;
use pocketprof_lab::cargo;
use pocketprof_lab::process::Run;

use crate::packages;

pub fn run(mut args: Parser) -> Result<()> {
    packages::install(packages::FOR_TESTS)?;
    let selection: Vec<_> = args.raw_args()?.collect();
    if !selection.is_empty() {
        return cargo().arg("test").args(selection).run();
    }
    require_component("fmt", "rustfmt")?;
    require_component("clippy", "clippy")?;
    cargo().args(["fmt", "--all", "--check"]).run()?;
    cargo().args(["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]).run()?;
    cargo().args(["test", "--workspace", "--no-fail-fast"]).run()
}

/// Rustup's minimal profile comes without these tools.
fn require_component(subcommand: &str, component: &str) -> Result<()> {
    if cargo().args([subcommand, "--version"]).text().is_ok() {
        return Ok(());
    }
    let added = Command::new("rustup").args(["component", "add", component]).run();
    added.with_context(|| format!("install {component} for your Rust, then retry"))
}
