//! What is known of the registers and the stack on one path, and how instructions change it.

use super::shape::{Place, Shape};
use crate::decode::{Convention, Isa, Op, Table, Text, Width};

/// No jump table lies below this address, and no index into one is as high.
const SMALL: u32 = 4096;
/// A lazy-binding stub keeps its return address here while it calls the resolver.
pub(super) const MIPS_T7: u8 = 15;
const MIPS_T9: u8 = 25;
const MIPS_GP: u8 = 28;
/// The index of the link register among the followed ones.
pub(super) const LINK: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Unknown,
    Constant(i32),
    Address(u32),
    /// The word of the file at this address, not read until it is needed.
    Word(u32),
    /// This many bytes from where sp pointed at the start.
    Frame(i32),
    /// What the followed register with this index held at the start.
    Entry(u8),
    /// The link register after a call. Code that uses it is not where the call returns to.
    Dead,
    /// The word at this place in the frame, which we did not see stored.
    Slot(i32),
    /// This address plus an unknown index.
    Indexed(u32),
    /// What the rest of the function left in a register, for code that is guessed to be part of it.
    Inherited,
    /// An entry of [`State::table`].
    Case,
    /// A result of arithmetic, which a function pointer never is.
    Computed,
}

/// Why a path cannot be real, or not from where it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// It ran into data or another function.
    Stray,
    /// It freed another frame than it made.
    Unbalanced,
    OverBudget,
}

#[derive(Clone)]
pub(super) struct State {
    isa: Isa,
    pub convention: &'static Convention,
    values: [Value; 32],
    known: u32,
    /// The registers that hold small constants.
    small: u32,
    /// Where each followed register is saved.
    slots: [Option<i32>; 3],
    /// Where an APCS frame keeps the caller's sp.
    sp_slot: Option<i32>,
    pub table: Table,
    /// The number of cases that the last range check allowed, or zero.
    pub limit: u32,
    /// The path comes from the entry point or a `clone` call, so a thread may start on it.
    pub may_be_root: bool,
    pub is_root: bool,
    /// The tracer's number for [`State::shape`], or zero after any change to that.
    pub shape_id: u16,
}

/// The numbers in a set of registers, lowest first.
pub(super) fn members(mut set: u32) -> impl Iterator<Item = u8> {
    core::iter::from_fn(move || {
        let lowest = (set != 0).then_some(set.trailing_zeros() as u8);
        set &= set.wrapping_sub(1);
        lowest
    })
}

impl State {
    /// The state in which a call enters the function at `start`.
    pub fn entry(isa: Isa, start: u32) -> State {
        let convention = isa.convention();
        let mut state = State {
            isa,
            convention,
            values: [Value::Constant(0); 32],
            known: convention.zero,
            small: 0,
            slots: [None; 3],
            sp_slot: None,
            table: Table::default(),
            limit: 0,
            may_be_root: false,
            is_root: false,
            shape_id: 0,
        };
        state.set(convention.sp, Value::Frame(0));
        for (register, index) in convention.followed.into_iter().zip(0..) {
            state.set(register, Value::Entry(index));
        }
        if isa == Isa::Mips {
            state.set(MIPS_T9, Value::Address(start));
        }
        state
    }

    #[inline]
    pub fn get(&self, register: u8) -> Value {
        let register = register & 31;
        if self.known >> register & 1 == 1 {
            self.values[usize::from(register)]
        } else {
            Value::Unknown
        }
    }

    pub fn set(&mut self, register: u8, value: Value) {
        let (register, convention) = (register & 31, self.convention);
        let bit = 1 << register;
        if convention.zero & bit != 0 {
            return;
        }
        let is_in_shape = |value| match value {
            Value::Frame(_) => register == convention.sp || register == convention.frame_pointer,
            value => matches!(value, Value::Entry(_)),
        };
        if is_in_shape(value) || is_in_shape(self.get(register)) {
            self.shape_id = 0;
        }
        self.values[usize::from(register)] = value;
        self.known = if value == Value::Unknown { self.known & !bit } else { self.known | bit };
        let is_small = matches!(value, Value::Constant(number) if (number as u32) < SMALL);
        self.small = if is_small { self.small | bit } else { self.small & !bit };
        if let (true, Value::Frame(sp)) = (register == convention.sp, value) {
            self.slots = self.slots.map(|slot| slot.filter(|&slot| slot >= sp));
        }
    }

