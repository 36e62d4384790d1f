//! Finds on the host the files that a recording's modules were loaded from.
//!
//! Where a file lies only makes it a candidate. It is used once it proves to be the build that ran.

mod cache;
mod debuginfod;
mod places;
mod search;
mod tree;
mod verdict;

pub use cache::{CacheError, FileCache};
pub use tree::{file_name, host_path};

use crate::SymbolOptions;
use crate::compressed::debug_section;
use crate::elf_file::{ElfFile, c_string};
use debuginfod::Server;
use pocketprof_elf::{Identity, Source};
use pocketprof_profile::{Module, ModuleKind, Profile, Setup};
use search::{Goal, Search};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tree::Tree;
use verdict::DebugLink;

/// What was found for one module. An unstripped file fills all three roles.
#[derive(Default)]
pub struct Files {
    pub code: Option<Arc<ElfFile>>,
    pub symtab: Option<Arc<ElfFile>>,
    pub dwarf: Option<Arc<ElfFile>>,
    /// Files that looked right and were refused, each with the reason.
    pub refused: Vec<String>,
}

impl Files {
    /// Each file once.
    pub fn all(&self) -> Vec<&Arc<ElfFile>> {
        let mut all: Vec<_> =
            [&self.code, &self.symtab, &self.dwarf].into_iter().flatten().collect();
        all.dedup_by(|a, b| Arc::ptr_eq(a, b));
        all
    }
}

/// The host's files that match a module.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModulePaths {
    /// A file with its machine code, stripped or not.
    pub code: Option<PathBuf>,
    /// The file with its DWARF or, failing that, its symbol table. It may be the same as `code`.
    pub debug: Option<PathBuf>,
    /// The file to which dwz moved a part of that DWARF.
    pub supplement: Option<PathBuf>,
}

/// A file that the user named in an option.
struct NamedFile {
    path: PathBuf,
    file: io::Result<Arc<ElfFile>>,
}

pub struct FileFinder<'a> {
    options: &'a SymbolOptions,
    named: Vec<NamedFile>,
    /// None of `named` fits the profile, so each module without symbols should say why not.
    named_in_vain: bool,
    trees: Vec<Tree>,
    cache: Option<FileCache>,
    servers: Vec<Server>,
    is_from_this_host: bool,
}

/// The positions in `modules` of the programs and libraries whose code the host does not have.
///
/// Those with no identity are left out, since no copy of them could be checked.
pub fn missing_modules(modules: &[Module], options: &SymbolOptions) -> Vec<usize> {
    let finder = FileFinder::early(options);
    let is_missing = |module: &Module| {
        module.kind == ModuleKind::File
            && module.identity != Identity::Unknown
            && Search::new(&finder, module, Goal::Code).run().code.is_none()
    };
    (0..modules.len()).filter(|&index| is_missing(&modules[index])).collect()
}

/// Where the device may keep a debug file for `module`; nothing if the host has its symbols.
///
/// The module's code should be on the host by now, since that holds the debug link.
pub fn missing_debug_paths(module: &Module, options: &SymbolOptions) -> Vec<Vec<u8>> {
    if module.kind != ModuleKind::File || module.identity == Identity::Unknown {
        return Vec::new();
    }
    let finder = FileFinder::early(options);
    let files = Search::new(&finder, module, Goal::Symtab).run();
    if files.symtab.is_some() {
        return Vec::new();
    }
    let by_id = places::build_id_paths(&module.identity).into_iter().take(1);
    let by_id = by_id.map(|path| Path::new(places::DEBUG_FOLDER).join(path));
    let own_path = host_path(&module.path);
    let link = files.code.and_then(|code| DebugLink::of(&code));
    let linked = link.into_iter().flat_map(|link| places::debug_paths(&own_path, &link.name));
    by_id.chain(linked.filter(|path| *path != own_path)).map(tree::device_spelling).collect()
}

