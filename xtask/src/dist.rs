//! `cargo xtask dist` and `install`: the programs as users get them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use lexopt::{Arg, Parser, ValueExt};
use pocketprof_lab::process::Run;
use pocketprof_lab::{Arch, cargo, checkout, cross, target_dir};

const HOST_PROGRAM: &str = "pocketprof";
const AGENT: &str = "pocketprof-agent";
const DOCUMENTS: [&str; 4] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];

pub fn dist(mut args: Parser) -> Result<()> {
    let (mut arches, mut full, mut archive) = (Vec::new(), false, false);
    while let Some(arg) = args.next()? {
        match arg {
            Arg::Long("full") => full = true,
            Arg::Long("archive") => archive = true,
            Arg::Value(name) => arches.push(name.string()?.parse()?),
            other => return Err(other.unexpected().into()),
        }
    }
    ensure!(!archive || arches.is_empty(), "a release archive holds every agent: name no ARCH");
    let arches = or_all(arches);

    let dist = checkout().join("target/dist");
    place_agents(&dist, &arches)?;
    build_host_program().run()?;
    place(&target_dir().join("release").join(HOST_PROGRAM), &dist.join(HOST_PROGRAM))?;
    if full {
        eprintln!("Building {HOST_PROGRAM} for devices");
        for (arch, program) in arches.iter().zip(cross::programs(HOST_PROGRAM, "release", &arches)?)
        {
            place(&program, &dist.join("full").join(arch.name).join(HOST_PROGRAM))?;
        }
    }
    if archive {
        pack_archive(&dist)?;
    }
    Ok(())
}

pub fn install(mut args: Parser) -> Result<()> {
    let arches = args.raw_args()?.map(|name| name.string()?.parse()).collect::<Result<_>>()?;
    place_agents(&data_dir()?.join("pocketprof"), &or_all(arches))
}

fn or_all(arches: Vec<Arch>) -> Vec<Arch> {
    if arches.is_empty() { Arch::ALL.to_vec() } else { arches }
}

fn data_dir() -> Result<PathBuf> {
    let home = || std::env::home_dir().context("no home folder");
    if cfg!(target_os = "macos") {
        return Ok(home()?.join("Library/Application Support"));
    }
    match std::env::var_os("XDG_DATA_HOME").map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => Ok(folder),
        _ => Ok(home()?.join(".local/share")),
    }
}

fn place_agents(folder: &Path, arches: &[Arch]) -> Result<()> {
    eprintln!("Building agents");
    for (arch, agent) in arches.iter().zip(cross::agents(arches)?) {
        place(&agent, &folder.join("agents").join(arch.name).join(AGENT))?;
    }
    Ok(())
}

/// Copies a program and prints its size. It replaces the old one even while that is running.
fn place(built: &Path, destination: &Path) -> Result<()> {
    let copy = || {
        let folder = destination.parent().expect("a file has a folder");
        fs::create_dir_all(folder)?;
        let fresh = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
        fs::copy(built, &fresh)?;
        anyhow::Ok(fresh.persist(destination)?)
    };
    copy().with_context(|| format!("cannot write {}", destination.display()))?;
    print_size(destination)
}

fn print_size(file: &Path) -> Result<()> {
    let shown = file.strip_prefix(checkout()).unwrap_or(file);
    println!("{:>6} KB  {}", fs::metadata(file)?.len().div_ceil(1000), shown.display());
    Ok(())
}

/// A host program for any Linux of this architecture. It has glibc linked in, since the agents'
/// C library is slow to compare memory and to hand out large blocks, which reports do all the time.
fn static_host_program(host: Arch) -> Result<PathBuf> {
    let target = format!("{host}-unknown-linux-gnu");
    let mut build = build_host_program();
    build.args(["--target", &target]).env("RUSTFLAGS", "-Ctarget-feature=+crt-static").run()?;
    Ok(target_dir().join(target).join("release").join(HOST_PROGRAM))
}

fn build_host_program() -> Command {
    let mut build = cargo();
    build.args(["build", "--release", "--package", HOST_PROGRAM, "--bin", HOST_PROGRAM]);
    build
}

fn pack_archive(dist: &Path) -> Result<()> {
    let host = Arch::host()?;
    let name = format!("pocketprof-{}-{host}-linux", env!("CARGO_PKG_VERSION"));
    let staging = tempfile::tempdir()?;
    let top = staging.path().join(&name);
    fs::create_dir(&top)?;
    let program = static_host_program(host)?;
    let mut copy = Command::new("cp");
    copy.current_dir(checkout()).arg("-R").args(DOCUMENTS).arg(program);
    copy.arg(dist.join("agents")).arg(&top).run()?;

    let archive = dist.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.current_dir(&staging).args(["--owner=0", "--group=0", "--numeric-owner", "--sort=name"]);
    tar.arg("-czf").arg(&archive).arg(name).run()?;
    print_size(&archive)
}
