//! MIPS16e (MIPS Architecture for Programmers, volume IV-a).

use super::instruction::{Bits, Delay, Flow, Instruction, Op, Reach};
use super::mips::RA;
use super::text::Text;

const SP: u8 = 29;
/// The kernel's k0, which programs never use.
const TEMPORARY: u8 = 26;
const REGISTERS: [u8; 8] = [16, 17, 2, 3, 4, 5, 6, 7];
const JAL: u32 = 3;
const EXTEND: u32 = 30;

/// A `save` of ra, or an `addiu sp` that lowers it.
pub(super) fn is_prologue(text: &mut Text, address: u32) -> bool {
    let is_save = |half| half & 0xffc0 == 0x64c0;
    match text.half(address) {
        first if first >> 11 == EXTEND => is_save(text.half(address + 2)),
        first if is_save(first) || first & 0xff80 == 0x6380 => {
            !matches!(text.half(address.wrapping_sub(2)) >> 11, EXTEND | JAL)
        }
        _ => false,
    }
}

/// What the instruction at `at` reads, if it looks like a load of a later word.
pub(super) fn literal_address(text: &mut Text, at: u32) -> Option<u32> {
    let half = Some(text.half(at)).filter(|half| half >> 11 == 22)?;
    let (before, prefix) = (at.wrapping_sub(2), Bits(text.half(at.wrapping_sub(2))));
    Some(match prefix.field(11, 5) {
        EXTEND => (before & !3).wrapping_add(prefix.gather([(0, 5), (5, 6)]) << 5 | half & 31),
        _ => (at & !3).wrapping_add(4 * (half & 0xff)),
    })
}

/// In a delay slot, the pc is that of the jump, `jump_bytes` before.
pub(super) fn decode(text: &mut Text, at: u32, jump_bytes: u8, out: &mut Instruction) {
    let (first, second) = (Bits(text.half(at)), Bits(text.half(at + 2)));
    let (half, prefix) = match first.field(11, 5) {
        JAL => {
            let index = first.gather([(0, 5), (5, 5)]) << 16 | second.0;
            out.flow = Flow::Call(Some((at + 4) & 0xf000_0000 | index << 2));
            return out.delay = Delay::Always;
        }
        EXTEND => (second, Some(first)),
        _ => {
            out.bytes = 2;
            (first, None)
        }
    };
    let extended =
        prefix.map(|prefix| prefix.gather_signed([(0, 5), (5, 6)]) << 5 | half.field(0, 5) as i32);
    // Only the short forms scale their immediates.
    let unsigned = |bits, scale: i32| extended.unwrap_or(half.field(0, bits) as i32 * scale);
    let signed = |bits, scale: i32| extended.unwrap_or(half.signed(0, bits) * scale);
    let [x, y, z] = [8, 5, 2].map(|low| REGISTERS[half.field(low, 3) as usize]);
    let (next, pc) = (at + u32::from(out.bytes), at.wrapping_sub(jump_bytes.into()) & !3);

    match half.field(11, 5) {
        0 => out.add(x, SP, unsigned(8, 4)),
        1 => out.op(Op::Address { to: x, address: pc.wrapping_add_signed(unsigned(8, 4)) }),
        2 => out.jump(next, 2 * signed(11, 1)),
        4 | 5 => out.branch(next, 2 * signed(8, 1)),
        6 if half.field(0, 2) == 0 => {
            let short = (half.field(2, 3) + 7) % 8 + 1;
            out.shift_left(x, y, prefix.map_or(short, |prefix| prefix.field(6, 5)));
        }
        6 => out.kill(x),
        8 if !half.bit(4) => {
            let long = |prefix: Bits| prefix.gather_signed([(0, 4), (4, 7)]) << 4;
            let amount = prefix.map_or(half.signed(0, 4), |p| long(p) | half.field(0, 4) as i32);
            out.add(y, x, amount);
        }
        9 => out.add(x, x, signed(8, 1)),
        11 => out.op(Op::Limit(unsigned(8, 1) as u32)),
        12 => match half.field(8, 3) {
            0 | 1 => out.branch(next, 2 * signed(8, 1)),
            2 => out.transfer(false, 1 << RA, SP, unsigned(8, 4)),
            3 => out.add(SP, SP, signed(8, 8)),
            4 => save_or_restore(half, prefix, out),
            5 => out.add(half.gather([(3, 2), (5, 3)]) as u8, REGISTERS[half.0 as usize & 7], 0),
            7 => out.add(y, half.small(0, 5), 0),
            _ => out.flow = Flow::Invalid,
        },
        // MIPS16e2 puts `lui` and logical operations in the spare bits of an extended `li`.
        13 if prefix.is_some() && half.field(5, 3) != 0 => out.kill(x),
        13 => out.op(Op::Constant { to: x, value: unsigned(8, 1) & 0xffff }),
        16 | 20 => out.kill(y),
        code @ (17 | 21) => out.load_part(y, x, unsigned(5, 2), 2, code == 17),
        18 if prefix.is_some() && half.field(5, 3) != 0 => out.kill(x),
        code @ (18 | 26) => out.transfer(code == 18, 1 << x, SP, unsigned(8, 4)),
        code @ (19 | 27) => out.transfer(code == 19, 1 << y, x, unsigned(5, 4)),
        22 => {
            out.op(Op::Address { to: TEMPORARY, address: pc });
            out.transfer(true, 1 << x, TEMPORARY, unsigned(8, 4));
        }
        28 if half.field(0, 2) == 1 => out.sum(z, x, y),
        28 if half.field(0, 2) == 3 => out.op(Op::Difference { to: z, left: x, right: y }),
        29 => two_registers(half, x, y, out),
        10 | 14 | 24 | 25 => {}
        _ => out.flow = Flow::Invalid,
    }
}

fn two_registers(half: Bits, x: u8, y: u8, out: &mut Instruction) {
    match half.field(0, 5) {
        0 => {
            out.flow = match (half.bit(6), half.bit(5)) {
                (true, true) => Flow::Invalid,
                (true, false) => Flow::Call(None),
                (false, through_ra) => Flow::Indirect(if through_ra { RA } else { x }, Reach::Any),
            };
            out.delay = if half.bit(7) { Delay::None } else { Delay::Always };
        }
        1 | 5 => out.flow = Flow::Trap,
        3 => out.op(Op::LimitBy(x, y)),
        2 | 10 | 24..=27 => {}
        4 | 6 | 7 => out.kill(y),
        11 => out.op(Op::Multiply { to: x, from: y, factor: -1 }),
        12..=18 => out.kill(x),
        _ => out.flow = Flow::Invalid,
    }
}

/// The registers lie at the top of the frame, in the order of their numbers.
fn save_or_restore(half: Bits, prefix: Option<Bits>, out: &mut Instruction) {
    let mut registers = half.field(6, 1) << RA | half.field(5, 1) << 16 | half.field(4, 1) << 17;
    let units = match prefix {
        Some(prefix) => {
            let extra = prefix.field(8, 3);
            registers |= ((1 << extra.min(6)) - 1) << 18 | u32::from(extra == 7) << 30;
            prefix.field(4, 4) << 4 | half.field(0, 4)
        }
        None => (half.field(0, 4) + 15) % 16 + 1,
    };
    let (frame_bytes, saved_bytes) = (8 * units as i32, 4 * registers.count_ones() as i32);
    if half.bit(7) {
        out.transfer(false, registers, SP, -saved_bytes);
        out.add(SP, SP, -frame_bytes);
    } else {
        out.transfer(true, registers, SP, frame_bytes - saved_bytes);
        out.add(SP, SP, frame_bytes);
    }
}
