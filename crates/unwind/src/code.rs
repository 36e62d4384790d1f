//! A file's loaded bytes, by ELF address.

use pocketprof_elf::{ElfAddr, Headers, Source};

#[derive(Clone, Copy)]
pub(crate) struct Code<'a> {
    pub file: &'a dyn Source,
    pub headers: &'a Headers,
}

impl Code<'_> {
    /// As much of `buffer` as the segment at `address` can fill.
    pub fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> &'b [u8] {
        let Some(segment) = self.headers.layout.segment_at(ElfAddr(address)) else { return &[] };
        let inside = address - segment.address.0;
        let wanted = (segment.size - inside).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(segment.offset.0.wrapping_add(inside), &mut buffer[..wanted]);
        &buffer[..count]
    }

    /// The bytes that end just before `address`, as far back as their segment goes.
    pub fn read_before<'b>(&self, address: u64, buffer: &'b mut [u8]) -> &'b [u8] {
        let Some(segment) = self.headers.layout.segment_at(ElfAddr(address.wrapping_sub(1))) else {
            return &[];
        };
        let wanted = address.wrapping_sub(segment.address.0).min(buffer.len() as u64);
        let bytes = self.read(address.wrapping_sub(wanted), &mut buffer[..wanted as usize]);
        if bytes.len() as u64 == wanted { bytes } else { &[] }
    }
}
