//! A list of integers that takes only the room that its neighbours' differences need.

/// Short enough that a block's times differ by less than 32 bits of nanoseconds, even at 100 Hz.
const BLOCK_ROWS: usize = 256;

#[derive(Clone, Debug, Default)]
pub(crate) struct Column {
    sealed: Vec<Block>,
    open: Vec<u64>,
}

#[derive(Clone, Debug)]
struct Block {
    base: u64,
    offsets: Offsets,
}

#[derive(Clone, Debug)]
enum Offsets {
    Zero,
    U8(Box<[u8]>),
    U16(Box<[u16]>),
    U32(Box<[u32]>),
    U64(Box<[u64]>),
}

impl Column {
    pub fn len(&self) -> usize {
        self.sealed.len() * BLOCK_ROWS + self.open.len()
    }

    #[inline]
    pub fn push(&mut self, value: u64) {
        self.open.push(value);
        if self.open.len() == BLOCK_ROWS {
            self.seal();
        }
    }

    fn seal(&mut self) {
        let base = self.open.iter().copied().min().unwrap_or(0);
        let offsets = self.open.iter().map(|value| value - base);
        let offsets = match offsets.clone().fold(0, |bits, offset| bits | offset) {
            0 => Offsets::Zero,
            1..=0xff => Offsets::U8(offsets.map(|offset| offset as u8).collect()),
            0x100..=0xffff => Offsets::U16(offsets.map(|offset| offset as u16).collect()),
            0x1_0000..=0xffff_ffff => Offsets::U32(offsets.map(|offset| offset as u32).collect()),
            _ => Offsets::U64(offsets.collect()),
        };
        self.sealed.push(Block { base, offsets });
        self.open.clear();
    }

    /// Columns of equal length have equal numbers of blocks, of equal lengths.
    pub fn block_count(&self) -> usize {
        self.sealed.len() + 1
    }

    pub fn block(&self, index: usize) -> Vec<u64> {
        fn widen<T: Copy + Into<u64>>(base: u64, offsets: &[T]) -> Vec<u64> {
            offsets.iter().map(|&offset| base + offset.into()).collect()
        }
        let Some(&Block { base, ref offsets }) = self.sealed.get(index) else {
            return self.open.clone();
        };
        match offsets {
            Offsets::Zero => vec![base; BLOCK_ROWS],
            Offsets::U8(offsets) => widen(base, offsets),
            Offsets::U16(offsets) => widen(base, offsets),
            Offsets::U32(offsets) => widen(base, offsets),
            Offsets::U64(offsets) => widen(base, offsets),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        (0..self.block_count()).flat_map(|index| self.block(index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_every_spread_come_back() {
        let spread_over = |bits: u32| {
            let base = if bits < 63 { 1 << 62 } else { 0 };
            (0..300u64).map(move |row| base + (row % 2) * (1 << bits) - row % 3 / 2 * (row % 2))
        };
        let values: Vec<u64> = (0..64).flat_map(spread_over).chain([u64::MAX; 600]).collect();
        let mut column = Column::default();
        values.iter().for_each(|&value| column.push(value));
        assert_eq!(column.len(), values.len());
        assert!(column.iter().eq(values));
    }
}
