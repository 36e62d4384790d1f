//! The host's end of a running agent: the command's streams, messages, signals and the pulse.

use super::connection::{Connection, GLANCE};
use super::interrupts;
use super::shell::PATIENCE;
use anyhow::{Result, anyhow, ensure};
use pocketprof_agent::link::{BLOCK_BYTES, Frame, Kind, PULSE_MS, VERSION};
use pocketprof_agent::status::StatusLine;
use pocketprof_agent::text;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

/// The first Ctrl-C ends the recording and the second any fetching. This one leaves at once.
const LAST_INTERRUPT: u32 = 3;
/// Blocks of standard input that may be on their way or waiting on the device.
const INPUT_WINDOW: usize = 8;

pub struct Link {
    connection: Connection,
    patience: Duration,
    status: StatusLine,
    quiet: bool,
    is_muted: bool,
    /// Holds a token for each block of input that the command has yet to take.
    input_in_flight: Option<Receiver<()>>,
    exit_status: Option<u8>,
    /// Met by [`Self::expect`], and yet to be reported.
    failure: Option<anyhow::Error>,
}

impl Link {
    /// Has the agent, whose greeting was just read, run one of its commands.
    pub fn start(
        mut connection: Connection,
        command: &str,
        arguments: &[OsString],
        patience: Duration,
        quiet: bool,
    ) -> Result<Link> {
        if connection.received.is_empty() {
            connection.fill(PATIENCE)?;
        }
        ensure!(
            connection.received.remove(0) == VERSION,
            "the agent is from another release of pocketprof; renew it with `cargo xtask install`"
        );
        let words = arguments.iter().map(|word| word.as_encoded_bytes().to_vec());
        let words: Vec<Vec<u8>> = [command.into()].into_iter().chain(words).collect();
        connection.interrupt_limit = LAST_INTERRUPT;
        let link = Link {
            connection,
            patience,
            status: StatusLine::new(quiet),
            quiet,
            is_muted: false,
            input_in_flight: None,
            exit_status: None,
            failure: None,
        };
        link.send(Frame::of(Kind::Start, &(patience.as_secs() as u32, words)));
        link.keep_pulse();
        Ok(link)
    }

    /// In a thread, because ours may be held up by a slow reader of the command's output.
    fn keep_pulse(&self) {
        let sender = self.connection.sender.clone();
        thread::spawn(move || {
            let (mut passed_on, mut last_sent) = (0, Instant::now());
            loop {
                thread::sleep(GLANCE);
                let count = interrupts::count();
                let frame = if std::mem::replace(&mut passed_on, count) != count {
                    Frame::new(Kind::Signal, &[interrupts::latest()])
                } else if last_sent.elapsed() >= Duration::from_millis(PULSE_MS) {
                    Frame::new(Kind::Pulse, &[])
                } else {
                    continue;
                };
                last_sent = Instant::now();
                if !sender.send(frame.to_bytes()) {
                    return;
                }
            }
        });
    }

    /// Gives our standard input to the command.
    pub fn pass_input(&mut self) {
        interrupts::never_stop_for_input();
        let (take_room, in_flight) = mpsc::sync_channel(INPUT_WINDOW);
        self.input_in_flight = Some(in_flight);
        let sender = self.connection.sender.clone();
        thread::spawn(move || {
            let mut block = vec![0; BLOCK_BYTES];
            while take_room.send(()).is_ok() {
                let count = io::stdin().read(&mut block).unwrap_or(0);
                if !sender.send(Frame::new(Kind::Input, &block[..count]).to_bytes()) || count == 0 {
                    return;
                }
            }
        });
    }

    pub fn send(&self, frame: Frame) {
        self.connection.sender.send(frame.to_bytes());
    }

    /// The next frame that is the caller's business; `None` once the agent has finished.
    pub fn next(&mut self) -> Result<Option<Frame>> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        while self.exit_status.is_none() {
            let taken = Frame::take(&mut self.connection.received);
            let Some(frame) = taken.map_err(|_| anyhow!("the link to the device garbles data"))?
            else {
                self.connection.fill(self.patience)?;
                continue;
            };
            let words = || String::from_utf8_lossy(&frame.body);
            match frame.kind {
                Kind::Stdout => self.pass_output(&frame, &mut io::stdout()),
                Kind::Stderr => self.pass_output(&frame, &mut io::stderr()),
                Kind::Message | Kind::Status if self.is_muted => {}
                Kind::Message => self.say(&words()),
                Kind::Status => self.show_status(&words()),
                Kind::InputTaken => _ = self.input_in_flight.as_ref().map(Receiver::try_recv),
                Kind::Exit => self.exit_status = Some(frame.value().unwrap_or(1)),
                Kind::Pulse => {}
                _ => return Ok(Some(frame)),
            }
        }
        Ok(None)
    }

    /// The next frame of this kind. A failure is kept for [`Self::next`] to report.
    pub fn expect(&mut self, kind: Kind) -> Option<Frame> {
        loop {
            match self.next() {
                Ok(Some(frame)) if frame.kind != kind => {}
                Ok(frame) => return frame,
                Err(failure) => {
                    self.failure = Some(failure);
                    return None;
                }
            }
        }
    }

    /// Whether the agent can still answer.
    pub fn is_up(&self) -> bool {
        self.failure.is_none() && self.exit_status.is_none()
    }

    fn pass_output(&self, frame: &Frame, stream: &mut dyn Write) {
        // The command then meets a broken pipe, as it would here.
        if stream.write_all(&frame.body).and_then(|()| stream.flush()).is_err() {
            self.send(Frame::new(Kind::Close, &[frame.kind as u8]));
        }
    }

    pub fn show_status(&mut self, status: &str) {
        self.status.show(|| pocketprof_views::printable(status).to_string());
    }

    pub fn say(&mut self, message: &str) {
        self.status.clear();
        text::say(message);
    }

    /// Says something that is no error.
    pub fn inform(&mut self, message: &str) {
        if !self.quiet {
            self.say(message);
        }
    }

    /// Drops the agent's messages from now on: it does not know that its recording is being lost.
    pub fn mute(&mut self) {
        self.is_muted = true;
    }

    pub fn exit_status(&self) -> u8 {
        self.exit_status.unwrap_or(1)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.status.clear();
    }
}
