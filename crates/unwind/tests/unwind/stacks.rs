//! Whole walks of stacks that real programs dumped under qemu-user, whose signal frames are Linux's.

use crate::support::{Built, Loaded, Tables};
use pocketprof_elf::{
    Arch as Family, ElfAddr, Endian, FileOffset, Layout, Machine, RuntimeAddr, Segment,
};
use pocketprof_lab::Arch;
use pocketprof_unwind::{Abi, Call, Frames, Pc, Registers, Rule, Stack, WalkEnd, walk};
use std::process::Command;

const PAGE_BYTES: u64 = 4096;
const OWN_FUNCTIONS: [&str; 6] =
    ["with_alloca", "with_large_frame", "on_rt_signal", "on_plain_signal", "run", "main"];

struct Process<'a> {
    built: &'a Built,
    program: Loaded,
    /// The code that handlers return to, where the C library brings none.
    page: Loaded,
    page_address: u64,
    names: Vec<&'a str>,
}

impl Frames for Process<'_> {
    fn push(&mut self, pc: Pc, _: u64) -> Option<Rule> {
        let address = pc.address.0;
        let in_page = address.wrapping_sub(self.page_address);
        let info = self.program.frame_at(address, pc.is_return);
        let rule = info.or_else(|| self.page.frame_at(in_page, pc.is_return))?.rule;
        let mut symbols = self.built.symbols.iter();
        let symbol = symbols.rfind(|symbol| symbol.0 + 2 * u64::from(pc.is_return) <= address);
        match (rule, symbol) {
            _ if !rule.is_frame() => {}
            (Rule::Signal(_), _) => self.names.push("signal"),
            (_, Some((_, name))) if OWN_FUNCTIONS.contains(&name.as_str()) => self.names.push(name),
            _ => {}
        }
        Some(rule)
    }

    fn call_before(&mut self, address: RuntimeAddr) -> Call {
        let Loaded { image, bytes, .. } = &self.program;
        let offset = image.headers().layout.offset(ElfAddr(address.0));
        offset.map_or(Call::None, |offset| image.call_before(bytes, offset))
    }
}

fn check(arch: Arch, options: &str, tables: &[Tables]) {
    let options = format!("{options} -O2 -static -pthread -Wl,--eh-frame-hdr");
    let built = Built::new(arch, "signals.c", include_str!("cases/signals.c"), &options);
    for arguments in [&[][..], &["thread"], &["coroutine"]] {
        let is_native = Arch::host().unwrap() == arch;
        let runner = if is_native { "env".into() } else { format!("qemu-{}", arch.qemu) };
        let output = Command::new(runner).arg(&built.path).args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let (line, rest) =
            output.stdout.split_at(output.stdout.iter().position(|&b| b == b'\n').unwrap());
        let (pc, sp) = str::from_utf8(line).unwrap().split_once(' ').unwrap();
        let (pc, sp): (u64, u64) = (pc.parse().unwrap(), sp.parse().unwrap());
        let (page, bytes) = rest[1..].split_at(PAGE_BYTES as usize);

        for &tables in tables {
            let program = Loaded::open(&built.path, tables);
            let mut headers = program.image.headers().clone();
            let machine = headers.machine;
            let segment = Segment {
                offset: FileOffset(0),
                address: ElfAddr(0),
                size: PAGE_BYTES,
                executable: true,
            };
            (headers.layout, headers.entry) = (Layout(vec![segment]), ElfAddr(0));
            (headers.eh_frame_hdr, headers.arm_exidx) = (None, None);
            let page = Loaded::new(page.into(), headers);
            let page_address = pc - pc % PAGE_BYTES;
            let mut process =
                Process { built: &built, program, page, page_address, names: Vec::new() };

            let mut registers = Registers::default();
            registers.pc = pc;
            registers.set(Abi::of(machine.arch).unwrap().sp, sp);
            let end = walk(machine, registers, Stack { start: sp, bytes }, &mut process);
            let expected = "signal with_alloca on_rt_signal \
                signal with_alloca with_large_frame on_plain_signal signal with_alloca run";
            let outermost = if arguments.is_empty() { " main" } else { "" };
            assert_eq!(
                (process.names.join(" "), end),
                (format!("{expected}{outermost}"), WalkEnd::Root)
            );
        }
    }
}

const WITH_AND_WITHOUT: &[Tables] = &[Tables::Loaded, Tables::None];

#[test]
fn arm() {
    check(Arch::ARMV5, "", WITH_AND_WITHOUT);
    check(Arch::ARMV5, "-mthumb -Os", WITH_AND_WITHOUT);
}

#[test]
fn thumb() {
    check(Arch::ARMV7, "", WITH_AND_WITHOUT);
    check(Arch::ARMV7, "-funwind-tables", WITH_AND_WITHOUT);
}

#[test]
fn aarch64_with_signed_return_addresses() {
    check(Arch::AARCH64, "-mbranch-protection=pac-ret", WITH_AND_WITHOUT);
}

#[test]
fn mips() {
    check(Arch::MIPS, "", WITH_AND_WITHOUT);
    check(Arch::MIPSEL, "", WITH_AND_WITHOUT);
    check(Arch::MIPSEL, "-mips16", WITH_AND_WITHOUT);
}

#[test]
fn riscv() {
    check(Arch::RISCV64, "", WITH_AND_WITHOUT);
    check(Arch::RISCV64, "-msave-restore", WITH_AND_WITHOUT);
}

#[test]
fn x86() {
    check(Arch::I686, "-mstackrealign", &[Tables::Loaded]);
    check(Arch::X86_64, "", &[Tables::Loaded]);
}

/// Generated code at the first frame, with frame records above it and a root at `ROOT`.
struct Records {
    highest_address: u64,
    addresses: Vec<u64>,
}

const ROOT: u64 = 0x3000;

impl Frames for Records {
    fn push(&mut self, pc: Pc, _: u64) -> Option<Rule> {
        self.addresses.push(pc.address.0);
        Some(if pc.address.0 == ROOT { Rule::Root } else { Rule::UncheckedFramePointer })
    }

    fn call_before(&mut self, address: RuntimeAddr) -> Call {
        if [ROOT, self.highest_address - 3].contains(&address.0) {
            Call::Indirect
        } else {
            Call::None
        }
    }

    fn highest_address(&self) -> u64 {
        self.highest_address
    }
}

#[test]
fn frame_records_are_checked_and_unsigned_at_every_address_size() {
    let machine = Machine { arch: Family::Aarch64, is_64_bit: true, endian: Endian::Little };
    for bits in [39, 42, 47, 48, 52] {
        let highest_address = (1 << bits) - 1;
        let (caller, signature) = (highest_address - 3, 0x007f_ffff_ffff_ffff & !highest_address);
        for (outermost, end) in [(ROOT, WalkEnd::Root), (ROOT + 4, WalkEnd::NoRule)] {
            let words: [u64; 6] = [0x8020, caller | signature, 0, 0, 0, outermost | signature];
            let mut registers = Registers::default();
            registers.pc = 0x1000;
            registers.set(29, 0x8000);
            let mut frames = Records { highest_address, addresses: Vec::new() };
            let stack = Stack { start: 0x8000, bytes: &words.map(u64::to_le_bytes).concat() };
            assert_eq!(walk(machine, registers, stack, &mut frames), end);
            assert_eq!(
                frames.addresses,
                [0x1000, caller, ROOT][..2 + usize::from(outermost == ROOT)]
            );
        }
    }
}
