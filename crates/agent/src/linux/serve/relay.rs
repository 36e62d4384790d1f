//! Moves bytes between the link and the worker, until the host has gone.

use super::{Inbox, is_passing, is_readable, poll};
use crate::link::{BLOCK_BYTES, Frame, Kind, PULSE_MS, Signal};
use crate::linux::child::shell_status;
use crate::linux::sys;
use libc::{POLLIN, POLLOUT};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;

const PULSE_NS: u64 = PULSE_MS * 1_000_000;
/// With this much unsent, the command's output waits, as it would for any slow reader.
const OUTPUT_BACKLOG_BYTES: usize = 64 << 10;
/// The recording waits only behind this much, which is about a minute of it.
const REPLY_BACKLOG_BYTES: usize = 1 << 20;
/// The most that a pipe holds, unless root enlarged it.
const MAX_PIPE_BYTES: usize = 1 << 20;
const STOP_SIGNALS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const OUTPUT_KINDS: [Kind; 2] = [Kind::Stdout, Kind::Stderr];

/// Our ends of its pipes. Each option is `None` once that thing has ended.
pub struct Worker {
    pub pid: Option<libc::pid_t>,
    pub stdin: Option<File>,
    pub outputs: [Option<File>; 2],
    pub requests: File,
    pub replies: Inbox,
}

struct Relay {
    host: Inbox,
    link: File,
    unsent: Vec<u8>,
    /// Blocks for the command's standard input. An empty one closes it.
    input: VecDeque<Vec<u8>>,
    worker: Worker,
}

pub fn run(host: Inbox, link: File, worker: Worker, patience_ns: u64) {
    // SAFETY: no pointers, and the descriptors are open.
    unsafe {
        // The worker answers these, and somebody must outlive it to tidy up.
        for signal in STOP_SIGNALS {
            libc::signal(signal, libc::SIG_IGN);
        }
        for stream in worker.stdin.iter().chain([&link]) {
            libc::fcntl(stream.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK);
        }
    }
    let mut relay = Relay { host, link, unsent: Vec::new(), input: VecDeque::new(), worker };
    relay.carry(patience_ns);
    relay.worker.end();
    relay.worker.release_outputs();
}

impl Relay {
    /// Returns when the host hangs up, which it does after `Exit`, or falls silent.
    fn carry(&mut self, patience_ns: u64) {
        let (mut heard_ns, mut pulse_ns) = (sys::now_ns(), 0);
        loop {
            while let Some(frame) = self.host.take() {
                self.obey(frame);
            }
            if self.host.has_ended {
                return;
            }
            let [from_host, to_host, to_stdin, from_stdout, from_stderr, from_worker] = self.wait();
            let now_ns = sys::now_ns();
            if from_host {
                self.host.fill();
                heard_ns = now_ns;
            } else if now_ns - heard_ns > patience_ns {
                return;
            }
            if to_host && !write_some(&self.link, &mut self.unsent) {
                return;
            }
            if to_stdin {
                self.feed_input();
            }
            for (index, is_ready) in [from_stdout, from_stderr].into_iter().enumerate() {
                if is_ready {
                    self.pass_output(index);
                }
            }
            if from_worker {
                self.pass_replies();
            }
            if now_ns >= pulse_ns && self.unsent.is_empty() && self.worker.pid.is_some() {
                self.send(Frame::new(Kind::Pulse, &[]));
                pulse_ns = now_ns + PULSE_NS;
            }
        }
    }

    fn wait(&self) -> [bool; 6] {
        let Worker { pid, stdin, outputs, replies, .. } = &self.worker;
        let backlog = self.unsent.len();
        let output =
            |index: usize| outputs[index].as_ref().filter(|_| backlog < OUTPUT_BACKLOG_BYTES);
        let takes_replies = pid.is_some() && backlog < REPLY_BACKLOG_BYTES;
        let streams = [
            (Some(&self.host.stream), POLLIN),
            (Some(&self.link).filter(|_| backlog > 0), POLLOUT),
            (stdin.as_ref().filter(|_| !self.input.is_empty()), POLLOUT),
            (output(0), POLLIN),
            (output(1), POLLIN),
            (Some(&replies.stream).filter(|_| takes_replies), POLLIN),
        ];
        poll(streams, PULSE_NS)
    }

    fn send(&mut self, frame: Frame) {
        self.unsent.extend(frame.to_bytes());
    }

    fn obey(&mut self, frame: Frame) {
        let subject = frame.body.first().copied().unwrap_or(0);
        match frame.kind {
            Kind::Pulse => {}
            Kind::Input => self.input.push_back(frame.body),
            Kind::Signal => self.worker.signal(subject),
            Kind::Close => self.worker.outputs[usize::from(subject == Kind::Stderr as u8)] = None,
            _ => _ = self.worker.requests.write_all(&frame.to_bytes()),
        }
    }

