//! Scores unwinding from machine code against outside witnesses. `docs/accuracy.md` has the method
//! and the figures.

pub mod corpus;
mod isa;
mod listing;
pub mod live;
mod qemu;
pub mod rules;
pub mod stepping;
mod stripped;
mod tally;

use std::fmt;

pub use isa::{Compiler, Isa};
pub use stripped::{Stripped, Tables};
pub use tally::{Tally, Verdict, percent};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Set {
    /// Its failures guide changes to the unwinder.
    Tuning,
    /// Only its totals are looked at, so they say how the unwinder does on new code.
    HeldOut,
}

impl fmt::Display for Set {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(if *self == Set::Tuning { "tuning" } else { "held-out" })
    }
}
