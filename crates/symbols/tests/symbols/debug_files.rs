//! Debug information that lies in files of its own.

use crate::workshop::{DEVICE_PATH, Workshop, hex};
use pocketprof_profile::Profile;
use pocketprof_symbols::{FileFinder, ModulePaths};

const IDS: [&str; 2] = ["-Wl,--build-id=sha1", "-Wl,--build-id=none"];

/// Adds `work.dbg`, and a link to it in `stripped.so`.
fn with_linked_debug_file(options: &str) -> Workshop {
    let shop = Workshop::with_library(options);
    shop.sh("objcopy --only-keep-debug full.so work.dbg; objcopy --add-gnu-debuglink=work.dbg stripped.so");
    shop
}

#[test]
fn a_debug_link_is_followed_beside_the_file() {
    for id in IDS {
        let shop = with_linked_debug_file(id);
        shop.name_hidden(shop.local_module("stripped.so"), &shop.options()).assert_complete();
        shop.sh("mkdir .debug; mv work.dbg .debug");
        shop.name_hidden(shop.local_module("stripped.so"), &shop.options()).assert_complete();
    }
}

#[test]
fn a_stale_debug_file_is_refused() {
    for (id, reason) in IDS.into_iter().zip(["has build ID", "has checksum"]) {
        let shop = with_linked_debug_file(id);
        shop.build_library("other.so", &format!("{id} -O0"));
        shop.sh("objcopy --only-keep-debug other.so work.dbg");
        let named = shop.name_hidden(shop.local_module("stripped.so"), &shop.options());
        named.assert_unnamed("stripped");
        named.assert_refused(reason);
    }
}

#[test]
fn without_a_build_id_a_debug_file_needs_its_stripped_file() {
    let shop = with_linked_debug_file(IDS[1]);
    shop.sh("mkdir -p heap/deep; mv work.dbg heap/deep");
    shop.copy("stripped.so", &format!("root{DEVICE_PATH}"));
    let name = |paths| shop.name_hidden(shop.module("stripped.so"), &shop.with_symbols(paths));
    name(&["heap/deep/work.dbg"]).assert_refused("add the stripped file");
    name(&["heap/deep/work.dbg", "stripped.so"]).assert_complete();
    name(&["heap", "root"]).assert_complete();
}

#[test]
fn what_dwz_moved_to_a_shared_file_is_read_from_there() {
    for link in ["-r", "-M /usr/lib/debug/.dwz/common"] {
        let shop = Workshop::with_library("");
        shop.sh(&format!("cp full.so a.so; cp full.so b.so; dwz -m common {link} a.so b.so"));
        shop.copy("a.so", &format!("root{DEVICE_PATH}"));
        let place = if link == "-r" {
            "root/opt/pocketprof-test/lib/common"
        } else {
            "root/usr/lib/debug/.dwz/common"
        };
        let options = shop.with_sysroot("root");

        let without = shop.name_hidden(shop.module("a.so"), &options);
        without.assert_all("hidden");
        without.assert_refused("common");

        shop.copy("common", place);
        let expected = shop.name_hidden(shop.local_module("full.so"), &shop.options());
        assert_eq!(shop.name_hidden(shop.module("a.so"), &options).frames, expected.frames);
        let paths = FileFinder::new(&Profile::default(), &options).paths(&shop.module("a.so"));
        assert_eq!(paths.supplement, Some(shop.path(place)));
    }
}

#[test]
fn the_matched_files_are_listed() {
    let shop = with_linked_debug_file("");
    let options = shop.options();
    let paths =
        FileFinder::new(&Profile::default(), &options).paths(&shop.local_module("stripped.so"));
    let (code, debug) = (Some(shop.path("stripped.so")), Some(shop.path("work.dbg")));
    assert_eq!(paths, ModulePaths { code, debug, supplement: None });
}

#[test]
fn the_c_librarys_debug_package_is_found_by_build_id() {
    let shop = Workshop::new();
    let libc = shop.sh("realpath $(gcc -print-file-name=libc.so.6)");
    let libc = libc.trim();
    let start =
        |name: &str| hex(&shop.sh(&format!("nm -D {libc} | grep ' {name}@@' | cut -d' ' -f1")));
    let names = ["malloc", "free", "read", "fopen", "qsort"];
    let named = shop.name_local(libc, names.map(start));
    assert_eq!(named.functions(), names);
    assert!(named.frames[0][0].1.ends_with("malloc.c"), "is libc6-dbg installed? {named:?}");
}
