//! The one model between all readers and all views, and the queries on it. No I/O.

mod model;
mod names;
mod samples;
mod stacks;

pub use model::Profile;
pub use names::*;
pub use pocketprof_recording::{
    Ending, Event, Life, Location, LocationId, Losses, Module, ModuleId, ModuleKind, Process,
    ProcessId, Sample, Setup, StackEnd, StackId, Symbol, Thread, ThreadId,
};
pub use samples::Samples;
pub use stacks::{StackNode, Stacks};
