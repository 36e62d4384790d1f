//! The tools of a cross build, installed on first use.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{Run, find, quoted, write_executable};
use crate::{Arch, cache, checkout};

/// Pinned, since zig's C library, with its `malloc` and `memcpy`, is part of every agent.
const ZIG_VERSION: &str = "0.17.1";

pub(super) fn rustc(args: &[&str]) -> Result<String> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    Ok(Command::new(rustc).args(args).current_dir(checkout()).text()?.trim().to_owned())
}

/// The `library` folder of this very compiler's source.
pub(super) fn rust_source() -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let _lock = cache::lock("rust-src")?;
    let installed = PathBuf::from(rustc(&["--print", "sysroot"])?).join(LIBRARY);
    if installed.exists() {
        return Ok(installed);
    }
    if let Some(folder) = env::var_os("RUST_SRC_PATH") {
        return Ok(folder.into());
    }
    let rustup = Command::new("rustup").args(["component", "add", "rust-src"]).text();
    if rustup.is_ok() && installed.exists() {
        return Ok(installed);
    }
    let banner = rustc(&["--version"])?;
    let version = banner.split(' ').nth(1).context("rustc gave no version")?;
    let conda = cache::entry("rust-src", version, |folder| {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix"]);
        create.arg(folder.join("env")).arg(format!("rust-src=={version}")).text().map(drop)
    });
    let conda = conda.with_context(|| {
        format!(
            "cross builds need the source of Rust {version}'s library, and neither rustup nor \
             micromamba could install it. Install your system's rust-src package, or set \
             RUST_SRC_PATH to the `library` folder of that Rust's source"
        )
    })?;
    Ok(conda.join("env").join(LIBRARY))
}

fn zig() -> Result<PathBuf> {
    let is_pinned = |zig: &PathBuf| {
        Command::new(zig).arg("version").text().is_ok_and(|version| version.trim() == ZIG_VERSION)
    };
    if let Some(zig) = find("zig").filter(is_pinned) {
        return Ok(zig);
    }
    let folder = cache::entry("zig", ZIG_VERSION, |folder| {
        eprintln!("Installing zig {ZIG_VERSION} into the cache, once");
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--no-deps", "--no-compile", "--only-binary=:all:"]);
        pip.arg(format!("ziglang=={ZIG_VERSION}")).arg("--target").arg(folder).text().map(drop)
    });
    let remedy = || format!("cross builds need python3 with pip, or zig {ZIG_VERSION} on the PATH");
    Ok(folder.with_context(remedy)?.join("ziglang/zig"))
}

/// A script that stands in for the C compiler as which rustc calls a linker.
pub(super) fn linker(arch: Arch) -> Result<PathBuf> {
    // Zig builds its C library at the link's optimisation level: at -Os, `memcpy` moves single
    // bytes. It refuses the options dropped here, which only repeat what the target implies.
    let script = format!(
        r#"#!/bin/sh
for arg; do
    shift
    case $arg in
        -Wl,-melf_i386 | -Wl,--fix-cortex-a53-843419) ;;
        *) set -- "$@" "$arg" ;;
    esac
done
export ZIG_GLOBAL_CACHE_DIR={cache} ZIG_LOCAL_CACHE_DIR={cache}
exec {zig} cc {options} -O2 "$@"
"#,
        cache = quoted(&cache::root()?.join("zig-cache")),
        zig = quoted(&zig()?),
        options = arch.zig_options,
    );
    let write = |folder: &Path| write_executable(&folder.join("cc"), &script);
    Ok(cache::entry(&format!("linker-{arch}"), &script, write)?.join("cc"))
}
