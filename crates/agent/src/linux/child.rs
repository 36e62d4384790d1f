//! The command: forked, held until its events are open, then released into `exec`.

use super::sys::{check, reason};
use crate::{Error, Result};
use std::ffi::{CString, OsString};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Rust's start-up ignores SIGPIPE, and opens `/dev/null` for a standard stream that is closed.
/// The command must have both as we were given them, so they are looked at before that.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
static WAS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

// SAFETY: the section holds pointers to C functions, and this one needs nothing of `std`'s.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = note_inheritance;

extern "C" fn note_inheritance() {
    // SAFETY: no pointers. Rust is about to ignore the signal in any case.
    unsafe {
        let was_ignored = libc::signal(libc::SIGPIPE, libc::SIG_IGN) == libc::SIG_IGN;
        SIGPIPE_WAS_IGNORED.store(was_ignored, Relaxed);
        for (was_closed, fd) in WAS_CLOSED.iter().zip(0..) {
            was_closed.store(libc::fcntl(fd, libc::F_GETFD) < 0, Relaxed);
        }
    }
}

pub struct Child {
    pid: libc::pid_t,
    program: String,
    /// Closing this without a write makes the child exit instead of running the command.
    gate: Option<io::PipeWriter>,
    exec_error: io::PipeReader,
    status: Option<u8>,
}

impl Child {
    /// `streams` are the descriptors that become its standard input, output and error.
    pub fn fork(command: &[OsString], streams: [RawFd; 3]) -> io::Result<Child> {
        let words = command.iter().map(|word| CString::new(word.as_bytes()));
        let words: Vec<CString> = words.collect::<std::result::Result<_, _>>()?;
        let argv: Vec<_> =
            words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
        let (gate_reader, gate) = io::pipe()?;
        let (exec_error, error_writer) = io::pipe()?;

        // SAFETY: the child makes only async-signal-safe calls, on descriptors and a null-ended
        // `argv` that were made before the fork, and never returns.
        let pid = unsafe {
            let pid = check(libc::fork())?;
            if pid == 0 {
                libc::close(gate.as_raw_fd());
                for ((from, to), was_closed) in streams.into_iter().zip(0..).zip(&WAS_CLOSED) {
                    if from != to {
                        libc::dup2(from, to);
                    } else if was_closed.load(Relaxed) {
                        libc::close(to);
                    }
                }
                if !SIGPIPE_WAS_IGNORED.load(Relaxed) {
                    libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                }
                if libc::read(gate_reader.as_raw_fd(), [0u8].as_mut_ptr().cast(), 1) == 1 {
                    libc::execvp(argv[0], argv.as_ptr());
                    libc::write(error_writer.as_raw_fd(), libc::__errno_location().cast(), 4);
                }
                libc::_exit(127);
            }
            pid
        };
        let program = command[0].to_string_lossy().into_owned();
        Ok(Child { pid, program, gate: Some(gate), exec_error, status: None })
    }

    pub fn pid(&self) -> u32 {
        self.pid as u32
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    /// Lets it run, and returns once the kernel has accepted the program.
    pub fn release(&mut self) -> Result<()> {
        _ = self.gate.take().map(|mut gate| gate.write_all(b"!"));
        let mut errno = [0; 4];
        if self.exec_error.read_exact(&mut errno).is_err() {
            return Ok(());
        }
        let error = io::Error::from_raw_os_error(i32::from_ne_bytes(errno));
        let program = &self.program;
        let (status, cause) = match error.kind() {
            ErrorKind::NotFound
                if program.contains('/') && std::fs::exists(program).unwrap_or(false) =>
            {
                (
                    126,
                    "its interpreter or dynamic loader is missing; was it built for this system?"
                        .into(),
                )
            }
            ErrorKind::NotFound if program.contains('/') => {
                (127, "no such file; check the path".into())
            }
            ErrorKind::NotFound => (127, "command not found; check PATH, or write ./NAME".into()),
            ErrorKind::PermissionDenied => {
                (126, "permission denied; it must be an executable file (chmod +x)".into())
            }
            _ if error.raw_os_error() == Some(libc::ENOEXEC) => {
                (126, "it is not a program for this machine; check its architecture".into())
            }
            _ => (126, reason(&error)),
        };
        Err(Error { message: format!("cannot run `{program}`: {cause}"), status })
    }

    /// Its status as a shell shows it, if it has ended.
    pub fn status(&mut self) -> Option<u8> {
        let mut status = 0;
        // SAFETY: the call writes one integer.
        let mut has_ended = || unsafe { libc::waitpid(self.pid, &mut status, libc::WNOHANG) } > 0;
        if self.status.is_none() && has_ended() {
            self.status = Some(shell_status(status));
        }
        self.status
    }

    pub fn signal(&mut self, signal: i32) {
        if self.status().is_none() {
            // SAFETY: no pointers. We have not reaped the child, so the pid is still its own.
            unsafe { libc::kill(self.pid, signal) };
        }
    }
}

/// What `waitpid` gave, as a shell shows it.
pub fn shell_status(status: i32) -> u8 {
    match libc::WIFSIGNALED(status) {
        true => 128 + libc::WTERMSIG(status) as u8,
        false => libc::WEXITSTATUS(status) as u8,
    }
}