    pub fn kill(&mut self, registers: u32) {
        for register in members(registers & self.known) {
            self.set(register, Value::Unknown);
        }
    }

    fn frame_offset(&self, register: u8) -> Option<i32> {
        if let Value::Frame(offset) = self.get(register) { Some(offset) } else { None }
    }

    pub fn sp(&self) -> Option<i32> {
        self.frame_offset(self.convention.sp)
    }

    /// What is in the followed register with this index.
    pub fn followed(&self, index: u8) -> Value {
        self.get(self.convention.followed[usize::from(index)])
    }

    /// Whether all is as a function finds it, or leaves it for a tail call.
    pub fn is_frameless(&self) -> bool {
        self.sp() == Some(0) && self.followed(LINK) == Value::Entry(LINK)
    }

    /// Whether `value` came from a part of the stack that has since been freed.
    pub fn is_popped(&self, value: Value) -> bool {
        matches!((value, self.sp()), (Value::Slot(slot), Some(sp)) if slot < sp)
    }

    pub fn place(&self, index: u8) -> Place {
        let own = self.convention.followed[usize::from(index)];
        let mut holders = core::iter::once(own).chain(members(self.known));
        match self.slots[usize::from(index)] {
            Some(slot) if index != LINK && self.get(own) == Value::Entry(index) => {
                Place::Both(slot)
            }
            Some(slot) => Place::Slot(slot),
            None => {
                holders.find(|&r| self.get(r) == Value::Entry(index)).map_or(Place::Lost, Place::In)
            }
        }
    }

    pub fn shape(&self) -> Shape {
        match self.is_root {
            true => Shape::ROOT,
            false => Shape {
                sp: self.sp(),
                fp: self.frame_offset(self.convention.frame_pointer),
                saved: [0, 1, 2].map(|index| self.place(index)),
                is_root: false,
            },
        }
    }

    /// Joins this path to code that another reached with the frame `earlier`. Returns whether that
    /// code must be traced again, because less is true of both paths than was true of the first.
    pub fn join(&mut self, earlier: &Shape) -> Result<bool, Fault> {
        let own = self.shape();
        if own.is_root || earlier.is_root {
            return if own == *earlier { Ok(false) } else { Err(Fault::Stray) };
        }
        let mut is_weaker = false;
        if own.sp != earlier.sp || own.sp.is_none() {
            // Only `alloca` makes sp differ, and then both have the frame pointer.
            if own.fp != earlier.fp || own.fp.is_none() && own.sp != earlier.sp {
                return Err(Fault::Stray);
            }
            is_weaker = earlier.sp.is_some();
            self.set(self.convention.sp, Value::Unknown);
        }
        for index in 0..3 {
            let is_in_place = self.followed(index) == Value::Entry(index);
            match (earlier.saved[usize::from(index)], own.saved[usize::from(index)]) {
                (first, second) if first == second => {}
                // Only one of the paths saved it, and has restored it.
                (Place::Both(_), Place::In(_)) => is_weaker = true,
                (Place::Slot(_), Place::In(_)) if index == LINK && is_in_place => is_weaker = true,
                (Place::In(_), Place::Slot(_) | Place::Both(_)) if is_in_place => {
                    (self.slots[usize::from(index)], self.shape_id) = (None, 0);
                }
                _ if index == LINK => return Err(Fault::Stray),
                // The path on which it is not saved came from a call that never returns.
                (Place::Slot(_), Place::In(_)) if !is_in_place => {}
                (Place::Slot(_), Place::In(_)) => return Err(Fault::Stray),
                (Place::In(_) | Place::Lost, Place::Slot(_)) => is_weaker = true,

                _ => {}
            }
        }
        Ok(is_weaker)
    }

    /// Keeps only what is also true of `other`.
    pub fn intersect(&mut self, other: &State) {
        for register in members(self.known) {
            if self.get(register) != other.get(register) {
                self.set(register, Value::Unknown);
            }
        }
        for (slot, other) in self.slots.iter_mut().zip(other.slots) {
            *slot = slot.filter(|_| *slot == other);
        }
        self.shape_id = 0;
    }

    /// Forgets what holds on this path only.
    pub fn generalise(&mut self) {
        self.kill(self.small);
        self.limit = 0;
    }

