//! The runs that are stepped through: Debian's stock programs, and our own mix of hard frames.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pocketprof_lab::cache;
use pocketprof_lab::process::Run as _;

use crate::qemu::{self, Launch};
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
    Stock { package: &'static str, args: &'static [&'static str] },
    Mix { libc: Libc, compiler: Compiler, part: &'static str },
}

#[derive(Clone, Debug)]
pub struct Run {
    pub isa: Isa,
    pub name: String,
    pub set: Set,
    program: Program,
}

pub fn all() -> Vec<Run> {
    let mut runs = Vec::new();
    for isa in Isa::ALL {
        let mut add =
            |name: &str, set, program| runs.push(Run { isa, name: name.into(), set, program });
        let mix = |libc, compiler, part| Program::Mix { libc, compiler, part };
        add("mix-glibc", Set::Tuning, mix(Libc::Glibc, Compiler::Gcc, "mix"));
        add("thread-glibc", Set::Tuning, mix(Libc::Glibc, Compiler::Gcc, "thread"));
        if isa != Isa::Mips16 {
            add("mix-clang", Set::Tuning, mix(Libc::Glibc, Compiler::Clang, "mix"));
        }
        if isa.debian().is_some() {
            let stock = |package, args| Program::Stock { package, args };
            add("mix-musl", Set::Tuning, mix(Libc::Musl, Compiler::Gcc, "mix"));
            add("thread-musl", Set::Tuning, mix(Libc::Musl, Compiler::Gcc, "thread"));
            add("throw", Set::Tuning, mix(Libc::Glibc, Compiler::Gcc, "throw"));
            add("bzip2", Set::Tuning, stock("bzip2", &["-c", "text"]));
            add("perl", Set::Tuning, stock("perl-base", &["-e", PERL]));
            add("sqlite3", Set::HeldOut, stock("sqlite3", &[":memory:", SQL]));
        }
    }
    runs
}

impl Run {
    pub fn launch(&self) -> Result<Launch> {
        let isa = self.isa;
        match self.program {
            Program::Stock { package, args } => {
                let root = qemu::root(isa, package)?;
                Launch::new(isa, &root, qemu::find_program(&root, &self.name)?, args)
            }
            Program::Mix { libc, compiler, part } => {
                let root = match (libc, isa.debian()) {
                    (Libc::Musl, Some(debian)) => debian.unpack(&["musl", "musl-dev"])?,
                    _ => qemu::root(isa, "libstdc++6")?,
                };
                let launch =
                    Launch::new(isa, &root, build_mix(isa, libc, compiler, &root)?, &[part])?;
                Ok(Launch { start: (part == "thread").then_some("thread_main"), ..launch })
            }
        }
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
            // The linker crashes on the debug sections of a newer Debian's start files.
            build.args(["-Wl,--strip-debug", "-lgcc"]).arg(libraries.join("crtn.o"));
        } else {
            if libstdcxx.exists() {
                let mut cxx = isa.of_libraries().compiler(Compiler::Clang);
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
