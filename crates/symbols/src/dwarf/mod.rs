//! Source lines and inlined calls from DWARF.
//!
//! All of a file's addresses are asked at once. They are dealt to their compilation units, and the
//! units that got any are read in parallel, each in one pass over its entries and one over its
//! lines. No other unit is parsed, and no table is built for addresses that nobody asked about.

mod calls;
mod lines;
mod names;
mod sections;
mod split;
mod units;

pub use names::SourceName;

use crate::elf_file::ElfFile;
use crate::find::{FileFinder, Files};
use calls::{Call, Calls};
use gimli::{EndianSlice, RunTimeEndian};
use lines::FileNames;
use names::Namer;
use rayon::prelude::*;
use sections::Sections;
use split::SplitFiles;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use units::{UnitIn, Units};

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its DWARF is damaged ({0})")]
    Damaged(#[from] gimli::Error),
    #[error(transparent)]
    Compression(#[from] crate::compressed::Damaged),
    #[error(
        "its inlined calls need {0}, which is missing or from another build; add its folder to --symbols"
    )]
    Missing(String),
}

/// One source-level call at an address.
#[derive(Clone, Default)]
pub struct SourceFrame {
    pub name: Option<Arc<SourceName>>,
    pub file: Option<Arc<str>>,
    pub line: u32,
}

pub struct Query<'a> {
    /// Sorted, and counted as the file with the DWARF counts them.
    pub addresses: &'a [u64],
    /// For each address, whether its outermost function still needs a name.
    pub is_unnamed: &'a [bool],
    pub inlines: bool,
    pub lines: bool,
}

#[derive(Default)]
pub struct Answer {
    /// For each address, innermost first; empty where DWARF says nothing.
    pub frames: Vec<Vec<SourceFrame>>,
    /// The first thing that could not be read. The other units still count.
    pub error: Option<Error>,
}

pub fn endian(file: &ElfFile) -> RunTimeEndian {
    match file.machine().endian {
        pocketprof_elf::Endian::Little => RunTimeEndian::Little,
        pocketprof_elf::Endian::Big => RunTimeEndian::Big,
    }
}

/// Tells the ranges of real code from those of code that the linker threw away.
#[derive(Clone, Copy)]
struct LiveCode {
    /// Discarded functions keep their DWARF, moved to address zero, from where a long one overlaps
    /// real code.
    lowest: u64,
    /// DWARF counts MIPS16 code with its mode bit set.
    mode_bit: u64,
}

impl LiveCode {
    fn of(file: &ElfFile) -> LiveCode {
        let code = file.sections.iter().filter(|section| section.is_code());
        LiveCode {
            lowest: code.map(|section| section.addresses.start).min().unwrap_or(0),
            mode_bit: file.machine().arch.has_mode_bit().into(),
        }
    }

    fn range(self, range: gimli::Range) -> Option<Range<u64>> {
        (range.begin >= self.lowest)
            .then_some(range.begin & !self.mode_bit..range.end & !self.mode_bit)
    }
}

pub fn look_up(file: &ElfFile, files: &Files, finder: &FileFinder, query: &Query) -> Answer {
    let mut answer = Answer { frames: vec![Vec::new(); query.addresses.len()], error: None };
    if let Err(error) = read_units(file, files, finder, query, &mut answer) {
        answer.error = Some(error);
    }
    answer
}

fn read_units(
    file: &ElfFile,
    files: &Files,
    finder: &FileFinder,
    query: &Query,
    answer: &mut Answer,
) -> Result<(), Error> {
    let shared = finder.supplement(file).unwrap_or_else(|name| {
        answer.error = Some(Error::Missing(name));
        None
    });
    let (sections, shared) =
        rayon::join(|| Sections::load(file), || shared.as_deref().map(Sections::load).transpose());
    let (sections, shared) = (sections?, shared?);
    let units = Units::new(sections.dwarf(), shared.as_ref());
    let package_files = OnceLock::new();
    let split = SplitFiles::new(files, finder, &package_files);
    let reader = UnitReader { query, live: LiveCode::of(file), split };

    let read = |(index, positions): (usize, Vec<usize>)| {
        (units.get(index).map_err(Error::from).map(|unit| reader.read(unit, &positions)), positions)
    };
    let dealt = Vec::from_iter(units.deal(query.addresses, reader.live));
    for (result, positions) in dealt.into_par_iter().with_max_len(1).map(read).collect::<Vec<_>>() {
        let part = result.unwrap_or_else(|error| Answer { frames: Vec::new(), error: Some(error) });
        for (frames, position) in part.frames.into_iter().zip(positions) {
            answer.frames[position] = frames;
        }
        answer.error = answer.error.take().or(part.error);
    }
    Ok(())
}

struct UnitReader<'a> {
    query: &'a Query<'a>,
    live: LiveCode,
    split: SplitFiles<'a>,
}

impl UnitReader<'_> {
    /// Answers for the query's addresses at `positions`, which all lie in `unit`.
    fn read(&self, unit: UnitIn, positions: &[usize]) -> Answer {
        let in_split_file = |split_unit: UnitIn| self.frames(split_unit, unit, positions);
        let (result, missing) = match self.split.with_unit(unit, in_split_file) {
            Ok(Some(result)) => (result, None),
            // The skeleton that stays behind in the program still has the lines.
            other => (self.frames(unit, unit, positions), other.err()),
        };
        match result {
            Ok(frames) => Answer { frames, error: missing },
            Err(error) => Answer { frames: Vec::new(), error: Some(error.into()) },
        }
    }

    fn frames(
        &self,
        entries: UnitIn,
        line_table: UnitIn,
        positions: &[usize],
    ) -> gimli::Result<Vec<Vec<SourceFrame>>> {
        let query = self.query;
        let addresses: Vec<u64> = positions.iter().map(|&at| query.addresses[at]).collect();
        let calls = Calls::find(entries.unit(), &addresses, self.live)?;
        let mut rows = vec![None; addresses.len()];
        if query.lines {
            lines::find(line_table.unit(), &addresses, self.live, &mut rows)?;
        }
        let mut namer = Namer::new(entries, self.live);
        let mut files = FileNames::new(line_table.unit());

        let frames_at = |index: usize| {
            let mut frames = Vec::new();
            let mut row = rows[index];
            let mut name = None;
            for call in calls.at(index) {
                if !call.is_inlined() {
                    let is_unnamed = query.is_unnamed[positions[index]];
                    name = is_unnamed.then(|| namer.name(call.function)).flatten();
                    break;
                }
                if call.is_recursive && is_own_part(call, &mut namer) {
                    continue;
                }
                // A call that is not shown counts as its caller's line.
                if let Some(name) = query.inlines.then(|| namer.name(call.function)).flatten() {
                    frames.push(files.frame(Some(name), row));
                }
                row = call.site.filter(|_| query.lines);
            }
            frames.push(files.frame(name, row));
            frames
        };
        Ok((0..addresses.len()).map(frames_at).collect())
    }
}

/// GCC splits the slow part off a function and then inlines it back, which looks like a call from
/// the function's first line to itself.
fn is_own_part(call: &Call, namer: &mut Namer) -> bool {
    let defined_at = namer.name(call.function).and_then(|name| name.line);
    call.site.is_some_and(|site| Some(site.line.into()) == defined_at)
}
