//! A file as the analysis of machine code must cope with it.

use std::path::Path;

use anyhow::{Context, Result};
use pocketprof_elf::Headers;

/// Which unwind tables the unwinder may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tables {
    None,
    /// Those that are loaded: `.eh_frame` and `.ARM.exidx`.
    Loaded,
}

/// Only the loaded bytes, with no section headers.
pub struct Stripped {
    pub bytes: Vec<u8>,
    pub headers: Headers,
}

impl Stripped {
    pub fn read(path: &Path, tables: Tables) -> Result<Stripped> {
        let context = || format!("cannot read {} as ELF", path.display());
        Stripped::new(&std::fs::read(path).with_context(context)?, tables).with_context(context)
    }

    pub fn new(elf: &[u8], tables: Tables) -> Option<Stripped> {
        let segments = Headers::parse(&elf)?.layout.0;
        let end = segments.iter().map(|segment| segment.offset.0 + segment.size).max()?;
        let bytes = elf.get(..end as usize)?.to_vec();
        let mut headers = Headers::parse(&bytes)?;
        (headers.text, headers.eh_frame, headers.debug_frame) = (None, None, None);
        if tables == Tables::None {
            (headers.eh_frame_hdr, headers.arm_exidx) = (None, None);
        }
        Some(Stripped { bytes, headers })
    }
}
