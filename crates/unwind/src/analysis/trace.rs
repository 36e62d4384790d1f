//! Follows every path from one address as far as the next calls, and records the frame at each
//! instruction.
//!
//! That is one *attempt*, kept or undone as a whole. What lies after a call is left to a later
//! attempt, so if it makes no sense, the call is simply one that never returns.

use super::cells::{Cell, Cells};
use super::shape::{Place, Shape};
use super::state::{Fault, LINK, State, Value};
use crate::decode::{ALWAYS, Cursor, Delay, Flow, Instruction, Isa, Op, Reach, Text};
use alloc::vec::Vec;

/// Bounds each of the two lists of states.
const MAX_STATES: usize = 256;
const MAX_EDGES: usize = 4096;
/// How far a branch with no frame can go and still be taken for local.
pub(super) const NEAR_BYTES: u32 = 4200;

/// Compilers use a plain branch for any distance below this.
const THUMB_BRANCH_BYTES: u32 = 1024;
const MAX_MILLICODE_INSTRUCTIONS: usize = 24;

/// How an address that is left for later would be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Via {
    /// A jump that surely stays in the function.
    Jump,
    /// The return from a call.
    Return,
    /// A jump that stays in the function if its target adjoins the function's other code.
    Maybe,
    /// A `bl`, which is also how Thumb-1 branches far.
    Link,
    /// A jump with no frame: most are tail calls.
    Exit,
    /// The same, once it is known not to enter a loop.
    LateExit,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub address: u32,
    pub via: Via,
    /// An index into [`Memory::states`].
    pub state: u8,
}

/// What the paths of an attempt came to.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// One gave the frame back and left for the caller or another function.
    pub returns: bool,
    /// One reached code from an earlier attempt, with the same frame.
    pub joins: bool,
    pub calls: bool,
    /// One jumped through a pointer with the frame in place.
    pub has_goto: bool,
    /// One left with no frame through a pointer, which could also be a switch.
    pub leaves: bool,
    pub lowers_sp: bool,
    pub uses_frame: bool,
    pub makes_address: bool,
    /// One overwrote a frame register that it had not saved.
    pub loses_register: bool,
    pub instructions: u32,
    /// One set sp from the frame pointer, or to an unknown value.
    pub uses_fp: bool,
    /// One jumped with no frame to before the function's start.
    pub tail_call: Option<u32>,
}

#[derive(Default)]
pub(super) struct Memory {
    pub cells: Cells,
    pub shapes: Vec<Shape>,
    /// The states that edges start from.
    pub states: Vec<State>,
    /// The edges that the current attempt has found.
    pub new_edges: Vec<Edge>,
    /// The states at the current attempt's jumps whose targets we could not list.
    pub new_switches: Vec<u8>,
    branches: Vec<(u32, State)>,
    /// In a search for the return, the frame at the start as each path tells it.
    pub answers: Vec<Shape>,
}

pub(super) struct Tracer<'a, 'b> {
    pub text: &'a mut Text<'b>,
    pub memory: &'a mut Memory,
    pub isa: Isa,
    pub start: u32,
    /// `start` is anywhere in a function, and the frame there is to be told from how it is undone.
    pub seeks_return: bool,
    /// A call may overwrite the return address. On ARM, clang lets it in functions that never return.
    pub may_lose_link: bool,
    /// The tables do not rule out that the code has landing pads for exceptions.
    pub may_catch: bool,

    /// The function has a long instruction that is not a call.
    pub is_thumb_2: bool,
    /// The file's entry point, which no other code runs on into.
    pub entry: u32,
    /// How many more instructions may be traced.
    pub budget: u32,
    pub found: Evidence,
}

/// ARM can change the frame under a condition, and return under the same one a little later.
/// Until then this is the state if the condition holds, and the path's own is that if it does not.
struct Shadow {
    condition: u8,
    state: State,
}

impl Tracer<'_, '_> {
    pub fn restart(&mut self, isa: Isa, start: u32, seeks_return: bool) {
        (self.isa, self.start, self.seeks_return) = (isa, start, seeks_return);
        (self.may_lose_link, self.is_thumb_2) = (false, false);
        self.memory.cells.clear();
        self.memory.shapes.clear();
        self.memory.states.clear();
    }

