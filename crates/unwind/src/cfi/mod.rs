//! DWARF call frame information: `.eh_frame` and `.debug_frame` (DWARF 5, section 6.4).
//!
//! The sections can be megabytes long, so only the entries that samples hit are read.

mod compile;
mod index;
mod section;

use crate::Rule;
use crate::code::Code;
use alloc::{boxed::Box, vec::Vec};
use index::Index;
use section::Section;

pub(crate) enum Lookup {
    /// The rule is [`Rule::Unknown`] for signal frames, and for rows that no rule can express.
    Found { rule: Rule, start: u64 },
    /// No entry covers the address. The one before it ends at `previous_end`.
    Gap { previous_end: u64 },
}

#[derive(Default)]
pub(crate) struct Scratch {
    entry: Vec<u8>,
    context: Box<compile::Context>,
}

pub(crate) struct Table(State);

/// Most libraries are never hit, and most `.debug_frame` sections never needed.
enum State {
    UnopenedEhFrame,
    UnopenedDebugFrame(Option<Vec<u8>>),
    Open(Section, Index),
    Absent,
}

impl Table {
    pub fn eh_frame() -> Table {
        Table(State::UnopenedEhFrame)
    }

    /// The file's own section, unless another is given.
    pub fn debug_frame(section: Option<Vec<u8>>) -> Table {
        Table(State::UnopenedDebugFrame(section))
    }

    pub fn lookup(&mut self, code: Code, address: u64, scratch: &mut Scratch) -> Lookup {
        if matches!(self.0, State::UnopenedEhFrame | State::UnopenedDebugFrame(_)) {
            self.0 = self.open(code, &mut scratch.entry).unwrap_or(State::Absent);
        }
        let none = Lookup::Gap { previous_end: 0 };
        let State::Open(section, index) = &mut self.0 else { return none };
        let offset = index.entry_at_or_before(code, section, address);
        let Some(entry) = offset.and_then(|offset| section.entry(code, offset, &mut scratch.entry))
        else {
            return none;
        };
        if !entry.addresses().contains(&address) {
            return Lookup::Gap { previous_end: entry.addresses().end.min(address) };
        }
        let rule = compile::rule(&entry, code.headers.machine, address, &mut scratch.context);
        Lookup::Found { rule: rule.unwrap_or(Rule::Unknown), start: entry.addresses().start }
    }

    fn open(&mut self, code: Code, buffer: &mut Vec<u8>) -> Option<State> {
        let section = match &mut self.0 {
            State::UnopenedDebugFrame(given) => Section::debug_frame(code, given.take())?,
            _ => match Index::from_header(code) {
                Some((section, index)) => return Some(State::Open(section, index)),
                None => Section::eh_frame(code.headers.eh_frame?),
            },
        };
        let index = Index::by_scanning(code, &section, buffer);
        Some(State::Open(section, index))
    }
}
