//! Decodes one record in place. The layouts are in `linux/perf_event.h`.

use super::{HEADER_BYTES, sample_type};
use core::ops::Range;
use pocketprof_elf::{Endian, FileOffset, RuntimeAddr};

const MMAP: u32 = 1;
const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;

const MISC_MODE_MASK: u16 = 7;
const MISC_USER: u16 = 2;
const MISC_COMM_EXEC: u16 = 1 << 13;
const MISC_MMAP_DATA: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;

const REGS_ABI_NONE: u64 = 0;
const REGS_ABI_64: u64 = 2;

/// The attributes of an event that decide how its records are laid out.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub endian: Endian,
    pub sample_type: u64,
    pub register_mask: u64,
    /// Whether records other than samples end in a thread, time and CPU too.
    pub sample_id_all: bool,
    /// The period of samples that do not state theirs.
    pub period: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Record<'a> {
    Sample(Sample<'a>),
    Mmap(Mmap<'a>),
    Comm { pid: u32, tid: u32, name: &'a [u8], is_exec: bool, time_ns: u64 },
    Fork { pid: u32, tid: u32, parent_pid: u32, parent_tid: u32, time_ns: u64 },
    Exit { tid: u32, time_ns: u64 },
    Lost(u64),
    Throttle,
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample<'a> {
    pub ip: u64,
    pub in_kernel: bool,
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub cpu: Option<u32>,
    pub period: u64,
    /// 64-bit addresses, leaf first, with markers where the context changes.
    pub call_chain: &'a [u8],
    /// `None` for a thread with no user side, and where the event does not copy stacks.
    pub user: Option<UserStack<'a>>,
    pub has_stack_copies: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UserStack<'a> {
    pub is_64_bit: bool,
    pub register_mask: u64,
    pub registers: &'a [u8],
    pub bytes: &'a [u8],
    /// The copy ended because its room did, and not at a page that could not be read.
    pub filled_its_room: bool,
}

/// A new executable mapping.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mmap<'a> {
    pub pid: u32,
    pub start: RuntimeAddr,
    pub size: u64,
    pub offset: FileOffset,
    pub path: &'a [u8],
    pub inode: Option<Inode>,
    /// `None` for a mapping that was there before recording began.
    pub time_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inode {
    pub device: (u32, u32),
    pub number: u64,
}

impl Mmap<'_> {
    /// The path without the mark that the kernel adds once the file has lost its name.
    pub fn plain_path(&self) -> &[u8] {
        self.path.strip_suffix(b" (deleted)").unwrap_or(self.path)
    }
}

struct Cursor<'a> {
    endian: Endian,
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    #[inline]
    fn take(&mut self, bytes: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(bytes).ok()?)
    }

    #[inline]
    fn u32(&mut self) -> Option<u32> {
        self.endian.u32(self.take(4)?, 0)
    }

    #[inline]
    fn u64(&mut self) -> Option<u64> {
        self.endian.u64(self.take(8)?, 0)
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        self.rest.split(|&byte| byte == 0).next()
    }
}

impl Format {
    /// The whole length of the record that `header` starts.
    #[inline]
    pub fn length(&self, header: &[u8]) -> Option<usize> {
        self.endian.u16(header, 6).map(usize::from).filter(|&length| length >= HEADER_BYTES)
    }

    /// Where in a record its time is, if it has one.
    #[inline]
    pub fn time_offset(&self, header: &[u8]) -> Option<usize> {
        if !self.has(sample_type::TIME) {
            None
        } else if self.endian.u32(header, 0)? == SAMPLE {
            Some(HEADER_BYTES + self.bytes_of(sample_type::IP | sample_type::TID))
        } else {
            let from_end = self.bytes_of(sample_type::TIME | sample_type::CPU);
            self.length(header)?.checked_sub(from_end).filter(|_| self.sample_id_all)
        }
    }

    /// The part of a sample's room for its stack that the kernel did not fill, and that
    /// [`Self::parse`] does not read. `word` gives the record's 64-bit word at an offset.
    pub fn unused_room(
        &self,
        header: &[u8],
        word: impl Fn(usize) -> Option<u64>,
    ) -> Option<Range<usize>> {
        use sample_type::{CALLCHAIN, CPU, IP, PERIOD, STACK_USER, TID, TIME};
        (self.endian.u32(header, 0)? == SAMPLE && self.has(STACK_USER)).then_some(())?;
        let small = |at| u16::try_from(word(at)?).ok().map(usize::from);
        let mut at = HEADER_BYTES + self.bytes_of(IP | TID | TIME | CPU | PERIOD);
        if self.has(CALLCHAIN) {
            at += 8 + 8 * small(at)?;
        }
        word(at).filter(|&abi| abi != REGS_ABI_NONE)?;
        at += 8 + 8 * self.register_mask.count_ones() as usize;
        let (start, end) = (at + 8, at + 8 + small(at).filter(|&room| room > 0)?);
        Some((start + small(end)?).min(end)..end)
    }

