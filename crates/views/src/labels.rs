//! What the model's values are called. None of this text is escaped yet.

use pocketprof_elf::FileOffset;
use pocketprof_profile::{
    Label, ModuleId, ModuleKind, Profile, Selection, StackEnd, UNKNOWN, Value,
};

/// The root of the stacks that lack their outer frames.
pub const CUT: &str = "[cut]";

pub fn name<'a>(selection: &Selection<'a>, label: Label) -> &'a str {
    match label {
        Label::Function(function) => &selection.names.function(function).name,
        Label::Cut => CUT,
        Label::Unknown => UNKNOWN,
    }
}

pub fn module(selection: &Selection, label: Label) -> Option<ModuleId> {
    let Label::Function(function) = label else { return None };
    Some(selection.names.function(function).module)
}

/// For scripts: paths are whole, and ids have fields of their own.
pub fn plain(selection: &Selection, value: Value) -> String {
    let Selection { profile, names, .. } = selection;
    match value {
        Value::Program(id) | Value::Process(id) => or_unknown(&profile.processes[id.index()].name),
        Value::Thread(id) => or_unknown(&profile.threads[id.index()].name),
        Value::Cpu(cpu) => cpu.to_string(),
        Value::Library(module) => profile.library_path(module).into(),
        Value::Function(function) => names.function(function).name.clone(),
        Value::File(file) => names.source_files[file.0 as usize].clone(),
        Value::Line(file, line) => format!("{}:{line}", names.source_files[file.0 as usize]),
        Value::NoSource(module) => format!("[no source for {}]", profile.library_name(module)),
        Value::Address(module, offset) => format!("{:#x}", address(profile, module, offset)),
        Value::Unknown => UNKNOWN.into(),
    }
}

/// For people.
pub fn readable(selection: &Selection, value: Value) -> String {
    let (profile, plain) = (selection.profile, plain(selection, value));
    match value {
        Value::Process(id) => format!("{plain} ({})", profile.processes[id.index()].pid),
        Value::Thread(id) => format!("{plain} ({})", profile.threads[id.index()].tid),
        Value::Cpu(_) => format!("CPU {plain}"),
        Value::Library(module) => profile.library_name(module),
        Value::Address(module, _) => format!("{} {plain}", profile.library_name(module)),
        _ => plain,
    }
}

fn or_unknown(name: &str) -> String {
    if name.is_empty() { UNKNOWN } else { name }.into()
}

/// As objdump and addr2line count, where the segments are known.
fn address(profile: &Profile, module: ModuleId, offset: FileOffset) -> u64 {
    profile.modules[module.index()].layout.address(offset).map_or(offset.0, |address| address.0)
}

/// The command as it could be typed again; empty if the profile does not say.
pub fn command(profile: &Profile) -> String {
    let quote = |word: &String| {
        let is_plain = |c: char| c.is_alphanumeric() || "_-+=/.,:@%".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) {
            word.clone()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    match &profile.setup.command[..] {
        // One word may be the description of what was attached to.
        [only] => only.clone(),
        words => words.iter().map(quote).collect::<Vec<_>>().join(" "),
    }
}

pub fn stack_end(end: StackEnd) -> &'static str {
    match end {
        StackEnd::Whole => "whole",
        StackEnd::KernelOnly => "kernel_only",
        StackEnd::TooDeep => "too_deep",
        StackEnd::NoRule => "no_rule",
        StackEnd::BadCaller => "bad_caller",
        StackEnd::OtherStack => "other_stack",
        StackEnd::NotCopied => "not_copied",
        StackEnd::Damaged => "damaged",
        StackEnd::Unstated => "unstated",
    }
}

/// Whose code a module is; views colour by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Program,
    Library,
    Kernel,
    Generated,
    Unknown,
}

impl Origin {
    pub fn of(profile: &Profile, module: Option<ModuleId>) -> Origin {
        let Some(module) = module else { return Origin::Unknown };
        match profile.modules[module.index()].kind {
            ModuleKind::File => {
                let name = profile.library_name(module);
                let is_library = name.split('.').skip(1).any(|suffix| suffix == "so");
                if is_library { Origin::Library } else { Origin::Program }
            }
            ModuleKind::Virtual => Origin::Library,
            ModuleKind::Kernel | ModuleKind::KernelModule => Origin::Kernel,
            ModuleKind::Anonymous => Origin::Generated,
            ModuleKind::Unknown => Origin::Unknown,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Origin::Program => "program",
            Origin::Library => "library",
            Origin::Kernel => "kernel",
            Origin::Generated => "generated",
            Origin::Unknown => "unknown",
        }
    }
}
