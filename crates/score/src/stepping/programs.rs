//! The runs that are stepped through: Debian's stock programs, and our own mix of hard frames.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use pocketprof_lab::cache;
use pocketprof_lab::process::Run as _;

use crate::{Compiler, Isa, Set};

const MIX: &str = include_str!("../../programs/mix.c");
const EXCEPTIONS: &str = include_str!("../../programs/exceptions.cc");

const SQL: &str = "create table t(id integer primary key, name text, score real);
    create index by_name on t(name);
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 6)
        insert into t select i, printf('%x', i * 7919), i / 3.0 from n;
    update t set name = upper(name) where name like '%e%';
    select a.name, avg(b.score) from t a join t b on a.id < b.id group by 1 order by 2 desc;";
const PERL: &str = r#"my %seen; $seen{lc $_}++ for split /\W+/, "The cat and the hat";
    sub fact { my $n = shift; $n < 2 ? 1 : $n * fact($n - 1) }
    my $text = join ",", map { sprintf "%s=%.1f", $_, $seen{$_} } sort { $a cmp $b } keys %seen;
    $text =~ s/(\w)at/\U$1/g; print $text, fact(4), pack("nA3", 7, "abc");"#;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Libc {
    Glibc,
    Musl,
}

#[derive(Clone, Copy, Debug)]
enum Program {
    Stock { package: &'static str, file: &'static str, args: &'static [&'static str] },
    Mix { libc: Libc, compiler: Compiler, in_thread: bool },
}

#[derive(Clone, Debug)]
pub struct Run {
    pub isa: Isa,
    pub name: String,
    pub set: Set,
    program: Program,
}

/// A command for qemu-user.
pub struct Launch {
    pub qemu: Command,
    pub file: PathBuf,
    /// The function that starts the thread to follow, in place of the main one.
    pub thread: Option<&'static str>,
}

pub fn all() -> Vec<Run> {
    let mut runs = Vec::new();
    for isa in Isa::ALL {
        let mut add =
            |name: &str, set, program| runs.push(Run { isa, name: name.into(), set, program });
        let mix = |libc, compiler, in_thread| Program::Mix { libc, compiler, in_thread };
        add("mix-glibc", Set::Tuning, mix(Libc::Glibc, Compiler::Gcc, false));
        add("thread-glibc", Set::Tuning, mix(Libc::Glibc, Compiler::Gcc, true));
        if isa != Isa::Mips16 {
            add("mix-clang", Set::Tuning, mix(Libc::Glibc, Compiler::Clang, false));
        }
        if isa.debian().is_some() {
            let stock = |package, file, args| Program::Stock { package, file, args };
            add("mix-musl", Set::Tuning, mix(Libc::Musl, Compiler::Gcc, false));
            add("thread-musl", Set::Tuning, mix(Libc::Musl, Compiler::Gcc, true));
            add("bzip2", Set::Tuning, stock("bzip2", "bzip2", &["-c", "text"]));
            add("perl", Set::Tuning, stock("perl-base", "perl", &["-e", PERL]));
            add("sqlite3", Set::HeldOut, stock("sqlite3", "sqlite3", &[":memory:", SQL]));
        }
    }
    runs
}

impl Run {
    pub fn launch(&self) -> Result<Launch> {
        let isa = self.isa;
        match self.program {
            Program::Stock { package, file, args } => {
                let root = root(isa, package)?;
                let places = ["bin", "usr/bin"].map(|folder| root.join(folder).join(file));
                let file = places.into_iter().find(|file| file.exists()).context("no program")?;
                Launch::new(isa, &root, file, args)
            }
            Program::Mix { libc, compiler, in_thread } => {
                let root = root(isa, if libc == Libc::Musl { "musl-dev" } else { "libstdc++6" })?;
                let file = build_mix(isa, libc, compiler, &root)?;
                let launch =
                    Launch::new(isa, &root, file, &[if in_thread { "thread" } else { "main" }])?;
                Ok(Launch { thread: in_thread.then_some("thread_main"), ..launch })
            }
        }
    }
}

