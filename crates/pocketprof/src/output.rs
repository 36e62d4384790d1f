//! Where reading commands write: data to standard output or a file, messages to standard error.

use anyhow::{Result, anyhow};
use pocketprof_views::{printable, text::Style};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::Path;

const BUFFER_BYTES: usize = 64 << 10;
/// Serial consoles often report no size.
const DEFAULT_COLUMNS: usize = 80;

/// An error whose text may quote a profile or a path.
pub fn failure(message: impl Display) -> anyhow::Error {
    anyhow!("{}", printable(&message.to_string()))
}

pub fn warn(message: &str) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "pocketprof: warning: {}", printable(message));
}

pub fn stdout_style() -> Style {
    if !io::stdout().is_terminal() {
        return Style::default();
    }
    let size = terminal_size::terminal_size_of(io::stdout());
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    Style {
        columns: Some(size.map_or(DEFAULT_COLUMNS, |(width, _)| width.0.into())),
        colour: variable("NO_COLOR").is_empty() && variable("TERM") != "dumb",
    }
}

pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    buffered(io::stdout().lock(), write)
        .map_err(|error| failure(format!("cannot write to standard output: {error}")))
}

pub fn to_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    File::create(path).and_then(|file| buffered(file, write)).map_err(|error| {
        failure(format!("cannot write {}: {error}; choose another place with -o", path.display()))
    })
}

/// A reader that has seen enough, such as `head`, is no fault.
fn buffered(
    out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
