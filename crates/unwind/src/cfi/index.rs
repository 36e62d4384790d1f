//! Finds the entry for an address: through `.eh_frame_hdr`, or an index of our own.

use super::section::{Bytes, Section, gimli_endian};
use crate::code::Code;
use alloc::{boxed::Box, collections::BinaryHeap, vec, vec::Vec};
use gimli::{BaseAddresses, EhFrameHdr};
use pocketprof_elf::{ElfAddr, Span};

/// The header as every linker writes it: a four-byte pointer and count, then pairs of four-byte
/// offsets from the header (LSB Core, "Exception Frames").
const HEADER_BYTES: u64 = 12;
const COUNT_AND_TABLE_ENCODINGS: [u8; 2] = [0x03, 0x3b];
const PAIR_BYTES: u64 = 8;
const PAGE_PAIRS: u32 = 128;

#[derive(Clone, Default)]
pub(super) struct Page {
    /// Its first function, which is all that a search for another page needs.
    first: Option<i32>,
    pairs: Box<[u8]>,
}

pub(super) enum Index {
    /// The file's own sorted table, of which only the pages that were hit are in memory.
    Header { span: Span, count: u32, pages: Vec<Page> },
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
        // lld sorts the table wrongly if code lies on both sides of it.
        let start_of = |pair: u32| {
            let at = span.offset.0.saturating_add(HEADER_BYTES + u64::from(pair) * PAIR_BYTES);
            Some(machine.endian.u32(&code.file.read_vec(at, 4)?, 0)? as i32)
        };
        let is_searchable = matches!(bytes[1] & 0xf, 0x3 | 0xb)
            && bytes[2..4] == COUNT_AND_TABLE_ENCODINGS
            && HEADER_BYTES + u64::from(count) * PAIR_BYTES <= span.size.min(code.file.size())
            && start_of(0) <= start_of(count.saturating_sub(1));
        let index = match is_searchable {
            true => {
                let pages = vec![Page::default(); count.div_ceil(PAGE_PAIRS) as usize];
                Index::Header { span, count, pages }
            }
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
        // A heap sort is 9 KB less code than the usual one.
        let mut starts = BinaryHeap::from(starts).into_sorted_vec();
        starts.shrink_to_fit();
        Index::Scanned(starts)
    }

    /// The section offset of the last entry that starts at or before `address`.
    pub fn entry_at_or_before(
        &mut self,
        code: Code,
        section: &Section,
        address: u64,
    ) -> Option<u32> {
        let machine = code.headers.machine;
        match self {
            Index::Scanned(starts) => {
                let wanted = address.checked_sub(code.headers.layout.base().0)?;
                let after = starts.partition_point(|&(start, _)| u64::from(start) <= wanted);
                Some(starts[after.checked_sub(1)?].1)
            }
            Index::Header { span, count, pages } => {
                let address = address | u64::from(machine.arch.has_mode_bit());
                let pointer = |distance: i32| {
                    span.address.0.wrapping_add_signed(distance.into()) & machine.word_mask()
                };
                let word = |bytes: &[u8], at| machine.endian.u32(bytes, at).map(|word| word as i32);
                let offset = |page: usize| {
                    let pairs_before = page as u64 * u64::from(PAGE_PAIRS);
                    span.offset.0.saturating_add(HEADER_BYTES + pairs_before * PAIR_BYTES)
                };

                let (mut low, mut high) = (0, pages.len());
                while low < high {
                    let middle = low + (high - low) / 2;
                    let first = &mut pages[middle].first;
                    *first = first.or_else(|| word(&code.file.read_vec(offset(middle), 4)?, 0));
                    match pointer((*first)?) <= address {
                        true => low = middle + 1,
                        false => high = middle,
                    }
                }
                let index = low.checked_sub(1)?;
                let page = &mut pages[index].pairs;
                if page.is_empty() {
                    let pairs = (*count - index as u32 * PAGE_PAIRS).min(PAGE_PAIRS);
                    *page =
                        code.file.read_vec(offset(index), u64::from(pairs) * PAIR_BYTES)?.into();
                }
                let (pairs, _) = page.as_chunks::<{ PAIR_BYTES as usize }>();
                let is_before =
                    |pair: &[u8; _]| word(pair, 0).is_some_and(|at| pointer(at) <= address);
                let pair = pairs.get(pairs.partition_point(is_before).checked_sub(1)?)?;
                pointer(word(pair, 4)?).checked_sub(section.span.address.0)?.try_into().ok()
            }
        }
    }
}
