//! A profile with the files that name it: a gzipped tar of `pocketprof/files/N/NAME`, then
//! `pocketprof/profile`. The files come first, so that one pass can read all of it.

use crate::{Error, Host};
use pocketprof_profile::Profile;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const FOLDER: &str = "pocketprof";
const PROFILE: &str = "pocketprof/profile";
/// Archives that unpack to more are refused. A browser with its debug information is 5 GB.
const MAX_UNPACKED_BYTES: u64 = 32 << 30;
const MAX_FILES: usize = 20_000;

pub fn write(profile: &Path, files: &[PathBuf], out: impl Write) -> io::Result<()> {
    let mut tar =
        tar::Builder::new(flate2::write::GzEncoder::new(out, flate2::Compression::fast()));
    // No owners, times or modes of this machine.
    tar.mode(tar::HeaderMode::Deterministic);
    tar.sparse(false);
    for (index, path) in files.iter().enumerate() {
        let folder = Path::new(FOLDER).join("files").join(index.to_string());
        tar.append_file(folder.join(path.file_name().unwrap_or_default()), &mut File::open(path)?)?;
    }
    tar.append_file(PROFILE, &mut File::open(profile)?)?;
    tar.into_inner()?.finish()?.flush()
}

pub(crate) fn is_archive(start: &[u8]) -> bool {
    start.get(257..262) == Some(b"ustar")
}

pub(crate) fn read(input: &mut dyn Read, host: &mut dyn Host) -> Result<Profile, Error> {
    let broken = |error: io::Error| Error::Archive(format!("it cannot be unpacked ({error})"));
    let mut room = MAX_UNPACKED_BYTES;
    for entry in tar::Archive::new(input).entries().map_err(broken)?.take(MAX_FILES) {
        let mut entry = entry.map_err(broken)?;
        let path = entry.path().map_err(broken)?.into_owned();
        let too_large =
            || Error::Archive(format!("it unpacks to over {} GiB", MAX_UNPACKED_BYTES >> 30));
        room = room.checked_sub(entry.size()).ok_or_else(too_large)?;
        if path == Path::new(PROFILE) {
            return crate::read_any(&mut entry, host, false);
        }
        if let Some(name) = path.file_name().filter(|_| entry.header().entry_type().is_file()) {
            path.starts_with(FOLDER).then_some(()).ok_or(Error::UnknownFormat)?;
            host.add_file(name, &mut entry).map_err(broken)?;
        }
    }
    Err(Error::Archive("it holds no profile".into()))
}
