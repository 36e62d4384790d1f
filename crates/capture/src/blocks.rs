//! A fixed-size cache of file blocks, shared by all modules, between the unwinder and `read`.

use alloc::{vec, vec::Vec};
use core::cell::RefCell;
use pocketprof_elf::Source;
use pocketprof_recording::ModuleId;

const BLOCK_BYTES: usize = 512;
const SLOT_BITS: u32 = 11;

#[derive(Clone, Copy, PartialEq)]
struct Key {
    module: ModuleId,
    block: u32,
}

struct Slots {
    /// What each slot holds, and how much of the block the file had.
    held: Vec<Option<(Key, u16)>>,
    bytes: Vec<[u8; BLOCK_BYTES]>,
}

pub(crate) struct Blocks(RefCell<Slots>);

impl Default for Blocks {
    fn default() -> Blocks {
        let count = 1 << SLOT_BITS;
        Blocks(RefCell::new(Slots {
            held: vec![None; count],
            bytes: vec![[0; BLOCK_BYTES]; count],
        }))
    }
}

pub(crate) struct CachedFile<'a> {
    pub blocks: &'a Blocks,
    pub module: ModuleId,
    pub file: &'a dyn Source,
}

impl Source for CachedFile<'_> {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        // Whoever reads this much at once keeps it.
        if buffer.len() >= 2 * BLOCK_BYTES {
            return self.file.read_at(offset, buffer);
        }
        let Slots { held, bytes } = &mut *self.blocks.0.borrow_mut();
        let mut done = 0;
        while done < buffer.len() {
            let at = offset.saturating_add(done as u64);
            let Ok(block) = u32::try_from(at / BLOCK_BYTES as u64) else { break };
            let key = Key { module: self.module, block };
            // A multiply and a shift, because old ARM cores cannot divide.
            let hash = block.wrapping_add(self.module.0 << 20).wrapping_mul(0x9e37_79b1);
            let slot = (hash >> (32 - SLOT_BITS)) as usize;
            let length = match held[slot] {
                Some((found, length)) if found == key => usize::from(length),
                _ => self.file.read_at(u64::from(block) * BLOCK_BYTES as u64, &mut bytes[slot]),
            };
            held[slot] = Some((key, length as u16));
            let inside = at % BLOCK_BYTES as u64;
            match (&bytes[slot][..length]).read_at(inside, &mut buffer[done..]) {
                0 => break,
                count => done += count,
            }
        }
        done
    }
}
