//! `doctor`, and the same proof of delivery in `record`, on kernels whose abilities are known.

use crate::bench::{ADB, Bench, POCKETPROF, SSH, finish, fixture};
use pocketprof_lab::process::Run;
use pocketprof_lab::{Board, Job};
use std::process::Command;

#[track_caller]
fn row<'a>(findings: &'a str, label: &str) -> &'a str {
    let value = findings.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix("  "));
    value.unwrap_or_else(|| panic!("no `{label}` in {findings}")).trim()
}

fn job(board: Board) -> Job {
    let job = Job::new(board).unwrap();
    job.root.add_agent(board.arch).unwrap();
    job
}

#[test]
fn this_machine_and_a_device_are_examined_alike() {
    let here = finish(Command::new(POCKETPROF).arg("doctor"), 0).stdout;
    assert!(row(&here, "cpu-clock").starts_with("delivers on CPU"));

    let bench = Bench::new();
    for device in [SSH, ADB] {
        let there = finish(bench.command(POCKETPROF).args(["doctor", device]), 0).stdout;
        assert_eq!(row(&there, "machine"), "board: arm, 1 CPU, 4 KB pages");
        assert_eq!(row(&there, "sampler"), "perf");
        assert_eq!(row(&there, "cpu-clock"), "delivers on CPU 0");
        // QEMU counts instructions only where they are its clock.
        assert_eq!(row(&there, "instructions"), "opens but is silent on CPU 0");
    }
}

#[test]
fn a_silent_counter_gives_way_to_the_clock() {
    let bench = Bench::new();
    finish(&mut bench.record(&[SSH, "-e", "instructions", "/job/shares", "1000"]), 0)
        .says("`instructions` opens but gives no samples on CPU 0");
    assert_eq!(bench.info()["events"][0]["name"], "cpu-clock");
    assert!(bench.samples_in("main;three;spin") > 0);
}

#[test]
fn a_working_counter_is_used() {
    let job = job(Board::ARMV7);
    job.root.compile(job.board.arch, &fixture("shares.c"), &["-O2"], "/job/shares").unwrap();
    let commands =
        "pocketprof-agent doctor; pocketprof-agent record -e cycles -o /out/data shares 100";
    let outcome = job.run_ok(commands).unwrap();
    assert_eq!(row(&outcome.stdout, "cycles"), "delivers on CPU 0");
    let info =
        Command::new(POCKETPROF).args(["info", "--json"]).arg(outcome.out().join("data")).text();
    let info: serde_json::Value = serde_json::from_str(&info.unwrap()).unwrap();
    assert_eq!(info["events"][0]["name"], "cycles");
    assert!(info["samples"].as_u64() > Some(10), "{info}");
}

#[test]
fn each_remedy_that_is_named_works_and_no_setting_changes() {
    let job = Job { cpus: 3, ..job(Board::ARMV7) };
    job.root.compile(job.board.arch, &fixture("become.c"), &[], "/job/become").unwrap();
    let commands = "
        echo 0 >/sys/devices/system/cpu/cpu1/online
        for round in 1 2 3; do
            settings=$(sysctl kernel | grep 'paranoid\\|kptr\\|mlock')
            become 2000 /bin/pocketprof-agent doctor >/out/$round && echo can || echo cannot
            [ \"$settings\" = \"$(sysctl kernel | grep 'paranoid\\|kptr\\|mlock')\" ]
            remedy=$(grep -o 'sysctl kernel[^`]*' /out/$round | grep -v mlock | head -n 1)
            [ -z \"$remedy\" ] || $remedy >/dev/null
        done";
    let outcome = job.run_ok(commands).unwrap();
    assert_eq!(outcome.stdout, "cannot\ncan\ncan\n");
    let [first, second, third] =
        ["1", "2", "3"].map(|round| std::fs::read_to_string(outcome.out().join(round)).unwrap());
    assert_eq!(row(&first, "sampler"), "none");
    assert_eq!([row(&second, "kernel time"), row(&second, "kernel names")], ["no", "no"]);
    assert_eq!([row(&third, "kernel time"), row(&third, "kernel names")], ["yes", "yes"]);
    let clock = row(&third, "cpu-clock");
    assert!(
        clock.starts_with("delivers on CPUs 0,2; not tried") && clock.ends_with("CPU 1"),
        "{clock}"
    );
}

#[test]
fn a_kernel_without_stack_copies_or_counters_says_so() {
    let commands = "pocketprof-agent doctor; pocketprof-agent record -e cycles -o /out/data true";
    let outcome = job(Board::MIPSEL_5_10).run_ok(commands).unwrap();
    assert_eq!(row(&outcome.stdout, "sampler"), "perf, addresses only");
    assert!(outcome.stdout.contains("CONFIG_HAVE_PERF_USER_STACK_DUMP"));
    assert!(outcome.stdout.contains("Hardware events:"), "{}", outcome.stdout);
    assert!(outcome.stderr.contains("the CPU clock was sampled instead"), "{}", outcome.stderr);
}
