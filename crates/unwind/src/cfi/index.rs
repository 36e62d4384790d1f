//! Finds the entry for an address: through `.eh_frame_hdr`, or an index of our own.

use super::section::{Bytes, Section, gimli_endian};
use crate::code::Code;
use alloc::vec::Vec;
use gimli::{BaseAddresses, EhFrameHdr};
use pocketprof_elf::{ElfAddr, Span};

/// The header as every linker writes it: a four-byte pointer and count, then pairs of four-byte
/// offsets from the header (LSB Core, "Exception Frames").
const HEADER_BYTES: u64 = 12;
const COUNT_AND_TABLE_ENCODINGS: [u8; 2] = [0x03, 0x3b];
const PAIR_BYTES: u64 = 8;

pub(super) enum Index {
    /// The file's own sorted table, searched in place.
    Header { span: Span, count: u32 },
    /// Function starts from the first segment's address, and their entries' offsets.
    Scanned(Vec<(u32, u32)>),
}

impl Index {
    pub fn from_header(code: Code) -> Option<(Section, Index)> {
        let (machine, layout) = (code.headers.machine, &code.headers.layout);
        let span = code.headers.eh_frame_hdr?;
        let mut bytes = [0; 16];
        let count = code.file.read_at(span.offset.0, &mut bytes);
        // gimli wants all of the table that it is told of, so tell it of none.
        let mut start = bytes;
        start[2] = gimli::DW_EH_PE_omit.0;
        let header = EhFrameHdr::from(Bytes::new(&start[..count], gimli_endian(machine.endian)));
        let bases = BaseAddresses::default().set_eh_frame_hdr(span.address.0);
        let header = header.parse(&bases, machine.word_bytes() as u8).ok()?;

        // With no section headers, only its terminator says where `.eh_frame` ends.
        let address = ElfAddr(header.eh_frame_ptr().direct().ok()?);
        let segment = layout.segment_at(address)?;
        let size = segment.size - (address.0 - segment.address.0);
        let section = Section::eh_frame(Span { offset: layout.offset(address)?, address, size });

        let count = machine.endian.u32(&bytes, 8)?;
        let is_searchable = matches!(bytes[1] & 0xf, 0x3 | 0xb)
            && bytes[2..4] == COUNT_AND_TABLE_ENCODINGS
            && HEADER_BYTES + u64::from(count) * PAIR_BYTES <= span.size;
        let index = match is_searchable {
            true => Index::Header { span, count },
            false => Index::by_scanning(code, &section, &mut Vec::new()),
        };
        Some((section, index))
    }

    pub fn by_scanning(code: Code, section: &Section, buffer: &mut Vec<u8>) -> Index {
        let layout = &code.headers.layout;
        let mut starts = Vec::new();
        let mut offset = 0;
        while let Some((length, _)) = section.entry_head(code, offset) {
            let addresses = section.entry(code, offset, buffer).map(|entry| entry.addresses());
            // Entries of functions that the linker discarded stay behind, starting at zero.
            if let Some(addresses) = addresses.filter(|range| range.start != 0 && !range.is_empty())
                && let Ok(start) = u32::try_from(addresses.start.wrapping_sub(layout.base().0))
            {
                starts.push((start, offset));
            }
            let Some(next) = offset.checked_add(length) else { break };
            offset = next;
        }
        starts.sort_unstable();
        starts.shrink_to_fit();
        Index::Scanned(starts)
    }

    /// The section offset of the last entry that starts at or before `address`.
    pub fn entry_at_or_before(&self, code: Code, section: &Section, address: u64) -> Option<u32> {
        let machine = code.headers.machine;
        match self {
            Index::Scanned(starts) => {
                let wanted = address.checked_sub(code.headers.layout.base().0)?;
                let after = starts.partition_point(|&(start, _)| u64::from(start) <= wanted);
                Some(starts[after.checked_sub(1)?].1)
            }
            Index::Header { span, count } => {
                let address = address | u64::from(machine.arch.has_mode_bit());
                let (mut low, mut high, mut found) = (0, *count, None);
                while low < high {
                    let middle = low + (high - low) / 2;
                    let mut pair = [0; PAIR_BYTES as usize];
                    let at = HEADER_BYTES + u64::from(middle) * PAIR_BYTES;
                    code.file.read_exact_at(span.offset.0.checked_add(at)?, &mut pair)?;
                    let pointer = |at| {
                        let distance = machine.endian.u32(&pair, at)? as i32;
                        Some(
                            span.address.0.wrapping_add_signed(distance.into())
                                & machine.word_mask(),
                        )
                    };
                    if pointer(0)? <= address {
                        (low, found) = (middle + 1, pointer(4));
                    } else {
                        high = middle;
                    }
                }
                found?.checked_sub(section.span.address.0)?.try_into().ok()
            }
        }
    }
}
