//! The file header, and the checksummed, compressed frames that follow it.
//!
//! A frame is a marker and four little-endian words: stored length, unpacked length, the stored
//! bytes' CRC-32, and the CRC-32 of the frame's header so far. An LZ4 block follows.

use alloc::vec::Vec;
use pocketprof_elf::Endian;

/// Ends in a line feed, so that a transfer in text mode shows.
pub(crate) const MAGIC: &[u8; 8] = b"PKTPROF\n";
pub(crate) const VERSION: u32 = 1;
pub(crate) const FILE_HEADER_BYTES: usize = 12;
pub(crate) const MARKER: &[u8; 4] = b"\xc7PPc";
pub(crate) const FRAME_HEADER_BYTES: usize = 20;
/// Larger chunks are refused. The writer seals at a small fraction of this.
const MAX_CHUNK_BYTES: usize = 16 << 20;

/// Also true if the file header is damaged but the frame after it is sound.
pub fn is_recording(start: &[u8]) -> bool {
    start.starts_with(&MAGIC[..7]) || starts_with_sound_frame(start)
}

pub(crate) fn starts_with_sound_frame(file: &[u8]) -> bool {
    file.get(FILE_HEADER_BYTES..).and_then(Frame::parse).is_some()
}

pub(crate) fn put_file_header(out: &mut Vec<u8>) {
    out.extend_from_slice(MAGIC);
    out.extend_from_slice(&VERSION.to_le_bytes());
}

pub(crate) fn put_frame(chunk: &[u8], out: &mut Vec<u8>) {
    let stored = lz4_flex::block::compress(chunk);
    let start = out.len();
    out.extend_from_slice(MARKER);
    for word in [stored.len() as u32, chunk.len() as u32, crc32fast::hash(&stored)] {
        out.extend_from_slice(&word.to_le_bytes());
    }
    out.extend_from_slice(&header_crc(&out[start..]).to_le_bytes());
    out.extend_from_slice(&stored);
}

/// Starts from the version, so that no frame passes as one of another version.
fn header_crc(header: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(VERSION);
    hasher.update(header);
    hasher.finalize()
}

pub(crate) struct Frame {
    pub stored_bytes: usize,
    unpacked_bytes: usize,
    crc: u32,
}

impl Frame {
    /// `None` unless `input` starts with a sound frame header.
    pub fn parse(input: &[u8]) -> Option<Frame> {
        let word = |index: usize| Endian::Little.u32(input, 4 * index);
        let frame = Frame {
            stored_bytes: word(1)? as usize,
            unpacked_bytes: word(2)? as usize,
            crc: word(3)?,
        };
        let is_sound = input.starts_with(MARKER)
            && word(4)? == header_crc(&input[..16])
            && frame.stored_bytes.max(frame.unpacked_bytes) <= MAX_CHUNK_BYTES
            // LZ4 cannot do better, so this bounds the memory that a short file can ask for.
            && frame.unpacked_bytes <= frame.stored_bytes * 255;
        is_sound.then_some(frame)
    }

    pub fn unpack(&self, stored: &[u8], chunk: &mut Vec<u8>) -> Option<()> {
        (crc32fast::hash(stored) == self.crc).then_some(())?;
        chunk.resize(self.unpacked_bytes, 0);
        (lz4_flex::block::decompress_into(stored, chunk).ok()? == chunk.len()).then_some(())
    }
}
