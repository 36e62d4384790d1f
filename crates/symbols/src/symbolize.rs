//! Names every location of a profile.

use crate::SymbolOptions;
use crate::demangle::Spelling;
use crate::find::{FileFinder, file_name};
use crate::from_files::{Finding, NamedFrame};
use crate::module_names::{ModuleFindings, ModuleNamer, Place};
use pocketprof_profile::{
    Frame, Function, FunctionId, Module, ModuleId, ModuleKind, Names, Profile, SourceFileId,
};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::hash_map::Entry;

/// Never fails: a library that cannot be read costs its own names, and [`Names::modules`] says why.
pub fn symbolize(profile: &Profile, options: &SymbolOptions) -> Names {
    let finder = FileFinder::new(profile, options);
    let places = places_by_module(profile);
    let name_module = |(index, module): (usize, &Module)| {
        let stored = profile.symbols.get(&ModuleId(index as u32)).map_or(&[][..], Vec::as_slice);
        ModuleNamer { profile, options, finder: &finder, module, stored, places: &places[index] }
            .run()
    };
    let modules = profile.modules.par_iter().with_max_len(1).enumerate();
    let found: Vec<ModuleFindings> = modules.map(name_module).collect();

    let mut tables = Tables::default();
    let mut frames = Vec::new();
    for location in &profile.locations {
        let index = location.module.index();
        let at = places[index].partition_point(|place| place.offset < location.probe());
        tables.add(location.module, &found[index].findings[at], &mut frames);
        tables.names.push_location(frames.drain(..));
    }
    let mut names = tables.spelled(profile, options, &found);
    names.modules = found.into_iter().map(|module| module.account).collect();
    names
}

fn places_by_module(profile: &Profile) -> Vec<Vec<Place>> {
    let mut by_module = vec![Vec::new(); profile.modules.len()];
    for location in &profile.locations {
        let place = Place { offset: location.probe(), function_start: location.function_start };
        by_module[location.module.index()].push(place);
    }
    for places in &mut by_module {
        places.sort_unstable_by_key(|place| (place.offset, place.function_start.is_none()));
        places.dedup_by_key(|place| place.offset);
    }
    by_module
}

/// What tells a module's functions apart before their names are spelled out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Symbol(&'a str),
    Start(u64),
    Unknown,
}

#[derive(Default)]
struct Tables<'a> {
    /// Its frames point into `keys` until [`Tables::spelled`].
    names: Names,
    keys: Vec<(ModuleId, Key<'a>)>,
    key_ids: FxHashMap<(ModuleId, Key<'a>), FunctionId>,
    file_ids: FxHashMap<&'a str, SourceFileId>,
}

impl<'a> Tables<'a> {
    fn add(&mut self, module: ModuleId, finding: &'a Finding, frames: &mut Vec<Frame>) {
        let (outermost, inlined) = finding.frames.split_last().unzip();
        for frame in inlined.unwrap_or_default() {
            let key = frame.name.as_deref().map_or(Key::Unknown, Key::Symbol);
            frames.push(self.frame(module, key, Some(frame)));
        }
        let key = finding.function().map(Key::Symbol).or(finding.function_start.map(Key::Start));
        frames.push(self.frame(module, key.unwrap_or(Key::Unknown), outermost));
    }

    fn frame(&mut self, module: ModuleId, key: Key<'a>, source: Option<&'a NamedFrame>) -> Frame {
        let function = *self.key_ids.entry((module, key)).or_insert_with(|| {
            self.keys.push((module, key));
            FunctionId(self.keys.len() as u32 - 1)
        });
        let file = source.and_then(|source| source.file.as_deref()).map(|path| {
            *self.file_ids.entry(path).or_insert_with(|| {
                self.names.source_files.push(path.to_owned());
                SourceFileId(self.names.source_files.len() as u32 - 1)
            })
        });
        Frame { function, file, line: source.map_or(0, |source| source.line) }
    }

    /// Demangles each symbol once. Clones and overloads of a function become one here.
    fn spelled(
        self,
        profile: &Profile,
        options: &SymbolOptions,
        found: &[ModuleFindings],
    ) -> Names {
        let function = |&(module, key): &(ModuleId, Key)| {
            let keep_dots = found[module.index()].keeps_dots;
            let spelling = Spelling { signatures: options.signatures, keep_dots };
            let name = match key {
                Key::Symbol(symbol) => spelling.display(symbol),
                Key::Start(start) => {
                    format!("{}+{start:#x}", library(&profile.modules[module.index()]))
                }
                Key::Unknown => unknown_name(&profile.modules[module.index()]),
            };
            Function { module, name, has_symbol: matches!(key, Key::Symbol(_)) }
        };
        let functions: Vec<Function> = self.keys.par_iter().map(function).collect();

        let mut names = self.names;
        let mut ids = FxHashMap::default();
        let merged =
            functions.iter().map(|function| match ids.entry((function.module, &function.name)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    names.functions.push(function.clone());
                    *new.insert(FunctionId(names.functions.len() as u32 - 1))
                }
            });
        let merged: Vec<FunctionId> = merged.collect();
        names.renumber_functions(&merged);
        names
    }
}

fn library(module: &Module) -> Cow<'_, str> {
    String::from_utf8_lossy(file_name(&module.path))
}

fn unknown_name(module: &Module) -> String {
    let library = library(module);
    match (module.kind, library.trim_matches(['[', ']'])) {
        (ModuleKind::Anonymous, _) => "[unknown in generated code]".to_owned(),
        (ModuleKind::Unknown, _) | (_, "") => "[unknown]".to_owned(),
        (_, library) => format!("[unknown in {library}]"),
    }
}
