//! The program that goes onto the device.

use pocketprof_agent::options::{self, RecordOptions};
use pocketprof_agent::{Error, Result, text};
use std::io::Write;
use std::process::ExitCode;

const USAGE: &str = "\
Records where programs spend their time. Read the recording with `pocketprof report`.

Usage: pocketprof-agent record [OPTIONS] (-- COMMAND... | -p PID|NAME)

";

fn main() -> ExitCode {
    ExitCode::from(run().unwrap_or_else(|error| {
        text::say(&error.message);
        error.status
    }))
}

fn run() -> Result<u8> {
    let mut arguments = std::env::args_os().skip(1);
    let command = arguments.next().unwrap_or_default();
    match &*command.to_string_lossy() {
        "record" => match RecordOptions::parse(arguments.collect(), &mut |_, _| Ok(false))? {
            Some(options) => record(&options),
            None => print(&[USAGE, options::HELP]),
        },
        "-h" | "--help" | "help" => print(&[USAGE, options::HELP]),
        "-V" | "--version" => print(&["pocketprof-agent ", env!("CARGO_PKG_VERSION"), "\n"]),
        "" => Err(Error::usage("no command given; try `pocketprof-agent record -- COMMAND`")),
        other => Err(Error::usage(format!("no command is named `{other}`; see --help"))),
    }
}

#[cfg(target_os = "linux")]
fn record(options: &RecordOptions) -> Result<u8> {
    Ok(pocketprof_agent::record(options, Default::default())?.finish())
}

#[cfg(not(target_os = "linux"))]
fn record(_: &RecordOptions) -> Result<u8> {
    Err(Error::new("the agent records on Linux only"))
}

fn print(parts: &[&str]) -> Result<u8> {
    _ = std::io::stdout().write_all(parts.concat().as_bytes());
    Ok(0)
}
