//! The last resort on AArch64: the chain of frame records, each a saved x29 and a return address.
//!
//! A record can lie anywhere in its frame, so the chain does not tell the stack pointer, and the
//! rest of the walk must keep to it.

use crate::{Call, Frames, Pc, Registers, Rule, Saved, Stack, Step, WalkEnd};
use pocketprof_elf::{Machine, RuntimeAddr};

const FP: u8 = 29;

/// Walks on from a frame that has been pushed, and that has made its record.
#[cold]
pub(crate) fn walk(
    machine: Machine,
    registers: &Registers,
    mut sp: u64,
    stack: Stack,
    frames: &mut dyn Frames,
) -> WalkEnd {
    let address_mask = crate::walk::address_mask(machine, frames);
    let mut record = registers.get(FP).unwrap_or(0);
    loop {
        if record < sp || !record.is_multiple_of(8) {
            return WalkEnd::NoRule;
        }
        let slot = record.wrapping_add(8);
        let (Some(next), Some(address)) = (stack.word(machine, record), stack.word(machine, slot))
        else {
            let is_near = slot.wrapping_sub(stack.start) < 2 * stack.bytes.len() as u64;
            return if is_near { WalkEnd::CopyExhausted(slot) } else { WalkEnd::NoRule };
        };
        let address = RuntimeAddr(address & address_mask);
        if frames.call_before(address) == Call::None {
            return WalkEnd::NoRule;
        }
        (sp, record) = (slot.saturating_add(8), next);
        match frames.push(Pc { address, is_return: true }, sp) {
            Some(Rule::Root) => return WalkEnd::Root,
            Some(Rule::FramePointer { .. } | Rule::UncheckedFramePointer) => {}
            // A caller that made no record has left an ancestor's in x29.
            Some(Rule::Step(Step {
                return_address: Saved::AtCfa(link),
                frame: [Saved::AtCfa(fp), _],
                ..
            })) if fp.wrapping_add(8) == link => {}
            _ => return WalkEnd::NoRule,
        }
    }
}