    /// The caller must then settle the cells.
    pub fn attempt(&mut self, address: u32, state: State) -> Result<Evidence, Fault> {
        self.found = Evidence::default();
        self.memory.new_edges.clear();
        self.memory.new_switches.clear();
        self.memory.answers.clear();
        self.memory.branches.clear();
        self.memory.branches.push((address, state));
        let budget = self.budget;
        while let Some((address, mut state)) = self.memory.branches.pop() {
            self.follow(address, &mut state)?;
        }
        Ok(Evidence { instructions: budget - self.budget, ..self.found })
    }

    fn follow(&mut self, address: u32, state: &mut State) -> Result<(), Fault> {
        let mut cursor = Cursor::new(self.isa, address);
        let mut shadow: Option<Shadow> = None;
        loop {
            let at = cursor.address;
            if at == self.entry && at != self.start && !state.is_frameless() {
                return Err(Fault::Stray);
            }
            let cell = self.memory.cells.get(at);
            if cell != Cell::EMPTY && !cell.has(Cell::DELAY_SLOT) {
                let earlier = cell.shape_id().filter(|_| !cell.has(Cell::INSIDE));
                let earlier = self.memory.shapes[usize::from(earlier.ok_or(Fault::Stray)?) - 1];
                self.shape_id(state)?;
                self.found.joins |= !cell.has(Cell::FRESH) && at != self.start;
                if self.seeks_return || !state.join(&earlier)? && shadow.is_none() {
                    return Ok(());
                }
            }
            let instruction = self.fetch(&mut cursor)?;
            if self.seeks_return
                && state.is_popped(state.followed(LINK))
                && self.isa.is_prologue(self.text, at)
            {
                // The path has made a tail call.
                self.answer(None, Reach::Away, state);
                return Ok(());
            }
            self.mark(
                at,
                instruction.bytes,
                state,
                if shadow.is_some() { Cell::UNSURE } else { 0 },
            )?;

            if instruction.condition == ALWAYS && instruction.flow == Flow::Next {
                self.is_thumb_2 |= instruction.bytes == 4;
                self.execute(&instruction, state)?;
                if let Some(shadow) = &mut shadow {
                    self.execute(&instruction, &mut shadow.state)?;
                }
                if matches!(instruction.ops(), [Op::SystemCall])
                    && !self.system_call(cursor.address, state)
                {
                    return Ok(());
                }
            } else if instruction.flow == Flow::Next {
                self.execute_conditional(&instruction, state, &mut shadow)?;
            } else if !self.transfer(&instruction, &mut cursor, state, shadow.take())? {
                return Ok(());
            }
        }
    }

    fn fetch(&mut self, cursor: &mut Cursor) -> Result<Instruction, Fault> {
        self.budget = self.budget.checked_sub(1).ok_or(Fault::OverBudget)?;
        Ok(cursor.next(self.text))
    }

    fn shape_id(&mut self, state: &mut State) -> Result<u16, Fault> {
        if state.shape_id == 0 {
            let (shape, shapes) = (state.shape(), &mut self.memory.shapes);
            if shape.sp > Some(0) && !self.seeks_return && !state.has_cloned {
                return Err(Fault::Unbalanced);
            }
            self.found.uses_fp |= shape.sp.is_none();
            self.found.loses_register |= !shape.is_root && shape.saved[1..].contains(&Place::Lost);
            let index = shapes.iter().rposition(|known| *known == shape).unwrap_or(shapes.len());
            if index == shapes.len() {
                (index < 1024).then_some(()).ok_or(Fault::OverBudget)?;
                shapes.push(shape);
            }
            state.shape_id = index as u16 + 1;
        }
        Ok(state.shape_id)
    }

    fn mark(&mut self, at: u32, bytes: u8, state: &mut State, flags: u16) -> Result<(), Fault> {
        let cell = self.shape_id(state)? | flags;
        let cells = &mut self.memory.cells;
        cells.set(at, Cell(cell)).ok_or(Fault::OverBudget)?;
        if bytes == 4 {
            cells.set(at.wrapping_add(2), Cell(cell & !Cell::DELAY_SLOT | Cell::INSIDE));
        }
        Ok(())
    }

