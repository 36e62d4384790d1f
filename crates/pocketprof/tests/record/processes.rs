//! Threads and children are followed, running processes found, and the program left as it is.

use crate::support::{Desk, Ran, first_line, is_root, unprivileged, wait_until};
use std::os::unix::process::CommandExt;

fn family() -> Desk {
    Desk::with("family", "-pthread")
}

#[test]
fn threads_children_and_daemons_are_followed() {
    let desk = family();
    for arrangement in ["children", "daemon", "threads"] {
        let stacks = desk.record(&format!("./family {arrangement}"));
        stacks.assert_one_two_three();
        stacks.assert_chain("three");
    }
    assert_eq!(desk.stacks("--thread first").count("one"), desk.stacks("").count("one"));
    assert_eq!(desk.stacks("--thread first").count("two"), 0);
}

#[test]
fn each_exec_starts_a_process_with_its_whole_name() {
    let desk = Desk::with("chain", "-no-pie");
    desk.sh(
        "mv chain a-name-that-the-kernel-cuts; gcc -O2 -no-pie -pthread $SRC/family.c -o family",
    );
    desk.record("sh -c './family children; exec ./a-name-that-the-kernel-cuts'");
    desk.stacks("-p a-name-that-the-kernel-cuts").assert_is_chain_program();
    assert_eq!(desk.stacks("-p family").count("outer"), 0);
}

#[test]
fn attaching_covers_the_threads_and_children_that_already_run() {
    for arrangement in ["threads", "children"] {
        let desk = family();
        let mut program = desk.spawn(&format!("exec ./family {arrangement} wait"));
        first_line(&mut program);
        let mut recorder = desk.spawn(&format!("$P record -p {}", program.id()));
        desk.wait_for_start();
        assert!(program.wait().unwrap().success() && recorder.wait().unwrap().success());
        let stacks = desk.stacks("");
        stacks.assert_one_two_three();
        stacks.assert_chain("three");
        assert!(stacks.count("three") < 400, "counted twice: {stacks:#?}");
    }
}

#[test]
fn a_name_is_waited_for() {
    let desk = Desk::with("chain", "");
    let name = format!("late-program-{}", std::process::id());
    let mut recorder = desk.spawn(&format!("$P record --wait -p {name} 2>&1"));
    assert!(first_line(&mut recorder).contains("waiting"));
    desk.sh(&format!("mv chain {name} && ./{name} 6"));
    assert!(recorder.wait().unwrap().success());
    desk.stacks("").assert_chain("main;outer;inner;three");
}

#[test]
fn a_delay_skips_the_start_and_a_duration_ends_the_sampling_but_not_the_command() {
    let desk = Desk::with("chain", "");
    let ran = desk.try_sh("$P record -d 0.2 ./chain 3 7");
    assert_eq!((ran.status, &*ran.stdout), (Some(7), "done\n"));
    assert!(desk.json("info")["exit_status"].is_null());

    desk.sh("$P record --delay 1h ./chain");
    assert_eq!(desk.json("info")["samples"], 0);
    desk.sh("$P record --delay 200ms ./chain 4");
    let stacks = desk.stacks("");
    stacks.assert_chain("main;outer;inner;three");
    assert_eq!(stacks.count("_dl_start"), 0);
}

#[test]
fn samples_add_up_to_the_cpu_time_at_any_rate() {
    let desk = Desk::with("chain", "");
    for hz in [250, 1000, 4000] {
        desk.sh(&format!("$P record -F {hz} ./chain 2"));
        let info = desk.json("info");
        let samples = info["samples"].as_f64().unwrap() + info["lost_samples"].as_f64().unwrap();
        assert!((0.85..1.25).contains(&(samples / f64::from(hz) / 0.6)), "{info}");
        let event = &info["events"][0];
        assert_eq!(event["value"], event["samples"].as_u64().unwrap() * 1_000_000_000 / hz as u64);
    }
}

#[test]
fn the_command_cannot_tell_that_it_is_recorded() {
    let desk = family();
    let look = r#"sh -c 'ls /proc/self/fd; ulimit -a; nice; grep -E "^Sig(Ign|Blk)" /proc/self/status; cat; env | sort'"#;
    let alone = desk.sh(&format!("ulimit -Sn 500; echo input | env {look}")).stdout;
    assert_eq!(desk.sh(&format!("ulimit -Sn 500; echo input | $P record -- {look}")).stdout, alone);
    // As under systemd, which ignores SIGPIPE, and a careless daemon.
    let look = "sh -c 'ls /proc/self/fd; grep ^SigIgn /proc/self/status' <&-";
    let alone = desk.sh(&format!("trap '' PIPE; {look}")).stdout;
    assert_eq!(desk.sh(&format!("trap '' PIPE; $P record -- {look}")).stdout, alone);
    assert_eq!(desk.sh("$P record ./family sleepers").stdout, "");
}

#[test]
fn the_exit_status_is_the_commands() {
    let desk = Desk::new();
    assert_eq!(desk.try_sh("$P record -- sh -c 'exit 42'").status, Some(42));
    assert_eq!(desk.try_sh("$P record -- sh -c 'kill -KILL $$'").status, Some(137));
}

#[test]
fn a_stream_holds_the_recording_alone() {
    let desk = Desk::with("chain", "");
    let ran = desk.sh("$P record -o - ./chain | gzip > saved.gz");
    assert!(ran.stderr.contains("done\n"));
    desk.stacks("- < saved.gz").assert_is_chain_program();
}

