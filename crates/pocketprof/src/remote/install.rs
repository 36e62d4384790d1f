//! Puts the agent in a private folder of the device, unless it is there already.
//!
//! Its name holds its hash, and it gets that name only once it has arrived whole. So hosts of
//! different versions, or two at once, never disturb each other.

use super::agents::Agent;
use super::shell::{Shell, hex, random_word};
use super::survey::Survey;
use anyhow::{Result, bail};
use md5::{Digest, Md5};
use pocketprof_agent::text::{self, shell_word};

const USUAL_FOLDERS: [&str; 7] =
    ["/tmp", "/dev/shm", "/run", "/var/run", "/data/local/tmp", "/var/tmp", "/data/local"];
const IN_RAM: [&str; 4] = ["tmpfs", "ramfs", "rootfs", "devtmpfs"];

pub struct Place {
    folder: String,
    pub agent: String,
}

impl Place {
    /// A new name in the private folder.
    pub fn scratch_file(&self) -> Result<String> {
        Ok(format!("{}/new-{}", self.folder, random_word(12)?))
    }
}

/// Why a folder will not do. The next one may.
type Refusal = String;

pub fn install(
    shell: &mut dyn Shell,
    device: &Survey,
    agent: &Agent,
    chosen: Option<&str>,
    quiet: bool,
) -> Result<Place> {
    // More devices have MD5 than any other hash, and in a private folder only accidents matter.
    let digest = hex(&Md5::digest(&agent.content));
    let mut installer = Installer { shell, device, agent, digest, quiet };
    let mut refusals = Vec::new();
    for parent in chosen.map_or_else(|| candidates(device), |folder| vec![folder]) {
        let folder = format!("{}/pocketprof-{}", parent.trim_end_matches('/'), device.uid);
        let agent = format!("{folder}/pocketprof-agent-{:.16}", installer.digest);
        let place = Place { folder, agent };
        match installer.try_in(parent, &place)? {
            Ok(()) => return Ok(place),
            Err(why) if why.contains("no such file") && chosen.is_none() => {}
            Err(why) => refusals.push(format!("{parent}: {why}")),
        }
    }
    bail!(
        "no folder on the device can hold and run the agent ({}); mount a tmpfs there, or name a \
         folder with --agent-dir",
        refusals.join("; ")
    )
}

/// Those in RAM come first, to spare the flash.
fn candidates(device: &Survey) -> Vec<&str> {
    let own = [device.temporary_folder.as_str(), &device.home];
    let is_usable = |folder: &&str| folder.starts_with('/') && !folder.contains(char::is_control);
    let mut folders = USUAL_FOLDERS.to_vec();
    // On a read-only root, /dev may be all that can be written.
    for folder in own.into_iter().filter(is_usable).chain(["/dev"]) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders.sort_by_key(|folder| !IN_RAM.contains(&file_system(&device.mounts, folder)));
    folders
}

fn file_system<'a>(mounts: &'a str, folder: &str) -> &'a str {
    let holding = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (point, kind) = (fields.next()?.trim_end_matches('/'), fields.next()?);
        let rest = folder.strip_prefix(point)?;
        (rest.is_empty() || rest.starts_with('/')).then_some((point.len(), kind))
    });
    // Of equals this takes the last, which is mounted over the others.
    holding.max_by_key(|mount| mount.0).map_or("", |mount| mount.1)
}

struct Installer<'a> {
    shell: &'a mut dyn Shell,
    device: &'a Survey,
    agent: &'a Agent,
    digest: String,
    quiet: bool,
}

