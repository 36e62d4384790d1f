//! One table for both things that a frame needs: its id in the recording, and its rule.
//!
//! Keys are offsets in modules, so rules serve every process that maps the file, and no change of
//! mappings can make one stale.

use crate::modules::{self, Modules};
use crate::space::{Mapping, Space};
use crate::{System, convert};
use alloc::vec::Vec;
use core::hash::BuildHasher;
use hashbrown::HashTable;
use pocketprof_elf::{FileOffset, Machine, RuntimeAddr};
use pocketprof_recording::{LocationId, ModuleId, ModuleKind, Sink};
use pocketprof_unwind::{Call, FrameInfo, Frames, Pc, Rule};
use rustc_hash::FxBuildHasher;

/// Just under what a table of 32 Ki slots holds.
const MAX_LOCATIONS: usize = 26_000;
const NONE: u32 = u32::MAX;

struct Entry {
    /// With the Thumb or MIPS16 bit.
    offset: u64,
    /// The module's id, doubled, plus one for a return address.
    module_and_kind: u32,
    /// [`NONE`] until it is defined in this epoch.
    id: u32,
    /// Bytes back to the function's start, or [`NONE`].
    function_distance: u32,
    rule: Rule,
}

#[inline]
fn hash(offset: u64, module_and_kind: u32) -> u64 {
    FxBuildHasher.hash_one((offset, module_and_kind))
}

#[derive(Default)]
pub(crate) struct Locations {
    entries: HashTable<Entry>,
    next_id: u32,
}

impl Locations {
    pub fn is_full(&self) -> bool {
        self.entries.len() >= MAX_LOCATIONS
    }

    /// Forgets ids, but keeps the rules that there is room for.
    pub fn new_epoch(&mut self) {
        if self.is_full() {
            // Return addresses recur far more than interrupted instructions do.
            let is_kept = |entry: &mut Entry| entry.module_and_kind & 1 == 1 && entry.id != NONE;
            let kept: Vec<Entry> =
                self.entries.extract_if(is_kept).take(MAX_LOCATIONS / 3).collect();
            self.entries.clear();
            kept.into_iter().for_each(|entry| _ = self.insert(entry));
        }
        self.entries.iter_mut().for_each(|entry| entry.id = NONE);
        self.next_id = 0;
    }

    fn insert(&mut self, entry: Entry) -> &mut Entry {
        let hash = |entry: &Entry| hash(entry.offset, entry.module_and_kind);
        self.entries.insert_unique(hash(&entry), entry, hash).into_mut()
    }
}

/// Collects one sample's frames, innermost first.
pub(crate) struct Walker<'a> {
    pub locations: &'a mut Locations,
    pub modules: &'a mut Modules,
    pub system: &'a mut dyn System,
    pub sink: &'a mut dyn Sink,
    pub frames: &'a mut Vec<LocationId>,
    pub pid: u32,
    pub machine: Machine,
    pub space: &'a Space,
    pub kernel: &'a Space,
    /// The mapping of the last frame, which is mostly that of the next.
    pub mapping: Option<&'a Mapping>,
    pub last_sp: u64,
    pub met_new_code: bool,
}

impl<'a> Walker<'a> {
    #[inline]
    pub fn user_mapping(&mut self, address: u64) -> Option<&'a Mapping> {
        if !self.mapping.is_some_and(|mapping| mapping.contains(address)) {
            // ARM's helper page lies among the kernel's addresses, and is the only one with bytes.
            let shared = || self.kernel.find(address).filter(|mapping| mapping.file.is_some());
            self.mapping = self.space.find(address).or_else(shared);
        }
        self.mapping
    }

    pub fn push_kernel(&mut self, pc: Pc) {
        match self.kernel.find(pc.address.0) {
            Some(mapping) => _ = self.push_in(mapping, pc),
            None => self.push_unmapped(pc),
        }
    }

    pub fn push_unmapped(&mut self, pc: Pc) {
        let all = Mapping { start: 0, end: 0, bias: 0, module: modules::UNKNOWN, file: None };
        self.push_in(&all, pc);
    }

    #[inline]
    fn push_in(&mut self, mapping: &Mapping, pc: Pc) -> Rule {
        let offset = mapping.offset(pc.address.0).0;
        let module_and_kind = mapping.module.0 << 1 | u32::from(pc.is_return);
        let is_it =
            |entry: &Entry| (entry.offset, entry.module_and_kind) == (offset, module_and_kind);
        match self.locations.entries.find(hash(offset, module_and_kind), is_it) {
            Some(entry) if entry.id != NONE => {
                self.frames.push(LocationId(entry.id));
                entry.rule
            }
            _ => self.push_new(mapping, offset, module_and_kind),
        }
    }

    #[cold]
    fn push_new(&mut self, mapping: &Mapping, offset: u64, module_and_kind: u32) -> Rule {
        let (module, is_return) = (ModuleId(module_and_kind >> 1), module_and_kind & 1 == 1);
        let plain_offset = offset & !u64::from(self.machine.arch.has_mode_bit());
        self.modules.define(mapping, (self.pid, self.machine), self.system, self.sink);

        let id = self.locations.next_id;
        let is_it =
            |entry: &Entry| (entry.offset, entry.module_and_kind) == (offset, module_and_kind);
        let entry = match self.locations.entries.find_mut(hash(offset, module_and_kind), is_it) {
            Some(entry) => entry,
            None => {
                self.met_new_code = true;
                let info = self.modules.frame_at(mapping, FileOffset(offset), is_return);
                let distance =
                    info.function_start.and_then(|start| plain_offset.checked_sub(start.0));
                let function_distance = distance.and_then(|n| n.try_into().ok()).unwrap_or(NONE);
                let rule = info.rule;
                self.locations.insert(Entry {
                    offset,
                    module_and_kind,
                    id: NONE,
                    function_distance,
                    rule,
                })
            }
        };
        if !entry.rule.is_frame() {
            return entry.rule;
        }
        entry.id = id;

        let has_start = entry.function_distance != NONE;
        let function_start =
            has_start.then(|| FileOffset(plain_offset - u64::from(entry.function_distance)));
        let info = FrameInfo { rule: entry.rule, function_start };
        let location = convert::location(module, FileOffset(plain_offset), is_return, info);
        self.sink.location(&location);
        if let ModuleKind::Kernel | ModuleKind::KernelModule | ModuleKind::Anonymous =
            self.modules.kind(module)
        {
            self.system.needs_symbol(module, location.probe());
        }
        self.frames.push(LocationId(id));
        let rule = entry.rule;
        self.locations.next_id += 1;
        rule
    }
}

impl Frames for Walker<'_> {
    #[inline]
    fn push(&mut self, pc: Pc, sp: u64) -> Option<Rule> {
        let mapping = self.user_mapping(pc.address.0)?;
        self.last_sp = sp;
        Some(self.push_in(mapping, pc)).filter(|rule| !matches!(rule, Rule::NotCaller))
    }

    fn highest_address(&self) -> u64 {
        self.space.mappings().last().map_or(u64::MAX, |mapping| mapping.end - 1)
    }

    fn call_before(&mut self, address: RuntimeAddr) -> Call {
        match self.space.find(address.0) {
            Some(mapping) => self.modules.call_before(mapping, address.0, self.machine),
            None => Call::None,
        }
    }
}
