//! objdump's disassembly: the witness for where instructions and calls are, and what they do.
//!
//! Nothing here looks at instruction bits, so it shares no mistake with the unwinder's decoders.

mod arm;
mod mips;
mod riscv;

use pocketprof_elf::Arch;

/// One past the general registers, for instructions that overwrite their own base.
pub const TEMPORARY: u8 = 32;

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub address: u64,
    pub size: u8,
    /// Thumb or MIPS16.
    pub has_mode_bit: bool,
    /// The symbol that the line is under.
    pub symbol: &'a str,
    /// Empty for data.
    pub mnemonic: &'a str,
    pub operands: &'a str,
    pub comment: &'a str,
}

impl Line<'_> {
    pub fn end(&self) -> u64 {
        self.address + u64::from(self.size)
    }

    pub fn is_data(&self) -> bool {
        self.mnemonic.is_empty()
    }

    pub fn is_nop(&self) -> bool {
        self.mnemonic.starts_with("nop") || self.mnemonic == "unimp"
    }

    pub fn meaning(&self, arch: Arch) -> Meaning {
        match arch {
            Arch::Arm => arm::meaning(self),
            Arch::Mips => mips::meaning(self),
            _ => riscv::meaning(self),
        }
    }

    /// The address in a last operand such as `1234 <name+0x10>`.
    fn target(&self) -> Option<u64> {
        let before_name = self.operands.split_once(" <").map_or(self.operands, |parts| parts.0);
        let address = before_name.rsplit([',', ' ']).next()?;
        let is_address = before_name.len() < self.operands.len() || address.starts_with("0x");
        u64::from_str_radix(address.trim_start_matches("0x"), 16).ok().filter(|_| is_address)
    }
}

/// The lines of `objdump -dz`, by address.
pub fn parse(text: &str, arch: Arch) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut symbol = "";
    for row in text.lines() {
        if let Some((_, name)) = row.strip_suffix(">:").and_then(|row| row.split_once(" <")) {
            symbol = name;
        }
        let Some((address, rest)) = row.split_once(":\t") else { continue };
        let Ok(address) = u64::from_str_radix(address.trim(), 16) else { continue };
        let mut fields = rest.splitn(4, '\t').map(str::trim);
        let [bytes, mnemonic, operands, comment] = [(); 4].map(|()| fields.next().unwrap_or(""));
        let is_data = mnemonic.starts_with('.') || mnemonic.starts_with("0x");
        lines.push(Line {
            address,
            size: (bytes.bytes().filter(u8::is_ascii_hexdigit).count() / 2) as u8,
            has_mode_bit: arch.has_mode_bit() && bytes.split(' ').next().map(str::len) == Some(4),
            symbol,
            mnemonic: if is_data { "" } else { mnemonic },
            operands,
            comment,
        });
    }
    lines.sort_by_key(|line| line.address);
    lines
}

/// What an instruction does to the registers, by their DWARF numbers, and to the flow.
#[derive(Clone, Debug, Default)]
pub struct Meaning {
    pub effects: Vec<Effect>,
    pub flow: Flow,
    /// ARM's condition code.
    pub condition: Option<u8>,
    pub delay_slot: Option<DelaySlot>,
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Compute {
        to: u8,
        operator: Operator,
        left: Operand,
        right: Operand,
    },
    Load {
        to: u8,
        base: u8,
        offset: i64,
    },
    /// Loads the file's word at `address`.
    Literal {
        to: u8,
        address: u64,
    },
    Store {
        from: u8,
        base: u8,
        offset: i64,
    },
    Clobber(u8),
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Subtract,
    Or,
    ShiftLeft,
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Register(u8),
    Number(i64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flow {
    #[default]
    Next,
    Call(Option<u64>),
    Jump(u64),
    Branch(u64),
    /// A return, a jump through a table, or a tail call through a register.
    Indirect,
    Trap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DelaySlot {
    Always,
    IfTaken,
}

impl Effect {
    fn add(to: u8, from: u8, number: i64) -> Effect {
        let (left, right) = (Operand::Register(from), Operand::Number(number));
        Effect::Compute { to, operator: Operator::Add, left, right }
    }

    fn constant(to: u8, number: i64) -> Effect {
        let (left, right) = (Operand::Number(number), Operand::Number(0));
        Effect::Compute { to, operator: Operator::Add, left, right }
    }

    /// `operands` follow the destination, which a lone one is combined with.
    fn compute(to: u8, operator: Operator, operands: &[Option<Operand>]) -> Effect {
        match *operands {
            [Some(left), Some(right)] => Effect::Compute { to, operator, left, right },
            [Some(right)] => Effect::Compute { to, operator, left: Operand::Register(to), right },
            _ => Effect::Clobber(to),
        }
    }
}

fn number(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

fn position(names: &[&str], name: &str) -> Option<u8> {
    names.iter().position(|known| *known == name).map(|index| index as u8)
}

/// MIPS's and RISC-V's `offset(base)`.
fn memory(text: &str, registers: &[&str]) -> Option<(u8, i64)> {
    let (offset, base) = text.split_once('(')?;
    Some((position(registers, base.split_once(')')?.0)?, number(offset)?))
}

/// A register or a number, where the first of `registers` is always zero.
fn operand(text: &str, registers: &[&str]) -> Option<Operand> {
    match position(registers, text) {
        Some(0) => Some(Operand::Number(0)),
        Some(register) => Some(Operand::Register(register)),
        None => number(text).map(Operand::Number),
    }
}
