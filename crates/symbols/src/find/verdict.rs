//! Whether a candidate is the file that ran, and if not, why not in words.

use crate::elf_file::{ElfFile, c_string};
use pocketprof_elf::Identity;
use pocketprof_profile::Module;
use std::path::PathBuf;

/// `.gnu_debuglink`: the name of a stripped file's debug file, and that file's checksum.
pub struct DebugLink {
    pub name: PathBuf,
    crc: u32,
}

impl DebugLink {
    pub fn of(file: &ElfFile) -> Option<DebugLink> {
        let link = file.section_data(".gnu_debuglink")?;
        let name = c_string(link, 0)?;
        let crc = file.machine().endian.u32(link, (name.len() + 1).next_multiple_of(4))?;
        Some(DebugLink { name: super::host_path(name).file_name()?.into(), crc })
    }

    /// A build ID outlives tools that rewrite a debug file, such as dwz, so it is asked first.
    pub fn check(&self, identity: &Identity, file: &ElfFile) -> Result<(), String> {
        if matches!(identity, Identity::BuildId(_)) && file.headers.build_id.is_some() {
            return check_identity(identity, file);
        }
        let (found, wanted) = (crc32fast::hash(file.bytes()), self.crc);
        if found == wanted {
            return Ok(());
        }
        Err(format!("has checksum {found:08x}, but the debug link asks for {wanted:08x}"))
    }
}

pub fn check_machine(module: &Module, file: &ElfFile) -> Result<(), String> {
    match module.machine.filter(|&ran| ran != file.machine()) {
        Some(ran) => {
            Err(format!("is built for {}, but the file that ran is for {ran}", file.machine()))
        }
        None => Ok(()),
    }
}

pub fn check_identity(identity: &Identity, file: &ElfFile) -> Result<(), String> {
    if identity.matches(&file.bytes(), &file.headers) {
        return Ok(());
    }
    let found = file.headers.build_id.clone().map(Identity::BuildId);
    Err(match (identity, found) {
        (Identity::BuildId(_), Some(found)) => {
            format!("has build ID {found}, but the file that ran has {identity}")
        }
        (Identity::BuildId(_), None) => {
            format!("has no build ID, but the file that ran has {identity}")
        }
        _ if file.has_code() => {
            "has other code than the file that ran, which has no build ID".into()
        }
        _ => "has no code to compare, and the file that ran has no build ID; \
              add the stripped file that links to it"
            .into(),
    })
}

/// All that can be checked when the recording does not identify the file.
pub fn check_layout(module: &Module, file: &ElfFile) -> Result<(), String> {
    let mut ran = module.layout.0.iter().filter(|segment| segment.executable);
    let sizes: Vec<u64> = file.code.iter().map(|code| code.end - code.start).collect();
    if ran.all(|segment| sizes.contains(&segment.size)) {
        return Ok(());
    }
    Err("has code of another size than the file that ran".into())
}
