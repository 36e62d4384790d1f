//! A profile: interned tables, and samples that point into them.

use crate::{
    Ending, Location, Losses, Module, ModuleId, Process, Samples, Setup, StackNode, Stacks, Symbol,
    Thread,
};
use std::{borrow::Cow, collections::BTreeMap};

/// What stands in for a name that the profile does not hold.
pub const UNKNOWN: &str = "[unknown]";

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

impl Profile {
    /// Wall time from the start of sampling to its end, or to the last sample of a cut recording.
    pub fn duration_ns(&self) -> u64 {
        let end_ns = self.ending.as_ref().map_or(0, |ending| ending.end_ns);
        end_ns.max(self.samples.latest_ns()).saturating_sub(self.setup.start_ns)
    }

    /// Whether the frame has a caller that only a frame pointer vouches for.
    #[inline]
    pub fn caller_is_guess(&self, node: StackNode) -> bool {
        node.caller.as_root().is_none() && self.locations[node.location.index()].caller_is_guess
    }

    /// The module's path as it was recorded.
    pub fn library_path(&self, module: ModuleId) -> Cow<'_, str> {
        match &self.modules[module.index()].path[..] {
            [] => UNKNOWN.into(),
            path => String::from_utf8_lossy(path),
        }
    }

    /// The module's path without its folders.
    pub fn library_name(&self, module: ModuleId) -> String {
        let path = self.library_path(module);
        let is_label = path.starts_with('[');
        path.rsplit('/').next().filter(|name| !is_label && !name.is_empty()).unwrap_or(&path).into()
    }
}
