//! What capture needs from the machine that it runs on.

use crate::perf::Mmap;
use alloc::{rc::Rc, vec::Vec};
use pocketprof_elf::{FileOffset, Source};
use pocketprof_recording::{Module, ModuleId};

pub struct MappedFile {
    pub source: Rc<dyn Source>,
    /// Differs between files that had the same path, and between versions of one file.
    pub version: [u64; 4],
    /// See [`Module::outer_path`].
    pub outer_path: Vec<u8>,
}

pub trait System {
    /// The bytes behind a mapping of a file or of the kernel's own code, such as `[vdso]`. It must
    /// be the very file that was mapped, or `None`.
    fn open(&mut self, mapping: &Mmap) -> Option<MappedFile>;

    /// A sample of process `pid` is the first in this epoch to hit the module.
    fn module_hit(&mut self, _id: ModuleId, _module: &Module, _pid: u32, _file: Option<[u64; 4]>) {}

    /// Follows [`Self::module_hit`] for generated code that a child has from process `origin_pid`.
    fn code_is_inherited(&mut self, _module: ModuleId, _origin_pid: u32) {}

    /// A sample is the first in this epoch to hit an instruction that no file can name.
    fn needs_symbol(&mut self, _module: ModuleId, _offset: FileOffset) {}
}
