//! Users' text, made safe to print and short enough to fit.

use std::borrow::Cow;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Characters that command a terminal, break or reorder a line, or are forbidden in XML.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Spells out control characters, as `\n` and `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let spell =
        |c: char| if is_unprintable(c) { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(spell).collect()
}

/// Fits a name into `columns`. Template arguments and parameters give way first, deepest first;
/// then the start, since a qualified name, a path or a library's offset tells most at its end.
pub(crate) fn shorten(name: &str, columns: usize) -> Cow<'_, str> {
    const DEEPEST_KEPT: usize = 3;
    if name.width() <= columns {
        return name.into();
    }
    let fitting = (0..=DEEPEST_KEPT).rev().map(|depth| fold_brackets(name, depth));
    if let Some(short) = fitting.into_iter().find(|short| short.width() <= columns) {
        return short.into();
    }
    let name = fold_brackets(name, 0);
    let last_part = name.rsplit(['/', ':', '+']).next().unwrap_or(&name);
    if last_part.width() < columns {
        let end: Vec<char> = take_columns(name.chars().rev(), columns - 1).collect();
        std::iter::once('…').chain(end.into_iter().rev()).collect()
    } else {
        take_columns(last_part.chars(), columns.saturating_sub(1)).chain(['…']).collect()
    }
}

/// Fits prose or a command line into `columns` by dropping its end.
pub(crate) fn truncate(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    take_columns(text.chars(), columns.saturating_sub(1)).chain(['…']).collect()
}

fn take_columns(chars: impl Iterator<Item = char>, columns: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    chars.take_while(move |c| {
        used += c.width().unwrap_or(0);
        used <= columns
    })
}

/// Replaces what lies inside more than `kept` brackets with an ellipsis.
fn fold_brackets(name: &str, kept: usize) -> String {
    let (mut short, mut depth) = (String::new(), 0usize);
    for (at, c) in name.char_indices() {
        let before = &name[..at];
        let is_operator =
            || before.strip_suffix(['<', '>', '-']).unwrap_or(before).ends_with("operator");
        // A leading bracket holds the type of a Rust method, which is the part that tells.
        let opens = matches!(c, '<' | '(') && at > 0 && !is_operator();
        let closes = matches!(c, '>' | ')') && !is_operator() && !before.ends_with('-');
        depth = depth.saturating_sub(closes.into());
        if depth <= kept {
            short.push(c);
        } else if !short.ends_with('…') {
            short.push('…');
        }
        depth += usize::from(opens);
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_lose_their_least_telling_parts_first() {
        let name = "std::map<std::pair<int, int>, std::vector<char>>::operator<<(int)";
        assert_eq!(shorten(name, 80), name);
        assert_eq!(shorten(name, 60), "std::map<std::pair<…>, std::vector<…>>::operator<<(int)");
        assert_eq!(shorten(name, 30), "std::map<…>::operator<<(…)");
        assert_eq!(shorten(name, 19), "…<…>::operator<<(…)");
        assert_eq!(shorten("_PyEval_EvalFrameDefault", 10), "_PyEval_E…");
        assert_eq!(shorten("libsqlite3.so+0x4a10", 12), "…3.so+0x4a10");
    }

    #[test]
    fn wide_characters_count_double() {
        for columns in 1..12 {
            assert!(shorten("名前::計算する関数", columns).width() <= columns);
            assert!(truncate("計算する関数", columns).width() <= columns);
        }
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }
}