    /// Prepares to enter code by a way that we cannot see.
    pub fn inherit(&mut self) {
        for index in 0..3 {
            let register = self.convention.followed[usize::from(index)];
            match self.place(index) {
                Place::Slot(_) if index == LINK => self.set(register, Value::Dead),
                Place::Both(_) => self.set(register, Value::Inherited),
                _ => {}
            }
        }
        for register in members(self.convention.preserved & !self.known) {
            self.set(register, Value::Inherited);
        }
    }

    /// Whether the paths that start from the two states would be traced alike.
    pub fn is_like(&self, other: &State) -> bool {
        (self.known, self.slots, self.limit, self.may_be_root, self.is_root)
            == (other.known, other.slots, other.limit, other.may_be_root, other.is_root)
            && members(self.known).all(|register| self.get(register) == other.get(register))
    }

    pub fn return_from_call(&mut self) {
        self.kill(!self.convention.preserved | self.small);
        self.set(self.convention.followed[0], Value::Dead);
        self.limit = 0;
    }

    /// Where `op` reads the file's own bytes, and how many.
    #[inline]
    pub fn literal(&self, op: Op) -> Option<(u32, u32)> {
        let (base, offset, bytes) = match op {
            Op::Load { registers, base, offset } => {
                (base, offset, registers.count_ones() * self.convention.word_bytes as u32)
            }
            Op::LoadPart { base, offset, width, .. } => (base, offset, width.bytes.into()),
            Op::Touch { base, offset, bytes } => (base, offset, bytes.into()),
            _ => return None,
        };
        let Value::Address(address) = self.get(base) else { return None };
        Some((address.wrapping_add_signed(offset), bytes))
    }

    pub fn execute(&mut self, op: Op, text: &mut Text) -> Result<(), Fault> {
        use Value::{Address, Case, Computed, Constant, Frame, Indexed, Unknown, Word};
        let mut operand = |register| match self.get(register) {
            Word(address) => Constant(text.number(address, 4) as i32),
            value => value,
        };
        let (to, value) = match op {
            Op::Constant { to, value } => (to, Constant(value)),
            Op::Address { to, address } => (to, Address(address)),
            // The next function is a lazy-binding stub.
            Op::Add { to: MIPS_T7, from, .. }
                if self.isa == Isa::Mips && self.get(from) == Value::Dead =>
            {
                return Err(Fault::Stray);
            }
            Op::Add { to, from, amount: 0 } => (to, self.get(from)),
            Op::Add { to, from, amount } => (to, plus(operand(from), amount)),
            Op::Or { to, from, bits } => match self.get(from) {
                Constant(value) => (to, Constant(value | bits)),
                value => (to, if value == Case { Case } else { Computed }),
            },
            Op::Multiply { to, from, factor } => match self.get(from) {
                Constant(value) => (to, Constant(value.wrapping_mul(factor))),
                Case => {
                    self.table.shift = factor.trailing_zeros() as u8;
                    (to, Case)
                }
                _ => (to, Unknown),
            },
            Op::Sum { to, left, right, shift } => match (operand(left), operand(right)) {
                (Case, Constant(base)) => (to, self.rebase_table(base as u32, 0)),
                (Case, Address(base)) => (to, self.rebase_table(base, 0)),
                (Constant(base), Case) => (to, self.rebase_table(base as u32, shift)),
                (Address(base), Case) => (to, self.rebase_table(base, shift)),
                (value @ (Constant(_) | Address(_) | Frame(_)), Constant(amount)) => {
                    (to, plus(value, amount << shift))
                }
                (Constant(amount), value @ (Address(_) | Frame(_))) if shift == 0 => {
                    (to, plus(value, amount))
                }
                (Address(table), _) | (_, Address(table)) => (to, Indexed(table)),
                (Constant(table), _) | (_, Constant(table)) if table as u32 >= SMALL => {
                    (to, Indexed(table as u32))
                }
                _ => (to, Computed),
            },
            Op::Difference { to, left, right } => match (operand(left), operand(right)) {
                (value, Constant(amount)) => (to, plus(value, amount.wrapping_neg())),
                _ => (to, Unknown),
            },
            Op::LoadPart { to, base, offset, width } => (to, self.entry_at(base, offset, width)),
            Op::Load { registers, base, offset } => {
                self.load(registers, base, offset);
                return Ok(());
            }
            Op::Store { registers, base, offset } => return self.store(registers, base, offset),
            Op::Compare(left, right) => {
                let limit = match (operand(left), operand(right)) {
                    (_, Constant(highest)) | (Constant(highest), _) => {
                        (highest as u32).wrapping_add(1)
                    }
                    _ => 0,
                };
                self.note(Op::Limit(limit));
                return Ok(());
            }
            _ => {
                self.note(op);
                return Ok(());
            }
        };
        self.set(to, value);
        Ok(())
    }

