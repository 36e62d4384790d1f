//! Kernels, taken out of Debian's packages.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::debian::Apt;
use crate::{Arch, Debian};

#[derive(Clone, Copy, Debug)]
pub(super) enum Kernel {
    /// What `linux-image-FLAVOUR` installs.
    Flavour(&'static str),
    /// Linux 5.10 for MIPS. Bullseye has no such port any more, but still has its installer.
    BullseyeMalta,
}

/// The image's name in the folder that [`Kernel::fetch`] returns.
pub(super) const IMAGE: &str = "image";

/// What boards need of a kernel package besides the image: the rest is hundreds of megabytes.
const KEPT: [&str; 7] = [
    "bcm2835-rpi-zero.dtb",
    "virtio.ko",
    "virtio_ring.ko",
    "virtio_mmio.ko",
    "failover.ko",
    "net_failover.ko",
    "virtio_net.ko",
];

impl Kernel {
    pub(super) fn fetch(self, debian: Debian) -> Result<PathBuf> {
        let purpose = KEPT.join(" ");
        match self {
            Self::Flavour(flavour) => {
                let alias = format!("linux-image-{flavour}");
                debian.cached(&purpose, &[&alias], |apt, folder| {
                    let closure = apt.closure(&[&alias])?;
                    let package =
                        closure.iter().find(|p| p.starts_with("linux-image-") && **p != alias);
                    extract(apt, package.context("it names no kernel")?, "/boot/vmlinu", folder)
                })
            }
            Self::BullseyeMalta => {
                let package = "debian-installer-11-netboot-mipsel";
                Debian::new("bullseye", Arch::ARMV7).cached(&purpose, &[package], |apt, folder| {
                    extract(apt, package, "/malta/vmlinu", folder)
                })
            }
        }
    }
}

fn extract(apt: &Apt, package: &str, image_pattern: &str, folder: &Path) -> Result<()> {
    let unpacked = tempfile::tempdir_in(folder)?;
    apt.unpack(&[package], unpacked.path())?;
    let files = super::initramfs::walk(unpacked.path())?;
    for file in &files {
        if let Some(name) = KEPT.iter().find(|name| file.ends_with(name)) {
            fs::copy(file, folder.join(name))?;
        }
    }
    let image = files.iter().find(|file| file.to_string_lossy().contains(image_pattern));
    fs::copy(image.with_context(|| format!("{package} holds no kernel"))?, folder.join(IMAGE))?;
    Ok(())
}
