//! Unwinds a recording's raw stack copies again, with the host's debug files and today's unwinder.

use crate::{Builder, Host};
use pocketprof_capture::convert;
use pocketprof_elf::{FileOffset, Machine, RuntimeAddr, Source};
use pocketprof_profile::{LocationId, ModuleId, ModuleKind, ProcessId, StackEnd, ThreadId};
use pocketprof_recording::{Mapped, StackCopy};
use pocketprof_unwind::{Abi, Call, Frames, Image, Pc, Registers, Rule, Scratch, Stack, walk};
use rustc_hash::FxHashMap;

/// The user side of the sample with this thread and time, leaf first.
pub(crate) struct Rewalked {
    pub thread: ThreadId,
    pub time_ns: u64,
    pub frames: Vec<LocationId>,
    pub end: StackEnd,
}

/// Module and process ids are the recording's; location ids are the profile's.
pub(crate) struct Rewalker<'a> {
    mappings: FxHashMap<ProcessId, Vec<Mapped>>,
    modules: Modules<'a>,
}

struct Modules<'a> {
    host: &'a mut dyn Host,
    files: FxHashMap<ModuleId, Code>,
    frames: FxHashMap<(ModuleId, FileOffset, bool), (Rule, Option<LocationId>)>,
    scratch: Scratch,
}

struct Code {
    kind: ModuleKind,
    image: Option<(Image, Box<dyn Source>)>,
}

impl<'a> Rewalker<'a> {
    pub fn new(host: &'a mut dyn Host) -> Rewalker<'a> {
        let (mappings, files, frames, scratch) = Default::default();
        Rewalker { mappings, modules: Modules { host, files, frames, scratch } }
    }

    pub fn set_mappings(&mut self, process: ProcessId, mappings: &[Mapped]) {
        self.mappings.insert(process, mappings.into());
    }

    /// After damage they may be out of date, and each epoch gives them anew.
    pub fn forget_mappings(&mut self) {
        self.mappings.clear();
    }

    /// `None` if the walk needs a file that the host lacks: then the device's walk is the better.
    pub fn walk(
        &mut self,
        process: ProcessId,
        copy: &StackCopy,
        builder: &mut Builder,
    ) -> Option<Rewalked> {
        let mut registers = Registers::default();
        registers.pc = copy.pc;
        copy.registers.iter().for_each(|&(number, value)| registers.set(number, value));
        let start = registers.get(Abi::of(copy.machine.arch)?.sp)?;
        let mut walker = Walker {
            mappings: self.mappings.get(&process)?,
            modules: &mut self.modules,
            builder,
            machine: copy.machine,
            frames: Vec::new(),
            lacks_file: false,
        };
        let end = walk(copy.machine, registers, Stack { start, bytes: &copy.bytes }, &mut walker);
        (!walker.lacks_file && !walker.frames.is_empty()).then(|| Rewalked {
            thread: copy.thread,
            time_ns: copy.time_ns,
            frames: walker.frames,
            end: convert::stack_end(end, copy.filled_its_room),
        })
    }
}

struct Walker<'a, 'host, 'builder> {
    mappings: &'a [Mapped],
    modules: &'a mut Modules<'host>,
    builder: &'a mut Builder<'builder>,
    machine: Machine,
    frames: Vec<LocationId>,
    lacks_file: bool,
}

impl Walker<'_, '_, '_> {
    /// Also makes sure that the module is in `modules.files`.
    fn locate(&mut self, RuntimeAddr(address): RuntimeAddr) -> Option<(ModuleId, FileOffset)> {
        let index = self.mappings.partition_point(|mapping| mapping.end <= address);
        let mapping = self.mappings.get(index).filter(|mapping| mapping.start <= address)?;
        let Modules { host, files, .. } = self.modules;
        let code = files.entry(mapping.module).or_insert_with(|| {
            let module = self.builder.module_of(mapping.module);
            let image = module.and_then(|module| {
                let (file, debug_frame): (Box<dyn Source>, _) = match module.kind {
                    ModuleKind::File => {
                        host.unwind_files(module).map(|it| (it.code, it.debug_frame))?
                    }
                    ModuleKind::Virtual => (Box::new(module.image.clone()), None),
                    _ => return None,
                };
                let mut image = Image::new(convert::headers(module.kind, &*file, self.machine)?);
                debug_frame.into_iter().for_each(|section| image.set_debug_frame(section));
                Some((image, file))
            });
            Code { kind: module.map_or(ModuleKind::Unknown, |module| module.kind), image }
        });
        self.lacks_file |= code.image.is_none() && code.kind != ModuleKind::Anonymous;
        Some((mapping.module, FileOffset(address.wrapping_add(mapping.bias))))
    }
}

impl Frames for Walker<'_, '_, '_> {
    fn push(&mut self, pc: Pc, _sp: u64) -> Option<Rule> {
        let (module, offset) = self.locate(pc.address).filter(|_| !self.lacks_file)?;
        let Modules { files, frames, scratch, .. } = self.modules;
        let code = files.get_mut(&module)?;
        let (rule, location) = *frames.entry((module, offset, pc.is_return)).or_insert_with(|| {
            let info = match &mut code.image {
                Some((image, file)) => image.frame_at(&**file, offset, pc.is_return, scratch),
                None => convert::frame_with_no_file(code.kind),
            };
            let offset = FileOffset(offset.0 & !u64::from(self.machine.arch.has_mode_bit()));
            let location = convert::location(module, offset, pc.is_return, info);
            (info.rule, info.rule.is_frame().then(|| self.builder.intern_location(&location)))
        });
        self.frames.extend(location);
        Some(rule)
    }

    fn call_before(&mut self, address: RuntimeAddr) -> Call {
        let Some((module, offset)) = self.locate(address) else { return Call::None };
        let image = self.modules.files[&module].image.as_ref();
        image.map_or(Call::Indirect, |(image, file)| image.call_before(&**file, offset))
    }

    fn highest_address(&self) -> u64 {
        self.mappings.last().map_or(u64::MAX, |mapping| mapping.end.wrapping_sub(1))
    }
}