    #[inline]
    fn bytes_of(&self, fields: u64) -> usize {
        8 * (self.sample_type & fields).count_ones() as usize
    }

    /// `None` if the record is shorter than its contents.
    #[inline]
    pub fn parse<'a>(&self, record: &'a [u8]) -> Option<Record<'a>> {
        let (kind, misc) = (self.endian.u32(record, 0)?, self.endian.u16(record, 4)?);
        let body = &mut Cursor { endian: self.endian, rest: record.get(HEADER_BYTES..)? };
        if kind == SAMPLE {
            return self.sample(misc, body).map(Record::Sample);
        }
        let time_ns = self.time_offset(record).and_then(|at| self.endian.u64(record, at));
        Some(match kind {
            MMAP | MMAP2 if misc & MISC_MMAP_DATA == 0 => {
                let (pid, _tid) = (body.u32()?, body.u32()?);
                let (start, size) = (RuntimeAddr(body.u64()?), body.u64()?);
                let offset = FileOffset(body.u64()?);
                let mut inode = None;
                if kind == MMAP2 {
                    let found = Inode { device: (body.u32()?, body.u32()?), number: body.u64()? };
                    inode = Some(found).filter(|_| misc & MISC_MMAP_BUILD_ID == 0);
                    // The inode's generation, the protection and the flags.
                    body.take(16)?;
                }
                Record::Mmap(Mmap { pid, start, size, offset, path: body.text()?, inode, time_ns })
            }
            COMM => Record::Comm {
                pid: body.u32()?,
                tid: body.u32()?,
                name: body.text()?,
                is_exec: misc & MISC_COMM_EXEC != 0,
                time_ns: time_ns.unwrap_or(0),
            },
            FORK | EXIT => {
                let (pid, parent_pid, tid, parent_tid) =
                    (body.u32()?, body.u32()?, body.u32()?, body.u32()?);
                let time_ns = body.u64().unwrap_or(0);
                match kind {
                    FORK => Record::Fork { pid, tid, parent_pid, parent_tid, time_ns },
                    _ => Record::Exit { tid, time_ns },
                }
            }
            LOST => Record::Lost(self.endian.u64(body.rest, 8)?),
            THROTTLE => Record::Throttle,
            _ => Record::Other,
        })
    }

    #[inline]
    fn has(&self, field: u64) -> bool {
        self.sample_type & field != 0
    }

    #[inline]
    fn sample<'a>(&self, misc: u16, body: &mut Cursor<'a>) -> Option<Sample<'a>> {
        let mut sample = Sample {
            in_kernel: misc & MISC_MODE_MASK != MISC_USER,
            period: self.period,
            has_stack_copies: self.has(sample_type::REGS_USER) && self.has(sample_type::STACK_USER),
            ..Sample::default()
        };
        if self.has(sample_type::IP) {
            sample.ip = body.u64()?;
        }
        if self.has(sample_type::TID) {
            (sample.pid, sample.tid) = (body.u32()?, body.u32()?);
        }
        if self.has(sample_type::TIME) {
            sample.time_ns = body.u64()?;
        }
        if self.has(sample_type::CPU) {
            (sample.cpu, _) = (Some(body.u32()?), body.u32()?);
        }
        if self.has(sample_type::PERIOD) {
            sample.period = body.u64()?;
        }
        if self.has(sample_type::CALLCHAIN) {
            let bytes = body.u64()?.checked_mul(8)?;
            sample.call_chain = body.take(bytes)?;
        }
        let abi = if sample.has_stack_copies { body.u64()? } else { REGS_ABI_NONE };
        if abi != REGS_ABI_NONE {
            let registers = body.take(8 * u64::from(self.register_mask.count_ones()))?;
            let room = body.u64()?;
            let copy = body.take(room)?;
            let filled = if room == 0 { 0 } else { body.u64()? };
            sample.user = Some(UserStack {
                is_64_bit: abi == REGS_ABI_64,
                register_mask: self.register_mask,
                registers,
                bytes: copy.get(..usize::try_from(filled).ok()?)?,
                filled_its_room: filled == room,
            });
        }
        Some(sample)
    }
}
