//! Reads a recording from pieces of any size, and goes on after damage.

use crate::chunk::{self, FILE_HEADER_BYTES, FRAME_HEADER_BYTES, Frame, MAGIC, MARKER, VERSION};
use crate::samples::{self, NextIds};
use crate::wire::{Wire, take_bytes};
use crate::{Sink, definitions};
use alloc::vec::Vec;
use pocketprof_elf::Endian;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("it is not a pocketprof recording")]
    NotARecording,
    #[error("it is a recording of format version {0}; read it with a newer pocketprof")]
    UnknownVersion(u32),
    #[error(
        "its line ends were changed on the way, which ruins a recording; \
         copy it again in binary mode (`adb pull`, or ssh without -t)"
    )]
    TextMode,
    #[error("it is several recordings joined together; pass each as a file of its own")]
    Joined,
}

/// What could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Damage {
    /// The recording stops before its ending.
    pub is_cut: bool,
    pub lost_chunks: u64,
    /// Bytes that belong to no sound chunk, apart from an unfinished one at the end.
    pub skipped_bytes: u64,
}

#[derive(Default)]
pub struct Reader {
    unread: Vec<u8>,
    is_past_header: bool,
    chunk: Vec<u8>,
    next_sequence: u64,
    epoch: u64,
    next_ids: NextIds,
    has_ended: bool,
    damage: Damage,
}

impl Reader {
    /// Tells `sink` of every chunk that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8], sink: &mut impl Sink) -> Result<(), ReadError> {
        self.unread.extend_from_slice(bytes);
        let mut at = 0;
        if !self.is_past_header {
            if self.unread.len() < FILE_HEADER_BYTES + FRAME_HEADER_BYTES {
                return Ok(());
            }
            self.check_file_header()?;
            (at, self.is_past_header) = (FILE_HEADER_BYTES, true);
        }
        while let Some(rest) = self.unread.get(at..).filter(|rest| rest.len() >= FRAME_HEADER_BYTES)
        {
            let Some(frame) = Frame::parse(rest) else {
                let skipped = rest[1..].iter().take_while(|&&byte| byte != MARKER[0]).count() + 1;
                self.damage.skipped_bytes += skipped as u64;
                at += skipped;
                continue;
            };
            let length = FRAME_HEADER_BYTES + frame.stored_bytes;
            let Some(stored) = rest.get(FRAME_HEADER_BYTES..length) else { break };
            if frame.unpack(stored, &mut self.chunk).is_none() || !self.read_chunk(sink)? {
                self.damage.skipped_bytes += length as u64;
            }
            at += length;
        }
        self.unread.drain(..at);
        Ok(())
    }

    pub fn damage(&self) -> Damage {
        Damage { is_cut: !self.has_ended, ..self.damage }
    }

    fn check_file_header(&mut self) -> Result<(), ReadError> {
        let start = &self.unread[..];
        let version = Endian::Little.u32(start, MAGIC.len()).unwrap_or(0);
        if start.starts_with(MAGIC) && version == VERSION {
            Ok(())
        } else if chunk::starts_with_sound_frame(start) {
            self.damage.skipped_bytes += FILE_HEADER_BYTES as u64;
            Ok(())
        } else if start.starts_with(MAGIC) {
            Err(ReadError::UnknownVersion(version))
        } else if chunk::is_recording(start) && start[MAGIC.len() - 1] == b'\r' {
            Err(ReadError::TextMode)
        } else {
            Err(ReadError::NotARecording)
        }
    }

    /// Returns whether all of it made sense.
    fn read_chunk(&mut self, sink: &mut impl Sink) -> Result<bool, ReadError> {
        let input = &mut &self.chunk[..];
        let Some((sequence, epoch)) = <(u64, u64)>::take(input) else { return Ok(false) };
        // Another recording's ids would give this one's samples wrong names.
        let missing = sequence.checked_sub(self.next_sequence).ok_or(ReadError::Joined)?;
        self.damage.lost_chunks = self.damage.lost_chunks.saturating_add(missing);
        self.next_sequence = sequence.saturating_add(1);
        if epoch != self.epoch {
            (self.epoch, self.next_ids) = (epoch, NextIds::default());
            sink.epoch();
        }
        let Some(ends) = take_bytes(input).and_then(|bytes| definitions::read_all(bytes, sink))
        else {
            return Ok(false);
        };
        self.has_ended |= ends;
        Ok(samples::read_all(input, &mut self.next_ids, sink).is_some())
    }
}
