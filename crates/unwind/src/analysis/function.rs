//! Traces one whole function from a supposed start, and finds where it ends.
//!
//! The work moves upward through the code. At each gap that no path has reached it tries, in order
//! of trust: the edges that lead there, the edges beyond it, and the guess that it is a case of a
//! switch or an exception's landing pad. Where nothing fits, the next function starts.

use super::cells::Cell;
use super::guess::Candidates;
use super::shape::Place;
use super::state::{Fault, LINK, State};
use super::trace::{Edge, Evidence, MAX_EDGES, Tracer, Via};
use super::transfer::NEAR_BYTES;
use crate::Rule;
use crate::decode::Isa;
use alloc::{boxed::Box, vec::Vec};

/// How long a stretch inside a function may stay unexplained.
const MAX_HOLE_BYTES: u32 = 8 << 10;
/// Looking for what loads a word takes about as long as tracing this many instructions.
const LITERAL_SEARCH_COST: u32 = 64;
const SCANNED_BYTES_PER_INSTRUCTION: u32 = 64;
const MAX_HOISTED_HALVES: u32 = 8;
const MAX_PADDING_BYTES: u32 = 128;
const MAX_WRAPPER_INSTRUCTIONS: u32 = 12;

/// The rules for a stretch of code. Each holds from its address to the next one's.
pub(super) type Rows = Box<[(u32, Rule)]>;

/// A function that has been traced. Its cells are valid until the tracer restarts.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub isa: Isa,
    pub start: u32,
    /// After its last literal and the padding.
    pub end: u32,
    /// Some path took the frame down as it was built.
    pub is_proven: bool,
    /// Some path took down another frame.
    pub is_doubtful: bool,
    /// It has a switch with no frame, whose last cases may look like functions of their own.
    pub may_go_on: bool,
    pub has_frame: bool,
    pub tail_call: Option<u32>,
    needs_fp: bool,
}

impl Extent {
    fn new(isa: Isa, start: u32) -> Extent {
        Extent {
            isa,
            start,
            end: start,
            is_proven: false,
            is_doubtful: false,
            may_go_on: false,
            has_frame: false,
            tail_call: None,
            needs_fp: false,
        }
    }
}

pub(super) struct Explorer<'t, 'a, 'b> {
    pub tracer: &'t mut Tracer<'a, 'b>,
    /// The highest address first.
    edges: Vec<Edge>,
    /// The states at jumps whose targets are unknown, and during calls: one for each frame.
    pub switches: Candidates,
    pub calls: Candidates,
    pub gotos: u32,
    has_lost_register: bool,
    pub extent: Extent,
}

impl<'t, 'a, 'b> Explorer<'t, 'a, 'b> {
    /// `None` if no function can start at `start`. Unless that `follows_function`, it only looks
    /// like a prologue.
    pub fn explore(
        tracer: &'t mut Tracer<'a, 'b>,
        isa: Isa,
        start: u32,
        follows_function: bool,
    ) -> Option<Extent> {
        tracer.restart(isa, start, false);
        tracer.may_lose_link = follows_function && matches!(isa, Isa::Arm | Isa::Thumb);
        // Compilers move loads of literals ahead of the prologue.
        for back in (1..=MAX_HOISTED_HALVES).filter(|_| !follows_function) {
            if let Some(literal) = isa.literal_address(tracer.text, start.wrapping_sub(2 * back))
                && literal > start
                && isa.is_literal(tracer.text, literal)
            {
                tracer.mark_data(literal, 4).ok()?;
            }
        }
        let mut state = State::entry(isa, start);
        state.may_be_root = start == tracer.entry;
        let (edges, switches, calls) = Default::default();
        let extent = Extent::new(isa, start);
        let mut explorer =
            Explorer { tracer, edges, switches, calls, gotos: 0, has_lost_register: false, extent };
        explorer.try_from(start, state, |_, _| true).then_some(())?;

        // Only a function that overwrites registers from the start is believed to.
        let mut states = explorer.edges.iter().map(|edge| explorer.tracer.state(edge.state));
        let has_lost_link = states.any(|state| !state.is_root && state.place(LINK) == Place::Lost);
        explorer.tracer.may_lose_link &= has_lost_link;
        explorer.has_lost_register = explorer.tracer.found.loses_register;
        explorer.extent.end = explorer.fill_gaps(follows_function)?;

        // And it cannot return.
        let Explorer { mut extent, switches, tracer, has_lost_register, .. } = explorer;
        if has_lost_register && extent.is_proven && extent.has_frame
            || tracer.may_lose_link && (extent.is_doubtful || extent.is_proven)
        {
            return None;
        }
        extent.may_go_on = switches.states.iter().any(|&state| tracer.state(state).is_frameless());
        Some(extent)
    }

