//! What jumps, calls and returns mean for a path.

use super::cells::Cell;
use super::shape::Place;
use super::state::{Fault, LINK, MIPS_T7, State, Value};
use super::trace::{MAX_STATES, Tracer, Via};
use crate::decode::{
    ALWAYS, Cursor, Delay, Flow, Instruction, Isa, Op, Reach, Table, switch_helper,
};

/// How far a branch with no frame can go and still be taken for local.
pub(super) const NEAR_BYTES: u32 = 4200;
/// Thumb-1 compilers use a plain branch for any distance below this.
const THUMB_BRANCH_BYTES: u32 = 1024;
const MAX_THUMB_1_FUNCTION_BYTES: u32 = 64 << 10;
const MAX_MILLICODE_INSTRUCTIONS: usize = 24;
/// MIPS code that is built with `-pg` keeps its return address here while it calls the hook.
const MIPS_AT: u8 = 1;

impl Tracer<'_, '_> {
    /// Returns whether the path goes on at `cursor`.
    pub fn transfer(
        &mut self,
        instruction: &Instruction,
        cursor: &mut Cursor,
        state: &mut State,
        shadow: Option<&State>,
    ) -> Result<bool, Fault> {
        if instruction.condition == ALWAYS {
            return self
                .take(instruction, cursor, state)
                .map(|()| matches!(instruction.flow, Flow::Millicode(_)));
        }
        // A plain branch leaves both ways with the same state, which saves copying it.
        let is_plain =
            matches!(instruction.flow, Flow::Jump(_)) && instruction.delay != Delay::IfTaken;
        match shadow {
            None if is_plain => self.take(instruction, cursor, state)?,
            _ => self.take(instruction, cursor, &mut shadow.unwrap_or(state).clone())?,
        }
        if let Flow::Call(_) = instruction.flow {
            state.kill(!state.convention.preserved);
        }
        Ok(true)
    }

    fn take(
        &mut self,
        instruction: &Instruction,
        cursor: &mut Cursor,
        state: &mut State,
    ) -> Result<(), Fault> {
        self.execute(instruction, state)?;
        let pointer = match instruction.flow {
            Flow::Indirect(register, _) => state.get(register),
            _ => Value::Unknown,
        };
        if instruction.delay != Delay::None {
            self.delay_slot(instruction.delay, cursor, state)?;
        }
        match instruction.flow {
            Flow::Jump(target) => self.jump(instruction, target, state),
            Flow::Call(target) => self.call(instruction, target, cursor.address, state),
            Flow::Millicode(target) => self.millicode(target, state),
            Flow::Indirect(register, reach) => {
                self.indirect(instruction, register, pointer, reach, state)
            }
            Flow::Table(table) => self.switch(table, cursor.address, state),
            Flow::Trap | Flow::Next => Ok(()),
            Flow::Invalid => Err(Fault::Stray),
        }
    }

    fn delay_slot(
        &mut self,
        delay: Delay,
        cursor: &mut Cursor,
        state: &mut State,
    ) -> Result<(), Fault> {
        self.spend()?;
        let slot = cursor.next(self.text);
        if slot.flow != Flow::Next && (slot.flow, delay) != (Flow::Trap, Delay::IfTaken) {
            return Err(Fault::Stray);
        }
        // A jump may also lead to the slot as an instruction in its own right.
        if self.memory.cells.get(slot.address) == Cell::EMPTY {
            self.mark(slot.address, slot.bytes, state, Cell::DELAY_SLOT)?;
        }
        self.execute(&slot, state)
    }

    fn jump(
        &mut self,
        instruction: &Instruction,
        target: u32,
        state: &mut State,
    ) -> Result<(), Fault> {
        let from = instruction.address;
        let via = match instruction.condition {
            _ if self.seeks_return || !state.is_frameless() => Via::Jump,
            _ if target < self.start => {
                self.found.tail_call = Some(target);
                return Ok(());
            }
            _ if target <= from => Via::Jump,
            ALWAYS => Via::Exit,
            _ if target - from < NEAR_BYTES => Via::Jump,
            _ => Via::Maybe,
        };
        let cell = self.memory.cells.get(target);
        if via == Via::Jump && cell.0 & !Cell::FRESH == self.shape_id(state)? {
            self.note_join(target, cell);
        } else if via == Via::Jump && self.memory.branches.len() < MAX_STATES {
            self.memory.branches.push((target, state.clone()));
        } else {
            let kept = self.keep(state);
            self.defer(target, via, kept);
        }
        Ok(())
    }

