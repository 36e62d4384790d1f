//! The live status on a terminal.
//!
//! It is drawn at the right edge and leaves the cursor alone, because the command writes to the
//! same terminal.

use std::io::{IsTerminal, Write};

pub struct StatusLine {
    is_wanted: bool,
    /// The column where the last status began.
    shown_at: Option<usize>,
    elsewhere: Option<fn(&str)>,
}

impl StatusLine {
    pub fn new(quiet: bool) -> StatusLine {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        StatusLine {
            is_wanted: !quiet && !is_dumb && std::io::stderr().is_terminal(),
            shown_at: None,
            elsewhere: None,
        }
    }

    /// Hands each status to `show` instead of drawing it.
    pub fn elsewhere(show: fn(&str)) -> StatusLine {
        StatusLine { is_wanted: false, shown_at: None, elsewhere: Some(show) }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if let Some(show) = self.elsewhere {
            show(&text());
        } else if let Some(width) = self.is_wanted.then(foreground_terminal_width).flatten() {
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

/// The width of the terminal on standard error, if we are its foreground job.
#[cfg(unix)]
fn foreground_terminal_width() -> Option<usize> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the ioctl writes one `winsize`; the other calls take no pointers.
    let is_ours = unsafe {
        libc::ioctl(2, libc::TIOCGWINSZ, &mut size) == 0 && libc::tcgetpgrp(2) == libc::getpgrp()
    };
    // Serial consoles report no size.
    is_ours.then_some(if size.ws_col == 0 { 80 } else { size.ws_col.into() })
}

/// A Windows console may print escape sequences instead of obeying them.
#[cfg(not(unix))]
fn foreground_terminal_width() -> Option<usize> {
    None
}