    pub fn mark_data(&mut self, address: u32, bytes: u32) -> Result<(), Fault> {
        for at in (address & !1..address.saturating_add(bytes)).step_by(2) {
            let cell = self.memory.cells.get(at);
            if cell.shape_id().is_some() && cell.has(Cell::FRESH) {
                return Err(Fault::Stray);
            }
            self.memory.cells.set(at, Cell::DATA);
        }
        Ok(())
    }

    fn execute(&mut self, instruction: &Instruction, state: &mut State) -> Result<(), Fault> {
        let (sp, fp) = (state.convention.sp, state.convention.frame_pointer);
        for &op in instruction.ops() {
            match op {
                Op::Load { base, .. }
                | Op::Store { base, .. }
                | Op::LoadPart { base, .. }
                | Op::Add { from: base, .. } => {
                    self.found.uses_frame |=
                        matches!(state.get(base), Value::Frame(_) | Value::Inherited);
                }
                Op::Address { .. } | Op::Or { .. } => self.found.makes_address = true,
                _ => {}
            }
            match op {
                Op::Add { to, from, amount } if to == sp => {
                    self.found.uses_fp |= from == fp;
                    self.found.lowers_sp |= from == sp && amount < 0;
                }
                // The size that `alloca` takes may be constant on this path alone.
                Op::Difference { to, .. } if to == sp => {
                    self.found.uses_fp |= matches!(state.get(fp), Value::Frame(_));
                }

                _ if self.isa.literal_reach() != 0 => {
                    let segment = &self.text.segment;
                    if let Some((address, bytes)) = state.literal(op)
                        && segment.contains(&address)
                        && address.abs_diff(instruction.address) < self.isa.literal_reach()
                    {
                        self.mark_data(address, bytes)?;
                    }
                }
                _ => {}
            }
            state.execute(op, self.text)?;
        }
        Ok(())
    }

    /// Returns whether the path goes on.
    fn system_call(&mut self, next: u32, state: &mut State) -> bool {
        let convention = state.convention;
        let number = state.get(convention.call_number);
        state.has_cloned |= number == Value::Constant(convention.clone_number);
        state.kill(state.convention.results);
        let is_final = convention.final_numbers.iter().any(|&last| number == Value::Constant(last));
        // The compiler does not know that, and may have put a loop around it.
        if is_final && !state.is_frameless() {
            let state = self.keep(state.clone());
            self.defer(next, Via::Return, state);
        }
        !is_final
    }

    fn execute_conditional(
        &mut self,
        instruction: &Instruction,
        state: &mut State,
        shadow: &mut Option<Shadow>,
    ) -> Result<(), Fault> {
        let condition = instruction.condition;
        match shadow {
            Some(shadow) if shadow.condition == condition => {
                return self.execute(instruction, &mut shadow.state);
            }
            Some(shadow) if shadow.condition ^ 1 == condition => {
                return self.execute(instruction, state);
            }
            _ => {}
        }
        let mut taken = state.clone();
        self.execute(instruction, &mut taken)?;
        let regains = |index| {
            taken.followed(index) == Value::Entry(index)
                && state.followed(index) != Value::Entry(index)
        };
        if shadow.is_none() && (taken.sp() != state.sp() || regains(LINK)) {
            *shadow = Some(Shadow { condition, state: taken });
        } else {
            state.intersect(&taken);
        }
        Ok(())
    }

