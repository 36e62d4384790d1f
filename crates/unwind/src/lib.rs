//! Finds callers.
//!
//! [`Image::frame_at`] compiles whatever a file says about one address to a [`Rule`], which is slow
//! and done once. [`walk`] applies rules to registers and a copy of the stack, which is fast and
//! done for every sample. Neither does I/O of its own, and the machine is data.
#![no_std]

extern crate alloc;

mod analysis;
mod cfi;
mod code;
mod decode;
mod exidx;
mod frame_pointer;
mod frame_record;
mod image;
mod registers;
mod rule;
mod signal;
mod walk;

pub use image::{FrameInfo, Image, Scratch};
pub use registers::{Abi, Registers};
pub use rule::{Cfa, Rule, Saved, Step};
pub use walk::{Call, Frames, Pc, Stack, WalkEnd, walk};
