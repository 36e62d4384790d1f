//! How to get from the frame at one address to its caller.

use crate::signal::SignalFrame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Step(Step),
    /// The start of a thread: there is no caller.
    Root,
    /// The code that a signal handler returns to. The kernel saved all registers above it.
    Signal(SignalFrame),
    /// No table covers the address, so try the frame pointer and check what it gives.
    FramePointer {
        /// The distance back to the nearest code that sets up a frame pointer.
        prologue_distance: Option<u16>,
    },
    /// The same for generated code, which has no file to check against.
    UncheckedFramePointer,
    /// The address was given as a return address, but no call precedes it.
    NotCaller,
    /// The address is a stale return address that a thread's first function was entered with.
    BeyondRoot,
    Unknown,
}

const _: () = assert!(size_of::<Rule>() == 20);

impl Rule {
    /// Whether the address that has this rule belongs in a stack.
    pub fn is_frame(&self) -> bool {
        !matches!(self, Rule::NotCaller | Rule::BeyondRoot)
    }

    pub fn is_guess(&self) -> bool {
        matches!(self, Rule::FramePointer { .. } | Rule::UncheckedFramePointer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub cfa: Cfa,
    pub return_address: Saved,
    /// The caller's values of [`Abi::frame`](crate::Abi::frame).
    pub frame: [Saved; 2],
}

/// The canonical frame address: the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfa {
    Register {
        register: u8,
        offset: i32,
    },
    /// The word at `register + offset`, plus `add`. Functions that realign the stack use this.
    Loaded {
        register: u8,
        offset: i16,
        add: i16,
    },
}

/// Where a caller's register is now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    /// In this register; its own number if it is unchanged.
    In(u8),
    /// The same, just after a system call on MIPS. The kernel does not save s0 to s8 on entering
    /// one, so a sample that it takes there has old values for them.
    InUnlessStale(u8),
    /// On the stack, this many bytes from the canonical frame address.
    AtCfa(i16),
    /// On the stack, this many bytes from where the register points.
    At(u8, i16),
    Lost,
}

impl Saved {
    /// The stack slot `offset` bytes from `cfa`, whichever end of a large frame it is near.
    pub fn on_stack(cfa: Cfa, offset: i64) -> Saved {
        match (i16::try_from(offset), cfa) {
            (Ok(offset), _) => Saved::AtCfa(offset),
            (_, Cfa::Register { register, offset: size }) => {
                let offset = i16::try_from(offset.saturating_add(size.into()));
                offset.map_or(Saved::Lost, |offset| Saved::At(register, offset))
            }
            _ => Saved::Lost,
        }
    }
}
