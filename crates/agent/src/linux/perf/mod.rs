//! Sampling through `perf_event_open`.

mod copy_size;
mod event;
mod probe;
mod ring;
mod sampler;

pub use sampler::Sampler;
