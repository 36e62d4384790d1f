//! Follows every path from one address as far as the next calls, and records the frame at each
//! instruction.
//!
//! That is one *attempt*, kept or undone as a whole. What lies after a call is left to a later
//! attempt, so if it makes no sense, the call is simply one that never returns.

use super::cells::{Cell, Cells};
use super::shape::{Place, Shape};
use super::state::{Fault, LINK, State, Value};
use crate::decode::{ALWAYS, Cursor, Flow, Instruction, Isa, Op, Reach, Text};
use alloc::{boxed::Box, vec::Vec};

/// Bounds each of the two lists of states.
pub(super) const MAX_STATES: usize = 256;
pub(super) const MAX_EDGES: usize = 4096;

const MAX_SHAPES: usize = 1024;

/// How an address that is left for later would be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Via {
    /// A jump that surely stays in the function.
    Jump,
    /// A case of a table outside the code, whose size a range check gave.
    Case,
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
    pub is_thumb_2: bool,
    pub makes_address: bool,
    /// One overwrote a frame register that it had not saved.
    pub loses_register: bool,
    pub instructions: u32,
    /// One lowered sp by an amount that may vary.
    pub needs_fp: bool,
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
    /// The branches that the current attempt has yet to follow.
    pub branches: Vec<(u32, State)>,
    /// In a search for the return, the frame at the start as each path tells it.
    pub answers: Vec<Shape>,
    /// In such a search, the registers written so far, and the slots with where their words were.
    pub written: u32,
    pub stored: Vec<(i32, Place)>,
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

impl Shadow {
    /// Ends the shadow at a jump with `condition`. Leaves `state` as it is if the jump is not taken,
    /// and returns what it is if it is, should that differ.
    fn resolve(mut self: Box<Self>, condition: u8, state: &mut State) -> Option<Box<Shadow>> {
        if self.condition ^ 1 == condition {
            core::mem::swap(state, &mut self.state);
        } else if self.condition != condition {
            state.intersect(&self.state);
            return None;
        }
        Some(self)
    }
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
    pub fn attempt(&mut self, address: u32, mut state: State) -> Result<Evidence, Fault> {
        self.found = Evidence { is_thumb_2: self.is_thumb_2, ..Evidence::default() };
        self.memory.new_edges.clear();
        self.memory.new_switches.clear();
        self.memory.answers.clear();
        self.memory.branches.clear();

        let budget = self.budget;
        self.follow(address, &mut state)?;
        while let Some((address, state)) = &mut self.memory.branches.pop() {
            self.follow(*address, state)?;
        }
        Ok(Evidence { instructions: budget - self.budget, ..self.found })
    }

    fn follow(&mut self, address: u32, state: &mut State) -> Result<(), Fault> {
        let mut cursor = Cursor::new(self.isa, address);
        let mut instruction = Instruction::new(address);
        let mut shadow: Option<Box<Shadow>> = None;
        loop {
            let at = cursor.address;
            if !self.is_new(at, state)? && shadow.is_none() {
                return Ok(());
            }
            self.spend()?;
            cursor.decode(self.text, &mut instruction);
            let flags = if shadow.is_some() { Cell::UNSURE } else { 0 };
            self.mark(at, instruction.bytes, state, flags)?;

            if instruction.flow != Flow::Next {
                let taken =
                    shadow.take().and_then(|shadow| shadow.resolve(instruction.condition, state));
                let taken = taken.as_ref().map(|shadow| &shadow.state);
                if !self.transfer(&instruction, &mut cursor, state, taken)? {
                    return Ok(());
                }
            } else if instruction.condition != ALWAYS {
                self.execute_conditional(&instruction, state, &mut shadow)?;
            } else {
                self.found.is_thumb_2 |= instruction.bytes == 4;
                self.execute(&instruction, state)?;
                if let Some(shadow) = &mut shadow {
                    self.execute(&instruction, &mut shadow.state)?;
                }
                if matches!(instruction.ops(), [Op::SystemCall])
                    && !self.system_call(cursor.address, state)
                {
                    return Ok(());
                }
            }
        }
    }

    /// Whether the path has anything to learn at `at`.
    #[inline]
    fn is_new(&mut self, at: u32, state: &mut State) -> Result<bool, Fault> {
        if at == self.entry && at != self.start && !state.is_frameless() {
            return Err(Fault::Stray);
        }
        if self.seeks_return
            && state.is_popped(state.followed(LINK))
            && self.isa.is_prologue(self.text, at)
        {
            // The path has made a tail call.
            self.answer(None, Reach::Away, state);
            return Ok(false);
        }
        let cell = self.memory.cells.get(at);
        if cell == Cell::EMPTY || cell.has(Cell::DELAY_SLOT) {
            return Ok(true);
        }
        let id = cell.shape_id().filter(|_| !cell.has(Cell::INSIDE)).ok_or(Fault::Stray)?;
        self.note_join(at, cell);
        if self.shape_id(state)? == id || self.seeks_return {
            return Ok(false);
        }
        state.join(&self.memory.shapes[usize::from(id) - 1])
    }

