//! Running the agent on a device, through the user's own ssh or adb.
//!
//! [`shell`] reaches a shell there, [`survey`] asks it about the device, [`agents`] finds the agent
//! that fits and [`install`] puts it in place. From then on all travels in the frames of [`link`].

mod adb;
mod agents;
mod connection;
mod fetch;
mod install;
mod interrupts;
mod link;
mod options;
mod rights;
mod shell;
mod ssh;
mod survey;

pub use options::{HELP, RemoteOptions};

use anyhow::{Result, anyhow};
use link::Link;
use options::{Device, Remote};
use pocketprof_agent::link::{Frame, Kind};
use pocketprof_agent::options::{RecordOptions, Target};
use pocketprof_agent::output::Output;
use pocketprof_agent::text;
use shell::Shell;
use std::ffi::OsString;

impl Remote {
    /// Runs a command of the agent that only prints, and returns its status.
    pub fn run(&self, command: &str) -> Result<u8> {
        let mut link = self.start(command, &[], false)?;
        while link.next()?.is_some() {}
        Ok(link.exit_status())
    }

    /// `arguments` are those that gave `options`, less the host's own.
    pub fn record(&self, options: &RecordOptions, arguments: &[OsString]) -> Result<u8> {
        // Before any password is asked for.
        let mut output = Output::create(&options.output)?;
        let mut link = self.start("record", arguments, options.quiet)?;
        let has_command = matches!(options.target, Target::Command(_));
        if has_command {
            link.pass_input();
        }
        let (mut is_whole, mut has_failed) = (false, false);
        loop {
            let frame = match link.next() {
                Ok(Some(frame)) => frame,
                Ok(None) => return Ok(link.exit_status().max(has_failed.into())),
                Err(error) if output.written_bytes == 0 => return Err(error),
                Err(error) => return Err(cut_off(error, is_whole, &output, has_command)),
            };
            match frame.kind {
                Kind::Recording if !has_failed => {
                    match output.commit().and_then(|()| output.write(&frame.body)) {
                        Ok(()) => {}
                        // The command still needs its streams, and we its status.
                        Err(error) if has_command => {
                            link.say(&error.message);
                            link.mute();
                            has_failed = true;
                        }
                        Err(error) => return Err(error.into()),
                    }
                }
                Kind::Files => {
                    is_whole = true;
                    if self.fetches {
                        fetch::missing_files(&mut link, frame.value().unwrap_or_default());
                    }
                    link.send(Frame::new(Kind::Done, &[]));
                }
                _ => {}
            }
        }
    }

    fn start(&self, command: &str, arguments: &[OsString], quiet: bool) -> Result<Link> {
        let source = agents::Source::new(self.agent.as_deref())?;
        interrupts::catch()?;
        let mut shell: Box<dyn Shell> = match &self.device {
            Device::Ssh(destination) => ssh::open(destination)?,
            Device::Adb(serial) => adb::open(serial.as_deref())?,
        };
        let survey = survey::Survey::take(&mut *shell)?;
        let agent = source.find(&survey)?;
        let rights = rights::gain(&mut *shell, self.root.filter(|_| survey.uid != 0))?;
        let place = install::install(&mut *shell, &survey, &agent, self.folder.as_deref(), quiet)?;
        let connection = shell.serve(&place, rights)?;
        Link::start(connection, command, arguments, self.patience, quiet)
    }
}

/// Says what is left after the link went.
fn cut_off(
    error: anyhow::Error,
    is_whole: bool,
    output: &Output,
    has_command: bool,
) -> anyhow::Error {
    let size = text::bytes(output.written_bytes);
    let kept = match is_whole {
        true => "the recording is whole".to_owned(),
        false => format!("the {size} that arrived can be read, with --sysroot for names"),
    };
    let command = if has_command { "; the command was left alone" } else { "" };
    let message = format!("{error}; {kept}{command}");
    match error.downcast::<pocketprof_agent::Error>() {
        Ok(error) => pocketprof_agent::Error { message, ..error }.into(),
        Err(_) => anyhow!(message),
    }
}

/// Prints a failure of any of these commands, and gives the status to exit with.
pub fn exit_code(result: Result<u8>) -> std::process::ExitCode {
    let report = |error: anyhow::Error| {
        text::say(&format!("{error:#}"));
        error.downcast_ref::<pocketprof_agent::Error>().map_or(1, |error| error.status)
    };
    result.unwrap_or_else(report).into()
}
