//! The program that goes onto the device.

use pocketprof_agent::text;
use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(commands::run(std::env::args_os().skip(1).collect()).unwrap_or_else(|error| {
        text::say(&error.message);
        error.status
    }))
}

#[cfg(target_os = "linux")]
mod commands {
    use pocketprof_agent::options::{self, RecordOptions};
    use pocketprof_agent::{Error, Result, doctor, serve};
    use std::ffi::OsString;
    use std::io::Write;

    const USAGE: &str = "\
Records where programs spend their time. Read the recording with `pocketprof report`.

Usage: pocketprof-agent record [OPTIONS] (-- COMMAND... | -p PID|NAME)
       pocketprof-agent doctor    what this kernel allows, and what would allow more

";

    /// `serve` comes back here with the arguments that its host sent.
    pub fn run(mut arguments: Vec<OsString>) -> Result<u8> {
        if arguments.is_empty() {
            return Err(Error::usage("no command given; try `pocketprof-agent record -- COMMAND`"));
        }
        let command = arguments.remove(0);
        match (&*command.to_string_lossy(), &arguments[..]) {
            ("record", _) => match RecordOptions::parse(arguments, &mut |_, _| Ok(false))? {
                Some(options) => serve::record(&options),
                None => print(&[USAGE, options::HELP]),
            },
            ("doctor", []) => Ok(doctor()),
            ("serve", []) => serve::serve(None, run),
            ("serve", [option, secrets]) if option == "--socket" => {
                serve::serve(Some(secrets.as_ref()), run)
            }
            ("doctor", [option]) if option == "-h" || option == "--help" => print(&[USAGE]),
            ("doctor" | "serve", _) => Err(Error::usage("that command takes no arguments")),
            ("-h" | "--help" | "help", _) => print(&[USAGE, options::HELP]),
            ("-V" | "--version", _) => {
                print(&["pocketprof-agent ", env!("CARGO_PKG_VERSION"), "\n"])
            }
            (other, _) => Err(Error::usage(format!("no command is named `{other}`; see --help"))),
        }
    }

    fn print(parts: &[&str]) -> Result<u8> {
        _ = std::io::stdout().write_all(parts.concat().as_bytes());
        Ok(0)
    }
}

#[cfg(not(target_os = "linux"))]
mod commands {
    pub fn run(_: Vec<std::ffi::OsString>) -> pocketprof_agent::Result<u8> {
        Err(pocketprof_agent::Error::new("the agent runs on Linux only"))
    }
}
