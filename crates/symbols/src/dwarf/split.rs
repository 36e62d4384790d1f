//! `-gsplit-dwarf`: a unit's entries lie in a `.dwo` file of its own, or in the program's `.dwp`.

use super::sections::Sections;
use super::units::{UnitIn, Units};
use super::{Error, Reader};
use crate::elf_file::ElfFile;
use crate::find::{FileFinder, Files, host_path};
use gimli::{DwarfPackage, DwoId, SectionId, UnitRef};
use rustc_hash::FxHashSet;
use std::path::PathBuf;
use std::sync::OnceLock;

pub struct SplitFiles<'a> {
    files: &'a Files,
    finder: &'a FileFinder<'a>,
    /// Owns what `packages` borrows. Both are filled when the first skeleton is met.
    package_files: &'a OnceLock<Vec<ElfFile>>,
    packages: OnceLock<Vec<Sections<'a>>>,
}

impl<'a> SplitFiles<'a> {
    pub fn new(
        files: &'a Files,
        finder: &'a FileFinder<'a>,
        package_files: &'a OnceLock<Vec<ElfFile>>,
    ) -> SplitFiles<'a> {
        SplitFiles { files, finder, package_files, packages: OnceLock::new() }
    }

    /// Calls `read` with the unit that `skeleton` stands for; `None` if it is a whole unit itself.
    pub fn with_unit<T>(
        &self,
        skeleton: UnitIn,
        read: impl Fn(UnitIn) -> T,
    ) -> Result<Option<T>, Error> {
        let skeleton = skeleton.unit();
        let Some(id) = skeleton.dwo_id else { return Ok(None) };
        let path = dwo_path(skeleton).unwrap_or_default();
        let read_from = |sections: &Sections| read_split_unit(sections, skeleton, id, &read);

        let found = self.packages().iter().find_map(read_from).or_else(|| {
            let mut objects = self.finder.companions(&path, self.files.dwarf.as_ref()?);
            objects.find_map(|file| read_from(&Sections::load_split(&file).ok()?))
        });
        found.map(Some).ok_or_else(|| Error::Missing(path.display().to_string()))
    }

    fn packages(&self) -> &[Sections<'a>] {
        let find = || {
            let paths = self
                .files
                .all()
                .into_iter()
                .map(|file| (file.path.with_added_extension("dwp"), file));
            let found = paths
                .flat_map(|(path, file)| self.finder.companions(&path, file).collect::<Vec<_>>());
            let mut seen = FxHashSet::default();
            found.filter(|file| seen.insert(file.path.clone())).collect()
        };
        let load =
            || self.package_files.get_or_init(find).iter().flat_map(Sections::load_split).collect();
        self.packages.get_or_init(load)
    }
}

fn dwo_path(skeleton: UnitRef<Reader>) -> Option<PathBuf> {
    let name = skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?;
    let folder = host_path(skeleton.comp_dir.map_or(&[], |folder| folder.slice()));
    Some(folder.join(host_path(name.slice())))
}

fn read_split_unit<T>(
    sections: &Sections,
    skeleton: UnitRef<Reader>,
    id: DwoId,
    read: impl Fn(UnitIn) -> T,
) -> Option<T> {
    let dwarf = if sections.get(SectionId::DebugCuIndex).is_empty() {
        let mut dwarf = sections.dwarf();
        dwarf.make_dwo(skeleton.dwarf);
        dwarf
    } else {
        let load = |section| Ok::<_, gimli::Error>(sections.get(section));
        let package = DwarfPackage::load(load, Reader::default()).ok()?;
        package.find_cu(id, skeleton.dwarf).ok()??
    };
    Units::new(dwarf, None).split_unit(skeleton.unit).map(read)
}
