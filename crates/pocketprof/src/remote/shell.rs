//! A shell on the device, for the few commands that come before the agent.
//!
//! They keep to what Android 2.3 has: no `test`, `printf`, `uname` or `mkdir -p`. Each one's output
//! is marked off, so a login may print what it likes.

use super::connection::{Closed, Connection};
use super::install::Place;
use super::rights::Rights;
use anyhow::{Context, Result, anyhow};
use pocketprof_agent::link::GREETING;
use pocketprof_agent::text::shell_word;
use std::time::Duration;

/// For a reply. An upload has none until it ends, and `su` may be asking on the phone's screen.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub trait Shell {
    /// Runs each script in a subshell, all in one round trip.
    fn run_all(&mut self, scripts: &[&str]) -> Result<Vec<Reply>>;

    fn upload(&mut self, content: &[u8], path: &str) -> Result<Reply>;

    fn download(&mut self, path: &str) -> Result<Reply>;

    /// Starts `serve`, and returns once it has greeted us.
    fn serve(self: Box<Self>, place: &Place, rights: Rights) -> Result<Connection>;
}

impl dyn Shell + '_ {
    pub fn run<const N: usize>(&mut self, scripts: [&str; N]) -> Result<[Reply; N]> {
        self.run_all(&scripts)?.try_into().map_err(|_| anyhow!("the device's shell lost a reply"))
    }
}

pub struct Reply {
    pub succeeded: bool,
    /// Standard output and standard error together.
    pub output: Vec<u8>,
}

impl Reply {
    /// The output if it succeeded, else nothing.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(if self.succeeded { self.output.trim_ascii() } else { &[] }).into()
    }

    /// The last line of a failure's message, without the names before its colons.
    pub fn cause(&self) -> String {
        let text = String::from_utf8_lossy(self.output.trim_ascii());
        let cause = text.rsplit(['\n', ':']).next().unwrap_or_default().trim();
        if cause.is_empty() { "it failed".into() } else { format!("{:.200}", cause.to_lowercase()) }
    }
}

/// Hexadecimal digits that nobody can guess.
pub fn random_word(digits: usize) -> Result<String> {
    let mut bytes = vec![0; digits / 2];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("no random numbers: {error}"))?;
    Ok(hex(&bytes))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A word that sets replies apart from all else.
pub struct Mark(pub String);

impl Mark {
    pub fn new() -> Result<Mark> {
        random_word(12).map(Mark)
    }

    /// One line that runs `scripts`. None of them can read what we send next.
    pub fn around(&self, scripts: &[&str]) -> String {
        scripts.iter().map(|script| self.enclose(&format!("({script})</dev/null"))).collect()
    }

    fn enclose(&self, command: &str) -> String {
        format!("echo {0}a;{command} 2>&1;echo {0}z$?;", self.0)
    }

    pub fn replies(&self, connection: &mut Connection, count: usize) -> Result<Vec<Reply>> {
        let mut until = |marker: &str| connection.until(marker.as_bytes(), PATIENCE);
        let reply = |_| {
            until(&format!("{}a", self.0))?;
            until("\n")?;
            let output = until(&format!("{}z", self.0))?;
            Ok(Reply { output, succeeded: until("\n")?.trim_ascii() == b"0" })
        };
        (0..count).map(reply).collect()
    }
}

/// One connection that carries everything, so a password is asked for once.
pub struct PipedShell {
    pub connection: Connection,
    mark: Mark,
}

impl PipedShell {
    /// `connect` runs its argument on the device. That is a loop which obeys marked lines only, so
    /// the rest of a failed upload is never taken for commands. Any login shell, csh and fish too,
    /// passes its quotes on unchanged.
    pub fn new(connect: impl FnOnce(&str) -> Result<Connection>) -> Result<PipedShell> {
        let mark = Mark::new()?;
        let word = &mark.0;
        let command = format!(
            r#"sh -c 'echo {word}; while read -r k l; do case $k in {word}) eval "$l";; esac; done'"#
        );
        Ok(PipedShell { connection: connect(&command)?, mark })
    }

    /// Waits for the login, and says whether bytes pass unchanged: a terminal adds returns.
    pub fn is_binary_safe(&mut self) -> Result<bool> {
        // The user may be looking for a password.
        self.connection.until(self.mark.0.as_bytes(), Duration::MAX)?;
        Ok(self.connection.until(b"\n", PATIENCE)?.is_empty())
    }

    fn send(&self, line: &str) {
        self.connection.sender.send(format!("\n{} {line}\n", self.mark.0).into());
    }
}

impl Shell for PipedShell {
    fn run_all(&mut self, scripts: &[&str]) -> Result<Vec<Reply>> {
        self.send(&self.mark.around(scripts));
        self.mark.replies(&mut self.connection, scripts.len())
    }

    fn upload(&mut self, content: &[u8], path: &str) -> Result<Reply> {
        // Larger blocks would let `dd` count a short read as a whole one.
        let (size, path) = (content.len(), shell_word(path));
        self.send(&self.mark.enclose(&format!(
            "(if head -c 1 /dev/null 2>/dev/null; then head -c {size} >{path}; \
             else dd bs=1 count={size} >{path}; fi)"
        )));
        // `read` takes one byte at a time, so it leaves this for the command.
        self.connection.sender.send(content.into());
        self.mark.replies(&mut self.connection, 1)?.pop().context("no reply")
    }

    fn download(&mut self, path: &str) -> Result<Reply> {
        self.run_all(&[&format!("cat {}", shell_word(path))])?.pop().context("no reply")
    }

    fn serve(mut self: Box<Self>, place: &Place, rights: Rights) -> Result<Connection> {
        self.send(&format!("exec {}", rights.run(&format!("{} serve", shell_word(&place.agent)))));
        wait_for_agent(&mut self.connection, GREETING)?;
        Ok(self.connection)
    }
}

pub fn wait_for_agent(connection: &mut Connection, marker: &[u8]) -> Result<()> {
    match connection.until(marker, PATIENCE) {
        Err(error) if error.is::<Closed>() => {
            Err(anyhow!("the agent did not start on the device{}", connection.last_words()))
        }
        result => result.map(drop),
    }
}