    /// The operations that compute no value.
    fn note(&mut self, op: Op) {
        let limit = match op {
            Op::Kill(registers) => return self.kill(registers),
            Op::SignEntry => return self.table.width.signed = true,
            Op::Limit(limit) => limit,
            Op::LimitBy(left, right) => match (self.get(left), self.get(right)) {
                (Value::Constant(_), Value::Constant(_)) => 0,
                (Value::Constant(highest), _) => (highest as u32).wrapping_add(1),
                (_, Value::Constant(count)) => count as u32,
                _ => 0,
            },
            _ => return,
        };
        // An index that is constant on this path is not on others.
        self.kill(self.small);
        self.limit = limit;
    }

    fn rebase_table(&mut self, base: u32, shift: u8) -> Value {
        self.table.base = base;
        self.table.shift = self.table.shift.max(shift);
        Value::Case
    }

    fn entry_at(&mut self, base: u8, offset: i32, width: Width) -> Value {
        let Value::Indexed(table) = self.get(base) else { return Value::Unknown };
        self.table = Table { address: table.wrapping_add_signed(offset), base: 0, width, shift: 0 };
        Value::Case
    }

    fn load(&mut self, registers: u32, base: u8, offset: i32) {
        let (mut place, word_bytes) = (plus(self.get(base), offset), self.convention.word_bytes);
        // Loading sp frees the slots that the rest are loaded from.
        let slots = self.slots;
        for register in members(registers) {
            let value = match place {
                // GCC reloads gp after every call.
                Value::Frame(_) if (self.isa, register) == (Isa::Mips, MIPS_GP) => {
                    self.get(register)
                }
                Value::Frame(slot) if register == self.convention.sp => {
                    if self.sp_slot == Some(slot) { Value::Frame(0) } else { Value::Unknown }
                }
                Value::Frame(slot) => match slots.iter().position(|&saved| saved == Some(slot)) {
                    Some(index) => Value::Entry(index as u8),
                    None => Value::Slot(slot),
                },
                Value::Address(address) if word_bytes == 4 => Value::Word(address),
                Value::Indexed(_) if word_bytes == 4 => self.entry_at(base, offset, Width::WORD),
                _ => Value::Unknown,
            };
            // Its own register may be intact on this path, but the code does not count on that.
            if let Value::Entry(index) = value
                && self.followed(index) == value
            {
                self.set(self.convention.followed[usize::from(index)], Value::Unknown);
            }
            self.set(register, value);
            place = plus(place, word_bytes);
        }
    }

    fn store(&mut self, registers: u32, base: u8, offset: i32) -> Result<(), Fault> {
        let link = self.convention.followed[0];
        if registers >> link & 1 == 1 && self.get(link) == Value::Dead {
            return Err(Fault::Stray);
        }
        let Some(mut slot) = self.frame_offset(base).map(|base| base.wrapping_add(offset)) else {
            return Ok(());
        };
        for register in members(registers) {
            match self.get(register) {
                // A copy that is passed as an argument lies below the one that is restored.
                Value::Entry(index) if slot < 0 && self.slots[usize::from(index)] < Some(slot) => {
                    (self.slots[usize::from(index)], self.shape_id) = (Some(slot), 0);
                }
                // Code that saves a register is not entered with it saved.
                Value::Inherited if self.slots.contains(&Some(slot)) => return Err(Fault::Stray),
                Value::Frame(0) if self.sp_slot.is_none() => self.sp_slot = Some(slot),

                _ => {}
            }
            slot = slot.wrapping_add(self.convention.word_bytes);
        }
        Ok(())
    }
}

fn plus(value: Value, amount: i32) -> Value {
    match value {
        Value::Constant(number) => Value::Constant(number.wrapping_add(amount)),
        Value::Address(address) => Value::Address(address.wrapping_add_signed(amount)),
        Value::Indexed(address) => Value::Indexed(address.wrapping_add_signed(amount)),
        Value::Frame(offset) => Value::Frame(offset.wrapping_add(amount)),
        _ => Value::Unknown,
    }
}
