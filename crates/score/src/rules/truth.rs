//! The right answer at each address, and the verdict on a rule.

use pocketprof_unwind::{Cfa, Rule, Saved, Step};

use super::cfi::{Claim, Function};
use super::replay::{Visit, replay};
use super::state::{Observed, Place, State, Target};
use crate::Verdict;
use crate::listing::Line;

/// An instruction that a sample can interrupt, or a return address.
pub struct Question {
    /// With the mode bit, where the kernel or the link register has one.
    pub address: u64,
    pub is_return: bool,
    /// The instruction, or the call, among the function's lines.
    pub line: usize,
    pub truth: Truth,
}

pub enum Truth {
    /// CFI's claim, and the other ways to the same caller.
    Cfi(State),
    /// The code contradicts CFI, as in the epilogues that compilers do not describe.
    StaleCfi(State),
    /// After a conditional change to the stack pointer, only the flags tell which it is.
    Either(Box<[State; 2]>),
    Root,
    /// The function never returns, and has overwritten its return address unsaved.
    Gone,
    /// No witness says where the caller is.
    Undecided,
}

pub fn questions(
    function: &Function,
    lines: &[Line],
    target: Target,
    literal: &dyn Fn(u64) -> Option<u32>,
) -> Vec<Question> {
    let visits = replay(function, lines, target, literal);
    let mut questions = Vec::new();
    for (index, (line, visit)) in lines.iter().zip(visits).enumerate() {
        let Visit { before, if_condition_holds, during_call, is_delay_slot } = visit;
        let mode_bit = u64::from(line.has_mode_bit);
        // An interrupt in a delay slot is reported at its branch.
        if !(line.is_data() || line.is_nop() || is_delay_slot) {
            // ARM keeps the Thumb bit in the status register, which perf does not sample.
            let is_arm = target.machine.arch == pocketprof_elf::Arch::Arm;
            questions.push(Question {
                address: line.address | if is_arm { 0 } else { mode_bit },
                is_return: false,
                line: index,
                truth: match (before, if_condition_holds) {
                    (Some(a), Some((_, b))) if a.offset(target.sp) != b.offset(target.sp) => {
                        Truth::Either(Box::new([a, b]))
                    }
                    (mut state, other) => {
                        state.iter_mut().zip(other).for_each(|(state, other)| state.meet(&other.1));
                        Truth::of(state, function.claim(line.address), target)
                    }
                },
            });
        }
        if let Some((address, state)) = during_call {
            let truth = Truth::of(Some(state), function.claim(address - 1), target);
            questions.push(Question {
                address: address | mode_bit,
                is_return: true,
                line: index,
                truth,
            });
        }
    }
    questions
}

impl Truth {
    fn of(state: Option<State>, claim: Claim, target: Target) -> Truth {
        match (state, claim) {
            (_, Claim::Root) => Truth::Root,
            (_, Claim::Opaque) | (None, _) => Truth::Undecided,
            (Some(state), _) if state.confirms(claim, target) => Truth::Cfi(state),
            (Some(state), _) if !state.keeps(target.followed[0]) => Truth::Gone,
            (Some(state), _) if state.finds_cfa() => Truth::StaleCfi(state),
            _ => State::claimed(claim, target).map_or(Truth::Undecided, Truth::Cfi),
        }
    }

    /// `None` if there is no truth to compare with.
    pub fn judge(&self, rule: Rule, is_return: bool, target: Target) -> Option<Judgement> {
        let judge = |state, step| judge_step(state, step, is_return, target);
        Some(match (self, rule) {
            (Truth::Gone, Rule::Step(step)) if is_return && step.return_address != Saved::Lost => {
                (Verdict::Wrong, "an invented caller")
            }
            (Truth::Gone | Truth::Undecided, _) => return None,
            (Truth::Root, Rule::Root) => RIGHT,
            (Truth::Root, Rule::Step(_)) => (Verdict::Wrong, "a caller for a root"),
            (Truth::Cfi(state) | Truth::StaleCfi(state), Rule::Step(step)) => judge(state, step),
            (Truth::Either(states), Rule::Step(step)) => {
                judge(&states[0], step).min(judge(&states[1], step))
            }
            (_, Rule::Root | Rule::Signal(_)) => (Verdict::Wrong, "not a root or signal frame"),
            _ => (Verdict::Unknown, "no rule"),
        })
    }

    pub fn describe(&self) -> String {
        match self {
            Truth::Cfi(state) => state.describe(),
            Truth::StaleCfi(state) => format!("{} (CFI is stale)", state.describe()),
            Truth::Either(states) => {
                format!("{} or {}", states[0].describe(), states[1].describe())
            }
            Truth::Root => "root".into(),
            Truth::Gone => "the return address is gone".into(),
            Truth::Undecided => "undecided".into(),
        }
    }
}

/// A truth that a running program can bear out.
pub struct Prediction(pub(super) Truth, pub(super) Target);

impl Prediction {
    pub fn is_stale(&self) -> bool {
        matches!(self.0, Truth::StaleCfi(_))
    }

    pub fn holds_in(&self, observed: &Observed) -> bool {
        match &self.0 {
            Truth::Cfi(state) | Truth::StaleCfi(state) => state.holds_in(observed, self.1),
            Truth::Either(states) => states.iter().any(|state| state.holds_in(observed, self.1)),
            Truth::Root | Truth::Gone | Truth::Undecided => false,
        }
    }
}

/// A verdict and its reason.
pub type Judgement = (Verdict, &'static str);

const RIGHT: Judgement = (Verdict::Right, "");

fn judge_step(state: &State, step: Step, is_return: bool, target: Target) -> Judgement {
    // A walk knows just these registers in a caller.
    let is_known =
        |number| !is_return || number == target.sp || target.followed[1..].contains(&number);
    let Cfa::Register { register, offset } = step.cfa else {
        return (Verdict::Wrong, "frame address");
    };
    if state.offset(register) != Some(-i64::from(offset)) {
        return (Verdict::Wrong, "frame address");
    }
    if !is_known(register) {
        return (Verdict::Unknown, "base register not restored");
    }
    let judge = |saved, owner| {
        let place = match saved {
            Saved::Lost if state.keeps(owner) => return Verdict::Unknown,
            Saved::Lost => return Verdict::Right,
            Saved::In(number) | Saved::InUnlessStale(number) => Some(Place::Register(number)),
            Saved::AtCfa(offset) => Some(Place::Slot(offset.into())),
            Saved::At(base, offset) => {
                state.offset(base).map(|at| Place::Slot(at + i64::from(offset)))
            }
        };
        match (place.is_some_and(|place| state.holds(place, owner, target)), saved) {
            (false, _) => Verdict::Wrong,
            (true, Saved::In(number) | Saved::At(number, _)) if !is_known(number) => {
                Verdict::Unknown
            }
            (true, _) => Verdict::Right,
        }
    };
    let [link, first, second] = target.followed;
    let frame = judge(step.frame[0], first).max(judge(step.frame[1], second));
    match (judge(step.return_address, link), frame) {
        (Verdict::Right, Verdict::Right) => RIGHT,
        (Verdict::Right, verdict) => (verdict, "frame register"),
        (verdict, _) => (verdict, "return address"),
    }
}
