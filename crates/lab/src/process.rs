//! Running other programs, with errors that name them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};

pub trait Run {
    /// Runs to the end with its output shown, and fails unless it succeeds.
    fn run(&mut self) -> Result<()>;

    /// Runs to the end and returns its standard output. A failure carries all that it printed.
    fn text(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed: {status}", command_line(self));
        Ok(())
    }

    fn text(&mut self) -> Result<String> {
        let output = self.output().with_context(|| cannot_start(self))?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        let status = output.status;
        ensure!(status.success(), "`{}` failed: {status}\n{stdout}{stderr}", command_line(self));
        Ok(stdout.into_owned())
    }
}

fn command_line(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

/// Where `program` is on the search path.
pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// `path` as one word of a shell command.
pub(crate) fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}

pub(crate) fn write_executable(path: &Path, script: &str) -> Result<()> {
    fs::write(path, script)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}

pub fn is_root() -> bool {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// A process that ends when this is dropped, and on Linux also when we are killed.
pub struct Background {
    pub child: Child,
    _parent_thread: mpsc::Sender<()>,
}

impl Background {
    pub fn spawn(mut command: Command) -> Result<Self> {
        #[cfg(target_os = "linux")]
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut command, || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                Ok(())
            });
        }
        // That signal comes when the parent *thread* ends, so give the child a thread of its own.
        let (send_child, child) = mpsc::channel();
        let (parent_thread, dropped) = mpsc::channel::<()>();
        std::thread::spawn(move || {
            let _ = send_child.send(command.spawn().with_context(|| cannot_start(&command)));
            drop(command);
            let _ = dropped.recv();
        });
        Ok(Self { child: child.recv()??, _parent_thread: parent_thread })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
