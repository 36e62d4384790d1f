//! Derives rules from machine code, for programs that ship with no unwind tables.
//!
//! `docs/unwinding.md` describes the method. [`search`] finds the function around an address,
//! [`function`] traces all of it once with [`trace`], and its rules are cached here.

mod ahead;
mod cells;
mod function;
mod guess;
mod root;
mod search;
mod shape;
mod state;
mod switch;
mod trace;
mod transfer;

use crate::decode::{Isa, Text, is_amid_arm};
use crate::{Rule, Saved};
use alloc::collections::VecDeque;
pub(crate) use root::{ends_coroutine, starts_program};
use search::{Function, Query};
use trace::{Evidence, Memory, Tracer};

/// How many instructions the search for one function may trace.
const BUDGET: u32 = 200_000;
/// The same for the search for a return.
const AHEAD_BUDGET: u32 = 10_000;
const MAX_CACHED_FUNCTIONS: usize = 256;
const MAX_CACHED_ROWS: usize = 6 << 10;

/// A frame, as it is asked about.
#[derive(Clone, Copy)]
pub(crate) struct Question {
    /// Tells files apart in the cache.
    pub image: usize,
    pub address: u32,
    pub is_return: bool,
    pub isa: Isa,
    /// Samples do not say whether ARM code is Thumb.
    pub knows_isa: bool,
    /// Where this function, or an earlier one, is known to start.
    pub floor: Option<u32>,
    /// The tables do not rule out that the code has landing pads for exceptions.
    pub may_catch: bool,
}

pub(crate) struct Answer {
    pub rule: Rule,
    pub start: Option<u32>,
    /// The code was seen to take down the frame that the rule describes.
    pub is_proven: bool,
}

#[derive(Default)]
pub(crate) struct Analyser {
    memory: Memory,
    /// With their images, the newest first.
    functions: VecDeque<(usize, Function)>,
    cached_rows: usize,
}

impl Analyser {
    pub fn answer(&mut self, text: &mut Text, mut question: Question) -> Answer {
        if let Some(entry) = process_root(text, question) {
            return Answer { rule: Rule::Root, start: Some(entry), is_proven: true };
        }
        let Question { image, address, is_return, .. } = question;
        if !question.knows_isa {
            question.isa = if is_amid_arm(text, address) { Isa::Arm } else { Isa::Thumb };
        }
        let entry = text.code.headers.entry.0 as u32 & !1;
        let mut tracer = Tracer {
            text,
            memory: &mut self.memory,
            isa: question.isa,
            start: address,
            seeks_return: false,
            is_thumb_2: false,
            entry,

            may_lose_link: false,
            may_catch: question.may_catch,
            budget: BUDGET,
            found: Evidence::default(),
        };
        let probe = address.wrapping_sub(2 * u32::from(is_return));
        let mut query = Query {
            address: probe,
            isa: question.isa,
            knows_isa: question.knows_isa,
            floor: question.floor,
        };
        let mut cached = None;
        for (_, function) in self.functions.iter().filter(|entry| entry.0 == image) {
            let extent = &function.extent;
            if (extent.start..extent.end).contains(&probe)
                && (extent.isa == query.isa || !query.knows_isa)
            {
                cached = Some(function);
                break;
            }
            if extent.end <= probe && function.has_true_start && !extent.may_go_on {
                query.floor = query.floor.max(Some(extent.end));
            }
        }
        let traced = if cached.is_none() { tracer.find_function(query) } else { None };
        let mut answer = Answer { rule: Rule::Unknown, start: None, is_proven: false };
        if let Some(Function { extent, has_true_start, rows }) = cached.or(traced.as_ref()) {
            let row = rows[..rows.partition_point(|row| row.0 <= probe)].last();
            answer.rule = row.map_or(Rule::Unknown, |row| row.1);
            answer.start = Some(extent.start).filter(|_| *has_true_start);
            answer.is_proven = extent.is_proven && answer.rule != Rule::Unknown;
            question.isa = extent.isa;
        }
        // The call has overwritten the link register.
        let link = Saved::In(question.isa.convention().followed[0]);
        if is_return && matches!(answer.rule, Rule::Step(step) if step.return_address == link) {
            (answer.rule, answer.is_proven) = (Rule::Unknown, false);
        }
        if answer.rule == Rule::Unknown {
            tracer.budget = AHEAD_BUDGET;
            answer.rule = match is_return && root::exits_thread(tracer.text, question.isa, address)
            {
                true => Rule::Root,
                false => tracer.rule_from_return(question.isa, address, is_return),
            };
        }
        if let Some(function) = traced {
            self.remember(image, function);
        }
        answer
    }

    fn remember(&mut self, image: usize, function: Function) {
        self.cached_rows += function.rows.len();
        while self.functions.len() >= MAX_CACHED_FUNCTIONS || self.cached_rows > MAX_CACHED_ROWS {
            let Some((_, oldest)) = self.functions.pop_back() else { break };
            self.cached_rows -= oldest.rows.len();
        }
        self.functions.push_front((image, function));
    }
}

/// The file's entry point, if the frame is in it and has no caller.
fn process_root(text: &mut Text, question: Question) -> Option<u32> {
    let headers = text.code.headers;
    let entry = text.low_address(headers.entry.0).filter(|&entry| entry != 0)?;
    let (isa, entry) = (Isa::of(headers.machine, entry & 1 == 1)?, entry & !1);
    root::is_process_root(text, isa, entry, question.address, question.is_return).then_some(entry)
}
