//! However a run ends, what arrived is kept, no agent is left and the program is unharmed.

use crate::adb::OLD_ADB;
use crate::bench::{ADB, Bench, Running, SSH, finish, signal, wait_until};
use std::fs;

/// Writes more than a pipe holds to both streams, and stops if a write fails.
const WRITER: &str = "#!/bin/sh
/job/shares 1100
until [ -e /tmp/go ]; do sleep 0.1; done
seq 50000 && seq 50000 >&2 && touch /tmp/survived";

fn add_writer(bench: &Bench) {
    bench.ssh(&format!("echo '{WRITER}' >/tmp/writer; chmod +x /tmp/writer"));
}

fn assert_writer_survives(bench: &Bench) {
    bench.wait_until_no_agent_runs();
    bench.ssh("touch /tmp/go");
    wait_until("the program has written", || bench.ssh("ls /tmp").contains("survived"));
    wait_until("its readers end", || bench.ssh("pidof cat; :").trim().is_empty());
}

#[test]
fn ctrl_c_reaches_the_command_once_and_the_recording_is_whole() {
    for (device, wrapper) in [(SSH, None), (ADB, None), (ADB, Some(OLD_ADB))] {
        let bench = Bench::new();
        wrapper.inspect(|script| bench.wrap("adb", script));
        // A terminal signals the command's children too.
        let script = "trap : INT; /job/shares; exit $?";
        let mut running = Running::start(&mut bench.record(&[device, "--", "sh", "-c", script]));
        running.wait_for("busy");
        running.press_ctrl_c();
        assert_eq!(running.finish(9).stdout, "interrupts 1\n");
        bench.assert_recording_is_whole();
        assert!(bench.samples_in("main;three;spin") > 0);
        bench.wait_until_no_agent_runs();
    }
}

#[test]
fn sigterm_is_passed_on_to_the_command() {
    let bench = Bench::new();
    let mut running = Running::start(&mut bench.record(&[SSH, "--no-fetch", "/job/shares"]));
    running.wait_for("busy");
    signal(running.0.id() as i32, libc::SIGTERM);
    running.finish(128 + libc::SIGTERM);
    bench.assert_recording_is_whole();
}

#[test]
fn ctrl_c_leaves_a_process_that_we_only_watched() {
    let bench = Bench::new();
    bench.ssh("/job/shares >/dev/null 2>&1 </dev/null &");
    let running = Running::start(&mut bench.record(&[SSH, "--no-fetch", "-p", "shares"]));
    wait_for_samples(&bench);
    running.press_ctrl_c();
    running.finish(0);
    bench.assert_recording_is_whole();
    bench.ssh("sleep 1.5; pidof shares");
}

fn wait_for_samples(bench: &Bench) {
    wait_until("samples arrive", || {
        let info = bench.command(crate::bench::POCKETPROF).args(["info", "--json"]).output();
        let info: Result<serde_json::Value, _> = serde_json::from_slice(&info.unwrap().stdout);
        info.is_ok_and(|info| info["samples"].as_u64() > Some(0))
    });
}

#[test]
fn a_link_that_drops_or_falls_silent_keeps_what_arrived() {
    for (device, program, fate, message) in [
        (SSH, "ssh", libc::SIGKILL, "closed"),
        (ADB, "adb", libc::SIGKILL, "closed"),
        (SSH, "ssh", libc::SIGSTOP, "silent for 5 s"),
    ] {
        let bench = Bench::new();
        add_writer(&bench);
        bench.wrap(program, r#"echo $$ >pid; exec $real "$@""#);
        let mut running =
            Running::start(&mut bench.record(&[device, "--link-timeout=5", "/tmp/writer"]));
        running.wait_for("busy");
        wait_for_samples(&bench);
        signal(fs::read_to_string(bench.host.join("pid")).unwrap().trim().parse().unwrap(), fate);
        running.finish(1).says(message).says("that arrived can be read");
        let info = bench.info();
        assert!(info["samples"].as_u64() > Some(0) && info["warnings"][0].is_string(), "{info}");
        assert_writer_survives(&bench);
    }
}

#[test]
fn the_agent_leaves_by_itself_when_the_host_falls_silent() {
    let bench = Bench::new();
    add_writer(&bench);
    let mut running = Running::start(&mut bench.record(&[SSH, "--link-timeout=5", "/tmp/writer"]));
    running.wait_for("busy");
    let host = running.0.id() as i32;
    signal(host, libc::SIGSTOP);
    assert_writer_survives(&bench);
    signal(host, libc::SIGCONT);
    running.finish(1).says("closed");
}

#[test]
fn a_killed_recorder_is_reported_and_spares_the_program() {
    let bench = Bench::new();
    add_writer(&bench);
    let mut record = bench.record(&[SSH, "sh", "-c", "kill -9 $PPID; exec /tmp/writer"]);
    finish(&mut record, 128 + libc::SIGKILL).says("signal 9 ended the agent");
    assert_writer_survives(&bench);
}

#[test]
fn a_daemon_outlives_the_run_without_holding_it_up() {
    let bench = Bench::new();
    add_writer(&bench);
    finish(&mut bench.record(&[SSH, "--no-fetch", "-d", "0.5", "sh", "-c", "/tmp/writer &"]), 0);
    assert_writer_survives(&bench);
}

#[test]
fn ctrl_c_while_fetching_keeps_the_recording_and_the_status() {
    let bench = Bench::new();
    // The hole takes no memory, and far too long to send.
    bench.ssh("cp /job/shares /tmp/huge; truncate -s 2000000000 /tmp/huge");
    let mut running =
        Running::start(&mut bench.record(&[SSH, "sh", "-c", "/tmp/huge 300; exit 3"]));
    running.wait_for_message("fetching");
    running.press_ctrl_c();
    running.finish(3).says("stopped fetching").never_says("cannot");
    bench.assert_recording_is_whole();
    bench.wait_until_no_agent_runs();
}