impl Installer<'_> {
    fn try_in(&mut self, parent: &str, place: &Place) -> Result<Result<(), Refusal>> {
        let (folder, agent) = (shell_word(&place.folder), shell_word(&place.agent));
        let [made, above, listing] = self.shell.run([
            &format!("umask 077;mkdir {folder}"),
            &format!("ls -ld {}/.", shell_word(parent)),
            &format!("ls -ld {folder}"),
        ])?;
        if !listing.succeeded {
            return Ok(Err(made.cause()));
        }
        let mut outcome = check_private(&above.text(), &listing.text(), &self.device.own_listing);
        if outcome.is_ok() {
            let is_there = self.holds_agent(&place.agent)?;
            let start = format!("{agent} --version");
            if is_there && self.shell.run([&start])?[0].succeeded {
                return Ok(Ok(()));
            }
            outcome = self.fill(place, is_there)?;
            if outcome.is_ok() {
                let [started] = self.shell.run([&start])?;
                if !started.text().starts_with("pocketprof-agent") {
                    self.shell.run([&format!("rm {agent}")])?;
                    let cause = if started.succeeded {
                        "it is another program".into()
                    } else {
                        started.cause()
                    };
                    bail!(
                        "{} does not run on the device ({cause}); it must be a static agent for {}",
                        self.agent.path.display(),
                        self.device.cpu.describe()
                    );
                }
            }
        }
        if outcome.is_err() && made.succeeded {
            self.shell.run([&format!("rmdir {folder}")])?;
        }
        Ok(outcome)
    }

    /// Proves that the folder's files can run, and uploads the agent if need be.
    fn fill(&mut self, place: &Place, is_there: bool) -> Result<Result<(), Refusal>> {
        let scratch_file = place.scratch_file()?;
        let (scratch, folder) = (shell_word(&scratch_file), shell_word(&place.folder));
        let [written, ran, _, _] = self.shell.run([
            &format!("echo exit >{scratch}"),
            &format!("chmod 700 {scratch}&&{scratch}"),
            &format!("rm {scratch}"),
            // Other versions, and uploads that were cut, would otherwise pile up in RAM.
            &format!(
                "find {folder} -type f -mmin +60 ! -name '*{:.16}' -exec rm {{}} ';'",
                self.digest
            ),
        ])?;
        if !written.succeeded {
            return Ok(Err(written.cause()));
        } else if !ran.succeeded {
            return Ok(Err("programs cannot run there (noexec)".into()));
        } else if is_there {
            return Ok(Ok(()));
        }

        if !self.quiet {
            let size = text::bytes(self.agent.content.len() as u64);
            text::say(&format!("sending the agent ({size}) to {}", place.folder));
        }
        let sent = self.shell.upload(&self.agent.content, &scratch_file)?;
        let refusal = if !sent.succeeded {
            sent.cause()
        } else if !self.holds_agent(&scratch_file)? {
            "the agent did not arrive whole; is there room?".into()
        } else {
            let name = format!("chmod 700 {scratch}&&mv {scratch} {}", shell_word(&place.agent));
            match self.shell.run([&name])? {
                [named] if named.succeeded => return Ok(Ok(())),
                [named] => named.cause(),
            }
        };
        self.shell.run([&format!("rm {scratch}")])?;
        Ok(Err(refusal))
    }

    fn holds_agent(&mut self, path: &str) -> Result<bool> {
        let [sum] = self.shell.run([&format!("md5sum {}", shell_word(path))])?;
        if sum.succeeded {
            return Ok(sum.text().contains(&self.digest));
        }
        // The device has no such tool, or no such file.
        Ok(self.shell.download(path)?.output == self.agent.content)
    }
}

/// Takes lines of `ls -ld`: for the parent, for the folder, and for one known to be ours.
fn check_private(parent: &str, folder: &str, own: &str) -> Result<(), Refusal> {
    // Android's old `ls` has no column for the count of links.
    let is_count = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let column = if own.split_whitespace().nth(1).is_some_and(is_count) { 2 } else { 1 };
    let owner = |line| str::split_whitespace(line).nth(column);
    if !matches!(folder.get(..10), Some("drwx------" | "drwx--S---")) {
        Err("our folder there is a link, or open to others".into())
    } else if owner(folder).is_none() || owner(folder) != owner(own) {
        Err("our folder there belongs to another user".into())
    } else if matches!(parent.get(8..10), Some("wx" | "w-")) {
        Err("any user could replace our folder there".into())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_and_latest_mount_counts() {
        let mounts = "rootfs / rootfs rw\n/dev/root / squashfs ro\ntmpfs /tmp tmpfs rw\n";
        assert_eq!(file_system(mounts, "/tmp/x"), "tmpfs");
        assert_eq!(file_system(mounts, "/tmpx"), "squashfs");
    }

    #[test]
    fn privacy_is_read_from_both_kinds_of_ls() {
        for links in ["2 ", ""] {
            let line = |mode, owner| format!("{mode} {links}{owner} root 2010-01-01 00:00 name");
            let check = |parent, mode, owner| {
                check_private(
                    &line(parent, "root"),
                    &line(mode, owner),
                    &line("dr-xr-xr-x", "shell"),
                )
            };
            assert_eq!(check("drwxrwxrwt", "drwx------.", "shell"), Ok(()));
            assert!(check("drwxrwxrwt", "drwx------", "app_1").is_err());
            assert!(check("drwxrwxrwt", "drwxr-x---", "shell").is_err());
            assert!(check("drwxrwxrwt", "lrwxrwxrwx", "shell").is_err());
            assert!(check("drwxrwxrwx", "drwx------", "shell").is_err());
        }
    }
}
