//! `/tmp/perf-PID.map`, where JIT compilers name their code: `START SIZE name`, in hexadecimal.

use crate::Symbol;
use alloc::string::String;
use pocketprof_elf::FileOffset;

/// `None` for a line of any other form. The line may still have its line end.
pub fn parse_line(line: &[u8]) -> Option<Symbol> {
    let line = String::from_utf8_lossy(line);
    let (start, rest) = hexadecimal(line.trim_start_matches('\u{feff}').trim())?;
    let (size, name) = hexadecimal(rest)?;
    Some(Symbol { start: FileOffset(start), size, name: name.into() })
}

fn hexadecimal(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) = text.split_once([' ', '\t'])?;
    let number = u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16).ok()?;
    Some((number, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_forms_that_runtimes_write() {
        let name = "JS:*spin a b.js:1".into();
        let expected = Some(Symbol { start: FileOffset(0x7f00), size: 0x2a, name });
        assert_eq!(parse_line(b"7f00 2a JS:*spin a b.js:1\n"), expected);
        assert_eq!(parse_line(b"0x00007F00  0x2a\tJS:*spin a b.js:1\r\n"), expected);
        assert_eq!(parse_line(b"7f00 2a"), None);
        assert_eq!(parse_line(b"\n"), None);
    }
}
