//! `PT_DYNAMIC`: the way to symbols and relocations in a file with no section headers.

use crate::elf_file::ElfFile;
use crate::symbol_table::SymbolTable;
use object::read::elf::{GnuHashTable, HashTable};
use object::{Endianness, elf};
use pocketprof_elf::Arch;

type Elf32 = elf::FileHeader32<Endianness>;
type Elf64 = elf::FileHeader64<Endianness>;

#[derive(Clone, Copy)]
pub struct Dynamic<'a> {
    file: &'a ElfFile,
    /// Pairs of words: a tag and its value.
    entries: &'a [u8],
}

impl<'a> Dynamic<'a> {
    pub fn of(file: &'a ElfFile) -> Option<Dynamic<'a>> {
        Some(Dynamic { file, entries: file.loaded_from(file.headers.dynamic?.address.0)? })
    }

    pub fn value(&self, tag: elf::DynamicTag) -> Option<u64> {
        let machine = self.file.machine();
        let word = machine.word_bytes() as usize;
        let mut entries = (self.entries.chunks_exact(2 * word))
            .take_while(|entry| machine.word(entry, 0) != Some(0));
        machine.word(entries.find(|entry| machine.word(entry, 0) == Some(tag.0 as u64))?, word)
    }

    /// What is loaded from the address under `tag` on.
    fn table(&self, tag: elf::DynamicTag) -> Option<&'a [u8]> {
        self.file.loaded_from(self.value(tag)?)
    }

    pub fn symbols(&self) -> Option<SymbolTable<'a>> {
        let entry_bytes = if self.file.machine().is_64_bit { 24 } else { 16 };
        let size = usize::try_from(self.symbol_count()?).ok()?.checked_mul(entry_bytes)?;
        Some(SymbolTable {
            file: self.file,
            entries: self.table(elf::DT_SYMTAB)?.get(..size)?,
            strings: self.table(elf::DT_STRTAB)?,
            versions: self.table(elf::DT_VERSYM).unwrap_or_default(),
        })
    }

    /// No tag gives the symbol table's size, but each kind of hash table implies it.
    fn symbol_count(&self) -> Option<u64> {
        let (machine, endian) = (self.file.machine(), self.file.endianness());
        if machine.arch == Arch::Mips {
            return self.value(elf::DT_MIPS_SYMTABNO);
        }
        if let Some(table) = self.table(elf::DT_HASH) {
            return Some(
                HashTable::<Elf32>::parse(endian, table).ok()?.symbol_table_length().into(),
            );
        }
        let table = self.table(elf::DT_GNU_HASH)?;
        let hashed = if machine.is_64_bit {
            GnuHashTable::<Elf64>::parse(endian, table).ok()?.symbol_table_length(endian)
        } else {
            GnuHashTable::<Elf32>::parse(endian, table).ok()?.symbol_table_length(endian)
        };
        // A program may export nothing, and then only its relocations count its imports.
        let imported = || self.plt_relocations()?.map(|entry| entry.symbol as u64 + 1).max();
        hashed.map(u64::from).or_else(imported)
    }

    pub fn plt_relocations(&self) -> Option<impl Iterator<Item = Relocation> + use<'a>> {
        let size = usize::try_from(self.value(elf::DT_PLTRELSZ)?).ok()?;
        let has_addends = self.value(elf::DT_PLTREL)? == elf::DT_RELA.0 as u64;
        Some(relocations(self.file, self.table(elf::DT_JMPREL)?.get(..size)?, has_addends))
    }
}

#[derive(Clone, Copy)]
pub struct Relocation {
    /// The address of the word that is filled in.
    pub slot: u64,
    /// An index into the dynamic symbols; zero for none.
    pub symbol: usize,
    pub addend: Option<u64>,
    /// The slot gets what the function at the addend returns.
    pub is_ifunc: bool,
}

pub fn relocations<'a>(
    file: &ElfFile,
    table: &'a [u8],
    has_addends: bool,
) -> impl Iterator<Item = Relocation> + use<'a> {
    let machine = file.machine();
    let word = machine.word_bytes() as usize;
    let ifunc_kind = match machine.arch {
        Arch::X86 => Some(elf::R_386_IRELATIVE),
        Arch::X86_64 => Some(elf::R_X86_64_IRELATIVE),
        Arch::Arm => Some(elf::R_ARM_IRELATIVE),
        Arch::Aarch64 => Some(elf::R_AARCH64_IRELATIVE),
        Arch::Riscv => Some(elf::R_RISCV_IRELATIVE),
        Arch::Mips | Arch::Other(_) => None,
    };
    table.chunks_exact(word * if has_addends { 3 } else { 2 }).filter_map(move |entry| {
        let info = machine.word(entry, word)?;
        let (symbol, kind) = match (machine.is_64_bit, machine.arch) {
            (true, Arch::Mips) => (machine.endian.u32(entry, word)?.into(), 0),
            (true, _) => (info >> 32, info as u32),
            (false, _) => (info >> 8, info as u32 & 0xff),
        };
        Some(Relocation {
            slot: machine.word(entry, 0)?,
            symbol: symbol as usize,
            addend: machine.word(entry, 2 * word),
            is_ifunc: ifunc_kind == Some(elf::RelocationType(kind)),
        })
    })
}