    /// Returns the first gap that is not this function's.
    fn fill_gaps(&mut self, follows_function: bool) -> Option<u32> {
        let mut gap = self.extent.start;
        loop {
            gap = self.next_gap(gap);
            let Extent { isa, is_doubtful, is_proven, .. } = self.extent;
            if self.tracer.spend().is_err() || is_doubtful && !is_proven && !follows_function {
                return None;
            }
            if self.follow_an_edge(gap) {
                continue;
            }
            // What loads it may lie before a start that is not the true one.
            if isa.is_literal(self.tracer.text, gap) {
                self.tracer.budget = self.tracer.budget.saturating_sub(LITERAL_SEARCH_COST);
                self.tracer.mark_data(gap, 4).ok()?;
                self.tracer.memory.cells.settle(true);
                gap = gap.saturating_add(4);
            } else if !self.guess(gap) {
                match self.code_after(gap) {
                    Some(code) if code > gap && !self.holds_prologue(gap, code) => gap = code,
                    _ => return Some(gap),
                }
            }
        }
    }

    /// Makes an attempt, and keeps it if it has no fault and `accepts` agrees.
    pub fn try_from(
        &mut self,
        address: u32,
        state: State,
        accepts: impl FnOnce(&mut Self, Evidence) -> bool,
    ) -> bool {
        let outcome = self.tracer.attempt(address, state);
        let kept = outcome.ok().filter(|&found| accepts(self, found));
        self.tracer.memory.cells.settle(kept.is_some());
        match kept {
            Some(found) => self.adopt(found),
            None => self.extent.is_doubtful |= outcome.err() == Some(Fault::Unbalanced),
        }
        kept.is_some()
    }

    fn adopt(&mut self, found: Evidence) {
        self.tracer.is_thumb_2 = found.is_thumb_2;
        let (extent, memory) = (&mut self.extent, &self.tracer.memory);
        extent.has_frame |= found.lowers_sp;
        extent.is_proven |=
            found.returns || extent.has_frame && (found.leaves || found.tail_call.is_some());
        extent.needs_fp |= found.needs_fp;
        extent.tail_call = extent.tail_call.or(found.tail_call);
        self.gotos += u32::from(found.has_goto);

        for &state in &memory.new_switches {
            self.switches.add(state, memory, extent.needs_fp);
        }
        for &edge in memory.new_edges.iter().take(MAX_EDGES.saturating_sub(self.edges.len())) {
            if edge.via == Via::Return {
                self.calls.add(edge.state, memory, extent.needs_fp);
            }
            let key = |edge: &Edge| (edge.address, edge.via);
            self.edges.insert(self.edges.partition_point(|old| key(old) > key(&edge)), edge);
        }
    }

    /// GCC saves registers only on the paths that use them, on these architectures. So code that
    /// uses one that is not saved is reached by another path.
    pub fn is_unsaved(&self, found: Evidence) -> bool {
        found.loses_register
            && !self.has_lost_register
            && matches!(self.extent.isa, Isa::Riscv | Isa::Aarch64)
    }

    /// The first address from `at` on that is not known code, data or padding.
    fn next_gap(&mut self, mut at: u32) -> u32 {
        let mut padding = 0;
        while self.tracer.text.segment.contains(&at) && padding < MAX_PADDING_BYTES {
            let step = match self.tracer.memory.cells.get(at) {
                Cell::EMPTY => self.extent.isa.padding(self.tracer.text, at),
                _ => {
                    (at, padding) = (at + 2, 0);
                    continue;
                }
            };
            if step == 0 {
                break;
            }
            (at, padding) = (at + step, padding + step);
        }
        at
    }

    pub fn follows_data(&mut self, gap: u32) -> bool {
        [2, 4]
            .iter()
            .any(|&back| self.tracer.memory.cells.get(gap.wrapping_sub(back)) == Cell::DATA)
    }

    pub fn code_after(&mut self, gap: u32) -> Option<u32> {
        self.tracer.memory.cells.next_code(gap, gap.saturating_add(MAX_HOLE_BYTES))
    }

