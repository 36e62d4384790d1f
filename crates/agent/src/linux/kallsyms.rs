//! Names for the kernel addresses that were hit, which only this boot of this device can give.
//!
//! The kernel takes tens of milliseconds to print its table, and a second on a slow board. So the
//! table is read a step at a time, no further than needed, and kept compressed.

use super::sys;
use pocketprof_elf::FileOffset;
use pocketprof_recording::{ModuleId, Symbol};
use std::ffi::CStr;
use std::fs::File;
use std::io::{BufRead, BufReader};

const BLOCK_SYMBOLS: usize = 256;
const STEP_LINES: usize = 512;
/// While recording, reading takes one part in this many of the time.
const CPU_SHARE: u64 = 16;
/// The last function of a module has no symbol after it to say where it ends.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

/// The sizes, then the names, of symbols that follow one another.
struct Block {
    first: u64,
    /// The address of the symbol after its last.
    end: u64,
    packed: Box<[u8]>,
}

#[derive(Clone, Copy)]
struct Loose {
    address: u64,
    name_at: usize,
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
    loose: Vec<Loose>,
    /// Their names, each ended by a zero.
    names: Vec<u8>,
    is_past_kernel: bool,
    next_step_ns: u64,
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

    /// Takes a step if one is needed and due, and returns when the next is. Steps are spaced to
    /// take a small share of a CPU, which on a board is often the program's only one.
    pub fn catch_up(&mut self, now_ns: u64) -> u64 {
        if now_ns >= self.next_step_ns && self.is_behind() {
            let cpu_ns = || sys::clock_ns(libc::CLOCK_THREAD_CPUTIME_ID);
            let before_ns = cpu_ns();
            self.step();
            self.next_step_ns = now_ns + CPU_SHARE * cpu_ns().saturating_sub(before_ns);
        }
        if self.is_behind() { self.next_step_ns } else { u64::MAX }
    }

    pub fn step(&mut self) {
        if let Table::Unopened = self.table {
            self.table = File::open("/proc/kallsyms")
                .map_or(Table::Read, |file| Table::Reading(BufReader::new(file)));
        }
        let mut line = Vec::new();
        for _ in 0..STEP_LINES {
            let Table::Reading(reader) = &mut self.table else { return };
            line.clear();
            if reader.read_until(b'\n', &mut line).unwrap_or(0) == 0 {
                return self.finish();
            }
            self.add_line(line.trim_ascii_end());
        }
    }

