//! A sparse map of what each two bytes of code have been found to be, with one level of undo.

use alloc::vec::Vec;

/// Zero for bytes that nothing has reached. Else the number of a shape, and flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cell(pub u16);

impl Cell {
    pub const EMPTY: Cell = Cell(0);
    pub const DATA: Cell = Cell(Cell::SHAPE);
    /// The bits that hold the number of a shape.
    pub const SHAPE: u16 = 0x0fff;
    /// Written since the last commit.
    pub const FRESH: u16 = 0x1000;
    /// The frame here depends on the condition flags.
    pub const UNSURE: u16 = 0x2000;
    pub const DELAY_SLOT: u16 = 0x4000;
    /// Not the first half of its instruction.
    pub const INSIDE: u16 = 0x8000;

    pub fn has(self, flag: u16) -> bool {
        self.0 & flag != 0
    }

    /// The number of the shape, if this is code.
    pub fn shape_id(self) -> Option<u16> {
        Some(self.0 & Cell::SHAPE).filter(|&id| id != 0 && id != Cell::SHAPE)
    }
}

const PAGE_BYTES: u32 = 256;
/// This bounds a function at 256 KB of code, and the map at as much memory.
const MAX_PAGES: usize = 1024;

type Page = [Cell; PAGE_BYTES as usize / 2];

/// From `start` to `end`, the cells held `old`.
struct Change {
    start: u32,
    end: u32,
    old: Cell,
}

#[derive(Default)]
pub(super) struct Cells {
    pages: Vec<Page>,
    /// The address of each page and its place in `pages`, in order.
    index: Vec<(u32, u16)>,
    last_used: Option<(u32, u16)>,
    changes: Vec<Change>,
}

impl Cells {
    pub fn clear(&mut self) {
        self.pages.clear();
        self.index.clear();
        self.changes.clear();
        self.last_used = None;
    }

    /// Where the page is, or where in the index it belongs.
    #[inline]
    fn find(&mut self, address: u32) -> Result<usize, usize> {
        let start = address & !(PAGE_BYTES - 1);
        let entry = match self.last_used {
            Some(entry) if entry.0 == start => entry,
            _ => self.index[self.index.binary_search_by_key(&start, |entry| entry.0)?],
        };
        self.last_used = Some(entry);
        Ok(entry.1.into())
    }

    #[inline]
    fn slot(&mut self, page: usize, address: u32) -> &mut Cell {
        &mut self.pages[page][(address % PAGE_BYTES / 2) as usize]
    }

    #[inline]
    pub fn get(&mut self, address: u32) -> Cell {
        self.find(address).map_or(Cell::EMPTY, |page| *self.slot(page, address))
    }

    /// `None` if the map is full.
    pub fn set(&mut self, address: u32, cell: Cell) -> Option<()> {
        let address = address & !1;
        let page = match self.find(address) {
            Ok(page) => page,
            Err(_) if self.pages.len() == MAX_PAGES => return None,
            Err(place) => {
                self.index.insert(place, (address & !(PAGE_BYTES - 1), self.pages.len() as u16));
                self.pages.push([Cell::EMPTY; _]);
                self.pages.len() - 1
            }
        };
        let old = core::mem::replace(self.slot(page, address), Cell(cell.0 | Cell::FRESH));
        let end = address.wrapping_add(2);
        match self.changes.last_mut() {
            _ if old.has(Cell::FRESH) => {}
            Some(change) if (change.end, change.old) == (address, old) => change.end = end,
            _ => self.changes.push(Change { start: address, end, old }),
        }
        Some(())
    }

    /// Keeps or undoes all that was written since the last call.
    pub fn settle(&mut self, keep: bool) {
        while let Some(Change { start, end, old }) = self.changes.pop() {
            for address in (start..end).step_by(2) {
                if let Ok(page) = self.find(address) {
                    let cell = self.slot(page, address);
                    *cell = if keep { Cell(cell.0 & !Cell::FRESH) } else { old };
                }
            }
        }
    }

    /// The first address in `from..to` that holds code.
    pub fn next_code(&mut self, from: u32, to: u32) -> Option<u32> {
        let first = self.index.partition_point(|entry| entry.0 < from & !(PAGE_BYTES - 1));
        let pages = self.index[first..].iter().take_while(|entry| entry.0 < to);
        let cells = pages.flat_map(|&(start, page)| {
            let addresses = (0..PAGE_BYTES / 2).map(move |index| start + 2 * index);
            addresses.zip(&self.pages[usize::from(page)])
        });
        let mut code =
            cells.filter(|(address, cell)| *address >= from && cell.shape_id().is_some());
        code.next().map(|(address, _)| address).filter(|&address| address < to)
    }
}
