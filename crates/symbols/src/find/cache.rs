//! Copies of files that the host would otherwise lack: `files/IDENTITY/NAME` in the user's cache.

use super::debuginfod::Artifact;
use super::verdict::{DebugLink, check_identity};
use super::{file_name, host_path};
use crate::elf_file::ElfFile;
use pocketprof_profile::Module;
use std::env;
use std::fs::DirBuilder;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct FileCache {
    files: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    #[error("the recording does not identify the file, so no copy of it can be checked")]
    NoIdentity,
    #[error("the copy {0}")]
    Mismatch(String),
    #[error("cannot copy it into {}: {error}; POCKETPROF_CACHE names another folder", folder.display())]
    Io { folder: PathBuf, error: io::Error },
}

impl FileCache {
    /// `$POCKETPROF_CACHE`, or `pocketprof` in the user's cache folder; `None` if there is no home.
    pub fn open_default() -> Option<FileCache> {
        let chosen = env::var_os("POCKETPROF_CACHE").filter(|folder| !folder.is_empty());
        let folder =
            chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("pocketprof")));
        folder.map(FileCache::at)
    }

    /// Nothing is created until a file is stored.
    pub fn at(folder: PathBuf) -> FileCache {
        FileCache { files: folder.join("files") }
    }

    /// The stored copy of the module's file, if it is there and intact enough to match.
    pub fn find(&self, module: &Module) -> Option<PathBuf> {
        let path = self.place(module, Artifact::Executable)?;
        check_identity(&module.identity, &ElfFile::open(&path).ok()?).ok().map(|()| path)
    }

    /// Stores `contents` if they are the module's file. Readers see all of it or nothing.
    pub fn store(&self, module: &Module, contents: impl Read) -> Result<PathBuf, CacheError> {
        self.store_as(module, Artifact::Executable, contents)
    }

    /// The same for its debug file. With no build ID, that needs the module's file stored first,
    /// whose debug link has its checksum.
    pub fn store_debug(&self, module: &Module, contents: impl Read) -> Result<PathBuf, CacheError> {
        self.store_as(module, Artifact::DebugInfo, contents)
    }

    pub(super) fn store_as(
        &self,
        module: &Module,
        artifact: Artifact,
        mut contents: impl Read,
    ) -> Result<PathBuf, CacheError> {
        let path = self.place(module, artifact).ok_or(CacheError::NoIdentity)?;
        let failed = |error| CacheError::Io { folder: self.files.clone(), error };

        create_private_folder(&self.files).map_err(failed)?;
        // Temporary files are readable by their owner only.
        let mut copy = tempfile::NamedTempFile::new_in(&self.files).map_err(failed)?;
        io::copy(&mut contents, copy.as_file_mut()).map_err(failed)?;
        self.check_copy(module, artifact, copy.path()).map_err(CacheError::Mismatch)?;

        create_private_folder(path.parent().unwrap_or(&self.files)).map_err(failed)?;
        copy.into_temp_path().persist(&path).map_err(|refusal| failed(refusal.error))?;
        Ok(path)
    }

    pub(super) fn place(&self, module: &Module, artifact: Artifact) -> Option<PathBuf> {
        let identity = Some(module.identity.to_string()).filter(|text| !text.is_empty())?;
        // `file_name` has none for `..`, and drops what Windows would take for folders.
        let name = host_path(file_name(&module.path));
        let path = self.files.join(identity).join(name.file_name().unwrap_or("file".as_ref()));
        Some(match artifact {
            Artifact::Executable => path,
            Artifact::DebugInfo => path.with_added_extension("debug"),
        })
    }

    fn check_copy(&self, module: &Module, artifact: Artifact, path: &Path) -> Result<(), String> {
        let file = ElfFile::open(path).map_err(|error| format!("is {error}"))?;
        let link = match artifact {
            Artifact::Executable => None,
            Artifact::DebugInfo => {
                self.find(module).and_then(|code| DebugLink::of(&ElfFile::open(&code).ok()?))
            }
        };
        match link {
            Some(link) => link.check(&module.identity, &file)?,
            None => check_identity(&module.identity, &file)?,
        }
        // The build ID is in the first page, so it survives a broken transfer.
        if file.is_cut_short { Err("is cut short".to_owned()) } else { Ok(()) }
    }
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
