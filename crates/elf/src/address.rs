//! The three ways to name a byte of code, and the segments that translate between them.

use alloc::vec::Vec;

/// An address as the process saw it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuntimeAddr(pub u64);

/// A position in the file that ran. It survives address randomisation and stripping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// An address as symbols and DWARF count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ElfAddr(pub u64);

/// The part of a `PT_LOAD` segment that the file backs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Segment {
    pub offset: FileOffset,
    pub address: ElfAddr,
    pub size: u64,
    pub executable: bool,
}

/// The loadable segments of the file that ran.
///
/// Each byte is translated through the segment that holds it, so neither the page size nor the
/// linker's padding matters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout(pub Vec<Segment>);

impl Layout {
    pub fn address(&self, offset: FileOffset) -> Option<ElfAddr> {
        self.0.iter().find_map(|segment| {
            let inside = offset.0.checked_sub(segment.offset.0).filter(|&n| n < segment.size)?;
            Some(ElfAddr(segment.address.0.wrapping_add(inside)))
        })
    }

    pub fn offset(&self, address: ElfAddr) -> Option<FileOffset> {
        let segment = self.segment_at(address)?;
        Some(FileOffset(segment.offset.0.wrapping_add(address.0 - segment.address.0)))
    }

    pub fn segment_at(&self, address: ElfAddr) -> Option<&Segment> {
        self.0.iter().find(|segment| {
            address.0.checked_sub(segment.address.0).is_some_and(|inside| inside < segment.size)
        })
    }

    /// The first segment's address: not zero in fixed-address and prelinked files.
    pub fn base(&self) -> ElfAddr {
        self.0.first().map_or(ElfAddr(0), |segment| segment.address)
    }
}
