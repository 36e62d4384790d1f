//! Between the unwinder's terms and the recording's, for the device's walk and the host's alike.

use alloc::vec;
use pocketprof_elf::{ElfAddr, FileOffset, Headers, Layout, Machine, Segment, Source};
use pocketprof_recording::{Location, ModuleId, ModuleKind, StackEnd};
use pocketprof_unwind::{FrameInfo, Rule, WalkEnd};

/// `offset` is without the Thumb or MIPS16 bit.
#[inline]
pub fn location(
    module: ModuleId,
    offset: FileOffset,
    is_return: bool,
    info: FrameInfo,
) -> Location {
    Location {
        module,
        offset,
        // No call precedes the code that a signal handler returns to.
        is_return: is_return && !matches!(info.rule, Rule::Signal(_)),
        function_start: info.function_start,
        caller_is_guess: info.rule.is_guess(),
    }
}

#[inline]
pub fn stack_end(end: WalkEnd, copy_filled_its_room: bool) -> StackEnd {
    match end {
        WalkEnd::Root => StackEnd::Whole,
        WalkEnd::CopyExhausted(_) if copy_filled_its_room => StackEnd::TooDeep,
        WalkEnd::CopyExhausted(_) => StackEnd::NotCopied,
        WalkEnd::NoRule => StackEnd::NoRule,
        WalkEnd::BadCaller => StackEnd::BadCaller,
        WalkEnd::OtherStack => StackEnd::OtherStack,
    }
}

/// Code that the kernel maps may have no ELF header; then all of it is one segment.
pub fn headers(kind: ModuleKind, file: &dyn Source, machine: Machine) -> Option<Headers> {
    Headers::parse(file).or_else(|| {
        let (offset, address) = (FileOffset(0), ElfAddr(0));
        let layout = Layout(vec![Segment { offset, address, size: file.size(), executable: true }]);
        (kind == ModuleKind::Virtual).then(|| Headers { layout, ..Headers::empty(machine) })
    })
}

pub fn frame_with_no_file(kind: ModuleKind) -> FrameInfo {
    match kind {
        ModuleKind::Anonymous => {
            FrameInfo { rule: Rule::UncheckedFramePointer, function_start: None }
        }
        _ => FrameInfo::UNKNOWN,
    }
}
