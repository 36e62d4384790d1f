//! Counts of verdicts, and their tables.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::ops::AddAssign;

const SHOWN_FAILURES: usize = 25;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Right,
    Unknown,
    Wrong,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub right: u64,
    pub unknown: u64,
    pub wrong: u64,
}

impl Tally {
    pub fn count(&mut self, verdict: Verdict) {
        *match verdict {
            Verdict::Right => &mut self.right,
            Verdict::Unknown => &mut self.unknown,
            Verdict::Wrong => &mut self.wrong,
        } += 1;
    }

    pub fn total(self) -> u64 {
        self.right + self.unknown + self.wrong
    }

    pub fn percent_right(self) -> f64 {
        percent(self.right, self.total())
    }

    pub fn percent_wrong(self) -> f64 {
        percent(self.wrong, self.total())
    }
}

/// Not a number if `whole` is zero, so that no threshold is met by measuring nothing.
pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole as f64
}

pub fn print_commonest(failures: &HashMap<String, u64>) {
    let mut failures: Vec<_> = failures.iter().collect();
    failures.sort_by_key(|&(text, count)| (Reverse(count), text));
    for (text, count) in failures.iter().take(SHOWN_FAILURES) {
        println!("  {count:6} {text}");
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.right += other.right;
        self.unknown += other.unknown;
        self.wrong += other.wrong;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:8} {:7.3} {:6.3}", self.total(), self.percent_right(), self.percent_wrong())
    }
}
