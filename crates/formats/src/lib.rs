//! Profile files in, told apart by their content.

pub mod archive;
mod builder;
mod host;
mod recording;
mod rewalk;

pub use builder::Builder;
pub use host::{Host, UnwindFiles};

use pocketprof_profile::Profile;
use pocketprof_recording::{ReadError, is_recording};
use std::io::{self, Cursor, Read};

/// Each text follows a file's name and a colon.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is empty; `pocketprof record -- COMMAND` makes a recording")]
    Empty,
    #[error("it is a program, not a profile; record it with `pocketprof record -- PROGRAM`")]
    Program,
    #[error(
        "it is not a profile in a format that pocketprof reads; \
         `pocketprof record -- COMMAND` makes one"
    )]
    UnknownFormat,
    #[error("{0}")]
    Recording(#[from] ReadError),
    #[error("it is an archive, but {0}; make it again with `pocketprof archive`")]
    Archive(String),
}

/// Enough to tell every format: a tar header is the longest signature.
const SIGNATURE_BYTES: u64 = 512;

/// Reads a profile, gzipped or not. What was cut or damaged is in [`Profile::warnings`].
pub fn read(input: impl Read) -> Result<Profile, Error> {
    read_with(input, &mut host::NoFiles)
}

/// The same, with `host` to find the files for unwinding and to take those of an archive.
pub fn read_with(mut input: impl Read, host: &mut dyn Host) -> Result<Profile, Error> {
    read_any(&mut input, host, true)
}

fn read_any(
    input: &mut dyn Read,
    host: &mut dyn Host,
    may_be_archive: bool,
) -> Result<Profile, Error> {
    let mut start = read_start(input)?;
    let mut unpacked;
    let rest: &mut dyn Read = if start.starts_with(b"\x1f\x8b") {
        unpacked = flate2::read::MultiGzDecoder::new(Cursor::new(start).chain(input));
        start = read_start(&mut unpacked)?;
        &mut unpacked
    } else {
        input
    };
    let all = &mut start.as_slice().chain(rest);
    match start[..] {
        [] => Err(Error::Empty),
        [0x7f, b'E', b'L', b'F', ..] => Err(Error::Program),
        _ if is_recording(&start) => recording::read(all, host),
        _ if may_be_archive && archive::is_archive(&start) => archive::read(all, host),
        _ => Err(Error::UnknownFormat),
    }
}

/// An error after the first bytes is left for the format's reader, which keeps what came before.
fn read_start(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    match input.take(SIGNATURE_BYTES).read_to_end(&mut start) {
        Err(error) if start.is_empty() => Err(error),
        _ => Ok(start),
    }
}
