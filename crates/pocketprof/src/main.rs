//! The command line.

mod archive;
mod doctor;
mod export;
mod filter_args;
mod host_files;
mod info;
mod input;
mod output;
mod record;
mod remote;
mod report;
mod symbol_args;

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
enum Command {
    /// Record a command or running processes, here or on a device
    Record(record::RecordArgs),
    /// Show where the time went
    Report(report::ReportArgs),
    /// Describe a profile: what ran, where, and how well it was recorded
    Info(info::InfoArgs),
    /// Write a profile as a flame graph, or for other tools
    Export(export::ExportArgs),
    /// Bundle a profile with its symbols, for somebody who has neither
    Archive(archive::ArchiveArgs),
    /// Show what a kernel allows, and what would allow more
    Doctor(doctor::DoctorArgs),
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Record(args) => return Ok(record::run(args)),
        Command::Report(args) => report::run(args)?,
        Command::Info(args) => info::run(args)?,
        Command::Archive(args) => archive::run(args)?,
        Command::Export(args) => export::run(args)?,
        Command::Doctor(args) => return Ok(doctor::run(args)),
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        eprintln!("pocketprof: {error:#}");
        ExitCode::FAILURE
    })
}
