//! A profile: interned tables, and samples that point into them.

use crate::{
    Ending, Location, Losses, Module, ModuleId, Process, Samples, Setup, Stacks, Symbol, Thread,
};
use std::collections::BTreeMap;

/// Every id in a profile is a valid index into its table; readers see to that.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The name of the file format that it was read from.
    pub format: String,
    pub setup: Setup,
    pub ending: Option<Ending>,
    pub modules: Vec<Module>,
    /// The names that the file itself holds, sorted by start.
    pub symbols: BTreeMap<ModuleId, Vec<Symbol>>,
    pub locations: Vec<Location>,
    pub stacks: Stacks,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub samples: Samples,
    pub losses: Losses,
    /// Sentences on what was wrong with the file: cut short, or damaged.
    pub warnings: Vec<String>,
}
