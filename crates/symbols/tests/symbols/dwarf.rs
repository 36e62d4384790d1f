//! Lines and inlined calls agree with llvm-symbolizer, and names with the symbol table.

use crate::workshop::{Named, SourceFrame, TARGETS, Workshop, profile};
use pocketprof_symbols::SymbolOptions;
use std::collections::BTreeSet;

fn witness(shop: &Workshop, file: &str, addresses: &[u64]) -> Vec<Vec<SourceFrame>> {
    shop.write("addresses", addresses.iter().map(|at| format!("{at:#x}\n")).collect::<String>());
    let output = shop.sh(&format!("llvm-symbolizer --obj={file} < addresses"));
    let frame = |lines: &[&str]| {
        let [path, line, _column] = lines[1].split(':').collect::<Vec<_>>()[..] else {
            panic!("{lines:?}")
        };
        (lines[0].to_owned(), path.replace("/./", "/").replace("??", ""), line.parse().unwrap())
    };
    let frames = |block: &str| block.lines().collect::<Vec<_>>().chunks(2).map(frame).collect();
    output.split_terminator("\n\n").map(frames).collect()
}

fn library_addresses(shop: &Workshop, file: &str) -> Vec<u64> {
    ["tiny_a", "hidden", "exported"].iter().flat_map(|name| shop.function(file, name)).collect()
}

/// `file` gives the frames that LLVM reads from `plain`.
fn assert_agrees(shop: &Workshop, file: &str, plain: &str) {
    let addresses = library_addresses(shop, plain);
    let named = shop.name_local(file, addresses.iter().copied());
    assert!(
        named.has_frame("innermost") && named.account.refused.is_empty(),
        "{:?}",
        named.account
    );
    assert_eq!(named.frames, witness(shop, plain, &addresses));
}

#[test]
fn every_compiler_and_version_agrees_with_llvm() {
    let shop = Workshop::new();
    for compiler in ["gcc", "clang", "gcc -flto", "clang -fuse-ld=lld -flto"] {
        for format in ["-gdwarf-2", "-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -gdwarf64"] {
            println!("{compiler} {format}");
            shop.sh(&format!(
                "{compiler} -O1 -g {format} -DSEED=1 -shared -fPIC library.c -o lib.so"
            ));
            assert_agrees(&shop, "lib.so", "lib.so");
        }
    }
}

#[test]
fn every_architecture_agrees_with_llvm() {
    let shop = Workshop::new();
    for (prefix, options) in TARGETS {
        println!("{prefix} {options}");
        shop.sh(&format!(
            "{prefix}gcc -O1 -g -DSEED=1 -shared -fPIC {options} library.c -o plain.so"
        ));
        shop.sh(&format!("{prefix}objcopy --compress-debug-sections=zlib plain.so lib.so"));
        // LLVM takes MIPS16 addresses with their mode bit.
        let mode_bit = u64::from(options == "-mips16");
        let addresses: Vec<u64> = shop.function("plain.so", "hidden").step_by(2).collect();
        let for_llvm: Vec<u64> = addresses.iter().map(|address| address | mode_bit).collect();
        let named = shop.name_local("lib.so", addresses);
        named.assert_complete();
        assert_eq!(named.frames, witness(&shop, "plain.so", &for_llvm));
    }
}

#[test]
fn compressed_sections_read_like_plain_ones() {
    let shop = Workshop::with_library("");
    for method in ["zlib", "zlib-gnu", "zstd"] {
        shop.sh(&format!("objcopy --compress-debug-sections={method} full.so small.so"));
        assert!(shop.read("small.so").len() < shop.read("full.so").len());
        assert_agrees(&shop, "small.so", "full.so");
    }
}

#[test]
fn dwarf_names_functions_that_have_no_symbol() {
    let shop = Workshop::with_library("");
    shop.sh("objcopy --strip-all --keep-section='.debug_*' full.so unlisted.so");
    let brief = SymbolOptions { inlines: false, lines: false, ..shop.options() };
    shop.name_hidden(shop.local_module("unlisted.so"), &brief).assert_all("hidden");
}

#[test]
fn without_inlines_a_line_is_that_of_the_real_function() {
    let shop = Workshop::with_library("");
    let name = |inlines, lines| {
        let options = SymbolOptions { inlines, lines, ..shop.options() };
        shop.name_hidden(shop.local_module("full.so"), &options).frames
    };
    let (all, flat, unplaced) = (name(true, true), name(false, true), name(true, false));
    for ((all, flat), unplaced) in all.iter().zip(flat).zip(unplaced) {
        assert_eq!(all[all.len() - 1..], flat);
        assert_eq!(
            Vec::from_iter(all.iter().map(|frame| (frame.0.clone(), String::new(), 0))),
            unplaced
        );
    }
}

#[test]
fn discarded_functions_do_not_cover_real_ones() {
    // The long function's DWARF ends up at address zero, and reaches past all real code.
    let unused = format!("void unused(volatile int *p) {{ {} }}\n", "*p += 1;".repeat(3000));
    for linker in ["bfd", "gold", "lld"] {
        let shop = Workshop::new();
        shop.write("unused.c", &unused);
        let options = format!("-fuse-ld={linker} -ffunction-sections -Wl,--gc-sections");
        shop.sh(&format!("gcc -O1 -g -DSEED=1 {options} unused.c library.c -o full.so"));
        let named = shop.name_hidden(shop.local_module("full.so"), &shop.options());
        named.assert_complete();
        assert!(named.frames.iter().flatten().all(|frame| frame.1.ends_with("library.c")));
    }
}

