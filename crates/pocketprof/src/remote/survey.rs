//! What the device is, from one round trip of commands of which any may be missing.

use super::shell::Shell;
use anyhow::{Context, Result};
use pocketprof_elf::{Arch, Endian, Machine};

pub const OWN_STATUS: &str = "cat /proc/self/status";

pub struct Survey {
    pub cpu: Cpu,
    pub uid: u32,
    /// `ls -ld` of a folder that is ours, to show how this `ls` names us.
    pub own_listing: String,
    pub mounts: String,
    pub temporary_folder: String,
    pub home: String,
}

#[derive(Default)]
pub struct Cpu {
    /// As `uname -m` gives it; or empty.
    name: String,
    info: String,
    /// What the shell was built for. Only this tells MIPS's byte order.
    pub userland: Option<Machine>,
}

impl Survey {
    pub fn take(shell: &mut dyn Shell) -> Result<Survey> {
        let [name, info, header, status, own_listing, mounts, temporary_folder, home] =
            shell.run([
                // `linux32` makes `uname` lie. The file, where it exists, does not.
                "exec 2>/dev/null;cat /proc/sys/kernel/arch||uname -m",
                "cat /proc/cpuinfo",
                "exec 2>/dev/null;s=/proc/$$/exe;dd if=$s bs=20 count=1||head -c 20 $s",
                OWN_STATUS,
                "ls -ld /proc/$$",
                "cat /proc/mounts",
                "echo \"$TMPDIR\"",
                "echo \"$HOME\"",
            ])?;
        Ok(Survey {
            cpu: Cpu { name: name.text(), info: info.text(), userland: machine_of(&header.output) },
            uid: user_id(&status.text())
                .context("the device has no /proc; run `mount -t proc proc /proc` there")?,
            own_listing: own_listing.text(),
            mounts: mounts.text(),
            temporary_folder: temporary_folder.text(),
            home: home.text(),
        })
    }
}

/// The effective one, in the text of `/proc/PID/status`.
pub fn user_id(status: &str) -> Option<u32> {
    let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"))?;
    ids.split_whitespace().nth(1)?.parse().ok()
}

/// From the first twenty bytes of an ELF file.
pub fn machine_of(header: &[u8]) -> Option<Machine> {
    let [0x7f, b'E', b'L', b'F', class, order, ..] = *header else { return None };
    let endian = if order == 2 { Endian::Big } else { Endian::Little };
    Some(Machine { arch: Arch::from_elf(endian.u16(header, 18)?), is_64_bit: class == 2, endian })
}

impl Cpu {
    /// The agents that run here, best first. Only a 64-bit one can read 64-bit programs, so it is
    /// preferred whenever the kernel has 64 bits, whatever the userland.
    pub fn agents(&self) -> &'static [&'static str] {
        let userland = self.userland.map(|machine| machine.to_string()).unwrap_or_default();
        let name = self.name.as_str();
        let is = |prefix| name.starts_with(prefix) || userland.starts_with(prefix);
        // "CPU architecture: 7" does not mean ARMv7: an ARM1176 says that too.
        let says = |words: &str| name.is_empty() && self.info.contains(words);
        if userland == "armeb" || is("aarch64_be") || is("armv4") || says("(v4l)") {
            &[]
        } else if is("aarch64") || is("armv8") || says("AArch64") || says("architecture: 8") {
            &["aarch64", "armv7", "armv5"]
        } else if is("armv7") || says("(v7l)") {
            &["armv7", "armv5"]
        } else if is("arm") {
            &["armv5"]
        } else if is("x86_64") {
            &["x86_64", "i686"]
        } else if is("i686") || is("i586") {
            &["i686"]
        } else if is("riscv64") {
            &["riscv64"]
        } else {
            match self.userland {
                Some(Machine { arch: Arch::Mips, endian: Endian::Big, .. }) => &["mips"],
                Some(Machine { arch: Arch::Mips, .. }) => &["mipsel"],
                _ => &[],
            }
        }
    }

    /// For messages.
    pub fn describe(&self) -> String {
        let known = self.agents().first().map(|&name| name.to_owned());
        let other = Some(self.name.clone()).filter(|name| !name.is_empty());
        let userland = self.userland.map(|machine| machine.to_string());
        known.or(other).or(userland).unwrap_or("of an unknown kind".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(name: &str, info: &str, elf: Option<(u16, u8, u8)>) -> Option<&'static str> {
        let userland = elf.and_then(|(machine, class, order)| {
            let number = if order == 2 { machine.to_be_bytes() } else { machine.to_le_bytes() };
            machine_of(&[&b"\x7fELF"[..], &[class, order], &[0; 12], &number].concat())
        });
        Cpu { name: name.into(), info: info.into(), userland }.agents().first().copied()
    }

    #[test]
    fn arm_generations_are_told_apart_with_and_without_uname() {
        let arm = Some((40, 1, 1));
        let arm1176 = "Processor : ARMv6-compatible processor rev 7 (v6l)\nCPU architecture: 7";
        assert_eq!(best("", arm1176, arm), Some("armv5"));
        assert_eq!(best("", "Processor : ARMv7 Processor rev 2 (v7l)", arm), Some("armv7"));
        assert_eq!(best("armv5tejl", "", arm), Some("armv5"));
        assert_eq!(best("armv7l", "", None), Some("armv7"));
        assert_eq!(best("armv4tl", "", arm), None);
        assert_eq!(best("armv7b", "", Some((40, 1, 2))), None);
    }

    #[test]
    fn a_64_bit_kernel_gets_the_64_bit_agent() {
        assert_eq!(best("armv8l", "", Some((40, 1, 1))), Some("aarch64"));
        assert_eq!(best("", "CPU architecture: 8", Some((40, 1, 1))), Some("aarch64"));
        assert_eq!(best("x86_64", "", Some((3, 1, 1))), Some("x86_64"));
        assert_eq!(best("", "", Some((3, 1, 1))), Some("i686"));
    }

    #[test]
    fn mips_takes_its_byte_order_from_the_shell() {
        assert_eq!(best("mips", "", Some((8, 1, 1))), Some("mipsel"));
        assert_eq!(best("mips64", "", Some((8, 2, 2))), Some("mips"));
        assert_eq!(best("mips", "", None), None);
    }
}
