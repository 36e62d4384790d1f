//! Who is right where the code contradicts its CFI? This holds the static score's truth against
//! the real registers and stack, at each address that a run reaches.

use std::collections::HashMap;

use anyhow::Result;

use super::shadow::Caller;
use super::trace;
use crate::corpus::Binary;
use crate::qemu::{self, Launch};
use crate::rules::{Observed, Predictions, Witnessed};
use crate::{Tally, Verdict};

/// Distinct addresses. One that was wrong at any visit counts as wrong.
#[derive(Clone, Copy, Debug, Default)]
pub struct Confirmed {
    pub cfi: Tally,
    pub stale_cfi: Tally,
}

/// Steps through a build of bzip2 as it compresses and expands.
pub fn confirm(binary: &Binary, max_steps: u64) -> Result<Confirmed> {
    let prepared = binary.prepare()?;
    let Predictions { top_frames: truths, return_addresses } =
        Witnessed::read(&prepared)?.predictions()?;
    let root = qemu::root(binary.isa, "libstdc++6")?;
    let elf = prepared.elf.canonicalize()?;
    let mut verdicts = HashMap::new();
    for args in [["-c", "text"], ["-dc", "text.bz2"]] {
        let launch = Launch::new(binary.isa, &root, elf.clone(), &args)?;
        trace(Launch { start: Some("main"), ..launch }, max_steps, |tracer, space| {
            let own = |address| Some(space.locate(address).filter(|(path, _)| *path == elf)?.1);
            // Thumb-1 jumps far with a call instruction, which starts no frame.
            let is_real = |caller: &&Caller| {
                own(caller.address).is_none_or(|at| return_addresses.contains(&at))
            };
            let caller = tracer.shadow.callers.iter().rfind(is_real);
            let here = own(tracer.cpu.pc).and_then(|at| truths.get_key_value(&at));
            let (Some((address, truth)), Some(caller)) = (here, caller) else { return };
            let machine = tracer.stub.machine;
            let holds = truth.holds_in(&Observed {
                registers: &tracer.cpu.general,
                word: &|address| machine.word(&tracer.stub.read(address, 8), 0),
                cfa: caller.sp,
                at_entry: [caller.address, caller.frame[0], caller.frame[1]],
            });
            let verdict = verdicts.entry(*address).or_insert(Verdict::Right);
            *verdict = if holds { *verdict } else { Verdict::Wrong };
        })?;
    }
    let mut confirmed = Confirmed::default();
    for (address, verdict) in verdicts {
        if verdict == Verdict::Wrong {
            eprintln!("{} {}: refuted at {:x}", binary.isa, binary.name, address.0);
        }
        let is_stale = truths[&address].is_stale();
        if is_stale { &mut confirmed.stale_cfi } else { &mut confirmed.cfi }.count(verdict);
    }
    Ok(confirmed)
}

pub fn print(binaries: &[Binary], max_steps: u64) -> Result<()> {
    println!(
        "code    binary             | CFI stands, confirmed% refuted% | CFI is stale, the same"
    );
    for binary in binaries.iter().filter(|binary| binary.name.starts_with("bzip2")) {
        let Confirmed { cfi, stale_cfi } = confirm(binary, max_steps)?;
        println!("{:7} {:18} |{cfi:32}  |{stale_cfi}", binary.isa, binary.name);
    }
    Ok(())
}
