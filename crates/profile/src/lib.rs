//! The one model between all readers and all views, and the queries on it. No I/O.
//!
//! A [`Selection`] makes one pass over the samples and sums them by stack. Every other query
//! ([`Selection::rows`], [`Tree`], [`Selection::calls`], [`Selection::quality`]) walks those
//! stacks, without recursion, so its cost depends on neither the samples' number nor their depth.

mod calls;
mod census;
mod column;
mod filter;
mod keys;
mod merge;
mod model;
mod names;
mod order;
mod outline;
mod quality;
mod rows;
mod sampled;
mod samples;
mod selection;
mod stacks;
mod tally;
mod tree;
mod weight;

pub use calls::Calls;
pub use census::Census;
pub use filter::{Criterion, Filter, FilterError, matching_functions};
pub use keys::{Key, Value};
pub use model::{Profile, UNKNOWN};
pub use names::*;
pub use outline::{Entry, Hidden, Outline};
pub use pocketprof_recording::{
    Ending, Event, Life, Location, LocationId, Losses, Module, ModuleId, ModuleKind, Process,
    ProcessId, Sample, Setup, StackEnd, StackId, Symbol, Thread, ThreadId,
};
pub use quality::{End, Quality, Unnamed};
pub use rows::{Rank, Row};
pub use sampled::Sampled;
pub use samples::Samples;
pub use selection::{Group, Selection};
pub use stacks::{StackNode, Stacks};
pub use tree::{Branch, Direction, Label, Node, Tree};
pub use weight::Weight;
