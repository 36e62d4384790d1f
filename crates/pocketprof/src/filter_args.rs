//! The options that choose samples, shared by every reading command.

use clap::Args;
use pocketprof_profile::Filter;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only this process (repeatable)
    #[arg(short, long = "process", alias = "pid", value_name = "NAME|PID")]
    processes: Vec<String>,
    /// Only this thread (repeatable)
    #[arg(long = "thread", alias = "tid", value_name = "NAME|TID")]
    threads: Vec<String>,
    /// Only samples that were running in this library, such as libc or kernel (repeatable)
    #[arg(short, long = "library", value_name = "NAME|PATH")]
    libraries: Vec<String>,
    /// Only samples with this function on their stack: a name or a regular expression (repeatable)
    #[arg(short, long = "function", alias = "focus", value_name = "PATTERN")]
    functions: Vec<String>,
    /// Drop samples with this function on their stack (repeatable)
    #[arg(long = "ignore", value_name = "PATTERN")]
    ignored_functions: Vec<String>,
    /// Only this part of the recording, in seconds from its start: 1.5..3, 2.. or ..500ms
    #[arg(long, value_name = "FROM..TO", value_parser = parse_time_range)]
    time: Option<Range<u64>>,
    /// Only these CPUs, such as 0,2-3
    #[arg(long = "cpu", value_name = "LIST", value_delimiter = ',', value_parser = parse_cpus)]
    cpus: Vec<RangeInclusive<u16>>,
    /// The event to show, where several were recorded [default: the first]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
}

impl From<FilterArgs> for Filter {
    fn from(args: FilterArgs) -> Filter {
        Filter {
            processes: args.processes,
            threads: args.threads,
            libraries: args.libraries,
            functions: args.functions,
            ignored_functions: args.ignored_functions,
            time_ns: args.time,
            cpus: args.cpus,
            event: args.event,
        }
    }
}

fn parse_time_range(text: &str) -> Result<Range<u64>, &'static str> {
    let parse = || {
        let (from, to) = text.split_once("..").or_else(|| text.split_once([',', '-']))?;
        let end = |text: &str, open| if text.is_empty() { Some(open) } else { parse_time_ns(text) };
        Some(end(from, 0)?..end(to, u64::MAX)?)
    };
    let range = parse().ok_or("write a range of seconds, such as 1.5..3, 2.. or ..500ms")?;
    if range.is_empty() { Err("the range must end after it starts") } else { Ok(range) }
}

fn parse_time_ns(text: &str) -> Option<u64> {
    let (number, per_second) = match text.strip_suffix("ms") {
        Some(number) => (number, 1e3),
        None => (text.strip_suffix('s').unwrap_or(text), 1.0),
    };
    let time = Duration::try_from_secs_f64(number.parse::<f64>().ok()? / per_second).ok()?;
    time.as_nanos().try_into().ok()
}

fn parse_cpus(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("write CPU numbers and ranges, such as 0,2-3"),
    }
}
