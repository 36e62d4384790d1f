//! Names for a profile's locations: a separate layer, so that better symbols can be applied later.

use crate::{LocationId, ModuleId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceFileId(pub u32);

/// Unique by module and name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub module: ModuleId,
    /// Demangled; or, with no symbol, made from the library and an address (`libz.so+0x4a10`).
    pub name: String,
    pub has_symbol: bool,
}

/// One source-level call at a location.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: FunctionId,
    pub file: Option<SourceFileId>,
    /// Zero if unknown.
    pub line: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Names {
    pub functions: Vec<Function>,
    pub source_files: Vec<String>,
    /// Indexed by [`ModuleId`].
    pub modules: Vec<ModuleNames>,
    frames: Vec<Frame>,
    /// Where each location's frames end.
    ends: Vec<u32>,
}

/// Where a module's names came from, or why they are missing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModuleNames {
    /// The files that were used.
    pub sources: Vec<String>,
    /// Why some of its code has no symbol, and the remedy, as one phrase.
    pub problem: Option<String>,
    /// Files that looked right and were refused, each with the reason.
    pub refused: Vec<String>,
}

impl Names {
    /// Names the next location; locations are named in the order of their ids.
    pub fn push_location(&mut self, frames: impl IntoIterator<Item = Frame>) {
        self.frames.extend(frames);
        self.ends.push(self.frames.len() as u32);
    }

    /// Points every frame to `new_ids[its function]`.
    pub fn renumber_functions(&mut self, new_ids: &[FunctionId]) {
        for frame in &mut self.frames {
            frame.function = new_ids[frame.function.0 as usize];
        }
    }

    /// Never empty. Inlined calls come first, innermost first; the last is the real function.
    #[inline]
    pub fn frames(&self, location: LocationId) -> &[Frame] {
        let start = location.index().checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.frames[start as usize..self.ends[location.index()] as usize]
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }
}
