//! Sections that are stored compressed: with zlib or zstd, or as a whole ELF file under xz.

use crate::elf_file::ElfFile;
use flate2::{Decompress, FlushDecompress};
use object::elf;
use std::borrow::Cow;
use std::io::Read;

/// The best that zlib can do. Real debug information shrinks by less than a tenth of this.
const MAX_RATIO: usize = 1032;

#[derive(Debug, thiserror::Error)]
#[error("its compressed section {0} is damaged")]
pub struct Damaged(String);

/// The contents of a debug section; empty if the file has none of that name.
pub fn debug_section<'a>(file: &'a ElfFile, name: &str) -> Result<Cow<'a, [u8]>, Damaged> {
    let inflated = if let Some(section) = file.section(name) {
        let data = file.data(section).unwrap_or_default();
        if !section.flags.contains(elf::SHF_COMPRESSED) {
            return Ok(Cow::Borrowed(data));
        }
        after_elf_header(file, data)
    } else if let Some(data) = file.section_data(&name.replacen('.', ".z", 1)) {
        after_gnu_header(data)
    } else {
        return Ok(Cow::Borrowed(&[]));
    };
    inflated.map(Cow::Owned).ok_or_else(|| Damaged(name.to_owned()))
}

/// `Elf_Chdr` is three words: the method (32 bits of it), the size and the alignment.
fn after_elf_header(file: &ElfFile, data: &[u8]) -> Option<Vec<u8>> {
    let machine = file.machine();
    let word = machine.word_bytes() as usize;
    let (size, stream) = (machine.word(data, word)?, data.get(3 * word..)?);
    match elf::CompressionType(machine.endian.u32(data, 0)?) {
        elf::ELFCOMPRESS_ZLIB => zlib(stream, size),
        elf::ELFCOMPRESS_ZSTD => {
            let mut output = buffer(stream, size)?;
            ruzstd::decoding::FrameDecoder::new().decode_all_to_vec(stream, &mut output).ok()?;
            Some(output)
        }
        _ => None,
    }
}

/// Older toolchains write `.zdebug_*`: "ZLIB", then the size in big-endian order.
fn after_gnu_header(data: &[u8]) -> Option<Vec<u8>> {
    let (size, stream) = data.strip_prefix(b"ZLIB")?.split_first_chunk()?;
    zlib(stream, u64::from_be_bytes(*size))
}

fn zlib(stream: &[u8], size: u64) -> Option<Vec<u8>> {
    let mut output = buffer(stream, size)?;
    let status = Decompress::new(true).decompress_vec(stream, &mut output, FlushDecompress::Finish);
    (status.ok()? == flate2::Status::StreamEnd).then_some(output)
}

fn buffer(stream: &[u8], size: u64) -> Option<Vec<u8>> {
    let size = usize::try_from(size).ok().filter(|size| size / MAX_RATIO <= stream.len())?;
    let mut output = Vec::new();
    output.try_reserve_exact(size).ok()?;
    Some(output)
}

/// The file in `.gnu_debugdata`, where Android and Fedora keep the symbols that are not exported.
pub fn mini_debug_info(file: &ElfFile) -> Option<ElfFile> {
    const MAX_DICTIONARY_KB: u32 = 128 << 10;
    let stream = file.section_data(".gnu_debugdata")?;
    let reader = lzma_rust2::XzReader::new_mem_limit(stream, false, MAX_DICTIONARY_KB);
    let mut bytes = Vec::new();
    reader.take(stream.len() as u64 * MAX_RATIO as u64).read_to_end(&mut bytes).ok()?;
    ElfFile::parse(file.path.clone(), bytes)
}
