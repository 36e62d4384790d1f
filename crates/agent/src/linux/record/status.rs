//! The live status on a terminal.
//!
//! It is drawn at the right edge and leaves the cursor alone, because the command writes to the
//! same terminal.

use crate::linux::sys;
use std::io::{IsTerminal, Write};

pub struct StatusLine {
    is_wanted: bool,
    /// The column where the last status began.
    shown_at: Option<usize>,
}

impl StatusLine {
    pub fn new(quiet: bool) -> StatusLine {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        StatusLine {
            is_wanted: !quiet && !is_dumb && std::io::stderr().is_terminal(),
            shown_at: None,
        }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if let Some(width) = self.is_wanted.then(sys::foreground_terminal_width).flatten() {
            let text = text();
            if let Some(column) = width.checked_sub(text.len()) {
                let erased_from = self.shown_at.map_or(column, |last| last.min(column));
                draw(&format!("\x1b[{erased_from}G\x1b[K\x1b[{column}G\x1b[2m{text}"));
                self.shown_at = Some(column);
            }
        }
    }

    pub fn clear(&mut self) {
        if let Some(column) = self.shown_at.take() {
            draw(&format!("\x1b[{column}G\x1b[K"));
        }
    }
}

/// Between saving and restoring the cursor and its style.
fn draw(sequence: &str) {
    _ = std::io::stderr().write_all(format!("\x1b7{sequence}\x1b8").as_bytes());
}
