//! Follows objdump's listing through one function, from the state that CFI gives at its start.
//!
//! Unlike the unwinder, this is told the function's bounds and which bytes are code, and has CFI
//! to settle jump tables and calls that never return.

use std::collections::{BTreeSet, VecDeque};

use super::cfi::{Claim, Function};
use super::state::{State, Target};
use crate::listing::{DelaySlot, Effect, Flow, Line, Meaning};

/// What holds around one line of the listing.
#[derive(Clone, Default)]
pub struct Visit {
    pub before: Option<State>,
    /// Within a run of conditional instructions, the state if the condition holds.
    pub if_condition_holds: Option<(u8, State)>,
    /// For a call, its return address and the state while the callee runs.
    pub during_call: Option<(u64, State)>,
    pub is_delay_slot: bool,
}

struct Replay<'a> {
    function: &'a Function,
    lines: &'a [Line<'a>],
    target: Target,
    literal: &'a dyn Fn(u64) -> Option<u32>,
    meanings: Vec<Meaning>,
    visits: Vec<Visit>,
    /// The state on leaving by each indirect jump.
    at_indirect_jumps: Vec<Option<State>>,
    pending: BTreeSet<usize>,
    /// Returns from calls wait for all other paths, since some calls never return.
    returns: VecDeque<(usize, State)>,
}

/// A visit for each of the function's `lines`.
pub fn replay(
    function: &Function,
    lines: &[Line],
    target: Target,
    literal: &dyn Fn(u64) -> Option<u32>,
) -> Vec<Visit> {
    let mut replay = Replay {
        function,
        lines,
        target,
        literal,
        meanings: lines.iter().map(|line| line.meaning(target.machine.arch)).collect(),
        visits: vec![Visit::default(); lines.len()],
        at_indirect_jumps: vec![None; lines.len()],
        pending: BTreeSet::new(),
        returns: VecDeque::new(),
    };
    for (index, line) in lines.iter().enumerate() {
        let is_delay_slot = index > 0 && replay.meanings[index - 1].delay_slot.is_some();
        replay.visits[index].is_delay_slot = is_delay_slot;
        let is_padding = index > 0 && line.is_nop();
        if replay.visits[index].before.is_none()
            && !(line.is_data() || is_padding || is_delay_slot)
            && let Some(state) = replay.seed(index)
        {
            replay.arrive(index, state, None);
            replay.settle();
        }
    }
    replay.visits
}

