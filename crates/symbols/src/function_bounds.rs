//! Where a function starts, from `.eh_frame`, for recordings that do not say.

use crate::elf_file::ElfFile;
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, Pointer, UnwindSection};

/// A function from an address to the start of the unwind entry that covers it.
pub fn function_starts(file: &ElfFile) -> Option<impl Fn(u64) -> Option<u64> + '_> {
    let (endian, word_bytes) = (crate::dwarf::endian(file), file.machine().word_bytes() as u8);
    let index_address = file.headers.eh_frame_hdr?.address.0;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
    let index = EhFrameHdr::new(file.loaded_from(index_address)?, endian);
    let index = index.parse(&bases, word_bytes).ok()?;
    let Pointer::Direct(entries_address) = index.eh_frame_ptr() else { return None };
    let bases = bases.set_eh_frame(entries_address);
    let mut entries = EhFrame::new(file.loaded_from(entries_address)?, endian);
    entries.set_address_size(word_bytes);
    let mode_bit = u64::from(file.machine().arch.has_mode_bit());

    Some(move |address| {
        let table = index.table()?;
        let entry = table.fde_for_address(&entries, &bases, address, EhFrame::cie_from_offset);
        Some(entry.ok()?.initial_address() & !mode_bit)
    })
}
