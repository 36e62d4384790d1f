//! Turns what a [`Sink`] is told into the bytes of a recording. The caller does the I/O.

use crate::samples::SampleEncoder;
use crate::wire::{Wire, put_bytes};
use crate::{
    Ending, Location, LocationId, Losses, Mapped, Module, ModuleId, Process, ProcessId, Sample,
    Setup, Sink, StackCopy, Symbol, Thread, ThreadId, chunk, definitions,
};
use alloc::vec::Vec;

/// LZ4 looks back this far, so larger chunks would only put more at risk.
const FULL_CHUNK_BYTES: usize = 64 << 10;

pub struct Writer {
    output: Vec<u8>,
    definitions: Vec<u8>,
    samples: SampleEncoder,
    sequence: u64,
    epoch: u64,
    epoch_bytes: u64,
}

impl Default for Writer {
    fn default() -> Writer {
        let mut output = Vec::new();
        chunk::put_file_header(&mut output);
        Writer {
            output,
            definitions: Vec::new(),
            samples: SampleEncoder::default(),
            sequence: 0,
            epoch: 0,
            epoch_bytes: 0,
        }
    }
}

impl Writer {
    /// Ends the current chunk, which makes all that was told so far readable from [`Self::output`].
    pub fn seal(&mut self) {
        let pending_bytes = self.pending_bytes();
        if pending_bytes == 0 {
            return;
        }
        let mut chunk = Vec::with_capacity(pending_bytes + 64);
        (self.sequence, self.epoch).put(&mut chunk);
        put_bytes(&self.definitions, &mut chunk);
        self.definitions.clear();
        self.samples.drain(&mut chunk);
        let before = self.output.len();
        chunk::put_frame(&chunk, &mut self.output);
        self.epoch_bytes += (self.output.len() - before) as u64;
        self.sequence += 1;
    }

    /// The sealed bytes. The caller removes those that it has written.
    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    /// What has been sealed in this epoch.
    pub fn epoch_bytes(&self) -> u64 {
        self.epoch_bytes
    }

    /// Seals the last chunk and returns the bytes not yet removed.
    pub fn finish(mut self) -> Vec<u8> {
        self.seal();
        self.output
    }

    fn pending_bytes(&self) -> usize {
        self.definitions.len() + self.samples.pending_bytes()
    }

    fn seal_if_full(&mut self) {
        if self.pending_bytes() >= FULL_CHUNK_BYTES {
            self.seal();
        }
    }

    fn define(&mut self, tag: u8, id: u32, value: &impl Wire) {
        definitions::put(tag, id, value, &mut self.definitions);
        self.seal_if_full();
    }
}

impl Sink for Writer {
    fn setup(&mut self, setup: &Setup) {
        self.define(definitions::SETUP, 0, setup);
    }

    fn epoch(&mut self) {
        self.seal();
        self.samples = SampleEncoder::default();
        self.epoch += 1;
        self.epoch_bytes = 0;
    }

    fn module(&mut self, id: ModuleId, module: &Module) {
        self.define(definitions::MODULE, id.0, module);
    }

    fn symbol(&mut self, module: ModuleId, symbol: &Symbol) {
        self.define(definitions::SYMBOL, module.0, symbol);
    }

    fn location(&mut self, location: &Location) {
        self.samples.location(location);
    }

    fn process(&mut self, id: ProcessId, process: &Process) {
        self.define(definitions::PROCESS, id.0, process);
    }

    fn thread(&mut self, id: ThreadId, thread: &Thread) {
        self.define(definitions::THREAD, id.0, thread);
    }

    fn sample(&mut self, sample: &Sample, callees: &[LocationId]) {
        self.samples.sample(sample, callees);
        self.seal_if_full();
    }

    fn mappings(&mut self, process: ProcessId, mappings: &[Mapped]) {
        self.define(definitions::MAPPINGS, process.0, &mappings.to_vec());
    }

    fn stack_copy(&mut self, process: ProcessId, copy: &StackCopy) {
        self.define(definitions::STACK_COPY, process.0, copy);
    }

    fn losses(&mut self, losses: &Losses) {
        self.define(definitions::LOSSES, 0, losses);
    }

    fn ending(&mut self, ending: &Ending) {
        self.define(definitions::ENDING, 0, ending);
    }
}
