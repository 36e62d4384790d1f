//! ARM and Thumb as objdump prints them, in the unified syntax.

use super::{Effect, Flow, Line, Meaning, Operand, Operator, TEMPORARY, number, position};

const REGISTERS: [&str; 16] = [
    "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "sl", "fp", "ip", "sp", "lr", "pc",
];
const SP: u8 = 13;
const PC: u8 = 15;

/// Opposites differ in bit 0.
const CONDITIONS: [&str; 14] =
    ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];

/// The instructions that are followed exactly. Others just clobber what they name first.
const FOLLOWED: &str = "b bl blx bx push pop vpush vpop ldr str ldrd strd ldm ldmia ldmib ldmda \
    ldmdb stm stmia stmib stmda stmdb stmfd ldmfd add adds addw sub subs subw mov \
    movs movw mvn lsl lsls neg negs";
const READERS: [&str; 8] = ["cmp", "cmn", "tst", "teq", "strb", "strh", "cbz", "cbnz"];
const PAIR_WRITERS: [&str; 6] = ["umull", "smull", "umlal", "smlal", "ldrexd", "vmov"];

pub(super) fn meaning(line: &Line) -> Meaning {
    let (name, condition) = split_condition(line.mnemonic.split('.').next().unwrap_or_default());
    let words: Vec<_> = line.operands.split(", ").collect();
    let mut effects = Vec::new();
    let flow = match (name, line.target()) {
        ("bl" | "blx", target) => Flow::Call(target),
        ("b", Some(target)) => Flow::Jump(target),
        ("cbz" | "cbnz", Some(target)) => Flow::Branch(target),
        ("bx" | "tbb" | "tbh", _) => Flow::Indirect,
        ("udf" | "bkpt", _) => Flow::Trap,
        _ => {
            effects = followed(name, &words, line).unwrap_or_else(|| clobbered(name, &words));
            if effects.iter().any(writes_pc) { Flow::Indirect } else { Flow::Next }
        }
    };
    Meaning { effects, flow, condition, delay_slot: None }
}

fn split_condition(mnemonic: &str) -> (&str, Option<u8>) {
    let is_followed = |name| FOLLOWED.split(' ').any(|known| known == name);
    match mnemonic.split_at_checked(mnemonic.len().wrapping_sub(2)) {
        Some((name, suffix)) if is_followed(name) && CONDITIONS.contains(&suffix) => {
            (name, position(&CONDITIONS, suffix))
        }
        _ => (mnemonic, None),
    }
}

fn writes_pc(effect: &Effect) -> bool {
    use Effect::{Clobber, Compute, Literal, Load};
    matches!(*effect, Compute { to, .. } | Load { to, .. } | Literal { to, .. } | Clobber(to) if to == PC)
}

fn register(word: &str) -> Option<u8> {
    position(&REGISTERS, word.trim_matches(['[', ']', '{', '}', '!']))
}

fn operand(word: &str) -> Option<Operand> {
    match word.strip_prefix('#') {
        Some(digits) => number(digits.trim_end_matches([']', '!'])).map(Operand::Number),
        None => register(word).filter(|&number| number != PC).map(Operand::Register),
    }
}

fn clobbered(name: &str, words: &[&str]) -> Vec<Effect> {
    let starts_with = |names: &[&str]| names.iter().any(|known| name.starts_with(known));
    let count = match () {
        () if starts_with(&READERS) || name.starts_with("vld") || name.starts_with("vst") => 0,
        () if starts_with(&PAIR_WRITERS) => 2,
        () if name.starts_with("mrc") => return clobbered("", &words[2..]),
        () => 1,
    };
    let named = words.iter().take(count).map_while(|word| position(&REGISTERS, word));
    // A transfer moves its base if it has a `!`, or something after its `]`.
    let has_writeback = words.iter().any(|word| word.ends_with('!'))
        || words.iter().rev().skip(1).any(|word| word.starts_with('[') && word.ends_with(']'));
    let base = words.iter().find(|word| word.starts_with('[') || word.ends_with('!'));
    let base = base.filter(|_| has_writeback).and_then(|word| register(word));
    named.chain(base).map(Effect::Clobber).collect()
}

