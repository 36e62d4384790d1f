//! PLT stubs get the names that objdump gives them.

use crate::workshop::{TARGETS, Workshop, hex};

/// The stubs that a disassembler labels, by the function that they lead to.
fn labelled_stubs(shop: &Workshop, objdump: &str, file: &str) -> Vec<(u64, String)> {
    let listing = shop.sh(&format!("{objdump} -d {file}"));
    let stub = |line: &str| {
        let (address, name) = line.strip_suffix("@plt>:")?.split_once(" <")?;
        Some((hex(address), format!("{name}@plt")))
    };
    listing.lines().filter_map(stub).collect()
}

fn assert_stubs_are_named(shop: &Workshop, objdump: &str, file: &str, build: &str) {
    let stubs = labelled_stubs(shop, objdump, file);
    shop.remove_section_headers(file, "bare");
    assert!(stubs.iter().any(|stub| stub.1 == "strlen@plt"), "{build}: {stubs:?}");
    for (start, name) in stubs {
        println!("{build}");
        shop.name_local(file, start..start + 8).assert_all(&name);
        if ["strlen@plt", "strtoul@plt"].contains(&name.as_str()) {
            shop.name_local("bare", start..start + 8).assert_all(&name);
        }
    }
}

#[test]
fn gnu_stubs_on_every_architecture() {
    let shop = Workshop::new();
    for (prefix, options) in TARGETS.into_iter().filter(|target| !target.0.starts_with("mips")) {
        for kind in ["-shared -fPIC", "-no-pie -fno-pic"] {
            let build = format!("{prefix}gcc -O1 -DSEED=1 {options} {kind} library.c -o file");
            shop.sh(&build);
            assert_stubs_are_named(&shop, &format!("{prefix}objdump"), "file", &build);
        }
    }
}

#[test]
fn hardened_long_and_lld_stubs() {
    let shop = Workshop::new();
    for (compiler, objdump) in [
        ("gcc -fcf-protection -Wl,-z,ibtplt", "objdump"),
        ("gcc -Wl,-z,now", "objdump"),
        ("i686-linux-gnu-gcc -fcf-protection -Wl,-z,ibtplt", "i686-linux-gnu-objdump"),
        ("arm-linux-gnueabihf-gcc -Wl,--long-plt", "arm-linux-gnueabihf-objdump"),
        ("aarch64-linux-gnu-gcc -Wl,-z,force-bti,-z,pac-plt", "aarch64-linux-gnu-objdump"),
        ("gcc -fuse-ld=lld", "llvm-objdump"),
        ("gcc -fuse-ld=lld -Wl,-z,force-ibt", "llvm-objdump"),
        ("clang --target=aarch64-linux-gnu -fuse-ld=lld", "llvm-objdump"),
    ] {
        let build = format!("{compiler} -O1 -DSEED=1 -shared -fPIC library.c -o file");
        shop.sh(&build);
        let is_mislabelled = compiler.contains("force-ibt");
        assert_stubs_are_named(
            &shop,
            if is_mislabelled { "objdump" } else { objdump },
            "file",
            &build,
        );
    }
}

#[test]
fn lld_stubs_on_arm_are_the_targets_of_their_calls() {
    let shop = Workshop::new();
    shop.write("call.c", "int callee(void);\nint caller(void) { return callee(); }");
    for far in ["", "-Wl,--section-start=.got.plt=0x20000000"] {
        let options = "--target=arm-linux-gnueabihf -marm -O2 -fuse-ld=lld -shared -fPIC";
        shop.sh(&format!("clang {options} {far} call.c -o file"));
        let listing = shop.sh("arm-linux-gnueabihf-objdump --disassemble=caller file");
        let target = listing.split_once("\tb\t").unwrap().1.split(' ').next().unwrap();
        shop.name_local("file", hex(target)..hex(target) + 12).assert_all("callee@plt");
    }
}

#[test]
fn mips_has_two_kinds_of_stub() {
    let shop = Workshop::new();
    for prefix in ["mips-linux-gnu-", "mipsel-linux-gnu-"] {
        let build = format!("{prefix}gcc -O1 -DSEED=1 -no-pie -fno-pic -mplt library.c -o file");
        shop.sh(&build);
        assert_stubs_are_named(&shop, &format!("{prefix}objdump"), "file", &build);

        // The value of an imported symbol is the address of its lazy stub.
        shop.sh(&format!("{prefix}gcc -O1 -DSEED=1 -shared -fPIC library.c -o file"));
        shop.remove_section_headers("file", "bare");
        let start = hex(&shop.sh("readelf --dyn-syms -W file | awk '/strlen/ { print $2 }'"));
        for file in ["file", "bare"] {
            shop.name_local(file, start..start + 16).assert_all("strlen@plt");
        }
    }
}

#[test]
fn the_lazy_binders_entry_is_nobodys_stub() {
    let shop = Workshop::with_library("");
    let first_stub = labelled_stubs(&shop, "objdump", "full.so")[0].0;
    shop.name_local("full.so", first_stub - 16..first_stub).assert_all("[plt]");
}

#[test]
fn a_stub_to_the_files_own_ifunc_has_its_name() {
    let shop = Workshop::new();
    shop.sh("gcc -O1 -DSEED=1 -static library.c -o file");
    let listing = shop.sh("objdump --disassemble=exported file");
    let target = listing.split_once("call ").unwrap().1.split_whitespace().next().unwrap();
    shop.name_local("file", [hex(target)]).assert_all("strlen@plt");
}
