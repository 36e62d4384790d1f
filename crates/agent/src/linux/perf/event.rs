//! One perf event: its attributes and its descriptor. No crate has these for ARM32 or MIPS.

use crate::linux::sys::check;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

/// `perf_event_attr` as of Linux 4.1. Older kernels accept it while the fields they lack are zero.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    pub source: u32,
    pub size: u32,
    pub config: u64,
    pub period_or_frequency: u64,
    pub sample_type: u64,
    pub read_format: u64,
    /// Made of [`flag`].
    pub flags: u64,
    pub wakeup_bytes: u32,
    pub breakpoint_type: u32,
    pub unused: [u64; 3],
    pub register_mask: u64,
    pub stack_bytes: u32,
    pub clock: i32,
}

const _: () = assert!(size_of::<Attributes>() == 96);

pub mod flag {
    /// They are C bit-fields, which run from the other end on big-endian machines.
    const fn bit(index: u32) -> u64 {
        1 << if cfg!(target_endian = "big") { 63 - index } else { index }
    }

    pub const DISABLED: u64 = bit(0);
    pub const INHERIT: u64 = bit(1);
    pub const EXCLUDE_KERNEL: u64 = bit(5);
    pub const EXCLUDE_HYPERVISOR: u64 = bit(6);
    pub const MMAP: u64 = bit(8);
    pub const COMM: u64 = bit(9);
    pub const FREQUENCY: u64 = bit(10);
    pub const ENABLE_ON_EXEC: u64 = bit(12);
    pub const TASK: u64 = bit(13);
    pub const WATERMARK: u64 = bit(14);
    pub const SAMPLE_ID_ALL: u64 = bit(18);
    pub const EXCLUDE_USER_CHAIN: u64 = bit(22);
    pub const MMAP2: u64 = bit(23);
    pub const COMM_EXEC: u64 = bit(24);
    pub const USE_CLOCK: u64 = bit(25);
}

pub const READ_LOST: u64 = 1 << 4;

const ENABLE: u32 = 0;
const DISABLE: u32 = 1;
const SET_OUTPUT: u32 = 5;

pub struct Event(File);

impl Event {
    /// Thread 0 is the caller.
    pub fn open(attributes: &Attributes, tid: u32, cpu: i32) -> io::Result<Event> {
        let mut attributes = Attributes { size: size_of::<Attributes>() as u32, ..*attributes };
        let (tid, cpu) = (tid as libc::c_long, cpu as libc::c_long);
        let (no_group, no_flags): (libc::c_long, libc::c_long) = (-1, 0);
        // SAFETY: the kernel reads `size` bytes of the attributes and may write `size` back. The
        // descriptor that it returns is ours alone.
        let file = unsafe {
            let fd = libc::syscall(
                libc::SYS_perf_event_open,
                &mut attributes,
                tid,
                cpu,
                no_group,
                no_flags,
            );
            File::from_raw_fd(check(fd)? as RawFd)
        };
        Ok(Event(file))
    }

    /// Also reaches the copies that threads and children inherited.
    pub fn set_enabled(&self, is_enabled: bool) {
        _ = self.control(if is_enabled { ENABLE } else { DISABLE }, 0);
    }

    pub fn write_to(&self, ring: RawFd) -> io::Result<()> {
        self.control(SET_OUTPUT, ring)
    }

    /// Its count, and the samples that found no room if it was opened with [`READ_LOST`].
    pub fn totals(&self) -> [u64; 2] {
        let mut totals = [[0; 8]; 2];
        _ = (&self.0).read(totals.as_flattened_mut());
        totals.map(u64::from_ne_bytes)
    }

    fn control(&self, number: u32, argument: libc::c_int) -> io::Result<()> {
        let request = libc::_IO(b'$'.into(), number);
        // SAFETY: these requests take a plain integer.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request, argument as libc::c_long) })
            .map(drop)
    }
}

impl AsRawFd for Event {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