impl Launch {
    /// It runs in a folder that holds `text` and `text.bz2`.
    pub fn new(isa: Isa, root: &Path, file: PathBuf, args: &[&str]) -> Result<Launch> {
        let inputs = cache::entry("score-inputs", MIX, |folder| {
            fs::write(folder.join("text"), &MIX[..400])?;
            Command::new("bzip2").arg("--keep").arg(folder.join("text")).run()
        })?;
        let mut qemu = Command::new(format!("qemu-{}", isa.arch().qemu));
        // Since trixie, `/lib` is a link that no library's package holds.
        let prefix = if root.join("lib").exists() { root.into() } else { root.join("usr") };
        let folders = ["lib", "usr/lib"].map(|lib| root.join(lib).join(isa.arch().gnu_triple));
        let mut search_path = std::env::join_paths(folders.into_iter().chain([root.join("lib")]))?;
        search_path = ["LD_LIBRARY_PATH=".into(), search_path].into_iter().collect();
        // The same environment and the same random numbers give the same steps.
        qemu.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        qemu.args(["-seed", "1", "-U", "PATH", "-E", "PERL_HASH_SEED=1", "-E"]).arg(search_path);
        qemu.current_dir(inputs).arg("-L").arg(prefix).arg(&file).args(args);
        Ok(Launch { qemu, file, thread: None })
    }
}

/// A tree with `package` and its libraries; or the cross compiler's, where Debian has no port.
pub fn root(isa: Isa, package: &str) -> Result<PathBuf> {
    let port = match isa {
        Isa::Thumb1 => Isa::Arm,
        Isa::Mips16 => Isa::Mipsel,
        _ => isa,
    };
    match port.debian() {
        Some(debian) if package == "musl-dev" => debian.unpack(&["musl", package]),
        Some(debian) => debian.unpack_with_libraries(&[package]),
        None => Ok(Path::new("/usr").join(isa.arch().gnu_triple)),
    }
}

fn build_mix(isa: Isa, libc: Libc, compiler: Compiler, root: &Path) -> Result<PathBuf> {
    let recipe = (isa, libc, compiler, root, MIX, EXCEPTIONS);
    let folder = cache::entry(&format!("score-mix-{isa}"), recipe, |folder| {
        fs::write(folder.join("mix.c"), MIX)?;
        fs::write(folder.join("exceptions.cc"), EXCEPTIONS)?;
        let mut build = isa.compiler(compiler);
        build.current_dir(folder).args(["-O2", "-fPIE", "-pie", "-o", "mix", "mix.c"]);
        let triple = isa.arch().gnu_triple;
        let libstdcxx = root.join("usr/lib").join(triple).join("libstdc++.so.6");
        if libc == Libc::Musl {
            let triple = triple.replace("gnu", "musl");
            let libraries = root.join("usr/lib").join(&triple);
            let places =
                [libraries.join("libc.so"), root.join("lib").join(&triple).join("libc.so")];
            let libc = places.iter().find(|file| file.is_file()).context("musl has no libc.so")?;
            build.arg("-isystem").arg(root.join("usr/include").join(&triple));
            build
                .args(["-nostdlib", "-Xlinker", "--dynamic-linker", "-Xlinker"])
                .args([libc, libc]);
            build.args(["Scrt1.o", "crti.o"].map(|name| libraries.join(name)));
            build.arg("-lgcc").arg(libraries.join("crtn.o"));
        } else {
            if libstdcxx.exists() {
                let port = if isa == Isa::Mips16 { Isa::Mipsel } else { isa };
                let mut cxx = port.compiler(Compiler::Clang);
                cxx.current_dir(folder).args(["-O2", "-fPIC", "-c", "exceptions.cc"]).text()?;
                build.args(["exceptions.o", "-shared-libgcc", "-Wl,--allow-shlib-undefined"]);
                build.arg(libstdcxx);
            }
            build.arg("-lm");
        }
        build.text().map(drop)
    })?;
    Ok(folder.join("mix"))
}
