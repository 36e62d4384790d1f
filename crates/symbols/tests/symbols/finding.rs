//! Which of the host's files may stand for the device's.

use crate::workshop::{DEVICE_PATH, Named, Workshop, profile};
use pocketprof_elf::Identity;
use pocketprof_profile::{Module, ModuleId};
use pocketprof_symbols::{SymbolOptions, symbolize};

#[test]
fn the_layouts_of_build_systems_are_searched() {
    for id in ["sha1", "none"] {
        let shop = Workshop::with_library(&format!("-Wl,--build-id={id}"));
        shop.sh("objcopy --only-keep-debug full.so libwork.so; objcopy --add-gnu-debuglink=libwork.so stripped.so");
        let layouts = [
            // Yocto's image and its debug companion.
            (
                "opt/pocketprof-test/lib/libwork.so",
                "opt/pocketprof-test/lib/.debug/libwork.so",
                "libwork.so",
            ),
            (
                "opt/pocketprof-test/lib/libwork.so",
                "usr/lib/debug/opt/pocketprof-test/lib/libwork.so",
                "libwork.so",
            ),
            // Buildroot's output folder.
            (
                "target/opt/pocketprof-test/lib/libwork.so",
                "build/work-1.0/.libs/libwork.so.1.0",
                "full.so",
            ),
            // OpenWrt's source folder.
            (
                "build_dir/target-mips/root-ath79/lib/libwork.so",
                "staging_dir/target-mips/root-ath79/lib/libwork.so",
                "full.so",
            ),
            // The NDK.
            ("libs/x86_64/libwork.so", "obj/local/x86_64/libwork.so", "full.so"),
        ];
        for (stripped_at, symbols_at, symbols) in layouts {
            println!("{id} {symbols_at}");
            shop.sh("rm -rf root");
            shop.copy("stripped.so", &format!("root/{stripped_at}"));
            shop.copy(symbols, &format!("root/{symbols_at}"));
            for options in [shop.with_sysroot("root"), shop.with_symbols(&["root"])] {
                shop.name_hidden(shop.module("stripped.so"), &options).assert_complete();
            }
        }
    }
}

#[test]
fn a_build_id_finds_a_file_of_any_name_among_other_builds() {
    let shop = Workshop::with_library("");
    shop.sh("mkdir -p heap/a heap/b; objcopy --only-keep-debug full.so heap/b/anything");
    shop.build_library("heap/a/libwork.so", "-USEED -DSEED=2");
    shop.name_hidden(shop.module("stripped.so"), &shop.with_symbols(&["heap"])).assert_complete();
}

#[test]
fn absolute_links_stay_inside_the_sysroot() {
    let shop = Workshop::with_library("");
    let module = shop.module("stripped.so");
    let id = module.identity.to_string();
    shop.copy("stripped.so", "root/real/lib/libwork.so.1");
    shop.sh(&format!(
        "mkdir -p root/opt root/usr/lib/debug/.build-id/{0}
         ln -s /real root/opt/pocketprof-test
         ln -s /real/lib/libwork.so.1 root/real/lib/libwork.so
         objcopy --only-keep-debug full.so root/real/symbols
         ln -s /real/symbols root/usr/lib/debug/.build-id/{0}/{1}.debug",
        &id[..2],
        &id[2..]
    ));
    let named = shop.name_hidden(module, &shop.with_sysroot("root"));
    named.assert_complete();
    let sources = ["root/real/lib/libwork.so.1", "root/real/symbols"];
    assert_eq!(named.account.sources, sources.map(|path| shop.path(path).display().to_string()));
}

#[test]
fn no_path_leads_out_of_the_sysroot() {
    let shop = Workshop::with_library("");
    let outside = shop.path("full.so").display().to_string();
    shop.sh(&format!(
        "mkdir root; ln -s {outside} root/absolute; ln -s ../full.so root/relative; ln -s loop root/loop"
    ));
    for path in ["/../full.so", "../full.so", "/absolute", "/relative", "/loop", &outside] {
        let module = Module { path: path.into(), ..shop.module("full.so") };
        shop.name_hidden(module, &shop.with_sysroot("root")).assert_unnamed("not found");
    }
}

