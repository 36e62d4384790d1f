//! `doctor`: the agent's check of a kernel, on this machine or on a device.

use crate::remote::{self, RemoteOptions};
use anyhow::Result;
use clap::Args;
use lexopt::Arg::{Long, Short};
use pocketprof_agent::Error;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

const USAGE: &str = "\
Show what a kernel allows, which events really deliver on each CPU, and what would allow more

Usage: pocketprof doctor [--ssh DEST | --adb[=SERIAL]]

It changes no setting. The status is 0 if recording is possible.
";

/// Parsed like those of `record`, so that both name a device in the same way.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct DoctorArgs {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(args: DoctorArgs) -> ExitCode {
    remote::exit_code(examine(args.arguments))
}

fn examine(arguments: Vec<OsString>) -> Result<u8> {
    let mut options = RemoteOptions::default();
    let mut parser = lexopt::Parser::from_args(arguments);
    while let Some(argument) = parser.next().map_err(Error::from)? {
        match argument {
            Short('h') | Long("help") => {
                _ = write!(std::io::stdout(), "{USAGE}{}", remote::HELP);
                return Ok(0);
            }
            Long(name) => {
                let name = name.to_owned();
                if !options.take(&name, &mut parser)? {
                    return Err(Error::from(Long(&name).unexpected()).into());
                }
            }
            other => return Err(Error::from(other.unexpected()).into()),
        }
    }
    match options.finish()? {
        Some(device) => device.run("doctor"),
        #[cfg(target_os = "linux")]
        None => Ok(pocketprof_agent::doctor()),
        #[cfg(not(target_os = "linux"))]
        None => anyhow::bail!("only Linux can be examined; name a device with --ssh or --adb"),
    }
}
