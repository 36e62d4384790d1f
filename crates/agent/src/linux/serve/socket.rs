//! A link for old adb daemons, whose shell is a terminal that alters bytes.
//!
//! adb forwards a port of the host to an abstract socket here. Any user of either machine can reach
//! that, so the host first puts a token in our private folder, and then proves that it knows it.

use super::{START_WAIT_NS, is_readable};
use crate::link::{LISTENING, SECRET_BYTES};
use crate::linux::sys::{self, check};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::ptr::null_mut;

/// How long a caller that sends nothing can keep the host waiting.
const TOKEN_WAIT_NS: u64 = 3_000_000_000;

/// `secrets` holds the socket's name and then the token. It is removed.
pub fn accept_host(secrets: &Path) -> io::Result<File> {
    let content = fs::read(secrets)?;
    fs::remove_file(secrets)?;
    if content.len() != 2 * SECRET_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let (name, token) = content.split_at(SECRET_BYTES);
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    let listener = File::from(OwnedFd::from(listener));
    io::stdout().write_all(format!("{LISTENING}\n").as_bytes())?;

    let end_ns = sys::now_ns() + START_WAIT_NS;
    while is_readable(&listener, end_ns.saturating_sub(sys::now_ns())) && sys::now_ns() < end_ns {
        // SAFETY: null pointers ask for no address, and the new descriptor is ours alone. `std`
        // would call `accept4`, which ARM lacks before Linux 2.6.36.
        let caller = unsafe {
            File::from_raw_fd(check(libc::accept(listener.as_raw_fd(), null_mut(), null_mut()))?)
        };
        if knows(&caller, token) {
            return Ok(caller);
        }
    }
    Err(ErrorKind::TimedOut.into())
}

/// Reads a whole token before judging, so that the answer's timing tells nothing.
fn knows(mut caller: &File, token: &[u8]) -> bool {
    let end_ns = sys::now_ns() + TOKEN_WAIT_NS;
    let mut difference = 0;
    for expected in token {
        let mut byte = [0];
        let is_there = is_readable(caller, end_ns.saturating_sub(sys::now_ns()));
        if !is_there || caller.read_exact(&mut byte).is_err() {
            return false;
        }
        difference |= byte[0] ^ expected;
    }
    difference == 0
}
