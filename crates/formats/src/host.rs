//! What a reader needs from the machine that it reads on.

use pocketprof_elf::Source;
use pocketprof_profile::Module;
use std::io::{self, Read};

pub struct UnwindFiles {
    /// The very build that ran, stripped or not.
    pub code: Box<dyn Source>,
    pub debug_frame: Option<Vec<u8>>,
}

pub trait Host {
    fn unwind_files(&mut self, module: &Module) -> Option<UnwindFiles>;

    /// Takes a program, library or debug file from an archive. `name` has no folder in it.
    fn add_file(&mut self, name: &std::ffi::OsStr, contents: &mut dyn Read) -> io::Result<()>;
}

pub(crate) struct NoFiles;

impl Host for NoFiles {
    fn unwind_files(&mut self, _: &Module) -> Option<UnwindFiles> {
        None
    }

    fn add_file(&mut self, _: &std::ffi::OsStr, _: &mut dyn Read) -> io::Result<()> {
        Ok(())
    }
}
