//! The stepped program's address space, as our walk asks about it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pocketprof_elf::{ElfAddr, FileOffset, Headers, Layout, RuntimeAddr, Segment};
use pocketprof_unwind::{Call, Frames, Image, Pc, Rule, Scratch};

use super::stub::Stub;
use crate::qemu::Mapping;
use crate::{Stripped, Tables};

const PAGE_BYTES: u64 = 4096;

struct Module {
    /// With an empty path for the kernel's own code.
    mapping: Mapping,
    bytes: Vec<u8>,
    image: Image,
}

/// A position in a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Spot {
    module: usize,
    offset: FileOffset,
}

#[derive(Default)]
pub struct Space {
    modules: Vec<Module>,
    rules: HashMap<(Spot, bool), Rule>,
    scratch: Scratch,
    /// The frames of the last walk, innermost first.
    pub walked: Vec<(Pc, Rule)>,
}

impl Space {
    /// Learns of the code at `address`, which the CPU is known to run.
    pub fn cover(&mut self, stub: &Stub, address: u64) -> Result<()> {
        if self.spot(address).is_some() {
            return Ok(());
        }
        let file = stub.mappings()?.into_iter().find(|file| file.addresses.contains(&address));
        let (Stripped { bytes, headers }, mapping) = match file {
            Some(mapping) => (Stripped::read(&mapping.path, Tables::Loaded)?, mapping),
            None => kernel_page(stub, address & !(PAGE_BYTES - 1)),
        };
        self.modules.push(Module { mapping, bytes, image: Image::new(headers) });
        Ok(())
    }

    fn spot(&self, address: u64) -> Option<Spot> {
        let module = self.modules.iter().position(|m| m.mapping.addresses.contains(&address))?;
        Some(Spot { module, offset: FileOffset(self.modules[module].mapping.offset_of(address)) })
    }

    /// The file and the ELF address of `address`.
    pub fn locate(&self, address: u64) -> Option<(&Path, ElfAddr)> {
        let Spot { module, offset } = self.spot(address)?;
        let module = &self.modules[module];
        Some((&module.mapping.path, module.image.headers().layout.address(offset)?))
    }

    pub fn describe(&self, address: u64) -> String {
        match self.locate(address) {
            Some((path, address)) => {
                let name = path.file_name().unwrap_or("[kernel]".as_ref());
                format!("{}:{:x}", name.display(), address.0)
            }
            None => format!("{address:#x}"),
        }
    }
}

/// QEMU's stand-in for the kernel's signal page, or for ARM's helpers.
fn kernel_page(stub: &Stub, start: u64) -> (Stripped, Mapping) {
    let (offset, address) = (FileOffset(0), ElfAddr(0));
    let layout = Layout(vec![Segment { offset, address, size: PAGE_BYTES, executable: true }]);
    let headers = Headers { layout, ..Headers::empty(stub.machine) };
    let mapping = Mapping { addresses: start..start + PAGE_BYTES, offset: 0, path: PathBuf::new() };
    (Stripped { bytes: stub.read(start, PAGE_BYTES), headers }, mapping)
}

impl Frames for Space {
    fn push(&mut self, pc: Pc, _sp: u64) -> Option<Rule> {
        let spot = self.spot(pc.address.0)?;
        let Module { bytes, image, .. } = &mut self.modules[spot.module];
        let find = || image.frame_at(bytes, spot.offset, pc.is_return, &mut self.scratch).rule;
        let rule = *self.rules.entry((spot, pc.is_return)).or_insert_with(find);
        if rule == Rule::NotCaller {
            return None;
        }
        self.walked.extend(rule.is_frame().then_some((pc, rule)));
        Some(rule)
    }

    fn call_before(&mut self, address: RuntimeAddr) -> Call {
        self.spot(address.0).map_or(Call::None, |Spot { module, offset }| {
            let Module { bytes, image, .. } = &self.modules[module];
            image.call_before(bytes, offset)
        })
    }
}
