//! Names every location of a profile.

use crate::SymbolOptions;
use crate::demangle::Spelling;
use crate::elf_file::ElfFile;
use crate::symbol_table::{Probe, SymbolTable, owners};
use object::elf;
use pocketprof_profile::{Frame, Function, FunctionId, ModuleNames, Names, Profile};
use rustc_hash::FxHashMap;
use std::path::Path;

/// Never fails: a library that cannot be read costs its own names, and [`Names::modules`] says why.
pub fn symbolize(profile: &Profile, options: &SymbolOptions) -> Names {
    let mut names = Names::default();
    let mut found: Vec<Option<String>> = vec![None; profile.locations.len()];
    for (id, module) in profile.modules.iter().enumerate() {
        let mut account = ModuleNames::default();
        let path = String::from_utf8_lossy(&module.path);
        let file = ElfFile::open(Path::new(&*path)).ok();
        if let Some(file) = file.filter(|f| module.identity.matches(&f.bytes(), &f.headers)) {
            account.sources.push(file.path.display().to_string());
            let spelling = Spelling { signatures: options.signatures, keep_dots: file.is_go() };
            let locations = profile.locations.iter().enumerate();
            let mut wanted: Vec<_> = locations
                .filter(|(_, location)| location.module.index() == id)
                .filter_map(|(at, location)| Some((module.layout.address(location.probe())?.0, at)))
                .collect();
            wanted.retain(|w| file.code.iter().any(|code| code.contains(&w.0)));
            wanted.sort_unstable();
            let probes = wanted.iter().map(|w| Probe { address: w.0, function_start: None });
            let kinds = [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter();
            let tables: Vec<_> = kinds.filter_map(|k| SymbolTable::in_section(&file, k)).collect();
            for (owner, (_, at)) in owners(&tables, &probes.collect::<Vec<_>>()).iter().zip(wanted)
            {
                found[at] = owner.map(|symbol| spelling.display(&symbol.code_name()));
            }
        } else {
            account.problem = Some("its file is not on this host; use --sysroot".to_owned());
        }
        names.modules.push(account);
    }
    let mut ids = FxHashMap::default();
    for (location, name) in profile.locations.iter().zip(found) {
        let path = String::from_utf8_lossy(&profile.modules[location.module.index()].path);
        let library = path.rsplit('/').next().unwrap_or_default();
        let function = Function {
            module: location.module,
            has_symbol: name.is_some(),
            name: name.unwrap_or_else(|| format!("[unknown in {library}]")),
        };
        let function = *ids.entry(function).or_insert_with_key(|function| {
            names.functions.push(function.clone());
            FunctionId(names.functions.len() as u32 - 1)
        });
        names.push_location([Frame { function, file: None, line: 0 }]);
    }
    names
}
