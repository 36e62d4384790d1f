//! An ELF file of any word size and byte order, mapped into memory.

use memmap2::Mmap;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, elf};
use pocketprof_elf::{Headers, Machine};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub struct ElfFile {
    pub path: PathBuf,
    pub headers: Headers,
    /// Empty if the file has no section headers.
    pub sections: Vec<Section>,
    /// The executable segments' addresses, which a debug-only file keeps too.
    pub code: Vec<Range<u64>>,
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
}

pub struct Section {
    /// A position in the file.
    name: usize,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub addresses: Range<u64>,
    pub link: usize,
    in_file: Option<(u64, u64)>,
}

/// Opens regular files only: opening a FIFO blocks, and opening a device can set it off.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // The files of /proc that block when read claim to be empty.
    if metadata.len() == 0 {
        return Err(io::Error::other("an empty file"));
    }
    File::open(path)
}

impl ElfFile {
    pub fn open(path: &Path) -> io::Result<ElfFile> {
        let file = open_regular(path)?;
        // SAFETY: the mapping is read-only and parsed as untrusted bytes. It stays valid unless the
        // file is rewritten in place meanwhile; linkers and package managers replace files instead.
        let bytes = unsafe { Mmap::map(&file) }?;
        ElfFile::parse(path.to_owned(), bytes).ok_or_else(|| io::Error::other("not an ELF file"))
    }

    pub fn parse(
        path: PathBuf,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Option<ElfFile> {
        let headers = Headers::parse(&bytes)?;
        let (sections, code) = if headers.machine.is_64_bit {
            tables::<elf::FileHeader64<Endianness>>(bytes.as_ref())
        } else {
            tables::<elf::FileHeader32<Endianness>>(bytes.as_ref())
        }?;
        Some(ElfFile { path, headers, sections, code, bytes: Box::new(bytes) })
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    pub fn machine(&self) -> Machine {
        self.headers.machine
    }

    pub fn endianness(&self) -> Endianness {
        match self.machine().endian {
            pocketprof_elf::Endian::Little => Endianness::Little,
            pocketprof_elf::Endian::Big => Endianness::Big,
        }
    }

    pub fn is_named(&self, section: &Section, name: &str) -> bool {
        let rest = self.bytes().get(section.name..).unwrap_or_default();
        rest.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| self.is_named(section, name))
    }

    /// The section's bytes as the file holds them, if it does.
    pub fn data(&self, section: &Section) -> Option<&[u8]> {
        let (offset, size) = section.in_file?;
        self.bytes().get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
    }

    pub fn is_go(&self) -> bool {
        self.section(".go.buildinfo").or(self.section(".gopclntab")).is_some()
    }
}

/// The bytes from `at` to the next NUL.
pub fn c_string(bytes: &[u8], at: usize) -> Option<&[u8]> {
    let rest = bytes.get(at..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

fn tables<H: FileHeader<Endian = Endianness>>(
    bytes: &[u8],
) -> Option<(Vec<Section>, Vec<Range<u64>>)> {
    let header = H::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    let range =
        |start: H::Word, size: H::Word| start.into()..start.into().saturating_add(size.into());

    let segments = header.program_headers(endian, bytes).unwrap_or_default().iter();
    let code = segments
        .filter(|s| s.p_type(endian) == elf::PT_LOAD && s.p_flags(endian).contains(elf::PF_X))
        .map(|segment| range(segment.p_vaddr(endian), segment.p_memsz(endian)));

    // A file that was cut short loses its section headers first, and is still of use.
    let table = header.section_headers(endian, bytes).unwrap_or_default();
    let names = header.shstrndx(endian, bytes).ok().and_then(|index| table.get(index as usize));
    let names = names.and_then(|names| usize::try_from(names.sh_offset(endian).into()).ok());
    let sections = table.iter().map(|section| Section {
        name: names.unwrap_or(usize::MAX).saturating_add(section.sh_name(endian) as usize),
        kind: section.sh_type(endian),
        flags: section.sh_flags(endian),
        addresses: range(section.sh_addr(endian), section.sh_size(endian)),
        link: section.sh_link(endian) as usize,
        in_file: section.file_range(endian),
    });
    Some((sections.collect(), code.collect()))
}
