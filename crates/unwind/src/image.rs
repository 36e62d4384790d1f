//! One program or library, and the order in which its sources of rules are asked.

use crate::analysis::{self, Analyser, Question};
use crate::cfi::{self, Lookup, Table};
use crate::code::Code;
use crate::decode::{self, Blocks, Isa, Text};
use crate::signal::SignalFrame;
use crate::{Call, Rule, Saved, exidx, frame_pointer};
use alloc::vec::Vec;
use core::sync::atomic::{AtomicUsize, Ordering};
use pocketprof_elf::{ElfAddr, FileOffset, Headers, Source};

/// Start-up code with no table is this short.
const MAX_ENTRY_CODE_BYTES: u64 = 128;
const MIPS_SYSCALL: u32 = 0xc;

/// What is known of the frame at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameInfo {
    pub rule: Rule,
    pub function_start: Option<FileOffset>,
}

impl FrameInfo {
    pub const UNKNOWN: FrameInfo = FrameInfo { rule: Rule::Unknown, function_start: None };
}

/// Working memory that all images share.
#[derive(Default)]
pub struct Scratch {
    cfi: cfi::Scratch,
    blocks: Blocks,
    analyser: Analyser,
}

/// It holds indexes only; each call is given the file to read.
pub struct Image {
    /// Its name in the caches of any [`Scratch`].
    id: usize,
    headers: Headers,
    eh_frame: Table,
    debug_frame: Table,
}

impl Image {
    pub fn new(headers: Headers) -> Image {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let id = COUNT.fetch_add(1, Ordering::Relaxed);
        Image { id, headers, eh_frame: Table::eh_frame(), debug_frame: Table::debug_frame(None) }
    }

    pub fn headers(&self) -> &Headers {
        &self.headers
    }

    /// Uses the `.debug_frame` of a separate debug file.
    pub fn set_debug_frame(&mut self, section: Vec<u8>) {
        self.debug_frame = Table::debug_frame(Some(section));
    }

    /// `offset` keeps the Thumb or MIPS16 bit as [`Pc`](crate::Pc) does.
    pub fn frame_at(
        &mut self,
        file: &dyn Source,
        offset: FileOffset,
        is_return: bool,
        scratch: &mut Scratch,
    ) -> FrameInfo {
        let Some(site) = Site::at(&self.headers, offset, is_return) else {
            return FrameInfo::UNKNOWN;
        };
        let (rule, start) = self.rule_and_start(file, site, scratch);
        let function_start = start.and_then(|start| self.headers.layout.offset(ElfAddr(start)));
        FrameInfo { rule, function_start }
    }

    fn rule_and_start(&mut self, file: &dyn Source, site: Site, scratch: &mut Scratch) -> Found {
        let code = Code { file, headers: &self.headers };
        let signal = || {
            let (frame, start) = SignalFrame::at(code, site.address, site.is_return)?;
            Some((Rule::Signal(frame), Some(start)))
        };
        // No call precedes a handler's return address, so the entry before it may be another's.
        // On x86 a spare byte prevents that, and saves us reading the code of every caller.
        let isa = Isa::of(self.headers.machine, site.mode_bit);
        let checks_first = site.is_return && isa.is_some();
        if checks_first && let Some(found) = signal() {
            return found;
        }
        let mut tables = Tables { rule: Rule::Unknown, start: None, floor: 0 };
        for table in [&mut self.eh_frame, &mut self.debug_frame] {
            match table.lookup(code, site.probe(), &mut scratch.cfi) {
                Lookup::Found { rule, start } => (tables.rule, tables.start) = (rule, Some(start)),
                Lookup::Gap { previous_end } => tables.floor = tables.floor.max(previous_end),
            }
            if tables.rule != Rule::Unknown {
                break;
            }
        }
        if !checks_first
            && tables.rule == Rule::Unknown
            && let Some(found) = signal()
        {
            return found;
        }
        match (isa, tables.rule) {
            (Some(isa), _) => self
                .with_analysis(code, site, isa, tables, scratch)
                .unwrap_or((tables.rule, tables.start)),
            (None, Rule::Unknown) => {
                // `makecontext` has its function return to the first byte of another.
                let next = self.eh_frame.lookup(code, site.address, &mut scratch.cfi);
                let starts_function =
                    matches!(next, Lookup::Found { start, .. } if start == site.address);
                if site.is_return
                    && starts_function
                    && frame_pointer::call_before(code, site.address) == Call::None
                {
                    return (Rule::BeyondRoot, None);
                }
                x86_without_tables(code, site, tables)
            }
            (None, rule) => (rule, tables.start),
        }
    }