#[test]
fn split_dwarf_is_read_from_objects_and_packages() {
    for (compiler, packer) in
        [("gcc -gdwarf-4", "dwp"), ("clang -gdwarf-5", "llvm-dwp"), ("gcc -gdwarf-5", "")]
    {
        let shop = Workshop::new();
        shop.sh(&format!("{compiler} -O1 -gsplit-dwarf -DSEED=1 -fPIC -c library.c"));
        shop.sh("gcc -shared library.o -o full.so");
        let name = |options| shop.name_hidden(shop.local_module("full.so"), options);
        let (plain, with_objects) = (shop.options(), shop.with_symbols(&["objects"]));
        let whole = name(&plain);
        whole.assert_complete();

        shop.sh("mkdir objects; mv library.dwo objects");
        let skeleton = name(&plain);
        skeleton.assert_refused("library.dwo");
        assert_eq!(skeleton.frames[0][0].2, whole.frames[0][0].2, "the line is still known");
        assert_eq!(name(&with_objects).frames, whole.frames);
        if !packer.is_empty() {
            shop.sh(&format!("{packer} objects/library.dwo -o full.so.dwp"));
            assert_eq!(name(&plain).frames, whole.frames);
        }
    }
}

const SPLIT_AND_RECURSIVE: &str = "
volatile int sink;
void report(int);
static void checked(int n) {
    if (__builtin_expect(n < 100, 1)) return;
    for (int i = 0; i < n; i++) { report(i); report(sink); report(n); report(sink * i); }
}
void once(int n) { checked(n); sink = 1; }
void (*kept)(int) = checked;
int fibonacci(int n) {
    return n < 2 ? sink : fibonacci(n - 1) * fibonacci(n - 2);
}";

#[test]
fn a_function_that_gcc_split_does_not_call_itself() {
    let shop = Workshop::new();
    shop.write("split.c", SPLIT_AND_RECURSIVE);
    shop.sh("gcc -O2 -g -shared -fPIC -fno-semantic-interposition split.c -o lib.so");
    let addresses: Vec<u64> = shop.functions("lib.so").into_iter().flat_map(|f| f.1).collect();
    let repeats = |all: &[Vec<SourceFrame>], name: &str| {
        all.iter().any(|frames| frames.iter().filter(|frame| frame.0.starts_with(name)).count() > 1)
    };
    assert!(repeats(&witness(&shop, "lib.so", &addresses), "checked"), "GCC did not split it");
    let frames = shop.name_local("lib.so", addresses).frames;
    assert!(!repeats(&frames, "checked") && repeats(&frames, "fibonacci"));
}

fn cpp_names(shop: &Workshop, options: &SymbolOptions) -> BTreeSet<String> {
    let functions = shop.functions("program").into_iter();
    let addresses = functions.filter(|function| function.0.contains("outer")).flat_map(|f| f.1);
    let named = Named::of(&profile(shop.local_module("program"), addresses), options);
    named.frames.into_iter().flatten().map(|frame| frame.0).collect()
}

#[test]
fn cpp_functions_have_one_name_whether_inlined_or_cloned() {
    let shop = Workshop::new();
    for compiler in ["g++", "g++ -gdwarf-4", "clang++"] {
        shop.sh(&format!("{compiler} -O2 -g scopes.cpp -o program"));
        let names = cpp_names(&shop, &shop.options());
        let (lambdas, plain): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| name.ends_with("::operator()"));
        let expected = [
            "outer::(anonymous namespace)::Private::method",
            "outer::(anonymous namespace)::in_anonymous",
            "outer::Public::method",
            "outer::Public::overloaded",
            "outer::cloned",
            "outer::file_static",
            "outer::generic<unsigned long>",
            "outer::run",
        ];
        assert_eq!(plain, expected, "{compiler}");
        assert_eq!(lambdas.len(), 3, "{compiler}: {lambdas:?}");
        assert!(lambdas.iter().all(|name| name.starts_with("outer::run(long)::")), "{lambdas:?}");
    }
}

#[test]
fn signatures_tell_overloads_apart() {
    let shop = Workshop::new();
    shop.sh("g++ -O2 scopes.cpp -o program");
    let names = cpp_names(&shop, &SymbolOptions { signatures: true, ..shop.options() });
    assert!(names.contains("outer::Public::overloaded(int)"), "{names:?}");
    assert!(names.contains("outer::Public::overloaded(double)"), "{names:?}");
}

#[test]
fn rust_names_have_no_hashes() {
    let shop = Workshop::new();
    let source = "pub mod inner {
        #[inline(always)] pub fn step(n: &mut u64) { *n = std::hint::black_box(*n) * 3 }
        #[inline(never)] pub fn spin(n: &mut u64) { step(n) }
    }";
    shop.write("work.rs", source);
    for options in ["-g", "-g -Csymbol-mangling-version=v0"] {
        shop.sh(&format!(
            "rustc -O {options} --crate-type lib --emit obj work.rs; gcc -shared work.o -o lib.so"
        ));
        let spin = shop.functions("lib.so").into_iter().find(|f| f.0.contains("spin")).unwrap();
        let named = shop.name_local("lib.so", spin.1);
        named.assert_all("work::inner::spin");
        assert!(named.has_frame("work::inner::step"), "{options}: {named:?}");
    }
}
