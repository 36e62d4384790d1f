//! `cargo xtask`: the project's chores. `docs/development.md` describes them.

mod bench;
mod board;
mod dist;
mod hosts;
mod packages;
mod score;
mod test;

use std::process::ExitCode;

use anyhow::{Result, bail};
use lexopt::{Arg, Parser};

const USAGE: &str = "\
Usage: cargo xtask TASK

  test [ARG...]       Install what the tests need, check format and lints, and run all tests.
                      With ARGs, run only `cargo test ARG...`
  hosts               Lint the host program for Windows and macOS
  dist [ARCH...]      Fill target/dist with pocketprof and the agents (all, if none is named)
      --full            also cross-build the whole pocketprof for each ARCH
      --archive         also pack a release archive
  install [ARCH...]   Put the agents where an installed pocketprof finds them
  bench [PART...]     Measure the recorder beside perf. PART: python c++ sqlite deep size start
  board NAME [OPTION...] 'COMMANDS'
                      Boot an emulated board, and run shell commands in its /job
  netboard [OPTION...] COMMAND [ARG...]
                      Run a host command for which `ssh board` and `adb` reach an ARMv7 board
      --agent           add the agent, freshly built
      --file PATH       add a file or folder to /job; C and C++ files arrive compiled
      --cflags FLAGS    for the files after it (default: -O2 -g)
      --package NAME    add a Debian package and its libraries
      --root FOLDER     merge a folder into the board's root
      --out FOLDER      receives the board's /out, and what was added to its root as sysroot/
      --cpus N, --real-time, --limit SECONDS, --kernel IMAGE
  debian SUITE ARCH PACKAGE...
                      Unpack Debian packages into the cache, and print the folder
  score [PART]        Score unwinding from machine code; `score --help` has the options

ARCH: armv5 armv7 aarch64 mipsel mips riscv64 i686 x86_64
NAME: armv6 armv7 aarch64 aarch64-pauth aarch64-16k mipsel mipsel-5.10 riscv64 i686 x86_64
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
        "hosts" => hosts::check()?,
        "dist" => dist::dist(args)?,
        "install" => dist::install(args)?,
        "bench" => bench::bench(args)?,
        "board" => return board::board(args),
        "netboard" => return board::netboard(args),
        "debian" => board::debian(args)?,
        "score" => score::run(args)?,
        "help" => print!("{USAGE}"),
        other => bail!("no task is named {other}\n\n{USAGE}"),
    }
    Ok(ExitCode::SUCCESS)
}
