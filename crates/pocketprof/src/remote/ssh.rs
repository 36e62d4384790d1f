//! Reaching a shell with the user's ssh, which brings their keys, aliases and jump hosts.

use super::connection::{Closed, Connection};
use super::interrupts;
use super::shell::{PipedShell, Shell};
use anyhow::{Result, anyhow, bail};
use pocketprof_agent::text::{reason, shell_word};
use std::ffi::OsStr;
use std::process::Command;

/// ssh's status for its own failures.
const SSH_FAILED: i32 = 255;

pub fn open(destination: &OsStr) -> Result<Box<dyn Shell>> {
    let mut shell = PipedShell::new(|command| {
        let mut ssh = Command::new("ssh");
        // Its prompts go to the terminal, and its complaints straight to the user.
        ssh.args(["-T", "--"]).arg(destination).arg(command);
        interrupts::deafen(&mut ssh);
        Connection::spawn(&mut ssh).map_err(|error| {
            anyhow!(
                "cannot run ssh: {}; install OpenSSH's client, or add it to PATH",
                reason(&error)
            )
        })
    })?;
    let name = shell_word(&destination.to_string_lossy());
    match shell.is_binary_safe() {
        Ok(true) => Ok(Box::new(shell)),
        Ok(false) => bail!("ssh gives {name} a terminal, which alters data; remove the forced -t"),
        Err(error) if !error.is::<Closed>() => Err(error),
        Err(_) if shell.connection.exit_code() == Some(SSH_FAILED) => {
            bail!("ssh cannot connect or log in to {name}; check that `ssh {name}` works")
        }
        Err(_) => bail!(
            "{name} did not start a shell{}; check that `ssh {name} sh -c :` works",
            shell.connection.last_words()
        ),
    }
}
