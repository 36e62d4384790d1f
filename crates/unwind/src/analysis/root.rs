//! Recognises the code that processes and threads start in.

use crate::decode::{Convention, Cursor, Delay, Flow, Isa, Op, Reach, Text};

/// Start-up code makes its last call within this many bytes.
const MAX_ENTRY_BYTES: u32 = 192;
/// A thread's first code ends it within this many instructions of its function's return.
const MAX_EXIT_INSTRUCTIONS: usize = 5;
const MAX_START_INSTRUCTIONS: usize = 12;

/// Whether `address` is in the code at the file's entry point, and that code has no caller.
///
/// Many libraries have an entry point that is an ordinary function, which saves or uses its link
/// register.
pub(super) fn is_process_root(
    text: &mut Text,
    isa: Isa,
    entry: u32,
    address: u32,
    is_return: bool,
) -> bool {
    if address.wrapping_sub(entry) > MAX_ENTRY_BYTES {
        return false;
    }
    let link = isa.convention().followed[0];
    let mut cursor = Cursor::new(isa, entry);
    while cursor.address.wrapping_sub(entry) < MAX_ENTRY_BYTES {
        let instruction = cursor.next(text);
        let saves_link =
            |op: &Op| matches!(op, Op::Store { registers, .. } if registers >> link & 1 == 1);
        if instruction.delay != Delay::None {
            cursor.next(text);
        }
        match instruction.flow {
            _ if instruction.ops().iter().any(saves_link) => return false,
            // musl's MIPS code starts with a call over the words that it finds the GOT by.
            Flow::Call(Some(target))
                if (isa, instruction.address) == (Isa::Mips, entry) && target > entry =>
            {
                cursor.address = target;
            }
            Flow::Call(_) if is_return && cursor.address != address => {}
            Flow::Call(_) => return is_return || address < cursor.address,
            Flow::Indirect(register, reach) if register == link || reach == Reach::Away => {
                return false;
            }
            _ => {}
        }
    }
    false
}

/// Whether the code at `address` resets sp and jumps away, as musl's dynamic linker does to start
/// the program.
///
/// On RISC-V only tail calls lead from there to the caller of `main`, which is thus left with the
/// return address of the dynamic linker's last call.
pub(crate) fn starts_program(text: &mut Text, isa: Isa, address: u32) -> bool {
    let Convention { sp, frame_pointer, .. } = *isa.convention();
    let mut cursor = Cursor::new(isa, address);
    let mut sets_sp = false;
    for _ in (0..MAX_START_INSTRUCTIONS).filter(|_| isa == Isa::Riscv) {
        let instruction = cursor.next(text);
        match (instruction.flow, instruction.ops()) {
            (Flow::Next, &[Op::Add { to, from, amount: 0 }]) => {
                sets_sp = to == sp && from != frame_pointer
            }
            (Flow::Next, _) => sets_sp = false,
            (flow, _) => return sets_sp && matches!(flow, Flow::Indirect(2.., _)),
        }
    }
    false
}

/// Whether `address` is where glibc's `makecontext` has a coroutine return to: a test of
/// `uc_link`. No call precedes it.
pub(crate) fn ends_coroutine(text: &mut Text, isa: Isa, address: u32) -> bool {
    let mut starts_at = |at: u32, first: u32, second_high_bits: u32, bits: u32| {
        text.word(at) == first && text.word(at + 4) >> (32 - bits) == second_high_bits
    };
    match isa {
        // `movs r0, r4; bne`
        Isa::Arm => starts_at(address, 0xe1b0_0004, 0x1a, 8),
        // `mov x0, x19; cbnz`, perhaps after a landing pad for indirect branches.
        Isa::Aarch64 => {
            [address, address + 4].into_iter().any(|at| starts_at(at, 0xaa13_03e0, 0xb5, 8))
        }
        // `move gp, s1; beqz s0`, where older assemblers move with `addu`.
        Isa::Mips => [0x0220_e025, 0x0220_e021]
            .into_iter()
            .any(|first| starts_at(address, first, 0x1200, 16)),
        _ => false,
    }
}

/// Whether the thread exits as soon as the call that returns to `address` does. So does a thread
/// library's own outer function, so this is only for code that is found to have no frame.
pub(super) fn exits_thread(text: &mut Text, isa: Isa, address: u32) -> bool {
    // `jalr s1; mv a0, s2`: the same for a coroutine.
    if isa == Isa::Riscv && text.word(address.wrapping_sub(2)) == 0x854a_9482 {
        return true;
    }
    let convention = isa.convention();
    let mut cursor = Cursor::new(isa, address);
    let mut is_exit = false;
    for _ in 0..MAX_EXIT_INSTRUCTIONS {
        let instruction = cursor.next(text);
        match *instruction.ops() {
            _ if instruction.flow != Flow::Next => break,
            [Op::SystemCall] => return is_exit,
            [Op::Constant { to, value: number } | Op::Add { to, from: 0, amount: number }]
                if to == convention.call_number =>
            {
                is_exit = number == convention.final_numbers[0];
            }
            _ => {}
        }
    }
    false
}
