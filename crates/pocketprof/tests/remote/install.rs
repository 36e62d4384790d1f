//! Where the agent goes, and that only a whole and private one runs.

use crate::adb::OLD_ADB;
use crate::bench::{ADB, AGENT, Bench, Printed, Running, SSH, finish};
use std::fs;

const SENDING: &str = "sending the agent";

#[track_caller]
fn record_true(bench: &Bench, options: &[&str], status: i32) -> Printed {
    finish(bench.record(options).args(["--no-fetch", "true"]), status)
}

#[test]
fn the_agent_is_sent_once_and_again_if_it_was_damaged() {
    let bench = Bench::new();
    record_true(&bench, &[SSH], 0).says(SENDING);
    assert_eq!(bench.ssh("stat -c %a /tmp/pocketprof-0 /tmp/pocketprof-0/*"), "700\n700\n");
    record_true(&bench, &[SSH], 0).never_says(SENDING);
    record_true(&bench, &[ADB], 0).never_says(SENDING);

    bench.ssh("echo 'touch /tmp/ran' >$(echo /tmp/pocketprof-0/*)");
    record_true(&bench, &[ADB], 0).says(SENDING);
    assert_eq!(bench.ssh("ls /tmp"), "pocketprof-0\n");
}

#[test]
fn a_cut_upload_never_gets_the_agents_name() {
    let bench = Bench::new();
    bench.wrap("ssh", r#"dd bs=1 count=50000 status=none | $real "$@""#);
    record_true(&bench, &[SSH], 1).says(SENDING).says("closed");
    assert!(!bench.ssh("ls /tmp/pocketprof-0").contains("agent"));
}

#[test]
fn two_hosts_install_at_once() {
    let bench = Bench::new();
    let start =
        |device| Running::start(&mut bench.record(&[device, "--no-fetch", "-o", device, "true"]));
    for running in [SSH, ADB].map(start) {
        running.finish(0);
    }
    assert_eq!(bench.ssh("ls /tmp/pocketprof-0").lines().count(), 1);
}

#[test]
fn a_folder_that_will_not_do_is_passed_over() {
    for (spoil, cause) in [
        ("mount -t tmpfs -o noexec tmpfs /tmp", "noexec"),
        ("mount -t tmpfs -o ro tmpfs /tmp", "read-only"),
        ("mount -t tmpfs -o size=64k tmpfs /tmp", "/tmp: "),
        ("mount -t tmpfs -o mode=777 tmpfs /tmp", "any user could replace"),
        ("mkdir -m 700 /tmp/pocketprof-0; chown 2000 /tmp/pocketprof-0", "another user"),
        ("mkdir -m 700 /tmp/elsewhere; ln -s elsewhere /tmp/pocketprof-0", "is a link"),
    ] {
        let bench = Bench::new();
        bench.ssh(spoil);
        record_true(&bench, &[SSH, "--agent-dir=/tmp"], 1).says("no folder").says(cause);
        record_true(&bench, &[SSH], 0).says("to /data/local/tmp/pocketprof-0");
        assert_eq!(bench.ssh("find /tmp -type f"), "", "{spoil}");
    }
}

#[test]
fn read_only_storage_leaves_dev_and_then_nothing() {
    let bench = Bench::new();
    let freeze =
        |folder| format!("mount -o bind {folder} {folder}; mount -o remount,ro,bind {folder};");
    bench.ssh(&["/tmp", "/data/local", "/root"].map(freeze).concat());
    record_true(&bench, &[SSH], 0).says("to /dev/pocketprof-0");
    bench.ssh(&format!("rm -r /dev/pocketprof-0; {}", freeze("/dev")));
    record_true(&bench, &[SSH], 1).says("/tmp: read-only").says("--agent-dir");
}

/// Leaves the board's logins only `shell`, and the `tools` of `multi_call`.
fn restrict(bench: &Bench, shell: &str, multi_call: &str, tools: &str) {
    bench.ssh(&format!(
        "mkdir /tmp/tools; cd /tmp/tools; ln -s /bin/{shell} sh
         for tool in {tools}; do ln -s {multi_call} $tool; done
         ./true"
    ));
    bench.wrap("ssh", r#"exec $real "${@:1:$#-1}" "PATH=/tmp/tools exec /tmp/tools/${!#}""#);
    let restricted = r#""exec /tmp/tools/sh -c $(quote "PATH=/tmp/tools;$2")""#;
    bench.wrap("adb", &OLD_ADB.replace(r#""$2""#, restricted));
}

#[test]
fn the_tools_of_android_2_are_enough() {
    let mut bench = Bench::new();
    restrict(&bench, "dash", "/.lab/busybox", "cat chmod dd ls mkdir mv rm rmdir true");
    record_true(&bench, &[ADB], 0).says(SENDING);
    record_true(&bench, &[ADB], 0).never_says(SENDING);
    record_true(&bench, &[SSH], 0).never_says(SENDING);

    // `dd` takes a byte at a time, so it gets a small program, which is tried once it proves whole.
    let small = bench.board().root().join("/job/become");
    record_true(&bench, &[SSH, "--agent", small.to_str().unwrap()], 1).says("does not run on");
}

#[test]
fn the_tools_of_todays_android_are_enough() {
    let bench = Bench::new();
    let tools = "cat chmod dd find head ls md5sum mkdir mv rm rmdir true uname";
    restrict(&bench, "mksh", "$(which toybox)", tools);
    record_true(&bench, &[SSH], 0).says(SENDING);
    record_true(&bench, &[SSH], 0).never_says(SENDING);
}

#[test]
fn agents_are_found_beside_the_program_or_by_option() {
    let bench = Bench::new();
    fs::rename(bench.host.join("data/pocketprof"), bench.host.join("release")).unwrap();
    record_true(&bench, &[SSH], 1).says("needs the armv7 agent").says("cargo xtask install");
    record_true(&bench, &[SSH, "--agent", "release"], 0);
    record_true(&bench, &[SSH, "--agent", AGENT.to_str().unwrap()], 0);

    bench.host.copy(crate::bench::POCKETPROF, "release/pocketprof").unwrap();
    std::os::unix::fs::symlink("release/pocketprof", bench.host.join("link")).unwrap();
    finish(bench.command("./link").args(["record", SSH, "--no-fetch", "true"]), 0);
}

#[test]
fn a_wrong_agent_is_refused_by_name() {
    let bench = Bench::new();
    let mut for_mips = fs::read(&*AGENT).unwrap();
    for_mips[18] = 8;
    bench.host.write("mips", for_mips).unwrap();
    record_true(&bench, &[SSH, "--agent=mips"], 1)
        .says("built for mipsel, but the device is armv7")
        .never_says(SENDING);

    bench.host.write("text", "hello").unwrap();
    record_true(&bench, &[SSH, "--agent=text"], 1).says("not an agent");
}
