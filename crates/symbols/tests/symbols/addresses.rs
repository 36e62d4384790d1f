//! From a file offset to the right function, however the file is laid out.

use crate::workshop::{Named, TARGETS, Workshop, profile};
use pocketprof_elf::FileOffset;

const FUNCTIONS: [&str; 5] = ["tiny_a", "tiny_b", "hidden", "exported", "main"];

fn assert_every_byte_is_named(shop: &Workshop, file: &str) {
    for name in FUNCTIONS {
        shop.name_local(file, shop.function(file, name)).assert_all(name);
    }
}

#[test]
fn linkers_and_page_sizes_do_not_shift_names() {
    let shop = Workshop::new();
    for linker in ["bfd", "gold", "lld"] {
        for kind in ["-pie -fPIE", "-no-pie", "-shared -fPIC"] {
            for page in [4096, 16384, 65536] {
                let options = format!("-fuse-ld={linker} {kind} -Wl,-z,max-page-size={page}");
                shop.sh(&format!("gcc -O1 -DSEED=1 {options} library.c -o program"));
                assert_every_byte_is_named(&shop, "program");
            }
        }
    }
}

#[test]
fn a_second_executable_segment_has_its_own_offset() {
    let shop = Workshop::new();
    shop.write("far.c", "__attribute__((section(\".far\"))) int far(int n) { return n * n; }");
    shop.sh("gcc -O1 -DSEED=1 library.c far.c -Wl,--section-start=.far=0x900000 -o program");
    let segments = shop.module("program").layout.0;
    assert_eq!(segments.iter().filter(|segment| segment.executable).count(), 2);
    assert_every_byte_is_named(&shop, "program");
    shop.name_local("program", shop.function("program", "far")).assert_all("far");
}

#[test]
fn mode_bits_and_markers_never_show() {
    let shop = Workshop::new();
    for (prefix, options) in TARGETS {
        shop.sh(&format!("{prefix}gcc -O1 -DSEED=1 -fPIC -shared {options} library.c -o lib.so"));
        assert_every_byte_is_named(&shop, "lib.so");
    }
}

#[test]
fn hidden_code_is_not_billed_to_the_export_before_it() {
    let shop = Workshop::new();
    for (prefix, options) in TARGETS {
        shop.sh(&format!("{prefix}gcc -O1 -DSEED=1 -fPIC -shared {options} library.c -o full.so"));
        shop.sh(&format!("{prefix}strip full.so -o stripped.so"));
        shop.remove_section_headers("full.so", "bare.so");
        for file in ["stripped.so", "bare.so"] {
            shop.name_local(file, shop.function("full.so", "hidden")).assert_unnamed("stripped");
            for name in ["tiny_a", "tiny_b", "exported"] {
                shop.name_local(file, shop.function("full.so", name)).assert_all(name);
            }
        }
    }
}

#[test]
fn either_hash_table_counts_the_symbols_of_a_file_without_sections() {
    for style in ["sysv", "gnu"] {
        let shop = Workshop::with_library(&format!("-Wl,--hash-style={style}"));
        shop.remove_section_headers("full.so", "bare.so");
        for name in ["tiny_a", "tiny_b", "exported", "main"] {
            shop.name_local("bare.so", shop.function("full.so", name)).assert_all(name);
        }
    }
}

#[test]
fn unnamed_code_is_grouped_by_the_address_that_objdump_shows() {
    // lld puts code at addresses that differ from its file offsets.
    let shop = Workshop::with_library("-fuse-ld=lld");
    let hidden = shop.function("full.so", "hidden");
    let from_eh_frame = shop.name_local("stripped.so", hidden.clone());
    from_eh_frame.assert_all(&format!("stripped.so+{:#x}", hidden.start));

    let mut recorded = profile(shop.module("stripped.so"), hidden.clone());
    Named::of(&recorded, &shop.options()).assert_all("[unknown in libwork.so]");
    let start = recorded.locations[0].offset;
    assert_ne!(start, FileOffset(hidden.start));
    recorded.locations.iter_mut().for_each(|location| location.function_start = Some(start));
    Named::of(&recorded, &shop.options()).assert_all(&format!("libwork.so+{:#x}", hidden.start));
}

#[test]
fn a_return_address_belongs_to_its_call() {
    let shop = Workshop::with_library("");
    let boundary = shop.function("full.so", "tiny_b").start;
    let mut recorded = profile(shop.local_module("full.so"), [boundary, boundary]);
    recorded.locations[0].is_return = true;
    assert_eq!(Named::of(&recorded, &shop.options()).functions(), ["tiny_a", "tiny_b"]);
}

#[test]
fn a_library_linked_at_a_high_address_is_named() {
    let shop = Workshop::with_library("-Wl,-Ttext-segment=0x41000000");
    assert_every_byte_is_named(&shop, "full.so");
    shop.name_hidden(shop.module("stripped.so"), &shop.with_symbols(&["full.so"]))
        .assert_complete();
}

#[test]
fn a_prelinked_library_takes_names_from_the_build_before_prelinking() {
    // Prelinking is a relink at another address that keeps the build ID, if there is one.
    for id in ["0x0123456789abcdef", "none"] {
        let shop =
            Workshop::with_library(&format!("-Wl,--build-id={id},-Ttext-segment=0x41000000"));
        shop.build_library("before.so", &format!("-Wl,--build-id={id}"));
        let options = shop.with_symbols(&["before.so"]);
        shop.name_hidden(shop.module("stripped.so"), &options).assert_complete();
        shop.name_hidden(shop.local_module("stripped.so"), &options).assert_complete();
    }
}

#[test]
fn a_debug_only_file_is_read_through_the_recorded_layout() {
    for linker in ["bfd", "lld"] {
        let shop = Workshop::with_library(&format!("-fuse-ld={linker}"));
        shop.sh("objcopy --only-keep-debug full.so only.debug");
        let module = shop.module("stripped.so");
        assert_ne!(module.layout, shop.module("only.debug").layout);
        shop.name_hidden(module.clone(), &shop.with_symbols(&["only.debug"])).assert_complete();

        let mut recorded = profile(module, shop.function("full.so", "hidden"));
        recorded.modules[0].layout.0.clear();
        Named::of(&recorded, &shop.with_symbols(&["only.debug"])).assert_unnamed("file offsets");
        Named::of(&recorded, &shop.with_symbols(&["only.debug", "stripped.so"])).assert_complete();
    }
}
