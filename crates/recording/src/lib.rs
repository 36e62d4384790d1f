//! The recording: what it holds, how it is written and how it is read.
//!
//! `docs/format.md` gives the layout. Capture and [`Reader`] both describe samples to a [`Sink`];
//! [`Writer`] is the sink that turns them into bytes.
#![no_std]

extern crate alloc;

mod chunk;
mod definitions;
mod interner;
mod items;
pub mod perf_map;
mod reader;
mod samples;
mod sink;
pub mod wire;
mod writer;

pub use chunk::is_recording;
pub use interner::StackInterner;
pub use items::*;
pub use reader::{Damage, ReadError, Reader};
pub use sink::Sink;
pub use writer::Writer;
