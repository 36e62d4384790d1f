//! How much was measured somewhere.

use std::{iter::Sum, ops::AddAssign};

/// Samples of one event. Weights order by value, so that samples with long periods count for more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    /// The sum of the samples' periods: nanoseconds for clocks.
    pub value: u64,
    pub samples: u64,
}

impl Weight {
    pub const ZERO: Weight = Weight { value: 0, samples: 0 };

    #[inline]
    pub fn of_sample(value: u64) -> Weight {
        Weight { value, samples: 1 }
    }

    #[inline]
    pub fn is_zero(self) -> bool {
        self.samples == 0
    }

    /// By value, or by samples where the format gives no periods.
    pub fn percent_of(self, whole: Weight) -> f64 {
        match whole.value {
            0 => 100.0 * self.samples as f64 / whole.samples.max(1) as f64,
            value => 100.0 * self.value.min(value) as f64 / value as f64,
        }
    }
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Weight) {
        // Values come from the file, and may be anything.
        self.value = self.value.wrapping_add(other.value);
        self.samples += other.samples;
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Weight>>(weights: I) -> Weight {
        let mut sum = Weight::ZERO;
        weights.for_each(|weight| sum += weight);
        sum
    }
}
