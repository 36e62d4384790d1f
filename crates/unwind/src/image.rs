//! One program or library, and the order in which its sources of rules are asked.

use crate::cfi::{self, Lookup, Table};
use crate::code::Code;
use crate::signal::SignalFrame;
use crate::{Call, Rule, frame_pointer};
use alloc::vec::Vec;
use pocketprof_elf::{ElfAddr, FileOffset, Headers, Source};

/// Start-up code with no table is this short.
const MAX_ENTRY_CODE_BYTES: u64 = 128;

/// What is known of the frame at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameInfo {
    pub rule: Rule,
    pub function_start: Option<FileOffset>,
}

impl FrameInfo {
    pub const UNKNOWN: FrameInfo = FrameInfo { rule: Rule::Unknown, function_start: None };
}

/// Working memory that all images share.
#[derive(Default)]
pub struct Scratch {
    cfi: cfi::Scratch,
}

/// It holds indexes only; each call is given the file to read.
pub struct Image {
    headers: Headers,
    eh_frame: Table,
    debug_frame: Table,
}

impl Image {
    pub fn new(headers: Headers) -> Image {
        Image { headers, eh_frame: Table::eh_frame(), debug_frame: Table::debug_frame(None) }
    }

    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// Uses the `.debug_frame` of a separate debug file.
    pub fn set_debug_frame(&mut self, section: Vec<u8>) {
        self.debug_frame = Table::debug_frame(Some(section));
    }

    /// `offset` keeps the Thumb or MIPS16 bit as [`Pc`](crate::Pc) does.
    pub fn frame_at(
        &mut self,
        file: &dyn Source,
        offset: FileOffset,
        is_return: bool,
        scratch: &mut Scratch,
    ) -> FrameInfo {
        let code = Code { file, headers: &self.headers };
        let layout = &self.headers.layout;
        let info = |rule, start: Option<u64>| FrameInfo {
            rule,
            function_start: start.and_then(|start| layout.offset(ElfAddr(start))),
        };
        // A call that never returns can end its function, or its segment. Look up the call.
        let offset = offset.0 & !u64::from(self.headers.machine.arch.has_mode_bit());
        let Some(ElfAddr(probe)) =
            layout.address(FileOffset(offset.wrapping_sub(is_return.into())))
        else {
            return FrameInfo::UNKNOWN;
        };
        let address = probe.wrapping_add(is_return.into());

        let mut floor = 0;
        let mut function_start = None;
        for table in [&mut self.eh_frame, &mut self.debug_frame] {
            match table.lookup(code, probe, &mut scratch.cfi) {
                Lookup::Found { rule: Rule::Unknown, start } => function_start = Some(start),
                Lookup::Found { rule, start } => return info(rule, Some(start)),
                Lookup::Gap { previous_end } => floor = floor.max(previous_end),
            }
        }
        if let Some((frame, start)) = SignalFrame::at(code, address) {
            return info(Rule::Signal(frame), Some(start));
        }
        let entry = self.headers.entry.0;
        if entry != 0 && entry >= floor && probe.wrapping_sub(entry) < MAX_ENTRY_CODE_BYTES {
            let rule = frame_pointer::rule(code, address, is_return, entry);
            if rule == (Rule::FramePointer { prologue_distance: None }) {
                return info(Rule::Root, Some(entry));
            }
        }
        let floor = function_start.unwrap_or(floor);
        info(frame_pointer::rule(code, address, is_return, floor), function_start)
    }

    pub fn call_before(&self, file: &dyn Source, offset: FileOffset) -> Call {
        let call = self.headers.layout.address(FileOffset(offset.0.wrapping_sub(1)));
        let code = Code { file, headers: &self.headers };
        call.map_or(Call::None, |call| frame_pointer::call_before(code, call.0.wrapping_add(1)))
    }
}
