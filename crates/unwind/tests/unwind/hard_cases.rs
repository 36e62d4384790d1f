//! Assembly that defeats simple methods, with the right answer written at each place.
//!
//! In `cases/`, `fn NAME` starts a function. `= top RULE` asks about the next instruction, and
//! `= return RULE` about the return address there. Each is asked with cold caches and with warm
//! ones. A function start, where one is given, must be the last `fn`.

use crate::support::{Built, Loaded, Tables};
use pocketprof_elf::ElfAddr;
use pocketprof_lab::Arch;
use pocketprof_unwind::Rule;
use std::fmt::Write;

struct Question<'a> {
    line: usize,
    function: &'a str,
    is_return: bool,
    rule: &'a str,
}

/// `mode_bit` is set in return addresses, and on MIPS in all addresses.
fn check(arch: Arch, cases: &str, mode_bit: u64, tables: Tables) {
    let (mut source, mut questions, mut function) = (String::new(), Vec::new(), "");
    for (text, line) in cases.lines().zip(1..) {
        match text.trim().splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["fn", name] => {
                function = name;
                writeln!(source, ".globl {name}; .type {name}, %function; {name}:")
            }
            ["=", kind, rule] => {
                questions.push(Question { line, function, is_return: kind == "return", rule });
                writeln!(source, "line{line}:")
            }
            _ => writeln!(source, "{text}"),
        }
        .unwrap();
    }
    let built = Built::new(arch, "cases.s", &source, "-nostdlib -static -no-pie -e _start");
    let is_mips = [Arch::MIPS, Arch::MIPSEL].contains(&arch);
    let mut warm = Loaded::open(&built.path, tables);
    let (mut failures, mut starts) = (Vec::new(), 0);
    for Question { line, function, is_return, rule } in &questions {
        let bit = if *is_return || is_mips { mode_bit } else { 0 };
        let address = built.address(&format!("line{line}")) | bit;
        for file in [&mut Loaded::open(&built.path, tables), &mut warm] {
            let info = file.frame_at(address, *is_return).unwrap();
            let found = file.describe(info.rule);
            if found != *rule {
                failures.push(format!("line {line}, in {function}: {found} instead of {rule}"));
            }
            let start = file.image.headers().layout.offset(ElfAddr(built.address(function)));
            if info.function_start.is_some() && info.rule != Rule::Root {
                starts += 1;
                if info.function_start != start {
                    failures.push(format!("line {line}: not the start of {function}"));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(
        starts > questions.len() || !cases.contains("fn plain"),
        "only {starts} of {} answers have a start",
        2 * questions.len()
    );
}

#[test]
fn arm() {
    check(Arch::ARMV7, include_str!("cases/arm.s"), 0, Tables::None);
}

#[test]
fn thumb() {
    check(Arch::ARMV7, include_str!("cases/thumb.s"), 1, Tables::None);
}

#[test]
fn arm_tables() {
    check(Arch::ARMV7, include_str!("cases/exidx.s"), 0, Tables::Loaded);
}

#[test]
fn mips_in_both_byte_orders() {
    for arch in [Arch::MIPS, Arch::MIPSEL] {
        check(arch, include_str!("cases/mips.s"), 0, Tables::None);
        check(arch, include_str!("cases/mips16.s"), 1, Tables::None);
    }
}

#[test]
fn riscv() {
    check(Arch::RISCV64, include_str!("cases/riscv.s"), 0, Tables::None);
}

#[test]
fn aarch64() {
    check(Arch::AARCH64, include_str!("cases/aarch64.s"), 0, Tables::None);
}

#[test]
fn arm_kernel_helpers() {
    check(Arch::ARMV7, include_str!("cases/kernel_helpers.s"), 0, Tables::None);
}
