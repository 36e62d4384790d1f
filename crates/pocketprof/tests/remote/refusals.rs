//! Failures before there is a shell. Mocks print what the real programs print for states that the
//! board cannot be put in.

use crate::bench::{ADB, Bench, POCKETPROF, Printed, Running, SSH, finish};
use pocketprof_lab::Tree;
use std::process::Command;

/// A host whose only programs are the scripts in its `bin`.
fn bare_host(host: &Tree, arguments: &[&str]) -> Command {
    let mut command = Command::new(POCKETPROF);
    command.current_dir(host.path()).env("PATH", host.join("bin")).arg("record").args(arguments);
    command
}

#[test]
fn a_missing_program_or_a_wrong_option_is_named() {
    let host = Tree::new().unwrap();
    let refusal =
        |arguments, status| -> Printed { finish(bare_host(&host, arguments).arg("true"), status) };
    refusal(&[SSH], 1).says("cannot run ssh");
    refusal(&[ADB], 1).says("cannot run adb");
    refusal(&["--ssh", "-oProxyCommand=x"], 2).says("--ssh takes a host");
    refusal(&[SSH, ADB], 2).says("one device");
    refusal(&["--root=su"], 2).says("needs --ssh or --adb");
    refusal(&[SSH, "-o", "absent/x"], 1).says("cannot write absent/x");
    assert_eq!(std::fs::read_dir(host.path()).unwrap().count(), 0);
}

#[test]
fn each_state_of_adb_has_its_remedy() {
    for (complaint, remedy) in [
        ("no devices/emulators found", "adb has no device; plug"),
        ("device unauthorized.", "allow USB debugging"),
        ("device offline", "adb reconnect"),
        ("insufficient permissions for device", "udev"),
    ] {
        let host = Tree::new().unwrap();
        let adb = format!("#!/bin/sh\necho 'error: {complaint}' >&2; exit 1");
        host.write_script("bin/adb", &adb).unwrap();
        finish(&mut bare_host(&host, &[ADB, "true"]), 1).says(remedy);
    }
}

#[test]
fn a_refused_connection_shows_sshs_own_reason() {
    let bench = Bench::new();
    // Nothing listens there in the board's private network.
    finish(&mut bench.record(&["--ssh=ssh://127.0.0.1:2223", "true"]), 1)
        .says("Connection refused")
        .says("ssh cannot connect");
}

#[test]
fn ctrl_c_ends_a_login_that_hangs() {
    let bench = Bench::new();
    bench.wrap("ssh", "echo Password: >&2; exec sleep 1000");
    let mut running = Running::start(&mut bench.record(&[SSH, "true"]));
    running.wait_for_message("Password:");
    running.press_ctrl_c();
    running.finish(130).says("interrupted");
    assert!(!bench.host.join("pocketprof.data").exists());
}
