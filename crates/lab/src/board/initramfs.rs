//! A folder as the "newc" cpio archive that the kernel unpacks into its first root.
//!
//! The layout is in the kernel's `driver-api/early-userspace/buffer-format.rst`.

use std::fs;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Everything under `folder`, each folder before its content. Links are not followed.
pub(super) fn walk(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        found.push(entry.path());
        if entry.file_type()?.is_dir() {
            found.extend(walk(&entry.path())?);
        }
    }
    Ok(found)
}

/// Where the roots have the same file, the last one wins. Root owns everything.
pub(super) fn pack(roots: &[&Path]) -> io::Result<Vec<u8>> {
    let mut archive = Vec::new();
    for root in roots {
        for path in walk(root)? {
            let metadata = path.symlink_metadata()?;
            let content = match metadata.file_type() {
                kind if kind.is_symlink() => fs::read_link(&path)?.into_os_string().into_vec(),
                kind if kind.is_file() => fs::read(&path)?,
                _ => Vec::new(),
            };
            let name = path.strip_prefix(root).expect("the walk stays inside").as_os_str();
            // Whatever the user's umask, all may read and only root may write.
            let readable = if metadata.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            append(&mut archive, name.as_bytes(), metadata.mode() & !0o777 | readable, &content);
        }
    }
    append(&mut archive, b"TRAILER!!!", 0, &[]);
    Ok(archive)
}

fn append(archive: &mut Vec<u8>, name: &[u8], mode: u32, content: &[u8]) {
    let (links, size, name_size) = (1, content.len() as u32, name.len() as u32 + 1);
    archive.extend(b"070701");
    for field in [0, mode, 0, 0, links, 0, size, 0, 0, 0, 0, name_size, 0] {
        archive.extend(format!("{field:08x}").bytes());
    }
    for part in [&[name, b"\0"].concat(), content] {
        archive.extend(part);
        archive.resize(archive.len().next_multiple_of(4), 0);
    }
}
