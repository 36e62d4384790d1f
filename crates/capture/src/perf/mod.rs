//! The records of `perf_event_open(2)`, in either byte order.

mod record;
mod registers;

pub use record::{Format, Inode, Mmap, Record, Sample, UserStack};
pub use registers::register_mask;
pub(crate) use registers::user_registers;

/// The bits of `sample_type` that [`Format`] understands.
pub mod sample_type {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
}

pub const HEADER_BYTES: usize = 8;

/// The pid of the kernel's own mappings, which every process shares.
pub const KERNEL_PID: u32 = u32::MAX;