#[test]
fn another_build_at_the_same_path_is_refused_with_both_ids() {
    let shop = Workshop::with_library("");
    let ran = shop.local_module("stripped.so");
    shop.build_library("stripped.so", "-USEED -DSEED=2");
    let (wanted, found) =
        (ran.identity.to_string(), shop.module("stripped.so").identity.to_string());
    assert_eq!(shop.sh("readelf -n full.so | awk '/Build ID/ { print $3 }'").trim(), wanted);

    let named = shop.name_hidden(ran, &shop.options());
    named.assert_unnamed("other builds");
    named.assert_refused(&format!("has build ID {found}, but the file that ran has {wanted}"));
}

#[test]
fn a_named_file_that_fits_nothing_is_reported_whatever_its_name() {
    let shop = Workshop::with_library("");
    shop.build_library("other.so", "-USEED -DSEED=2");
    shop.sh("mips-linux-gnu-gcc -shared -fPIC -DSEED=1 library.c -o mips.so");
    let name =
        |file| shop.name_hidden(shop.local_module("stripped.so"), &shop.with_symbols(&[file]));
    name("other.so").assert_refused("other.so has build ID");
    name("mips.so").assert_refused("is built for mips");
    name("library.c").assert_refused("not an ELF file");
}

#[test]
fn without_a_build_id_the_code_itself_must_match() {
    let shop = Workshop::with_library("-Wl,--build-id=none");
    shop.build_library("libwork.so", "-Wl,--build-id=none -USEED -DSEED=2");
    shop.remove_section_headers("full.so", "bare.so");
    for ran in ["stripped.so", "bare.so"] {
        shop.name_hidden(shop.module(ran), &shop.with_symbols(&["full.so"])).assert_complete();
        let other = shop.name_hidden(shop.module(ran), &shop.with_symbols(&["libwork.so"]));
        other.assert_unnamed("other builds");
        other.assert_refused("has other code");
    }
}

#[test]
fn an_unidentified_file_is_taken_only_on_the_users_word() {
    let shop = Workshop::with_library("");
    let unidentified = |module| Module { identity: Identity::Unknown, ..module };
    let at_its_path = shop.name_hidden(unidentified(shop.local_module("full.so")), &shop.options());
    at_its_path.assert_unnamed("does not say which build");

    let module = || unidentified(shop.module("full.so"));
    shop.copy("full.so", &format!("root{DEVICE_PATH}"));
    shop.copy("full.so", "heap/a/libwork.so");
    shop.name_hidden(module(), &shop.with_sysroot("root")).assert_complete();
    shop.name_hidden(module(), &shop.with_symbols(&["heap"])).assert_complete();
    shop.name_hidden(module(), &shop.with_symbols(&["heap/a/libwork.so"])).assert_complete();
    shop.name_hidden(module(), &shop.with_symbols(&["full.so"])).assert_unnamed("which build");
    let binary = SymbolOptions { binary: Some(shop.path("full.so")), ..shop.options() };
    shop.name_hidden(Module { path: Vec::new(), ..module() }, &binary).assert_complete();

    shop.sh("mkdir heap/b");
    shop.build_library("heap/b/libwork.so", "-USEED -DSEED=2");
    shop.name_hidden(module(), &shop.with_symbols(&["heap"])).assert_refused("several builds");
}

#[test]
fn a_containers_file_is_found_at_its_outer_path() {
    let shop = Workshop::with_library("");
    let module = Module { outer_path: shop.local_module("full.so").path, ..shop.module("full.so") };
    shop.name_hidden(module, &shop.options()).assert_complete();
}

#[test]
fn odd_paths_cost_only_their_own_module() {
    let shop = Workshop::with_library("");
    shop.sh("mkfifo fifo; mkdir heap; mkfifo heap/fifo; touch empty; cp full.so \"$(printf 'caf\\351')\"");
    let mut recorded =
        profile(shop.local_module("full.so"), [shop.function("full.so", "hidden").start]);
    let folder = shop.path("").into_os_string().into_encoded_bytes();
    let names: [&[u8]; 6] = [b"fifo", b"empty", b"heap", b"nul\0", &[b'x'; 5000], b"caf\xe9"];
    for name in names {
        let mut location = recorded.locations[0];
        location.module = ModuleId(recorded.modules.len() as u32);
        recorded.locations.push(location);
        recorded.modules.push(Module { path: [&folder, name].concat(), ..shop.module("full.so") });
    }
    let options = shop.with_symbols(&["heap"]);
    let is_named: Vec<bool> =
        symbolize(&recorded, &options).modules.iter().map(|m| m.problem.is_none()).collect();
    assert_eq!(is_named, [true, false, false, false, false, false, true]);
    assert_eq!(Named::of(&recorded, &options).functions()[1], "[unknown in fifo]");
}