    /// Whether another function seems to lie in the hole from `gap` to `end`.
    fn holds_prologue(&mut self, gap: u32, end: u32) -> bool {
        self.tracer.budget =
            self.tracer.budget.saturating_sub((end - gap) / SCANNED_BYTES_PER_INSTRUCTION);
        let own = self.extent.isa;
        let sets =
            [own, own.other().filter(|_| matches!(own, Isa::Arm | Isa::Thumb)).unwrap_or(own)];
        (gap..end).step_by(2).any(|at| {
            self.tracer.memory.cells.get(at) == Cell::EMPTY
                && sets.iter().any(|isa| isa.is_prologue(self.tracer.text, at))
        })
    }

    /// Returns whether there was one to follow.
    fn follow_an_edge(&mut self, gap: u32) -> bool {
        let is_sure = |edge: &Edge| edge.via <= Via::Return;
        let is_near_exit = |edge: &Edge| edge.via == Via::Exit && edge.address - gap < NEAR_BYTES;
        let edges = &self.edges;
        let index = edges.iter().rposition(|edge| edge.address <= gap || is_sure(edge));
        let Some(index) = index.or_else(|| edges.iter().rposition(is_near_exit)) else {
            return false;
        };
        // A jump table's size is a guess too, so its cases must not lie beyond another function.
        let Edge { address, via, .. } = self.edges[index];
        if via == Via::Case && address > gap && self.holds_prologue(gap, address) {
            self.edges[index].via = Via::Maybe;
            return true;
        }
        let edge = self.edges.remove(index);
        // As an ARM instruction, a small constant would test the flags, which a call leaves undefined.
        let word = self.tracer.text.word(edge.address);
        if (self.extent.isa, edge.via) == (Isa::Arm, Via::Return) && word >> 24 == 0 {
            return true;
        }
        let state = self.tracer.state(edge.state).clone();
        let is_inner = edge.via >= Via::Exit
            && (self.edges.iter().any(|other| is_sure(other) && other.address > edge.address)
                || self.code_after(edge.address).is_some());
        let was_doubtful = self.extent.is_doubtful;

        let is_kept = self.try_from(edge.address, state, |this, found| match edge.via {
            Via::Jump | Via::Case | Via::Maybe => true,
            Via::Link => found.joins || found.returns || found.uses_frame || !found.makes_address,
            Via::Return if this.is_unsaved(found) => false,
            Via::Exit | Via::LateExit if this.extent.has_frame && found.lowers_sp => false,
            // A function that only jumps through a pointer may follow a call that never returns.
            Via::Return => {
                !found.has_goto
                    || found.joins
                    || found.returns
                    || found.calls
                    || this.gotos > 0
                    || found.instructions > MAX_WRAPPER_INSTRUCTIONS
            }
            // A loop may be entered by a jump over its body.
            Via::Exit | Via::LateExit => {
                is_inner
                    || found.joins
                    || edge.address > gap && this.tracer.memory.cells.get(gap) != Cell::EMPTY
            }
        });
        if edge.via != Via::Return {
            self.extent.is_doubtful = was_doubtful;
        }
        if edge.via == Via::Exit && !is_kept {
            self.extent.tail_call = Some(edge.address);
            if edge.address > gap {
                // The code before it may yet turn out to be this function's.
                self.edges.insert(index, Edge { via: Via::LateExit, ..edge });
            }
        }
        true
    }
}

impl Tracer<'_, '_> {
    pub fn state(&self, index: u8) -> &State {
        &self.memory.states[usize::from(index)]
    }

    /// Whether the jump that `extent` ends with could be a tail call. If `extent` is really a
    /// piece of some function with a frame, its target takes down a frame that we did not see made.
    pub fn can_enter(&mut self, isa: Isa, target: u32) -> bool {
        self.restart(isa, 0, false);
        self.attempt(target, State::entry(isa, target)).is_ok()
    }

    /// The rules of the function that was explored last.
    pub fn rows(&mut self, extent: &Extent) -> Rows {
        let mut rows: Vec<(u32, Rule)> = Vec::new();
        let mut previous = None;
        for address in (extent.start..extent.end).step_by(2) {
            let cell = self.memory.cells.get(address);
            let id = cell.shape_id().filter(|_| !cell.has(Cell::UNSURE));
            if cell == Cell::DATA || previous.replace(id) == Some(id) {
                continue;
            }
            let shape = id.map(|id| self.memory.shapes[usize::from(id) - 1]);
            let rule =
                shape.map_or(Rule::Unknown, |s| s.rule(extent.isa.convention(), extent.needs_fp));
            if rows.len() == super::MAX_CACHED_ROWS - 1 {
                rows.push((address, Rule::Unknown));
                break;
            }
            if rows.last().is_none_or(|last| last.1 != rule) {
                rows.push((address, rule));
            }
        }
        rows.into_boxed_slice()
    }
}
