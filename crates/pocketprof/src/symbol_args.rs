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
    /// The kernel that ran, with debug information: gives kernel lines and inlined calls
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// A debuginfod server to ask for what the host lacks (repeatable)
    #[arg(long, value_name = "URL", value_parser = server_url)]
    debuginfod: Vec<String>,
    /// Show C++ parameter lists, which gives each overload its own row
    #[arg(long)]
    signatures: bool,
}

fn server_url(text: &str) -> Result<String, &'static str> {
    let is_url = text.starts_with("http://") || text.starts_with("https://");
    is_url.then(|| text.to_owned()).ok_or("it must start with http:// or https://")
}

impl SymbolArgs {
    /// The caller turns on `inlines` and `lines` if it shows them.
    pub fn options(&self) -> anyhow::Result<SymbolOptions> {
        let files = || self.binary.iter().chain(&self.vmlinux);
        for path in self.sysroots.iter().chain(&self.symbols).chain(files()) {
            if let Err(error) = path.metadata() {
                anyhow::bail!("cannot look for symbols in {}: {error}", path.display());
            }
        }
        if let Some(path) = self.sysroots.iter().find(|path| !path.is_dir()) {
            anyhow::bail!(
                "--sysroot takes a folder, and {} is not one; unpack an image first, \
                 or give a single file to --symbols",
                path.display()
            );
        }
        if let Some(path) = files().find(|path| path.is_dir()) {
            anyhow::bail!("{} is a folder; give it to --symbols instead", path.display());
        }
        Ok(SymbolOptions {
            sysroots: self.sysroots.clone(),
            symbols: self.symbols.clone(),
            binary: self.binary.clone(),
            vmlinux: self.vmlinux.clone(),
            debuginfod: self.debuginfod.clone(),
            signatures: self.signatures,
            ..SymbolOptions::default()
        })
    }
}
