//! The process that does what the host asked for, and then hands out the files that were hit.

use super::{Inbox, Job};
use crate::link::{self, BLOCK_BYTES, Frame, Kind};
use crate::linux::files::{HitFile, open_regular};
use crate::linux::record::Wiring;
use crate::options::RecordOptions;
use crate::status::StatusLine;
use crate::{Result, text};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

/// The pipes from and to the relay, in a worker.
static PIPES: OnceLock<(File, File)> = OnceLock::new();

pub fn run(
    streams: [File; 3],
    requests: File,
    replies: File,
    job: Job,
    arguments: Vec<OsString>,
) -> u8 {
    // SAFETY: no pointers, and the descriptors are open.
    unsafe {
        // The link's hang-up must not reach the command, and the host's Ctrl-C must.
        libc::setsid();
        libc::signal(libc::SIGINT, libc::SIG_DFL);
        libc::signal(libc::SIGQUIT, libc::SIG_DFL);
        for (stream, number) in streams.into_iter().zip(0..) {
            libc::dup2(stream.as_raw_fd(), number);
        }
    }
    _ = PIPES.set((requests, replies));
    _ = text::LISTENER.set(|message| _ = send(Frame::new(Kind::Message, message.as_bytes())));
    job(arguments).unwrap_or_else(|error| {
        text::say(&error.message);
        error.status
    })
}

fn send(frame: Frame) -> io::Result<()> {
    let mut replies: &File = &PIPES.get().ok_or(io::ErrorKind::NotConnected)?.1;
    replies.write_all(&frame.to_bytes())
}

/// Records for the host if there is one, and else for this machine's own user.
pub fn record(options: &RecordOptions) -> Result<u8> {
    let requests = PIPES.get().map(|pipes| &pipes.0);
    let wiring = requests.map_or_else(Wiring::default, |_| Wiring {
        keeps_files: true,
        output: Some(Box::new(ToHost)),
        status: Some(StatusLine::elsewhere(|status| {
            _ = send(Frame::new(Kind::Status, status.as_bytes()))
        })),
    });
    let recorded = crate::record(options, wiring)?;
    if let Some(Ok(requests)) = requests.map(File::try_clone) {
        hand_out(&recorded.hit_files, Inbox::new(requests));
    }
    Ok(recorded.finish())
}

struct ToHost;

impl Write for ToHost {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let block = &bytes[..bytes.len().min(BLOCK_BYTES)];
        send(Frame::new(Kind::Recording, block)).map(|()| block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn hand_out(files: &[HitFile], mut requests: Inbox) -> Option<()> {
    let size = |file: &File| file.metadata().map_or(0, |metadata| metadata.len());
    let listed = |hit: &HitFile| (hit.module.clone(), hit.open().as_ref().map_or(0, size));
    send(Frame::of(Kind::Files, &files.iter().map(listed).collect::<Vec<_>>())).ok()?;

    let mut open: Option<(usize, File)> = None;
    loop {
        let request = requests.wait(u64::MAX)?;
        match request.kind {
            Kind::OpenHit => {
                let index: usize = request.value()?;
                open = files.get(index).and_then(HitFile::open).map(|file| (index, file));
            }
            Kind::OpenFirst => {
                let paths: Vec<Vec<u8>> = request.value()?;
                open = paths.iter().enumerate().find_map(|(index, path)| {
                    Some((index, open_regular(OsStr::from_bytes(path).as_ref())?.0))
                });
            }
            Kind::Read => {
                let mut block = [0; BLOCK_BYTES];
                let count = open.as_ref()?.1.read_at(&mut block, request.value()?).unwrap_or(0);
                send(Frame { kind: Kind::Block, body: link::pack(&block[..count]) }).ok()?;
                continue;
            }
            _ => return None,
        }
        let opened = open.as_ref().map(|(index, file)| (*index, size(file)));
        send(Frame::of(Kind::Opened, &opened)).ok()?;
    }
}