    /// `ADDRESS KIND NAME`, then a tab and `[MODULE]` unless it is the kernel's own.
    fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let (digits, rest) = line.split_at(line.iter().position(|&byte| byte == b' ')?);
        let [_, kind, _, rest @ ..] = rest else { return None };
        // Padding before functions, and marks between code and data, are no functions.
        if let [b'_', b'_', b'p', b'f', b'x', b'_', ..] | [b'$' | b'.', ..] = rest {
            return None;
        }
        let address = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
        let is_code = matches!(kind, b't' | b'T' | b'w' | b'W');
        if is_code && address == 0 {
            (self.is_hidden, self.table) = (true, Table::Read);
            return None;
        }
        let in_module = rest.ends_with(b"]");
        let name = if in_module { rest.split(|&byte| byte == b'\t').next()? } else { rest };
        if in_module && !self.is_past_kernel {
            self.pack();
            self.loose.clear();
            self.is_past_kernel = true;
        }
        // A symbol with no name only ends the function before it.
        let ends_code = !is_code || matches!(name, b"_etext" | b"_einittext");
        if let Some(&last) = self.loose.last().filter(|_| !self.is_past_kernel) {
            let (last_name, is_alias) = (self.name(last), last.address == address);
            let replaces_last = is_alias && (last_name.is_empty() || is_section_mark(last_name));
            if ends_code && (is_alias || last_name.is_empty()) || is_alias && !replaces_last {
                return None;
            }
            self.loose.truncate(self.loose.len() - usize::from(replaces_last));
        }
        self.loose.push(Loose { address, name_at: self.names.len() });
        self.names.extend_from_slice(if ends_code { b"" } else { name });
        self.names.push(0);
        if !self.is_past_kernel && self.loose.len() > BLOCK_SYMBOLS {
            self.pack();
        }
        Some(())
    }

    fn name(&self, symbol: Loose) -> &[u8] {
        CStr::from_bytes_until_nul(&self.names[symbol.name_at..]).map_or(&[], CStr::to_bytes)
    }

    fn finish(&mut self) {
        // Modules list their symbols in no order.
        self.loose.sort_unstable_by_key(|symbol| (symbol.address, symbol.name_at));
        self.loose.dedup_by_key(|symbol| symbol.address);
        self.pack();
        (self.table, self.loose, self.names) = (Table::Read, Vec::new(), Vec::new());
    }

    /// Moves all loose symbols but the last, which ends the one before it, to blocks.
    fn pack(&mut self) {
        let Some((&last, rest)) = self.loose.split_last() else { return };
        for (symbols, ends) in rest.chunks(BLOCK_SYMBOLS).zip(self.loose[1..].chunks(BLOCK_SYMBOLS))
        {
            let mut bytes = vec![0; 4 * BLOCK_SYMBOLS];
            for ((&symbol, end), index) in symbols.iter().zip(ends).zip(0..) {
                let size = end.address.wrapping_sub(symbol.address).min(u32::MAX.into()) as u32;
                bytes[4 * index..][..4].copy_from_slice(&size.to_ne_bytes());
                bytes.extend_from_slice(self.name(symbol));
                bytes.push(0);
            }
            let packed = lz4_flex::block::compress_prepend_size(&bytes).into();
            self.blocks.push(Block {
                first: symbols[0].address,
                end: ends[ends.len() - 1].address,
                packed,
            });
        }
        self.names.drain(..last.name_at);
        self.loose.clear();
        self.loose.push(Loose { name_at: 0, ..last });
    }

    /// Names the wanted addresses that the table so far covers.
    pub fn resolve(&mut self, each: &mut dyn FnMut(ModuleId, &Symbol)) {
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
                    each(module, &Symbol { start: FileOffset(start), size, name });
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
fn is_section_mark(name: &[u8]) -> bool {
    name.starts_with(b"_")
        && ["text", "text_start", "text_end"].iter().any(|end| name.ends_with(end.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_at(table: &str, addresses: &[u64]) -> Vec<(u64, u64, String)> {
        let mut names = KernelNames::default();
        table.lines().for_each(|line| _ = names.add_line(line.as_bytes()));
        names.finish();
        addresses.iter().for_each(|&address| names.want(ModuleId(1), FileOffset(address)));
        let mut found = Vec::new();
        names.resolve(&mut |_, symbol| {
            found.push((symbol.start.0, symbol.size, symbol.name.clone()))
        });
        found
    }

    #[test]
    fn functions_end_where_the_next_symbol_or_the_code_does() {
        let table = "0010 A per_cpu\n1000 T _stext\n1000 t first\n1000 T alias\n10f0 T __pfx_second\n\
                     1100 W second\n1200 T _etext\n2000 D data\n2100 d more\n\
                     9100 t late\t[b]\n9000 t early\t[b]\n9040 t $a\t[b]\n9200 d table\t[b]\n";
        let found = names_at(table, &[0x1000, 0x11ff, 0x1200, 0x3000, 0x9050, 0x9100, 0x9200]);
        let expected = [(0x1000, "first"), (0x1100, "second"), (0x9000, "early"), (0x9100, "late")];
        assert_eq!(found, expected.map(|(start, name)| (start, 0x100, name.to_owned())));
    }

    #[test]
    fn no_symbol_is_lost_between_blocks() {
        let line = |index: u64| {
            format!("{:x} t f{index}{}\n", 16 * index, if index > 600 { "\t[m]" } else { "" })
        };
        let table = (1..1300).map(line).collect::<String>();
        let inside: Vec<u64> = (1..1299).filter(|&index| index != 600).collect();
        let found =
            names_at(&table, &inside.iter().map(|index| 16 * index + 15).collect::<Vec<_>>());
        assert_eq!(
            found,
            inside.iter().map(|index| (16 * index, 16, format!("f{index}"))).collect::<Vec<_>>()
        );
    }
}
