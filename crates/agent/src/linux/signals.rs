//! Turns requests to stop, and the command's exit, into something that `poll` wakes for.

use std::io::{self, Read};
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

static WAKE_FD: AtomicI32 = AtomicI32::new(-1);
static ARRIVED: AtomicU32 = AtomicU32::new(0);
/// Zero, or a signal's number, plus [`FROM_PROCESS`].
static PENDING: AtomicU32 = AtomicU32::new(0);
/// A process whose SIGINT and SIGQUIT go to our whole group, as a terminal's do.
pub static TERMINAL_PID: AtomicI32 = AtomicI32::new(-1);
const FROM_PROCESS: u32 = 1 << 8;

#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub signal: i32,
    /// A terminal signals the command too; `kill` may have signalled us alone.
    pub from_process: bool,
}

pub struct Signals {
    wake: io::PipeReader,
}

impl Signals {
    /// Call it after starting the command, which must inherit the user's dispositions.
    pub fn install() -> io::Result<Signals> {
        let (wake, writer) = io::pipe()?;
        for fd in [wake.as_raw_fd(), writer.as_raw_fd()] {
            // SAFETY: no pointers, and the descriptor is open.
            unsafe { libc::fcntl(fd, libc::F_SETFL, libc::O_NONBLOCK) };
        }
        WAKE_FD.store(writer.into_raw_fd(), Relaxed);
        // SAFETY: all zeros are a valid `sigaction`, and the handler is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = (libc::SA_SIGINFO | libc::SA_RESTART) as _;
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGQUIT, libc::SIGCHLD] {
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
            // `nohup` asks us to outlive the terminal.
            if libc::signal(libc::SIGHUP, libc::SIG_IGN) != libc::SIG_IGN {
                libc::sigaction(libc::SIGHUP, &action, std::ptr::null_mut());
            }
            // A file size limit must fail the write, like a full disk, and not end us.
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
        Ok(Signals { wake })
    }

    pub fn fd(&self) -> RawFd {
        self.wake.as_raw_fd()
    }

    /// Whether any signal has come since [`Self::take`]. It makes no system call.
    pub fn arrived(&self) -> bool {
        ARRIVED.load(Relaxed) != 0
    }

    pub fn take(&mut self) -> Option<Stop> {
        ARRIVED.store(0, Relaxed);
        while self.wake.read(&mut [0; 64]).is_ok_and(|count| count == 64) {}
        let pending = PENDING.swap(0, Relaxed);
        let signal = (pending % FROM_PROCESS) as i32;
        (pending != 0).then_some(Stop { signal, from_process: pending >= FROM_PROCESS })
    }
}

extern "C" fn on_signal(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`, `errno` is this thread's own, and the write reads
    // one byte of a static string.
    unsafe {
        if signal != libc::SIGCHLD {
            let is_key = signal != libc::SIGTERM && (*info).si_pid() == TERMINAL_PID.load(Relaxed);
            let from_process = if (*info).si_code <= 0 && !is_key { FROM_PROCESS } else { 0 };
            PENDING.store(signal as u32 + from_process, Relaxed);
        }
        let errno = *libc::__errno_location();
        libc::write(WAKE_FD.load(Relaxed), c"!".as_ptr().cast(), 1);
        *libc::__errno_location() = errno;
    }
    ARRIVED.store(1, Relaxed);
}
