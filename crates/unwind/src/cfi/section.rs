//! Reads single entries of a frame section.

use crate::code::Code;
use alloc::vec::Vec;
use core::ops::Range;
use gimli::{
    BaseAddresses, DebugFrame, EhFrame, EndianSlice, FrameDescriptionEntry, RunTimeEndian,
    UnwindSection,
};
use pocketprof_elf::{Arch, ElfAddr, Endian, FileOffset, Source, Span};

/// Longer entries are ignored; a generated function of a megabyte needs a few tens of kilobytes.
const MAX_ENTRY_BYTES: u32 = 1 << 20;
/// Longer compressed sections are ignored, because they must be held in memory.
const MAX_UNPACKED_BYTES: u64 = 32 << 20;
const ELFCOMPRESS_ZLIB: u32 = 1;

pub(super) type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;

pub(super) struct Section {
    pub span: Span,
    is_eh_frame: bool,
    /// The whole section, if it cannot be read from the file.
    unpacked: Option<Vec<u8>>,
}

/// One function's entry, in a section of its own that holds only it and its CIE.
pub(super) struct Entry<'a> {
    pub fde: FrameDescriptionEntry<Bytes<'a>>,
    pub section: EhFrame<Bytes<'a>>,
    pub bases: BaseAddresses,
    mode_bit: u64,
}

impl Entry<'_> {
    pub fn addresses(&self) -> Range<u64> {
        self.fde.initial_address() & !self.mode_bit..self.fde.end_address() & !self.mode_bit
    }

    /// `address` as the entry counts: some linkers leave the Thumb or MIPS16 bit in its start.
    pub fn own_address(&self, address: u64) -> u64 {
        address | self.fde.initial_address() & self.mode_bit
    }
}

pub(super) fn gimli_endian(endian: Endian) -> RunTimeEndian {
    if endian == Endian::Big { RunTimeEndian::Big } else { RunTimeEndian::Little }
}

impl Section {
    pub fn eh_frame(span: Span) -> Section {
        Section { span, is_eh_frame: true, unpacked: None }
    }

    pub fn debug_frame(code: Code, given: Option<Vec<u8>>) -> Option<Section> {
        let bytes = match given {
            Some(bytes) => bytes,
            None if code.headers.debug_frame_is_compressed => {
                unpack(code, code.headers.debug_frame?)?
            }
            None => {
                return Some(Section {
                    span: code.headers.debug_frame?,
                    is_eh_frame: false,
                    unpacked: None,
                });
            }
        };
        let span = Span { offset: FileOffset(0), address: ElfAddr(0), size: bytes.len() as u64 };
        Some(Section { span, is_eh_frame: false, unpacked: Some(bytes) })
    }

    fn read(&self, code: Code, offset: u32, buffer: &mut [u8]) -> Option<()> {
        (u64::from(offset) + buffer.len() as u64 <= self.span.size).then_some(())?;
        let source = self.unpacked.as_ref().map_or(code.file, |bytes| bytes as &dyn Source);
        source.read_exact_at(self.span.offset.0.checked_add(offset.into())?, buffer)
    }

    /// The whole length of the entry at `offset`, and its second word. `None` at the section's end.
    pub fn entry_head(&self, code: Code, offset: u32) -> Option<(u32, u32)> {
        let mut head = [0; 8];
        self.read(code, offset, &mut head)?;
        let endian = code.headers.machine.endian;
        let length = endian.u32(&head, 0).filter(|length| (4..MAX_ENTRY_BYTES).contains(length))?;
        Some((length + 4, endian.u32(&head, 4)?))
    }

    /// `None` unless a sound FDE is at `offset`.
    pub fn entry<'a>(&self, code: Code, offset: u32, buffer: &'a mut Vec<u8>) -> Option<Entry<'a>> {
        let machine = code.headers.machine;
        let (length, cie_pointer) = self.entry_head(code, offset)?;
        let cie_offset = match (self.is_eh_frame, cie_pointer) {
            (true, 0) | (false, u32::MAX) => return None,
            (true, distance) => offset.checked_add(4)?.checked_sub(distance)?,
            (false, cie_offset) => cie_offset,
        };
        let (cie_length, _) = self.entry_head(code, cie_offset)?;

        buffer.resize((cie_length + length) as usize, 0);
        let (cie, fde) = buffer.split_at_mut(cie_length as usize);
        self.read(code, cie_offset, cie)?;
        self.read(code, offset, fde)?;
        let cie_pointer = if self.is_eh_frame { cie_length + 4 } else { 0 };
        fde[4..8].copy_from_slice(&match machine.endian {
            Endian::Little => cie_pointer.to_le_bytes(),
            Endian::Big => cie_pointer.to_be_bytes(),
        });

        // Relative pointers in the FDE must come out as they would in place.
        let base = self.span.address.0.wrapping_add(offset.into()).wrapping_sub(cie_length.into());
        let bases = BaseAddresses::default().set_eh_frame(base & machine.word_mask());
        let bytes = Bytes::new(buffer, gimli_endian(machine.endian));
        let mut section = EhFrame::from(bytes);
        section.set_address_size(machine.word_bytes() as u8);
        if machine.arch == Arch::Aarch64 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        let at = cie_length as usize;
        let fde = if self.is_eh_frame {
            section.fde_from_offset(&bases, at.into(), EhFrame::cie_from_offset)
        } else {
            let mut section = DebugFrame::from(bytes);
            section.set_address_size(machine.word_bytes() as u8);
            section.fde_from_offset(&bases, at.into(), DebugFrame::cie_from_offset)
        };
        Some(Entry { fde: fde.ok()?, section, bases, mode_bit: machine.arch.has_mode_bit().into() })
    }
}

fn unpack(code: Code, span: Span) -> Option<Vec<u8>> {
    let machine = code.headers.machine;
    let packed = code.file.read_vec(span.offset.0, span.size.min(MAX_UNPACKED_BYTES))?;
    // The compression header is three words: kind, unpacked size, alignment.
    let word = machine.word_bytes() as usize;
    let size = machine.word(&packed, word).filter(|&size| size <= MAX_UNPACKED_BYTES)?;
    (machine.endian.u32(&packed, 0)? == ELFCOMPRESS_ZLIB).then_some(())?;
    miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed.get(3 * word..)?, size as usize)
        .ok()
}
