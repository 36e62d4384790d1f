//! Any bytes as code, tables or stack give an answer, with no panic and no endless loop.

use crate::support::{Loaded, Tables};
use pocketprof_elf::{
    Arch, ElfAddr, Endian, FileOffset, Headers, Layout, Machine, RuntimeAddr, Segment, Span,
};
use pocketprof_lab::process::Run;
use pocketprof_unwind::{Call, Frames, Image, Pc, Registers, Rule, Scratch, Stack, walk};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::sync::LazyLock;

const CODE_BYTES: usize = 2048;

/// Some code of each architecture's C library. Damaged real code gets further than noise does.
static SAMPLES: LazyLock<Vec<(Machine, Vec<u8>)>> = LazyLock::new(|| {
    let sample = |arch: pocketprof_lab::Arch| {
        let path = arch.tool("gcc").arg("-print-file-name=libc.so.6").text().unwrap();
        let file = Loaded::open(path.trim().as_ref(), Tables::None);
        (file.image.headers().machine, file.bytes[256 << 10..768 << 10].to_vec())
    };
    pocketprof_lab::Arch::ALL.map(sample).into()
});

fn config() -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(1500, |cases| cases.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// One segment that is all of `code`, and all of it also each kind of table.
fn headers(machine: Machine, address: u64, has_tables: bool) -> Headers {
    let (offset, address, size) = (FileOffset(0), ElfAddr(address), CODE_BYTES as u64);
    let table = has_tables.then_some(Span { offset, address, size });
    Headers {
        machine,
        entry: ElfAddr(address.0.wrapping_add(64)),
        layout: Layout(vec![Segment { offset, address, size, executable: true }]),
        headers_end: offset,
        build_id: None,
        dynamic: None,
        eh_frame_hdr: None,
        arm_exidx: table.filter(|_| machine.arch == Arch::Arm),
        text: None,
        eh_frame: table,
        debug_frame: table,
        debug_frame_is_compressed: false,
    }
}

/// Every address is in the code, so that walks go far.
struct Everywhere<'a> {
    code: &'a Vec<u8>,
    image: Image,
    scratch: Scratch,
    frames: usize,
}

impl Frames for Everywhere<'_> {
    fn push(&mut self, pc: Pc, _: u64) -> Option<Rule> {
        self.frames += 1;
        let offset = FileOffset(pc.address.0 % CODE_BYTES as u64);
        let is_return = pc.is_return && pc.address.0 >> 16 & 3 == 0;
        let info = self.image.frame_at(self.code, offset, is_return, &mut self.scratch);
        assert!(info.function_start.is_none_or(|start| start.0 < CODE_BYTES as u64));
        Some(info.rule)
    }

    fn call_before(&mut self, address: RuntimeAddr) -> Call {
        self.image.call_before(self.code, FileOffset(address.0 % CODE_BYTES as u64))
    }
}

fn addresses() -> impl Strategy<Value = u64> {
    let ends = [1 << 31, 1 << 32, 0].map(|end: u64| end.wrapping_sub(CODE_BYTES as u64));
    let near_ends = ends.map(|address| address - 4096);
    prop::sample::select([[0, 0x1_0000, 0xffff_fc00], ends, near_ends].concat())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_code_and_stack_end_the_walk(
        (sample, start, is_swapped, has_tables) in (0..8usize, 0..100_000usize, prop::bool::weighted(0.1), prop::bool::weighted(0.3)),
        damage in prop_oneof![vec((0..CODE_BYTES, any::<u8>()), 0..60), vec((0..CODE_BYTES, any::<u8>()), 4000)],
        (address, sp) in (addresses(), addresses()),
        pcs in vec(any::<u64>(), 8),
        bytes in vec(any::<u8>(), 0..512),
    ) {
        let (mut machine, library) = (SAMPLES[sample].0, &SAMPLES[sample].1);
        if is_swapped {
            machine.endian = Endian::Big;
        }
        let mut code = library[4 * start..][..CODE_BYTES].to_vec();
        for (at, byte) in damage {
            code[at] = byte;
        }
        let image = Image::new(headers(machine, address, has_tables));
        let mut process = Everywhere { code: &code, image, scratch: Scratch::default(), frames: 0 };
        for pc in pcs {
            let mut registers = Registers::default();
            registers.pc = pc;
            (0..32).for_each(|register| registers.set(register, sp + (pc >> register & 0x38)));
            process.frames = 0;
            walk(machine, registers, Stack { start: sp, bytes: &bytes }, &mut process);
            // Each frame but the first two takes at least a byte of the stack.
            prop_assert!(process.frames <= bytes.len() + 2);
        }
    }
}
