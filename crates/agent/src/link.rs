//! What a host and `pocketprof-agent serve` say to each other, over any stream of bytes.
//!
//! The agent opens with [`GREETING`] and [`VERSION`]; whatever a login printed before is skipped.
//! From there both sides send frames: a [`Kind`], a little-endian `u32` length, and the body.

pub use pocketprof_recording::wire::Wire;

pub const GREETING: &[u8] = b"\0pocketprof link ";
pub const VERSION: u8 = 1;
/// What `serve --socket` prints once a host can connect.
pub const LISTENING: &str = "pocketprof-agent is listening";
/// The length of a socket's name, and of the token that follows it in the file of `--socket`.
pub const SECRET_BYTES: usize = 32;

/// Each side sends something at least this often.
pub const PULSE_MS: u64 = 500;
/// Files and streams travel in pieces of at most this size.
pub const BLOCK_BYTES: usize = 32 << 10;
/// Linux allows a quarter of this for all of a command's arguments.
const MAX_BODY_BYTES: usize = 8 << 20;
const HEADER_BYTES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// From either side, empty.
    Pulse,

    // From the host.
    /// Seconds of silence after which the link counts as dead, and the agent's arguments.
    Start,
    /// For the command's standard input; empty at its end. Each is answered by `InputTaken`.
    Input,
    /// One [`Signal`].
    Signal,
    /// `Stdout` or `Stderr`: nobody reads that stream any more.
    Close,
    /// The position of a file in `Files`. Answered by `Opened`.
    OpenHit,
    /// Paths, of which the first that is a file is opened. Answered by `Opened`.
    OpenFirst,
    /// An offset in the open file. Answered by `Block`.
    Read,
    /// The host wants no more files.
    Done,

    // From the agent.
    Recording,
    Stdout,
    Stderr,
    Message,
    Status,
    InputTaken,
    /// After the recording: each module that was hit, with its file's size.
    Files,
    /// The position of the file that was opened, and its size; or nothing.
    Opened,
    /// See [`pack`].
    Block,
    /// The status to exit with, and the last frame.
    Exit,
}

impl Kind {
    const ALL: [Kind; 19] = {
        use Kind::*;
        [
            Pulse, Start, Input, Signal, Close, OpenHit, OpenFirst, Read, Done, Recording, Stdout,
            Stderr, Message, Status, InputTaken, Files, Opened, Block, Exit,
        ]
    };
}

/// By meaning, since a host need not number signals as Linux does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Interrupt = 1,
    Quit,
    Terminate,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub kind: Kind,
    pub body: Vec<u8>,
}

/// The stream holds something that is no frame.
#[derive(Debug, PartialEq)]
pub struct Garbled;

impl Frame {
    pub fn new(kind: Kind, body: &[u8]) -> Frame {
        Frame { kind, body: body.into() }
    }

    pub fn of(kind: Kind, value: &impl Wire) -> Frame {
        let mut body = Vec::new();
        value.put(&mut body);
        Frame { kind, body }
    }

    pub fn value<T: Wire>(&self) -> Option<T> {
        T::take(&mut &self.body[..])
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&[self.kind as u8], &(self.body.len() as u32).to_le_bytes()[..], &self.body].concat()
    }

    /// Removes the first frame from `received`, if all of it is there.
    pub fn take(received: &mut Vec<u8>) -> Result<Option<Frame>, Garbled> {
        let Some(&[kind, length @ ..]) = received.first_chunk::<HEADER_BYTES>() else {
            return Ok(None);
        };
        let kind = *Kind::ALL.get(usize::from(kind)).ok_or(Garbled)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_BODY_BYTES {
            return Err(Garbled);
        }
        let Some(body) = received[HEADER_BYTES..].get(..length) else { return Ok(None) };
        let frame = Frame::new(kind, body);
        received.drain(..HEADER_BYTES + length);
        Ok(Some(frame))
    }
}

/// A block of a file, compressed.
pub fn pack(block: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress_prepend_size(block)
}

pub fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    let (size, _) = lz4_flex::block::uncompressed_size(packed).ok()?;
    (size <= BLOCK_BYTES).then(|| lz4_flex::block::decompress_size_prepended(packed).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn frames() -> impl Strategy<Value = Vec<Frame>> {
        let body = prop::collection::vec(any::<u8>(), 0..40);
        let frame = (prop::sample::select(&Kind::ALL[..]), body);
        prop::collection::vec(frame.prop_map(|(kind, body)| Frame { kind, body }), 0..20)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn frames_survive_any_splitting(sent in frames(), piece in 1..50usize) {
            let stream: Vec<u8> = sent.iter().flat_map(Frame::to_bytes).collect();
            let (mut received, mut taken) = (Vec::new(), Vec::new());
            for bytes in stream.chunks(piece) {
                received.extend(bytes);
                taken.extend(std::iter::from_fn(|| Frame::take(&mut received).unwrap()));
            }
            prop_assert_eq!((taken, received.len()), (sent, 0));
        }

        #[test]
        fn noise_never_unpacks_past_a_block(noise in prop::collection::vec(any::<u8>(), 0..60)) {
            prop_assert!(unpack(&noise).is_none_or(|block| block.len() <= BLOCK_BYTES));
        }
    }

    #[test]
    fn text_and_huge_lengths_are_no_frames() {
        assert_eq!(Frame::take(&mut b"Killed\n".to_vec()), Err(Garbled));
        assert_eq!(Frame::take(&mut vec![0, 0, 0, 0, 0x7f]), Err(Garbled));
    }
}
