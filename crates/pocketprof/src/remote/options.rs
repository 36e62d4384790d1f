//! The options that name a device and say how to reach it.

use super::rights::Route;
use pocketprof_agent::{Error, Result};
use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

pub const HELP: &str = "
On a device:
      --ssh DEST       reach it with your ssh: a host, user@host or ssh://user@host:port
      --adb[=SERIAL]   reach it with your adb
      --root su|sudo   gain root's rights there with this program
      --agent PATH     the agent to send, or a folder with ARCH/pocketprof-agent
      --agent-dir DIR  the device's folder to keep the agent under [default: one in RAM]
      --no-fetch       do not copy the files that ran from the device
      --link-timeout SECONDS
                       give up on a link that is silent for this long [default: 15]
";

const DEFAULT_PATIENCE_S: u32 = 15;
/// Several pulses must fit.
const MIN_PATIENCE_S: u32 = 2;

pub enum Device {
    Ssh(OsString),
    Adb(Option<OsString>),
}

pub struct Remote {
    pub(super) device: Device,
    pub(super) root: Option<Route>,
    pub(super) agent: Option<PathBuf>,
    pub(super) folder: Option<String>,
    pub(super) fetches: bool,
    pub(super) patience: Duration,
}

/// Collects them while another parser walks the command line.
#[derive(Default)]
pub struct RemoteOptions {
    device: Option<Device>,
    root: Option<Route>,
    agent: Option<PathBuf>,
    folder: Option<String>,
    skips_fetch: bool,
    patience_s: Option<u32>,
    /// An option that means nothing without a device.
    dependent: Option<String>,
    /// The words that were ours, counted from the end of the command line.
    taken: Vec<Range<usize>>,
}

impl RemoteOptions {
    /// Takes the long option `name` if it is one of ours.
    pub fn take(&mut self, name: &str, parser: &mut lexopt::Parser) -> Result<bool> {
        // There is no count while the value of `--name=value` is pending.
        let after_name = remaining(parser);
        match name {
            "ssh" => self.set_device(Device::Ssh(destination(parser.value()?)?))?,
            "adb" => self.set_device(Device::Adb(parser.optional_value()))?,
            "root" => self.root = Some(route(parser.value()?)?),
            "agent" => self.agent = Some(parser.value()?.into()),
            "agent-dir" => self.folder = Some(folder(parser.value()?)?),
            "no-fetch" => self.skips_fetch = true,
            "link-timeout" => self.patience_s = Some(patience(parser.value()?)?),
            _ => return Ok(false),
        }
        self.dependent = Some(name.into());
        self.withhold(after_name, parser);
        Ok(true)
    }

    /// Keeps the option just parsed from the agent. `after_name` is `None` if it was one word.
    pub fn withhold(&mut self, after_name: Option<usize>, parser: &mut lexopt::Parser) {
        if let Some(after_value) = remaining(parser) {
            self.taken.push(after_value..after_name.unwrap_or(after_value) + 1);
        }
    }

    fn set_device(&mut self, device: Device) -> Result<()> {
        match self.device.replace(device) {
            None => Ok(()),
            Some(_) => Err(Error::usage("name one device, with either --ssh or --adb")),
        }
    }

    /// The command line that was parsed, as the agent is to see it.
    pub fn others(&self, arguments: &[OsString]) -> Vec<OsString> {
        let from_end = arguments.iter().zip((0..arguments.len()).rev());
        let is_ours = |position| self.taken.iter().any(|words| words.contains(&position));
        from_end.filter(|&(_, position)| !is_ours(position)).map(|(word, _)| word.clone()).collect()
    }

    /// `None` if the work is for this machine.
    pub fn finish(self) -> Result<Option<Remote>> {
        let RemoteOptions { root, agent, folder, .. } = self;
        let patience = Duration::from_secs(self.patience_s.unwrap_or(DEFAULT_PATIENCE_S).into());
        match (self.device, self.dependent) {
            (Some(device), _) => Ok(Some(Remote {
                device,
                root,
                agent,
                folder,
                fetches: !self.skips_fetch,
                patience,
            })),
            (None, Some(name)) => Err(Error::usage(format!("--{name} needs --ssh or --adb"))),
            (None, None) => Ok(None),
        }
    }
}

fn remaining(parser: &mut lexopt::Parser) -> Option<usize> {
    parser.try_raw_args().map(|rest| rest.as_slice().len())
}

fn destination(value: OsString) -> Result<OsString> {
    match value.as_encoded_bytes() {
        [] | [b'-', ..] => Err(Error::usage(format!(
            "--ssh takes a host, not `{}`; put ssh's options in ~/.ssh/config, or write \
             ssh://user@host:port",
            value.display()
        ))),
        _ => Ok(value),
    }
}

fn route(value: OsString) -> Result<Route> {
    match value.to_str() {
        Some("su") => Ok(Route::Su),
        Some("sudo") => Ok(Route::Sudo),
        _ => Err(Error::usage(format!(
            "--root takes su or sudo, not `{}`; after `adb root`, leave it out",
            value.display()
        ))),
    }
}

fn folder(value: OsString) -> Result<String> {
    let is_usable = |path: &String| path.starts_with('/') && !path.contains(char::is_control);
    let path = value.into_string().ok().filter(is_usable);
    path.ok_or_else(|| Error::usage("--agent-dir takes a plain, absolute path on the device"))
}

fn patience(value: OsString) -> Result<u32> {
    let seconds = value.to_str().and_then(|text| text.parse().ok());
    seconds.filter(|&seconds| seconds >= MIN_PATIENCE_S).ok_or_else(|| {
        Error::usage(format!("--link-timeout takes whole seconds, {MIN_PATIENCE_S} or more"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use pocketprof_agent::options::RecordOptions;

    #[test]
    fn the_agent_sees_all_words_but_the_hosts_own() {
        for (line, expected) in [
            ("--ssh board -F 99 -- ls --ssh x", "-F 99 -- ls --ssh x"),
            ("-o --ssh --ssh=board --no-fetch ls --adb", "-o --ssh ls --adb"),
            ("--root su -p 1 --adb", "-p 1"),
            ("--adb=1 --agent=a --link-timeout 3 -qp 1", "-qp 1"),
        ] {
            let words: Vec<OsString> = line.split(' ').map(Into::into).collect();
            let mut remote = RemoteOptions::default();
            RecordOptions::parse(words.clone(), &mut |name, parser| remote.take(name, parser))
                .unwrap();
            assert_eq!(remote.others(&words).join(" ".as_ref()), expected);
        }
    }
}