    fn feed_input(&mut self) {
        let (Some(stdin), Some(block)) = (&self.worker.stdin, self.input.front_mut()) else {
            return;
        };
        if block.is_empty() || !write_some(stdin, block) {
            self.worker.stdin = None;
        } else if block.is_empty() {
            self.input.pop_front();
            self.send(Frame::new(Kind::InputTaken, &[]));
        }
    }

    fn pass_output(&mut self, index: usize) {
        let Some(output) = &mut self.worker.outputs[index] else { return };
        let mut block = [0; BLOCK_BYTES];
        match output.read(&mut block) {
            Ok(count @ 1..) => self.send(Frame::new(OUTPUT_KINDS[index], &block[..count])),
            _ => self.worker.outputs[index] = None,
        }
    }

    fn pass_replies(&mut self) {
        self.worker.replies.fill();
        while let Some(frame) = self.worker.replies.take() {
            self.send(frame);
        }
        if !self.worker.replies.has_ended {
            return;
        }
        let status = self.worker.reap();
        if libc::WIFSIGNALED(status) && !STOP_SIGNALS.contains(&libc::WTERMSIG(status)) {
            let signal = libc::WTERMSIG(status);
            let message = format!("signal {signal} ended the agent; was the device out of memory?");
            self.send(Frame::new(Kind::Message, message.as_bytes()));
        }
        // Children that outlive the command may write for ever, so take only what is there now.
        for index in 0..OUTPUT_KINDS.len() {
            for _ in 0..=MAX_PIPE_BYTES / BLOCK_BYTES {
                if self.worker.outputs[index].as_ref().is_some_and(|pipe| is_readable(pipe, 0)) {
                    self.pass_output(index);
                }
            }
        }
        self.worker.release_outputs();
        self.send(Frame::new(Kind::Exit, &[shell_status(status)]));
    }
}

/// Removes from `bytes` what the stream takes at once. False if its reader has gone.
fn write_some(mut stream: &File, bytes: &mut Vec<u8>) -> bool {
    let written = stream.write(bytes).map(|count| drop(bytes.drain(..count)));
    written.err().is_none_or(|error| is_passing(&error))
}

impl Worker {
    fn signal(&self, meaning: u8) {
        let Some(pid) = self.pid else { return };
        let (target, signal) = match meaning {
            _ if meaning == Signal::Interrupt as u8 => (-pid, libc::SIGINT),
            _ if meaning == Signal::Quit as u8 => (-pid, libc::SIGQUIT),
            _ => (pid, libc::SIGTERM),
        };
        // SAFETY: no pointers. We have not reaped the worker, so the pid and the group are its own.
        unsafe {
            // It may not have made its group yet.
            if libc::kill(target, signal) != 0 {
                libc::kill(pid, signal);
            }
        }
    }

    /// Its status as `waitpid` gives it.
    fn reap(&mut self) -> i32 {
        let mut status = 0;
        if let Some(pid) = self.pid.take() {
            // SAFETY: the call writes one integer.
            unsafe { libc::waitpid(pid, &mut status, 0) };
        }
        status
    }

    /// Ends the worker alone. Its events close with it, and its command runs on.
    fn end(&mut self) {
        if let Some(pid) = self.pid {
            // SAFETY: as in `signal`.
            unsafe { libc::kill(pid, libc::SIGKILL) };
            self.reap();
        }
    }

    /// A program whose output loses its reader dies of SIGPIPE, and one whose reader stalls blocks.
    /// So each pipe that still has a writer goes to a `cat >/dev/null`, which ends with the program.
    fn release_outputs(&mut self) {
        self.stdin = None;
        for pipe in self.outputs.iter_mut().filter_map(Option::take) {
            // SAFETY: this process has one thread, the strings and `argv` are null-ended, and the
            // child never returns, so it does not use the descriptors that it closes.
            unsafe {
                if libc::fork() != 0 {
                    continue;
                }
                libc::setsid();
                libc::chdir(c"/".as_ptr());
                libc::dup2(pipe.as_raw_fd(), 0);
                // Ours are all low. The link must close now, and not when the program ends.
                (1..64).for_each(|fd| _ = libc::close(fd));
                if libc::open(c"/dev/null".as_ptr(), libc::O_WRONLY) == 1 {
                    libc::execvp(c"cat".as_ptr(), [c"cat".as_ptr(), std::ptr::null()].as_ptr());
                }
                let mut block = [0u8; 4096];
                while libc::read(0, block.as_mut_ptr().cast(), block.len()) > 0 {}
                libc::_exit(0);
            }
        }
    }
}
