//! The command line of `cargo xtask score`.

use anyhow::{Result, bail, ensure};
use lexopt::{Arg, Parser, ValueExt};
use pocketprof_score::live::Tool;
use pocketprof_score::rules::table::Kind;
use pocketprof_score::{Isa, Set, Tables, corpus, live, rules, stepping};

const USAGE: &str = "\
Usage: cargo xtask score [PART] [OPTION...]

Parts:
  rules     Each address's rule against DWARF CFI (the default)
  prepare   Only download and build the binaries for that
  stacks    Whole walks in programs that are stepped under qemu-user, against the calls they made
  truth     The truth that `rules` goes by, against the registers and stack of stepped programs
  live      The agent and perf on emulated boards, against the calls of the same jobs

Options:
  --isa NAME        arm, thumb2, thumb1, mipsel, mips, mips16 or riscv64; repeatable
  --binary TEXT     Only binaries with TEXT in their name; repeatable
  --tuning          Leave out the held-out binaries
  --cached          Leave out binaries that would have to be downloaded or built
  --stride N        Ask about one instruction in N, and one return address in N/10
  --steps N         Leave each stepped program after N steps
  --no-perf, --only-perf
                    Run just one of the two tools on the boards
  --tables          Let the unwinder see .ARM.exidx and .eh_frame
  --failures KIND   Show the worst functions of the tuning set, for all, wrong, returns, tops,
                    starts, or stale (CFI that the code contradicts)
  --function NAME   Show all of this function
";

struct Arguments {
    part: String,
    isas: Vec<Isa>,
    names: Vec<String>,
    only_tuning: bool,
    only_cached: bool,
    failures: Option<Kind>,
    max_steps: u64,
    tools: &'static [Tool],
    options: rules::Options,
}

fn parse(mut parser: Parser) -> Result<Arguments> {
    let mut args = Arguments {
        part: "rules".into(),
        isas: Vec::new(),
        names: Vec::new(),
        only_tuning: false,
        only_cached: false,
        failures: None,
        max_steps: u64::MAX,
        tools: &[Tool::Pocketprof, Tool::Perf],
        options: rules::Options { tables: Tables::None, stride: 1, function: None },
    };
    while let Some(arg) = parser.next()? {
        match arg {
            Arg::Value(part) => args.part = part.string()?,
            Arg::Short('h') | Arg::Long("help") => args.part = "help".into(),
            Arg::Long("isa") => args.isas.push(parser.value()?.parse()?),
            Arg::Long("binary") => args.names.push(parser.value()?.string()?),
            Arg::Long("tuning") => args.only_tuning = true,
            Arg::Long("cached") => args.only_cached = true,
            Arg::Long("stride") => args.options.stride = parser.value()?.parse()?,
            Arg::Long("steps") => args.max_steps = parser.value()?.parse()?,
            Arg::Long("no-perf") => args.tools = &[Tool::Pocketprof],
            Arg::Long("only-perf") => args.tools = &[Tool::Perf],
            Arg::Long("tables") => args.options.tables = Tables::Loaded,
            Arg::Long("failures") => args.failures = Some(parser.value()?.parse()?),
            Arg::Long("function") => {
                args.options.function = Some(parser.value()?.string()?);
                args.failures.get_or_insert(Kind::All);
            }
            other => return Err(other.unexpected().into()),
        }
    }
    ensure!(args.options.stride > 0, "the stride must be at least 1");
    // Whoever has seen a binary's failures has tuned on it.
    args.only_tuning |= args.failures.is_some();
    Ok(args)
}

impl Arguments {
    fn wants(&self, isa: Isa, name: &str, set: Set) -> bool {
        (self.isas.is_empty() || self.isas.contains(&isa))
            && (self.names.is_empty() || self.names.iter().any(|part| name.contains(part)))
            && (set == Set::Tuning || !self.only_tuning)
    }

    fn binaries(&self) -> Result<Vec<corpus::Binary>> {
        let mut binaries = corpus::all();
        binaries.retain(|binary| self.wants(binary.isa, &binary.name, binary.set));
        binaries.retain(|binary| !self.only_cached || binary.is_cached().unwrap_or(false));
        ensure!(!binaries.is_empty(), "no binary fits these options");
        Ok(binaries)
    }
}

fn main() -> Result<()> {
    let args = parse(Parser::from_env())?;
    match args.part.as_str() {
        "rules" => {
            let mut binaries = args.binaries()?;
            binaries.sort_by_key(|binary| (binary.set, binary.isa));
            rules::table::print(&binaries, &args.options, args.failures)
        }
        "prepare" => args.binaries()?.iter().try_for_each(|binary| binary.prepare().map(drop)),
        "stacks" => {
            let mut runs = stepping::programs::all();
            runs.retain(|run| args.wants(run.isa, &run.name, run.set));
            stepping::table::print(&runs, args.max_steps, args.failures.is_some())
        }
        "live" => {
            let mut jobs = live::ISAS.map(|isa| live::JOBS.map(|job| (isa, job))).concat();
            jobs.retain(|(isa, job)| args.wants(*isa, job.name, job.set));
            live::table::print(&jobs, args.tools, args.failures.is_some())
        }
        "truth" => stepping::witness::print(&args.binaries()?, args.max_steps),
        "help" => {
            print!("{USAGE}");
            Ok(())
        }
        other => bail!("no part is named {other}\n\n{USAGE}"),
    }
}
