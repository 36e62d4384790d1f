//! Chooses how much stack the kernel copies.
//!
//! The kernel copies only the stack that exists, so the largest size costs a shallow stack no time.
//! But each sample takes the full size in the ring. So we stay at the largest, and shorten stacks
//! only when the alternative is to lose samples.

/// The sizes that events are opened with. The first is the kernel's limit.
pub const SIZES: [u32; 3] = [65_528, 16_384, 4096];

/// Decisions rest on at least this many samples.
const WINDOW_SAMPLES: u32 = 200;

#[derive(Debug, Default)]
pub struct CopySize {
    /// An index into the sizes in use.
    level: usize,
    samples: u32,
    lost: u32,
    too_deep: u32,
    /// Of all stacks so far, and of those in this window.
    deepest_bytes: u64,
    is_crowded: bool,
    /// Windows to pass before going up again; it doubles whenever we lose samples.
    patience: u32,
    calm_windows: u32,
}

impl CopySize {
    pub fn level(&self) -> usize {
        self.level
    }

    #[inline]
    pub fn sampled(&mut self, used_bytes: u64, is_too_deep: bool) {
        self.samples += 1;
        self.too_deep += u32::from(is_too_deep);
        self.deepest_bytes =
            self.deepest_bytes.max(if is_too_deep { u64::MAX } else { used_bytes });
    }

    pub fn lost(&mut self, samples: u64) {
        self.lost = self.lost.saturating_add(samples.try_into().unwrap_or(u32::MAX));
    }

    pub fn ring_was_nearly_full(&mut self) {
        self.is_crowded = true;
    }

    /// Updates [`Self::level`] after a batch of samples.
    pub fn decide(&mut self, sizes: &[u32]) {
        let can_go_up = self.level > 0 && self.too_deep > 0 && self.lost == 0;
        if can_go_up && self.calm_windows >= self.patience {
            self.level -= 1;
        } else if self.samples.saturating_add(self.lost) < WINDOW_SAMPLES {
            return;
        } else if let Some(&smaller) = sizes.get(self.level + 1) {
            let costs_nothing = self.deepest_bytes < u64::from(smaller) / 2;
            // One stall is no reason to cut stacks that were seen to be deep; two in a row are.
            let keeps_losing =
                self.lost > self.samples / 50 && self.calm_windows == 0 && self.patience > 0;
            if keeps_losing || costs_nothing && (self.is_crowded || self.lost > 0) {
                self.level += 1;
            }
        }
        if self.lost > self.samples / 50 {
            let is_harmless =
                self.level > 0 && self.deepest_bytes < u64::from(sizes[self.level]) / 2;
            self.patience =
                if is_harmless { self.patience } else { (self.patience * 2).clamp(1, 64) };
            self.calm_windows = 0;
        } else {
            self.calm_windows = self.calm_windows.saturating_add(1);
        }
        (self.samples, self.lost, self.too_deep, self.is_crowded) = (0, 0, 0, false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(size: &mut CopySize, depth: u64, lost: u64) -> u32 {
        let limit = u64::from(SIZES[size.level()]);
        (0..WINDOW_SAMPLES).for_each(|_| size.sampled(depth.min(limit), depth > limit));
        size.lost(lost);
        size.decide(&SIZES);
        SIZES[size.level()]
    }

    #[test]
    fn stays_at_the_limit_without_pressure() {
        let mut size = CopySize::default();
        assert!((0..100).all(|_| window(&mut size, 100, 0) == SIZES[0]));
    }

    #[test]
    fn shallow_stacks_give_up_room_at_the_first_loss_and_deep_ones_take_it_back() {
        let mut size = CopySize::default();
        assert_eq!(window(&mut size, 3000, 20), SIZES[1]);
        assert_eq!(window(&mut size, 40_000, 0), SIZES[0]);
    }

    #[test]
    fn deep_stacks_are_cut_only_while_losses_go_on() {
        let mut size = CopySize::default();
        assert_eq!(window(&mut size, 40_000, 20), SIZES[0]);
        assert_eq!(window(&mut size, 40_000, 0), SIZES[0]);
        assert_eq!(window(&mut size, 40_000, 20), SIZES[0]);
        assert_eq!(window(&mut size, 40_000, 20), SIZES[1]);
        assert!((0..20).any(|_| window(&mut size, 40_000, 0) == SIZES[0]));
    }
}
