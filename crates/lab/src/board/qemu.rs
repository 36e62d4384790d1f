//! The emulator's command line.
//!
//! QEMU comes from one Debian release, unpacked with its libraries into the cache. Boards then
//! behave alike on every host, and no QEMU that the user has installed gets replaced.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Board, DeviceTree, Job, kernel};
use crate::process::Run;
use crate::{Arch, Debian};

const PACKAGES: [&str; 7] = [
    "qemu-system-arm",
    "qemu-system-mips",
    "qemu-system-misc",
    "qemu-system-x86",
    "qemu-system-common",
    "qemu-system-data",
    "seabios",
];

/// The program and the options that describe the hardware.
fn machine(board: Board, cpus: u32) -> Result<Vec<OsString>> {
    let host = Arch::host()?;
    let root = Debian::new("bookworm", host).unpack_with_libraries(&PACKAGES)?;
    let libraries = ["lib", "usr/lib"].map(|folder| root.join(folder).join(host.gnu_triple));
    let loader = fs::read_dir(&libraries[0])?
        .flatten()
        .find(|file| file.file_name().as_encoded_bytes().starts_with(b"ld-linux"))
        .context("QEMU was unpacked without its loader")?;

    // Debian's `qemu-system-i386` is a script, and its sibling emulates the same CPUs.
    let emulator = if board.arch == Arch::I686 { Arch::X86_64 } else { board.arch }.qemu;

    let mut words: Vec<OsString> = vec![
        "env".into(),
        format!("QEMU_MODULE_DIR={}/qemu", libraries[1].display()).into(),
        "QEMU_AUDIO_DRV=none".into(),
        loader.path().into(),
        "--library-path".into(),
        std::env::join_paths(libraries)?,
        root.join(format!("usr/bin/qemu-system-{emulator}")).into(),
    ];
    for firmware in ["usr/share/qemu", "usr/share/seabios"] {
        words.extend(["-L".into(), root.join(firmware).into()]);
    }
    let options = format!(
        "{} -m {} -smp {cpus} -accel tcg -nic none -display none -monitor none -no-user-config",
        board.machine, board.memory_mb
    );
    words.extend(options.split(' ').map(OsString::from));
    Ok(words)
}

/// Adds the emulator and its options to `launcher`, with the board's console on standard input
/// and output. `scratch` holds the file `initramfs`, and is the launcher's working folder.
pub(super) fn add_to(launcher: &mut Command, job: &Job, scratch: &Path) -> Result<()> {
    let board = job.board;
    let machine = machine(board, job.cpus)?;
    let kernel_files = board.kernel.fetch(board.debian())?;
    launcher.current_dir(scratch).args(&machine);

    match board.device_tree {
        DeviceTree::Generated => {}
        DeviceTree::FromKernel(name) => {
            launcher.arg("-dtb").arg(kernel_files.join(name));
        }
        DeviceTree::GeneratedWithPmu => {
            let mut dump = Command::new(&machine[0]);
            dump.current_dir(scratch).args(&machine[1..]).args(["-M", "dumpdtb=dtb"]).text()?;
            describe_pmu(&scratch.join("dtb"), job.cpus)?;
            launcher.args(["-dtb", "dtb"]);
        }
    }
    if job.cpus == 1 && !job.real_time {
        // An instruction takes 4 ns, however busy the host is.
        // MIPS measures its CPU against the real-time clock, so that must count the same time.
        launcher.args(["-icount", "shift=2", "-rtc", "clock=vm"]);
    }
    let console = if matches!(board.arch.qemu, "arm" | "aarch64") { "ttyAMA0" } else { "ttyS0" };
    let options =
        format!("console={console} quiet panic=-1 cryptomgr.notests {}", board.kernel_options);
    launcher.arg("-kernel").arg(job.kernel.clone().unwrap_or(kernel_files.join(kernel::IMAGE)));
    launcher.args(["-initrd", "initramfs", "-append", &options, "-serial", "stdio", "-no-reboot"]);
    Ok(())
}

fn describe_pmu(device_tree: &Path, cpus: u32) -> Result<()> {
    let put = |kind: &str, property: &[&str]| {
        Command::new("fdtput")
            .args(["-p", "-t", kind])
            .arg(device_tree)
            .arg("/pmu")
            .args(property)
            .text()
    };
    // Private interrupt 7, level-triggered, with one bit for each CPU that gets it.
    let flags = (((1 << cpus) - 1) << 8 | 4).to_string();
    put("s", &["compatible", "arm,cortex-a15-pmu"])?;
    put("u", &["interrupts", "1", "7", &flags])?;
    Ok(())
}
