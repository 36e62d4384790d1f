//! A device's files, put together on the host. It serves as the board's root and as its sysroot.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::process::{Run, write_executable};
use crate::{Arch, cross};

/// A temporary folder. Paths in it are given as the device sees them, such as `/job/program`.
pub struct Tree(TempDir);

impl Tree {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::Builder::new().prefix("pocketprof-tree").tempdir()?))
    }

    /// The folder to give to `--sysroot`.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Where the device's `path` is on the host.
    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.path().join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Clears the way for a new file, which must not be written through an old link.
    fn vacate(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let file = self.join(path);
        fs::create_dir_all(file.parent().expect("it is inside the tree"))?;
        if file.symlink_metadata().is_ok() {
            fs::remove_file(&file)?;
        }
        Ok(file)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.vacate(path)?, content)?)
    }

    /// Writes an executable file, which brings its own `#!` line.
    pub fn write_script(&self, path: &str, script: &str) -> Result<()> {
        write_executable(&self.vacate(path)?, script)
    }

    /// Copies a file to `path`, or merges a folder's content into it. Links inside stay links.
    pub fn copy(&self, source: impl AsRef<Path>, path: impl AsRef<Path>) -> Result<()> {
        let (source, path) = (source.as_ref(), path.as_ref());
        if !source.is_dir() {
            let copied = fs::copy(source, self.vacate(path)?);
            return copied.map(drop).with_context(|| format!("cannot copy {}", source.display()));
        }
        fs::create_dir_all(self.join(path))?;
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            let path = path.join(entry.file_name());
            match fs::read_link(entry.path()) {
                Ok(target) => symlink(target, self.vacate(path)?)?,
                Err(_) => self.copy(entry.path(), path)?,
            }
        }
        Ok(())
    }

    /// Adds packages that [`crate::Debian`] unpacked.
    pub fn add_packages(&self, unpacked: &Path) -> Result<()> {
        self.copy(unpacked, "/")?;
        // Newer releases count on /lib being a link into /usr, and programs name their loader there.
        for folder in ["lib", "lib64"] {
            for entry in fs::read_dir(self.join("usr").join(folder)).into_iter().flatten() {
                let name = entry?.file_name();
                if name.as_encoded_bytes().starts_with(b"ld") {
                    let loader = Path::new(folder).join(name);
                    symlink(Path::new("../usr").join(&loader), self.vacate(loader)?)?;
                }
            }
        }
        Ok(())
    }

    /// Builds the agent from the current source, as `/bin/pocketprof-agent`.
    pub fn add_agent(&self, arch: Arch) -> Result<()> {
        self.copy(cross::agent(arch)?, "/bin/pocketprof-agent")
    }

    /// Compiles a C or C++ file to `path` with Debian's GCC, and adds the toolchain's libraries
    /// that the result needs. Returns its place on the host.
    pub fn compile(
        &self,
        arch: Arch,
        source: &Path,
        flags: &[&str],
        path: &str,
    ) -> Result<PathBuf> {
        let is_c = source.extension().is_some_and(|kind| kind == "c" || kind == "S");
        let compiler = if is_c { "gcc" } else { "g++" };
        let output = self.vacate(path)?;
        arch.tool(compiler).arg("-o").arg(&output).arg(source).args(flags).text()?;
        self.add_libraries(arch, &output)?;
        Ok(output)
    }

    /// Adds the loader and the libraries that `program` needs, as far as the toolchain has them
    /// and the tree does not.
    pub fn add_libraries(&self, arch: Arch, program: &Path) -> Result<()> {
        let multiarch = arch.tool("gcc").arg("-print-multiarch").text()?;
        let mut readelf = arch.tool("readelf");
        let headers = readelf.env("LC_ALL", "C").args(["-l", "-d"]).arg(program).text()?;
        for line in headers.lines().filter_map(|line| line.strip_suffix(']')) {
            let path = if let Some((_, loader)) = line.split_once("program interpreter: ") {
                PathBuf::from(loader)
            } else if let Some((_, library)) = line.split_once("Shared library: [") {
                Path::new("/lib").join(multiarch.trim()).join(library)
            } else {
                continue;
            };
            let name = path.file_name().context("a library with no name")?.display();
            let found = arch.tool("gcc").arg(format!("-print-file-name={name}")).text()?;
            let found = Path::new(found.trim());
            if found.is_absolute() && self.join(&path).symlink_metadata().is_err() {
                self.copy(found, &path)?;
                self.add_libraries(arch, found)?;
            }
        }
        Ok(())
    }
}
