//! Building and loading files for any architecture.

use pocketprof_elf::{ElfAddr, Headers};
use pocketprof_lab::Arch;
use pocketprof_lab::process::Run;
use pocketprof_unwind::{Abi, Cfa, FrameInfo, Image, Rule, Saved, Scratch};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub struct Built {
    pub path: PathBuf,
    /// The addresses of the code's symbols, in order, without mode bits.
    pub symbols: Vec<(u64, String)>,
    _folder: TempDir,
}

impl Built {
    pub fn new(arch: Arch, name: &str, source: &str, options: &str) -> Built {
        let folder = TempDir::new().unwrap();
        let (input, path) = (folder.path().join(name), folder.path().join("built"));
        fs::write(&input, source).unwrap();
        arch.tool("gcc")
            .arg(input)
            .arg("-o")
            .arg(&path)
            .args(options.split_whitespace())
            .text()
            .unwrap();
        let mode_bit =
            Headers::parse(&fs::read(&path).unwrap()).unwrap().machine.arch.has_mode_bit();
        let listing = arch.tool("nm").args(["-n", "--defined-only"]).arg(&path).text().unwrap();
        let symbols = listing.lines().filter_map(|line| {
            let [address, "t" | "T" | "W", name] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((u64::from_str_radix(address, 16).ok()? & !u64::from(mode_bit), name.into()))
        });
        Built { symbols: symbols.collect(), path, _folder: folder }
    }

    pub fn address(&self, name: &str) -> u64 {
        self.symbols.iter().find(|symbol| symbol.1 == name).unwrap_or_else(|| panic!("no {name}")).0
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tables {
    /// Those that program headers lead to.
    Loaded,
    None,
}

/// A file as the unwinder sees it with no section headers.
pub struct Loaded {
    pub bytes: Vec<u8>,
    pub image: Image,
    scratch: Scratch,
}

impl Loaded {
    pub fn open(path: &Path, tables: Tables) -> Loaded {
        let bytes = fs::read(path).unwrap();
        let mut headers = Headers::parse(&bytes).unwrap();
        (headers.text, headers.eh_frame, headers.debug_frame) = (None, None, None);
        if tables == Tables::None {
            (headers.eh_frame_hdr, headers.arm_exidx) = (None, None);
        }
        Loaded::new(bytes, headers)
    }

    pub fn new(bytes: Vec<u8>, headers: Headers) -> Loaded {
        Loaded { bytes, image: Image::new(headers), scratch: Scratch::default() }
    }

    /// `None` if the address is not in the file.
    pub fn frame_at(&mut self, address: u64, is_return: bool) -> Option<FrameInfo> {
        let back = u64::from(is_return && address > 1) * 2;
        let mut offset = self.image.headers().layout.offset(ElfAddr(address - back))?;
        offset.0 += back;
        Some(self.image.frame_at(&self.bytes, offset, is_return, &mut self.scratch))
    }

    /// A rule as the tests write it: the frame address, then where the return address is.
    /// For example `sp+8 @-4`, or `fp+16 link`.
    pub fn describe(&self, rule: Rule) -> String {
        let abi = Abi::of(self.image.headers().machine.arch).unwrap();
        let Rule::Step(step) = rule else { return format!("{rule:?}") };
        let name = |register| match register {
            _ if register == abi.sp => "sp".into(),
            _ if abi.frame.contains(&register) => "fp".into(),
            _ if abi.link == Some(register) => "link".into(),
            _ => format!("r{register}"),
        };
        let cfa = match step.cfa {
            Cfa::Register { register, offset } => format!("{}{offset:+}", name(register)),
            Cfa::Loaded { register, offset, .. } => format!("[{}{offset:+}]", name(register)),
        };
        match step.return_address {
            Saved::In(register) | Saved::InUnlessStale(register) => {
                format!("{cfa} {}", name(register))
            }
            Saved::AtCfa(offset) => format!("{cfa} @{offset}"),
            Saved::At(register, offset) => format!("{cfa} @{}{offset:+}", name(register)),
            Saved::Lost => format!("{cfa} lost"),
        }
    }
}
