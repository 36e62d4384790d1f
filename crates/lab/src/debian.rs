//! Debian's packages of any release and architecture, unpacked into the cache.
//!
//! apt does the work and checks the signatures, with state of its own: the system's is not touched
//! and root is not needed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::{Arch, cache};

/// An older index may list files that have left the mirror.
const INDEX_LIFETIME: Duration = Duration::from_secs(6 * 3600);

/// Large, and of no use on a board.
const CLUTTER: [&str; 5] = ["doc", "man", "info", "locale", "lintian"];

#[derive(Clone, Copy, Debug, Hash)]
pub struct Debian {
    suite: &'static str,
    arch: &'static str,
}

impl Debian {
    /// `suite` is a release such as `bookworm`, or an addition such as `bookworm-backports`,
    /// whose packages then win over the release's.
    pub const fn new(suite: &'static str, arch: Arch) -> Self {
        Self { suite, arch: arch.debian }
    }

    /// A folder that holds the files of `packages`. It is shared, so never write to it.
    pub fn unpack(self, packages: &[&str]) -> Result<PathBuf> {
        self.cached("alone", packages, |apt, folder| apt.unpack(packages, folder))
    }

    /// As [`Self::unpack`], with the shared libraries that the packages need.
    pub fn unpack_with_libraries(self, packages: &[&str]) -> Result<PathBuf> {
        self.cached("with libraries", packages, |apt, folder| {
            let closure = apt.closure(packages)?;
            let is_wanted = |name: &&str| name.contains("lib") || packages.contains(name);
            let wanted: Vec<_> = closure.iter().map(String::as_str).filter(is_wanted).collect();
            apt.unpack(&wanted, folder)
        })
    }

    /// A cache entry that `fill` makes from `packages`; `purpose` tells such entries apart.
    pub(crate) fn cached(
        self,
        purpose: &str,
        packages: &[&str],
        fill: impl FnOnce(&Apt, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let name = format!("{}-{}", packages.first().context("no package was named")?, self.arch);
        cache::entry(&name, (self, purpose, packages), |folder| fill(&Apt::open(self)?, folder))
    }
}

/// apt, set up for one suite and architecture, and ours alone until dropped.
pub(crate) struct Apt {
    debian: Debian,
    state: PathBuf,
    _lock: File,
}

impl Apt {
    fn open(debian: Debian) -> Result<Self> {
        let name = format!("apt-{}-{}", debian.suite, debian.arch);
        let apt = Self { debian, _lock: cache::lock(&name)?, state: cache::root()?.join(name) };
        let stamp = apt.state.join("updated");
        let age = fs::metadata(&stamp).and_then(|stamp| stamp.modified()).map(|at| at.elapsed());
        if !matches!(age, Ok(Ok(age)) if age < INDEX_LIFETIME) {
            for folder in ["lists/partial", "archives/partial", "empty"] {
                fs::create_dir_all(apt.state.join(folder))?;
            }
            File::create(apt.state.join("status"))?;
            fs::write(apt.state.join("sources.list"), sources(debian.suite)?)?;
            apt.get().args(["update", "--error-on=any"]).text()?;
            File::create(stamp)?;
        }
        Ok(apt)
    }

    fn get(&self) -> Command {
        let mut apt = Command::new("apt-get");
        for (option, file) in [
            ("Dir::State", ""),
            ("Dir::State::status", "status"),
            ("Dir::Cache", ""),
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "empty"),
            ("Dir::Etc::PreferencesParts", "empty"),
        ] {
            apt.arg(format!("-o{option}={}", self.state.join(file).display()));
        }
        for option in ["APT::Architecture", "APT::Architectures"] {
            apt.arg(format!("-o{option}={}", self.debian.arch));
        }
        // The sandbox user of root's apt cannot reach into root's home.
        apt.args([
            "-oAPT::Sandbox::User=root",
            "-oAcquire::Languages=none",
            "-oAcquire::Retries=3",
        ]);
        apt.arg("-oAcquire::IndexTargets::deb::DEP-11::DefaultEnabled=false");
        apt
    }

    /// `packages` and all that they depend on.
    pub(crate) fn closure(&self, packages: &[&str]) -> Result<Vec<String>> {
        let mut install = self.get();
        install.args(["install", "--simulate", "--no-install-recommends"]).args(packages);
        install.args(["--target-release", self.debian.suite]);
        let plan = install.text()?;
        let names = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        Ok(names.map(String::from).collect())
    }

    pub(crate) fn unpack(&self, packages: &[&str], folder: &Path) -> Result<()> {
        let downloads = tempfile::tempdir_in(&self.state)?;
        let mut download = self.get();
        download.current_dir(&downloads).args(["download", "--target-release", self.debian.suite]);
        download.args(packages).text()?;
        for package in fs::read_dir(&downloads)? {
            Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(folder).text()?;
        }
        let clutter = CLUTTER.map(|name| folder.join("usr/share").join(name));
        clutter.iter().filter(|folder| folder.exists()).try_for_each(fs::remove_dir_all)?;
        Ok(())
    }
}

fn sources(suite: &str) -> Result<String> {
    let mirror = mirror().context(
        "no Debian mirror is known: install python-apt-common, or set POCKETPROF_DEBIAN_MIRROR",
    )?;
    let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
    let release = suite.split_once('-').map(|(release, _)| release);
    let line = |suite| format!("deb [signed-by={keyring}] {mirror} {suite} main\n");
    Ok(release.into_iter().chain([suite]).map(line).collect())
}

/// The user's choice, else this system's own mirror, else (on Ubuntu) Debian's default.
fn mirror() -> Option<String> {
    let configured = || {
        let mut apt = Command::new("apt-get");
        let list = apt.args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]).text();
        Some(list.ok()?.lines().find(|uri| uri.starts_with("http"))?.to_owned())
    };
    let default = || {
        let template = fs::read_to_string("/usr/share/python-apt/templates/Debian.info").ok()?;
        Some(template.lines().find_map(|line| line.strip_prefix("BaseURI: "))?.to_owned())
    };
    std::env::var("POCKETPROF_DEBIAN_MIRROR").ok().or_else(configured).or_else(default)
}
