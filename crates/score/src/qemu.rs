//! Running Debian's programs under qemu-user, the same way every time.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use pocketprof_lab::cache;
use pocketprof_lab::process::Run;

use crate::Isa;

/// Perl would otherwise order its hashes anew in each run.
pub const REPEATABLE: &str = "PERL_HASH_SEED=1";

const GUEST_BASE_32: u64 = 0x10_0000_0000;

/// A command for qemu-user.
pub struct Launch {
    pub qemu: Command,
    pub file: PathBuf,
    /// Where the guest's address zero lies in QEMU's own address space.
    pub guest_base: u64,
    /// The function to step through, in place of all of the main thread.
    pub start: Option<&'static str>,
}

impl Launch {
    /// It runs in the folder of [`inputs`], with the libraries under `root`.
    pub fn new(isa: Isa, root: &Path, file: PathBuf, args: &[&str]) -> Result<Launch> {
        let mut qemu = Command::new(format!("qemu-{}", isa.arch().qemu));
        qemu.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        qemu.args(["-seed", "1", "-U", "PATH", "-E", REPEATABLE]);
        let folders = ["lib", "usr/lib"].map(|lib| root.join(lib).join(isa.arch().gnu_triple));
        let search_path = std::env::join_paths(folders.into_iter().chain([root.join("lib")]))?;
        qemu.arg("-E").arg(format!("LD_LIBRARY_PATH={}", search_path.display()));
        let guest_base = if isa == Isa::Riscv64 { 0 } else { GUEST_BASE_32 };
        if guest_base != 0 {
            qemu.args(["-B", &guest_base.to_string()]);
        }
        // Since trixie, `/lib` is a link that no library's package holds.
        let prefix = if root.join("lib").exists() { root.into() } else { root.join("usr") };
        qemu.current_dir(inputs()?).arg("-L").arg(prefix).arg(&file).args(args);
        Ok(Launch { qemu, file, guest_base, start: None })
    }
}

/// A folder with a short `text`, its `text.bz2`, and a long file of `numbers`.
pub fn inputs() -> Result<PathBuf> {
    let numbers: String = (0..60_000_u64).map(|n| format!("{} ", n * n % 99_991)).collect();
    cache::entry("score-inputs", &numbers, |folder| {
        fs::write(folder.join("numbers"), &numbers)?;
        fs::write(folder.join("text"), &numbers[..400])?;
        Command::new("bzip2").arg("--keep").arg(folder.join("text")).run()
    })
}

/// A tree with `package` and its libraries; or the cross compiler's, where Debian has no port.
pub fn root(isa: Isa, package: &str) -> Result<PathBuf> {
    match isa.of_libraries().debian() {
        Some(debian) => debian.unpack_with_libraries(&[package]),
        None => Ok(Path::new("/usr").join(isa.arch().gnu_triple)),
    }
}

pub fn find_program(root: &Path, name: &str) -> Result<PathBuf> {
    let places = ["bin", "usr/bin"].map(|folder| root.join(folder).join(name));
    let found = places.into_iter().find(|file| file.exists());
    found.with_context(|| format!("{} has no {name}", root.display()))
}

/// A part of a file in the guest's address space.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: PathBuf,
}

impl Mapping {
    /// Reads the `/proc/PID/maps` of QEMU itself.
    pub fn parse_all(maps: &str, guest_base: u64) -> Vec<Mapping> {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let parse = |line| {
            let mut fields = str::split(line, ' ');
            let (start, end) = fields.next()?.split_once('-')?;
            let [start, end] = [start, end].map(|host| hex(host)?.checked_sub(guest_base));
            let (offset, path) = (hex(fields.nth(1)?)?, line[line.find('/')?..].into());
            Some(Mapping { addresses: start?..end?, offset, path })
        };
        maps.lines().filter_map(parse).collect()
    }

    pub fn offset_of(&self, address: u64) -> u64 {
        address - self.addresses.start + self.offset
    }
}
