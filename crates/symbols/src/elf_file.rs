//! An ELF file of any word size and byte order, mapped into memory.

use memmap2::Mmap;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, elf};
use pocketprof_elf::{ElfAddr, Headers, Layout, Machine, Segment};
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
    /// Its headers describe more than it holds.
    pub is_cut_short: bool,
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

impl Section {
    pub fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }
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
        let Tables { sections, code, is_cut_short } = if headers.machine.is_64_bit {
            tables::<elf::FileHeader64<Endianness>>(bytes.as_ref())
        } else {
            tables::<elf::FileHeader32<Endianness>>(bytes.as_ref())
        }?;
        Some(ElfFile { path, headers, sections, code, is_cut_short, bytes: Box::new(bytes) })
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

    pub fn section_data(&self, name: &str) -> Option<&[u8]> {
        self.data(self.section(name)?)
    }

    /// What is loaded from `address` to the end of its segment.
    pub fn loaded_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.headers.layout.segment_at(ElfAddr(address))?;
        let bytes = self.bytes().get(usize::try_from(segment.offset.0).ok()?..)?;
        let size = usize::try_from(segment.size).map_or(bytes.len(), |size| size.min(bytes.len()));
        bytes.get(usize::try_from(address - segment.address.0).ok()?..size)
    }

    /// False for a debug-only file, whose segments no longer say where the code lay.
    pub fn has_code(&self) -> bool {
        let is_absent = |section: &Section| section.is_code() && section.in_file.is_none();
        let mut segments = self.headers.layout.0.iter();
        !self.sections.iter().any(is_absent) && segments.any(|s| s.executable && s.size > 0)
    }

    pub fn has_symtab(&self) -> bool {
        self.sections.iter().any(|section| section.kind == elf::SHT_SYMTAB)
    }

    pub fn has_dwarf(&self) -> bool {
        self.section_data(".debug_info").or(self.section_data(".zdebug_info")).is_some()
    }

    /// How far this file's addresses lie from those of the copy that ran, which had `layout`.
    ///
    /// Prelinking moves a whole library after its debug copy was put aside. Other tools grow the
    /// code's segment at one end, and move nothing.
    pub fn shift_from(&self, layout: &Layout) -> i64 {
        let ran = || layout.0.iter().filter(|segment| segment.executable);
        let shares_an_end = |segment: &Segment| {
            let (start, end) = (segment.address.0, segment.address.0.wrapping_add(segment.size));
            self.code.iter().any(|code| code.start == start || code.end == end)
        };
        match (ran().next(), self.code.first()) {
            (Some(first), Some(code)) if !ran().any(shares_an_end) => {
                code.start.wrapping_sub(first.address.0) as i64
            }
            _ => 0,
        }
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

struct Tables {
    sections: Vec<Section>,
    code: Vec<Range<u64>>,
    is_cut_short: bool,
}

fn tables<H: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Option<Tables> {
    let header = H::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    let range =
        |start: H::Word, size: H::Word| start.into()..start.into().saturating_add(size.into());

    let segments = header.program_headers(endian, bytes).unwrap_or_default();
    let code = segments
        .iter()
        .filter(|s| s.p_type(endian) == elf::PT_LOAD && s.p_flags(endian).contains(elf::PF_X))
        .map(|segment| range(segment.p_vaddr(endian), segment.p_memsz(endian)));

    // A file that was cut short loses its section headers first, and is still of use.
    let table = header.section_headers(endian, bytes);
    let is_cut_short = match table {
        Ok([]) => segments
            .iter()
            .any(|s| s.p_type(endian) == elf::PT_LOAD && s.data(endian, bytes).is_err()),
        _ => table.is_err(),
    };
    let table = table.unwrap_or_default();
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
    Some(Tables { sections: sections.collect(), code: code.collect(), is_cut_short })
}
