//! The static score of many binaries, as a table.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

pub use super::failures::Kind;
use super::{Options, Score, Witnessed, failures};
use crate::corpus::Binary;

/// The worst functions of each binary say all there is to say.
const SHOWN_FUNCTIONS: usize = 12;

const HEADING: &str =
    "                                    |    return addresses     |       top frames        \
|   where CFI is stale    |     function starts     |  not   |  microseconds, cold
set      code    binary             |   count  right% wrong%  |   count  right% wrong%  \
|   count  right% wrong%  |   count  right% wrong%  | scored |  mean    p99   worst";

pub fn print(binaries: &[Binary], options: &Options, shown: Option<Kind>) -> Result<()> {
    let mut totals = BTreeMap::<_, Score>::new();
    println!("{HEADING}");
    for binary in binaries {
        let mut texts = Vec::new();
        let score = Witnessed::read(&binary.prepare()?)?.score(options, |lines, failures| {
            let whole = options.function.is_some();
            texts.extend(shown.map(|kind| failures::show(lines, failures, kind, whole)));
        })?;
        println!("{:8} {:7} {:18} {}", binary.set, binary.isa, binary.name, row(&score));
        texts.sort_by_key(|text| Reverse(text.0));
        texts.iter().take(SHOWN_FUNCTIONS).for_each(|text| print!("{}", text.1));
        totals.entry((binary.set, binary.isa)).or_default().add(&score);
    }
    println!();
    for ((set, isa), score) in totals {
        println!("{set:8} {isa:7} {:18} {}", "TOTAL", row(&score));
    }
    Ok(())
}

fn row(score: &Score) -> String {
    let Score { returns, tops, stale, starts, undecided, .. } = score;
    let mut times = score.cold_times.clone();
    times.sort();
    let mean = times.iter().sum::<Duration>().checked_div(times.len() as u32);
    let p99 = times.get(times.len() * 99 / 100).copied();
    let [mean, p99, worst] =
        [mean, p99, Some(score.worst_time)].map(|time| time.unwrap_or_default().as_micros());
    format!("|{returns}  |{tops}  |{stale}  |{starts}  |{undecided:7} |{mean:6} {p99:6} {worst:7}")
}
