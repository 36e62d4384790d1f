//! `cargo xtask board`, `netboard` and `debian`: the lab, by hand.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result};
use lexopt::{Arg, Parser, ValueExt};
use pocketprof_lab::process::Run;
use pocketprof_lab::{Board, Debian, Job, NetBoard};

use crate::packages;

/// What `board` and `netboard` are asked for.
struct Request {
    job: Job,
    out: Option<PathBuf>,
    /// The first word that is no option, and all after it.
    command: Vec<OsString>,
}

impl Request {
    fn parse(board: Board, args: &mut Parser) -> Result<Self> {
        packages::install(packages::FOR_TESTS)?;
        let mut job = Job::new(board)?;
        let (mut out, mut command) = (None, Vec::new());
        let mut flags = String::from("-O2 -g");
        while let Some(arg) = args.next()? {
            match arg {
                Arg::Long("agent") => job.root.add_agent(board.arch)?,
                Arg::Long("cflags") => flags = args.value()?.string()?,
                Arg::Long("file") => add_file(&job, Path::new(&args.value()?), &flags)?,
                Arg::Long("root") => job.root.copy(args.value()?, "/")?,
                Arg::Long("package") => {
                    let package = args.value()?.string()?;
                    job.root.add_packages(&board.debian().unpack_with_libraries(&[&package])?)?;
                }
                Arg::Long("out") => out = Some(PathBuf::from(args.value()?)),
                Arg::Long("cpus") => job.cpus = args.value()?.parse()?,
                Arg::Long("real-time") => job.real_time = true,
                Arg::Long("limit") => job.limit = Duration::from_secs(args.value()?.parse()?),
                Arg::Long("kernel") => job.kernel = Some(std::path::absolute(args.value()?)?),
                Arg::Value(first) => {
                    command = [first].into_iter().chain(args.raw_args()?).collect()
                }
                other => return Err(other.unexpected().into()),
            }
        }
        if let Some(out) = &out {
            merge(job.root.path(), &out.join("sysroot"))?;
        }
        Ok(Self { job, out, command })
    }
}

/// Puts a file or folder into `/job`; C and C++ source arrives compiled.
fn add_file(job: &Job, file: &Path, flags: &str) -> Result<()> {
    let path = Path::new("/job").join(file.file_name().context("--file needs a name")?);
    if file.extension().is_some_and(|kind| kind == "c" || kind == "cc" || kind == "cpp") {
        let flags: Vec<_> = flags.split_whitespace().collect();
        let program = path.with_extension("");
        return job
            .root
            .compile(job.board.arch, file, &flags, &program.to_string_lossy())
            .map(drop);
    }
    job.root.copy(file, path)
}

fn merge(source: &Path, destination: &Path) -> Result<()> {
    fs::create_dir_all(destination)?;
    Command::new("cp").arg("-R").arg(source.join(".")).arg(destination).run()
}

pub fn board(mut args: Parser) -> Result<ExitCode> {
    let board = args.value().ok().context("name a board")?.string()?.parse()?;
    let Request { job, out, command } = Request::parse(board, &mut args)?;
    let [commands] = &command[..] else {
        anyhow::bail!("give the shell commands as one argument, after all options");
    };
    let outcome = job.run(&commands.to_string_lossy())?;
    print!("{}", outcome.stdout);
    eprint!("{}", outcome.stderr);
    if let Some(out) = out {
        merge(&outcome.out(), &out)?;
    }
    Ok(outcome.status.into())
}

pub fn netboard(mut args: Parser) -> Result<ExitCode> {
    let Request { job, command, .. } = Request::parse(Board::ARMV7, &mut args)?;
    let (program, arguments) = command.split_first().context("give a command, such as `sh`")?;
    let board = NetBoard::start(job)?;
    let status = board.command(program).args(arguments).status()?;
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}

pub fn debian(mut args: Parser) -> Result<()> {
    let words = args.raw_args()?.map(|word| word.string()).collect::<Result<Vec<_>, _>>()?;
    let words: Vec<&'static str> = words.into_iter().map(|word| &*word.leak()).collect();
    let [suite, arch, packages @ ..] = &words[..] else {
        anyhow::bail!("name a suite, an architecture and packages");
    };
    println!("{}", Debian::new(suite, arch.parse()?).unpack(packages)?.display());
    Ok(())
}
