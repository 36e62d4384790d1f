//! Profile files in, told apart by their content.

mod builder;
mod recording;

pub use builder::Builder;

use pocketprof_profile::Profile;
use pocketprof_recording::{ReadError, SIGNATURE_BYTES, is_recording};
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
}

/// Reads a profile, gzipped or not. What was cut or damaged is in [`Profile::warnings`].
pub fn read(mut input: impl Read) -> Result<Profile, Error> {
    let start = read_start(&mut input)?;
    if start.starts_with(b"\x1f\x8b") {
        let mut unpacked = flate2::read::MultiGzDecoder::new(Cursor::new(start).chain(input));
        read_plain(&read_start(&mut unpacked)?, &mut unpacked)
    } else {
        read_plain(&start, &mut input)
    }
}

fn read_start(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(SIGNATURE_BYTES as u64).read_to_end(&mut start)?;
    Ok(start)
}

fn read_plain(start: &[u8], rest: &mut dyn Read) -> Result<Profile, Error> {
    match start {
        [] => Err(Error::Empty),
        [0x7f, b'E', b'L', b'F', ..] => Err(Error::Program),
        _ if is_recording(start) => recording::read(&mut start.chain(rest)),
        _ => Err(Error::UnknownFormat),
    }
}
