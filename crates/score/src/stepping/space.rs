//! The stepped program's address space, as our walk asks about it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pocketprof_elf::{ElfAddr, FileOffset, Headers, Layout, RuntimeAddr, Segment};
use pocketprof_unwind::{Call, Frames, Image, Pc, Rule, Scratch};

use super::stub::Stub;
use crate::{Stripped, Tables};

const PAGE_BYTES: u64 = 4096;

pub struct Module {
    /// Empty for the kernel's own code.
    pub path: PathBuf,
    bytes: Vec<u8>,
    image: Image,
}

struct Mapping {
    start: u64,
    end: u64,
    offset: u64,
    module: usize,
}

/// A position in a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spot {
    module: usize,
    offset: FileOffset,
}

#[derive(Default)]
pub struct Space {
    modules: Vec<Module>,
    mappings: Vec<Mapping>,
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
        let maps = stub.maps()?;
        let mut mappings = maps.lines().filter_map(|line| parse_mapping(line, stub.guest_base));
        let file = mappings.find(|(start, end, ..)| (*start..*end).contains(&address));
        let module = self.modules.len();
        let (path, file) = if let Some((start, end, offset, path)) = file {
            self.mappings.push(Mapping { start, end, offset, module });
            (path.into(), Stripped::read(path, Tables::Loaded)?)
        } else {
            // QEMU's stand-ins for the kernel's signal page and ARM's helpers.
            let start = address & !(PAGE_BYTES - 1);
            self.mappings.push(Mapping { start, end: start + PAGE_BYTES, offset: 0, module });
            let (offset, address) = (FileOffset(0), ElfAddr(0));
            let layout =
                Layout(vec![Segment { offset, address, size: PAGE_BYTES, executable: true }]);
            let headers = Headers { layout, ..Headers::empty(stub.machine) };
            (PathBuf::new(), Stripped { bytes: stub.read(start, PAGE_BYTES), headers })
        };
        self.modules.push(Module { path, bytes: file.bytes, image: Image::new(file.headers) });
        Ok(())
    }

    pub fn spot(&self, address: u64) -> Option<Spot> {
        let mapping = self.mappings.iter().find(|m| (m.start..m.end).contains(&address))?;
        let offset = FileOffset(address - mapping.start + mapping.offset);
        Some(Spot { module: mapping.module, offset })
    }

    /// The file and the ELF address of `address`.
    pub fn locate(&self, address: u64) -> Option<(&Path, ElfAddr)> {
        let Spot { module, offset } = self.spot(address)?;
        let module = &self.modules[module];
        Some((&module.path, module.image.headers().layout.address(offset)?))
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

/// The guest's start and end, the offset and the path, if the line maps a file.
fn parse_mapping(line: &str, guest_base: u64) -> Option<(u64, u64, u64, &Path)> {
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let mut fields = line.split(' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let [start, end] = [start, end].map(|host| hex(host)?.checked_sub(guest_base));
    Some((start?, end?, hex(fields.nth(1)?)?, Path::new(&line[line.find('/')?..])))
}

impl Frames for Space {
    fn push(&mut self, pc: Pc, _sp: u64) -> Option<Rule> {
        let spot = self.spot(pc.address.0)?;
        let Module { bytes, image, .. } = &mut self.modules[spot.module];
        let find = || image.frame_at(bytes, spot.offset, pc.is_return, &mut self.scratch).rule;
        let rule = *self.rules.entry((spot, pc.is_return)).or_insert_with(find);
        self.walked.push((pc, rule));
        Some(rule)
    }

    fn call_before(&mut self, address: RuntimeAddr) -> Call {
        self.spot(address.0).map_or(Call::None, |Spot { module, offset }| {
            let Module { bytes, image, .. } = &self.modules[module];
            image.call_before(bytes, offset)
        })
    }
}

/// Where `file` starts in the guest.
pub fn first_mapping(maps: &str, file: &Path, guest_base: u64) -> Option<u64> {
    let file = file.canonicalize().ok()?;
    let mut mappings = maps.lines().filter_map(|line| parse_mapping(line, guest_base));
    mappings.find(|mapping| mapping.3 == file).map(|mapping| mapping.0)
}
