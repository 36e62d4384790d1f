//! The recorder. `pocketprof-agent` is this alone; `pocketprof record` calls the same code.
//!
//! Options build on every host, because a host of any kind passes them to a device.

mod error;
mod events;
pub mod link;
#[cfg(target_os = "linux")]
mod linux;
pub mod options;
pub mod output;
pub mod status;
pub mod text;

pub use error::{Error, Result};
#[cfg(target_os = "linux")]
pub use linux::{HitFile, Recorded, Wiring, doctor, record, serve};
