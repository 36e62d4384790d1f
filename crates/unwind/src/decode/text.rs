//! Reads instructions through a few cached blocks, because each read of the file is costly.

use crate::code::Code;
use alloc::boxed::Box;
use core::ops::Range;
use pocketprof_elf::{Arch, ElfAddr, Endian};

const BLOCK_BYTES: u32 = 256;
const BLOCKS: usize = 32;
/// No block starts here.
const NO_BLOCK: u32 = 1;

pub(crate) struct Blocks {
    addresses: [u32; BLOCKS],
    bytes: Box<[[u8; BLOCK_BYTES as usize]; BLOCKS]>,
}

impl Default for Blocks {
    fn default() -> Blocks {
        Blocks { addresses: [NO_BLOCK; BLOCKS], bytes: Box::new([[0; _]; _]) }
    }
}

/// The 4 GB of a file's address space around one segment of code. Addresses are the low 32 bits.
/// Bytes that the file does not hold read as zero.
pub(crate) struct Text<'a> {
    pub code: Code<'a>,
    pub segment: Range<u32>,
    high_bits: u64,
    is_big_endian: bool,
    blocks: &'a mut Blocks,
}

impl<'a> Text<'a> {
    pub fn around(code: Code<'a>, address: u64, blocks: &'a mut Blocks) -> Option<Text<'a>> {
        /// Keeps sums of an address and an instruction's length from overflowing.
        const LAST: u64 = u32::MAX as u64 - 4096;
        let segment = code.headers.layout.segment_at(ElfAddr(address))?;
        let high_bits = address & !u64::from(u32::MAX);
        let low = |address: u64| address.saturating_sub(high_bits).min(LAST) as u32;
        let range = low(segment.address.0)..low(segment.address.0.saturating_add(segment.size));
        blocks.addresses = [NO_BLOCK; BLOCKS];
        // The other architectures keep their instructions little-endian in either byte order.
        let machine = code.headers.machine;
        let is_big_endian = machine.arch == Arch::Mips && machine.endian == Endian::Big;
        (segment.executable && range.contains(&(address as u32))).then_some(Text {
            code,
            segment: range,
            high_bits,
            is_big_endian,
            blocks,
        })
    }

    pub fn full_address(&self, address: u32) -> u64 {
        self.high_bits | u64::from(address)
    }

    pub fn low_address(&self, address: u64) -> Option<u32> {
        Some(address as u32).filter(|&low| self.full_address(low) == address)
    }

    /// Two bytes of an instruction. Ignores bit 0 of the address.
    #[inline]
    pub fn half(&mut self, address: u32) -> u32 {
        let bytes = self.pair(address);
        if self.is_big_endian { u16::from_be_bytes(bytes) } else { u16::from_le_bytes(bytes) }
            .into()
    }

    pub fn word(&mut self, address: u32) -> u32 {
        let (first, second) = (self.half(address), self.half(address.wrapping_add(2)));
        if self.is_big_endian { first << 16 | second } else { second << 16 | first }
    }

    /// A number of up to four bytes, in the byte order of data.
    pub fn number(&mut self, address: u32, bytes: u8) -> u32 {
        let is_big_endian = self.code.headers.machine.endian == Endian::Big;
        (0..u32::from(bytes)).fold(0, |number, index| {
            let at = address.wrapping_add(index);
            let byte = u32::from(self.pair(at)[at as usize & 1]);
            if is_big_endian { number << 8 | byte } else { number | byte << (8 * index) }
        })
    }

    #[inline]
    fn pair(&mut self, address: u32) -> [u8; 2] {
        let (start, index) =
            (address & !(BLOCK_BYTES - 1), (address / BLOCK_BYTES) as usize % BLOCKS);
        if self.blocks.addresses[index] != start {
            self.fill(index, start);
        }
        let (block, at) = (&self.blocks.bytes[index], (address & (BLOCK_BYTES - 2)) as usize);
        [block[at], block[at + 1]]
    }

    #[cold]
    fn fill(&mut self, index: usize, start: u32) {
        let address = self.full_address(start);
        let block = &mut self.blocks.bytes[index];
        block.fill(0);
        for segment in &self.code.headers.layout.0 {
            let skipped = segment.address.0.saturating_sub(address);
            if skipped < BLOCK_BYTES.into() && address + skipped - segment.address.0 < segment.size
            {
                self.code.read(address + skipped, &mut block[skipped as usize..]);
            }
        }
        self.blocks.addresses[index] = start;
    }
}
