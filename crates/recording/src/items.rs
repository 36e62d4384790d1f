//! The things that a recording describes. The host's model is built from the same types.

use alloc::{string::String, vec::Vec};
use pocketprof_elf::{FileOffset, Identity, Layout, Machine};

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids!(ModuleId, LocationId, StackId, ProcessId, ThreadId);

/// How and where the samples were taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    /// The kernel's machine; 32-bit programs on a 64-bit kernel have their own in [`Module`].
    pub machine: Option<Machine>,
    pub page_size: u32,
    pub cpus: u32,
    pub host_name: String,
    pub kernel_release: String,
    /// The program and version that made the recording.
    pub recorder: String,
    pub sampler: String,
    /// The command that was started, or a description of what was attached to.
    pub command: Vec<String>,
    /// When sampling began, on the samples' clock.
    pub start_ns: u64,
    /// The same moment in nanoseconds since 1970; zero if unknown.
    pub start_unix_ns: u64,
    /// Whether the samples' clock is `CLOCK_MONOTONIC` and not the kernel's own.
    pub monotonic: bool,
    pub events: Vec<Event>,
    /// Sentences on what was not recorded, each with its remedy, for the quality account.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub name: String,
    /// Whether sample values are nanoseconds and not counts.
    pub is_clock: bool,
    /// The rate that was asked for; zero for a fixed period.
    pub frequency_hz: u32,
}

/// How the recording ended. A recording that was cut short has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    /// When sampling ended, on the samples' clock.
    pub end_ns: u64,
    /// The command's status as a shell shows it, if it ended before the recording did.
    pub exit_status: Option<u8>,
    /// The CPU time that the recorder itself used.
    pub recorder_cpu_ns: u64,
}

/// What the kernel dropped because the recorder fell behind or the rate was too high.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Losses {
    pub samples: u64,
    /// Records of mappings, names, forks and exits.
    pub task_records: u64,
    /// Times that the kernel paused sampling to keep its own limit.
    pub throttles: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// A program or library. Offsets are file offsets.
    File,
    /// Code that the kernel maps into a process, such as `[vdso]`. Its bytes are in `image`.
    Virtual,
    /// One process's generated code. Offsets are run-time addresses.
    Anonymous,
    /// `[kernel]`. Offsets are run-time addresses.
    Kernel,
    /// `[name]`. Offsets are run-time addresses.
    KernelModule,
    /// Addresses in no known mapping. Offsets are run-time addresses.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Module {
    pub kind: ModuleKind,
    /// As the process named it, without ` (deleted)`. Bytes, because paths need not be UTF-8.
    pub path: Vec<u8>,
    /// The same file as seen from outside the process's chroot or container; empty if no different.
    pub outer_path: Vec<u8>,
    /// [`Identity::Unknown`] if the recorder could not read the file.
    pub identity: Identity,
    pub machine: Option<Machine>,
    pub layout: Layout,
    /// For [`ModuleKind::Anonymous`]: the process that generated the code.
    pub owner: Option<ProcessId>,
    /// For [`ModuleKind::Virtual`]: an ELF image where there is one, else bare code.
    pub image: Vec<u8>,
}

/// A name that the host could not find later: from the kernel, or from a JIT compiler's map.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol {
    /// Counted like the module's locations.
    pub start: FileOffset,
    pub size: u64,
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub module: ModuleId,
    /// Without the Thumb or MIPS16 bit. [`ModuleKind`] says what it counts from.
    pub offset: FileOffset,
    /// A return address, as opposed to the address of an interrupted instruction.
    pub is_return: bool,
    /// Where the enclosing function starts, if the unwinder learned that.
    pub function_start: Option<FileOffset>,
    /// The caller of this frame came from a frame pointer, which no table vouches for.
    pub caller_is_guess: bool,
}

impl Location {
    /// A byte of the instruction that was running.
    ///
    /// A call that never returns can be a function's last instruction, which leaves its return
    /// address inside the next function. So return addresses are looked up one byte early.
    pub fn probe(&self) -> FileOffset {
        FileOffset(self.offset.0.saturating_sub(self.is_return.into()))
    }
}

/// Why a stack has no further callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StackEnd {
    /// It reached the start of its thread.
    Whole,
    /// The thread had no user code to return to: a kernel thread, or one in `exec` or `exit`.
    KernelOnly,
    /// It is deeper than the kernel's copy of it.
    TooDeep,
    /// The outermost frame's code has no usable unwind information.
    NoRule,
    /// The outermost frame's rule led to something that is not a caller.
    BadCaller,
    /// A signal handler ran on an alternate stack, and the interrupted stack was not copied.
    OtherStack,
    /// The kernel could not copy the stack, for example because a page of it was not in memory.
    NotCopied,
    /// Its callers were defined in a damaged part of the recording.
    Damaged,
    /// The sampler or the format does not say whether it is whole.
    Unstated,
}

impl StackEnd {
    /// In the order of their numbers in a recording.
    pub const ALL: [StackEnd; 9] = [
        StackEnd::Whole,
        StackEnd::KernelOnly,
        StackEnd::TooDeep,
        StackEnd::NoRule,
        StackEnd::BadCaller,
        StackEnd::OtherStack,
        StackEnd::NotCopied,
        StackEnd::Damaged,
        StackEnd::Unstated,
    ];

    pub fn is_cut(self) -> bool {
        !matches!(self, StackEnd::Whole | StackEnd::KernelOnly | StackEnd::Unstated)
    }

    /// The empty stack that ends so. These come first in every table of stacks.
    pub fn root(self) -> StackId {
        StackId(self as u32)
    }
}

impl StackId {
    /// Ids below this are roots; the gap after [`StackEnd::ALL`] is room for more reasons.
    pub const FIRST_FRAME: StackId = StackId(16);

    /// Why stacks under this id end, if it is a root.
    #[inline]
    pub fn as_root(self) -> Option<StackEnd> {
        let known = StackEnd::ALL.get(self.index()).copied();
        (self < StackId::FIRST_FRAME).then(|| known.unwrap_or(StackEnd::Unstated))
    }
}

/// One program image: `exec` ends a process and starts another with the same pid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    /// Its latest name.
    pub name: String,
    pub life: Life,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: u32,
    /// Its latest name.
    pub name: String,
    pub life: Life,
}

/// Times on the samples' clock; `None` for those outside the recording.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Life {
    pub start_ns: Option<u64>,
    pub end_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub stack: StackId,
    pub thread: ThreadId,
    pub time_ns: u64,
    /// [`Sample::UNKNOWN_CPU`] if the sampler does not tell.
    pub cpu: u16,
    /// An index into [`Setup::events`].
    pub event: u16,
    /// The event's period: nanoseconds for clocks.
    pub value: u64,
}

/// Where a process had a module when a [`StackCopy`] was taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mapped {
    pub start: u64,
    pub end: u64,
    /// Added to an address to give its offset in the module.
    pub bias: u64,
    pub module: ModuleId,
}

/// The raw user side of the sample with this thread and time, kept only if the user asks.
#[derive(Clone, Debug, PartialEq)]
pub struct StackCopy {
    pub thread: ThreadId,
    pub time_ns: u64,
    pub machine: Machine,
    pub pc: u64,
    /// DWARF numbers and values.
    pub registers: Vec<(u8, u64)>,
    /// From the stack pointer upward.
    pub bytes: Vec<u8>,
    /// The copy ended because its room did, and not at a page that could not be read.
    pub filled_its_room: bool,
}

impl Sample {
    pub const UNKNOWN_CPU: u16 = u16::MAX;
}
