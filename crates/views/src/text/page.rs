//! The one place where report text is written, and so where it is escaped and coloured.

use crate::labels::Origin;
use crate::printable;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// The default suits a file or a pipe: no colour, and nothing is shortened or wrapped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub columns: Option<usize>,
    pub colour: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Caution,
    Code(Origin),
}

impl Tone {
    /// A parameter of ECMA-48's "select graphic rendition".
    fn code(self) -> Option<u8> {
        match self {
            Tone::Plain => None,
            Tone::Strong => Some(1),
            Tone::Faint | Tone::Code(Origin::Unknown) => Some(2),
            Tone::Caution => Some(31),
            Tone::Code(Origin::Generated) => Some(32),
            Tone::Code(Origin::Program) => Some(33),
            Tone::Code(Origin::Kernel) => Some(35),
            Tone::Code(Origin::Library) => Some(36),
        }
    }
}

pub struct Page<'a> {
    pub out: &'a mut dyn Write,
    pub style: Style,
}

impl Page<'_> {
    pub fn put(&mut self, tone: Tone, text: &str) -> io::Result<()> {
        let text = printable(text);
        match tone.code().filter(|_| self.style.colour && !text.trim().is_empty()) {
            Some(code) => write!(self.out, "\x1b[{code}m{text}\x1b[0m"),
            None => self.out.write_all(text.as_bytes()),
        }
    }

    pub fn end_line(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }

    pub fn line(&mut self, tone: Tone, text: &str) -> io::Result<()> {
        self.put(tone, text)?;
        self.end_line()
    }

    /// A label, then prose that wraps beside it on a terminal.
    pub fn paragraph(&mut self, label: &str, tone: Tone, text: &str) -> io::Result<()> {
        let room = self.style.columns.map(|columns| columns.saturating_sub(label.width()).max(20));
        let options = textwrap::Options::new(room.unwrap_or(usize::MAX))
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        let (label_tone, tone) = if label.is_empty() { (tone, tone) } else { (tone, Tone::Plain) };
        let indent = " ".repeat(label.width());
        for (index, line) in textwrap::wrap(&printable(text), options).iter().enumerate() {
            self.put(label_tone, if index == 0 { label } else { &indent })?;
            self.line(tone, line)?;
        }
        Ok(())
    }
}
