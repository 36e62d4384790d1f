//! The programs, libraries and other code that processes map. Each is parsed when first hit.

use crate::blocks::{Blocks, CachedFile};
use crate::perf::{KERNEL_PID, Mmap};
use crate::space::{Mapping, Space};
use crate::{HashMap, MappedFile, System, convert};
use alloc::rc::{Rc, Weak};
use alloc::vec::Vec;
use pocketprof_elf::{FileOffset, Headers, Identity, Machine, Source};
use pocketprof_recording::{Module, ModuleId, ModuleKind, ProcessId, Sink};
use pocketprof_unwind::{Call, FrameInfo, Image, Scratch};

/// The code that kernels map into processes is a few pages long.
const MAX_VIRTUAL_BYTES: u64 = 1 << 20;
/// Unmapped modules are kept, with their rules, until there are this many modules.
const KEPT_MODULES: usize = 256;

/// Addresses in no known mapping belong to this one.
pub(crate) const UNKNOWN: ModuleId = ModuleId(0);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    path: Vec<u8>,
    version: Option<[u64; 4]>,
    owner: Option<ProcessId>,
}

struct Entry {
    module: Module,
    version: Option<[u64; 4]>,
    file: Option<Weak<dyn Source>>,
    image: Option<Image>,
    /// For generated code that came with a `fork`: the process that first mapped it.
    origin_pid: Option<u32>,
    is_parsed: bool,
    /// In this epoch.
    is_defined: bool,
}

pub(crate) struct Modules {
    entries: HashMap<ModuleId, Entry>,
    ids: HashMap<Key, ModuleId>,
    next_id: u32,
    crowded_at: usize,
    blocks: Blocks,
    scratch: Scratch,
}

impl Modules {
    pub fn new() -> Modules {
        let mut modules = Modules {
            entries: HashMap::default(),
            ids: HashMap::default(),
            next_id: UNKNOWN.0,
            crowded_at: KEPT_MODULES,
            blocks: Blocks::default(),
            scratch: Scratch::default(),
        };
        modules.intern(Module { path: b"[unknown]".into(), ..Module::default() }, None);
        modules
    }

    pub fn map(&mut self, mmap: &Mmap, process: ProcessId, system: &mut dyn System) -> Mapping {
        let mut kind = kind_of(mmap);
        let has_file = matches!(kind, ModuleKind::File | ModuleKind::Virtual);
        let mut file = if has_file { system.open(mmap) } else { None };
        // A file in memory may be a program, or a JIT compiler's view of its code.
        if mmap.path.starts_with(b"/memfd:")
            && file.as_ref().is_none_or(|file| Headers::parse(&*file.source).is_none())
        {
            (kind, file) = (ModuleKind::Anonymous, None);
        }
        let module = match kind {
            ModuleKind::Anonymous => anonymous(process),
            _ => Module { kind, path: mmap.plain_path().into(), ..Module::default() },
        };
        let (module, file) = self.intern(module, file);
        let (start, end) = (mmap.start.0, mmap.start.0.saturating_add(mmap.size));
        let bias = match kind {
            ModuleKind::File => mmap.offset.0.wrapping_sub(start),
            ModuleKind::Virtual => start.wrapping_neg(),
            _ => 0,
        };
        Mapping { start, end, bias, module, file }
    }

    /// Gives a forked child's generated code its own module: from now on, parent and child put
    /// different code at the same addresses.
    pub fn fork(&mut self, space: &mut Space, child: ProcessId, parent_pid: u32) {
        let is_generated = |id: &ModuleId| self.kind(*id) == ModuleKind::Anonymous;
        let mut mapped = space.mappings().iter().map(|mapping| mapping.module);
        let Some(inherited) = mapped.find(is_generated) else { return };
        let origin_pid = self.entries.get(&inherited).and_then(|entry| entry.origin_pid);
        let (own, _) = self.intern(anonymous(child), None);
        if let Some(entry) = self.entries.get_mut(&own) {
            entry.origin_pid = origin_pid.or(Some(parent_pid));
        }
        space.replace_module(inherited, own);
    }

    /// Returns the module's file, which is `file` unless the same one is already open.
    pub fn intern(
        &mut self,
        module: Module,
        file: Option<MappedFile>,
    ) -> (ModuleId, Option<Rc<dyn Source>>) {
        let version = file.as_ref().map(|file| file.version);
        let key = Key { path: module.path.clone(), version, owner: module.owner };
        let id = *self.ids.entry(key).or_insert(ModuleId(self.next_id));
        let entry = self.entries.entry(id).or_insert_with(|| {
            self.next_id += 1;
            Entry {
                module,
                version,
                file: None,
                image: None,
                origin_pid: None,
                is_parsed: false,
                is_defined: false,
            }
        });
        let source = entry.file.as_ref().and_then(Weak::upgrade).or_else(|| {
            let file = file?;
            entry.module.outer_path = file.outer_path;
            entry.file = Some(Rc::downgrade(&file.source));
            Some(file.source)
        });
        (id, source)
    }