    /// `None` if the address is not in code.
    fn with_analysis(
        &self,
        code: Code,
        site: Site,
        isa: Isa,
        tables: Tables,
        scratch: &mut Scratch,
    ) -> Option<Found> {
        let mut text = Text::around(code, site.probe(), &mut scratch.blocks)?;
        let (address, is_return) = (site.address as u32, site.is_return);
        if is_return {
            if decode::call_before(&mut text, isa, address).is_none() {
                let is_root = analysis::ends_coroutine(&mut text, isa, address);
                return Some((if is_root { Rule::BeyondRoot } else { Rule::NotCaller }, None));
            }
            if analysis::starts_program(&mut text, isa, address) {
                return Some((Rule::BeyondRoot, None));
            }
        }
        // Tables are right at calls. Elsewhere many are not: clang long left out epilogues.
        match tables.rule {
            Rule::Unknown => {}
            Rule::Step(step)
                if !is_return || step.return_address == Saved::In(isa.convention().followed[0]) => {
            }
            rule => return Some((rule, tables.start)),
        }
        let entry = exidx::Entry::find(code, site.probe() as u32);
        let floors = [
            tables.start.or(Some(tables.floor)),
            entry.as_ref().map(|entry| entry.start.into()),
            self.headers.text.map(|text| text.address.0),
            Some(self.headers.entry.0 & !1),
        ];
        let floors =
            floors.into_iter().flatten().filter(|floor| (1..=site.probe()).contains(floor));
        let floor = floors.max().and_then(|floor| text.low_address(floor));
        let may_catch = entry.as_ref().is_none_or(|entry| entry.may_catch(code));
        let knows_isa = is_return || isa != Isa::Arm;
        let question =
            Question { image: self.id, address, is_return, isa, knows_isa, floor, may_catch };
        let answer = scratch.analyser.answer(&mut text, question);
        let start = tables.start.or(answer.start.map(|start| text.full_address(start)));

        // A later function may only have inherited the entry. One with landing pads is seldom last.
        let is_own = |entry: &exidx::Entry| match answer.start {
            Some(start) if start == entry.start => true,
            start => answer.rule == Rule::Unknown && (start.is_none() || entry.may_catch(code)),
        };
        let mut rule = match (answer.rule, tables.rule) {
            (rule, _) if answer.is_proven => rule,
            (_, Rule::Step(_)) if !is_return => tables.rule,
            (rule, _) if !is_return || rule == Rule::Root => rule,
            (Rule::Unknown, _) if isa == Isa::Aarch64 => {
                Rule::FramePointer { prologue_distance: None }
            }
            (rule, _) => entry.filter(is_own).and_then(|entry| entry.rule(code)).unwrap_or(rule),
        };
        if let (Isa::Mips, false, Rule::Step(step)) = (isa, is_return, &mut rule)
            && text.word(address.wrapping_sub(4)) == MIPS_SYSCALL
        {
            for saved in &mut step.frame {
                if let Saved::In(register) = *saved {
                    *saved = Saved::InUnlessStale(register);
                }
            }
        }
        Some((rule, start))
    }

