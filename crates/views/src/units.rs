//! Numbers as people read them.

use pocketprof_profile::{Selection, Weight};

pub fn count(number: u64) -> String {
    let mut text = number.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// `noun` takes a plain "s" in the plural, or "es" or "ies" as its end demands.
pub fn counted(number: u64, noun: &str) -> String {
    let noun = match noun.strip_suffix('y') {
        _ if number == 1 => noun.into(),
        Some(stem) => format!("{stem}ies"),
        None if noun.ends_with('s') => format!("{noun}es"),
        None => format!("{noun}s"),
    };
    format!("{} {noun}", count(number))
}

pub fn duration(ns: u64) -> String {
    let ns = ns as f64;
    match ns {
        ..999.5e3 => format!("{:.0} µs", ns / 1e3),
        ..999.5e6 => format!("{:.0} ms", ns / 1e6),
        ..99.995e9 => format!("{:.2} s", ns / 1e9),
        _ => format!("{} s", count((ns / 1e9).round() as u64)),
    }
}

/// Never rounds a part to nothing or to everything.
pub fn percent(percent: f64) -> String {
    match percent {
        0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        99.9..100.0 => "99.9%".into(),
        _ => format!("{percent:.1}%"),
    }
}

pub fn share(selection: &Selection, weight: Weight) -> String {
    percent(selection.percent(weight))
}

/// What a selection's values measure.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Time,
    Events,
    /// The format gives no periods.
    Samples,
}

impl Unit {
    pub fn of(selection: &Selection) -> Unit {
        match selection.event() {
            Some(event) if selection.total().value > 0 && event.is_clock => Unit::Time,
            Some(_) if selection.total().value > 0 => Unit::Events,
            _ => Unit::Samples,
        }
    }

    pub fn heading(self) -> &'static str {
        match self {
            Unit::Time => "Time",
            Unit::Events => "Count",
            Unit::Samples => "Samples",
        }
    }

    pub fn amount(self, weight: Weight) -> String {
        match self {
            _ if weight.is_zero() => "0".into(),
            Unit::Time => duration(weight.value),
            Unit::Events => count(weight.value),
            Unit::Samples => count(weight.samples),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well_at_their_boundaries() {
        assert_eq!(
            [0, 999, 1000, 123_456, 1_234_567].map(count),
            ["0", "999", "1,000", "123,456", "1,234,567"]
        );
        assert_eq!([999_400, 999_600, 999_600_000].map(duration), ["999 µs", "1 ms", "1.00 s"]);
        assert_eq!([0.0, 0.01, 99.99, 100.0].map(percent), ["0%", "<0.1%", "99.9%", "100.0%"]);
        assert_eq!(
            ["library", "process"].map(|noun| counted(2, noun)),
            ["2 libraries", "2 processes"]
        );
    }
}
