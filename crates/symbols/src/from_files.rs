//! Asks a module's files about its addresses: symbol tables, then the PLT, then DWARF.

use crate::SymbolOptions;
use crate::compressed::mini_debug_info;
use crate::dwarf::{self, Query, SourceFrame};
use crate::elf_file::ElfFile;
use crate::find::{FileFinder, Files};
use crate::function_bounds::function_starts;
use crate::plt::Plt;
use crate::stubs::x86_jump_target;
use crate::symbol_table::{SymbolTable, owners};
use object::elf;
use pocketprof_elf::Arch;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What is known about one address. Names are still as the linker spells them.
#[derive(Clone, Default)]
pub struct Finding {
    /// Counted as the file that ran counts.
    pub address: u64,
    pub function_start: Option<u64>,
    pub symbol: Option<Arc<str>>,
    /// Innermost first. The last is the real function's, whose name only counts with no `symbol`.
    pub frames: Vec<NamedFrame>,
}

impl Finding {
    /// The name of the real function, as opposed to those inlined into it.
    pub fn function(&self) -> Option<&str> {
        self.symbol.as_deref().or_else(|| self.frames.last()?.name.as_deref())
    }
}

#[derive(Clone, Default)]
pub struct NamedFrame {
    pub name: Option<Arc<str>>,
    pub file: Option<Arc<str>>,
    pub line: u32,
}

pub struct Reading<'a> {
    pub files: &'a Files,
    pub finder: &'a FileFinder<'a>,
    pub options: &'a SymbolOptions,
    /// How far a file's addresses lie from those of the findings.
    pub shift_of: &'a dyn Fn(&ElfFile) -> i64,
    pub is_vdso: bool,
}

/// Symbol tables, each with the shift of its file.
type Tables<'a> = [(SymbolTable<'a>, i64)];

impl Reading<'_> {
    /// Completes `findings`, which are sorted by address. Returns what could not be read.
    pub fn complete(&self, findings: &mut [Finding]) -> Option<String> {
        let code = self.files.code.as_deref();
        let mini = code.filter(|_| self.files.symtab.is_none()).and_then(mini_debug_info);
        let private = self.files.symtab.as_deref().or(mini.as_ref());
        let private = private.and_then(|file| SymbolTable::in_section(file, elf::SHT_SYMTAB));
        let exported = code.and_then(SymbolTable::dynamic);
        let with_shift = |table: SymbolTable<'_>| (self.shift_of)(table.file);
        let tables: Vec<_> =
            private.into_iter().chain(exported).map(|t| (t, with_shift(t))).collect();

        let from_eh_frame =
            code.and_then(|code| Some((function_starts(code)?, (self.shift_of)(code))));
        let function_start = |finding: &Finding| {
            finding.function_start.or_else(|| {
                let (start_of, shift) = from_eh_frame.as_ref()?;
                Some(
                    start_of(finding.address.saturating_add_signed(*shift))?
                        .wrapping_sub(*shift as u64),
                )
            })
        };
        add_symbols(&tables, findings, function_start);
        for finding in findings.iter_mut().filter(|finding| finding.symbol.is_none()) {
            finding.function_start = function_start(finding);
        }
        if let Some(code) = code {
            self.add_stubs(code, exported.as_ref(), &tables, findings);
        }
        if let Some(exported) = exported.filter(|_| self.is_vdso) {
            add_vdso_bodies(&exported, findings);
        }
        let file = self.files.dwarf.as_deref()?;
        let error = self.add_dwarf(file, &tables, findings)?;
        Some(format!("{} was read in part: {error}", file.path.display()))
    }

    fn add_stubs(
        &self,
        code: &ElfFile,
        imports: Option<&SymbolTable>,
        tables: &Tables,
        findings: &mut [Finding],
    ) {
        let shift = (self.shift_of)(code);
        let from_code: Vec<_> =
            tables.iter().map(|&(table, own)| (table, own.wrapping_sub(shift))).collect();
        let plt = Plt::new(code, imports, &from_code);
        // A label such as MIPS's `_PROCEDURE_LINKAGE_TABLE_` may have claimed the stubs already.
        for finding in findings {
            let address = finding.address.saturating_add_signed(shift);
            if finding.symbol.is_none() || plt.is_in_section(address) {
                finding.symbol = plt.name(address).map(Arc::from);
            }
        }
    }

    fn add_dwarf(
        &self,
        file: &ElfFile,
        tables: &Tables,
        findings: &mut [Finding],
    ) -> Option<dwarf::Error> {
        let SymbolOptions { inlines, lines, .. } = *self.options;
        let shift = (self.shift_of)(file);
        let is_asked = |finding: &&mut Finding| inlines || lines || finding.symbol.is_none();
        let asked: Vec<&mut Finding> = findings.iter_mut().filter(is_asked).collect();
        if asked.is_empty() {
            return None;
        }
        let addresses: Vec<u64> =
            asked.iter().map(|f| f.address.saturating_add_signed(shift)).collect();
        let is_unnamed: Vec<bool> = asked.iter().map(|finding| finding.symbol.is_none()).collect();
        let query = Query { addresses: &addresses, is_unnamed: &is_unnamed, inlines, lines };
        let answer = dwarf::look_up(file, self.files, self.finder, &query);

        let at_copies = symbols_of_copies(tables, &answer.frames, shift);
        let named = |frame: SourceFrame| NamedFrame {
            name: frame.name.map(|name| {
                let symbol = name.copy.and_then(|copy| at_copies.get(&copy));
                symbol.filter(|symbol| name.may_be_called(symbol)).unwrap_or(&name.text).clone()
            }),
            file: frame.file,
            line: frame.line,
        };
        for (finding, frames) in asked.into_iter().zip(answer.frames) {
            finding.frames = frames.into_iter().map(named).collect();
        }
        answer.error
    }
}

