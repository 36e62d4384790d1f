//! `cargo xtask score`: runs `crates/score`, which needs optimising and xtask does not.

use anyhow::Result;
use lexopt::Parser;
use pocketprof_lab::cargo;
use pocketprof_lab::process::Run;

pub fn run(mut args: Parser) -> Result<()> {
    let mut score = cargo();
    score.args(["run", "--quiet", "--profile", "score", "--package", "pocketprof-score", "--"]);
    score.args(args.raw_args()?).run()
}
