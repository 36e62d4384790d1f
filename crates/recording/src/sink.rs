//! The order and meaning of what a recording says.

use crate::{
    Ending, Location, LocationId, Losses, Mapped, Module, ModuleId, Process, ProcessId, Sample,
    Setup, StackCopy, StackId, Symbol, Thread, ThreadId,
};

/// Takes a recording piece by piece. Everything is defined before it is used.
///
/// Module, process and thread ids hold for the whole recording, and a later definition replaces an
/// earlier one. Locations and stacks are numbered in order of definition, anew in each epoch.
pub trait Sink {
    fn setup(&mut self, setup: &Setup);

    /// Forgets all locations and stacks. The first epoch needs no call.
    fn epoch(&mut self);

    /// Says that the definitions before these ids were lost.
    fn skip_to(&mut self, _location: LocationId, _stack: StackId) {}

    fn module(&mut self, id: ModuleId, module: &Module);

    fn symbol(&mut self, module: ModuleId, symbol: &Symbol);

    fn location(&mut self, location: &Location);

    fn process(&mut self, id: ProcessId, process: &Process);

    fn thread(&mut self, id: ThreadId, thread: &Thread);

    /// The sample's stack is `sample.stack` followed by `callees`, outermost first. Each of those
    /// defines a stack.
    fn sample(&mut self, sample: &Sample, callees: &[LocationId]);

    /// The mappings, sorted, that hold for the process's stack copies from here on in this epoch.
    fn mappings(&mut self, _process: ProcessId, _mappings: &[Mapped]) {}

    /// It comes before its sample, but other copies may come between.
    fn stack_copy(&mut self, _process: ProcessId, _copy: &StackCopy) {}

    /// Totals since the start.
    fn losses(&mut self, losses: &Losses);

    fn ending(&mut self, ending: &Ending);
}
