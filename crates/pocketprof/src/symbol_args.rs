//! The options that say where symbols are, shared by every reading command.

use clap::Args;
use pocketprof_symbols::SymbolOptions;
use std::path::PathBuf;

#[derive(Args)]
#[command(next_help_heading = "Symbols")]
pub struct SymbolArgs {
    /// A copy of the device's file tree (repeatable)
    #[arg(long = "sysroot", value_name = "DIR")]
    sysroots: Vec<PathBuf>,
    /// A file or folder with symbols, searched by build ID, then by name (repeatable)
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,
    /// The program, for formats that do not name it
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

impl SymbolArgs {
    /// The caller turns on `inlines` and `lines` if it shows them.
    pub fn options(&self) -> anyhow::Result<SymbolOptions> {
        for path in self.sysroots.iter().chain(&self.symbols).chain(&self.binary) {
            if let Err(error) = path.metadata() {
                anyhow::bail!("cannot look for symbols in {}: {error}", path.display());
            }
        }
        Ok(SymbolOptions {
            sysroots: self.sysroots.clone(),
            symbols: self.symbols.clone(),
            binary: self.binary.clone(),
            ..SymbolOptions::default()
        })
    }
}
