//! What tests and `cargo xtask` need beyond cargo: cross builds, Debian packages of any
//! architecture, and emulated boards. `docs/development.md` shows how to use them.

mod arch;
mod board;
pub mod cache;
pub mod cross;
mod debian;
mod netboard;
pub mod process;
mod tree;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use arch::Arch;
pub use board::{Board, Job, Outcome};
pub use debian::Debian;
pub use netboard::NetBoard;
pub use tree::Tree;

/// The root of the source tree.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/")
}

/// Where cargo puts what it builds.
pub fn target_dir() -> PathBuf {
    checkout().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The cargo that started this program, set to work on the source tree.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(checkout()).env("CARGO_TARGET_DIR", target_dir());
    // These describe the calling package. Build scripts that watch them would run again.
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|n| n.starts_with("CARGO_PKG_") || n.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    cargo
}
