//! The search for one module's files: cheap guesses first, then walks of whole trees, then servers.

use super::debuginfod::Artifact;
use super::places::{DEBUG_FOLDER, build_id_paths, debug_paths};
use super::tree::Trait;
use super::verdict::{DebugLink, check_identity, check_layout, check_machine};
use super::{FileFinder, Files, NamedFile, file_name, host_path};
use crate::elf_file::ElfFile;
use pocketprof_elf::Identity;
use pocketprof_profile::{Module, ModuleKind};
use rustc_hash::FxHashSet;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// What makes it worth walking trees and asking servers.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Code,
    Symtab,
    Dwarf,
    /// Whatever has the identity; it is returned as [`Files::dwarf`].
    AnyFile,
}

/// Why a file is a candidate, which decides when its refusal is worth a line in the report.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Lead {
    /// Nothing but its being there.
    Chance,
    /// The host has a file at the path of another machine's, as it usually does.
    HostPath,
    Name,
    /// The user named it for this module, or named the server.
    User,
}

pub struct Search<'a> {
    finder: &'a FileFinder<'a>,
    module: &'a Module,
    goal: Goal,
    /// The module's; or, if it has none, that of the file which the user gave for it.
    identity: Identity,
    name: PathBuf,
    /// Where the device had it.
    device_paths: Vec<PathBuf>,
    links: Vec<DebugLink>,
    /// Each with whether it was tried as the target of a debug link.
    tried: FxHashSet<(PathBuf, bool)>,
    refused: Vec<(Lead, PathBuf, String)>,
    files: Files,
}

