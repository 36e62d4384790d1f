//! Machines, addresses and ELF headers: what the device and the host must agree on.
#![no_std]

extern crate alloc;

mod address;
mod headers;
mod identity;
mod machine;
mod source;

pub use address::{ElfAddr, FileOffset, Layout, RuntimeAddr, Segment};
pub use headers::{Headers, Span};
pub use identity::{CodeHash, Identity};
pub use machine::{Arch, Endian, Machine};
pub use source::Source;
