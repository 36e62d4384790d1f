//! One of the kernel's rings, read in place.

use super::event::Event;
use crate::linux::sys;
use pocketprof_capture::perf::{Format, HEADER_BYTES};
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Offsets in `perf_event_mmap_page`. The fields have 64 bits, but the kernel counts in its own
/// word, and positions are only compared and masked. So one machine word of each is enough, and
/// cannot tear on CPUs with no 64-bit atomics.
const HEAD: usize = 1024 + LOW_WORD;
const TAIL: usize = 1032 + LOW_WORD;
const LOW_WORD: usize = if cfg!(target_endian = "big") { 8 - size_of::<usize>() } else { 0 };

pub struct Ring {
    owner: Event,
    mapping: *mut u8,
    page_size: usize,
    size: usize,
    /// The end of what we may read, as of [`Ring::refresh`].
    head: usize,
    tail: usize,
    /// Records that were moved out of the ring, and come before those in it.
    backlog: VecDeque<Compact>,
    backlog_bytes: usize,
}

impl Ring {
    /// `size` is a power of two, and at least a page.
    pub fn map(owner: Event, size: usize) -> io::Result<Ring> {
        let page_size = sys::page_size();
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, owner.as_raw_fd());
        // SAFETY: a new mapping at an address of the kernel's choosing overlaps nothing.
        let mapping = unsafe {
            libc::mmap(std::ptr::null_mut(), page_size + size, access, libc::MAP_SHARED, fd, 0)
        };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let (head, tail, backlog, backlog_bytes) = Default::default();
        Ok(Ring {
            owner,
            mapping: mapping.cast(),
            page_size,
            size,
            head,
            tail,
            backlog,
            backlog_bytes,
        })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    fn position(&self, offset: usize) -> &AtomicUsize {
        // SAFETY: both offsets are aligned and inside the first page, which lives as long as we
        // do, and the kernel accesses them a word at a time.
        unsafe { AtomicUsize::from_ptr(self.mapping.add(offset).cast()) }
    }

    /// Sees what the kernel has written since, and returns the length of all records now waiting.
    pub fn refresh(&mut self) -> usize {
        self.head = self.position(HEAD).load(Ordering::Acquire);
        self.unread() + self.backlog.iter().map(|record| record.length).sum::<usize>()
    }

    fn unread(&self) -> usize {
        self.head.wrapping_sub(self.tail).min(self.size)
    }

    /// Unread bytes from `offset` on, up to `length` of them or the ring's end.
    #[inline]
    fn bytes(&self, offset: usize, length: usize) -> &[u8] {
        let start = self.tail.wrapping_add(offset) & (self.size - 1);
        let length = length.min(self.unread().saturating_sub(offset)).min(self.size - start);
        // SAFETY: the range lies inside the ring and inside `tail..head`, which the kernel leaves
        // alone until `release` publishes a new tail; and that needs `self` exclusively.
        unsafe { std::slice::from_raw_parts(self.mapping.add(self.page_size + start), length) }
    }

    /// The length and time of the next record.
    #[inline]
    pub fn peek(&self, format: &Format) -> Option<(usize, u64)> {
        let moved = self.backlog.front().map(|record| (record.length, record.time_ns));
        moved.or_else(|| self.peek_in_ring(format))
    }

    /// All fields are aligned, so none is split by the ring's end.
    #[inline]
    fn peek_in_ring(&self, format: &Format) -> Option<(usize, u64)> {
        let header = self.bytes(0, HEADER_BYTES);
        let time_ns =
            format.time_offset(header).and_then(|at| format.endian.u64(self.bytes(at, 8), 0));
        Some((format.length(header)?, time_ns.unwrap_or(0)))
    }

    /// The next record: in place if it is in one piece in the ring, else put together in `spare`.
    #[inline]
    pub fn record<'a>(
        &'a self,
        format: &Format,
        length: usize,
        spare: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        match (self.backlog.front(), self.bytes(0, length)) {
            (Some(record), _) => record.expand(spare),
            (None, whole) if whole.len() == length => whole,
            (None, _) => self.copy_out(format, length, 0).expand(spare),
        }
    }

    #[inline]
    pub fn consume(&mut self, length: usize) {
        match self.backlog.pop_front() {
            Some(record) => self.backlog_bytes -= record.bytes.len(),
            None => self.release(length),
        }
    }

    /// Makes room while we are too slow: samples are mostly empty room, which the backlog omits.
    pub fn spill_if_crowded(&mut self, format: &Format) {
        self.head = self.position(HEAD).load(Ordering::Acquire);
        // Up to half full is usual when we wake.
        if self.unread() <= self.size / 8 * 5 {
            return;
        }
        while self.backlog_bytes < self.size / 2
            && let Some((length, time_ns)) = self.peek_in_ring(format)
        {
            let record = self.copy_out(format, length, time_ns);
            self.backlog_bytes += record.bytes.len();
            self.backlog.push_back(record);
            self.release(length);
        }
    }

    #[cold]
    fn copy_out(&self, format: &Format, length: usize, time_ns: u64) -> Compact {
        let word = |at| format.endian.u64(self.bytes(at, 8), 0);
        let unused = format.unused_room(self.bytes(0, HEADER_BYTES), word);
        let unused = unused.filter(|unused| unused.end <= length).unwrap_or(0..0);
        let mut bytes = Vec::with_capacity(length - unused.len());
        for mut part in [0..unused.start, unused.end..length] {
            while let piece @ [_, ..] = self.bytes(part.start, part.len()) {
                bytes.extend_from_slice(piece);
                part.start += piece.len();
            }
        }
        Compact { length, time_ns, gap: unused.start, bytes }
    }

    #[inline]
    fn release(&mut self, length: usize) {
        self.tail = self.tail.wrapping_add(length.min(self.unread()));
        self.position(TAIL).store(self.tail, Ordering::Release);
    }
}

/// A record without the part of its room that the kernel did not fill.
struct Compact {
    length: usize,
    time_ns: u64,
    /// Where that part began.
    gap: usize,
    bytes: Vec<u8>,
}

impl Compact {
    fn expand<'a>(&self, spare: &'a mut Vec<u8>) -> &'a [u8] {
        let (before, after) = self.bytes.split_at(self.gap.min(self.bytes.len()));
        spare.resize(spare.len().max(self.length), 0);
        spare[..before.len()].copy_from_slice(before);
        spare[self.length - after.len()..self.length].copy_from_slice(after);
        &spare[..self.length]
    }
}

impl AsRawFd for Ring {
    fn as_raw_fd(&self) -> RawFd {
        self.owner.as_raw_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no borrow of it outlives `self`.
        unsafe { libc::munmap(self.mapping.cast(), self.page_size + self.size) };
    }
}