impl Replay<'_> {
    fn claim(&self, index: usize) -> Claim {
        self.function.claim(self.lines[index].address)
    }

    /// The state at code that no direct path reaches: the entry, a switch's arm or a landing pad.
    fn seed(&self, index: usize) -> Option<State> {
        let claim = self.claim(index);
        let common = |states: &mut dyn Iterator<Item = &State>| {
            let mut states = states.filter(|state| state.confirms(claim, self.target));
            let mut common = states.next()?.clone();
            states.for_each(|state| common.meet(state));
            Some(common)
        };
        let mut calls = self.visits.iter().filter_map(|v| Some(&v.during_call.as_ref()?.1));
        common(&mut self.at_indirect_jumps.iter().flatten())
            .or_else(|| common(&mut calls))
            .or_else(|| State::claimed(claim, self.target))
    }

    fn settle(&mut self) {
        loop {
            while let Some(index) = self.pending.pop_first() {
                self.step(index);
            }
            let Some((index, state)) = self.returns.pop_front() else { return };
            if self.can_return_to(index, &state) {
                self.arrive(index, state, None);
            }
        }
    }

    fn can_return_to(&self, index: usize, state: &State) -> bool {
        let Some(next) = (index..self.lines.len()).find(|&at| !self.lines[at].is_nop()) else {
            return false;
        };
        let sp = |state: &State| state.offset(self.target.sp);
        let known_sp = self.visits[next].before.as_ref().and_then(sp);
        let has_other_sp = known_sp.zip(sp(state)).is_some_and(|(known, new)| known != new);
        let (here, there) = (self.claim(index - 1), self.claim(next));
        !has_other_sp && (here == there || state.confirms(there, self.target))
    }

    fn arrive(&mut self, index: usize, mut state: State, conditional: Option<(u8, State)>) {
        if self.lines.get(index).is_none_or(Line::is_data) {
            return;
        }
        if let Some(known) = &self.visits[index].before {
            let mut common = known.clone();
            common.meet(&state);
            state = common;
        }
        // A row that starts here was written for this very instruction, so it is not stale.
        if index > 0 && self.claim(index) != self.claim(index - 1) && !state.finds_cfa() {
            state.adopt_base(self.claim(index));
        }
        let visit = &mut self.visits[index];
        let is_news = conditional.is_some() && conditional != visit.if_condition_holds;
        if visit.before.as_ref() != Some(&state) || is_news {
            visit.before = Some(state);
            visit.if_condition_holds = conditional.or(visit.if_condition_holds.take());
            self.pending.insert(index);
        }
    }

    fn jump(&mut self, address: u64, state: State) {
        if let Ok(index) = self.lines.binary_search_by_key(&(address & !1), |line| line.address) {
            self.arrive(index, state, None);
        }
    }

    fn step(&mut self, index: usize) {
        let Visit { before: Some(mut skipped), if_condition_holds: mut run, .. } =
            self.visits[index].clone()
        else {
            return;
        };
        let Meaning { effects, flow, condition, delay_slot } = self.meanings[index].clone();
        let (target, literal) = (self.target, self.literal);

        // `taken` is the state if this instruction runs, and `skipped` if it does not.
        let mut taken = match run.take() {
            Some((code, state)) if condition == Some(code) => state,
            Some((code, state)) if condition == Some(code ^ 1) => {
                std::mem::replace(&mut skipped, state)
            }
            Some((code, mut state)) if condition.is_none() && self.moves_sp(&skipped, &state) => {
                state.run(&effects, target, literal);
                run = Some((code, state));
                skipped.clone()
            }
            Some((_, state)) => {
                skipped.meet(&state);
                skipped.clone()
            }
            None => skipped.clone(),
        };
        taken.run(&effects, target, literal);
        let next = index + 1 + usize::from(delay_slot.is_some());
        if let Some(slot) = self.meanings.get(index + 1).filter(|_| delay_slot.is_some()) {
            taken.run(&slot.effects, target, literal);
        }

        match flow {
            Flow::Next => {
                return match condition {
                    Some(code) => self.arrive(next, skipped, Some((code, taken))),
                    None => self.arrive(next, taken, run),
                };
            }
            // Thumb-1 jumps far with a call, and MIPS reads the pc with one.
            Flow::Call(Some(address)) if self.is_inside(address) => {
                taken.run(&[Effect::Clobber(target.followed[0])], target, literal);
                self.jump(address, taken);
            }
            Flow::Call(_) => {
                taken.call(target);
                let Some(last) = self.lines.get(next - 1) else { return };
                self.visits[index].during_call = Some((last.end(), taken.clone()));
                self.returns.push_back((next, taken));
            }
            Flow::Jump(address) => self.jump(address, taken),
            Flow::Branch(address) => {
                let is_annulled = delay_slot == Some(DelaySlot::IfTaken);
                self.arrive(next, if is_annulled { skipped.clone() } else { taken.clone() }, None);
                self.jump(address, taken);
            }
            Flow::Indirect => self.at_indirect_jumps[index] = Some(taken),
            Flow::Trap => {}
        }
        if condition.is_some() {
            self.arrive(next, skipped, None);
        }
    }

    fn moves_sp(&self, from: &State, to: &State) -> bool {
        from.offset(self.target.sp) != to.offset(self.target.sp)
    }

    fn is_inside(&self, address: u64) -> bool {
        (self.function.start + 2..self.function.end).contains(&address)
    }
}
