//! Code that has no file on the device: the kernel, the vDSO and what JIT compilers generate.

use crate::workshop::{Named, Workshop, hex, profile};
use pocketprof_elf::{FileOffset, Identity};
use pocketprof_profile::{Life, Module, ModuleId, ModuleKind, Process, ProcessId, Profile, Symbol};
use pocketprof_symbols::SymbolOptions;
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

fn symbol(start: u64, size: u64, name: &str) -> Symbol {
    Symbol { start: FileOffset(start), size, name: name.to_owned() }
}

fn bare_module(kind: ModuleKind, path: &str) -> Module {
    Module { kind, path: path.into(), ..Module::default() }
}

#[test]
fn stored_kernel_names_are_demangled_and_bounded() {
    let shop = Workshop::new();
    let module = bare_module(ModuleKind::KernelModule, "[driver]");
    let mut recorded = profile(module, [0x100, 0x11f, 0x120, 0x130]);
    Named::of(&recorded, &shop.options()).assert_unnamed("kptr_restrict");

    let symbols =
        vec![symbol(0x100, 0x20, "poll.isra.0"), symbol(0x120, 0x10, "_RNvCs1_6driver5probe")];
    recorded.symbols.insert(ModuleId(0), symbols);
    let named = Named::of(&recorded, &shop.options());
    assert_eq!(named.functions(), ["poll", "poll", "driver::probe", "[unknown in driver]"]);
}

/// A stand-in kernel called `full.so`, and a profile of it running `slide` bytes higher.
fn slid_kernel(slide: u64) -> (Workshop, Profile) {
    let shop = Workshop::new();
    let options = "-O1 -g -DSEED=1 -fno-pic -mcmodel=kernel -static -nostdlib";
    let link = "-Wl,-Ttext=0xffffffff81000000,-e,main,--unresolved-symbols=ignore-all";
    shop.sh(&format!("gcc {options} {link} library.c -o full.so"));
    let module = Module {
        identity: shop.module("full.so").identity,
        ..bare_module(ModuleKind::Kernel, "[kernel]")
    };
    let mut recorded = profile(module, shop.function("full.so", "hidden").map(|at| at + slide));
    let stored = ["tiny_a", "hidden", "exported"].map(|name| {
        let range = shop.function("full.so", name);
        symbol(range.start + slide, range.end - range.start, name)
    });
    recorded.symbols.insert(ModuleId(0), stored.into());
    (shop, recorded)
}

#[test]
fn vmlinux_gives_lines_wherever_the_kernel_was_loaded() {
    for slide in [0, 0x1e00_0000] {
        let (shop, mut recorded) = slid_kernel(slide);
        let options = SymbolOptions { vmlinux: Some(shop.path("full.so")), ..shop.options() };
        assert!(!Named::of(&recorded, &shop.options()).has_frame("innermost"));
        Named::of(&recorded, &options).assert_complete();
        shop.copy("full.so", "build/linux/vmlinux");
        Named::of(&recorded, &shop.with_symbols(&["build"])).assert_complete();
        recorded.modules[0].identity = Identity::Unknown;
        Named::of(&recorded, &options).assert_complete();
    }
}

#[test]
fn another_kernels_vmlinux_is_refused() {
    let (shop, recorded) = slid_kernel(0x20_0000);
    let options = SymbolOptions { vmlinux: Some(shop.path("full.so")), ..shop.options() };
    let refusal = |change: fn(&mut Profile), reason| {
        let mut changed = recorded.clone();
        change(&mut changed);
        let named = Named::of(&changed, &options);
        assert!(!named.has_frame("innermost"));
        named.assert_refused(reason);
    };
    refusal(|other| other.modules[0].identity = Identity::BuildId(vec![0xab; 20]), "ran has abab");
    refusal(|hidden| hidden.symbols.clear(), "cannot be placed");
    refusal(
        |other| {
            other.modules[0].identity = Identity::Unknown;
            other.symbols.get_mut(&ModuleId(0)).unwrap()[0].start.0 -= 16;
        },
        "other places",
    );
}

#[test]
fn the_vdso_is_named_from_the_recorded_image() {
    let shop = Workshop::new();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let range =
        maps.lines().find(|line| line.ends_with("[vdso]")).unwrap().split(' ').next().unwrap();
    let (start, end) = range.split_once('-').unwrap();
    let mut image = vec![0; (hex(end) - hex(start)) as usize];
    std::fs::File::open("/proc/self/mem").unwrap().read_exact_at(&mut image, hex(start)).unwrap();
    shop.write("vdso", &image);

    let entry = hex(&shop.sh("nm -D vdso | grep ' __vdso_clock_gettime@' | cut -d' ' -f1"));
    let listing =
        shop.sh(&format!("objdump -d --start-address={entry} --stop-address={} vdso", entry + 9));
    let body =
        listing.split_once("jmp").map(|jump| hex(jump.1.split_whitespace().next().unwrap()) + 8);
    let module =
        Module { kind: ModuleKind::Virtual, path: "[vdso]".into(), image, ..shop.module("vdso") };
    let recorded = profile(module, [entry].into_iter().chain(body));
    Named::of(&recorded, &shop.options()).assert_all("__vdso_clock_gettime");

    let page = Module { image: vec![0; 64], ..bare_module(ModuleKind::Virtual, "[sigpage]") };
    Named::of(&profile(page, [8]), &shop.options()).assert_all("[unknown in sigpage]");
}

const MAP: &str =
    "1000 40 old code\r\n\r\nnonsense\n1000 20 LApp;.cold\n0x2000 0x10 _ZN3jit4stubEv";

fn jit_profile(pid: u32) -> Profile {
    let module =
        Module { owner: Some(ProcessId(0)), ..bare_module(ModuleKind::Anonymous, "//anon") };
    let mut recorded = profile(module, [0x1000, 0x1030, 0x2008, 0x3000]);
    recorded.processes.push(Process { pid, ..Process::default() });
    recorded
}

#[test]
fn a_perf_map_is_found_among_the_symbols() {
    let shop = Workshop::new();
    shop.write("heap/tmp/perf-42.map", MAP);
    Named::of(&jit_profile(43), &shop.with_symbols(&["heap"])).assert_unnamed("perf-PID.map");
    for path in ["heap", "heap/tmp/perf-42.map"] {
        let named = Named::of(&jit_profile(42), &shop.with_symbols(&[path]));
        assert_eq!(
            named.functions(),
            ["LApp;.cold", "old code", "jit::stub", "[unknown in generated code]"]
        );
    }
}

#[test]
fn a_perf_map_in_tmp_must_be_of_this_host_and_process() {
    let shop = Workshop::new();
    let pid = std::process::id();
    let map = tempfile::TempPath::try_from_path(format!("/tmp/perf-{pid}.map")).unwrap();
    std::fs::write(&map, MAP).unwrap();
    let minute = Duration::from_secs(60);
    let name = |host: &str, start: SystemTime, life| {
        let mut recorded = jit_profile(pid);
        recorded.setup.host_name = host.trim().to_owned();
        recorded.setup.start_unix_ns =
            start.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as u64;
        recorded.processes[0].life = life;
        Named::of(&recorded, &shop.options())
    };
    let (host, now) = (shop.sh("uname -n"), map.metadata().unwrap().modified().unwrap());
    assert!(name(&host, now - minute, Life::default()).has_frame("jit::stub"));
    name("a-board", now - minute, Life::default()).assert_unnamed("generated code");
    name(&host, now + minute, Life::default()).assert_refused("older than the process");
}
