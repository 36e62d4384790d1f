//! Raw stacks for the host to unwind again, and archives for a colleague.

use crate::support::Desk;

/// A stripped `./chain` whose only tables are in `debug/chain.debug`.
fn with_tables_on_the_host(flags: &str) -> Desk {
    let desk = Desk::with("chain", &format!("-g -fno-asynchronous-unwind-tables {flags}"));
    desk.sh(
        "mkdir debug; objcopy --only-keep-debug --compress-debug-sections chain debug/chain.debug",
    );
    desk.sh("strip chain; objcopy --add-gnu-debuglink=debug/chain.debug chain");
    desk
}

#[test]
fn kept_stacks_are_unwound_again_with_the_hosts_debug_frame() {
    let desk = with_tables_on_the_host("");
    desk.sh("$P record --keep-stacks ./chain");
    let (on_device, on_host) = (desk.stacks(""), desk.stacks("--symbols debug"));
    assert!(on_device.count("[cut]") > 250);
    on_host.assert_is_chain_program();
    assert_eq!(on_device.total(), on_host.total());
}

#[test]
fn with_no_file_on_the_host_the_devices_walk_stands() {
    let desk = Desk::with("chain", "");
    desk.sh("$P record --keep-stacks ./chain; rm chain");
    let stacks = desk.stacks("");
    assert!(stacks.count("_start") == 0 && stacks.count("__libc_start_main") > 250, "{stacks:#?}");
}

#[test]
fn stack_memory_is_stored_only_if_asked() {
    let desk = Desk::with("chain", "");
    for (option, is_stored) in [("", false), ("--keep-stacks", true)] {
        desk.sh(&format!("$P record {option} ./chain"));
        assert_eq!(
            desk.try_sh("grep -q Zq8Xv1Kp0Wm4 pocketprof.data").status == Some(0),
            is_stored
        );
    }
}

#[test]
fn an_archive_opens_with_nothing_else() {
    for flags in ["", "-Wl,--build-id=none"] {
        let desk = with_tables_on_the_host(flags);
        desk.sh("$P record --keep-stacks ./chain; $P archive --symbols debug -o mail");
        let lines = desk.json("report --by function,file,line --symbols debug");
        assert!(desk.sh("tar tzf mail").stdout.ends_with("pocketprof/profile\n"));
        desk.sh("rm -r chain debug pocketprof.data; mkdir temporary");
        desk.stacks("mail").assert_is_chain_program();
        assert_eq!(desk.json("report --by function,file,line - < mail")["rows"], lines["rows"]);
        assert_eq!(desk.sh("TMPDIR=temporary $P report mail > /dev/null; ls temporary").stdout, "");

        let cut = desk.try_sh("head -c 5000 mail | $P report -");
        assert!(cut.status == Some(1) && cut.stderr.contains("pocketprof archive"), "{cut:?}");
    }
}
