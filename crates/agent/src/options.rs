//! The options of `record`: one definition for the agent and the host.

pub use crate::events::EventKind;
use crate::{Error, Result};
use lexopt::Arg::{Long, Short, Value};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub const DEFAULT_FILE: &str = "pocketprof.data";
/// The kernel's timers go no faster.
const MAX_FREQUENCY_HZ: u32 = 100_000;

pub const HELP: &str = "\
What to record:
  -- COMMAND...        run a command, with its threads and children
  -p, --pid PID|NAME   running processes and their children (repeatable; 12,34 too)
      --wait           wait for NAME to appear, however long (default: 5 s)

Options:
  -o, --output FILE    where to write; - is standard output [default: pocketprof.data]
  -F, --frequency HZ   samples per second of CPU time [default: 1000]
  -e, --event EVENT    what drives sampling [default: cpu-clock]
  -d, --duration TIME  stop sampling after this long: 30, 1.5, 200ms, 5m, 2h
      --delay TIME     start sampling after this long
      --sampler NAME   auto or perf [default: auto]
      --keep-stacks    also store raw stack memory, for the host to unwind again;
                       it is large, and can hold the program's secrets
  -q, --quiet          print errors only
  -h, --help           print this help
";

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Command(Vec<OsString>),
    Running(Vec<Selector>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Selector {
    Pid(u32),
    Name(OsString),
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecordOptions {
    pub target: Target,
    pub output: PathBuf,
    pub frequency_hz: u32,
    pub event: EventKind,
    pub duration: Option<Duration>,
    pub delay: Duration,
    pub wait: bool,
    pub keep_stacks: bool,
    pub quiet: bool,
}

/// Takes a long option that only the caller knows, and says whether it did.
pub type ExtraOption<'a> = &'a mut dyn FnMut(&str, &mut lexopt::Parser) -> Result<bool>;

impl RecordOptions {
    /// `None` if the user asked for help.
    pub fn parse(arguments: Vec<OsString>, extra: ExtraOption) -> Result<Option<RecordOptions>> {
        let mut options = RecordOptions {
            target: Target::Running(Vec::new()),
            output: DEFAULT_FILE.into(),
            frequency_hz: 1000,
            event: EventKind::CPU_CLOCK,
            duration: None,
            delay: Duration::ZERO,
            wait: false,
            keep_stacks: false,
            quiet: false,
        };
        let (mut command, mut running) = (Vec::new(), Vec::new());
        let mut parser = lexopt::Parser::from_args(arguments);
        while let Some(argument) = parser.next()? {
            match argument {
                Short('h') | Long("help") => return Ok(None),
                Short('o') | Long("output") => options.output = parser.value()?.into(),
                Short('F') | Long("frequency") => {
                    options.frequency_hz = frequency(&text(&mut parser)?)?
                }
                Short('e') | Long("event") => options.event = event(&text(&mut parser)?)?,
                Short('d') | Long("duration") => {
                    options.duration = Some(time(&text(&mut parser)?)?)
                }
                Long("delay") => options.delay = time(&text(&mut parser)?)?,
                Short('p') | Long("pid") => running.extend(selectors(parser.value()?)),
                Long("keep-stacks") => options.keep_stacks = true,
                Long("wait") => options.wait = true,
                Long("sampler") => sampler(&text(&mut parser)?)?,
                Short('q') | Long("quiet") => options.quiet = true,
                // perf's way to ask for stacks, which are always on.
                Short('g') => {}
                Short('a') | Long("app") => {
                    return Err(Error::usage(
                        "this version records neither the whole system nor apps by package; \
                         name processes with -p",
                    ));
                }
                Value(program) => command.extend([program].into_iter().chain(parser.raw_args()?)),
                Long(name) => {
                    let name = name.to_owned();
                    if !extra(&name, &mut parser)? {
                        return Err(Long(&name).unexpected().into());
                    }
                }
                Short(_) => return Err(argument.unexpected().into()),
            }
        }
        options.target = match (command.is_empty(), running.is_empty()) {
            (false, true) => Target::Command(command),
            (true, false) => Target::Running(running),
            (true, true) => {
                return Err(Error::usage("nothing to record: add `-- COMMAND` or `-p PID|NAME`"));
            }
            (false, false) => {
                return Err(Error::usage(
                    "give either a command or -p; -d SECONDS limits the time",
                ));
            }
        };
        Ok(Some(options))
    }

    pub fn streams(&self) -> bool {
        self.output.as_os_str() == "-"
    }
}

fn text(parser: &mut lexopt::Parser) -> Result<String> {
    Ok(parser.value()?.to_string_lossy().into_owned())
}

fn frequency(text: &str) -> Result<u32> {
    text.parse().ok().filter(|hz| (1..=MAX_FREQUENCY_HZ).contains(hz)).ok_or_else(|| {
        Error::usage(format!("-F takes a whole number from 1 to {MAX_FREQUENCY_HZ}, not `{text}`"))
    })
}

fn event(name: &str) -> Result<EventKind> {
    EventKind::ALL.into_iter().find(|event| event.name == name).ok_or_else(|| {
        let names = EventKind::ALL.map(|event| event.name).join(", ");
        Error::usage(format!("no event is named `{name}`; choose from {names}"))
    })
}

fn sampler(name: &str) -> Result<()> {
    match name {
        "auto" | "perf" => Ok(()),
        _ => {
            Err(Error::usage(format!("this version has no sampler `{name}`; choose auto or perf")))
        }
    }
}

fn selectors(value: OsString) -> Vec<Selector> {
    let pids = value.to_str().and_then(|list| {
        list.split([',', ' ', '\n']).map(|pid| pid.parse().ok().map(Selector::Pid)).collect()
    });
    pids.unwrap_or_else(|| vec![Selector::Name(value)])
}

/// Parsing floats would add 25 KB to the agent.
fn time(text: &str) -> Result<Duration> {
    let number = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let parse = || {
        let unit_ms = match &text[number.len()..] {
            "ms" => 1,
            "" | "s" => 1000,
            "m" => 60_000,
            "h" => 3_600_000,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
        let scale = 10u64.checked_pow(fraction.len() as u32)?;
        Some(Duration::from_nanos(digits.checked_mul(unit_ms * 1_000_000)? / scale))
    };
    parse()
        .ok_or_else(|| Error::usage(format!("`{text}` is not a time such as 30, 1.5, 200ms or 5m")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<RecordOptions> {
        let arguments = line.split(' ').map(OsString::from).collect();
        Ok(RecordOptions::parse(arguments, &mut |_, _| Ok(false))?.unwrap())
    }

    #[test]
    fn options_after_the_program_are_the_programs() {
        for line in ["-F99 ls -d -- x", "-F 99 -- ls -d -- x"] {
            let options = parse(line).unwrap();
            assert_eq!(options.frequency_hz, 99);
            assert_eq!(
                options.target,
                Target::Command(["ls", "-d", "--", "x"].map(Into::into).into())
            );
        }
    }

    #[test]
    fn pids_and_names_mix() {
        let expected = vec![Selector::Pid(1), Selector::Pid(2), Selector::Name("a,1".into())];
        assert_eq!(parse("-p 1,2 -p a,1").unwrap().target, Target::Running(expected));
    }

    #[test]
    fn times_have_fractions_and_units() {
        for (text, ms) in
            [("2", 2000), ("1.5", 1500), (".25s", 250), ("200ms", 200), ("0.5m", 30_000)]
        {
            assert_eq!(time(text).unwrap(), Duration::from_millis(ms));
        }
        for text in ["", "s", "-1", "1.2.3", "1x", "99999999999999999h"] {
            assert_eq!(time(text).unwrap_err().status, 2, "{text}");
        }
    }
}
