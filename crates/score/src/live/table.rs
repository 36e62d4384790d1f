//! The live score of many jobs, as a table.

use anyhow::{Context, Result};

use super::{Job, Score, Tool};
use crate::Isa;
use crate::tally::print_commonest;

pub fn print(jobs: &[(Isa, Job)], tools: &[Tool], shows_failures: bool) -> Result<()> {
    println!(
        "code    job      tool        |  stacks  whole% wrong%  | callers  right% wrong%  | kernel only | skipped callers caught%"
    );
    for &(isa, job) in jobs {
        for &tool in tools {
            let (name, tool_name) = (job.name, format!("{tool:?}").to_lowercase());
            let Score { stacks, callers, kernel_only, skipping, failures } =
                super::score(isa, job, tool)
                    .with_context(|| format!("{tool_name} on {isa} {name}"))?;
            let caught = skipping.percent_wrong();
            println!(
                "{isa:7} {name:8} {tool_name:11} |{stacks}  |{callers}  |{kernel_only:12} |{caught:8.2}"
            );
            if shows_failures {
                print_commonest(&failures);
            }
        }
    }
    Ok(())
}
