//! Answers that were not right, shown with the code around them.

use std::str::FromStr;

use anyhow::{Error, bail};
use pocketprof_elf::ElfAddr;
use pocketprof_unwind::Rule;

use super::truth::{Question, Truth};
use crate::Verdict;
use crate::listing::Line;

const SHOWN_PER_FUNCTION: usize = 2;
const LINES_AROUND: usize = 4;

pub struct Failure {
    pub(super) question: Question,
    pub(super) verdict: Verdict,
    pub(super) reason: &'static str,
    pub(super) rule: Rule,
    pub(super) start: Option<ElfAddr>,
    pub(super) has_right_start: bool,
}

/// Which failures to show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    All,
    Wrong,
    Returns,
    Tops,
    Starts,
    /// No failure of ours: the addresses where the code contradicts CFI.
    Stale,
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Kind, Error> {
        Ok(match name {
            "all" => Kind::All,
            "wrong" => Kind::Wrong,
            "returns" => Kind::Returns,
            "tops" => Kind::Tops,
            "stale" => Kind::Stale,
            "starts" => Kind::Starts,
            _ => bail!("no kind of failure is named {name}"),
        })
    }
}

impl Failure {
    fn is(&self, kind: Kind) -> bool {
        let has_bad_rule = self.verdict != Verdict::Right;
        match kind {
            Kind::All => has_bad_rule,
            Kind::Wrong => self.verdict == Verdict::Wrong,
            Kind::Returns => has_bad_rule && self.question.is_return,
            Kind::Tops => has_bad_rule && !self.question.is_return,
            Kind::Stale => matches!(self.question.truth, Truth::StaleCfi(_)),
            Kind::Starts => !self.has_right_start,
        }
    }

    fn describe(&self) -> String {
        let Failure { question, verdict, reason, rule, start, .. } = self;
        let frame = if question.is_return { "return" } else { "top" };
        let rule = match rule {
            Rule::Step(step) => {
                format!("{:?} {:?} {:?}", step.cfa, step.return_address, step.frame)
            }
            other => format!("{other:?}"),
        };
        let start = start.map_or("unknown".into(), |start| format!("{:x}", start.0));
        let (address, truth) = (question.address, question.truth.describe());
        format!(
            "{frame} {address:x} {verdict:?} {reason}: ours {rule}, start {start}; truth {truth}"
        )
    }
}

/// The count and the text of one function's failures of `kind`: all of it, or an excerpt.
pub fn show(lines: &[Line], failures: &[Failure], kind: Kind, whole: bool) -> (usize, String) {
    let failures: Vec<_> = failures.iter().filter(|failure| failure.is(kind)).collect();
    if failures.is_empty() && !whole {
        return (0, String::new());
    }
    let count = |is_return, verdict| {
        failures
            .iter()
            .filter(|f| (f.question.is_return, f.verdict) == (is_return, verdict))
            .count()
    };
    let mut text = format!(
        "== {} at {:x}, {} lines: returns {} wrong, {} unknown; tops {} wrong, {} unknown\n",
        lines[0].symbol,
        lines[0].address,
        lines.len(),
        count(true, Verdict::Wrong),
        count(true, Verdict::Unknown),
        count(false, Verdict::Wrong),
        count(false, Verdict::Unknown),
    );
    let step = if whole { 1 } else { failures.len().div_ceil(SHOWN_PER_FUNCTION) };
    let shown: Vec<_> = failures.iter().step_by(step).collect();
    for (index, line) in lines.iter().enumerate() {
        let is_near = shown.iter().any(|f| f.question.line.abs_diff(index) <= LINES_AROUND);
        if whole || is_near || index <= LINES_AROUND {
            text += &format!("  {:8x}  {:8} {}\n", line.address, line.mnemonic, line.operands);
        }
        for failure in shown.iter().filter(|failure| failure.question.line == index) {
            text += &format!("      ^ {}\n", failure.describe());
        }
    }
    (failures.len(), text)
}