    pub fn call_before(&self, file: &dyn Source, offset: FileOffset) -> Call {
        let Some(site) = Site::at(&self.headers, offset, true) else { return Call::None };
        let code = Code { file, headers: &self.headers };
        let Some(isa) = Isa::of(self.headers.machine, site.mode_bit) else {
            return frame_pointer::call_before(code, site.address);
        };
        let (mut blocks, address) = (Blocks::default(), site.address as u32);
        let text = Text::around(code, site.probe(), &mut blocks);
        match text.and_then(|mut text| decode::call_before(&mut text, isa, address)) {
            Some(Some(target)) => Call::Direct(target.wrapping_sub(address) as i32),
            Some(None) => Call::Indirect,
            None => Call::None,
        }
    }
}

/// A rule, and the start of its function.
type Found = (Rule, Option<u64>);

/// The address of a frame in its file.
#[derive(Clone, Copy)]
struct Site {
    address: u64,
    mode_bit: bool,
    is_return: bool,
}

impl Site {
    fn at(headers: &Headers, offset: FileOffset, is_return: bool) -> Option<Site> {
        let mode_bit = headers.machine.arch.has_mode_bit() && offset.0 & 1 == 1;
        let offset = offset.0 - u64::from(mode_bit);
        // The kernel's page of signal code can start with a handler's return address.
        let back = u64::from(is_return && offset != 0);
        let address = headers.layout.address(FileOffset(offset - back))?.0.wrapping_add(back);
        Some(Site { address, mode_bit, is_return })
    }

    /// A call that never returns can end its function, or its segment. So look up the call.
    fn probe(&self) -> u64 {
        self.address.wrapping_sub(self.is_return.into())
    }
}

/// What the DWARF tables say of an address.
#[derive(Clone, Copy)]
struct Tables {
    rule: Rule,
    start: Option<u64>,
    /// Where the last function before it that has an entry ends.
    floor: u64,
}

fn x86_without_tables(code: Code, site: Site, tables: Tables) -> Found {
    /// What musl's `clone` does when a thread's function returns: it passes the result to `exit`.
    const THREAD_EXITS: [&[u8]; 2] =
        [b"\x89\xc7\x31\xc0\xb0\x3c\x0f\x05", b"\x89\xc3\x31\xc0\x40\xcd\x80"];
    /// Where `makecontext` has its function return to: it drops the arguments and tests `uc_link`.
    const I686_COROUTINE_EXIT: &[u8] = b"\x8d\x24\x9c\x83\x3c\x24\0";
    let Site { address, is_return, .. } = site;
    let entry = code.headers.entry.0;
    if entry != 0
        && entry >= tables.floor
        && site.probe().wrapping_sub(entry) < MAX_ENTRY_CODE_BYTES
    {
        let rule = frame_pointer::rule(code, address, is_return, entry);
        if rule == (Rule::FramePointer { prologue_distance: None }) {
            return (Rule::Root, Some(entry));
        }
    }
    let mut buffer = [0; 8];
    let here = code.read(address, &mut buffer);
    if is_return && here.starts_with(I686_COROUTINE_EXIT) {
        return (Rule::BeyondRoot, None);
    }
    if THREAD_EXITS.iter().any(|exit| here.starts_with(exit)) || is_musl_start(code, address, here)
    {
        return (Rule::Root, None);
    }
    let floor = tables.start.unwrap_or(tables.floor);
    (frame_pointer::rule(code, address, is_return, floor), tables.start)
}

/// On x86-64 musl's `exit(main(argc, argv, envp))`, known by how it computes `envp`.
fn is_musl_start(code: Code, address: u64, here: &[u8]) -> bool {
    let mut buffer = [0; 64];
    let before = code.read_before(address, &mut buffer);
    let finds_environment = |bytes: &[u8]| matches!(bytes, [0x8d, _, 0xc2 | 0xf2, 0x08]);
    here.starts_with(b"\x89\xc7\xe8")
        && matches!(before, [.., 0xff, 0xd0..=0xd7])
        && before.windows(4).any(finds_environment)
}
