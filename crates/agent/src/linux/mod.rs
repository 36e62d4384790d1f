//! Everything that needs a Linux kernel.

mod attach;
mod child;
mod files;
mod jit;
mod kallsyms;
mod machine;
mod perf;
mod procfs;
mod record;
mod signals;
mod sys;

pub use files::HitFile;
pub use record::{Recorded, Wiring, record};
