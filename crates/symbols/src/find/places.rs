//! Where distributions and build systems install debug files.

use pocketprof_elf::Identity;
use std::path::{Path, PathBuf};

pub const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The debug file and the file itself, counted from a folder such as [`DEBUG_FOLDER`].
pub fn build_id_paths(identity: &Identity) -> Vec<PathBuf> {
    match (identity, identity.to_string().split_at_checked(2)) {
        (Identity::BuildId(_), Some((folder, rest))) => {
            [".debug", ""].map(|suffix| format!(".build-id/{folder}/{rest}{suffix}").into()).into()
        }
        _ => Vec::new(),
    }
}

/// The places of the debug file `name` for the file at `path`.
pub fn debug_paths(path: &Path, name: &Path) -> [PathBuf; 4] {
    let folder = path.parent().unwrap_or(path);
    let installed = Path::new(DEBUG_FOLDER);
    let mirrored = installed.join(folder.strip_prefix("/").unwrap_or(folder));
    [folder.join(name), folder.join(".debug").join(name), mirrored.join(name), installed.join(name)]
}
