//! How the host tells that a file is the one that ran.

use crate::{ElfAddr, Headers, Source, Span};
use alloc::vec::Vec;
use core::fmt;

const WINDOW_BYTES: u64 = 4096;
/// Longer code is hashed in this many evenly spread windows, so a slow board never stalls on it.
const MAX_WINDOWS: u64 = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Identity {
    BuildId(Vec<u8>),
    /// For files that were linked without a build ID.
    Code(CodeHash),
    #[default]
    Unknown,
}

/// A checksum of machine code, which stripping leaves alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeHash {
    /// Bytes from the first segment's address, which prelinking moves.
    pub start: u64,
    pub size: u64,
    pub crc: u32,
}

impl Identity {
    pub fn of(file: &dyn Source, headers: &Headers) -> Identity {
        match &headers.build_id {
            Some(id) => Identity::BuildId(id.clone()),
            None => CodeHash::of(file, headers).map_or(Identity::Unknown, Identity::Code),
        }
    }

    /// Whether `file` is a copy, stripped or not, of the file that had this identity.
    pub fn matches(&self, file: &dyn Source, headers: &Headers) -> bool {
        match self {
            Identity::BuildId(id) => headers.build_id.as_ref() == Some(id),
            Identity::Code(hash) => {
                // Long code is only sampled, so a change of its size must not go unnoticed.
                let start = headers.layout.base().0.wrapping_add(hash.start);
                let is_resized =
                    |text: Span| text.address.0 == start && text.size > 0 && text.size != hash.size;
                !headers.text.is_some_and(is_resized)
                    && checksum(file, headers, hash.start, hash.size) == Some(hash.crc)
            }
            Identity::Unknown => false,
        }
    }
}

impl CodeHash {
    fn of(file: &dyn Source, headers: &Headers) -> Option<CodeHash> {
        let (address, size) = match headers.text.filter(|text| text.size > 0) {
            Some(text) => (text.address.0, text.size),
            None => {
                let code = headers.layout.0.iter().filter(|segment| segment.executable);
                let code = code.max_by_key(|segment| segment.size)?;
                let skipped = headers.headers_end.0.saturating_sub(code.offset.0);
                (code.address.0.checked_add(skipped)?, code.size.checked_sub(skipped)?)
            }
        };
        let start = address.checked_sub(headers.layout.base().0)?;
        Some(CodeHash { start, size, crc: checksum(file, headers, start, size)? })
    }
}

fn checksum(file: &dyn Source, headers: &Headers, start: u64, size: u64) -> Option<u32> {
    let offset = headers.layout.offset(ElfAddr(headers.layout.base().0.checked_add(start)?))?.0;
    offset.checked_add(size).filter(|&end| end <= file.size())?;
    let stride = size.div_ceil(MAX_WINDOWS).max(WINDOW_BYTES);
    let mut hasher = crc32fast::Hasher::new();
    let mut window = [0; WINDOW_BYTES as usize];
    for at in (0..size.div_ceil(stride)).map(|index| index * stride) {
        let window = &mut window[..(size - at).min(WINDOW_BYTES) as usize];
        file.read_exact_at(offset + at, window)?;
        hasher.update(window);
    }
    Some(hasher.finalize())
}

/// Text that is safe as a file name, and empty for [`Identity::Unknown`].
impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Identity::BuildId(id) => id.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
            Identity::Code(hash) => write!(f, "code-{:08x}-{:x}", hash.crc, hash.size),
            Identity::Unknown => Ok(()),
        }
    }
}