    /// Returns whether the path goes on at `cursor`.
    fn transfer(
        &mut self,
        instruction: &Instruction,
        cursor: &mut Cursor,
        state: &mut State,
        shadow: Option<Shadow>,
    ) -> Result<bool, Fault> {
        let is_conditional = instruction.condition != ALWAYS;
        let mut taken = match shadow {
            Some(shadow) if shadow.condition == instruction.condition => shadow.state,
            Some(shadow) if shadow.condition ^ 1 == instruction.condition => {
                core::mem::replace(state, shadow.state)
            }
            Some(shadow) => {
                state.intersect(&shadow.state);
                state.clone()
            }
            None => state.clone(),
        };
        self.execute(instruction, &mut taken)?;
        let pointer = match instruction.flow {
            Flow::Indirect(register, _) => taken.get(register),
            _ => Value::Unknown,
        };
        if instruction.delay != Delay::None {
            let slot = self.fetch(cursor)?;
            if slot.flow != Flow::Next
                && (slot.flow, instruction.delay) != (Flow::Trap, Delay::IfTaken)
            {
                return Err(Fault::Stray);
            }
            // A jump may also lead to the slot as an instruction in its own right.
            if self.memory.cells.get(slot.address) == Cell::EMPTY {
                self.mark(slot.address, slot.bytes, &mut taken, Cell::DELAY_SLOT)?;
            }
            self.execute(&slot, &mut taken)?;
            if instruction.delay == Delay::Always && is_conditional {
                state.clone_from(&taken);
            }
        }
        match instruction.flow {
            Flow::Jump(target) => self.jump(instruction, target, taken),
            Flow::Call(_) => {
                self.call(instruction, cursor.address, taken)?;
                // What follows a conditional call is reached whether or not that returns.
                state.kill(!state.convention.preserved);
            }
            Flow::Millicode(target) => {
                self.millicode(target, state)?;
                return Ok(true);
            }
            Flow::Indirect(register, reach) => {
                self.indirect(instruction, register, pointer, reach, taken)?
            }
            Flow::Table(table) => self.switch(table, cursor.address, taken)?,
            Flow::Trap | Flow::Next => {}
            Flow::Invalid => return Err(Fault::Stray),
        }
        Ok(is_conditional)
    }

    /// Keeps `state` for edges to start from.
    pub fn keep(&mut self, mut state: State) -> Option<u8> {
        let id = self.shape_id(&mut state).ok()?;
        let states = &mut self.memory.states;
        let index = match states.len() {
            MAX_STATES => states.iter().rposition(|kept| kept.shape_id == id)?,
            count => {
                // The last places are for frames that have no state yet.
                let is_crowded = count > MAX_STATES - 32;
                let is_same =
                    |kept: &State| kept.shape_id == id && (is_crowded || kept.is_like(&state));
                let same =
                    states.iter().rev().take(if is_crowded { count } else { 4 }).position(is_same);
                same.map_or(count, |back| count - 1 - back)
            }
        };
        if index == states.len() {
            states.push(state);
        }
        Some(index as u8)
    }

    pub fn defer(&mut self, address: u32, via: Via, state: Option<u8>) {
        if let Some(state) = state.filter(|_| self.memory.new_edges.len() < MAX_EDGES) {
            self.memory.new_edges.push(Edge { address, via, state });
        }
    }

    fn jump(&mut self, instruction: &Instruction, target: u32, state: State) {
        let from = instruction.address;
        let via = match instruction.condition {
            _ if self.seeks_return || !state.is_frameless() => Via::Jump,
            _ if target < self.start => return self.found.tail_call = Some(target),
            _ if target <= from => Via::Jump,
            ALWAYS => Via::Exit,
            _ if target - from < NEAR_BYTES => Via::Jump,
            _ => Via::Maybe,
        };
        if via == Via::Jump && self.memory.branches.len() < MAX_STATES {
            self.memory.branches.push((target, state));
        } else {
            let state = self.keep(state);
            self.defer(target, via, state);
        }
    }

    fn call(
        &mut self,
        instruction: &Instruction,
        next: u32,
        mut state: State,
    ) -> Result<(), Fault> {
        let pushed_for_hook = self.profiling_hook_bytes(instruction, &state);
        let hook_link = state.place(LINK);
        state.return_from_call();
        if !self.seeks_return && !state.is_root && state.place(LINK) == Place::Lost {
            if pushed_for_hook == 0 && state.has_cloned {
                (state.is_root, state.shape_id) = (true, 0);
            } else if pushed_for_hook == 0 && !self.may_lose_link {
                return Err(Fault::Stray);
            }
        }
        // The last cell of a call holds the frame as the callee's return address sees it.
        let last = next.wrapping_sub(2);
        let flags = self.memory.cells.get(last).0 & (Cell::INSIDE | Cell::DELAY_SLOT);
        if flags != 0 {
            self.mark(last, 2, &mut state, flags)?;
        }
        if pushed_for_hook != 0 {
            let (sp, link) = (state.convention.sp, state.convention.followed[0]);
            state.execute(Op::Add { to: sp, from: sp, amount: pushed_for_hook }, self.text)?;
            let is_restored = hook_link != Place::Lost;
            state.set(link, if is_restored { Value::Entry(LINK) } else { Value::Unknown });
        }
        self.found.calls = true;
        if let (Isa::Thumb, false, Flow::Call(Some(target))) =
            (self.isa, self.is_thumb_2, instruction.flow)
            && target > self.start
            && !self.seeks_return
            && (THUMB_BRANCH_BYTES..64 << 10).contains(&target.abs_diff(next))
        {
            let is_own = self.memory.cells.get(target).shape_id().is_some();
            let kept = self.keep(state.clone());
            self.defer(target, if is_own { Via::Jump } else { Via::Link }, kept);
            if is_own {
                self.found.joins = true;
                return Ok(());
            }
        }
        // A call to the very next address is a function's last instruction.
        if instruction.flow != Flow::Call(Some(next)) {
            let state = self.keep(state);
            self.defer(next, Via::Return, state);
        }
        Ok(())
    }