#[test]
fn an_interrupt_ends_the_recording_cleanly_however_it_is_sent() {
    for target in ["-", ""] {
        let desk = Desk::with("chain", "");
        let mut recorder = desk.shell("exec env --default-signal $P record ./chain 1000");
        let recorder =
            recorder.process_group(0).stderr(std::process::Stdio::piped()).spawn().unwrap();
        desk.wait_for_samples(100);
        desk.sh(&format!("kill -INT {target}{}", recorder.id()));
        let ran = Ran::from(recorder.wait_with_output().unwrap());
        assert_eq!(ran.status, Some(130));
        assert!(ran.stderr.ends_with("Next: pocketprof report\n"), "{ran:?}");
        assert_eq!(desk.sh("$P info").stderr, "");
    }
}

#[test]
fn an_idle_child_left_behind_neither_holds_us_up_nor_is_ended() {
    let desk = Desk::new();
    let pid = desk.sh("$P record -- sh -c 'sleep 600 >/dev/null 2>&1 & echo $!'").stdout;
    desk.sh(&format!("kill {pid}"));
}

#[test]
fn a_sleeping_program_gets_an_explanation() {
    let desk = Desk::new();
    let ran = desk.sh("$P record -F 1 sleep 0.1 && $P report");
    assert!(ran.stderr.contains("0 samples") && ran.stdout.contains("No samples"), "{ran:?}");
}

#[test]
fn a_terminal_gets_a_live_status_and_a_pipe_does_not() {
    let desk = Desk::with("chain", "");
    let screen = desk.sh("TERM=xterm script -qec '$P record ./chain 3' /dev/null").stdout;
    assert!(
        screen.contains("recording: ") && screen.contains("Next: pocketprof report"),
        "{screen}"
    );
    assert!(!desk.sh("$P record ./chain 2").stderr.contains('\x1b'));
}

#[test]
fn kernel_frames_are_named_where_allowed_and_said_to_be_missing_where_not() {
    let desk = Desk::new();
    let work = "dd if=/dev/zero of=/dev/null bs=1M count=10000";
    if is_root() {
        let stacks = desk.record(work);
        let in_read =
            |stack: &str| stack.contains(";read;entry_SYSCALL_64") && stack.contains(";vfs_read;");
        assert!(stacks.count_if(in_read) * 2 > stacks.total(), "{stacks:#?}");
    }
    desk.sh("cp $P pocketprof && chmod 777 .");
    let user = unprivileged();
    let ran = desk.sh(&format!("ulimit -l 0; {user} ./pocketprof record -o user.data {work}"));
    let is_allowed =
        desk.sh("cat /proc/sys/kernel/perf_event_paranoid").stdout.trim().parse::<i32>().unwrap()
            < 2;
    for text in [ran.stderr, desk.sh("$P report user.data").stdout] {
        assert_eq!(text.contains("Only user code"), !is_allowed, "{text}");
    }
}

#[test]
fn a_stalled_reader_costs_samples_which_are_counted_and_the_program_runs_on() {
    let desk = Desk::with("chain", "");
    let mut recorder = desk.spawn("exec $P record -- sh -c 'read go; exec ./chain 2'");
    desk.wait_for_start();
    desk.sh(&format!("kill -STOP {}", recorder.id()));
    wait_until(|| desk.sh(&format!("cat /proc/{}/stat", recorder.id())).stdout.contains(") T "));
    drop(recorder.stdin.take());
    assert_eq!(first_line(&mut recorder), "done");
    desk.sh(&format!("kill -CONT {}", recorder.id()));
    assert!(recorder.wait().unwrap().success());

    let info = desk.json("info");
    let (samples, lost) =
        (info["samples"].as_u64().unwrap(), info["lost_samples"].as_u64().unwrap());
    assert!(lost > 400 && (500..750).contains(&(samples + lost)), "{info}");
    desk.stacks("").assert_chain("main;outer;inner;one");
}

#[test]
fn one_command_records_and_reports() {
    let ran = Desk::with("chain", "").try_sh("$P record --report -o other.data -- ./chain 1 3");
    assert_eq!(ran.status, Some(3));
    assert!(ran.stdout.contains("main > outer > inner > three"), "{ran:?}");
}

#[test]
fn a_program_that_the_kernel_shields_is_followed_by_root_and_named_to_others() {
    let desk = Desk::with("chain", "");
    desk.sh("cp $P pocketprof; cp chain unreadable; chmod 111 unreadable; chmod 777 .");
    let ran =
        desk.sh(&format!("{} ./pocketprof record sh -c './unreadable; true'", unprivileged()));
    for text in [ran.stderr, desk.sh("$P report").stdout] {
        assert!(text.contains("\"unreadable\" and its children were not recorded"), "{text}");
        assert!(!text.contains("slept") && !text.contains("next to no CPU time"), "{text}");
    }
    if is_root() {
        desk.sh("chown 65534 chain; chmod u+s chain");
        desk.record("./chain 2").assert_is_chain_program();
        assert_eq!(desk.json("info")["notes"], serde_json::json!([]));
    }
}

#[test]
fn time_in_processes_too_brief_to_be_sampled_is_owned_up_to() {
    let desk = Desk::with("chain", "");
    desk.sh("$P record -F 500 sh -c 'for i in $(seq 600); do /bin/true; done'");
    let report = desk.sh("$P report").stdout;
    assert!(report.contains("of CPU time has no samples, as 602 threads ended"), "{report}");
    assert!(!desk.sh("$P record ./chain").stderr.contains("no samples"));
}
