//! A fault loses only the data concerned, and gets one message with its cause and remedy.

use crate::support::{Desk, Ran, first_line, unprivileged, wait_until};
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

#[track_caller]
fn assert_fails(ran: Ran, status: i32, words: &[&str]) {
    assert_eq!((ran.status, ran.stderr.lines().count()), (Some(status), 1), "{ran:?}");
    assert!(words.iter().all(|word| ran.stderr.contains(word)), "{ran:?}");
}

#[test]
fn a_recording_is_private_and_the_one_before_it_is_kept() {
    let desk = Desk::new();
    desk.sh("umask 0; $P record true");
    let first = fs::read(desk.path("pocketprof.data")).unwrap();
    desk.sh("umask 0; $P record true");
    assert_eq!(fs::read(desk.path("pocketprof.data.old")).unwrap(), first);
    assert_eq!(
        desk.path("pocketprof.data").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
fn a_command_that_cannot_run_leaves_the_last_recording_alone() {
    let desk = Desk::new();
    desk.sh("echo precious > pocketprof.data; touch plain");
    assert_fails(desk.try_sh("$P record no-such-command"), 127, &["no-such-command", "not found"]);
    assert_fails(desk.try_sh("$P record ./plain"), 126, &["permission denied", "chmod"]);
    assert_fails(desk.try_sh("$P record -p 4194305"), 1, &["no process has pid"]);
    assert_fails(desk.try_sh("$P record -qp no-such-process"), 1, &["no process", "--wait"]);
    assert_fails(desk.try_sh("$P record -o no/folder touch ran"), 1, &["no/folder", "-o"]);
    assert_fails(desk.try_sh("$P record -F 0 true"), 2, &["-F"]);
    assert_fails(desk.try_sh("$P record"), 2, &["-- COMMAND"]);
    assert_eq!(desk.sh("ls -A; cat pocketprof.data").stdout, "plain\npocketprof.data\nprecious\n");
}

#[test]
fn a_killed_recorder_leaves_its_samples_and_the_program_running() {
    let desk = Desk::with("chain", "");
    let mut recorder =
        desk.spawn("exec $P record -- sh -c './chain 3 >/dev/null; read go; echo alive'");
    desk.wait_for_samples(400);
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    assert_eq!(first_line(&mut recorder), "alive");
    assert!(desk.sh("$P report").stderr.contains("cut short"));
    desk.stacks("").assert_chain("main;outer;inner;three");
}

#[test]
fn a_full_disk_ends_the_recording_and_not_the_program() {
    let desk = Desk::with("chain", "");
    let inside = "mount -t tmpfs -o size=16k none small; $P record -F 4000 -o small/out ./chain 10; \
                  status=$?; cp small/out pocketprof.data; exit $status";
    let ran = desk.try_sh(&format!("mkdir small; unshare --map-root-user -m sh -c '{inside}'"));
    assert_eq!((ran.status, &*ran.stdout), (Some(1), "done\n"), "{ran:?}");
    assert!(ran.stderr.contains("no space left"), "{ran:?}");
    desk.stacks("").assert_chain("main;outer;inner;one");

    let ran = desk.try_sh("ulimit -f 4; $P record -F 4000 ./chain 3");
    assert_eq!((ran.status, &*ran.stdout), (Some(1), "done\n"), "{ran:?}");
}

#[test]
fn a_reader_that_goes_away_ends_the_recording_and_not_the_program() {
    let ran = Desk::with("chain", "").sh("$P record -o - ./chain 3 | true");
    assert!(ran.stderr.contains("reader has gone") && ran.stderr.contains("done\n"), "{ran:?}");
}

#[test]
fn cut_and_damaged_files_give_what_is_left_with_a_warning() {
    let desk = Desk::with("chain", "");
    let all = desk.record("./chain 12").total();
    let bytes = fs::read(desk.path("pocketprof.data")).unwrap();

    fs::write(desk.path("cut"), &bytes[..bytes.len() * 2 / 3]).unwrap();
    assert_eq!(desk.sh("$P report cut").stderr.lines().count(), 1);
    assert!((all / 5..all).contains(&desk.stacks("cut").total()));

    for at in (0..10).map(|tenth| tenth * bytes.len() / 10) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x55;
        fs::write(desk.path("damaged"), damaged).unwrap();
        assert!(desk.sh("$P report damaged").stderr.contains("damaged"));
        let stacks = desk.stacks("damaged");
        assert!(stacks.total() > all * 6 / 10, "{at}: {stacks:#?}");
        assert!(stacks.count("main;outer;inner") > all / 5, "{at}: {stacks:#?}");
    }
}

#[test]
fn a_library_cut_short_while_it_is_mapped_does_not_stop_the_recorder() {
    let desk = Desk::with("host", "-ldl");
    desk.sh("gcc -O2 -shared -fPIC -DNAME=work $SRC/plugin.c -o a.so");
    let ran = desk
        .try_sh("$P record -- sh -c './host ./a.so ./a.so | { sleep 0.1; : > a.so; cat; }; true'");
    assert_eq!(ran.status, Some(0), "{ran:?}");
    assert_eq!(desk.json("info")["warnings"], serde_json::json!([]));
}

#[test]
fn a_thread_that_starts_after_mappings_were_lost_has_names_and_callers() {
    let desk = Desk::with("flood", "-pthread");
    let mut recorder = desk.spawn("exec $P record -F 500 ./flood");
    let (pid, mut input) = (recorder.id(), recorder.stdin.take().unwrap());
    let wait_for =
        |state| wait_until(|| desk.sh(&format!("cat /proc/{pid}/stat")).stdout.contains(state));
    desk.wait_for_start();
    desk.sh(&format!("kill -STOP {pid}"));
    wait_for(") T ");
    writeln!(input).unwrap();
    assert_eq!(first_line(&mut recorder), "flooded");
    desk.sh(&format!("kill -CONT {pid}"));
    wait_for(") S ");
    writeln!(input).unwrap();
    desk.wait_for_samples(60);
    drop(input);
    assert!(recorder.wait().unwrap().success());
    assert!(desk.sh("$P report").stdout.contains("Lost"));
    desk.stacks("").assert_chain("work");
}

#[test]
fn waiting_for_the_reader_of_a_fifo_can_be_interrupted() {
    let ran = Desk::new().try_sh("mkfifo out; timeout -k 30 1 $P record -o out touch ran");
    assert_eq!(ran.status, Some(124), "{ran:?}");
}

#[test]
fn a_denied_permission_gets_its_cause_and_remedy() {
    let desk = Desk::new();
    desk.sh(
        "cp $P pocketprof; $P record true; chmod 0 pocketprof.data; mkdir -m 555 shut; chmod 777 .",
    );
    let run = |arguments| desk.try_sh(&format!("{} ./pocketprof {arguments}", unprivileged()));
    assert_fails(run("report"), 1, &["permission denied", "owner"]);
    assert_fails(run("record -o shut/out true"), 1, &["permission denied", "-o"]);
}

#[test]
fn a_refused_file_is_on_standard_error_where_the_output_is_for_programs() {
    let desk = Desk::with("chain", "-Wl,--build-id=0x1111111111111111");
    desk.sh("$P record ./chain; gcc $SRC/chain.c -o chain -Wl,--build-id=0x2222222222222222");
    for command in ["report --json", "info", "export --format folded"] {
        let ran = desk.sh(&format!("$P {command}"));
        assert!(ran.stderr.contains("1111111111") && ran.stderr.contains("2222222222"), "{ran:?}");
        assert!(!ran.stdout.contains("three"), "{ran:?}");
    }
}

#[test]
fn only_a_terminal_gets_colour() {
    let desk = Desk::with("chain", "");
    desk.sh("$P record ./chain");
    let has_colour = |script| desk.sh(script).stdout.contains('\x1b');
    assert!(has_colour("env -u NO_COLOR TERM=xterm script -qec '$P report' /dev/null"));
    assert!(!has_colour("NO_COLOR=1 TERM=xterm script -qec '$P report' /dev/null"));
    assert!(!has_colour("TERM=xterm $P report"));
}
