//! What samples can be grouped by.

use crate::{
    Frame, FunctionId, Location, ModuleId, Names, ProcessId, Profile, Sample, SourceFileId,
    ThreadId,
};
use pocketprof_elf::FileOffset;
use rustc_hash::FxHashMap;
use std::{hash::Hash, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// All the processes of one name.
    Program,
    Process,
    Thread,
    Cpu,
    Library,
    Function,
    File,
    Line,
    Address,
}

impl Key {
    pub const ALL: [Key; 9] = {
        use Key::*;
        [Program, Process, Thread, Cpu, Library, Function, File, Line, Address]
    };

    pub fn name(self) -> &'static str {
        match self {
            Key::Program => "program",
            Key::Process => "process",
            Key::Thread => "thread",
            Key::Cpu => "cpu",
            Key::Library => "library",
            Key::Function => "function",
            Key::File => "file",
            Key::Line => "line",
            Key::Address => "address",
        }
    }

    /// Whether each frame of a stack has a value of its own, as opposed to the whole sample.
    pub fn is_of_frames(self) -> bool {
        !matches!(self, Key::Program | Key::Process | Key::Thread | Key::Cpu)
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(name: &str) -> Result<Key, String> {
        let known = || format!("the keys are {}", Key::ALL.map(Key::name).join(", "));
        Key::ALL.into_iter().find(|key| key.name() == name).ok_or_else(known)
    }
}

/// A key's value. An id stands for everything that reads the same as it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Program(ProcessId),
    Process(ProcessId),
    Thread(ThreadId),
    Cpu(u16),
    Library(ModuleId),
    Function(FunctionId),
    File(SourceFileId),
    Line(SourceFileId, u32),
    /// The file or line of code that has no debug information.
    NoSource(ModuleId),
    Address(ModuleId, FileOffset),
    Unknown,
}

/// For each table, the first id that reads the same as each id. Merged profiles and restarted
/// epochs define one thing several times, and a report shows it once.
pub(crate) struct Synonyms {
    programs: Vec<u32>,
    processes: Vec<u32>,
    threads: Vec<u32>,
    libraries: Vec<u32>,
    function_names: Vec<u32>,
    functions: Vec<u32>,
    files: Vec<u32>,
}

fn first_equals<T: Eq + Hash>(items: impl Iterator<Item = T>) -> Vec<u32> {
    let mut firsts = FxHashMap::default();
    items.zip(0..).map(|(item, index)| *firsts.entry(item).or_insert(index)).collect()
}

impl Synonyms {
    pub fn new(profile: &Profile, names: &Names) -> Self {
        let libraries = first_equals(profile.modules.iter().map(|module| &module.path));
        let processes = first_equals(profile.processes.iter().map(|it| (it.pid, &it.name)));
        let function_names = first_equals(names.functions.iter().map(|function| &function.name));
        let functions = names.functions.iter().zip(&function_names);
        let threads = profile.threads.iter();
        Synonyms {
            programs: first_equals(profile.processes.iter().map(|process| &process.name)),
            threads: first_equals(threads.map(|t| (processes[t.process.index()], t.tid, &t.name))),
            functions: first_equals(functions.map(|(f, name)| (libraries[f.module.index()], name))),
            files: first_equals(names.source_files.iter()),
            processes,
            libraries,
            function_names,
        }
    }

    pub fn library(&self, module: ModuleId) -> ModuleId {
        ModuleId(self.libraries[module.index()])
    }

    /// The first function with this name and library path.
    #[inline]
    pub fn function(&self, function: FunctionId) -> FunctionId {
        FunctionId(self.functions[function.0 as usize])
    }

    /// The first function with this name, in any library.
    #[inline]
    pub fn function_name(&self, function: FunctionId) -> FunctionId {
        FunctionId(self.function_names[function.0 as usize])
    }

    pub fn of_sample(&self, key: Key, profile: &Profile, sample: &Sample) -> Value {
        let process = profile.threads[sample.thread.index()].process.index();
        match key {
            Key::Program => Value::Program(ProcessId(self.programs[process])),
            Key::Process => Value::Process(ProcessId(self.processes[process])),
            Key::Thread => Value::Thread(ThreadId(self.threads[sample.thread.index()])),
            Key::Cpu if sample.cpu != Sample::UNKNOWN_CPU => Value::Cpu(sample.cpu),
            _ => Value::Unknown,
        }
    }

    pub fn of_frame(&self, key: Key, location: &Location, frame: &Frame) -> Value {
        let library = self.library(location.module);
        let file = frame.file.map(|file| SourceFileId(self.files[file.0 as usize]));
        match (key, file) {
            (Key::Library, _) => Value::Library(library),
            (Key::Function, _) => Value::Function(self.function_name(frame.function)),
            (Key::File, Some(file)) => Value::File(file),
            (Key::Line, Some(file)) => Value::Line(file, frame.line),
            (Key::File | Key::Line, None) => Value::NoSource(library),
            (Key::Address, _) => Value::Address(library, location.offset),
            _ => Value::Unknown,
        }
    }
}
