//! A temporary folder in which tests build files, and profiles that point into those.

use pocketprof_elf::{ElfAddr, Headers, Identity};
use pocketprof_profile::{Location, LocationId, Module, ModuleKind, ModuleNames, Names, Profile};
use pocketprof_symbols::{SymbolOptions, symbolize};
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

/// Where the device is said to have had the file. No host has this path.
pub const DEVICE_PATH: &str = "/opt/pocketprof-test/lib/libwork.so";

/// The prefix of a toolchain's programs, and options for its compiler.
pub const TARGETS: [(&str, &str); 9] = [
    ("", ""),
    ("i686-linux-gnu-", ""),
    ("arm-linux-gnueabihf-", "-marm"),
    ("arm-linux-gnueabihf-", "-mthumb"),
    ("aarch64-linux-gnu-", ""),
    ("mips-linux-gnu-", ""),
    ("mipsel-linux-gnu-", ""),
    ("mipsel-linux-gnu-", "-mips16"),
    ("riscv64-linux-gnu-", ""),
];

pub struct Workshop(tempfile::TempDir);

impl Workshop {
    pub fn new() -> Workshop {
        let shop = Workshop(tempfile::tempdir().unwrap());
        shop.write("library.c", include_str!("programs/library.c"));
        shop.write("scopes.cpp", include_str!("programs/scopes.cpp"));
        shop
    }

    /// Holds `full.so`, with DWARF, and `stripped.so`, both from `library.c`.
    pub fn with_library(options: &str) -> Workshop {
        let shop = Workshop::new();
        shop.build_library("full.so", options);
        shop.sh("strip -o stripped.so full.so");
        shop
    }

