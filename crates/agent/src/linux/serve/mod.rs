//! `serve`: runs one command of the agent for a host. [`crate::link`] has the protocol.
//!
//! There are two processes. The worker runs the command as if it had been typed, with pipes for its
//! standard streams. The relay owns the link and never blocks, so a slow link costs no samples and a
//! dead one is noticed whatever the worker is doing.

mod relay;
mod socket;
mod worker;

use super::signals::TERMINAL_PID;
use super::sys::{self, check};
use crate::link::{self, Frame, Kind};
use crate::{Error, Result};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

/// How long a host may take to connect, and then to say what it wants.
const START_WAIT_NS: u64 = 60_000_000_000;

/// Runs the agent's command line, and returns the status to exit with.
pub type Job = fn(Vec<OsString>) -> Result<u8>;

pub use worker::record;

/// Serves on the standard streams, or on the socket that the file `secrets` names.
pub fn serve(secrets: Option<&Path>, job: Job) -> Result<u8> {
    run(secrets, job).map_err(|error| Error::new(format!("cannot serve: {}", sys::reason(&error))))
}

fn run(secrets: Option<&Path>, job: Job) -> io::Result<u8> {
    let (input, mut output) = match secrets {
        Some(path) => {
            let socket = socket::accept_host(path)?;
            (socket.try_clone()?, socket)
        }
        None => (
            File::from(io::stdin().as_fd().try_clone_to_owned()?),
            File::from(io::stdout().as_fd().try_clone_to_owned()?),
        ),
    };
    output.write_all(&[link::GREETING, &[link::VERSION]].concat())?;
    let mut host = Inbox::new(input);
    let start = host.wait(START_WAIT_NS).filter(|frame| frame.kind == Kind::Start);
    let (patience_s, arguments): (u32, Vec<Vec<u8>>) =
        start.and_then(|frame| frame.value()).ok_or(ErrorKind::UnexpectedEof)?;

    let [stdin, stdout, stderr, requests, replies] = [pipe()?, pipe()?, pipe()?, pipe()?, pipe()?];
    TERMINAL_PID.store(std::process::id() as i32, Relaxed);
    // SAFETY: this process has one thread.
    let worker = check(unsafe { libc::fork() })?;
    if worker == 0 {
        let streams = [stdin.reader, stdout.writer, stderr.writer];
        drop((host, output, stdin.writer, stdout.reader, stderr.reader));
        drop((requests.writer, replies.reader));
        let arguments = arguments.into_iter().map(OsString::from_vec).collect();
        return Ok(worker::run(streams, requests.reader, replies.writer, job, arguments));
    }
    drop((stdin.reader, stdout.writer, stderr.writer, requests.reader, replies.writer));
    let worker = relay::Worker {
        pid: Some(worker),
        stdin: Some(stdin.writer),
        outputs: [Some(stdout.reader), Some(stderr.reader)],
        requests: requests.writer,
        replies: Inbox::new(replies.reader),
    };
    relay::run(host, output, worker, u64::from(patience_s) * 1_000_000_000);
    Ok(0)
}

struct Pipe {
    reader: File,
    writer: File,
}

fn pipe() -> io::Result<Pipe> {
    let (reader, writer) = io::pipe()?;
    Ok(Pipe { reader: OwnedFd::from(reader).into(), writer: OwnedFd::from(writer).into() })
}

/// Frames that arrive on a stream.
struct Inbox {
    stream: File,
    received: Vec<u8>,
    has_ended: bool,
}

impl Inbox {
    fn new(stream: File) -> Inbox {
        Inbox { stream, received: Vec::new(), has_ended: false }
    }

    /// Reads once, so call it when the stream is ready.
    fn fill(&mut self) {
        let mut block = [0; link::BLOCK_BYTES];
        match self.stream.read(&mut block) {
            Ok(count @ 1..) => self.received.extend(&block[..count]),
            Err(error) if is_passing(&error) => {}
            _ => self.has_ended = true,
        }
    }

    fn take(&mut self) -> Option<Frame> {
        let frame = Frame::take(&mut self.received);
        self.has_ended |= frame.is_err();
        frame.ok()?
    }

    fn wait(&mut self, limit_ns: u64) -> Option<Frame> {
        let end_ns = sys::now_ns().saturating_add(limit_ns);
        loop {
            let frame = self.take();
            if frame.is_some() || self.has_ended {
                return frame;
            }
            if is_readable(&self.stream, end_ns.checked_sub(sys::now_ns())?) {
                self.fill();
            }
        }
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

/// A stream's end counts as something to read.
fn is_readable(stream: &File, timeout_ns: u64) -> bool {
    let [is_ready] = poll([(Some(stream), libc::POLLIN)], timeout_ns);
    is_ready
}

/// Waits until one of the streams that are present is ready, and says which are.
fn poll<const N: usize>(streams: [(Option<&File>, i16); N], timeout_ns: u64) -> [bool; N] {
    let mut fds = streams.map(|(stream, events)| libc::pollfd {
        fd: stream.map_or(-1, File::as_raw_fd),
        events,
        revents: 0,
    });
    sys::poll(&mut fds, timeout_ns);
    fds.map(|fd| fd.revents != 0)
}
