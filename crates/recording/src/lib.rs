//! The recording: what it holds, how it is written and how it is read.
#![no_std]

extern crate alloc;

mod items;

pub use items::*;
