//! The DWARF sections that names and lines need, decompressed side by side.

use super::{Error, Reader, endian};
use crate::compressed::debug_section;
use crate::elf_file::ElfFile;
use gimli::{Dwarf, RunTimeEndian, SectionId};
use rayon::prelude::*;
use std::borrow::Cow;
use std::convert::Infallible;

/// The largest comes first, so that it starts first. Location lists are large and of no use here.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugStr,
    SectionId::DebugLine,
    SectionId::DebugAbbrev,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugAranges,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugStrOffsets,
];

/// A package's index cuts each unit's share out of every section, needed or not.
const NEEDED_IN_PACKAGES: [SectionId; 5] = [
    SectionId::DebugCuIndex,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
];

pub struct Sections<'a> {
    contents: Vec<(SectionId, Cow<'a, [u8]>)>,
    endian: RunTimeEndian,
}

impl<'a> Sections<'a> {
    pub fn load(file: &'a ElfFile) -> Result<Sections<'a>, Error> {
        let load = |&id: &SectionId| debug_section(file, id.name()).map(|bytes| (id, bytes));
        let contents = NEEDED.par_iter().with_max_len(1).map(load).collect::<Result<_, _>>()?;
        Ok(Sections { contents, endian: endian(file) })
    }

    /// For a `.dwo` or `.dwp` file. Its caller is one of many tasks already.
    pub fn load_split(file: &'a ElfFile) -> Result<Sections<'a>, Error> {
        let load =
            |&id: &SectionId| Some(debug_section(file, id.dwo_name()?).map(|bytes| (id, bytes)));
        let contents =
            NEEDED.iter().chain(&NEEDED_IN_PACKAGES).filter_map(load).collect::<Result<_, _>>()?;
        Ok(Sections { contents, endian: endian(file) })
    }

    pub fn get(&self, id: SectionId) -> Reader<'_> {
        let found = self.contents.iter().find(|section| section.0 == id);
        Reader::new(found.map_or(&[], |section| &section.1), self.endian)
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.get(id)));
        dwarf
    }
}
