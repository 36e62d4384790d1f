//! One command records, and the first report has names.

use crate::bench::{ADB, Bench, SSH, finish};
use std::fs;
use std::os::unix::fs::PermissionsExt;

#[test]
fn a_first_report_has_named_stacks_with_their_true_shares() {
    for device in [SSH, ADB] {
        let bench = Bench::new();
        finish(&mut bench.record(&[device, "--", "/job/shares", "8000"]), 0).says("fetching");
        bench.assert_shares();
        bench.assert_recording_is_whole();
        let mode = fs::metadata(bench.host.join("pocketprof.data")).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
}

#[test]
fn files_are_fetched_once_and_the_last_recording_is_kept() {
    let bench = Bench::new();
    let mut record = bench.record(&[SSH, "/job/shares", "500"]);
    finish(&mut record, 0);
    let first = fs::read(bench.host.join("pocketprof.data")).unwrap();
    let files = || fs::read_dir(bench.host.join("cache/files")).unwrap().count();
    let before = files();
    // A run may hit a library that the last one happened to miss.
    let again = finish(&mut record, 0);
    assert_eq!(again.stderr.contains("fetching"), files() > before, "{again:?}");
    assert_eq!(fs::read(bench.host.join("pocketprof.data.old")).unwrap(), first);

    // A run that never records leaves both alone.
    finish(&mut bench.record(&[SSH, "/job/absent"]), 127).says("no such file");
    assert_eq!(fs::read(bench.host.join("pocketprof.data.old")).unwrap(), first);
}

#[test]
fn a_running_process_is_found_by_name_even_if_its_file_was_deleted() {
    let bench = Bench::new();
    bench.ssh("cp /job/shares /tmp; /tmp/shares >/tmp/log 2>&1 </dev/null &");
    bench.ssh("until [ -s /tmp/log ]; do sleep 0.1; done; rm /tmp/shares");
    finish(&mut bench.record(&[ADB, "-p", "shares", "-d", "1"]), 0);
    assert!(bench.samples_in("main;three;spin") > 0, "{:#?}", bench.stacks());
    bench.ssh("pidof shares");
}

#[test]
fn better_files_on_the_device_replace_a_stripped_copy() {
    for improvement in [
        "cp /job/shares /tmp/program",
        "mkdir -p /usr/lib/debug/tmp; cp /job/shares.debug /usr/lib/debug/tmp",
    ] {
        let bench = Bench::new();
        let mut record = bench.record(&[SSH, "/tmp/program", "500"]);
        bench.ssh("cp /job/stripped /tmp/program");
        finish(&mut record, 0);
        assert_eq!(bench.samples_in("three;spin"), 0);
        bench.ssh(improvement);
        finish(&mut record, 0);
        assert!(bench.samples_in("main;three;spin") > 0, "{improvement}: {:#?}", bench.stacks());
    }
}

#[test]
fn no_fetch_copies_nothing() {
    let bench = Bench::new();
    finish(&mut bench.record(&[SSH, "--no-fetch", "/job/shares", "200"]), 0);
    bench.assert_recording_is_whole();
    assert!(!bench.host.join("cache").exists());
}
