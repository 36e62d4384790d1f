//! What is particular to phones: choosing one, old daemons, and gaining root.

use crate::bench::{ADB, Bench, POCKETPROF, Running, SSH, finish};
use pocketprof_lab::NetBoard;
use pocketprof_lab::process::Run;
use std::fs;

/// Makes the real daemon act as one before Android 7: a terminal, no status and short commands.
pub const OLD_ADB: &str = r#"
quote() { printf "'%s'" "${1//\'/\'\\\'\'}"; }
echo "$*" >>calls
case $1 in
features) echo ;;
shell) [ $# = 2 -a ${#2} -lt 1000 ] && exec $real shell -x -tt "$2" ;;
*) exec $real "$@" ;;
esac"#;

#[test]
fn an_old_daemon_gives_the_same_profile_and_no_forward_is_left() {
    let forced_terminal = r#"[ "$2" = -T ] && set -- shell "$3"; [ $1 = shell ] && set -- shell -tt "$2"
        echo "$*" >>calls; exec $real "$@""#;
    for wrapper in [OLD_ADB, forced_terminal] {
        let bench = Bench::new();
        bench.wrap("adb", wrapper);
        finish(&mut bench.record(&[ADB, "/job/shares", "8000"]), 0);
        bench.assert_shares();
        assert!(fs::read_to_string(bench.host.join("calls")).unwrap().contains("localabstract:"));
        assert_eq!(bench.command("adb").args(["forward", "--list"]).text().unwrap().trim(), "");
        assert_eq!(bench.ssh("ls /tmp/pocketprof-0").lines().count(), 1);
        bench.wait_until_no_agent_runs();
    }
}

#[test]
fn a_caller_without_the_token_gets_nothing_from_the_socket() {
    let bench = Bench::new();
    let early_caller = r#"
        if [ "$2" = tcp:0 ]; then
            port=$($real "$@")
            exec 3<>/dev/tcp/127.0.0.1/$port
            printf %032d 0 >&3
            cat <&3 >answer
            echo $port
            exit
        fi"#;
    bench.wrap("adb", &format!("{early_caller}{OLD_ADB}"));
    finish(&mut bench.record(&[ADB, "--no-fetch", "true"]), 0);
    assert_eq!(fs::read(bench.host.join("answer")).unwrap(), b"");
}

#[test]
fn of_several_devices_the_user_chooses_one() {
    let mut bench = Bench::new();
    bench.board().connect_adb(NetBoard::SECOND_SERIAL).unwrap();
    let second = format!("--adb={}", NetBoard::SECOND_SERIAL);
    let run = |device| Running::start(&mut bench.record(&[device, "--no-fetch", "hostname"]));
    let outputs = [ADB, &second, "--adb=absent"].map(|device| run(device).0.wait_with_output());
    bench.command("adb").args(["disconnect", NetBoard::SECOND_SERIAL]).text().unwrap();

    let [unchosen, chosen, absent] = outputs.map(Result::unwrap);
    let printed = crate::bench::Printed::of;
    printed(unchosen, 1).says("several devices").says(&second);
    assert_eq!(printed(chosen, 0).stdout, "second\n");
    printed(absent, 1).says("no device with that serial").says(&second);
}

/// Logs in as an ordinary user, whose `su` and `sudo` are those in /tmp/route.
const AS_USER: &str = "PATH=/tmp/route:$PATH exec /job/become 2000 /bin/dash -c";

#[test]
fn root_is_gained_by_the_chosen_route_only() {
    let magisk = r#"[ "$1" = -c ] && exec /job/become 0 /bin/sh -c "$2""#;
    let debug_build = r#"[ "$1 $2" = "0 sh" ] && exec /job/become 0 /bin/sh "$3" "$4"; echo "su: invalid uid"; exit 1"#;
    let sudo = r#"[ "$1 $2" = "-n sh" ] && exec /job/become 0 /bin/sh "$3" "$4""#;
    let as_user = format!(r#""{} $(quote "${{!#}}")""#, AS_USER.replace('$', r"\$"));
    let old_adb = OLD_ADB.replace(r#""$2""#, &as_user);
    let (quote, _) = OLD_ADB.split_once("echo").unwrap();
    let new_adb = format!(r#"{quote}[ $1 = shell ] && set -- shell -T {as_user}; exec $real "$@""#);

    for (device, adb, program, script) in [
        (ADB, &new_adb, "su", magisk),
        (ADB, &new_adb, "su", debug_build),
        (ADB, &old_adb, "su", magisk),
        (SSH, &new_adb, "sudo", sudo),
    ] {
        let bench = Bench::new();
        // This daemon stays root, so what it pushes must be handed to the user.
        let push = r#"[ $1 = push ] && { $real "$@" && $real shell chown 2000 "$3"; exit; }"#;
        bench.wrap("adb", &format!("{push}\n{adb}"));
        bench.wrap("ssh", &format!(r#"{quote}exec $real "${{@:1:$#-1}}" {as_user}"#));
        let offer = |script: &str| {
            let file = format!("/tmp/route/{program}");
            bench.ssh(&format!(
                "mkdir -p /tmp/route; echo '#!/bin/sh\n{script}' >{file}; chmod 755 {file}"
            ))
        };
        let mut as_root = bench.record(&[device, "--no-fetch", "--root", program, "id", "-u"]);

        offer("echo Permission denied; exit 1");
        finish(&mut as_root, 1).says("cannot become root").says("permission denied");
        offer(script);
        assert_eq!(finish(&mut as_root, 0).stdout, "0\n");
        // Debian's kernels let only root record.
        let doctor = finish(bench.command(POCKETPROF).args(["doctor", device]), 1);
        assert!(doctor.stdout.contains("uid 2000"), "{doctor:?}");
    }
}
