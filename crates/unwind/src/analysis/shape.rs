//! The part of a path's state that a rule is made of.

use crate::decode::Convention;
use crate::{Cfa, Rule, Saved, Step};

/// Where a caller's register is. Offsets count from the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    In(u8),
    Slot(i32),
    /// In this slot, and also in its own register.
    Both(i32),
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub sp: Option<i32>,
    /// Where the frame pointer register points, though it may be just a pointer to a variable.
    pub fp: Option<i32>,
    /// The return address and the caller's two frame registers.
    pub saved: [Place; 3],
    pub is_root: bool,
}

impl Shape {
    pub const ROOT: Shape = Shape { sp: None, fp: None, saved: [Place::Lost; 3], is_root: true };

    /// In a function that `needs_fp`, sp may differ on paths that look the same to us.
    pub fn rule(&self, convention: &Convention, needs_fp: bool) -> Rule {
        let (register, offset) = match (self.sp, self.fp) {
            _ if self.is_root => return Rule::Root,
            _ if self.saved[0] == Place::Lost => return Rule::Unknown,
            (sp, Some(fp)) if needs_fp || sp.is_none() => (convention.frame_pointer, fp),
            (Some(sp), _) => (convention.sp, sp),
            _ => return Rule::Unknown,
        };
        let cfa = Cfa::Register { register, offset: offset.wrapping_neg() };
        let [return_address, frame @ ..] = self.saved.map(|place| match place {
            Place::In(register) => Saved::In(register),
            Place::Slot(offset) | Place::Both(offset) => Saved::on_stack(cfa, offset.into()),
            Place::Lost => Saved::Lost,
        });
        Rule::Step(Step { cfa, return_address, frame })
    }
}
