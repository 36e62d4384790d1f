//! Downloads and slow builds, kept outside the checkout and shared by all checkouts.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The folder of the whole cache. Deleting it is safe while nothing runs.
pub fn root() -> Result<PathBuf> {
    let user_cache = match env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()) {
        Some(folder) => PathBuf::from(folder),
        None => env::home_dir().context("no home folder; set XDG_CACHE_HOME")?.join(".cache"),
    };
    Ok(user_cache.join("pocketprof-dev"))
}

/// Waits until no other thread or process holds the lock `name`, and holds it until dropped.
pub(crate) fn lock(name: &str) -> Result<File> {
    let folder = root()?.join("locks");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let file = File::create(folder.join(name))?;
    file.lock()?;
    Ok(file)
}

/// The folder that `fill` made for this `name` and `recipe`, calling it only if there is none.
///
/// `recipe` is everything that decides the content. An attempt that failed or was killed is
/// never mistaken for a finished one.
pub fn entry(
    name: &str,
    recipe: impl Hash,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    recipe.hash(&mut hasher);
    let name = format!("{name}-{:08x}", hasher.finish() as u32);
    let folder = root()?.join(&name);
    let _lock = lock(&name)?;
    if !folder.exists() {
        let partial = root()?.join(format!("{name}.partial"));
        if partial.exists() {
            fs::remove_dir_all(&partial)?;
        }
        fs::create_dir(&partial)?;
        fill(&partial).with_context(|| format!("cannot prepare {}", folder.display()))?;
        fs::rename(&partial, &folder)?;
    }
    Ok(folder)
}
