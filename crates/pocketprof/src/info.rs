//! `pocketprof info`.

use crate::input::{Detail, InputArgs, warn_of_flaws};
use crate::output::{stdout_style, to_stdout};
use clap::Args;
use pocketprof_views::{json, text};

#[derive(Args)]
pub struct InfoArgs {
    /// Write JSON, for scripts
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: InfoArgs) -> anyhow::Result<()> {
    let input = args.input.load(Detail::Libraries)?;
    let selection = input.select()?;
    warn_of_flaws(&selection);
    to_stdout(|out| match args.json {
        true => json::info(out, &selection),
        false => text::info(out, stdout_style(), &selection),
    })
}