    fn call(
        &mut self,
        instruction: &Instruction,
        target: Option<u32>,
        next: u32,
        state: &mut State,
    ) -> Result<(), Fault> {
        if self.isa == Isa::Mips
            && state.sp() == Some(0)
            && state.get(MIPS_T7) == Value::Entry(LINK)
        {
            // A lazy-binding stub, whose caller the resolver returns to.
            state.set(state.convention.followed[0], Value::Entry(LINK));
            return self.indirect(instruction, MIPS_T7, Value::Entry(LINK), Reach::Away, state);
        }
        if (self.isa, self.found.is_thumb_2) == (Isa::Thumb, false)
            && let Some(table) =
                target.and_then(|target| switch_helper(self.text, instruction.address, target))
        {
            return self.switch(table, next, state);
        }
        let pushed_for_hook = self.profiling_hook_bytes(instruction, state);
        state.return_from_call();
        if !self.seeks_return
            && !state.is_root
            && pushed_for_hook == 0
            && state.place(LINK) == Place::Lost
        {
            if state.may_be_root {
                (state.is_root, state.shape_id) = (true, 0);
            } else if !self.may_lose_link {
                return Err(Fault::Stray);
            }
        }
        // The last cell of a call holds the frame as the callee's return address sees it.
        let last = next.wrapping_sub(2);
        let flags = self.memory.cells.get(last).0 & (Cell::INSIDE | Cell::DELAY_SLOT);
        if flags != 0 || state.is_root {
            self.mark(last, 2, state, flags)?;
        }
        if pushed_for_hook != 0 {
            let (sp, link) = (state.convention.sp, state.convention.followed[0]);
            state.execute(Op::Add { to: sp, from: sp, amount: pushed_for_hook }, self.text)?;
            state.set(link, Value::Entry(LINK));
        }
        self.found.calls = true;
        let kept = self.keep(state);

        if let Some(target) = target.filter(|&target| self.may_be_far_branch(target, next)) {
            let is_own = self.memory.cells.get(target).shape_id().is_some();
            self.defer(target, if is_own { Via::Jump } else { Via::Link }, kept);
            if is_own {
                self.found.joins = true;
                return Ok(());
            }
        }
        // A call to the very next address is a function's last instruction.
        if target != Some(next) {
            self.defer(next, Via::Return, kept);
        }
        Ok(())
    }

    fn may_be_far_branch(&self, target: u32, next: u32) -> bool {
        (self.isa, self.found.is_thumb_2, self.seeks_return) == (Isa::Thumb, false, false)
            && target > self.start
            && (THUMB_BRANCH_BYTES..MAX_THUMB_1_FUNCTION_BYTES).contains(&target.abs_diff(next))
    }

    /// `-pg` code pushes bytes for `__gnu_mcount_nc` or MIPS's `_mcount`, which that pops.
    fn profiling_hook_bytes(&mut self, call: &Instruction, state: &State) -> i32 {
        let before = call.address.wrapping_sub(4);
        let is_after_push = match self.isa {
            Isa::Arm => self.text.word(before) == 0xe52d_e004,
            Isa::Thumb => self.text.word(before) >> 16 == 0xb500,
            Isa::Mips if state.get(MIPS_AT) == Value::Entry(LINK) => return 8,
            _ => false,
        };
        // A function's own `push {lr}` comes first.
        let is_second = |sp| matches!(state.place(LINK), Place::Slot(slot) if slot != sp);
        if is_after_push && state.sp().is_some_and(is_second) { 4 } else { 0 }
    }

