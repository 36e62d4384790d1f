//! Names addresses of one ELF file, to compare and time against addr2line and llvm-symbolizer.
//!
//!     lookup FILE [--inlines] [--lines] < hexadecimal addresses
//!
//! Prints a name and a `file:line` for each frame, and an empty line after each address.

use pocketprof_elf::{ElfAddr, Headers, Identity};
use pocketprof_profile::{Location, LocationId, Module, ModuleKind, Profile};
use pocketprof_symbols::{SymbolOptions, symbolize};
use std::error::Error;
use std::io::{BufWriter, Write};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let path = std::fs::canonicalize(arguments.get(1).ok_or("name an ELF file")?)?;
    // SAFETY: the mapping is only read, and nobody rewrites a file while it is being measured.
    let bytes = unsafe { memmap2::Mmap::map(&std::fs::File::open(&path)?) }?;
    let headers = Headers::parse(&bytes).ok_or("not an ELF file")?;

    let mut profile = Profile::default();
    for line in std::io::stdin().lines() {
        let address = u64::from_str_radix(line?.trim_start_matches("0x"), 16)?;
        let offset = headers.layout.offset(ElfAddr(address)).ok_or("an address is not loaded")?;
        profile.locations.push(Location { offset, ..Location::default() });
    }
    profile.modules.push(Module {
        kind: ModuleKind::File,
        path: path.into_os_string().into_encoded_bytes(),
        identity: Identity::of(&bytes, &headers),
        layout: headers.layout,
        ..Module::default()
    });
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    let options =
        SymbolOptions { inlines: has("--inlines"), lines: has("--lines"), ..Default::default() };
    let names = symbolize(&profile, &options);

    let mut out = BufWriter::new(std::io::stdout().lock());
    for location in 0..profile.locations.len() as u32 {
        for frame in names.frames(LocationId(location)) {
            let file = frame.file.map_or("??", |file| &names.source_files[file.0 as usize]);
            writeln!(out, "{}\n{file}:{}", names.function(frame.function).name, frame.line)?;
        }
        writeln!(out)?;
    }
    names.modules[0].refused.iter().for_each(|refusal| eprintln!("{refusal}"));
    Ok(out.flush()?)
}
