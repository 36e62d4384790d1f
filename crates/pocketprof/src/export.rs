//! `pocketprof export`.

use crate::input::{Detail, InputArgs, is_standard_stream, warn_of_flaws};
use crate::output::{failure, to_file, to_stdout};
use clap::{Args, ValueEnum};
use pocketprof_views::{flamegraph, folded};
use same_file::Handle;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct ExportArgs {
    /// What to write
    #[arg(long)]
    format: Format,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One line for each stack, with its sample count
    Folded,
    /// An SVG picture
    Flamegraph,
}

pub fn run(args: ExportArgs) -> anyhow::Result<()> {
    let output = args.output.filter(|path| !is_standard_stream(path));
    if let Some(path) = output.as_ref().filter(|path| is_among(path, &args.input.files)) {
        let path = path.display();
        return Err(failure(format!("{path} is also the input; give -o another name")));
    }
    let input = args.input.load(Detail::Functions)?;
    let selection = input.select()?;
    warn_of_flaws(&selection);
    let write = |out: &mut dyn Write| match args.format {
        Format::Folded => folded::write(out, &selection),
        Format::Flamegraph => flamegraph::write(out, &selection),
    };
    match output {
        Some(path) => to_file(&path, write),
        None => to_stdout(write),
    }
}

/// Under any name, link or redirection.
fn is_among(output: &Path, inputs: &[PathBuf]) -> bool {
    // Opening a named pipe just to compare it would block, or steal its other end.
    let open = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let input =
        |path: &PathBuf| if is_standard_stream(path) { Handle::stdin().ok() } else { open(path) };
    open(output).is_some_and(|output| inputs.iter().filter_map(input).any(|input| input == output))
}
