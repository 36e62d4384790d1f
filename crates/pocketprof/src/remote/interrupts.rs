//! Ctrl-C and its kin. They are meant for the device, so they must end neither us nor the link.

use pocketprof_agent::Error;
use pocketprof_agent::link::Signal;
use signal_hook::consts;
use std::io;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::SeqCst};

static COUNT: AtomicU32 = AtomicU32::new(0);
static LATEST: AtomicU8 = AtomicU8::new(0);

pub fn catch() -> io::Result<()> {
    let meanings = [
        (consts::SIGINT, Signal::Interrupt),
        (consts::SIGTERM, Signal::Terminate),
        #[cfg(unix)]
        (consts::SIGQUIT, Signal::Quit),
    ];
    for (signal, meaning) in meanings {
        let note = move || {
            LATEST.store(meaning as u8, SeqCst);
            COUNT.fetch_add(1, SeqCst);
        };
        // SAFETY: the handler only writes atomics.
        unsafe { signal_hook::low_level::register(signal, note)? };
    }
    Ok(())
}

/// How many have come so far.
pub fn count() -> u32 {
    COUNT.load(SeqCst)
}

/// The latest, as a [`Signal`].
pub fn latest() -> u8 {
    LATEST.load(SeqCst)
}

/// With the status of a program that the latest signal ended.
pub fn error() -> Error {
    let number = if latest() == Signal::Terminate as u8 { consts::SIGTERM } else { consts::SIGINT };
    Error { message: "interrupted".into(), status: 128 + number as u8 }
}

/// Keeps the terminal's keys from a program that never reads the terminal.
pub fn detach(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    // A Windows program still has the console in a group of its own.
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(command, 0x200);
}

/// Keeps them from one that may ask for a password, and so must stay in the foreground.
#[cfg(unix)]
pub fn deafen(command: &mut Command) {
    // OpenSSH leaves an ignored signal ignored. Dropbear's client does not, but leaves it blocked.
    let shut_out = || {
        // SAFETY: all zeros are a valid set, and the calls are async-signal-safe.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigemptyset(&mut set);
            for signal in [libc::SIGINT, libc::SIGQUIT] {
                libc::signal(signal, libc::SIG_IGN);
                libc::sigaddset(&mut set, signal);
            }
            libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
        }
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, shut_out) };
}

#[cfg(not(unix))]
pub use detach as deafen;

/// Asks a child to end, so that an ssh at a password prompt turns the terminal's echo back on.
pub fn terminate(child: &mut Child) {
    #[cfg(unix)]
    if let Ok(None) = child.try_wait() {
        // SAFETY: no pointers. The child has not been reaped, so the pid is still its own.
        unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
    }
    #[cfg(not(unix))]
    let _ = child.kill();
}

/// Makes a background job's read of the terminal fail, instead of stopping the job.
pub fn never_stop_for_input() {
    #[cfg(unix)]
    // SAFETY: no pointers.
    unsafe {
        libc::signal(libc::SIGTTIN, libc::SIG_IGN)
    };
}
