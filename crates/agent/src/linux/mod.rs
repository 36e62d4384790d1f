//! Everything that needs a Linux kernel.

mod attach;
mod child;
mod doctor;
mod files;
mod jit;
mod kallsyms;
mod machine;
mod perf;
mod procfs;
mod record;
pub mod serve;
mod signals;
mod sys;

pub use doctor::doctor;
pub use files::HitFile;
pub use record::{Recorded, Wiring, record};
