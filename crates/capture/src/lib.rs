//! The one path from the kernel's records to a recording's samples.
//!
//! [`Capture`] follows processes and their mappings, unwinds each sample against the mappings of
//! its own moment, interns the stack and tells a [`Sink`](pocketprof_recording::Sink). Files come
//! from a [`System`], so a host can replay any machine's records.
#![no_std]

extern crate alloc;

mod blocks;
mod capture;
pub mod convert;
mod locations;
mod modules;
pub mod perf;
mod space;
mod stacks;
mod system;
mod tasks;

pub use capture::{Capture, Walked};
pub use system::{MappedFile, System};

type HashMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
