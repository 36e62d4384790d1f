//! Which of a symbol table's entries names an address.

use crate::workshop::{Named, Workshop, profile};

const ALIASES: &str = r#"
int __internal_get(void) { return 1; }
extern int get(void) __attribute__((weak, alias("__internal_get")));
extern int get64(void) __attribute__((weak, alias("__internal_get")));

int release(void) { return 2; }
__asm__(".symver release, old@V1");

int versioned_body(void) { return 3; }
__asm__(".symver versioned_body, versioned@@V2");

static int fast(void) { return 4; }
static void *pick(void) { return fast; }
int chosen(void) __attribute__((ifunc("pick")));
"#;

#[test]
fn the_public_alias_wins_with_and_without_a_full_table() {
    let shop = Workshop::new();
    shop.write("aliases.c", ALIASES);
    shop.write("versions", "V1 { }; V2 { local: versioned_body; } V1;");
    shop.sh("gcc -shared -fPIC aliases.c -Wl,--version-script=versions -o full.so");
    shop.sh("strip full.so -o stripped.so");
    shop.remove_section_headers("full.so", "bare.so");
    let starts = ["__internal_get", "release", "versioned_body", "pick"];
    let starts = starts.map(|name| shop.label("full.so", name));
    for (file, resolver) in
        [("full.so", "pick"), ("stripped.so", "chosen.resolver"), ("bare.so", "chosen.resolver")]
    {
        assert_eq!(
            shop.name_local(file, starts).functions(),
            ["get", "release", "versioned", resolver]
        );
    }
}

const ASSEMBLY: &str = "
    .text
    .globl unsized, sized
unsized:
    .fill 8, 1, 0x90
private:
    .fill 8, 1, 0x90
    .type sized, @function
sized:
    .fill 4, 1, 0x90
inner_label:
    .fill 4, 1, 0x90
    .size sized, . - sized
    .fill 8, 1, 0x90
    .section .note.GNU-stack
";

#[test]
fn a_label_with_no_size_reaches_only_as_far_as_is_certain() {
    let shop = Workshop::new();
    shop.write("code.s", ASSEMBLY);
    shop.sh(
        "gcc -shared code.s -o full.so; strip -x full.so -o public.so; strip full.so -o bare.so",
    );
    let start = shop.label("full.so", "unsized");
    let probes = [start + 4, start + 12, start + 22, start + 28];

    let unknown = "[unknown in full.so]";
    assert_eq!(
        shop.name_local("full.so", probes).functions(),
        ["unsized", "private", "sized", unknown]
    );
    for file in ["public.so", "bare.so"] {
        let unknown = &format!("[unknown in {file}]")[..];
        assert_eq!(shop.name_local(file, probes).functions(), [unknown, unknown, "sized", unknown]);
    }

    // The unwinder may know that the function starts at the label.
    let mut recorded = profile(shop.local_module("bare.so"), [start + 4, start]);
    recorded.locations[0].function_start = Some(recorded.locations[1].offset);
    Named::of(&recorded, &shop.options()).assert_all("unsized");
}

#[test]
fn a_stripped_object_is_not_billed_to_the_start_up_code_before_it() {
    let shop = Workshop::new();
    shop.write("first.c", "static int a(int n) { return n * 7; }\nint b(int n) { return a(n); }");
    shop.sh("gcc -c -fPIC -fno-asynchronous-unwind-tables first.c; gcc -shared first.o -o full.so");
    shop.sh("strip --strip-unneeded first.o; gcc -shared first.o -o mixed.so");
    shop.name_local("mixed.so", shop.function("full.so", "a"))
        .assert_unnamed("outside every symbol");
}

#[test]
fn mini_debug_info_adds_the_private_symbols() {
    let shop = Workshop::with_library("");
    shop.sh(
        "objcopy --only-keep-debug full.so mini; objcopy -S --keep-symbol=hidden mini; xz mini",
    );
    shop.sh("objcopy --add-section .gnu_debugdata=mini.xz stripped.so");
    for name in ["hidden", "exported"] {
        shop.name_local("stripped.so", shop.function("full.so", name)).assert_all(name);
    }
}

#[test]
fn dots_in_go_programs_are_part_of_the_name() {
    let shop = Workshop::new();
    shop.write("go.c", "int cold(void) __asm__(\"main.cold\");\nint cold(void) { return 1; }");
    shop.sh("gcc -shared go.c -o gcc.so; objcopy --add-section .go.buildinfo=go.c gcc.so go.so");
    let start = [shop.label("go.so", "main.cold")];
    shop.name_local("gcc.so", start).assert_all("main");
    shop.name_local("go.so", start).assert_all("main.cold");
}
