//! `cargo xtask`: the project's chores. `docs/development.md` describes them.

mod dist;
mod packages;
mod test;

use std::process::ExitCode;

use anyhow::{Result, bail};
use lexopt::{Arg, Parser};

const USAGE: &str = "\
Usage: cargo xtask TASK

  test [ARG...]       Install what the tests need, check format and lints, and run all tests.
                      With ARGs, run only `cargo test ARG...`
  dist [ARCH...]      Fill target/dist with pocketprof and the agents (all, if none is named)
      --full            also cross-build the whole pocketprof for each ARCH
      --archive         also pack a release archive
  install [ARCH...]   Put the agents where an installed pocketprof finds them

ARCH: armv5 armv7 aarch64 mipsel mips riscv64 i686 x86_64
";

fn main() -> ExitCode {
    run(Parser::from_env()).unwrap_or_else(|error| {
        eprintln!("xtask: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(mut args: Parser) -> Result<ExitCode> {
    let task = match args.next()? {
        Some(Arg::Value(task)) => task,
        None | Some(Arg::Short('h') | Arg::Long("help")) => "help".into(),
        Some(other) => return Err(other.unexpected().into()),
    };
    match &*task.to_string_lossy() {
        "test" => test::run(args)?,
        "dist" => dist::dist(args)?,
        "install" => dist::install(args)?,
        "help" => print!("{USAGE}"),
        other => bail!("no task is named {other}\n\n{USAGE}"),
    }
    Ok(ExitCode::SUCCESS)
}