    pub fn build_library(&self, name: &str, options: &str) {
        self.sh(&format!("gcc -O1 -g -shared -fPIC -DSEED=1 library.c -o {name} {options}"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        self.write(to, self.read(from));
    }

    pub fn sh(&self, script: &str) -> String {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Does what OpenWrt's `sstrip` does.
    pub fn remove_section_headers(&self, from: &str, to: &str) {
        self.sh(&format!("llvm-objcopy --strip-sections {from} {to}"));
    }

    /// The functions of a file, as `readelf` lists them.
    pub fn functions(&self, file: &str) -> Vec<(String, Range<u64>)> {
        let has_mode_bit = self.module(file).machine.unwrap().arch.has_mode_bit();
        let table = self.sh(&format!("readelf --syms --wide --sym-base=16 {file}"));
        let function = |line: &str| {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let is_function = fields.get(3) == Some(&"FUNC") && !fields.contains(&"UND");
            is_function.then(|| {
                let start = hex(fields[1]) & !u64::from(has_mode_bit);
                (fields[fields.len() - 1].to_owned(), start..start + hex(fields[2]))
            })
        };
        table.lines().filter_map(function).collect()
    }

    pub fn function(&self, file: &str, name: &str) -> Range<u64> {
        self.functions(file).into_iter().find(|function| function.0 == name).expect(name).1
    }

    pub fn label(&self, file: &str, name: &str) -> u64 {
        hex(&self.sh(&format!("nm {file} | grep ' {name}$' | cut -d' ' -f1")))
    }

    /// What the recorder would note of `file`, had it run from [`DEVICE_PATH`].
    pub fn module(&self, file: &str) -> Module {
        let bytes = self.read(file);
        let headers = Headers::parse(&bytes).unwrap();
        Module {
            kind: ModuleKind::File,
            path: DEVICE_PATH.into(),
            identity: Identity::of(&bytes, &headers),
            machine: Some(headers.machine),
            layout: headers.layout,
            ..Module::default()
        }
    }

    /// The same, had it run where it lies.
    pub fn local_module(&self, file: &str) -> Module {
        Module { path: self.path(file).into_os_string().into_encoded_bytes(), ..self.module(file) }
    }

    /// Asks for everything, and keeps away from the user's cache.
    pub fn options(&self) -> SymbolOptions {
        let cache = Some(self.path("cache"));
        SymbolOptions { inlines: true, lines: true, cache, ..SymbolOptions::default() }
    }

    pub fn with_symbols(&self, paths: &[&str]) -> SymbolOptions {
        SymbolOptions {
            symbols: paths.iter().map(|path| self.path(path)).collect(),
            ..self.options()
        }
    }

    pub fn with_sysroot(&self, root: &str) -> SymbolOptions {
        SymbolOptions { sysroots: vec![self.path(root)], ..self.options() }
    }

    /// Names `addresses` of a file that ran where it lies.
    pub fn name_local(&self, file: &str, addresses: impl IntoIterator<Item = u64>) -> Named {
        Named::of(&profile(self.local_module(file), addresses), &self.options())
    }

    /// Names every byte of the static function in `full.so`, as part of `module`.
    pub fn name_hidden(&self, module: Module, options: &SymbolOptions) -> Named {
        Named::of(&profile(module, self.function("full.so", "hidden")), options)
    }
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).expect(text)
}

/// One location for each address; a module with no layout counts in run-time addresses.
pub fn profile(module: Module, addresses: impl IntoIterator<Item = u64>) -> Profile {
    let offset = |address| match module.layout.0.is_empty() {
        true => pocketprof_elf::FileOffset(address),
        false => module.layout.offset(ElfAddr(address)).unwrap(),
    };
    let at = |address| Location { offset: offset(address), ..Location::default() };
    let locations = addresses.into_iter().map(at).collect();
    Profile { modules: vec![module], locations, ..Profile::default() }
}

/// A function's name, its file's path and a line.
pub type SourceFrame = (String, String, u32);

#[derive(Debug)]
pub struct Named {
    /// For each location, innermost first.
    pub frames: Vec<Vec<SourceFrame>>,
    pub account: ModuleNames,
}

impl Named {
    pub fn of(profile: &Profile, options: &SymbolOptions) -> Named {
        let names = symbolize(profile, options);
        let frames = (0..profile.locations.len() as u32).map(|id| frames(&names, LocationId(id)));
        Named { frames: frames.collect(), account: names.modules[0].clone() }
    }

    /// The real function at each location.
    pub fn functions(&self) -> Vec<&str> {
        self.frames.iter().map(|frames| frames.last().unwrap().0.as_str()).collect()
    }

    pub fn has_frame(&self, name: &str) -> bool {
        self.frames.iter().flatten().any(|frame| frame.0 == name)
    }

    #[track_caller]
    pub fn assert_all(&self, name: &str) {
        let functions = self.functions();
        assert!(!functions.is_empty());
        assert!(
            functions.iter().all(|&found| found == name),
            "{name}: {functions:?} {:?}",
            self.account
        );
    }

    /// For [`Workshop::name_hidden`]: the symbols and the DWARF were both found.
    #[track_caller]
    pub fn assert_complete(&self) {
        self.assert_all("hidden");
        assert!(self.has_frame("innermost") && self.has_frame("middle"), "{:?}", self.account);
        assert_eq!((&self.account.problem, &self.account.refused[..]), (&None, &[][..]));
    }

    /// Nothing was named, and the report says why.
    #[track_caller]
    pub fn assert_unnamed(&self, problem: &str) {
        let is_unnamed = |name: &&str| name.starts_with("[unknown") || name.contains("+0x");
        assert!(self.functions().iter().all(is_unnamed), "{:?}", self.functions());
        let said = self.account.problem.as_deref().unwrap_or_default();
        assert!(said.contains(problem), "{:?}", self.account);
    }

    #[track_caller]
    pub fn assert_refused(&self, reason: &str) {
        assert!(
            self.account.refused.iter().any(|line| line.contains(reason)),
            "{:?}",
            self.account
        );
    }
}

fn frames(names: &Names, location: LocationId) -> Vec<SourceFrame> {
    let frames = names.frames(location).iter().map(|frame| {
        let file = frame.file.map(|file| names.source_files[file.0 as usize].clone());
        (names.function(frame.function).name.clone(), file.unwrap_or_default(), frame.line)
    });
    frames.collect()
}
