//! What the ELF headers say. Section headers are optional: OpenWrt's files have none.

use crate::{Arch, ElfAddr, Endian, FileOffset, Layout, Machine, Segment, Source};
use alloc::vec::Vec;
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, elf, pod};

/// Real files have a few hundred bytes of notes and of section names.
const MAX_SMALL_TABLE_BYTES: u64 = 1 << 16;

/// A section or segment that is present in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub offset: FileOffset,
    pub address: ElfAddr,
    pub size: u64,
}

#[derive(Clone, Debug)]
pub struct Headers {
    pub machine: Machine,
    pub entry: ElfAddr,
    pub layout: Layout,
    /// Where the program headers end: stripping rewrites bytes before this.
    pub headers_end: FileOffset,
    pub build_id: Option<Vec<u8>>,
    pub dynamic: Option<Span>,
    pub eh_frame_hdr: Option<Span>,
    pub arm_exidx: Option<Span>,
    // The rest need section headers.
    pub text: Option<Span>,
    pub eh_frame: Option<Span>,
    pub debug_frame: Option<Span>,
    /// Whether `debug_frame` starts with an ELF compression header.
    pub debug_frame_is_compressed: bool,
}

impl Headers {
    pub fn empty(machine: Machine) -> Headers {
        Headers {
            machine,
            entry: ElfAddr(0),
            layout: Layout::default(),
            headers_end: FileOffset(0),
            build_id: None,
            dynamic: None,
            eh_frame_hdr: None,
            arm_exidx: None,
            text: None,
            eh_frame: None,
            debug_frame: None,
            debug_frame_is_compressed: false,
        }
    }

    /// For notes that are in no file, such as those of the running kernel.
    pub fn build_id_in_notes(notes: &[u8], endian: Endian) -> Option<Vec<u8>> {
        let endian = if endian == Endian::Big { Endianness::Big } else { Endianness::Little };
        find_build_id::<elf::FileHeader32<Endianness>>(notes, endian, 4)
    }

    /// `None` if this is not an ELF file with readable program headers.
    pub fn parse(file: &dyn Source) -> Option<Headers> {
        let mut start = [0; 64];
        file.read_at(0, &mut start);
        parse_class::<elf::FileHeader64<Endianness>>(file, &start)
            .or_else(|| parse_class::<elf::FileHeader32<Endianness>>(file, &start))
    }
}

fn parse_class<H: FileHeader<Endian = Endianness>>(
    file: &dyn Source,
    start: &[u8],
) -> Option<Headers> {
    let header = H::parse(start).ok()?;
    let endian = header.endian().ok()?;
    let table_offset: u64 = header.e_phoff(endian).into();
    let table_size = u64::from(header.e_phnum(endian)) * size_of::<H::ProgramHeader>() as u64;
    let table = file.read_vec(table_offset, table_size)?;

    let machine = Machine {
        arch: Arch::from_elf(header.e_machine(endian).0),
        is_64_bit: header.is_class_64(),
        endian: if header.is_big_endian() { Endian::Big } else { Endian::Little },
    };
    let mut headers = Headers {
        entry: ElfAddr(header.e_entry(endian).into()),
        headers_end: FileOffset(table_offset + table_size),
        ..Headers::empty(machine)
    };
    for segment in pod::slice_from_all_bytes::<H::ProgramHeader>(&table).ok()? {
        let span = Span {
            offset: FileOffset(segment.p_offset(endian).into()),
            address: ElfAddr(segment.p_vaddr(endian).into()),
            size: segment.p_filesz(endian).into(),
        };
        match segment.p_type(endian) {
            elf::PT_LOAD => headers.layout.0.push(Segment {
                offset: span.offset,
                address: span.address,
                size: span.size,
                executable: segment.p_flags(endian).contains(elf::PF_X),
            }),
            elf::PT_NOTE if headers.build_id.is_none() => {
                headers.build_id = build_id::<H>(file, endian, span, segment.p_align(endian));
            }
            elf::PT_DYNAMIC => headers.dynamic = Some(span),
            elf::PT_GNU_EH_FRAME => headers.eh_frame_hdr = Some(span),
            elf::PT_ARM_EXIDX if headers.machine.arch == Arch::Arm => {
                headers.arm_exidx = Some(span);
            }
            _ => {}
        }
    }
    add_sections(file, header, endian, &mut headers);
    Some(headers)
}

fn build_id<H: FileHeader<Endian = Endianness>>(
    file: &dyn Source,
    endian: Endianness,
    span: Span,
    align: H::Word,
) -> Option<Vec<u8>> {
    let bytes = file.read_vec(span.offset.0, span.size.min(MAX_SMALL_TABLE_BYTES))?;
    find_build_id::<H>(&bytes, endian, align)
}

fn find_build_id<H: FileHeader<Endian = Endianness>>(
    bytes: &[u8],
    endian: Endianness,
    align: H::Word,
) -> Option<Vec<u8>> {
    let mut notes = NoteIterator::<H>::new(endian, align, bytes).ok()?;
    while let Some(note) = notes.next().ok()? {
        let is_build_id =
            note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID;
        if is_build_id && note.desc().iter().any(|&byte| byte != 0) {
            return Some(note.desc().to_vec());
        }
    }
    None
}

fn add_sections<H: FileHeader<Endian = Endianness>>(
    file: &dyn Source,
    header: &H,
    endian: Endianness,
    headers: &mut Headers,
) -> Option<()> {
    let span = |section: &H::SectionHeader| {
        let (offset, size) = section.file_range(endian)?;
        let address = ElfAddr(section.sh_addr(endian).into());
        Some(Span { offset: FileOffset(offset), address, size })
    };
    let table_size = u64::from(header.e_shnum(endian)) * size_of::<H::SectionHeader>() as u64;
    let table = file.read_vec(header.e_shoff(endian).into(), table_size)?;
    let sections = pod::slice_from_all_bytes::<H::SectionHeader>(&table).ok()?;
    let names = span(sections.get(usize::from(header.e_shstrndx(endian).0))?)?;
    let names = file.read_vec(names.offset.0, names.size.min(MAX_SMALL_TABLE_BYTES))?;

    for section in sections {
        let name = names.get(section.sh_name(endian) as usize..).unwrap_or_default();
        match name.split(|&byte| byte == 0).next().unwrap_or_default() {
            b".text" => headers.text = span(section),
            b".eh_frame" => headers.eh_frame = span(section),
            b".debug_frame" => {
                headers.debug_frame = span(section);
                headers.debug_frame_is_compressed =
                    section.sh_flags(endian).contains(elf::SHF_COMPRESSED);
            }
            // A debug-only file keeps the note's section but may garble its segment.
            b".note.gnu.build-id" if headers.build_id.is_none() => {
                let align = section.sh_addralign(endian);
                headers.build_id =
                    span(section).and_then(|s| build_id::<H>(file, endian, s, align));
            }
            _ => {}
        }
    }
    Some(())
}
