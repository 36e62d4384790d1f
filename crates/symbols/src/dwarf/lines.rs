//! Runs a unit's line program past the addresses, and spells out the files that it names.

use super::{LiveCode, Reader, SourceFrame, SourceName};
use gimli::UnitRef;
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Row {
    /// An index into the unit's files.
    pub file: u64,
    pub line: u32,
}

/// Fills `found` with the row of each of the sorted `addresses`.
pub fn find(
    unit: UnitRef<Reader>,
    addresses: &[u64],
    live: LiveCode,
    found: &mut [Option<Row>],
) -> gimli::Result<()> {
    let Some(program) = unit.line_program.clone() else { return Ok(()) };
    let mut rows = program.rows();
    let mut missing = addresses.len();
    // Within a sequence: its latest row, and the position of the first address not before that.
    let mut latest: Option<(Row, usize)> = None;
    while missing > 0
        && let Some((_, row)) = rows.next_row()?
    {
        let address = row.address() & !live.mode_bit;
        let next = match latest {
            Some((before, mut next)) => {
                while addresses.get(next).is_some_and(|&wanted| wanted < address) {
                    missing -= usize::from(found[next].is_none());
                    found[next].get_or_insert(before);
                    next += 1;
                }
                next
            }
            None if address < live.lowest => addresses.len(),
            None => addresses.partition_point(|&wanted| wanted < address),
        };
        let line = row.line().map_or(0, |line| line.get() as u32);
        latest = (!row.end_sequence()).then_some((Row { file: row.file_index(), line }, next));
    }
    Ok(())
}

pub struct FileNames<'a, 'data> {
    unit: UnitRef<'a, Reader<'data>>,
    known: FxHashMap<u64, Option<Arc<str>>>,
}

impl<'a, 'data> FileNames<'a, 'data> {
    pub fn new(unit: UnitRef<'a, Reader<'data>>) -> Self {
        FileNames { unit, known: FxHashMap::default() }
    }

    pub fn frame(&mut self, name: Option<Arc<SourceName>>, row: Option<Row>) -> SourceFrame {
        let Some(Row { file, line }) = row else {
            return SourceFrame { name, file: None, line: 0 };
        };
        let file = self.known.entry(file).or_insert_with(|| path(self.unit, file)).clone();
        SourceFrame { name, file, line }
    }
}

fn path(unit: UnitRef<Reader>, index: u64) -> Option<Arc<str>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index).filter(|_| index > 0 || header.version() >= 5)?;
    // Folder zero is the compilation's own.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let folder = folder.and_then(|folder| unit.attr_string(folder).ok());
    let name = unit.attr_string(file.path_name()).ok()?;
    let parts = [unit.comp_dir, folder, Some(name)].into_iter().flatten();
    Some(joined(parts.map(|part| String::from_utf8_lossy(part.slice()))).into())
}

/// Joins paths as the machine that compiled them would, and resolves `.` and `..` so that a header
/// has one name however it was included.
fn joined(parts: impl Iterator<Item = impl AsRef<str>>) -> String {
    let mut path = String::new();
    for part in parts {
        let part = part.as_ref();
        if part.starts_with('/') || matches!(part.as_bytes(), [_, b':', b'/' | b'\\', ..]) {
            path.clear();
        } else if !path.is_empty() {
            path.push('/');
        }
        path.push_str(part);
    }
    let mut kept: Vec<&str> = Vec::new();
    for step in path.split('/').filter(|&step| !step.is_empty() && step != ".") {
        if step == ".." && kept.last().is_some_and(|&last| last != "..") {
            kept.pop();
        } else {
            kept.push(step);
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, kept.join("/"))
}

#[cfg(test)]
mod tests {
    use super::joined;

    #[test]
    fn a_file_has_one_path() {
        assert_eq!(joined(["/src/build", "../lib", "./a.h"].iter()), "/src/lib/a.h");
        assert_eq!(joined(["/src", "/usr/include", "a.h"].iter()), "/usr/include/a.h");
        assert_eq!(joined(["./io", "../../a.c"].iter()), "../a.c");
        assert_eq!(joined(["/src", "C:\\ndk", "a.h"].iter()), "C:\\ndk/a.h");
    }
}
