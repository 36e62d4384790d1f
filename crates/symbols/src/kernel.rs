//! Where a `vmlinux` was loaded: KASLR moves the kernel at every boot.

use crate::elf_file::ElfFile;
use crate::symbol_table::SymbolTable;
use object::elf;
use pocketprof_elf::{Arch, Identity};
use pocketprof_profile::{Module, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

/// With no build ID, this many symbols must all agree before a file passes for the kernel.
const MIN_WITNESSES: usize = 3;

/// How far `file`'s addresses lie from the running kernel's, by the `stored` symbols of that.
pub fn shift(module: &Module, stored: &[Symbol], file: &ElfFile) -> Result<i64, String> {
    let is_verified = module.identity != Identity::Unknown;
    let mut starts = FxHashMap::<&[u8], Option<u64>>::default();
    for symbol in stored {
        // Static functions share names; one that was hit twice is no witness.
        let start = Some(symbol.start.0);
        starts.entry(symbol.name.as_bytes()).and_modify(|start| *start = None).or_insert(start);
    }
    let table = SymbolTable::in_section(file, elf::SHT_SYMTAB);
    let mut votes = FxHashMap::<u64, FxHashSet<&[u8]>>::default();
    for symbol in table.iter().flat_map(SymbolTable::code) {
        if let Some(Some(start)) = starts.get(symbol.name()) {
            let start = start & !u64::from(file.machine().arch.has_mode_bit());
            votes.entry(symbol.start.wrapping_sub(start)).or_default().insert(symbol.name());
        }
    }
    let witnesses = votes.values().flatten().collect::<FxHashSet<_>>().len();
    // kallsyms drops some suffixes, so even the right file can have a stranger under a name.
    let needed = if is_verified { witnesses / 2 + 1 } else { witnesses };
    let mut agreed = votes.iter().filter(|(_, names)| names.len() >= needed);
    let why_not = match (agreed.next(), agreed.next()) {
        (Some((&shift, _)), None) if is_verified || witnesses >= MIN_WITNESSES => {
            return Ok(shift as i64);
        }
        (None, _) if witnesses > 0 => "has its functions at other places than the kernel that ran",
        // 32-bit ARM has no KASLR.
        _ if is_verified && file.machine().arch == Arch::Arm => return Ok(0),
        _ => {
            "cannot be placed: the recording has too few kernel symbols; \
             record as root, with kernel.kptr_restrict below 2"
        }
    };
    Err(format!("{} {why_not}", file.path.display()))
}
