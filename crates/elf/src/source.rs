//! Random access to a file's bytes.

use alloc::{vec, vec::Vec};

/// A file that is read piece by piece.
///
/// The recorder reads files instead of mapping them: a mapped file counts against its memory, and
/// kills it with SIGBUS when somebody truncates the file.
pub trait Source {
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset` on, and returns how much of it the file could fill.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize;

    fn read_exact_at(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        (self.read_at(offset, buffer) == buffer.len()).then_some(())
    }

    /// Allocates only after checking that the file is long enough.
    fn read_vec(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        offset.checked_add(length).filter(|&end| end <= self.size())?;
        let mut bytes = vec![0; usize::try_from(length).ok()?];
        self.read_exact_at(offset, &mut bytes)?;
        Some(bytes)
    }
}

impl<T: AsRef<[u8]>> Source for T {
    fn size(&self) -> u64 {
        self.as_ref().len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let rest = usize::try_from(offset).ok().and_then(|at| self.as_ref().get(at..));
        let rest = rest.unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        count
    }
}
