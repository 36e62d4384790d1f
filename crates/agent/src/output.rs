//! Where the recording goes. An existing file is moved aside, and only once there is a new one.

use crate::text::reason;
use crate::{Error, Result};
use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
#[cfg(unix)]
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[cfg(unix)]
const OWNER_ONLY: u32 = 0o600;

pub struct Output {
    name: String,
    stream: Box<dyn Write>,
    /// The temporary file and its final path, until [`Output::commit`].
    pending: Option<(PathBuf, PathBuf)>,
    pub written_bytes: u64,
}

impl Output {
    pub fn stream(name: &str, stream: Box<dyn Write>) -> Output {
        Output { name: name.into(), stream, pending: None, written_bytes: 0 }
    }

    pub fn create(path: &Path) -> Result<Output> {
        if path.as_os_str() == "-" {
            if io::stdout().is_terminal() {
                return Err(Error::usage(
                    "`-o -` would write a recording to the terminal; redirect it",
                ));
            }
            #[cfg(unix)]
            let stdout = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
            #[cfg(windows)]
            let stdout =
                std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
            let stdout = stdout.map_err(|error| Error::new(reason(&error)))?;
            return Ok(Output::stream("standard output", Box::new(File::from(stdout))));
        }
        let name = path.to_string_lossy();
        let (file, pending) = open(path).map_err(|error| {
            Error::new(format!(
                "cannot write {name}: {}; choose another place with -o",
                reason(&error)
            ))
        })?;
        Ok(Output { name: name.into(), stream: Box::new(file), pending, written_bytes: 0 })
    }

    /// Gives the file its name, and keeps the one that had it as `NAME.old`.
    pub fn commit(&mut self) -> Result<()> {
        let Some((temporary, path)) = &self.pending else { return Ok(()) };
        let moved = match fs::rename(path, path.with_added_extension("old")) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => fs::rename(temporary, path),
        };
        moved.map_err(|error| {
            let name = &self.name;
            Error::new(format!(
                "cannot keep {name} as {name}.old: {}; choose another name with -o",
                reason(&error)
            ))
        })?;
        self.pending = None;
        Ok(())
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.stream.write_all(bytes).map_err(|error| {
            let remedy = match error.kind() {
                ErrorKind::BrokenPipe => "its reader has gone",
                _ => {
                    "what was written can be read; free some space, or choose another place with -o"
                }
            };
            Error::new(format!(
                "recording stopped: cannot write {}: {}; {remedy}",
                self.name,
                reason(&error)
            ))
        })?;
        self.written_bytes += bytes.len() as u64;
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some((temporary, _)) = &self.pending {
            _ = fs::remove_file(temporary);
        }
    }
}

fn open(path: &Path) -> io::Result<(File, Option<(PathBuf, PathBuf)>)> {
    // Devices and FIFOs are written as they are, and an empty file holds nothing to keep.
    if fs::metadata(path).is_ok_and(|file| !file.is_file() || file.len() == 0) {
        let file = File::options().write(true).open(path)?;
        #[cfg(unix)]
        if file.metadata()?.is_file() {
            file.set_permissions(fs::Permissions::from_mode(OWNER_ONLY))?;
        }
        return Ok((file, None));
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let temporary = path.with_file_name(format!(".pocketprof-{}.new", std::process::id()));
    _ = fs::remove_file(&temporary);
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(OWNER_ONLY);
    let file = options.write(true).create_new(true).open(&temporary)?;
    Ok((file, Some((temporary, path))))
}
