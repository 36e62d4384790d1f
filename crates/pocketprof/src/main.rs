//! The command line.

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// A CPU profiler for embedded Linux and Android
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {}
}

fn main() -> ExitCode {
    Cli::try_parse().map_or_else(|error| error.exit(), |cli| run(cli.command)).unwrap_or_else(
        |error| {
            eprintln!("pocketprof: {error:#}");
            ExitCode::FAILURE
        },
    )
}
