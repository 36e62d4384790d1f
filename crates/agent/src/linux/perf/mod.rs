//! Sampling through `perf_event_open`.

mod copy_size;
pub mod delivery;
mod event;
mod probe;
mod ring;
mod sampler;

pub use probe::Features;
pub use sampler::Sampler;