impl<'a> FileFinder<'a> {
    pub fn new(profile: &Profile, options: &'a SymbolOptions) -> FileFinder<'a> {
        let mut finder = FileFinder::without_profile(options, is_this_host(&profile.setup));
        let fits = |file: &Arc<ElfFile>| {
            let mut identities = profile.modules.iter().map(|module| &module.identity);
            identities.any(|identity| identity.matches(&file.bytes(), &file.headers))
        };
        finder.named_in_vain = !finder.named.iter().flat_map(|named| &named.file).any(fits);
        finder
    }

    /// For use before a whole profile has been read.
    pub fn early(options: &'a SymbolOptions) -> FileFinder<'a> {
        FileFinder::without_profile(options, false)
    }

    fn without_profile(options: &'a SymbolOptions, is_from_this_host: bool) -> FileFinder<'a> {
        let (folders, files): (Vec<_>, Vec<_>) = options.symbols.iter().partition(|p| p.is_dir());
        let files = options.binary.iter().chain(&options.vmlinux).chain(files);
        let open = |path: &PathBuf| NamedFile {
            path: path.clone(),
            file: ElfFile::open(path).map(Arc::new),
        };
        let folders = folders.into_iter().map(|root| Tree::folder(root));
        FileFinder {
            options,
            named: files.map(open).collect(),
            named_in_vain: false,
            trees: folders.chain(options.sysroots.iter().map(|root| Tree::sysroot(root))).collect(),
            cache: options.cache.clone().map(FileCache::at).or_else(FileCache::open_default),
            servers: options.debuginfod.iter().map(|url| Server::new(url)).collect(),
            is_from_this_host,
        }
    }

    /// Everything that the host has for a program, a library or the kernel.
    pub fn paths(&self, module: &Module) -> ModulePaths {
        let files = Search::new(self, module, Goal::Dwarf).run();
        let path = |file: Option<&Arc<ElfFile>>| Some(file?.path.clone());
        let supplement = files.dwarf.as_ref().and_then(|file| self.supplement(file).ok()?);
        ModulePaths {
            code: path(files.code.as_ref()),
            debug: path(files.dwarf.as_ref().or(files.symtab.as_ref())),
            supplement: path(supplement.as_ref()),
        }
    }

    /// The module's machine code and, if the host has one, its `.debug_frame`.
    pub fn unwind_files(&self, module: &Module) -> Option<(impl Source + use<>, Option<Vec<u8>>)> {
        struct Code(Arc<ElfFile>);
        impl AsRef<[u8]> for Code {
            fn as_ref(&self) -> &[u8] {
                self.0.bytes()
            }
        }
        let files = Search::new(self, module, Goal::Dwarf).run();
        let section = |file: &&Arc<ElfFile>| {
            let section = debug_section(file, ".debug_frame").ok()?;
            // Prelinking moves a file's addresses, but not those in its debug file.
            (!section.is_empty() && file.shift_from(&module.layout) == 0)
                .then(|| section.into_owned())
        };
        let debug_frame = files.all().iter().find_map(section);
        let code = files.code.filter(|code| code.headers.layout == module.layout)?;
        Some((Code(code), debug_frame))
    }

    pub(crate) fn files(&self, module: &Module) -> Files {
        let wants_dwarf = self.options.inlines || self.options.lines;
        Search::new(self, module, if wants_dwarf { Goal::Dwarf } else { Goal::Symtab }).run()
    }

    pub(crate) fn is_from_this_host(&self) -> bool {
        self.is_from_this_host
    }

    /// The file that `.gnu_debugaltlink` names, if there is such a link; else its path as an error.
    pub(crate) fn supplement(&self, file: &ElfFile) -> Result<Option<Arc<ElfFile>>, String> {
        let Some(link) = file.section_data(".gnu_debugaltlink") else { return Ok(None) };
        let Some(path) = c_string(link, 0) else { return Ok(None) };
        let identity = Identity::BuildId(link[path.len() + 1..].to_vec());
        let module =
            Module { kind: ModuleKind::File, path: path.to_vec(), identity, ..Module::default() };

        let mut search = Search::new(self, &module, Goal::AnyFile);
        if !path.starts_with(b"/") {
            search.offer_beside(file, &host_path(path));
        }
        search.run().dwarf.map(Some).ok_or_else(|| String::from_utf8_lossy(path).into_owned())
    }

    /// Candidates for a `.dwo` or `.dwp` file that was at `path` when `file` was built.
    pub(crate) fn companions(&self, path: &Path, file: &ElfFile) -> impl Iterator<Item = ElfFile> {
        let name = path.file_name().unwrap_or_default();
        let direct = [self.beside(file, name.as_ref()), self.confined(path)];
        let paths = direct.into_iter().flatten().chain(self.called(name.as_ref()));
        paths.filter_map(|path| ElfFile::open(&path).ok())
    }

    /// The files of this name among those that the user's options lead to.
    pub(crate) fn called(&self, name: &Path) -> impl Iterator<Item = PathBuf> {
        let named = self.named.iter().map(|named| named.path.clone());
        let in_trees = self.trees.iter().flat_map(|tree| tree.by_name(name.as_os_str()));
        named.filter(move |path| path.ends_with(name)).chain(in_trees.cloned())
    }

    /// `relative`, counted from the folder that really holds `file`.
    fn beside(&self, file: &ElfFile, relative: &Path) -> Option<PathBuf> {
        self.confined(&file.path.canonicalize().ok()?.parent()?.join(relative))
    }

    /// Keeps a path that starts in a sysroot from leaving it through links.
    fn confined(&self, path: &Path) -> Option<PathBuf> {
        match self.trees.iter().find_map(|tree| Some((tree, tree.device_path(path)?))) {
            Some((tree, inside)) => tree.resolve(inside),
            None => Some(path.to_owned()),
        }
    }
}

fn is_this_host(setup: &Setup) -> bool {
    !setup.host_name.is_empty() && gethostname::gethostname() == setup.host_name.as_str()
}
