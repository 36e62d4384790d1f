//! `record`: the agent's options and recorder, on this machine.

use clap::Args;
use pocketprof_agent::options::{self, RecordOptions};
use pocketprof_agent::{Result, text};
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

const USAGE: &str = "\
Record where programs spend their time, with whole call stacks

Usage: pocketprof record [OPTIONS] (-- COMMAND... | -p PID|NAME)

";

const EXAMPLES: &str = "
Examples:
  pocketprof record -- make -j4          a command and all that it starts
  pocketprof record -p nginx -d 10       every nginx process, for ten seconds
  pocketprof record --delay 5 -- ./app   skip the start-up
";

/// The agent parses these, so that both programs take the same options.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct RecordArgs {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(args: RecordArgs) -> ExitCode {
    let status = RecordOptions::parse(args.arguments, &mut |_, _| Ok(false)).and_then(|options| {
        let Some(options) = options else {
            _ = write!(std::io::stdout(), "{USAGE}{}{EXAMPLES}", options::HELP);
            return Ok(0);
        };
        record_here(&options)
    });
    ExitCode::from(status.unwrap_or_else(|error| {
        text::say(&error.message);
        error.status
    }))
}

#[cfg(target_os = "linux")]
fn record_here(options: &RecordOptions) -> Result<u8> {
    use pocketprof_agent::Wiring;

    let mut recorded =
        pocketprof_agent::record(options, Wiring { keeps_files: true, ..Wiring::default() })?;
    // Files in containers, and deleted ones, would be out of a report's reach.
    for hit in recorded.hit_files.drain(..).filter(|hit| hit.has_no_path()) {
        if let Some((cache, file)) = pocketprof_symbols::FileCache::open_default().zip(hit.open())
            && cache.find(&hit.module).is_none()
            && let Err(error) = cache.store(&hit.module, file)
        {
            let path = String::from_utf8_lossy(&hit.module.path);
            text::say(&format!("cannot keep a copy of {path} for its names: {error}"));
        }
    }
    Ok(recorded.finish())
}

#[cfg(not(target_os = "linux"))]
fn record_here(_: &RecordOptions) -> Result<u8> {
    Err(pocketprof_agent::Error::new(
        "only Linux can be recorded; name a device with --ssh or --adb",
    ))
}
