//! The stepping score of many runs, as a table.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::programs::Run;
use crate::Tally;
use crate::tally::print_commonest;

pub fn print(runs: &[Run], max_steps: u64, shows_failures: bool) -> Result<()> {
    let mut totals = BTreeMap::<_, (Tally, Tally)>::new();
    println!("set      code    run            |  stacks  whole% wrong%  | callers  right% wrong%");
    for run in runs {
        let Run { set, isa, name, .. } = run;
        let score =
            super::score(run.launch()?, max_steps).with_context(|| format!("{isa} {name}"))?;
        println!("{set:8} {isa:7} {name:14} |{}  |{}", score.stacks, score.frames);
        if shows_failures {
            print_commonest(&score.failures);
        }
        let total = totals.entry((set, isa)).or_default();
        total.0 += score.stacks;
        total.1 += score.frames;
    }
    println!();
    for ((set, isa), (stacks, frames)) in totals {
        println!("{set:8} {isa:7} {:14} |{stacks}  |{frames}", "TOTAL");
    }
    Ok(())
}