    pub fn kind(&self, id: ModuleId) -> ModuleKind {
        self.entries.get(&id).map_or(ModuleKind::Unknown, |entry| entry.module.kind)
    }

    /// Tells `sink` of the module, once in each epoch.
    pub fn define(
        &mut self,
        mapping: &Mapping,
        (pid, machine): (u32, Machine),
        system: &mut dyn System,
        sink: &mut dyn Sink,
    ) {
        let Some(entry) = self.parsed(mapping, machine).filter(|entry| !entry.is_defined) else {
            return;
        };
        entry.is_defined = true;
        sink.module(mapping.module, &entry.module);
        system.module_hit(mapping.module, &entry.module, pid, entry.version);
        if let Some(origin_pid) = entry.origin_pid {
            system.code_is_inherited(mapping.module, origin_pid);
        }
    }

    pub fn frame_at(
        &mut self,
        mapping: &Mapping,
        offset: FileOffset,
        is_return: bool,
    ) -> FrameInfo {
        let Some(entry) = self.entries.get_mut(&mapping.module) else { return FrameInfo::UNKNOWN };
        match (&mut entry.image, &mapping.file) {
            (Some(image), Some(file)) => {
                let file =
                    CachedFile { blocks: &self.blocks, module: mapping.module, file: &**file };
                image.frame_at(&file, offset, is_return, &mut self.scratch)
            }
            _ => convert::frame_with_no_file(entry.module.kind),
        }
    }

    pub fn call_before(&mut self, mapping: &Mapping, address: u64, machine: Machine) -> Call {
        self.parsed(mapping, machine);
        let image = self.entries.get(&mapping.module).and_then(|entry| entry.image.as_ref());
        let (Some(image), Some(file)) = (image, &mapping.file) else { return Call::Indirect };
        let file = CachedFile { blocks: &self.blocks, module: mapping.module, file: &**file };
        image.call_before(&file, mapping.offset(address))
    }

    pub fn new_epoch(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.is_defined = false);
    }

    pub fn is_crowded(&self) -> bool {
        self.entries.len() >= self.crowded_at
    }

    /// Forgets all modules but these, which must be sorted. Their ids are never used again.
    pub fn keep_only(&mut self, mapped: &[ModuleId]) {
        let is_kept = |id: &ModuleId| *id == UNKNOWN || mapped.binary_search(id).is_ok();
        self.entries.retain(|id, _| is_kept(id));
        self.ids.retain(|_, id| is_kept(id));
        self.crowded_at = self.entries.len() * 2 + KEPT_MODULES;
    }

    fn parsed(&mut self, mapping: &Mapping, machine: Machine) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(&mapping.module)?;
        if let (false, Some(file)) = (entry.is_parsed, &mapping.file) {
            entry.is_parsed = true;
            entry.image = parse(&mut entry.module, &**file, machine).map(Image::new);
        }
        Some(entry)
    }
}

fn anonymous(owner: ProcessId) -> Module {
    let (kind, path) = (ModuleKind::Anonymous, b"[anonymous]".into());
    Module { kind, path, owner: Some(owner), ..Module::default() }
}

fn parse(module: &mut Module, file: &dyn Source, machine: Machine) -> Option<Headers> {
    if module.kind == ModuleKind::Virtual {
        module.image = file.read_vec(0, file.size().min(MAX_VIRTUAL_BYTES))?;
    }
    let headers = convert::headers(module.kind, file, machine)?;
    module.identity = Identity::of(file, &headers);
    module.machine = Some(headers.machine);
    module.layout = headers.layout.clone();
    Some(headers)
}

fn kind_of(mmap: &Mmap) -> ModuleKind {
    const ANONYMOUS: [&[u8]; 5] =
        [b"//anon", b"/dev/zero", b"/anon_hugepage", b"/SYSV", b"/dev/ashmem/"];
    match mmap.plain_path() {
        b"[vdso]" | b"[sigpage]" | b"[vectors]" => ModuleKind::Virtual,
        _ if mmap.pid == KERNEL_PID => ModuleKind::KernelModule,
        path if !path.starts_with(b"/") => ModuleKind::Anonymous,
        path if ANONYMOUS.iter().any(|start| path.starts_with(start)) => ModuleKind::Anonymous,
        _ => ModuleKind::File,
    }
}
