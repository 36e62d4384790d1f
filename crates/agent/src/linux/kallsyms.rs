//! Names for the kernel addresses that were hit, which only this boot of this device can give.
//!
//! The kernel takes tens of milliseconds to print its table, longer than the rings last. So the
//! table is read a step at a time, no further than needed, and kept compressed.

use pocketprof_elf::FileOffset;
use pocketprof_recording::{ModuleId, Sink, Symbol};
use std::fs::File;
use std::io::{BufRead, BufReader};

/// One step of reading, and one compressed block.
const BLOCK_SYMBOLS: usize = 256;
/// The last function of a module has no symbol after it to say where it ends.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

/// Symbols in rising order of address, each with its distance from the one before.
struct Block {
    first: u64,
    /// The address of the symbol after its last.
    end: u64,
    packed: Box<[u8]>,
}

#[derive(Default)]
enum Table {
    #[default]
    Unopened,
    Reading(BufReader<File>),
    Read,
}

#[derive(Default)]
pub struct KernelNames {
    table: Table,
    blocks: Vec<Block>,
    /// Symbols that are in no block yet: the kernel's latest, then all those of modules.
    loose: Vec<(u64, String)>,
    is_past_kernel: bool,
    wanted: Vec<(u64, ModuleId)>,
    /// The kernel printed zeros for addresses.
    pub is_hidden: bool,
}

impl KernelNames {
    pub fn want(&mut self, module: ModuleId, address: FileOffset) {
        self.wanted.push((address.0, module));
    }

    /// Whether [`Self::step`] has more to read before all wanted addresses can be named.
    pub fn is_behind(&self) -> bool {
        let known_end = self.blocks.last().map_or(0, |block| block.end);
        !matches!(self.table, Table::Read)
            && self.wanted.iter().any(|&(at, _)| {
                !(self.blocks.first().map_or(0, |block| block.first)..known_end).contains(&at)
            })
    }

    pub fn step(&mut self) {
        if let Table::Unopened = self.table {
            self.table = File::open("/proc/kallsyms")
                .map_or(Table::Read, |file| Table::Reading(BufReader::new(file)));
        }
        let mut line = String::new();
        for _ in 0..2 * BLOCK_SYMBOLS {
            let Table::Reading(reader) = &mut self.table else { return };
            line.clear();
            if reader.read_line(&mut line).unwrap_or(0) == 0 {
                return self.finish();
            }
            self.add_line(line.trim_end());
        }
    }

    fn add_line(&mut self, line: &str) -> Option<()> {
        let (address, rest) = line.split_once(' ')?;
        let (kind, rest) = rest.split_once(' ')?;
        let (name, module) = rest.split_once('\t').unwrap_or((rest, ""));
        let address = u64::from_str_radix(address, 16).ok()?;
        let is_code = matches!(kind, "t" | "T" | "w" | "W");
        if is_code && address == 0 {
            (self.is_hidden, self.table) = (true, Table::Read);
            return None;
        }
        // Padding before functions, and marks between code and data, are no functions.
        if name.starts_with("__pfx_") || name.starts_with("__cfi_") || name.starts_with(['$', '.'])
        {
            return None;
        }
        if !module.is_empty() && !self.is_past_kernel {
            self.pack();
            self.loose.clear();
            self.is_past_kernel = true;
        }
        // A symbol with no name only ends the function before it.
        let ends_code = !is_code || name == "_etext" || name == "_einittext";
        let name = if ends_code { "" } else { name };
        let last = self.loose.last_mut().filter(|_| !self.is_past_kernel);
        match last {
            Some((_, last)) if last.is_empty() && ends_code => {}
            Some((at, last)) if *at == address => {
                if !ends_code && (last.is_empty() || is_section_mark(last)) {
                    *last = name.into();
                }
            }
            _ => self.loose.push((address, name.into())),
        }
        if !self.is_past_kernel && self.loose.len() > BLOCK_SYMBOLS {
            self.pack();
        }
        Some(())
    }

    fn finish(&mut self) {
        self.table = Table::Read;
        // Modules list their symbols in no order.
        let sorted: std::collections::BTreeMap<u64, String> = self.loose.drain(..).rev().collect();
        for symbol in sorted {
            self.loose.push(symbol);
            if self.loose.len() > BLOCK_SYMBOLS {
                self.pack();
            }
        }
        self.pack();
        self.loose = Vec::new();
    }

    /// Moves all loose symbols but the last, which ends the one before it, to a block.
    fn pack(&mut self) {
        let Some(last) = self.loose.pop() else { return };
        if let Some(&(first, _)) = self.loose.first() {
            let ends = self.loose.iter().skip(1).map(|symbol| symbol.0).chain([last.0]);
            let mut bytes = Vec::new();
            for ((start, _), end) in self.loose.iter().zip(ends) {
                bytes.extend((end.wrapping_sub(*start).min(u32::MAX.into()) as u32).to_ne_bytes());
            }
            bytes.resize(4 * BLOCK_SYMBOLS, 0);
            for (_, name) in self.loose.drain(..) {
                bytes.extend(name.bytes().chain([0]));
            }
            let packed = lz4_flex::block::compress_prepend_size(&bytes).into();
            self.blocks.push(Block { first, end: last.0, packed });
        }
        self.loose.push(last);
    }

    /// Names the wanted addresses that the table so far covers.
    pub fn resolve(&mut self, sink: &mut dyn Sink) {
        for block in &self.blocks {
            let is_inside =
                |&mut (at, _): &mut (u64, ModuleId)| (block.first..block.end).contains(&at);
            let inside: Vec<_> = self.wanted.extract_if(.., is_inside).collect();
            if inside.is_empty() {
                continue;
            }
            let bytes =
                lz4_flex::block::decompress_size_prepended(&block.packed).unwrap_or_default();
            let (sizes, names) = bytes.split_at(bytes.len().min(4 * BLOCK_SYMBOLS));
            let mut start = block.first;
            for (size, name) in sizes.as_chunks().0.iter().zip(names.split(|&byte| byte == 0)) {
                let size = u64::from(u32::from_ne_bytes(*size));
                let hit = inside.iter().find(|(at, _)| at.wrapping_sub(start) < size);
                if let Some(&(_, module)) =
                    hit.filter(|_| !name.is_empty() && size <= MAX_FUNCTION_BYTES)
                {
                    let name = String::from_utf8_lossy(name).into_owned();
                    sink.symbol(module, &Symbol { start: FileOffset(start), size, name });
                }
                start += size;
            }
        }
        if let Table::Read = self.table {
            self.wanted.clear();
        }
    }
}

/// Such as `_stext` and `__irqentry_text_start`, which share an address with a real function.
fn is_section_mark(name: &str) -> bool {
    ["text", "text_start", "text_end"]
        .iter()
        .any(|end| name.starts_with('_') && name.ends_with(end))
}
