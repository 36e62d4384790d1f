//! RV64GC as objdump prints it, with compressed instructions under their full names.

use super::{Effect, Flow, Line, Meaning, Operand, Operator, memory, number, operand, position};

const REGISTERS: [&str; 32] = [
    "zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4",
    "a5", "a6", "a7", "s2", "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4",
    "t5", "t6",
];

pub(super) fn meaning(line: &Line) -> Meaning {
    let operands = line.operands.split(" #").next().unwrap_or_default();
    let words: Vec<_> = operands.split(',').collect();
    let first = position(&REGISTERS, words[0]);
    let names_its_link = words.len() > 1 && first.is_some_and(|link| link != 1);
    let flow = match (line.mnemonic, line.target()) {
        ("jalr", _) if names_its_link => Flow::Indirect,
        ("jal", target) => Flow::Call(target),
        ("jalr", _) => Flow::Call(None),
        ("j", Some(target)) => Flow::Jump(target),
        ("jr" | "ret", _) => Flow::Indirect,
        ("ebreak" | "unimp", _) => Flow::Trap,
        (name, Some(target)) if name.starts_with('b') => Flow::Branch(target),
        _ => Flow::Next,
    };
    let first = first.filter(|_| flow == Flow::Next);
    let effect = first.and_then(|first| effect(line.mnemonic, first, &words[1..]));
    Meaning { effects: effect.into_iter().collect(), flow, ..Meaning::default() }
}

fn effect(mnemonic: &str, to: u8, rest: &[&str]) -> Option<Effect> {
    let operands: Vec<_> = rest.iter().map(|word| operand(word, &REGISTERS)).collect();
    let place = rest.first().and_then(|word| memory(word, &REGISTERS));
    Some(match (mnemonic, place) {
        ("ld", Some((base, offset))) => Effect::Load { to, base, offset },
        ("sd", Some((base, offset))) => Effect::Store { from: to, base, offset },
        ("sd" | "sw" | "sh" | "sb", _) => return None,
        ("add" | "addi", _) => Effect::compute(to, Operator::Add, &operands),
        ("sub", _) => Effect::compute(to, Operator::Subtract, &operands),
        // Only ever part of a constant, where the width makes no difference.
        ("addw" | "addiw", _) if rest[0] != "sp" => Effect::compute(to, Operator::Add, &operands),
        ("mv" | "li", _) => {
            Effect::compute(to, Operator::Add, &[operands[0], Some(Operand::Number(0))])
        }
        ("lui", _) => Effect::constant(to, ((number(rest[0])? << 12) as i32).into()),
        _ => Effect::Clobber(to),
    })
}
