//! `.symtab` and `.dynsym`: which symbol, if any, owns each address.
//!
//! A profile asks about few addresses and a table can hold millions of symbols. So the addresses
//! are sorted, the table is read once as it lies, and only the symbols that were hit are ranked.

use crate::claims::{first_claims, inside};
use crate::dynamic::Dynamic;
use crate::elf_file::{ElfFile, Section, c_string};
use object::read::elf::Sym;
use object::{Endianness, elf, pod};
use std::borrow::Cow;
use std::cmp::Reverse;

/// The top bit of a `.gnu.version` entry: the symbol is kept only for old programs.
const VERSION_IS_HIDDEN: u16 = 0x8000;

#[derive(Clone, Copy)]
pub struct SymbolTable<'a> {
    pub file: &'a ElfFile,
    pub entries: &'a [u8],
    pub strings: &'a [u8],
    /// `.gnu.version`, for dynamic symbols.
    pub versions: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    table: &'a SymbolTable<'a>,
    index: usize,
    name: u32,
    /// Without the Thumb or MIPS16 bit.
    pub start: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    binding: elf::SymbolBind,
    section: elf::SymbolSection,
}

impl<'a> SymbolTable<'a> {
    pub fn in_section(file: &'a ElfFile, kind: elf::SectionType) -> Option<SymbolTable<'a>> {
        let of_kind = |kind| file.sections.iter().find(|section| section.kind == kind);
        let section = of_kind(kind)?;
        let versions = of_kind(elf::SHT_GNU_VERSYM).filter(|_| kind == elf::SHT_DYNSYM);
        Some(SymbolTable {
            file,
            entries: file.data(section)?,
            strings: file.data(file.sections.get(section.link)?)?,
            versions: versions.and_then(|section| file.data(section)).unwrap_or_default(),
        })
    }

    /// The exported symbols, whether or not the file has section headers.
    pub fn dynamic(file: &'a ElfFile) -> Option<SymbolTable<'a>> {
        SymbolTable::in_section(file, elf::SHT_DYNSYM).or_else(|| Dynamic::of(file)?.symbols())
    }

    pub fn get(&'a self, index: usize) -> Option<Symbol<'a>> {
        if self.file.machine().is_64_bit {
            self.read::<elf::Sym64<Endianness>>(index)
        } else {
            self.read::<elf::Sym32<Endianness>>(index)
        }
    }

    #[inline]
    fn read<S: Sym<Endian = Endianness>>(&'a self, index: usize) -> Option<Symbol<'a>> {
        let bytes = self.entries.get(index.checked_mul(size_of::<S>())?..)?;
        let (entry, _) = pod::from_bytes::<S>(bytes).ok()?;
        let endian = self.file.endianness();
        Some(Symbol {
            table: self,
            index,
            name: entry.st_name(endian),
            start: entry.st_value(endian).into()
                & !u64::from(self.file.machine().arch.has_mode_bit()),
            size: entry.st_size(endian).into(),
            kind: entry.st_type(),
            binding: entry.st_bind(),
            section: entry.st_shndx(endian),
        })
    }

    pub fn all(&'a self) -> impl Iterator<Item = Symbol<'a>> {
        (0..).map_while(|index| self.get(index))
    }

    /// The symbols that stand for code in this file.
    pub fn code(&'a self) -> impl Iterator<Item = Symbol<'a>> {
        self.all().filter(Symbol::is_code)
    }
}

impl<'a> Symbol<'a> {
    pub fn is_defined(&self) -> bool {
        self.section != elf::SHN_UNDEF
    }

    fn is_code(&self) -> bool {
        match self.kind {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => self.is_defined() && self.name != 0,
            // Assembly labels, but not the `$t`, `$d` and `$x` that mark a change of encoding.
            elf::STT_NOTYPE => {
                let is_marker = |name: &[u8]| matches!(name, [] | [b'$', ..] | [b'.', b'L', ..]);
                self.home().is_some_and(Section::is_code) && !is_marker(self.versioned_name())
            }
            _ => false,
        }
    }

    fn home(&self) -> Option<&'a Section> {
        self.table.file.sections.get(usize::from(self.section.0))
    }

    fn end(&self) -> u64 {
        self.start.saturating_add(self.size)
    }

    fn versioned_name(&self) -> &'a [u8] {
        c_string(self.table.strings, self.name as usize).unwrap_or_default()
    }

    /// Without `@GLIBC_2.2.5`.
    pub fn name(&self) -> &'a [u8] {
        let name = self.versioned_name();
        &name[..memchr::memchr(b'@', name).unwrap_or(name.len())]
    }

    /// The name of the code at this symbol. That of an ifunc only picks the function to run.
    pub fn code_name(&self) -> Cow<'a, str> {
        let name = String::from_utf8_lossy(self.name());
        if self.kind == elf::STT_GNU_IFUNC { name + ".resolver" } else { name }
    }

    fn is_obsolete(&self) -> bool {
        let version = self.table.file.machine().endian.u16(self.table.versions, self.index * 2);
        let suffix = &self.versioned_name()[self.name().len()..];
        version.is_some_and(|version| version & VERSION_IS_HIDDEN != 0)
            || (!suffix.is_empty() && !suffix.starts_with(b"@@"))
    }

    /// Orders the aliases of one function: the name that a programmer would write is least.
    pub fn rank(&self) -> impl Ord + use<'a> {
        let name = self.name();
        let is_local = self.binding == elf::STB_LOCAL;
        let flaws = [
            self.kind == elf::STT_GNU_IFUNC,
            self.kind == elf::STT_NOTYPE,
            is_local,
            self.is_obsolete(),
            name.starts_with(b"__GI_"),
        ];
        // The vDSO's plain aliases would look like the C library's functions that call them.
        let plain = name.strip_prefix(b"__vdso_").unwrap_or(name);
        let underscores = plain.iter().take_while(|&&byte| byte == b'_').count();
        // `open` is better known than `open64`. Among private names, agree with perf.
        let length = if is_local { usize::MAX - name.len() } else { name.len() };
        (flaws, underscores, self.binding == elf::STB_WEAK, length, name)
    }
}

/// The symbol that owns each of the sorted `addresses`.
///
/// `function_start` tells, by position, where unwind information lets an address's function start.
pub fn owners<'a>(
    tables: &'a [SymbolTable<'a>],
    addresses: &[u64],
    function_start: impl Fn(usize) -> Option<u64>,
) -> Vec<Option<Symbol<'a>>> {
    let mut hit = Vec::new();
    // For the gap before each address: its last symbol with no size, and the last end of a symbol.
    let mut labels: Vec<Option<Symbol>> = vec![None; addresses.len() + 1];
    let mut ends = vec![0; addresses.len() + 1];
    let mut lists_private_functions = false;

    for symbol in tables.iter().flat_map(SymbolTable::code) {
        lists_private_functions |= symbol.binding == elf::STB_LOCAL;
        let covered = inside(addresses, symbol.start..symbol.end());
        if symbol.size == 0 {
            let label = &mut labels[covered.start];
            let order = |symbol: &Symbol<'a>| (Reverse(symbol.start), symbol.rank());
            if label.is_none_or(|old| old.start <= symbol.start && order(&symbol) < order(&old)) {
                *label = Some(symbol);
            }
            continue;
        }
        ends[covered.end] = symbol.end().max(ends[covered.end]);
        if !covered.is_empty() && !symbol.name().is_empty() {
            hit.push(symbol);
        }
    }

    // Where symbols nest, the innermost wins.
    hit.sort_by_cached_key(|symbol| (Reverse(symbol.start), symbol.rank()));
    let mut owners = first_claims(addresses, hit.into_iter().map(|s| (s.start..s.end(), s)));

    let (mut label, mut end) = (None, 0);
    for (index, &address) in addresses.iter().enumerate() {
        label = labels[index].or(label);
        end = ends[index].max(end);
        owners[index] = owners[index].or_else(|| {
            let label = label.filter(|label| label.start >= end && !label.name().is_empty())?;
            label_reaches(&label, address, function_start(index), lists_private_functions)
                .then_some(label)
        });
    }
    owners
}

/// Whether the code from a symbol with no size up to `address` can be no other function's.
fn label_reaches(
    label: &Symbol,
    address: u64,
    function_start: Option<u64>,
    lists_private_functions: bool,
) -> bool {
    if label.start == address || function_start == Some(label.start) {
        return true;
    }
    // The C run-time's last stub comes right before the first object file, which may be stripped.
    lists_private_functions
        && label.name() != b"frame_dummy"
        && function_start.is_none_or(|start| start < label.start)
        && label.home().is_some_and(|home| home.addresses.contains(&address))
}
