//! Compiles one row of an entry's table to a [`Rule`].

use super::section::{Bytes, Entry};
use crate::{Abi, Cfa, Rule, Saved, Step};
use gimli::{
    CfaRule, Reader, Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression,
    UnwindTableRow, constants as dw,
};
use pocketprof_elf::Machine;

pub(super) type Context = UnwindContext<usize, Storage>;

pub(super) struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 64];
    type Stack = [UnwindTableRow<usize, Storage>; 4];
}

pub(super) fn rule(
    entry: &Entry,
    machine: Machine,
    address: u64,
    context: &mut Context,
) -> Option<Rule> {
    let abi = Abi::of(machine.arch).filter(|_| !entry.fde.is_signal_trampoline())?;
    let own_address = entry.own_address(address);
    let row = entry
        .fde
        .unwind_info_for_address(&entry.section, &entry.bases, context, own_address)
        .ok()?;
    let return_register = entry.fde.cie().return_address_register();
    if row.register(return_register) == Some(RegisterRule::Undefined) {
        return Some(Rule::Root);
    }
    let bytes = |expression: UnwindExpression<usize>| Some(expression.get(&entry.section).ok()?.0);

    let cfa = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => {
            Cfa::Register { register: register.0.try_into().ok()?, offset: offset.try_into().ok()? }
        }
        CfaRule::Expression(expression) => cfa_expression(bytes(expression)?, address)?,
    };
    let saved = |register: Register| match row.register(register) {
        None | Some(RegisterRule::SameValue) => Some(Saved::In(register.0.try_into().ok()?)),
        Some(RegisterRule::Register(other)) => Some(Saved::In(other.0.try_into().ok()?)),
        Some(RegisterRule::Offset(offset)) => Some(Saved::on_stack(cfa, offset)),
        Some(RegisterRule::Expression(expression)) => {
            let mut rest = bytes(expression)?;
            let (base, offset) = base_register(&mut rest).filter(|_| rest.is_empty())?;
            Some(Saved::At(base, offset.try_into().ok()?))
        }
        Some(_) => None,
    };
    let frame = abi.frame.map(|number| saved(Register(number.into())).unwrap_or(Saved::Lost));
    Some(Rule::Step(Step { cfa, return_address: saved(return_register)?, frame }))
}

/// Knows the two expressions that toolchains write: for realigned stacks and for x86's PLT.
fn cfa_expression(mut rest: Bytes, address: u64) -> Option<Cfa> {
    let (register, offset) = base_register(&mut rest)?;
    let is = |byte: u8, operation: dw::DwOp| byte == operation.0;
    let literal = |byte: u8| byte.checked_sub(dw::DW_OP_lit0.0).filter(|&value| value < 32);
    let loaded = |add| Some(Cfa::Loaded { register, offset: offset.try_into().ok()?, add });
    match *rest.slice() {
        [] => Some(Cfa::Register { register, offset: offset.try_into().ok()? }),
        [deref] if is(deref, dw::DW_OP_deref) => loaded(0),
        [deref, plus, ..] if is(deref, dw::DW_OP_deref) && is(plus, dw::DW_OP_plus_uconst) => {
            rest.skip(2).ok()?;
            loaded(rest.read_uleb128().ok().filter(|_| rest.is_empty())?.try_into().ok()?)
        }
        // Each stub pushes a word part-way: sp + offset + (((pc & mask) >= limit) << shift).
        [_pc, 0, mask, and, limit, at_least, shift, shift_left, plus]
            if [and, at_least, shift_left, plus]
                == [dw::DW_OP_and, dw::DW_OP_ge, dw::DW_OP_shl, dw::DW_OP_plus].map(|op| op.0) =>
        {
            let has_pushed = address as u8 & literal(mask)? >= literal(limit)?;
            let offset = offset.checked_add(i64::from(has_pushed) << literal(shift)?)?;
            Some(Cfa::Register { register, offset: offset.try_into().ok()? })
        }
        _ => None,
    }
}

/// Takes a `DW_OP_bregN`.
fn base_register(rest: &mut Bytes) -> Option<(u8, i64)> {
    let register = rest.read_u8().ok()?.checked_sub(dw::DW_OP_breg0.0).filter(|&n| n < 32)?;
    Some((register, rest.read_sleb128().ok()?))
}