    /// `-pg` code pushes bytes for `__gnu_mcount_nc` or MIPS's `_mcount`, which that pops.
    fn profiling_hook_bytes(&mut self, call: &Instruction, state: &State) -> i32 {
        let pushed = self.text.word(call.address.wrapping_sub(4));
        let is_misaligned = state.sp().is_some_and(|sp| sp & 7 == 4);
        let is_second_push =
            matches!((state.place(LINK), state.sp()), (Place::Slot(slot), Some(sp)) if slot != sp);
        match self.isa {
            Isa::Arm if pushed == 0xe52d_e004 && is_misaligned && is_second_push => 4,
            Isa::Thumb if pushed >> 16 == 0xb500 && is_second_push => 4,
            Isa::Mips if state.get(1) == Value::Entry(LINK) => 8,
            _ => 0,
        }
    }

    /// Runs a routine that returns through t0 as if it were part of one instruction.
    fn millicode(&mut self, mut target: u32, state: &mut State) -> Result<(), Fault> {
        for _ in 0..MAX_MILLICODE_INSTRUCTIONS {
            let mut cursor = Cursor::new(self.isa, target);
            let instruction = self.fetch(&mut cursor)?;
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

    fn indirect(
        &mut self,
        instruction: &Instruction,
        register: u8,
        pointer: Value,
        reach: Reach,
        state: State,
    ) -> Result<(), Fault> {
        let is_framed = !self.seeks_return && !state.is_frameless();
        let is_pointer_table = state.table.base == 0
            && (reach == Reach::Away || reach == Reach::Any && state.is_frameless());
        let is_switch = match pointer {
            Value::Dead => return Err(Fault::Stray),
            Value::Address(target) if !self.seeks_return => {
                self.jump(instruction, target & !1, state);
                return Ok(());
            }
            // A branch that is too long for its encoding.
            Value::Word(address)
                if is_framed && self.text.segment.contains(&address) && reach != Reach::Away =>
            {
                let target = self.text.number(address, 4);
                self.jump(instruction, target & !1, state);
                return Ok(());
            }
            Value::Constant(target)
                if is_framed
                    && self.text.segment.contains(&(target as u32))
                    && reach != Reach::Away =>
            {
                self.jump(instruction, target as u32 & !1, state);
                return Ok(());
            }
            Value::Case if !is_pointer_table => {
                let next = instruction.address + u32::from(instruction.bytes);
                return self.switch(state.table, next, state);
            }
            Value::Computed | Value::Indexed(_) => true,
            _ => reach == Reach::Local && self.isa == Isa::Mips && register != 31,
        };
        // A tail call's target may be popped too, but then the link register is ready as well.
        let link = state.followed(LINK);
        let has_link = link == Value::Entry(LINK) && !self.seeks_return || state.is_popped(link);
        let loads_pc = matches!(instruction.ops().first(), Some(Op::Load { .. }));
        let is_return = matches!(pointer, Value::Entry(LINK))
            || register == state.convention.followed[0] && !is_switch
            || state.is_popped(pointer) && (loads_pc || !has_link);
        if self.seeks_return {
            if !is_switch {
                self.answer(is_return.then_some(pointer), reach, &state);
            }
        } else if state.is_root || (state.shape().sp, state.shape().fp) == (None, None) {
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
        } else if reach == Reach::Away {
            return Err(Fault::Stray);
        } else {
            self.found.has_goto = true;
            self.unresolved(state);
        }
        Ok(())
    }

    pub fn unresolved(&mut self, mut state: State) {
        state.generalise();
        let state = self.keep(state);
        self.memory.new_switches.extend(state);
    }
}
