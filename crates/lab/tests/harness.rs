//! The harness keeps the promises that other tests build on.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use pocketprof_lab::process::Run;
use pocketprof_lab::{Arch, Board, Debian, Job, NetBoard};

#[test]
fn a_job_returns_its_output_its_status_and_any_bytes() -> Result<()> {
    let bytes: Vec<u8> = (0..=255).chain(*b"\r\n@@results 1\n").cycle().take(20_000).collect();
    let job = Job::new(Board::ARMV7)?;
    job.root.write("/job/odd name", &bytes)?;
    let outcome = job.run("uname -m; ls /sys/class/net >&2; cp odd* /out; sleep 9999 & exit 7")?;
    assert_eq!((outcome.status, &*outcome.stdout, &*outcome.stderr), (7, "armv7l\n", "lo\n"));
    assert_eq!(fs::read(outcome.out().join("odd name"))?, bytes);
    Ok(())
}

#[test]
fn a_job_past_its_limit_is_an_error() -> Result<()> {
    let job = Job { limit: Duration::from_secs(1), ..Job::new(Board::ARMV7)? };
    let error = job.run("sleep 9999").err().expect("it cannot finish").to_string();
    assert!(error.starts_with("armv7 "), "{error}");
    Ok(())
}

#[test]
fn stock_programs_run_from_both_layouts_of_debian() -> Result<()> {
    for board in [Board::ARMV7, Board::RISCV64] {
        let job = Job::new(board)?;
        job.root.add_packages(&board.debian().unpack_with_libraries(&["sqlite3"])?)?;
        assert_eq!(job.run_ok("sqlite3 :memory: 'select 6 * 7'")?.stdout, "42\n");
    }
    Ok(())
}

#[test]
fn a_stock_library_comes_with_its_debug_file() -> Result<()> {
    let root = Debian::new("bookworm", Arch::ARMV7).unpack(&["libc6", "libc6-dbg"])?;
    let library = root.join("lib/arm-linux-gnueabihf/libc.so.6");
    let notes = Arch::ARMV7.tool("readelf").arg("-n").arg(library).text()?;
    let id = notes.split_once("Build ID: ").expect("it has one").1.split_at(40).0;
    let debug_file = format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..]);
    assert!(root.join(debug_file).is_file());
    Ok(())
}

#[test]
fn ssh_and_adb_reach_the_netboard_and_nothing_outlives_it() -> Result<()> {
    let mut board = NetBoard::start(Job::new(Board::ARMV7)?)?;
    assert_eq!(board.ssh("hostname")?, "board\n");
    assert_eq!(board.command("adb").args(["shell", "hostname"]).text()?, "board\n");

    board.connect_adb(NetBoard::SECOND_SERIAL)?;
    let ambiguous = board.command("adb").args(["shell", "true"]).text().unwrap_err();
    assert!(ambiguous.to_string().contains("more than one device"), "{ambiguous}");
    let second = ["-s", NetBoard::SECOND_SERIAL, "shell", "hostname"];
    assert_eq!(board.command("adb").args(second).text()?, "second\n");

    // QEMU and the adb server are the listeners in this network.
    let sockets = board.command("ss").arg("-Hltnp").text()?;
    let pids: Vec<_> = sockets.split("pid=").skip(1).filter_map(|s| s.split(',').next()).collect();
    assert!(pids.len() >= 2, "{sockets}");
    drop(board);
    for pid in pids {
        assert!(!Path::new("/proc").join(pid).exists(), "{pid} is left of:\n{sockets}");
    }
    Ok(())
}