    /// Runs a routine that returns through t0 as if it were part of one instruction.
    fn millicode(&mut self, mut target: u32, state: &mut State) -> Result<(), Fault> {
        for _ in 0..MAX_MILLICODE_INSTRUCTIONS {
            self.spend()?;
            let mut cursor = Cursor::new(self.isa, target);
            let instruction = cursor.next(self.text);
            self.execute(&instruction, state)?;
            target = match (instruction.flow, instruction.condition) {
                (Flow::Next, _) => cursor.address,
                (Flow::Jump(target), ALWAYS) => target,
                (Flow::Indirect(_, Reach::Away), _) => return Ok(()),
                _ => break,
            };
        }
        Err(Fault::Stray)
    }

    /// The target of a branch that is too long for any encoding, if `pointer` is one.
    fn known_target(&mut self, pointer: Value, reach: Reach, state: &State) -> Option<u32> {
        let target = match pointer {
            _ if self.seeks_return => return None,
            Value::Address(target) => return Some(target & !1),
            _ if reach == Reach::Away || state.is_frameless() => return None,
            Value::Word(address) if self.text.segment.contains(&address) => {
                self.text.number(address, 4)
            }
            Value::Constant(target) => target as u32,
            _ => return None,
        };
        self.text.segment.contains(&target).then_some(target & !1)
    }

    fn indirect(
        &mut self,
        instruction: &Instruction,
        register: u8,
        pointer: Value,
        reach: Reach,
        state: &mut State,
    ) -> Result<(), Fault> {
        if let Some(target) = self.known_target(pointer, reach, state) {
            return self.jump(instruction, target, state);
        }
        let next = instruction.address + u32::from(instruction.bytes);
        let is_through_link = register == state.convention.followed[0];
        let may_be_tail_call = reach == Reach::Away || reach == Reach::Any && state.is_frameless();
        let is_switch = match pointer {
            Value::Dead => return Err(Fault::Stray),
            // A table of plain addresses may hold functions.
            Value::Case if state.table.base != 0 || !may_be_tail_call => {
                return self.switch(state.table, next, state);
            }
            Value::Indexed(address) => {
                return self.switch(Table { address, ..Table::default() }, next, state);
            }
            Value::Computed => true,
            _ => (self.isa, reach, is_through_link) == (Isa::Mips, Reach::Local, false),
        };
        // A tail call's target may be popped too, but then the link register is ready as well.
        let link = state.followed(LINK);
        let has_link = link == Value::Entry(LINK) && !self.seeks_return || state.is_popped(link);
        let loads_pc = matches!(instruction.ops().first(), Some(Op::Load { .. }));
        let is_return = pointer == Value::Entry(LINK)
            || is_through_link && !is_switch
            || state.is_popped(pointer) && (loads_pc || !has_link);

        if self.seeks_return {
            if !is_switch {
                self.answer(is_return.then_some(pointer), reach, state);
            }
        } else if state.is_root || state.sp().is_none() && state.shape().fp.is_none() {
            // `longjmp` and its kind.
        } else if is_return {
            if state.sp() != Some(0) || matches!(pointer, Value::Slot(_)) {
                return Err(Fault::Unbalanced);
            }
            self.found.returns |= pointer == Value::Entry(LINK);
        } else if is_switch {
            self.found.has_goto |= !state.is_frameless();
            self.unresolved(state);
        } else if state.is_frameless() {
            self.found.leaves = true;
            self.found.returns |= reach == Reach::Away;
        } else if reach == Reach::Away && self.isa == Isa::Arm && state.sp() == Some(-4) {
            // The PLT's first entry leaves for the resolver with lr pushed.
        } else if reach == Reach::Away {
            return Err(Fault::Stray);
        } else {
            self.found.has_goto = true;
            self.unresolved(state);
        }
        Ok(())
    }

    /// Notes a jump within the function whose targets we cannot list.
    pub fn unresolved(&mut self, state: &mut State) {
        state.generalise();
        let kept = self.keep(state);
        self.memory.new_switches.extend(kept);
    }
}
