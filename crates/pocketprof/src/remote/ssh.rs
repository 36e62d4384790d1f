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
        Ok(true) => {
            #[cfg(unix)]
            make_blocking(std::io::stderr());
            Ok(Box::new(shell))
        }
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

/// At login, OpenSSH makes the standard error that it shares with us non-blocking, and after `2>&1`
/// that is our standard output too. A full pipe would then look like a closed one, and the command
/// would die of SIGPIPE.
#[cfg(unix)]
fn make_blocking(stream: impl std::os::fd::AsFd) {
    let fd = std::os::fd::AsRawFd::as_raw_fd(&stream.as_fd());
    // SAFETY: no pointers, and the descriptor is open.
    unsafe {
        if let flags @ 0.. = libc::fcntl(fd, libc::F_GETFL) {
            libc::fcntl(fd, libc::F_SETFL, flags & !libc::O_NONBLOCK);
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::io::{self, Write};
    use std::os::unix::net::UnixStream;

    #[test]
    fn a_stream_that_was_made_non_blocking_waits_for_its_reader_again() {
        const BYTES: usize = 16 << 20;
        let (mut reader, mut writer) = UnixStream::pair().unwrap();
        writer.try_clone().unwrap().set_nonblocking(true).unwrap();
        make_blocking(&writer);
        let writing = std::thread::spawn(move || writer.write_all(&vec![0; BYTES]));
        assert_eq!(io::copy(&mut reader, &mut io::sink()).unwrap(), BYTES as u64);
        writing.join().unwrap().unwrap();
    }
}
