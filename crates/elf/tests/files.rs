//! Headers and identities of real files, checked against readelf.
#![cfg(target_os = "linux")]

use pocketprof_elf::{ElfAddr, FileOffset, Headers, Identity};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::process::Command;
use std::sync::LazyLock;

const SOURCE: &str = "int data = 1; int work(int n) { return n * SEED + data; }";

/// Runs `script` beside `a.c`, and returns its output and the file `out` that it made.
fn build(script: &str) -> (String, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.c"), SOURCE).unwrap();
    let output = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    (String::from_utf8(output.stdout).unwrap(), std::fs::read(folder.path().join("out")).unwrap())
}

fn identity(file: &Vec<u8>) -> Identity {
    Identity::of(file, &Headers::parse(file).unwrap())
}

fn matches(identity: &Identity, file: &Vec<u8>) -> bool {
    identity.matches(file, &Headers::parse(file).unwrap())
}

#[test]
fn headers_agree_with_readelf_with_and_without_sections() {
    for (compiler, machine) in [
        ("gcc -fuse-ld=lld", "x86_64"),
        ("i686-linux-gnu-gcc", "i686"),
        ("arm-linux-gnueabihf-gcc", "arm"),
        ("aarch64-linux-gnu-gcc", "aarch64"),
        ("aarch64-linux-gnu-gcc -mbig-endian", "aarch64_be"),
        ("mips-linux-gnu-gcc", "mips"),
        ("mipsel-linux-gnu-gcc", "mipsel"),
        ("mips-linux-gnu-gcc -mabi=64", "mips64"),
        ("riscv64-linux-gnu-gcc", "riscv64"),
    ] {
        for strip in ["", "llvm-objcopy --strip-sections out"] {
            let (listing, file) = build(&format!(
                "{compiler} -DSEED=3 -shared -fPIC -nostdlib a.c -o out; readelf -Wln out; {strip}"
            ));
            let headers = Headers::parse(&file).unwrap();
            assert_eq!(headers.machine.to_string(), machine);
            assert_eq!(headers.text.is_some(), strip.is_empty());
            assert!(listing.contains(&format!("Build ID: {}\n", identity(&file))));

            let loads = listing.lines().filter_map(|line| line.trim().strip_prefix("LOAD"));
            let loads: Vec<Vec<&str>> =
                loads.map(|line| line.split_whitespace().collect()).collect();
            assert_eq!(loads.len(), headers.layout.0.len());
            for (load, segment) in loads.iter().zip(&headers.layout.0) {
                let [offset, address, _, size] =
                    [0, 1, 2, 3].map(|at| u64::from_str_radix(&load[at][2..], 16).unwrap());
                assert_eq!(segment.executable, load[5..].iter().any(|flags| flags.contains('E')));
                let (last_offset, last_address) =
                    (FileOffset(offset + size - 1), ElfAddr(address + size - 1));
                assert_eq!(headers.layout.address(last_offset), Some(last_address));
                assert_eq!(headers.layout.offset(last_address), Some(last_offset));
            }
        }
    }
}

#[test]
fn a_code_hash_survives_stripping_and_notices_other_code() {
    for prefix in ["", "arm-linux-gnueabihf-", "mips-linux-gnu-"] {
        let file = |seed: u32, then: &str| {
            let options = "-g -shared -fPIC -Wl,--build-id=none";
            build(&format!("{prefix}gcc -DSEED={seed} {options} a.c -o out; {then}")).1
        };
        let (full, other) = (file(1000, ""), file(1001, ""));
        let debug_only = file(1000, &format!("{prefix}objcopy --only-keep-debug out"));
        for strip in ["", &format!("{prefix}strip out"), "llvm-objcopy --strip-sections out"] {
            let ran = identity(&file(1000, strip));
            assert!(matches!(ran, Identity::Code(_)));
            assert!(matches(&ran, &full), "{prefix} {strip}");
            assert!(!matches(&ran, &other) && !matches(&ran, &debug_only), "{prefix} {strip}");
        }
        assert!(!matches(&Identity::Unknown, &full));
    }
}

#[test]
fn long_code_that_only_grew_is_other_code() {
    let file = |bytes: u32| {
        let link = "gcc -shared -nostdlib -Wl,--build-id=none a.s -o out";
        build(&format!("echo '.fill {bytes}, 1, 0x90' > a.s; {link}")).1
    };
    let (short, long) = (file(3_000_000), file(3_000_016));
    assert!(matches(&identity(&short), &short));
    assert!(!matches(&identity(&short), &long));
}

static INTACT: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let options =
        "-DSEED=3 -shared -fPIC -nostdlib -s -Wl,-z,noseparate-code,-z,norelro a.c -o out";
    ["gcc -Wl,--build-id=none", "mips-linux-gnu-gcc"]
        .map(|compiler| build(&format!("{compiler} {options}")).1)
});

proptest! {
    #![proptest_config(Config {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_damaged_file_is_refused_or_matches_itself(
        which in 0..2usize,
        changes in prop::collection::vec((any::<usize>(), 1..9usize, prop_oneof![Just(0xff), any::<u8>()]), 1..8),
        lost in prop_oneof![Just(0), 0..2000usize],
    ) {
        let mut file = INTACT[which].clone();
        for (at, length, value) in changes {
            let at = at % file.len();
            file[at..].iter_mut().take(length).for_each(|byte| *byte = value);
        }
        file.truncate(file.len().saturating_sub(lost));
        if let Some(headers) = Headers::parse(&file) {
            let identity = Identity::of(&file, &headers);
            prop_assert_eq!(identity.matches(&file, &headers), identity != Identity::Unknown);
        }
    }
}
