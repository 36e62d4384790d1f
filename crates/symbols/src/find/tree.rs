//! A folder that the user named: a copy of the device's tree, or any heap of symbol files.

use crate::elf_file::{ElfFile, open_regular};
use rustc_hash::FxHashMap;
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Component, Path, PathBuf, is_separator};
use std::sync::OnceLock;
use walkdir::{DirEntry, WalkDir};

/// Linux's own limit.
const MAX_LINKS: usize = 40;

/// Most of a build tree, and never a program.
const SKIPPED_EXTENSIONS: [&str; 14] =
    ["a", "c", "cc", "cmd", "cpp", "d", "h", "hpp", "ko", "o", "py", "pyc", "rlib", "rs"];

pub struct Tree {
    root: PathBuf,
    is_sysroot: bool,
    names: OnceLock<FxHashMap<OsString, Vec<PathBuf>>>,
    traits: OnceLock<FxHashMap<Trait, Vec<PathBuf>>>,
}

/// What an ELF file can be looked up by, whatever it is called.
#[derive(PartialEq, Eq, Hash)]
pub enum Trait {
    BuildId(Vec<u8>),
    /// For files with no build ID: the size of `.text`, or of an executable segment.
    CodeSize(u64),
}

impl Trait {
    fn all_of(file: ElfFile) -> Vec<Trait> {
        let segments = file.code.iter().map(|code| code.end - code.start);
        let sizes = segments.chain(file.headers.text.map(|text| text.size));
        match file.headers.build_id {
            Some(id) => vec![Trait::BuildId(id)],
            None => sizes.map(Trait::CodeSize).collect(),
        }
    }
}

/// A path from a recording or a debug file, as this host spells paths.
pub fn host_path(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// The reverse of [`host_path`].
pub fn device_spelling(path: PathBuf) -> Vec<u8> {
    let bytes = path.into_os_string().into_encoded_bytes().into_iter();
    bytes.map(|byte| if is_separator(byte.into()) { b'/' } else { byte }).collect()
}

/// The last part of a device's path.
pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

impl Tree {
    pub fn folder(root: &Path) -> Tree {
        let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        Tree { root, is_sysroot: false, names: OnceLock::new(), traits: OnceLock::new() }
    }

    pub fn sysroot(root: &Path) -> Tree {
        Tree { is_sysroot: true, ..Tree::folder(root) }
    }

    /// What the device would call `path`, if that lies in this sysroot.
    pub fn device_path<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.root).ok().filter(|_| self.is_sysroot)
    }

    /// Follows `path` as a process would whose root is this tree: neither `..` nor an absolute link
    /// leads out of it. `None` if nothing is there.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let mut reached = self.root.clone();
        let mut rest = path.to_owned();
        let mut links = 0;
        loop {
            let mut steps = rest.components();
            let mut link = PathBuf::new();
            match steps.next() {
                None => return Some(reached),
                Some(Component::RootDir | Component::Prefix(_)) => reached.clone_from(&self.root),
                Some(Component::ParentDir) if reached != self.root => drop(reached.pop()),
                Some(Component::ParentDir | Component::CurDir) => {}
                Some(Component::Normal(name)) => {
                    reached.push(name);
                    // On Windows, pushing `c:x` replaces the whole path.
                    if !reached.starts_with(&self.root) || links > MAX_LINKS {
                        return None;
                    }
                    if reached.symlink_metadata().ok()?.is_symlink() {
                        link = reached.read_link().ok()?;
                        links += 1;
                        reached.pop();
                    }
                }
            }
            rest = link.join(steps.as_path());
        }
    }

    /// The files of this name at any depth. The first call walks the tree.
    pub fn by_name(&self, name: &OsStr) -> &[PathBuf] {
        self.names().get(name).map_or(&[], Vec::as_slice)
    }

    /// The ELF files with this trait. The first call opens every file.
    pub fn by_trait(&self, wanted: &Trait) -> &[PathBuf] {
        let index = self.traits.get_or_init(|| {
            let mut paths: Vec<&PathBuf> = self.names().values().flatten().collect();
            paths.sort_unstable();
            paths.dedup();
            let mut index = FxHashMap::<_, Vec<PathBuf>>::default();
            for path in paths.into_iter().filter(|path| may_be_elf(path)) {
                for key in ElfFile::open(path).into_iter().flat_map(Trait::all_of) {
                    index.entry(key).or_default().push(path.clone());
                }
            }
            index
        });
        index.get(wanted).map_or(&[], Vec::as_slice)
    }

    fn names(&self) -> &FxHashMap<OsString, Vec<PathBuf>> {
        self.names.get_or_init(|| {
            let mut names = FxHashMap::<_, Vec<PathBuf>>::default();
            // The host's own root is searched by path only.
            let depth = if self.root.parent().is_some() { usize::MAX } else { 0 };
            let walk = WalkDir::new(&self.root).max_depth(depth).sort_by_file_name().into_iter();
            for entry in walk.filter_entry(|entry| !self.is_kernel_folder(entry)).flatten() {
                if let Some(path) = self.file_behind(&entry) {
                    names.entry(entry.file_name().to_owned()).or_default().push(path);
                }
            }
            names
        })
    }

    /// A sysroot may be the device's live tree, mounted over the network.
    fn is_kernel_folder(&self, entry: &DirEntry) -> bool {
        let is_special = ["dev", "proc", "sys"].iter().any(|&name| entry.file_name() == name);
        self.is_sysroot && entry.depth() == 1 && is_special
    }

    fn file_behind(&self, entry: &DirEntry) -> Option<PathBuf> {
        if !entry.path_is_symlink() {
            return entry.file_type().is_file().then(|| entry.path().to_owned());
        }
        let inside = self.resolve(entry.path().strip_prefix(&self.root).ok()?);
        // A heap of symbols may well be links into build folders.
        inside.or_else(|| (!self.is_sysroot).then(|| entry.path().to_owned()))
    }
}

fn may_be_elf(path: &Path) -> bool {
    let is_skipped = |extension: &OsStr| SKIPPED_EXTENSIONS.iter().any(|&known| extension == known);
    let mut magic = [0; 4];
    !path.extension().is_some_and(is_skipped)
        && open_regular(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == object::elf::ELFMAG
}
