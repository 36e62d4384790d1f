//! Small system calls that `std` lacks, behind safe functions.

pub use crate::text::reason;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;

pub fn check<T: PartialOrd + Default>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut time = MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the call writes one `timespec`, for which all zeros are valid too.
    let time = unsafe {
        libc::clock_gettime(clock, time.as_mut_ptr());
        time.assume_init()
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn now_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC)
}

pub fn config(name: libc::c_int) -> u64 {
    // SAFETY: `sysconf` takes no pointers.
    unsafe { libc::sysconf(name) }.max(1) as u64
}

pub fn page_size() -> usize {
    config(libc::_SC_PAGESIZE) as usize
}

/// Sleeps until one of `fds` can be read, a signal arrives or the time is up.
pub fn wait_readable(fds: &[RawFd], timeout_ns: u64) {
    let mut fds: Vec<_> =
        fds.iter().map(|&fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
    poll(&mut fds, timeout_ns);
}

pub fn poll(fds: &mut [libc::pollfd], timeout_ns: u64) {
    let timeout_ms = timeout_ns.div_ceil(1_000_000).min(i32::MAX as u64) as i32;
    // SAFETY: the pointer and the length describe `fds`.
    unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as _, timeout_ms) };
}

/// Lets this process open as many files, and lock as much memory, as its hard limits allow, and
/// run as soon as it wakes. Call it after starting the command, which must not inherit any of it.
pub fn take_headroom() {
    for resource in [libc::RLIMIT_NOFILE, libc::RLIMIT_MEMLOCK] {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both calls get a pointer to a valid `rlimit`.
        unsafe {
            if libc::getrlimit(resource, &mut limit) == 0 {
                limit.rlim_cur = limit.rlim_max;
                libc::setrlimit(resource, &limit);
            }
        }
    }
    // SAFETY: no pointers. It fails without privilege, which only makes losses likelier.
    unsafe { libc::setpriority(libc::PRIO_PROCESS as _, 0, -20) };
}

/// Whether [`take_headroom`] could raise our priority.
pub fn has_priority() -> bool {
    // SAFETY: no pointers.
    unsafe { libc::getpriority(libc::PRIO_PROCESS as _, 0) < 0 }
}
