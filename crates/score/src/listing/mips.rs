//! MIPS32 and MIPS16e as objdump prints them, with the o32 register names.

use super::{DelaySlot, Effect, Flow, Line, Meaning, Operand, Operator};
use super::{memory, number, operand, position};

const REGISTERS: [&str; 32] = [
    "zero", "at", "v0", "v1", "a0", "a1", "a2", "a3", "t0", "t1", "t2", "t3", "t4", "t5", "t6",
    "t7", "s0", "s1", "s2", "s3", "s4", "s5", "s6", "s7", "t8", "t9", "k0", "k1", "gp", "sp", "s8",
    "ra",
];
const SP: u8 = 29;

/// These name a general register first and leave it alone.
const READERS: [&str; 25] = [
    "sw", "sh", "sb", "swl", "swr", "mtc1", "mthc1", "ctc1", "mthi", "mtlo", "mult", "multu",
    "madd", "maddu", "msub", "msubu", "div", "divu", "teq", "tne", "tge", "tgeu", "tlt", "cmp",
    "cmpi",
];

pub(super) fn meaning(line: &Line) -> Meaning {
    let name = line.mnemonic;
    let flow = match (name, line.target()) {
        ("jal" | "jalx" | "bal" | "bgezal" | "bltzal", target) => Flow::Call(target),
        ("jalr" | "jalrc", _) => Flow::Call(None),
        ("j" | "b", Some(target)) => Flow::Jump(target),
        ("jr" | "jrc", _) => Flow::Indirect,
        ("break", _) => Flow::Trap,
        ("teq", _) if line.operands.starts_with("zero,zero") => Flow::Trap,
        (_, Some(target)) if name.starts_with('b') => Flow::Branch(target),
        _ => Flow::Next,
    };
    let delay_slot = match flow {
        Flow::Next | Flow::Trap => None,
        _ if line.has_mode_bit && (name.starts_with('b') || name.ends_with('c')) => None,
        Flow::Branch(_) if name.ends_with('l') => Some(DelaySlot::IfTaken),
        _ => Some(DelaySlot::Always),
    };
    let words: Vec<_> = line.operands.split(',').collect();
    let effects = match name {
        "save" | "restore" => save_or_restore(name == "save", &words),
        _ if flow == Flow::Next => effect(line, &words).into_iter().collect(),
        _ => Vec::new(),
    };
    Meaning { effects, flow, condition: None, delay_slot }
}

fn effect(line: &Line, words: &[&str]) -> Option<Effect> {
    let (to, rest) = (position(&REGISTERS, words[0])?, &words[1..]);
    let operands: Vec<_> = rest.iter().map(|word| operand(word, &REGISTERS)).collect();
    let place = rest.first().and_then(|word| memory(word, &REGISTERS));
    let zero = Some(Operand::Number(0));
    Some(match (line.mnemonic, place) {
        ("lw", Some((base, offset))) => Effect::Load { to, base, offset },
        ("lw", None) => {
            line.target().map_or(Effect::Clobber(to), |address| Effect::Literal { to, address })
        }
        ("sw", Some((base, offset))) => Effect::Store { from: to, base, offset },
        (name, _) if READERS.contains(&name) => return None,
        ("slt" | "sltu" | "slti" | "sltiu", _) if line.has_mode_bit => Effect::Clobber(24),
        ("addu" | "addiu" | "add" | "addi", _) => Effect::compute(to, Operator::Add, &operands),
        ("subu" | "sub", _) => Effect::compute(to, Operator::Subtract, &operands),
        ("ori", _) => Effect::compute(to, Operator::Or, &operands),
        ("sll", _) => Effect::compute(to, Operator::ShiftLeft, &operands),
        ("move" | "li", _) => Effect::compute(to, Operator::Add, &[operands[0], zero]),
        ("neg" | "negu", _) => {
            let from = operands.first().copied().unwrap_or(Some(Operand::Register(to)));
            Effect::compute(to, Operator::Subtract, &[zero, from])
        }
        ("lui", _) => Effect::constant(to, number(rest[0])? << 16),
        _ => Effect::Clobber(to),
    })
}

/// `save a0-a1,40,ra,s0-s1`: the registers after the size go to the frame's top, highest first.
fn save_or_restore(is_save: bool, words: &[&str]) -> Vec<Effect> {
    let mut words = words.iter().skip_while(|word| number(word).is_none());
    let size = words.next().and_then(|word| number(word)).unwrap_or_default();
    let mut saved = Vec::new();
    for word in words {
        let (low, high) = word.split_once('-').unwrap_or((word, word));
        let range = position(&REGISTERS, low)..=position(&REGISTERS, high);
        saved.extend((16..=23).chain([30, 31]).filter(|&number| range.contains(&Some(number))));
    }
    saved.sort();
    let slots = saved.into_iter().rev().zip((1..).map(|index| size - 4 * index));
    if is_save {
        let stores = slots.map(|(from, offset)| Effect::Store { from, base: SP, offset });
        [Effect::add(SP, SP, -size)].into_iter().chain(stores).collect()
    } else {
        let loads = slots.map(|(to, offset)| Effect::Load { to, base: SP, offset });
        loads.chain([Effect::add(SP, SP, size)]).collect()
    }
}
