//! Every sample is billed to the function that ran, however the file is laid out or has changed.

use crate::support::{Desk, first_line};

fn with_plugins(flags: &str) -> Desk {
    let desk = Desk::with("host", "-ldl");
    for name in ["a", "b"] {
        desk.sh(&format!(
            "gcc -O2 -shared -fPIC -fno-toplevel-reorder -DNAME=in_{name} $SRC/plugin.c -o {name}.so {flags}"
        ));
    }
    desk
}

#[test]
fn linkers_and_layouts_give_the_same_names() {
    let far = r#"'-DFAR=__attribute__((section("far")))' -Wl,--section-start=far=0x900000"#;
    for linker in ["-fuse-ld=bfd", "-fuse-ld=lld"] {
        for layout in ["-pie", "-no-pie", far, "-Wl,-z,max-page-size=65536,-z,noseparate-code"] {
            Desk::with("chain", &format!("{linker} {layout}"))
                .record("./chain")
                .assert_is_chain_program();
        }
    }
}

#[test]
fn a_debug_only_file_is_enough_for_names() {
    let desk = Desk::with("chain", "-g -fuse-ld=lld");
    desk.sh("mkdir debug && objcopy --only-keep-debug chain debug/other-name && strip chain");
    desk.sh("$P record ./chain && rm chain");
    desk.stacks("--symbols debug").assert_is_chain_program();
}

#[test]
fn a_rebuilt_program_is_refused_with_both_build_ids() {
    let desk = Desk::with("chain", "-Wl,--build-id=0x1111111111111111");
    desk.sh("$P record ./chain && gcc -O1 $SRC/chain.c -o chain -Wl,--build-id=0x2222222222222222");
    let ran = desk.sh("$P report");
    let text = ran.stdout + &ran.stderr;
    assert!(text.contains("1111111111111111") && text.contains("2222222222222222"), "{text}");
    assert_eq!(desk.stacks("").count("three"), 0);
}

#[test]
fn with_no_build_id_the_code_itself_must_match() {
    let desk = Desk::with("chain", "-Wl,--build-id=none");
    desk.record("./chain").assert_is_chain_program();
    desk.sh("gcc -O1 $SRC/chain.c -o chain -Wl,--build-id=none");
    assert_eq!(desk.stacks("").count("three"), 0);
}

#[test]
fn a_prelinked_library_is_right_at_its_own_address_and_elsewhere() {
    let desk = with_plugins("-Wl,-Ttext-segment=0x41000000");
    let ran = desk.sh("$P record -- env LD_PRELOAD=./a.so ./host ./a.so ./b.so");
    let places: Vec<bool> =
        ran.stdout.lines().map(|address| address.starts_with("0x4100")).collect();
    assert_eq!(places, [true, false]);
    let stacks = desk.stacks("");
    stacks.assert_chain("main;run;in_a");
    stacks.assert_chain("main;run;in_b");
}

#[test]
fn plugins_loaded_in_turn_at_one_address_keep_their_own_names() {
    let desk = with_plugins("");
    let ran = desk.sh("$P record -- ./host ./a.so ./b.so ./a.so");
    let addresses: Vec<&str> = ran.stdout.lines().collect();
    assert_eq!(addresses[0], addresses[1]);
    let stacks = desk.stacks("");
    let (a, b) = (stacks.count("main;run;in_a") as f64, stacks.count("main;run;in_b") as f64);
    assert!((1.6..2.5).contains(&(a / b)), "{stacks:#?}");
}

#[test]
fn hidden_code_is_grouped_by_function_and_never_billed_to_the_export_before_it() {
    let desk = with_plugins("");
    let listing = desk.sh("nm a.so | grep ' hidden'").stdout;
    let hidden = u64::from_str_radix(listing.split(' ').next().unwrap(), 16).unwrap();
    for strip in ["strip a.so", "llvm-objcopy --strip-sections a.so"] {
        desk.sh(strip);
        let stacks = desk.record("./host ./a.so");
        stacks.assert_chain("main;run;in_a");
        stacks.assert_chain(&format!("main;run;a.so+{hidden:#x}"));
        assert!(stacks.count("in_a") * 10 < stacks.total() * 6, "{stacks:#?}");
    }
}

#[test]
fn a_program_replaced_while_it_runs_keeps_its_own_names() {
    let desk = Desk::with("family", "-pthread");
    let mut program = desk.spawn("exec ./family children wait");
    first_line(&mut program);
    desk.sh("gcc -O2 $SRC/chain.c -o new && mv new family");
    let mut recorder = desk.spawn(&format!("$P record -p {}", program.id()));
    desk.wait_for_start();
    assert!(program.wait().unwrap().success() && recorder.wait().unwrap().success());
    desk.stacks("").assert_one_two_three();
    let libraries = desk.json("report --by library");
    assert_eq!(libraries["rows"][0]["library"], desk.path("family").to_str().unwrap());
}

#[test]
fn a_program_in_a_chroot_is_not_taken_for_the_hosts_of_the_same_path() {
    let desk = Desk::with("chain", "-static");
    desk.sh("mkdir -p jail/usr/bin && mv chain jail/usr/bin/env");
    desk.record("unshare --map-root-user --root jail /usr/bin/env").assert_is_chain_program();
}

#[test]
fn a_container_that_is_gone_still_has_names() {
    let desk = Desk::with("chain", "");
    let inside = "mount -t tmpfs none mount && mv chain mount && mount/chain";
    let stacks =
        desk.record(&format!("unshare --map-root-user -mpf sh -c 'mkdir mount && {inside}'"));
    stacks.assert_is_chain_program();
}

#[test]
fn odd_paths_and_names_stay_text() {
    let desk = Desk::with("chain", "");
    desk.sh(r#"mv chain "$(printf 'a b;\033[31m\377\n<&>')""#);
    desk.record("./a*").assert_is_chain_program();
    assert!(!desk.sh("$P report --by process,library; $P info").stdout.contains('\x1b'));
}

#[test]
fn a_forked_child_names_its_own_generated_code_and_inherits_the_rest() {
    let desk = Desk::with("jit", "-fno-omit-frame-pointer");
    desk.sh("$P record ./jit fork > maps && xargs rm < maps");
    let stacks = desk.stacks("");
    let [inherited, parents, childs] =
        ["generated loop", "parent's loop", "child's loop"].map(|name| stacks.count(name));
    assert!(inherited > 220 && parents > 100 && childs > 100, "{stacks:#?}");
}
