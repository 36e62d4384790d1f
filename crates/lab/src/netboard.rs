//! An ARMv7 board that serves real dropbear and real adbd, in a network of its own.
//!
//! That network has only loopback, because an adb server scans local ports and this adbd asks for
//! no key. The board is Debian's kernel with busybox: it has no scp or sftp, and nothing of
//! Android but adbd.

use std::ffi::OsStr;
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::board::Running;
use crate::process::{Background, Run, find, is_root, quoted};
use crate::{Debian, Job, Tree};

const SERVE: &str = r#"
for module in virtio virtio_ring virtio_mmio failover net_failover virtio_net; do
    [ ! -f /.lab/modules/$module.ko ] || insmod /.lab/modules/$module.ko
done
mkdir -p /dev/pts /data/local/tmp /etc/dropbear
mount -t devpts devpts /dev/pts
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
hostname board
adbd=/usr/lib/android-sdk/platform-tools/adbd
ADBD_PORT=5555 $adbd &
ADBD_PORT=5556 unshare -u sh -c "hostname second; exec $adbd" &
exec dropbear -R -s -F -E
"#;

const NETWORK: [&str; 4] = [
    "-netdev",
    "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:2222-:22,\
     hostfwd=tcp:127.0.0.1:6555-:5555,hostfwd=tcp:127.0.0.1:6556-:5556",
    "-device",
    "virtio-net-device,netdev=net",
];

/// Everything ends when this is dropped.
pub struct NetBoard {
    _adb_server: Background,
    board: Option<Running>,
    network: Network,
    job: Job,
}

impl NetBoard {
    /// The adb serial of the board, whose host name is `board`.
    pub const SERIAL: &str = "127.0.0.1:6555";
    /// A second adbd on the same kernel and files, whose host name is `second`.
    pub const SECOND_SERIAL: &str = "127.0.0.1:6556";

    /// Boots `job`, which must be for [`crate::Board::ARMV7`], and waits until `ssh board` works
    /// and adb has the board as its only device.
    pub fn start(mut job: Job) -> Result<Self> {
        let daemons = Debian::new("bookworm-backports", job.board.arch)
            .unpack_with_libraries(&["adbd", "dropbear-bin"])?;
        job.root.add_packages(&daemons)?;
        for module in std::fs::read_dir(job.modules()?)? {
            let module = module?.path();
            if let Some(name) =
                module.file_name().filter(|_| module.extension() == Some("ko".as_ref()))
            {
                job.root.copy(&module, std::path::Path::new("/.lab/modules").join(name))?;
            }
        }
        if !job.root.join("/etc/passwd").exists() {
            job.root.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")?;
        }
        let network = Network::new()?;
        job.root.copy(network.home.join("key.pub"), "/root/.ssh/authorized_keys")?;
        job.real_time = true;
        let board = job.start(SERVE, network.command("env"), &NETWORK)?;

        let mut server = network.command("adb");
        server.args(["nodaemon", "server"]).env("HOME", network.home.path());
        server.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let _adb_server = Background::spawn(server)?;

        let mut this = Self { _adb_server, board: Some(board), network, job };
        this.wait_until(|this| this.ssh("true"))?;
        // A client that came before our server would start one that nothing ends.
        this.wait_until(|this| this.command("sh").args(["-c", "ss -Hltn | grep :5037"]).text())?;
        this.connect_adb(Self::SERIAL)?;
        Ok(this)
    }

    /// A host command in the board's network. `ssh board` and `adb` reach the board from it and
    /// from its children. Its process id is that of `program` itself.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.network.command(program)
    }

    /// Runs shell `commands` on the board, and returns their output if they succeed.
    pub fn ssh(&self, commands: &str) -> Result<String> {
        self.command("ssh").args(["board", commands]).text()
    }

    /// Makes adb know a device, such as [`Self::SECOND_SERIAL`].
    pub fn connect_adb(&mut self, serial: &str) -> Result<()> {
        self.wait_until(|this| {
            this.command("adb").args(["connect", serial]).text()?;
            this.command("adb").args(["-s", serial, "shell", "true"]).text()
        })
    }

    /// The board's files as it booted, for `--sysroot`.
    pub fn root(&self) -> &Tree {
        &self.job.root
    }

    fn wait_until(&mut self, ready: impl Fn(&Self) -> Result<String>) -> Result<()> {
        let start = Instant::now();
        while let Err(error) = ready(self) {
            let has_ended = self.board.as_mut().is_none_or(Running::has_ended);
            if has_ended || start.elapsed() > self.job.limit {
                let outcome =
                    self.board.take().context("the board is down")?.finish(Duration::ZERO);
                bail!("{error:#}\n{}", outcome.map_or_else(|e| e.to_string(), |o| o.stderr));
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }
}

impl Drop for NetBoard {
    /// If a command killed our adb server, the next client has started another.
    fn drop(&mut self) {
        let _ = self.command("adb").arg("kill-server").text();
    }
}

/// A network namespace, and the ssh set-up that is used in it.
struct Network {
    holder: Background,
    home: Tree,
}

impl Network {
    fn new() -> Result<Self> {
        let mut unshare = Command::new("unshare");
        if !is_root() {
            unshare.arg("--map-root-user");
        }
        let hold = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && echo && exec cat";
        unshare.args(["--net", "sh", "-c", hold]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = Background::spawn(unshare)?;
        let ready = holder.child.stdout.as_mut().expect("it is piped").read_exact(&mut [0]);
        ready.context("cannot make a network namespace: that needs root, or user namespaces")?;

        let home = Tree::new()?;
        let key = home.join("key");
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f"])
            .arg(&key)
            .text()?;
        let config = format!(
            "Host board\n HostName 127.0.0.1\n Port 2222\n User root\n IdentityFile {key:?}\n \
             IdentitiesOnly yes\n BatchMode yes\n StrictHostKeyChecking no\n LogLevel error\n \
             UserKnownHostsFile /dev/null\n"
        );
        home.write("config", config)?;
        let ssh = quoted(&find("ssh").context("ssh is not installed")?);
        let config = quoted(&home.join("config"));
        home.write_script("bin/ssh", &format!("#!/bin/sh\nexec {ssh} -F {config} \"$@\"\n"))?;
        Ok(Self { holder, home })
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--net", "--target", &self.holder.child.id().to_string()]);
        if !is_root() {
            nsenter.args(["--user", "--preserve-credentials"]);
        }
        let mut path = self.home.join("bin").into_os_string();
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap_or_default());
        nsenter.arg("--").arg(program).env("PATH", path);
        // Keep adb away from the user's own devices and servers.
        nsenter.envs([("ADB_USB", "0"), ("ADB_EMU", "0"), ("ADB_MDNS", "0")]);
        for name in ["ANDROID_SERIAL", "ADB_SERVER_SOCKET", "ANDROID_ADB_SERVER_PORT"] {
            nsenter.env_remove(name);
        }
        nsenter
    }
}
