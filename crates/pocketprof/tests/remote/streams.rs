//! The remote command gets its arguments and streams as a local one would.

use crate::adb::OLD_ADB;
use crate::bench::{ADB, Bench, POCKETPROF, Running, SSH, finish};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;

#[test]
fn any_argument_any_byte_and_the_status_pass_unchanged() {
    let words: [&[u8]; 8] =
        [b"", b"a b", b"'\"\\", b"$(reboot);`x`*", b"\r\n", b"\xff\xfe", b"--adb", &[b'x'; 9000]];
    let input: Vec<u8> = (0..=255).chain(*b"\r\n~.\x04").cycle().take(700_000).collect();
    let expected = [&words.map(|word| [word, b"|"].concat()).concat()[..], &input].concat();

    for (device, wrapper) in [(SSH, None), (ADB, None), (ADB, Some(OLD_ADB))] {
        let bench = Bench::new();
        wrapper.inspect(|script| bench.wrap("adb", script));
        bench.host.write("input", &input).unwrap();
        let script = r#"printf '%s|' "$@"; cat; echo aside >&2; exit 42"#;
        let mut record =
            bench.record(&[device, "-q", "--no-fetch", "--", "sh", "-c", script, "sh"]);
        record.args(words.map(OsStr::from_bytes));
        let output = record.stdin(File::open(bench.host.join("input")).unwrap()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "aside\n");
        assert!(output.stdout == expected, "{device}: {} bytes", output.stdout.len());
        assert_eq!(output.status.code(), Some(42));
    }
}

#[test]
fn a_recording_on_standard_output_has_it_to_itself_despite_a_noisy_login() {
    let bench = Bench::new();
    bench.wrap("ssh", r#"exec $real "${@:1:$#-1}" "printf 'Welcome\0\377, no line end'; ${!#}""#);
    let output = bench.record(&[SSH, "-o", "-", "/job/shares", "1100"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("busy "), "{output:?}");
    bench.host.write("pocketprof.data", output.stdout).unwrap();
    bench.assert_recording_is_whole();
}

#[test]
fn a_command_whose_reader_leaves_meets_a_broken_pipe() {
    let bench = Bench::new();
    let mut running = Running::start(&mut bench.record(&[SSH, "--no-fetch", "yes"]));
    running.wait_for("y");
    running.0.stdout = None;
    running.finish(128 + libc::SIGPIPE);
}

#[test]
fn a_full_disk_on_the_host_costs_the_recording_and_not_the_command() {
    let bench = Bench::new();
    let mut record =
        bench.record(&[SSH, "-o", "/dev/full", "--", "sh", "-c", "sleep 1; echo done"]);
    let printed = finish(&mut record, 1);
    printed.says("no space left").never_says("wrote");
    assert_eq!(printed.stdout, "done\n");
}

#[test]
fn on_a_terminal_a_password_is_asked_once_and_the_status_is_live() {
    let bench = Bench::new();
    bench.wrap("ssh", r#"echo Password: >/dev/tty; head -n1 </dev/tty >>typed; exec $real "$@""#);
    let mut script = bench.command("script");
    script.args(["-qec", r#"exec "$POCKETPROF" record --ssh board /job/shares"#, "/dev/null"]);
    script.envs([("POCKETPROF", POCKETPROF), ("TERM", "xterm"), ("SHELL", "/bin/sh")]);
    let mut terminal = Running::start(script.stdin(std::process::Stdio::piped()));
    let mut keyboard = terminal.0.stdin.take().unwrap();
    let mut press = |keys: &[u8]| std::io::Write::write_all(&mut keyboard, keys).unwrap();

    terminal.wait_for("Password:");
    press(b"sesame\n");
    let mut screen = terminal.wait_for("busy ");
    let size = || fs::metadata(bench.host.join("pocketprof.data")).unwrap().len();
    let before = size();
    crate::bench::wait_until("a status is due", || size() > before);
    press(b"\x03");
    screen += &terminal.finish(9).stdout;
    assert!(screen.contains(" recording: ") && screen.contains("interrupts 1"), "{screen:?}");
    assert_eq!(fs::read_to_string(bench.host.join("typed")).unwrap(), "sesame\n");
    bench.assert_recording_is_whole();
}

#[test]
fn the_report_follows_a_new_recording_only() {
    let bench = Bench::new();
    let output = bench.record(&[SSH, "--report", "/job/shares", "1100"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("Quality"), "{output:?}");
    let output = bench.record(&[SSH, "--report", "no-such-command"]).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(127), &b""[..]));
}
