//! The binaries of the static score: Debian's, and SQLite and bzip2 built many ways.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use pocketprof_elf::{Headers, Identity};
use pocketprof_lab::process::Run;
use pocketprof_lab::{cache, cargo};

use crate::{Compiler, Isa, Set};

#[derive(Clone, Debug)]
pub struct Binary {
    pub isa: Isa,
    pub name: String,
    pub set: Set,
    origin: Origin,
}

#[derive(Clone, Debug, Hash)]
enum Origin {
    Debian { packages: [&'static str; 2], file_prefix: &'static str },
    Built { program: Program, compiler: Compiler, level: &'static str },
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Program {
    Bzip2,
    Sqlite,
}

/// Name, set, the package and that of its debug files, and how the file's name starts.
const PACKAGED: [(&str, Set, [&str; 2], &str); 10] = [
    ("libc", Set::Tuning, ["libc6", "libc6-dbg"], "libc.so.6"),
    ("ld.so", Set::Tuning, ["libc6", "libc6-dbg"], "ld"),
    ("lua", Set::Tuning, ["liblua5.3-0", "liblua5.3-0-dbg"], "liblua5.3.so"),
    ("lua-c++", Set::Tuning, ["liblua5.3-0", "liblua5.3-0-dbg"], "liblua5.3-c++.so"),
    ("libbfd", Set::Tuning, ["libbinutils", "libbinutils-dbg"], "libbfd-"),
    ("dibbler-c++", Set::Tuning, ["dibbler-client", "dibbler-client-dbg"], "dibbler-client"),
    ("libm", Set::HeldOut, ["libc6", "libc6-dbg"], "libm.so.6"),
    ("libkrb5", Set::HeldOut, ["libkrb5-3", "libkrb5-dbg"], "libkrb5.so"),
    ("vsftpd", Set::HeldOut, ["vsftpd", "vsftpd-dbg"], "vsftpd"),
    ("libcupt-c++", Set::HeldOut, ["libcupt4-2", "cupt-dbg"], "libcupt4.so"),
];

/// Every binary, the quickest to prepare first.
pub fn all() -> Vec<Binary> {
    let mut binaries = Vec::new();
    for (name, set, packages, file_prefix) in PACKAGED {
        for isa in Isa::ALL.into_iter().filter(|isa| isa.debian().is_some()) {
            // Trixie renamed this one for its 64-bit `time_t`.
            let is_renamed = |name| isa == Isa::Riscv64 && name == "libcupt4-2";
            let packages = packages.map(|p| if is_renamed(p) { "libcupt4-2t64" } else { p });
            let origin = Origin::Debian { packages, file_prefix };
            binaries.push(Binary { isa, name: name.into(), set, origin });
        }
    }
    for program in [Program::Bzip2, Program::Sqlite] {
        for level in ["-Os", "-O0", "-O2"] {
            for compiler in [Compiler::Gcc, Compiler::Clang] {
                // Clang's MIPS16 is unfinished, and no distribution uses it.
                let is_real = |isa: &Isa| (*isa, compiler) != (Isa::Mips16, Compiler::Clang);
                let isas = Isa::ALL.into_iter().filter(is_real);
                binaries.extend(isas.map(|isa| Binary::built(isa, program, compiler, level)));
            }
        }
    }
    binaries
}

impl Binary {
    pub fn built(isa: Isa, program: Program, compiler: Compiler, level: &'static str) -> Binary {
        let is_held_out = program == Program::Sqlite && level != "-Os";
        Binary {
            isa,
            name: format!("{program:?}-{compiler:?}").to_lowercase() + level,
            set: if is_held_out { Set::HeldOut } else { Set::Tuning },
            origin: Origin::Built { program, compiler, level },
        }
    }

    fn cache_name(&self) -> String {
        format!("score-{}-{}", self.isa, self.name)
    }

    /// Whether [`Self::prepare`] has been through this binary before.
    pub fn is_cached(&self) -> Result<bool> {
        let name = self.cache_name();
        let Ok(entries) = fs::read_dir(cache::root()?) else { return Ok(false) };
        Ok(entries.flatten().any(|entry| {
            let entry = entry.file_name();
            let parts = entry.to_str().and_then(|entry| entry.rsplit_once('-'));
            parts.is_some_and(|(stem, hash)| stem == name && !hash.contains('.'))
        }))
    }

    /// The file with its symbols and CFI, and objdump's listing of it.
    pub fn prepare(&self) -> Result<Prepared> {
        let prepared =
            |folder: &Path| Prepared { elf: folder.join("elf"), listing: folder.join("listing") };
        let folder = cache::entry(&self.cache_name(), &self.origin, |folder| {
            eprintln!("Preparing {} for {}, once", self.name, self.isa);
            let Prepared { elf, listing } = prepared(folder);
            match self.origin {
                Origin::Debian { packages, file_prefix } => {
                    let debian = self.isa.debian().context("no Debian port")?;
                    join_debug_file(&debian.unpack(&packages)?, file_prefix, &elf)?;
                }
                Origin::Built { program, compiler, level } => {
                    build(self.isa.compiler(compiler), program, level, &elf)?;
                }
            }
            Ok(fs::write(listing, self.isa.arch().tool("objdump").arg("-dz").arg(elf).text()?)?)
        })?;
        Ok(prepared(&folder))
    }
}

pub struct Prepared {
    pub elf: PathBuf,
    pub listing: PathBuf,
}

/// objdump tells ARM from Thumb and code from data only by symbols in the very same file.
fn join_debug_file(root: &Path, file_prefix: &str, output: &Path) -> Result<()> {
    let mut find = Command::new("find");
    let files = find.arg(root).args(["-type", "f", "-name", &format!("{file_prefix}*")]).text()?;
    let with_debug_file = |file| {
        let bytes = fs::read(file).ok()?;
        let id = Identity::BuildId(Headers::parse(&bytes)?.build_id?).to_string();
        let debug = root.join(format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]));
        debug.exists().then_some((file, debug))
    };
    let (file, debug) = (files.lines().find_map(with_debug_file))
        .with_context(|| format!("no {file_prefix}* with a debug file in {}", root.display()))?;
    Command::new("eu-unstrip").arg(file).arg(debug).arg("-o").arg(output).text()?;
    Command::new("eu-elfcompress").args(["--type=none", "--quiet"]).arg(output).text().map(drop)
}

fn build(mut compiler: Command, program: Program, level: &str, output: &Path) -> Result<()> {
    // `-g1` adds `.debug_frame` and changes no code.
    compiler.args([level, "-g1", "-gz=none", "-w", "-o"]).arg(output);
    match program {
        Program::Bzip2 => {
            let names = "blocksort huffman crctable randtable compress decompress bzlib bzip2";
            compiler.current_dir(sources()?.join("bzip2-sys/bzip2-1.0.8"));
            compiler.args(names.split(' ').map(|name| format!("{name}.c")));
            // Firmware that is built for size is mostly linked at a fixed address.
            compiler.args(if level == "-Os" { ["-fno-pic", "-no-pie"] } else { ["-fPIE", "-pie"] })
        }
        Program::Sqlite => {
            compiler.current_dir(sources()?.join("libsqlite3-sys/sqlite3"));
            compiler.args(["-shared", "-fPIC", "sqlite3.c"])
        }
    };
    compiler.text().map(drop)
}

/// These crates carry the C sources.
const SOURCES_MANIFEST: &str = r#"
[package]
name = "sources"
edition = "2024"

[lib]
path = "Cargo.toml"

[dependencies]
bzip2-sys = "=0.1.13"
libsqlite3-sys = { version = "=0.41.0", default-features = false }

[workspace]
"#;

fn sources() -> Result<PathBuf> {
    let folder = cache::entry("score-sources", SOURCES_MANIFEST, |folder| {
        fs::write(folder.join("Cargo.toml"), SOURCES_MANIFEST)?;
        let mut vendor = cargo();
        vendor.current_dir(folder).args(["vendor", "--respect-source-config"]).text().map(drop)
    })?;
    Ok(folder.join("vendor"))
}