    pub fn note_join(&mut self, at: u32, cell: Cell) {
        self.found.joins |= !cell.has(Cell::FRESH) && at != self.start;
    }

    pub fn spend(&mut self) -> Result<(), Fault> {
        self.budget = self.budget.checked_sub(1).ok_or(Fault::OverBudget)?;
        Ok(())
    }

    #[inline]
    pub fn shape_id(&mut self, state: &mut State) -> Result<u16, Fault> {
        if state.shape_id == 0 {
            state.shape_id = self.intern(state.shape(), state.may_be_root)?;
        }
        Ok(state.shape_id)
    }

    #[inline(never)]
    fn intern(&mut self, shape: Shape, may_be_root: bool) -> Result<u16, Fault> {
        if shape.sp > Some(0) && !self.seeks_return && !may_be_root {
            return Err(Fault::Unbalanced);
        }
        self.found.needs_fp |= shape.sp.is_none();
        self.found.loses_register |= !may_be_root && shape.saved[1..].contains(&Place::Lost);
        let shapes = &mut self.memory.shapes;
        let index = shapes.iter().rposition(|known| *known == shape).unwrap_or(shapes.len());
        if index == MAX_SHAPES {
            return Err(Fault::OverBudget);
        } else if index == shapes.len() {
            shapes.push(shape);
        }
        Ok(index as u16 + 1)
    }

    pub fn mark(&mut self, at: u32, bytes: u8, state: &mut State, flags: u16) -> Result<(), Fault> {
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

    pub fn execute(&mut self, instruction: &Instruction, state: &mut State) -> Result<(), Fault> {
        let sp = state.convention.sp;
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
            if let Some((address, bytes)) = state.literal(op)
                && address.abs_diff(instruction.address) < self.isa.literal_reach()
                && self.text.segment.contains(&address)
            {
                self.mark_data(address, bytes)?;
            }
            if self.seeks_return {
                self.note_writes(op, state);
            }
            let before = state.sp();
            state.execute(op, self.text)?;
            if state.sp() < before {
                let is_immediate = matches!(op, Op::Add { from, .. } if from == sp);
                self.found.lowers_sp = true;
                // The size that `alloca` takes may be constant on this path alone.
                let has_fp = matches!(state.get(state.convention.frame_pointer), Value::Frame(_));
                self.found.needs_fp |= has_fp && !is_immediate;
            }
        }
        Ok(())
    }

    /// Returns whether the path goes on.
    fn system_call(&mut self, next: u32, state: &mut State) -> bool {
        let convention = state.convention;
        let number = state.get(convention.call_number);
        state.may_be_root |= number == Value::Constant(convention.clone_number);
        state.kill(state.convention.results);
        let is_final = convention.final_numbers.iter().any(|&last| number == Value::Constant(last));
        // The compiler does not know that, and may have put a loop around it.
        if is_final && !state.is_frameless() {
            let kept = self.keep(state);
            self.defer(next, Via::Return, kept);
        }
        !is_final
    }

    fn execute_conditional(
        &mut self,
        instruction: &Instruction,
        state: &mut State,
        shadow: &mut Option<Box<Shadow>>,
    ) -> Result<(), Fault> {
        let condition = instruction.condition;
        let written = instruction.ops().iter().fold(0, |set, op| set | op.written());
        let (sp, link) = (state.convention.sp, state.convention.followed[0]);
        let may_restore_link = written >> link & 1 == 1 && state.sp() == Some(0);
        match shadow {
            Some(shadow) if shadow.condition == condition => {
                self.execute(instruction, &mut shadow.state)?
            }
            Some(shadow) if shadow.condition ^ 1 == condition => {
                self.execute(instruction, state)?
            }
            None if written >> sp & 1 == 1 || may_restore_link => {
                let shadow = shadow.insert(Box::new(Shadow { condition, state: state.clone() }));
                self.execute(instruction, &mut shadow.state)?;
            }
            _ => {
                self.execute(instruction, state)?;
                state.kill(written);
            }
        }
        Ok(())
    }

    /// Keeps `state` for edges to start from.
    pub fn keep(&mut self, state: &mut State) -> Option<u8> {
        let id = self.shape_id(state).ok()?;
        let states = &mut self.memory.states;
        let index = match states.len() {
            MAX_STATES => states.iter().rposition(|kept| kept.shape_id == id)?,
            count => {
                // The last places are for frames that have no state yet.
                let is_crowded = count > MAX_STATES - 32;
                let is_same =
                    |kept: &State| kept.shape_id == id && (is_crowded || kept.is_like(state));
                let same =
                    states.iter().rev().take(if is_crowded { count } else { 4 }).position(is_same);
                same.map_or(count, |back| count - 1 - back)
            }
        };
        if index == states.len() {
            states.push(state.clone());
        }
        Some(index as u8)
    }

    pub fn defer(&mut self, address: u32, via: Via, state: Option<u8>) {
        if let Some(state) = state.filter(|_| self.memory.new_edges.len() < MAX_EDGES) {
            self.memory.new_edges.push(Edge { address, via, state });
        }
    }
}
