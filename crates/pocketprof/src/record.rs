//! `record`: the agent's options and recorder, on this machine or on a device.

use crate::remote::{self, RemoteOptions};
use crate::report;
use clap::Args;
use pocketprof_agent::options::{self, RecordOptions};
use pocketprof_agent::{Error, Result};
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

const USAGE: &str = "\
Record where programs spend their time, with whole call stacks

Usage: pocketprof record [OPTIONS] (-- COMMAND... | -p PID|NAME)

";

const HELP: &str = "      --report         show the report afterwards\n";

const EXAMPLES: &str = "
Examples:
  pocketprof record -- make -j4          a command and all that it starts
  pocketprof record -p nginx -d 10       every nginx process, for ten seconds
  pocketprof record --delay 5 -- ./app   skip the start-up
  pocketprof record --ssh pi -- ./app    a command on a board
";

/// The agent parses these, so that both programs take the same options.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct RecordArgs {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(args: RecordArgs) -> ExitCode {
    remote::exit_code(record(&args.arguments))
}

fn record(arguments: &[OsString]) -> anyhow::Result<u8> {
    let mut remote = RemoteOptions::default();
    let mut wants_report = false;
    let extra: options::ExtraOption = &mut |name, parser| match name {
        "report" => {
            wants_report = true;
            remote.withhold(None, parser);
            Ok(true)
        }
        _ => remote.take(name, parser),
    };
    let Some(options) = RecordOptions::parse(arguments.into(), extra)? else {
        _ = write!(std::io::stdout(), "{USAGE}{}{HELP}{}{EXAMPLES}", options::HELP, remote::HELP);
        return Ok(0);
    };
    if wants_report && options.streams() {
        return Err(
            Error::usage("--report needs a file; pipe `-o -` into `pocketprof report -`").into()
        );
    }
    let modified = || options.output.metadata().and_then(|file| file.modified()).ok();
    let modified_before = modified();
    let for_agent = remote.others(arguments);
    let status = match remote.finish()? {
        Some(device) => device.record(&options, &for_agent)?,
        None => record_here(&options)?,
    };
    // A command that could not start on the device leaves an earlier recording in place.
    if wants_report && modified() != modified_before {
        report::overview(&options.output)?;
    }
    Ok(status)
}

#[cfg(target_os = "linux")]
fn record_here(options: &RecordOptions) -> Result<u8> {
    use pocketprof_agent::{Wiring, text};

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
    Err(Error::new("only Linux can be recorded; name a device with --ssh or --adb"))
}
