//! Text for people: messages, numbers and shell words.

use std::io::{self, Write};
use std::sync::OnceLock;

/// Once set, this gets the messages: an agent sends them to its host.
pub(crate) static LISTENER: OnceLock<fn(&str)> = OnceLock::new();

/// Prints a message. Users' text in it cannot drive the terminal, and a closed stream is no fault.
pub fn say(message: &str) {
    if let Some(listener) = LISTENER.get() {
        return listener(message);
    }
    let mut line = String::from("pocketprof: ");
    for character in message.chars() {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line.push('\n');
    _ = io::stderr().write_all(line.as_bytes());
}

/// An error's text without its number.
pub fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_ascii_lowercase()
}

/// `1 sample`, `12,345 samples`.
pub fn count(number: u64, noun: &str) -> String {
    let mut text = number.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    let plural = if number == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{text} {noun}{plural}")
}

/// Formatting floats would add 20 KB to the agent.
pub fn tenths(number: u64) -> String {
    format!("{}.{}", number / 10, number % 10)
}

pub fn seconds(nanoseconds: u64) -> String {
    match nanoseconds {
        ..1_000_000_000 => format!("{} ms", nanoseconds / 1_000_000),
        _ => format!("{} s", tenths(nanoseconds / 100_000_000)),
    }
}

pub fn bytes(size: u64) -> String {
    match size {
        ..1_000_000 => format!("{} KB", size.div_ceil(1000)),
        _ => format!("{} MB", tenths(size / 100_000)),
    }
}

/// `word` as a POSIX shell reads it back unchanged.
pub fn shell_word(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-+.,/:@".contains(&byte);
    match !word.is_empty() && word.bytes().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_grouped_and_plural() {
        assert_eq!(count(1, "sample"), "1 sample");
        assert_eq!(count(999, "process"), "999 processes");
        assert_eq!(count(1_234_567, "sample"), "1,234,567 samples");
    }
}
