//! Bytes to and from the device. Threads do the blocking, so that a stalled link never holds up
//! Ctrl-C or a time limit.

use super::interrupts;
use anyhow::{Result, bail};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// How often a wait looks for Ctrl-C.
pub const GLANCE: Duration = Duration::from_millis(20);
/// How long ssh or adb gets to end by itself, and then again after being asked to.
const GRACE: Duration = Duration::from_secs(1);
/// More than this before a marker is no login banner or reply.
const MAX_UNMARKED_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub struct Closed;

impl std::fmt::Display for Closed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the link to the device closed")
    }
}

impl std::error::Error for Closed {}

/// Sends from any thread. A failure shows on the receiving side.
#[derive(Clone)]
pub struct Sender(mpsc::Sender<Option<Vec<u8>>>);

impl Sender {
    /// False once nothing can be sent any more.
    pub fn send(&self, bytes: Vec<u8>) -> bool {
        self.0.send(Some(bytes)).is_ok()
    }
}

pub struct Connection {
    pub sender: Sender,
    /// What has arrived and has not been used.
    pub received: Vec<u8>,
    /// A wait fails once this many interrupts have come.
    pub interrupt_limit: u32,
    arriving: Receiver<Vec<u8>>,
    child: Option<Child>,
    socket: Option<TcpStream>,
}

impl Connection {
    /// Talks through the standard input and output of `command`.
    pub fn spawn(command: &mut Command) -> io::Result<Connection> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdout.take().zip(child.stdin.take()).expect("they are piped");
        let mut connection = Connection::new(input, output);
        connection.child = Some(child);
        Ok(connection)
    }

    /// Goes on through `socket`, and keeps the program running for as long as that lasts.
    pub fn move_to(mut self, socket: TcpStream) -> io::Result<Connection> {
        socket.set_nodelay(true)?;
        let mut moved = Connection::new(socket.try_clone()?, socket.try_clone()?);
        (moved.child, moved.socket) = (self.child.take(), Some(socket));
        Ok(moved)
    }

    fn new(
        mut input: impl Read + Send + 'static,
        mut output: impl Write + Send + 'static,
    ) -> Connection {
        let (arrived, arriving) = mpsc::sync_channel(4);
        thread::spawn(move || {
            let mut block = vec![0; 64 << 10];
            while let Ok(count @ 1..) = input.read(&mut block)
                && arrived.send(block[..count].to_vec()).is_ok()
            {}
        });
        let (sender, leaving) = mpsc::channel::<Option<Vec<u8>>>();
        thread::spawn(move || {
            leaving.iter().map_while(|bytes| bytes).try_for_each(|bytes| output.write_all(&bytes))
        });
        let (sender, received) = (Sender(sender), Vec::new());
        Connection { sender, received, interrupt_limit: 1, arriving, child: None, socket: None }
    }

    /// Waits for more bytes in [`Self::received`].
    pub fn fill(&mut self, patience: Duration) -> Result<()> {
        // Counting glances leaves out any time for which we were suspended.
        for _ in 0..patience.as_millis() / GLANCE.as_millis() {
            let arrived = self.arriving.recv_timeout(GLANCE);
            if interrupts::count() >= self.interrupt_limit {
                bail!(interrupts::error());
            }
            match arrived {
                Ok(bytes) => {
                    self.received.extend(bytes);
                    return Ok(());
                }
                Err(RecvTimeoutError::Disconnected) => bail!(Closed),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        bail!("the device has been silent for {} s", patience.as_secs())
    }

    /// Removes all up to and including `marker`, and returns what came before it.
    pub fn until(&mut self, marker: &[u8], patience: Duration) -> Result<Vec<u8>> {
        let mut searched = 0;
        loop {
            if let Some(at) = memchr::memmem::find(&self.received[searched..], marker) {
                let before = self.received[..searched + at].to_vec();
                self.received.drain(..before.len() + marker.len());
                return Ok(before);
            }
            if self.received.len() > MAX_UNMARKED_BYTES {
                bail!("the device prints without end; check its shell's start-up files");
            }
            searched = self.received.len().saturating_sub(marker.len());
            self.fill(patience)?;
        }
    }

    /// What is left of a failed exchange, as a clause for its message.
    pub fn last_words(&self) -> String {
        let text = String::from_utf8_lossy(&self.received);
        let line = text.lines().rev().map(str::trim).find(|line| !line.is_empty());
        line.map_or(String::new(), |line| format!(" ({line:.200})"))
    }

    /// The program's exit code, if it ends within a moment.
    pub fn exit_code(&mut self) -> Option<i32> {
        ended(self.child.as_mut()?)?.code()
    }
}

fn ended(child: &mut Child) -> Option<std::process::ExitStatus> {
    let start = Instant::now();
    loop {
        match child.try_wait() {
            Ok(None) if start.elapsed() < GRACE => thread::sleep(Duration::from_millis(1)),
            status => return status.ok()?,
        }
    }
}

impl Drop for Connection {
    /// Hanging up is what tells the agent and its shell to go.
    fn drop(&mut self) {
        _ = self.sender.0.send(None);
        if let Some(socket) = &self.socket {
            _ = socket.shutdown(Shutdown::Both);
        }
        let Some(child) = &mut self.child else { return };
        if ended(child).is_none() {
            interrupts::terminate(child);
            if ended(child).is_none() {
                _ = child.kill();
                _ = child.wait();
            }
        }
    }
}
