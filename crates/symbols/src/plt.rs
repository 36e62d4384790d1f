//! Names the stubs through which a file calls other files' functions: `memcpy@plt`.

use crate::dynamic::{Dynamic, Relocation, relocations};
use crate::elf_file::ElfFile;
use crate::stubs::{self, MAX_STUB_BYTES, Target};
use crate::symbol_table::{Symbol, SymbolTable};
use object::elf;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::ops::Range;

const SECTIONS: [&str; 6] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt", ".MIPS.stubs"];

/// The part of a PLT that belongs to no function: it calls the lazy binder.
const SHARED_CODE: &str = "[plt]";

pub struct Plt<'a> {
    file: &'a ElfFile,
    sections: Vec<Range<u64>>,
    imports: Option<&'a SymbolTable<'a>>,
    /// Tables that may name ifuncs, each with how far its addresses lie from the file's.
    definitions: &'a [(SymbolTable<'a>, i64)],
    slots: OnceCell<FxHashMap<u64, Relocation>>,
    ifuncs: OnceCell<FxHashMap<u64, Symbol<'a>>>,
}

impl<'a> Plt<'a> {
    pub fn new(
        file: &'a ElfFile,
        imports: Option<&'a SymbolTable<'a>>,
        definitions: &'a [(SymbolTable<'a>, i64)],
    ) -> Plt<'a> {
        let sections = SECTIONS.iter().filter_map(|name| file.section(name));
        let sections = sections.map(|section| section.addresses.clone()).collect();
        Plt {
            file,
            sections,
            imports,
            definitions,
            slots: OnceCell::new(),
            ifuncs: OnceCell::new(),
        }
    }

    pub fn is_in_section(&self, address: u64) -> bool {
        self.sections.iter().any(|section| section.contains(&address))
    }

    pub fn name(&self, address: u64) -> Option<String> {
        let in_plt_section = self.is_in_section(address);
        if !in_plt_section && !self.file.sections.is_empty() {
            return None;
        }
        let machine = self.file.machine();
        let alignment = stubs::alignment(machine.arch);
        let starts = address.saturating_sub(MAX_STUB_BYTES - 1)..=address;
        let callee = starts.rev().filter(|start| start % alignment == 0).find_map(|start| {
            let stub = stubs::decode(machine, self.file.loaded_from(start)?, start)?;
            (address - start < stub.size).then(|| self.callee(stub.target))?
        });
        match callee {
            Some(callee) => Some(format!("{}@plt", String::from_utf8_lossy(callee))),
            None => in_plt_section.then(|| SHARED_CODE.to_owned()),
        }
    }

    fn callee(&self, target: Target) -> Option<&'a [u8]> {
        let machine = self.file.machine();
        let dynamic = Dynamic::of(self.file);
        let relocation = match target {
            Target::Symbol(index) => return self.import(index),
            Target::Slot(slot) => *self.slots().get(&slot)?,
            Target::GotOffset(offset) => {
                let slot = dynamic?.value(elf::DT_PLTGOT)?.wrapping_add(offset);
                *self.slots().get(&(slot & machine.word_mask()))?
            }
            // i686 counts in bytes.
            Target::Pushed(place) if !machine.is_64_bit => {
                dynamic?.plt_relocations()?.nth(place as usize / 8)?
            }
            Target::Pushed(place) => dynamic?.plt_relocations()?.nth(place as usize)?,
        };
        if relocation.symbol != 0 {
            return self.import(relocation.symbol);
        }
        // A call to the file's own ifunc gives no symbol, only the address of the resolver.
        let in_slot = || machine.word(self.file.loaded_from(relocation.slot)?, 0);
        let resolver =
            relocation.addend.or_else(in_slot)? & !u64::from(machine.arch.has_mode_bit());
        Some(self.ifuncs().get(&resolver)?.name())
    }

    fn import(&self, index: usize) -> Option<&'a [u8]> {
        Some(self.imports?.get(index)?.name()).filter(|name| !name.is_empty())
    }

    /// Without section headers only the PLT's own slots count: ordinary functions jump through the
    /// others, and would pass for stubs.
    fn slots(&self) -> &FxHashMap<u64, Relocation> {
        self.slots.get_or_init(|| {
            let file = self.file;
            let in_sections = file.sections.iter().filter_map(|section| {
                let is_table = [elf::SHT_REL, elf::SHT_RELA].contains(&section.kind);
                let table = file.data(section).filter(|_| is_table)?;
                let is_loaded = section.flags.contains(elf::SHF_ALLOC);
                is_loaded.then(|| relocations(file, table, section.kind == elf::SHT_RELA))
            });
            // Most relocations of a large library are for its data, and name no symbol.
            let is_call = |entry: &Relocation| entry.symbol != 0 || entry.is_ifunc;
            let of_plt = Dynamic::of(file).and_then(|dynamic| dynamic.plt_relocations());
            let all = in_sections.flatten().chain(of_plt.into_iter().flatten());
            all.filter(is_call).map(|entry| (entry.slot, entry)).collect()
        })
    }

    fn ifuncs(&self) -> &FxHashMap<u64, Symbol<'a>> {
        self.ifuncs.get_or_init(|| {
            let mut found = Vec::new();
            for (table, shift) in self.definitions {
                let ifuncs = table.all().filter(|s| s.kind == elf::STT_GNU_IFUNC && s.is_defined());
                found.extend(ifuncs.map(|s| (s.start.wrapping_sub(*shift as u64), s)));
            }
            // The best alias comes last, and replaces the others.
            found.sort_by_cached_key(|(_, symbol)| std::cmp::Reverse(symbol.rank()));
            found.into_iter().collect()
        })
    }
}
