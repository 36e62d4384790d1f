//! Recognises the stubs that linkers put in a PLT, and reads where each one jumps.
//!
//! The instructions are the only reliable source: the size and order of entries vary with the
//! linker, its version and its hardening options.

use pocketprof_elf::{Arch, Endian, Machine};

/// The longest stub, with its padding.
pub const MAX_STUB_BYTES: u64 = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The address of the GOT slot that it jumps through.
    Slot(u64),
    /// The same, counted from `DT_PLTGOT`.
    GotOffset(u64),
    /// What it hands to the lazy binder on x86: its place among the PLT's relocations.
    Pushed(u32),
    /// What it hands to the lazy binder on MIPS: an index into the dynamic symbols.
    Symbol(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stub {
    pub target: Target,
    pub size: u64,
}

/// Stubs start at multiples of this.
pub fn alignment(arch: Arch) -> u64 {
    if matches!(arch, Arch::X86 | Arch::X86_64) { 8 } else { 4 }
}

/// The stub that starts at `address`, whose bytes `code` starts with.
pub fn decode(machine: Machine, code: &[u8], address: u64) -> Option<Stub> {
    let little = Words { code, endian: Endian::Little };
    let native = Words { code, endian: machine.endian };
    let mut stub = match machine.arch {
        Arch::X86 | Arch::X86_64 => x86(machine.arch, code, address),
        // Big-endian ARM has had little-endian instructions since ARMv6.
        Arch::Arm => arm(little, address).or_else(|| arm(native, address)),
        Arch::Aarch64 => aarch64(little, address),
        Arch::Mips => mips(native),
        Arch::Riscv => riscv(little, address),
        Arch::Other(_) => None,
    }?;
    if let Target::Slot(slot) = &mut stub.target {
        *slot &= machine.word_mask();
    }
    Some(stub)
}

/// Where a function goes that is nothing but a direct jump, on x86.
pub fn x86_jump_target(code: &[u8], address: u64) -> Option<u64> {
    let jump = after_x86_prefixes(code);
    let (distance, size) = match *jump {
        [0xe9, a, b, c, d, ..] => (i32::from_le_bytes([a, b, c, d]).into(), 5),
        [0xeb, distance, ..] => (i64::from(distance as i8), 2),
        _ => return None,
    };
    Some(address.wrapping_add_signed((code.len() - jump.len()) as i64 + size + distance))
}

#[derive(Clone, Copy)]
struct Words<'a> {
    code: &'a [u8],
    endian: Endian,
}

impl Words<'_> {
    /// The instruction at `index`, if it equals `pattern` outside the `operands` bits.
    fn matching(self, index: usize, pattern: u32, operands: u32) -> Option<u32> {
        self.endian.u32(self.code, index * 4).filter(|word| word & !operands == pattern)
    }

    fn is(self, index: usize, pattern: u32) -> bool {
        self.matching(index, pattern, 0).is_some()
    }
}

fn through_slot(base: u64, distance: i64, size: usize) -> Option<Stub> {
    Some(Stub { target: Target::Slot(base.wrapping_add_signed(distance)), size: size as u64 })
}

/// Skips `endbr` and `bnd`.
fn after_x86_prefixes(code: &[u8]) -> &[u8] {
    let code = match code {
        [0xf3, 0x0f, 0x1e, 0xfa | 0xfb, rest @ ..] => rest,
        _ => code,
    };
    code.strip_prefix(&[0xf2]).unwrap_or(code)
}

fn x86(arch: Arch, code: &[u8], address: u64) -> Option<Stub> {
    const PUSH: u8 = 0x68;
    let rest = after_x86_prefixes(code);
    let prefix_bytes = code.len() - rest.len();
    let operand = |at| Endian::Little.u32(rest, at);
    // A bare jump is padded to 8 bytes; one with `endbr` or a lazy path, to 16.
    let size = if prefix_bytes >= 4 || rest.get(6) == Some(&PUSH) { 16 } else { 8 };
    let target = match (rest, arch) {
        ([0xff, 0x25, ..], Arch::X86_64) => {
            return through_slot(
                address,
                prefix_bytes as i64 + 6 + operand(2)? as i32 as i64,
                size,
            );
        }
        ([0xff, 0x25, ..], _) => Target::Slot(operand(2)?.into()),
        ([0xff, 0xa3, ..], Arch::X86) => Target::GotOffset(operand(2)? as i32 as u64),
        ([PUSH, _, _, _, _, 0xe9, ..] | [PUSH, _, _, _, _, 0xf2, 0xe9, ..], _) if size == 16 => {
            Target::Pushed(operand(1)?)
        }
        _ => return None,
    };
    Some(Stub { target, size: size as u64 })
}

