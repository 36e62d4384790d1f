//! Damaged files cost names, and never a panic or a hang.

use crate::workshop::{Named, Workshop, profile};
use pocketprof_profile::{Module, ModuleKind};

/// xorshift64, so that a failure repeats.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit as u64) as usize
    }

    /// Overwrites a few runs that are not padding, often with the values that break arithmetic.
    fn mutated(&mut self, intact: &[u8], targets: &[usize]) -> Vec<u8> {
        let mut bytes = intact.to_vec();
        for _ in 0..=self.below(6) {
            let value =
                [0, 0xff, 0x80, 0x7f, self.below(256) as u8, self.below(256) as u8][self.below(6)];
            let (at, length) = (targets[self.below(targets.len())], 1 << self.below(4));
            bytes[at..].iter_mut().take(length).for_each(|byte| *byte = value);
        }
        bytes
    }
}

fn rounds() -> usize {
    std::env::var("POCKETPROF_MUTATIONS").map_or(300, |count| count.parse().unwrap())
}

#[test]
fn mutated_files_never_panic() {
    let shop = Workshop::new();
    let c = "-O1 -g -DSEED=1 -shared -fPIC library.c -o intact";
    let builds = [
        "g++ -O2 -g scopes.cpp -o intact".to_owned(),
        "clang++ -O2 -g -gz scopes.cpp -o intact".to_owned(),
        format!("gcc -gsplit-dwarf {c}"),
        format!("gcc {c}; objcopy --compress-debug-sections=zstd intact"),
        format!("mips-linux-gnu-gcc -gdwarf-4 {c}"),
        format!("arm-linux-gnueabihf-gcc -Wl,--build-id=none {c}"),
        format!("aarch64-linux-gnu-gcc {c}; llvm-objcopy --strip-sections intact"),
        format!("i686-linux-gnu-gcc {c}; llvm-objcopy --strip-sections intact"),
    ];
    let mut random = Random(0x9e37_79b9_7f4a_7c15);
    for build in builds {
        shop.sh(&build);
        let intact = shop.read("intact");
        shop.write("file", &intact);
        let module = shop.local_module("file");
        let code = module.layout.0.iter().find(|segment| segment.executable).unwrap();
        let addresses = (code.address.0..code.address.0 + code.size).step_by(7);
        let mut recorded = profile(module.clone(), addresses);
        assert!(Named::of(&recorded, &shop.options()).has_frame("main"), "{build}");

        let targets: Vec<usize> = (0..intact.len()).filter(|&at| intact[at] != 0).collect();
        for round in 0..rounds() {
            let image = random.mutated(&intact, &targets);
            shop.write("file", &image);
            // An image is taken on trust, so its damage reaches past the identity check.
            let as_image = Module { kind: ModuleKind::Virtual, image, ..module.clone() };
            recorded.modules[0] = if round % 2 == 0 { module.clone() } else { as_image };
            assert!(Named::of(&recorded, &shop.options()).frames.iter().all(|f| !f.is_empty()));
        }
    }
}

#[test]
fn a_cut_file_gives_right_names_or_none() {
    let shop = Workshop::with_library("");
    let (intact, exported) = (shop.read("full.so"), shop.function("full.so", "exported").start);
    shop.write("cut.so", &intact);
    let recorded = profile(shop.local_module("cut.so"), [exported]);
    for length in (0..intact.len()).step_by(61) {
        shop.write("cut.so", &intact[..length]);
        let named = Named::of(&recorded, &shop.options());
        if named.functions() != ["exported"] {
            named.assert_unnamed("");
            named.assert_refused("cut.so");
        }
    }
}