impl<'a> Search<'a> {
    pub fn new(finder: &'a FileFinder<'a>, module: &'a Module, goal: Goal) -> Search<'a> {
        let is_kernel = module.kind == ModuleKind::Kernel;
        let paths = [&module.path, &module.outer_path].into_iter();
        let paths = paths.filter(|path| module.kind == ModuleKind::File && !path.is_empty());
        Search {
            finder,
            module,
            goal,
            identity: module.identity.clone(),
            name: if is_kernel { "vmlinux".into() } else { host_path(file_name(&module.path)) },
            device_paths: paths.map(|path| host_path(path)).collect(),
            links: Vec::new(),
            tried: FxHashSet::default(),
            refused: Vec::new(),
            files: Files::default(),
        }
    }

    pub fn run(mut self) -> Files {
        if self.module.kind == ModuleKind::Virtual {
            // The recording holds the code. Only a debug file could add to it.
            let Some(image) = ElfFile::parse(self.name.clone(), self.module.image.clone()) else {
                return self.files;
            };
            self.identity = Identity::of(&image.bytes(), &image.headers);
            self.accept(Arc::new(image));
            self.try_build_id_folders();
            return self.finish();
        }
        self.try_named_files();
        self.try_paths_in_trees();
        if self.identity == Identity::Unknown {
            self.try_unambiguous_name();
        }
        if self.identity != Identity::Unknown {
            self.try_build_id_folders();
            self.try_cache();
            self.try_host_paths();
            self.try_walks();
            self.try_servers();
        }
        self.finish()
    }

    fn finish(mut self) -> Files {
        let least = match (&self.files.symtab, self.files.all().is_empty()) {
            (Some(_), _) => Lead::User,
            (None, false) => Lead::Name,
            (None, true) => Lead::HostPath,
        };
        // A debug-only file is refused by its name, and may then be accepted through a link.
        let is_used = |path: &Path| self.files.all().iter().any(|file| file.path == path);
        let mut reported = FxHashSet::default();
        // The last reason is the most exact one.
        let refused = self.refused.iter().rev();
        let refused = refused
            .filter(|(lead, path, _)| *lead >= least && !is_used(path) && reported.insert(path));
        let mut lines: Vec<_> =
            refused.map(|(_, path, why)| format!("{} {why}", path.display())).collect();
        lines.reverse();
        let cut = self.files.all().into_iter().filter(|file| file.is_cut_short);
        lines
            .extend(cut.map(|file| format!("{} is cut short; copy it again", file.path.display())));
        self.files.refused = lines;
        self.files
    }

    fn has_reached(&self, goal: Goal) -> bool {
        let Files { code, symtab, dwarf, .. } = &self.files;
        match goal {
            Goal::Code => code.is_some(),
            Goal::Symtab => symtab.is_some(),
            Goal::Dwarf | Goal::AnyFile => dwarf.is_some(),
        }
    }

    /// Cheap guesses go on until nothing is lacking, so that options do not change names.
    fn is_done(&self) -> bool {
        match self.goal {
            Goal::Code | Goal::AnyFile => self.has_reached(self.goal),
            _ => [Goal::Code, Goal::Symtab, Goal::Dwarf].iter().all(|&goal| self.has_reached(goal)),
        }
    }

    /// The kernel has no PLT, and its addresses need no layout.
    fn lacks_code(&self) -> bool {
        self.goal != Goal::AnyFile
            && self.module.kind == ModuleKind::File
            && self.files.code.is_none()
    }

    fn needs_effort(&self) -> bool {
        self.lacks_code() || !self.has_reached(self.goal)
    }

    fn try_named_files(&mut self) {
        for named in &self.finder.named {
            let lead = self.lead_of(named);
            if lead == Lead::User || self.identity != Identity::Unknown {
                let file = named.file.as_ref().map_err(|error| format!("cannot be used: {error}"));
                self.judge(&named.path, file.cloned(), lead, None);
            }
        }
    }

    fn lead_of(&self, named: &NamedFile) -> Lead {
        let options = self.finder.options;
        let is_option = |option: &Option<PathBuf>| option.as_ref() == Some(&named.path);
        let is_kernel = self.module.kind == ModuleKind::Kernel;
        if is_option(&options.vmlinux) {
            return if is_kernel { Lead::User } else { Lead::Chance };
        }
        let is_unnamed_program = is_option(&options.binary) && self.module.path.is_empty();
        if is_unnamed_program || self.file_names().iter().any(|name| named.path.ends_with(name)) {
            Lead::User
        } else if self.finder.named_in_vain && !is_kernel {
            Lead::Name
        } else {
            Lead::Chance
        }
    }

    /// What the file and its debug file are usually called.
    fn file_names(&self) -> Vec<PathBuf> {
        let with = |extension| self.name.with_added_extension(extension);
        let names =
            [self.name.clone(), with("debug"), with("dbg"), with("sym"), with("unstripped")];
        names.into_iter().filter(|name| name.file_name().is_some()).collect()
    }

    /// Tries the device's path, then that path with ever fewer leading folders.
    fn try_paths_in_trees(&mut self) {
        for tree in &self.finder.trees {
            for path in self.device_paths.clone() {
                let mut steps = path.components();
                let tails = std::iter::from_fn(|| steps.next().map(|_| steps.as_path()));
                let candidates = std::iter::once(path.as_path()).chain(tails).map(Path::to_owned);
                for candidate in
                    candidates.chain(debug_paths(&path, &self.name.with_added_extension("debug")))
                {
                    if let Some(found) = tree.resolve(&candidate).filter(|found| found.is_file()) {
                        self.offer(found, Lead::Name, None);
                    }
                }
            }
        }
    }

    /// With no identity to check, a bare name counts only if it leads to one build.
    fn try_unambiguous_name(&mut self) {
        let paths: Vec<PathBuf> = self
            .finder
            .trees
            .iter()
            .flat_map(|tree| tree.by_name(self.name.as_os_str()))
            .cloned()
            .collect();
        let files = paths.iter().filter_map(|path| ElfFile::open(path).ok());
        let fitting = files.filter(|file| self.check(file, None).is_ok());
        let builds: FxHashSet<_> =
            fitting.map(|file| Identity::of(&file.bytes(), &file.headers)).collect();
        for path in paths {
            if builds.len() > 1 {
                let why = "is one of several builds of that name; give the right file to --symbols";
                self.refused.push((Lead::Name, path, why.to_owned()));
            } else {
                self.offer(path, Lead::Name, None);
            }
        }
    }

    fn try_build_id_folders(&mut self) {
        for in_folder in build_id_paths(&self.identity) {
            let installed = Path::new(DEBUG_FOLDER).join(&in_folder);
            let trees = self.finder.trees.iter();
            let in_trees =
                trees.flat_map(|tree| [tree.resolve(&in_folder), tree.resolve(&installed)]);
            for path in in_trees.flatten().chain([installed.clone()]) {
                self.offer(path, Lead::Name, None);
            }
        }
    }

    fn try_cache(&mut self) {
        let Some(cache) = &self.finder.cache else { return };
        for artifact in [Artifact::Executable, Artifact::DebugInfo] {
            if let Some(path) = cache.place(self.module, artifact) {
                self.offer(path, Lead::Chance, None);
            }
        }
    }

    /// A sysroot takes the place of the host's tree, unless that is where the recording was made.
    fn host_paths(&self) -> Vec<PathBuf> {
        let may_look = self.finder.is_from_this_host || self.finder.options.sysroots.is_empty();
        // The kernel reports no paths with `..`.
        let is_plain = |path: &&PathBuf| {
            path.has_root() && !path.components().any(|step| step == Component::ParentDir)
        };
        self.device_paths.iter().filter(|_| may_look).filter(is_plain).cloned().collect()
    }

    fn try_host_paths(&mut self) {
        for path in self.host_paths() {
            self.offer(path, Lead::HostPath, None);
        }
    }

    fn try_walks(&mut self) {
        for tree in &self.finder.trees {
            for name in self.file_names() {
                if self.needs_effort() {
                    self.offer_all(tree.by_name(name.as_os_str()), Lead::Name, None);
                }
            }
        }
        for wanted in self.traits() {
            for tree in &self.finder.trees {
                if self.needs_effort() {
                    self.offer_all(tree.by_trait(&wanted), Lead::Chance, None);
                }
            }
        }
        for link in 0..self.links.len() {
            let name = self.links[link].name.clone();
            if self.needs_effort() {
                self.offer_all(
                    &self.finder.called(&name).collect::<Vec<_>>(),
                    Lead::Name,
                    Some(link),
                );
            }
        }
    }

    fn traits(&self) -> Vec<Trait> {
        let code = self.module.layout.0.iter().filter(|segment| segment.executable);
        match &self.identity {
            Identity::BuildId(id) => vec![Trait::BuildId(id.clone())],
            Identity::Code(hash) => {
                code.map(|segment| segment.size).chain([hash.size]).map(Trait::CodeSize).collect()
            }
            Identity::Unknown => Vec::new(),
        }
    }

    fn try_servers(&mut self) {
        let (Identity::BuildId(_), Some(cache)) = (&self.module.identity, &self.finder.cache)
        else {
            return;
        };
        for server in &self.finder.servers {
            for artifact in [Artifact::DebugInfo, Artifact::Executable] {
                let is_wanted = match artifact {
                    Artifact::DebugInfo => self.goal != Goal::Code && !self.has_reached(self.goal),
                    Artifact::Executable => self.lacks_code(),
                };
                match is_wanted.then(|| server.fetch(self.module, artifact, cache)) {
                    Some(Ok(Some(path))) => {
                        self.tried.remove(&(path.clone(), false));
                        self.offer(path, Lead::Name, None);
                    }
                    Some(Err(why)) => {
                        self.refused.push((Lead::User, server.url.clone().into(), why))
                    }
                    _ => {}
                }
            }
        }
    }

    fn follow_debug_link(&mut self, file: &ElfFile) {
        let Some(link) = DebugLink::of(file) else { return };
        let (name, index) = (link.name.clone(), self.links.len());
        if self.links.iter().any(|known| known.name == name) {
            return;
        }
        self.links.push(link);

        let finder = self.finder;
        let beside =
            [finder.beside(file, &name), finder.beside(file, &Path::new(".debug").join(&name))];
        let mut paths: Vec<PathBuf> = beside.into_iter().flatten().collect();
        let named = finder.named.iter().map(|named| named.path.clone());
        paths.extend(named.filter(|path| path.ends_with(&name) || self.identity_is_code()));
        for candidate in self.device_paths.iter().flat_map(|path| debug_paths(path, &name)) {
            paths.extend(finder.trees.iter().filter_map(|tree| tree.resolve(&candidate)));
        }
        paths.extend(self.host_paths().iter().flat_map(|path| debug_paths(path, &name)));
        paths.extend(
            finder.cache.as_ref().and_then(|cache| cache.place(self.module, Artifact::DebugInfo)),
        );
        // Yocto gives a debug file the name of its stripped file.
        let itself = file.path.canonicalize().ok();
        for path in paths.into_iter().filter(|path| path.canonicalize().ok() != itself) {
            let lead = if path.ends_with(&name) { Lead::Name } else { Lead::Chance };
            self.offer(path, lead, Some(index));
        }
    }

    /// Only a link's checksum can vouch for the debug file of such a module, whatever its name.
    fn identity_is_code(&self) -> bool {
        matches!(self.identity, Identity::Code(_))
    }

    pub fn offer_beside(&mut self, file: &ElfFile, relative: &Path) {
        if let Some(path) = self.finder.beside(file, relative) {
            self.offer(path, Lead::Name, None);
        }
    }

    fn offer_all(&mut self, paths: &[PathBuf], lead: Lead, link: Option<usize>) {
        paths.iter().for_each(|path| self.offer(path.clone(), lead, link));
    }

    fn offer(&mut self, path: PathBuf, lead: Lead, link: Option<usize>) {
        if self.is_done() || !self.tried.insert((path.clone(), link.is_some())) {
            return;
        }
        match ElfFile::open(&path) {
            Err(error) if is_absent(&error) => {}
            file => {
                let file = file.map(Arc::new).map_err(|error| format!("cannot be used: {error}"));
                self.judge(&path, file, lead, link);
            }
        }
    }

    fn judge(
        &mut self,
        path: &Path,
        file: Result<Arc<ElfFile>, String>,
        lead: Lead,
        link: Option<usize>,
    ) {
        match file.and_then(|file| self.check(&file, link).map(|()| file)) {
            Ok(file) => self.accept(file),
            Err(why) => self.refused.push((lead, path.to_owned(), why)),
        }
    }

    fn check(&self, file: &ElfFile, link: Option<usize>) -> Result<(), String> {
        let machine = check_machine(self.module, file);
        let identity = match (link, &self.identity) {
            (Some(link), identity) => self.links[link].check(identity, file),
            (None, Identity::Unknown) => return machine.and(check_layout(self.module, file)),
            (None, identity) => check_identity(identity, file),
        };
        identity.map_err(|why| match machine {
            Ok(()) => why,
            Err(other_machine) => format!("{why}; it {other_machine}"),
        })
    }

    fn accept(&mut self, file: Arc<ElfFile>) {
        if self.identity == Identity::Unknown {
            self.identity = Identity::of(&file.bytes(), &file.headers);
        }
        let files = &mut self.files;
        if file.has_code() && files.code.as_ref().is_none_or(|old| old.sections.is_empty()) {
            files.code = Some(file.clone());
        }
        let brings_dwarf =
            files.dwarf.is_none() && (file.has_dwarf() || self.goal == Goal::AnyFile);
        if brings_dwarf {
            files.dwarf = Some(file.clone());
        }
        // Another file's table may have lost its local symbols.
        if file.has_symtab() && (files.symtab.is_none() || brings_dwarf) {
            files.symtab = Some(file.clone());
        }
        if !self.is_done() {
            self.follow_debug_link(&file);
        }
    }
}

fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory | InvalidFilename | InvalidInput)
}
