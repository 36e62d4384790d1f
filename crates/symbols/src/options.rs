//! Where to look for symbols, and how much to read from them.

use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct SymbolOptions {
    /// Copies of the device's tree.
    pub sysroots: Vec<PathBuf>,
    /// Files, and folders that are searched to any depth.
    pub symbols: Vec<PathBuf>,
    /// The program, for formats that do not name it.
    pub binary: Option<PathBuf>,
    /// The kernel with its debug information.
    pub vmlinux: Option<PathBuf>,
    /// The URLs of debuginfod servers. With none, nothing touches the network.
    pub debuginfod: Vec<String>,
    /// The cache's folder, instead of the user's default one.
    pub cache: Option<PathBuf>,
    /// Whether inlined calls get frames of their own.
    pub inlines: bool,
    /// Whether frames get source files and lines.
    pub lines: bool,
    /// Whether C++ names keep their parameter lists, which tells overloads apart.
    pub signatures: bool,
}
