//! A stripped program is recorded, and the symbol options bring its names back.
#![cfg(target_os = "linux")]

use std::path::Path;
use std::process::{Command, Output};

const PROGRAM: &str = "
#include <ctime>
namespace work {
volatile long sink;
__attribute__((noinline)) static void spin(int n) { for (int i = 0; i < n; i++) sink = i + SEED; }
}
int main() { while (clock() < CLOCKS_PER_SEC / 5) work::spin(1000000); }";

fn sh(folder: &Path, script: &str) -> Output {
    Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .env("POCKETPROF", env!("CARGO_BIN_EXE_pocketprof"))
        .env("POCKETPROF_CACHE", folder.join("cache"))
        .output()
        .unwrap()
}

#[test]
fn options_find_the_build_that_ran_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("work.cpp"), PROGRAM).unwrap();
    let run = |script: &str| {
        let output = sh(folder.path(), script);
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let (has_recorded, said) = run("mkdir -p build root/usr/bin
        g++ -O1 -g -DSEED=1 work.cpp -o build/work.full; g++ -O1 -g -DSEED=2 work.cpp -o rebuilt
        cp build/work.full root/usr/bin/work; strip build/work.full -o work
        $POCKETPROF record -- ./work");
    assert!(has_recorded, "{said}");

    for (options, is_named, expected) in [
        ("", false, "stripped"),
        ("--symbols rebuilt", false, "rebuilt has build ID"),
        ("--symbols build", true, "work::spin "),
        ("--sysroot root", true, "work::spin "),
        ("--binary build/work.full --signatures", true, "work::spin(int)"),
        ("--symbols build --by function,line", true, "work.cpp:5"),
    ] {
        let (has_worked, report) = run(&format!("$POCKETPROF report {options}"));
        assert!(has_worked && report.contains(expected), "{options}\n{report}");
        assert_eq!(report.contains("work::spin"), is_named, "{options}\n{report}");
    }
    for (options, expected) in [
        ("--symbols nowhere", "nowhere"),
        ("--sysroot rebuilt", "takes a folder"),
        ("--vmlinux build", "is a folder"),
        ("--debuginfod server", "http://"),
    ] {
        let (has_worked, message) = run(&format!("$POCKETPROF report {options}"));
        assert!(!has_worked && message.contains(expected), "{options}\n{message}");
    }
}
