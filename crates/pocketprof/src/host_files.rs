//! The files that readers ask for while they read, and those that archives bring.

use pocketprof_formats::{Host, UnwindFiles};
use pocketprof_profile::Module;
use pocketprof_symbols::{FileFinder, SymbolOptions};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use tempfile::TempDir;

pub struct HostFiles {
    /// The user's, and the folder of unpacked files.
    pub options: SymbolOptions,
    unpacked: Option<TempDir>,
    unpacked_count: usize,
}

impl HostFiles {
    pub fn new(options: SymbolOptions) -> HostFiles {
        HostFiles { options, unpacked: None, unpacked_count: 0 }
    }

    pub fn has_read_archive(&self) -> bool {
        self.unpacked.is_some()
    }
}

impl Host for HostFiles {
    fn unwind_files(&mut self, module: &Module) -> Option<UnwindFiles> {
        let (code, debug_frame) = FileFinder::early(&self.options).unwind_files(module)?;
        Some(UnwindFiles { code: Box::new(code), debug_frame })
    }

    fn add_file(&mut self, name: &OsStr, contents: &mut dyn Read) -> io::Result<()> {
        let root = match &mut self.unpacked {
            Some(root) => root,
            none => {
                let root = none.insert(TempDir::with_prefix("pocketprof-archive-")?);
                self.options.symbols.push(root.path().into());
                root
            }
        };
        let folder = root.path().join(self.unpacked_count.to_string());
        self.unpacked_count += 1;
        fs::create_dir(&folder)?;
        io::copy(contents, &mut File::create_new(folder.join(name))?).map(drop)
    }
}
