//! The compiler's own account of each function's frames, read with gimli and nothing of ours.

use std::collections::BTreeMap;

use anyhow::Result;
use gimli::{BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, RegisterRule};
use gimli::{RunTimeEndian, UnwindContext, UnwindSection};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::state::{Followed, Place};

/// What one row of CFI says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    Frame {
        base: u8,
        offset: i64,
        places: [Place; 3],
    },
    Root,
    /// DWARF expressions and signal frames, which only running the code can check.
    Opaque,
}

pub struct Function {
    pub start: u64,
    pub end: u64,
    rows: Vec<(u64, Claim)>,
}

impl Function {
    pub fn claim(&self, address: u64) -> Claim {
        let after = self.rows.partition_point(|row| row.0 <= address);
        after.checked_sub(1).map_or(Claim::Opaque, |index| self.rows[index].1)
    }
}

/// The functions of `.eh_frame` and `.debug_frame`, by address.
pub fn functions(elf: &[u8], followed: Followed) -> Result<Vec<Function>> {
    let file = object::File::parse(elf)?;
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let address_size = if file.is_64() { 8 } else { 4 };
    let mut functions = Vec::new();
    if let Some(section) = file.section_by_name(".eh_frame") {
        let mut table = EhFrame::new(section.data()?, endian);
        table.set_address_size(address_size);
        let bases = BaseAddresses::default().set_eh_frame(section.address());
        read(&table, &bases, followed, &mut functions)?;
    }
    if let Some(section) = file.section_by_name(".debug_frame") {
        let mut table = DebugFrame::new(section.data()?, endian);
        table.set_address_size(address_size);
        read(&table, &BaseAddresses::default(), followed, &mut functions)?;
    }
    // The linker leaves the entries of discarded functions at address zero.
    functions.retain(|function| function.start > 1);
    // It points those of discarded C++ duplicates at the copy that it kept, whose code may differ.
    let is_cxx = |symbol: &object::Symbol| symbol.name().is_ok_and(|name| name.starts_with("_Z"));
    let symbols = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).filter(is_cxx);
    let cxx: BTreeMap<_, _> =
        symbols.map(|symbol| (symbol.address() & !1, symbol.size())).collect();
    functions.retain(|&Function { start, end, .. }| match cxx.range(..=start).next_back() {
        Some((&address, &size)) if start < address + size => {
            (start, end) == (address, address + size)
        }
        _ => true,
    });
    functions.sort_by_key(|function| function.start);
    functions.dedup_by_key(|function| function.start);
    Ok(functions)
}

fn read<'a, S: UnwindSection<EndianSlice<'a, RunTimeEndian>>>(
    section: &S,
    bases: &BaseAddresses,
    followed: Followed,
    functions: &mut Vec<Function>,
) -> Result<()> {
    let mut context = UnwindContext::new();
    let mut entries = section.entries(bases);
    while let Some(entry) = entries.next()? {
        let CieOrFde::Fde(partial) = entry else { continue };
        let fde = partial.parse(S::cie_from_offset)?;
        let columns =
            [fde.cie().return_address_register().0, followed[1].into(), followed[2].into()];
        let mut rows = Vec::new();
        let mut table = fde.rows(section, bases, &mut context)?;
        while let Some(row) = table.next_row().transpose() {
            let Ok(row) = row else {
                rows.clear();
                break;
            };
            let rules = columns.map(|column| (column, row.register(gimli::Register(column))));
            let claim = claim(row.cfa(), rules).filter(|_| !fde.is_signal_trampoline());
            rows.push((row.start_address() & !1, claim.unwrap_or(Claim::Opaque)));
        }
        functions.push(Function {
            start: fde.initial_address() & !1,
            end: fde.end_address() & !1,
            rows,
        });
    }
    Ok(())
}

fn claim(cfa: &CfaRule<usize>, rules: [(u16, Option<RegisterRule<usize>>); 3]) -> Option<Claim> {
    if rules[0].1 == Some(RegisterRule::Undefined) {
        return Some(Claim::Root);
    }
    let general = |number: u16| (number < 32).then_some(number as u8);
    let [link, first, second] = rules.map(|(own, rule)| match rule {
        None | Some(RegisterRule::SameValue) => general(own).map(Place::Register),
        Some(RegisterRule::Register(other)) => general(other.0).map(Place::Register),
        Some(RegisterRule::Offset(offset)) => Some(Place::Slot(offset)),
        _ => None,
    });
    let CfaRule::RegisterAndOffset { register, offset } = *cfa else { return None };
    Some(Claim::Frame { base: general(register.0)?, offset, places: [link?, first?, second?] })
}
