//! Reaching a shell with the user's adb.
//!
//! Since Android 7 `adb shell -T` passes bytes unchanged. Older daemons give every shell a terminal,
//! so there each step is a call of its own, and the link is a forwarded socket.

use super::connection::{Closed, Connection};
use super::install::Place;
use super::interrupts;
use super::rights::Rights;
use super::shell::{Mark, PipedShell, Reply, Shell, random_word, wait_for_agent};
use anyhow::{Context, Result, anyhow, bail, ensure};
use pocketprof_agent::link::{GREETING, LISTENING, SECRET_BYTES};
use pocketprof_agent::text::{reason, shell_word};
use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Command, Stdio};

pub fn open(serial: Option<&OsStr>) -> Result<Box<dyn Shell>> {
    let adb = Adb { serial: serial.map(Into::into) };
    let features = adb.call(["features"])?;
    // A client from before that command is as limited as an old daemon.
    if !features.succeeded {
        let state = adb.call(["get-state"])?;
        ensure!(state.succeeded, adb.explain(&state));
    }
    if features.text().split([',', '\r', '\n']).any(|feature| feature == "shell_v2") {
        let mut shell = PipedShell::new(|command| adb.shell(&["-T", command]))?;
        match shell.is_binary_safe() {
            Ok(true) => return Ok(Box::new(shell)),
            Err(error) if !error.is::<Closed>() => return Err(error),
            _ => {}
        }
    }
    Ok(Box::new(adb))
}

struct Adb {
    serial: Option<OsString>,
}

impl Adb {
    fn command(&self) -> Command {
        let mut command = Command::new("adb");
        command.args(self.serial.iter().flat_map(|serial| ["-s".as_ref(), serial.as_os_str()]));
        command
    }

    fn call(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Reply> {
        let output = self.command().args(arguments).stdin(Stdio::null()).output();
        ensure!(interrupts::count() == 0, interrupts::error());
        let output = output.map_err(|error| cannot_run(&error))?;
        let succeeded = output.status.success();
        let output =
            if succeeded { output.stdout } else { [output.stdout, output.stderr].concat() };
        Ok(Reply { succeeded, output })
    }

    fn shell(&self, arguments: &[&str]) -> Result<Connection> {
        let mut command = self.command();
        interrupts::detach(command.arg("shell").args(arguments));
        Connection::spawn(&mut command).map_err(|error| cannot_run(&error))
    }

    /// Why adb has no device for us.
    fn explain(&self, refusal: &Reply) -> String {
        let said = String::from_utf8_lossy(&refusal.output);
        let listing = self.call(["devices"]).map(|reply| reply.text()).unwrap_or_default();
        let serials = listing.lines().filter_map(|line| Some(line.split_once('\t')?.0));
        let choices =
            serials.map(|serial| format!("--adb={serial}")).collect::<Vec<_>>().join(" or ");
        if said.contains("more than one") {
            format!("adb has several devices; choose one with {choices}")
        } else if said.contains("unauthorized") || said.contains("authorizing") {
            "the device has not authorised this computer; unlock it and allow USB debugging".into()
        } else if said.contains("offline") {
            "adb says that the device is offline; plug it in again, or run `adb reconnect`".into()
        } else if said.contains("permissions") {
            "adb may not open the device's USB port; add a udev rule, or join group plugdev".into()
        } else if !said.contains("found") {
            format!("adb cannot reach the device: {}", refusal.cause())
        } else if choices.is_empty() {
            "adb has no device; plug one in with USB debugging on, or run `adb connect HOST`".into()
        } else {
            format!("adb has no device with that serial; choose {choices}")
        }
    }
}

fn cannot_run(error: &std::io::Error) -> anyhow::Error {
    anyhow!(
        "cannot run adb: {}; install Android's platform tools, or add them to PATH",
        reason(error)
    )
}

impl Shell for Adb {
    fn run_all(&mut self, scripts: &[&str]) -> Result<Vec<Reply>> {
        let mark = Mark::new()?;
        mark.replies(&mut self.shell(&[&mark.around(scripts)])?, scripts.len())
    }

    fn upload(&mut self, content: &[u8], path: &str) -> Result<Reply> {
        let mut copy = tempfile::NamedTempFile::new()?;
        std::io::Write::write_all(&mut copy, content)?;
        self.call(["push".as_ref(), copy.path().as_os_str(), path.as_ref()])
    }

    fn download(&mut self, path: &str) -> Result<Reply> {
        let folder = tempfile::tempdir()?;
        let copy = folder.path().join("copy");
        let reply = self.call(["pull".as_ref(), path.as_ref(), copy.as_os_str()])?;
        Ok(std::fs::read(copy).map_or(reply, |output| Reply { succeeded: true, output }))
    }

    fn serve(mut self: Box<Self>, place: &Place, rights: Rights) -> Result<Connection> {
        // In a file, because any user of either machine can read a command line.
        let (name, token) = (random_word(SECRET_BYTES)?, random_word(SECRET_BYTES)?);
        let secrets = place.scratch_file()?;
        let sent = self.upload(format!("{name}{token}").as_bytes(), &secrets)?;
        ensure!(sent.succeeded, "cannot write {secrets} on the device: {}", sent.cause());

        let serve = format!("{} serve --socket {}", shell_word(&place.agent), shell_word(&secrets));
        let mut terminal = self.shell(&[&rights.run(&serve)])?;
        wait_for_agent(&mut terminal, LISTENING.as_bytes())?;

        let forward = Forward::new(&self, &name)?;
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, forward.port))
            .context("cannot reach adb's forwarded port; its server must run on this machine")?;
        let mut connection = terminal.move_to(socket)?;
        connection.sender.send(token.into());
        wait_for_agent(&mut connection, GREETING)?;
        Ok(connection)
    }
}

/// A port that leads to the agent's socket until this is dropped. A connection outlasts it.
struct Forward<'a> {
    adb: &'a Adb,
    port: u16,
}

impl<'a> Forward<'a> {
    fn new(adb: &'a Adb, socket_name: &str) -> Result<Forward<'a>> {
        let reply = adb.call(["forward", "tcp:0", &format!("localabstract:{socket_name}")])?;
        match reply.text().parse() {
            Ok(port) => Ok(Forward { adb, port }),
            Err(_) => bail!("adb cannot forward a port ({}); use a newer adb", reply.cause()),
        }
    }
}

impl Drop for Forward<'_> {
    fn drop(&mut self) {
        _ = self.adb.call(["forward", "--remove", &format!("tcp:{}", self.port)]);
    }
}