fn followed(name: &str, words: &[&str], line: &Line) -> Option<Vec<Effect>> {
    let operands: Vec<_> = words[1..].iter().map(|word| operand(word)).collect();
    let zero = Some(Operand::Number(0));
    let compute = |operator, operands: &[_]| {
        Some(vec![Effect::compute(register(words[0])?, operator, operands)])
    };
    match name {
        "push" => multiple("stmdb", "sp!", words),
        "pop" => multiple("ldmia", "sp!", words),
        "vpush" => Some(vec![Effect::add(SP, SP, -vector_bytes(words)?)]),
        "vpop" => Some(vec![Effect::add(SP, SP, vector_bytes(words)?)]),
        "ldr" | "ldrd" | "str" | "strd" => single(name, words, line),
        _ if name.starts_with("ldm") || name.starts_with("stm") => {
            multiple(name, words[0], &words[1..])
        }
        "add" | "adds" | "addw" => compute(Operator::Add, &operands),
        "sub" | "subs" | "subw" => compute(Operator::Subtract, &operands),
        "lsl" | "lsls" => compute(Operator::ShiftLeft, &operands),
        "mov" | "movs" | "movw" if operands.len() == 1 => {
            compute(Operator::Add, &[operands[0], zero])
        }
        "neg" | "negs" => compute(Operator::Subtract, &[zero, operands[0]]),
        "mvn" if operands.len() == 1 => {
            compute(Operator::Subtract, &[Some(Operand::Number(-1)), operands[0]])
        }
        _ => None,
    }
}

/// The size of `{d8-d11}`.
fn vector_bytes(words: &[&str]) -> Option<i64> {
    let list = words[0].trim_matches(['{', '}']);
    let (first, last) = list.split_once('-').unwrap_or((list, list));
    let each = if first.starts_with('d') { 8 } else { 4 };
    Some((number(&last[1..])? - number(&first[1..])? + 1) * each)
}

fn transfer(is_load: bool, registers: &[u8], offset: i64) -> impl Iterator<Item = Effect> {
    registers.iter().zip((offset..).step_by(4)).map(move |(&number, offset)| match is_load {
        true => Effect::Load { to: number, base: TEMPORARY, offset },
        false => Effect::Store { from: number, base: TEMPORARY, offset },
    })
}

fn multiple(name: &str, base: &str, list: &[&str]) -> Option<Vec<Effect>> {
    let registers: Vec<_> = list.iter().map(|word| register(word)).collect::<Option<_>>()?;
    let size = 4 * registers.len() as i64;
    let (offset, step) = match name {
        "stmdb" | "ldmdb" | "stmfd" => (-size, -size),
        "stmda" | "ldmda" => (4 - size, -size),
        "stmib" | "ldmib" => (4, size),
        _ => (0, size),
    };
    let (moves, base) = (base.ends_with('!'), register(base)?);
    let mut effects = vec![Effect::add(TEMPORARY, base, 0)];
    effects.extend(transfer(name.starts_with('l'), &registers, offset));
    effects.extend(moves.then(|| Effect::add(base, TEMPORARY, step)));
    Some(effects)
}

fn single(name: &str, words: &[&str], line: &Line) -> Option<Vec<Effect>> {
    let at = words.iter().position(|word| word.starts_with('['))?;
    let mut registers: Vec<_> = words[..at].iter().map(|w| register(w)).collect::<Option<_>>()?;
    if name.ends_with('d') && at == 1 {
        registers.push(registers[0] + 1);
    }
    let (is_load, base) = (name.starts_with('l'), register(words[at])?);
    if base == PC && name == "ldr" {
        let address = line.comment.trim_start_matches(['@', ';', ' ', '(']).split(' ').next()?;
        if let Ok(address) = u64::from_str_radix(address, 16) {
            return Some(vec![Effect::Literal { to: registers[0], address }]);
        }
    }
    let is_post_indexed = words[at].ends_with(']') && words.len() > at + 1;
    let moves = is_post_indexed || line.operands.ends_with('!');
    let mut effects = vec![Effect::add(TEMPORARY, base, 0)];
    match words.get(at + 1).map_or(Some(Operand::Number(0)), |word| operand(word)) {
        Some(Operand::Number(step)) => {
            effects.extend(transfer(is_load, &registers, if is_post_indexed { 0 } else { step }));
            effects.extend(moves.then(|| Effect::add(base, TEMPORARY, step)));
        }
        _ => {
            effects.push(Effect::Clobber(TEMPORARY));
            effects.extend(transfer(is_load, &registers, 0));
            effects.extend(moves.then_some(Effect::Clobber(base)));
        }
    }
    Some(effects)
}
