//! A program under qemu-user, driven through QEMU's gdb stub. gdb itself steps too slowly.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use pocketprof_elf::{Arch, Machine};
use tempfile::TempDir;

use crate::qemu::Mapping;

const SIGTRAP: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Trap,
    /// A signal for the program, by gdb's number.
    Signal(u8),
    Exit,
}

#[derive(Clone, Debug, Default)]
pub struct Cpu {
    /// Without the mode bit.
    pub pc: u64,
    /// Thumb or MIPS16.
    pub has_mode_bit: bool,
    pub general: Vec<u64>,
}

pub struct Stub {
    pub machine: Machine,
    guest_base: u64,
    qemu: Qemu,
    socket: BufReader<UnixStream>,
    memory: File,
    /// The last reply is acknowledged with the next request, which saves a system call.
    owes_acknowledgement: bool,
    _folder: TempDir,
}

struct Qemu(Child);

impl Drop for Qemu {
    fn drop(&mut self) {
        // It has often exited already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Stub {
    /// Starts `qemu`, stopped at its program's first instruction.
    pub fn start(mut qemu: Command, machine: Machine, guest_base: u64) -> Result<Stub> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("gdb");
        qemu.env("QEMU_GDB", &path).stdin(Stdio::null()).stdout(Stdio::null());
        let mut qemu = Qemu(qemu.spawn().context("cannot start qemu-user")?);
        let socket = loop {
            match (UnixStream::connect(&path), qemu.0.try_wait()?) {
                (Ok(socket), _) => break socket,
                (_, Some(status)) => bail!("qemu-user ended at once: {status}"),
                _ => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        let memory = File::open(format!("/proc/{}/mem", qemu.0.id()))?;
        let socket = BufReader::new(socket);
        let owes_acknowledgement = false;
        Ok(Stub {
            machine,
            guest_base,
            qemu,
            socket,
            memory,
            owes_acknowledgement,
            _folder: folder,
        })
    }

    pub fn mappings(&self) -> Result<Vec<Mapping>> {
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", self.qemu.0.id()))?;
        Ok(Mapping::parse_all(&maps, self.guest_base))
    }

    /// As many of the `length` bytes at `address` as are mapped.
    pub fn read(&self, address: u64, length: u64) -> Vec<u8> {
        let mut bytes = vec![0; length as usize];
        let count = self.memory.read_at(&mut bytes, self.guest_base.wrapping_add(address));
        bytes.truncate(count.unwrap_or(0));
        bytes
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        let sum = request.bytes().fold(0, u8::wrapping_add);
        let prefix = if std::mem::replace(&mut self.owes_acknowledgement, true) { "+" } else { "" };
        self.socket.get_mut().write_all(format!("{prefix}${request}#{sum:02x}").as_bytes())?;
        let mut reply = Vec::new();
        self.socket.skip_until(b'$')?;
        self.socket.read_until(b'#', &mut reply)?;
        self.socket.read_exact(&mut [0; 2]).context("qemu-user hung up")?;
        reply.pop();
        Ok(String::from_utf8(reply)?)
    }

    pub fn cpu(&mut self) -> Result<Cpu> {
        let hex = self.ask("g")?;
        let bytes = (0..hex.len() / 2).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16));
        let bytes = bytes.collect::<Result<Vec<_>, _>>()?;
        let word_bytes = self.machine.word_bytes() as usize;
        let words = bytes.chunks(word_bytes).filter_map(|word| self.machine.word(word, 0));
        let mut general: Vec<_> = words.collect();
        let (pc, count, has_mode_bit) = match (self.machine.arch, general.as_slice()) {
            (Arch::Arm, [.., status]) => (general[15], 16, status & 0x20 != 0),
            (Arch::Mips, _) => (general[37], 32, general[37] & 1 != 0),
            _ => (general[32], 32, false),
        };
        general.truncate(count);
        Ok(Cpu { pc: pc & !1, has_mode_bit, general })
    }

    fn resume(&mut self, request: &str) -> Result<Stop> {
        let reply = self.ask(request)?;
        let number = reply.get(1..3).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        Ok(match (reply.bytes().next(), number) {
            (Some(b'T' | b'S'), Some(SIGTRAP)) => Stop::Trap,
            (Some(b'T' | b'S'), Some(signal)) => Stop::Signal(signal),
            (Some(b'W'), Some(0)) => Stop::Exit,
            _ => bail!("the program failed: QEMU's stub says {reply}"),
        })
    }

    /// Runs one instruction. A system call takes the next one along.
    pub fn step(&mut self) -> Result<Stop> {
        self.resume("s")
    }

    /// Delivers `signal` and runs its handler's first instruction.
    pub fn step_into_handler(&mut self, signal: u8) -> Result<Stop> {
        self.resume(&format!("vCont;S{signal:02x}"))
    }

    /// Runs at full speed to `address`, or to the program's end.
    pub fn run_to(&mut self, address: u64) -> Result<Stop> {
        ensure!(self.ask(&format!("Z0,{address:x},2"))? == "OK", "cannot set a breakpoint");
        let mut stop = self.resume("c")?;
        while let Stop::Signal(signal) = stop {
            stop = self.resume(&format!("C{signal:02x}"))?;
        }
        if stop == Stop::Trap {
            self.ask(&format!("z0,{address:x},2"))?;
        }
        Ok(stop)
    }
}