fn add_symbols(
    tables: &Tables,
    findings: &mut [Finding],
    function_start: impl Fn(&Finding) -> Option<u64>,
) {
    // Tables that count alike are read together, so that each one's symbols bound the other's.
    for alike in tables.chunk_by(|a, b| a.1 == b.1) {
        let moved = |address: u64| address.saturating_add_signed(alike[0].1);
        let addresses: Vec<u64> = findings.iter().map(|finding| moved(finding.address)).collect();
        let alike: Vec<SymbolTable> = alike.iter().map(|table| table.0).collect();
        let owners = owners(&alike, &addresses, |at| function_start(&findings[at]).map(moved));
        let mut latest: Option<(u64, Arc<str>)> = None;
        for (finding, owner) in findings.iter_mut().zip(owners) {
            if let Some(owner) = owner.filter(|_| finding.symbol.is_none()) {
                latest.take_if(|latest| latest.0 != owner.start);
                let name = latest.get_or_insert_with(|| (owner.start, owner.code_name().into()));
                finding.symbol = Some(name.1.clone());
            }
        }
    }
}

/// The symbols at the copies that the names of inlined functions point to.
fn symbols_of_copies(
    tables: &Tables,
    frames: &[Vec<SourceFrame>],
    shift: i64,
) -> FxHashMap<u64, Arc<str>> {
    let mut copies: Vec<u64> =
        frames.iter().flatten().filter_map(|frame| frame.name.as_ref()?.copy).collect();
    copies.sort_unstable();
    copies.dedup();
    let at =
        |&copy: &u64| Finding { address: copy.wrapping_sub(shift as u64), ..Finding::default() };
    let mut findings: Vec<Finding> = copies.iter().map(at).collect();
    if !findings.is_empty() {
        add_symbols(tables, &mut findings, |_| None);
    }
    copies
        .into_iter()
        .zip(findings)
        .filter_map(|(copy, found)| Some((copy, found.symbol?)))
        .collect()
}

/// On x86, an exported function of the vDSO is one jump to a body that has no symbol.
fn add_vdso_bodies(exported: &SymbolTable, findings: &mut [Finding]) {
    if !matches!(exported.file.machine().arch, Arch::X86 | Arch::X86_64) {
        return;
    }
    let mut symbols: Vec<_> = exported.code().collect();
    symbols.sort_by_cached_key(|symbol| std::cmp::Reverse(symbol.rank()));
    let body_of = |start| x86_jump_target(exported.file.loaded_from(start)?, start);
    let bodies: FxHashMap<_, _> =
        symbols.iter().filter_map(|s| Some((body_of(s.start)?, s))).collect();
    for finding in findings.iter_mut().filter(|finding| finding.symbol.is_none()) {
        let entry = finding.function_start.and_then(|start| bodies.get(&start));
        finding.symbol = entry.map(|symbol| symbol.code_name().into());
    }
}
