//! All that is known of a frame at one address. It makes rules comparable by meaning: CFI names
//! one way to the caller, and this holds every way.

use pocketprof_elf::{Arch, Machine};
use pocketprof_unwind::Abi;

use super::cfi::Claim;
use crate::listing::{Effect, Operand, Operator, TEMPORARY};

/// The registers whose values at entry matter: the link register, then the two frame registers.
pub type Followed = [u8; 3];

#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub machine: Machine,
    pub sp: u8,
    pub followed: Followed,
    /// A bit for each register that a call may overwrite.
    caller_saved: u32,
}

impl Target {
    pub fn of(machine: Machine) -> Option<Target> {
        let Abi { sp, link, frame } = Abi::of(machine.arch)?;
        let caller_saved = match machine.arch {
            Arch::Arm => 0x0000_500f,
            Arch::Mips => 0x9300_fffe,
            Arch::Riscv => 0xf003_fce2,
            _ => return None,
        };
        Some(Target { machine, sp, followed: [link?, frame[0], frame[1]], caller_saved })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Register(u8),
    /// This many bytes from the canonical frame address.
    Slot(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Unknown,
    /// What this register held when the function was entered.
    Entry(u8),
    /// This many bytes from the canonical frame address.
    Cfa(i32),
    Number(i32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    registers: [Value; TEMPORARY as usize + 1],
    /// The stack slots that hold a followed register's value at entry.
    slots: Vec<(i64, u8)>,
}

/// A frame of a running program.
pub struct Observed<'a> {
    pub registers: &'a [u64],
    pub word: &'a dyn Fn(u64) -> Option<u64>,
    pub cfa: u64,
    /// The values of the [`Followed`] registers, without the mode bit.
    pub at_entry: [u64; 3],
}

impl State {
    /// Just what `claim` says.
    pub fn claimed(claim: Claim, target: Target) -> Option<State> {
        let Claim::Frame { base, offset, places } = claim else { return None };
        let mut state = State { registers: [Value::Unknown; _], slots: Vec::new() };
        for (place, owner) in places.into_iter().zip(target.followed) {
            match place {
                Place::Register(number) => {
                    state.registers[usize::from(number)] = Value::Entry(owner)
                }
                Place::Slot(offset) => state.slots.push((offset, owner)),
            }
        }
        state.registers[usize::from(base)] = Value::Cfa(-offset as i32);
        Some(state)
    }

    /// Where `register` points, from the canonical frame address.
    pub fn offset(&self, register: u8) -> Option<i64> {
        match self.registers.get(usize::from(register))? {
            Value::Cfa(offset) => Some((*offset).into()),
            _ => None,
        }
    }

    pub fn finds_cfa(&self) -> bool {
        (0..TEMPORARY).any(|register| self.offset(register).is_some())
    }

    /// Whether `place` has the value that `owner` had at entry.
    pub fn holds(&self, place: Place, owner: u8, target: Target) -> bool {
        match place {
            // A walk reads the register itself for a slot that has been popped.
            Place::Slot(slot) if self.offset(target.sp).is_some_and(|sp| slot < sp) => {
                self.holds(Place::Register(owner), owner, target)
            }
            Place::Slot(slot) => self.slots.contains(&(slot, owner)),
            Place::Register(number) => {
                self.registers.get(usize::from(number)) == Some(&Value::Entry(owner))
            }
        }
    }

    /// Whether the value that `owner` had at entry is anywhere at all.
    pub fn keeps(&self, owner: u8) -> bool {
        self.registers.contains(&Value::Entry(owner)) || self.slots.iter().any(|s| s.1 == owner)
    }

    pub fn confirms(&self, claim: Claim, target: Target) -> bool {
        let Claim::Frame { base, offset, places } = claim else { return false };
        // A function that never returns overwrites frame registers unsaved, and CFI is silent.
        let is_given_up = |owner| owner != target.followed[0] && !self.keeps(owner);
        let mut places = places.into_iter().zip(target.followed);
        self.offset(base) == Some(-offset)
            && places.all(|(place, owner)| {
                self.holds(place, owner, target)
                    || place == Place::Register(owner) && is_given_up(owner)
            })
    }

    /// Takes the word of `claim` for its base register, if nothing is known of that.
    pub fn adopt_base(&mut self, claim: Claim) {
        if let Claim::Frame { base, offset, .. } = claim
            && self.registers[usize::from(base)] == Value::Unknown
        {
            self.registers[usize::from(base)] = Value::Cfa(-offset as i32);
        }
    }

    /// Keeps only what holds in `other` too.
    pub fn meet(&mut self, other: &State) {
        for (value, other) in self.registers.iter_mut().zip(&other.registers) {
            if value != other {
                *value = Value::Unknown;
            }
        }
        self.slots.retain(|slot| other.slots.contains(slot));
    }

    pub fn call(&mut self, target: Target) {
        for number in (0..32).filter(|number| target.caller_saved >> number & 1 == 1) {
            self.registers[number] = Value::Unknown;
        }
    }

    /// Runs one instruction. `literal` reads a word of the file.
    pub fn run(
        &mut self,
        effects: &[Effect],
        target: Target,
        literal: &dyn Fn(u64) -> Option<u32>,
    ) {
        for effect in effects {
            let (to, value) = match *effect {
                Effect::Compute { to, operator, left, right } => {
                    (to, compute(operator, self.value(left), self.value(right)))
                }
                Effect::Load { to, base, offset } => {
                    let at = self.offset(base).map(|base| base + offset);
                    let slot = self.slots.iter().find(|slot| Some(slot.0) == at);
                    (to, slot.map_or(Value::Unknown, |slot| Value::Entry(slot.1)))
                }
                Effect::Literal { to, address } => {
                    (to, literal(address).map_or(Value::Unknown, |word| Value::Number(word as i32)))
                }
                Effect::Clobber(to) => (to, Value::Unknown),
                Effect::Store { from, base, offset } => {
                    self.store(from, base, offset);
                    continue;
                }
            };
            self.registers[usize::from(to)] = value;
        }
        self.registers[usize::from(TEMPORARY)] = Value::Unknown;
        if let Some(sp) = self.offset(target.sp) {
            self.slots.retain(|slot| slot.0 >= sp);
        }
    }

    fn store(&mut self, from: u8, base: u8, offset: i64) {
        let Some(at) = self.offset(base).map(|base| base + offset) else { return };
        self.slots.retain(|slot| slot.0 != at);
        if let Value::Entry(owner) = self.registers[usize::from(from)] {
            self.slots.push((at, owner));
        }
    }

    fn value(&self, operand: Operand) -> Value {
        match operand {
            Operand::Register(number) => self.registers[usize::from(number)],
            Operand::Number(number) => Value::Number(number as i32),
        }
    }

    /// Whether all of this is so in a running program.
    pub fn holds_in(&self, observed: &Observed, target: Target) -> bool {
        let is_entry_value = |owner, value: Option<u64>| {
            let index = target.followed.iter().position(|&followed| followed == owner);
            let mode_bit = u64::from(index == Some(0));
            value.map(|value| value & !mode_bit) == index.map(|index| observed.at_entry[index])
        };
        let at = |offset| observed.cfa.wrapping_add_signed(offset) & target.machine.word_mask();
        let mut registers = self.registers.iter().zip(observed.registers);
        registers.all(|(value, &actual)| match *value {
            Value::Entry(owner) => is_entry_value(owner, Some(actual)),
            Value::Cfa(offset) => actual == at(offset.into()),
            Value::Unknown | Value::Number(_) => true,
        }) && self
            .slots
            .iter()
            .all(|&(slot, owner)| is_entry_value(owner, (observed.word)(at(slot))))
    }

    /// Such as `r13=cfa-16 r14@cfa-4 r11=r11`.
    pub fn describe(&self) -> String {
        let registers = self.registers.iter().zip(0..).filter_map(|(value, number)| match value {
            Value::Cfa(offset) => Some(format!("r{number}=cfa{offset:+}")),
            Value::Entry(owner) => Some(format!("r{owner}@r{number}")),
            _ => None,
        });
        let slots = self.slots.iter().map(|(offset, owner)| format!("r{owner}@cfa{offset:+}"));
        registers.chain(slots).collect::<Vec<_>>().join(" ")
    }
}

fn compute(operator: Operator, left: Value, right: Value) -> Value {
    use Value::{Cfa, Number};
    match (operator, left, right) {
        (Operator::Add, value, Number(0)) => value,
        (Operator::Add, Cfa(a), Number(b)) | (Operator::Add, Number(b), Cfa(a)) => {
            Cfa(a.wrapping_add(b))
        }
        (Operator::Subtract, Cfa(a), Number(b)) => Cfa(a.wrapping_sub(b)),
        (Operator::Add, Number(a), Number(b)) => Number(a.wrapping_add(b)),
        (Operator::Subtract, Number(a), Number(b)) => Number(a.wrapping_sub(b)),
        (Operator::Or, Number(a), Number(b)) => Number(a | b),
        (Operator::ShiftLeft, Number(a), Number(b)) => Number(a.wrapping_shl(b as u32)),
        _ => Value::Unknown,
    }
}