fn arm(words: Words, address: u64) -> Option<Stub> {
    const BX_PC: u16 = 0x4778;
    // Thumb callers of old enter four bytes early, and switch to ARM there.
    let first = usize::from(words.endian.u16(words.code, 0)? == BX_PC);
    let pc = |index: usize| address.wrapping_add(index as u64 * 4 + 8);

    // lld, far from the GOT: ldr ip, 1f; add ip, ip, pc; ldr pc, [ip]; 1: .word
    if words.is(first, 0xe59f_c004) && words.is(first + 1, 0xe08c_c00f) {
        let distance = words.endian.u32(words.code, (first + 3) * 4)?;
        return through_slot(pc(first + 1), distance.into(), (first + 4) * 4);
    }
    // add ip, pc, #n; one or two of add ip, ip, #n; ldr pc, [ip, #n]!
    let immediate = |word: u32| i64::from((word & 0xff).rotate_right(2 * (word >> 8 & 0xf)));
    let mut distance = immediate(words.matching(first, 0xe28f_c000, 0xfff)?);
    for index in first + 1..first + 4 {
        if let Some(load) = words.matching(index, 0xe5bc_f000, 0xfff) {
            return through_slot(pc(first), distance + i64::from(load & 0xfff), (index + 1) * 4);
        }
        distance += immediate(words.matching(index, 0xe28c_c000, 0xfff)?);
    }
    None
}

/// [bti c]; adrp x16, page; ldr x17, [x16, #n]; add x16, x16, #n; [autia1716]; br x17
fn aarch64(words: Words, address: u64) -> Option<Stub> {
    let first = usize::from(words.is(0, 0xd503_245f));
    let adrp = words.matching(first, 0x9000_0010, 0x60ff_ffe0)?;
    let load = words.matching(first + 1, 0xf940_0211, 0x003f_fc00)?;
    let last = (first + 3..first + 5).find(|&index| words.is(index, 0xd61f_0220))?;
    let pages = ((adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3) as i32;
    let distance = (i64::from(pages << 11 >> 11) << 12) + i64::from(load >> 10 & 0xfff) * 8;
    through_slot(address.wrapping_add(first as u64 * 4) & !0xfff, distance, (last + 1) * 4)
}

fn mips(words: Words) -> Option<Stub> {
    const LW_OR_LD: u32 = 0x5000_0000;
    // Fixed-address programs: lui t7, high; lw t9, low(t7); then jr t9 and an addiu.
    if let Some(high) = words.matching(0, 0x3c0f_0000, 0xffff) {
        let low = words.matching(1, 0x8df9_0000, 0xffff | LW_OR_LD)?;
        return through_slot((high << 16) as i32 as u64, (low as i16).into(), 16);
    }
    // .MIPS.stubs: lw t9, -0x7ff0(gp); move t7, ra; [lui t8, high]; jalr t9; li t8, index
    words.matching(0, 0x8f99_8010, LW_OR_LD)?;
    words.matching(1, 0x03e0_7821, 0xc)?;
    let high = words.matching(2, 0x3c18_0000, 0xffff);
    let call = 2 + usize::from(high.is_some());
    words.matching(call, 0x0320_f809, 0)?;
    let low = words.endian.u32(words.code, (call + 1) * 4)? & 0xffff;
    let index = high.unwrap_or(0) << 16 | low;
    Some(Stub { target: Target::Symbol(index as usize), size: (call as u64 + 2) * 4 })
}

/// auipc t3, high; ld t3, low(t3); jalr t1, t3; nop
fn riscv(words: Words, address: u64) -> Option<Stub> {
    let high = words.matching(0, 0x0000_0e17, 0xffff_f000)?;
    let low = words.matching(1, 0x000e_2e03, 0xfff0_1000)?;
    words.matching(2, 0x000e_0367, 0)?;
    through_slot(address, i64::from((high & !0xfff) as i32) + i64::from(low as i32 >> 20), 16)
}
