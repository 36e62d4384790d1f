//! Writes a large made-up recording, for timing the reading commands.
//!
//! `cargo run --release -p pocketprof --example synthetic -- FILE [SAMPLES]`

use anyhow::Context;
use pocketprof_elf::FileOffset;
use pocketprof_recording::*;
use std::io::Write;

const FUNCTIONS: u64 = 20_000;
const SITES_PER_FUNCTION: u64 = 8;
const MODULES: u64 = 20;
const THREADS: u64 = 16;
const MOST_FRAMES: u8 = 60;
/// One sample in this many has a stack that was not seen before.
const NOVELTY: u64 = 10;
const PERIOD_NS: u64 = 1_000_000;

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 32) % limit
    }

    /// Favours small numbers, as programs favour a few functions.
    fn skewed(&mut self, limit: u64) -> u64 {
        (0..3).fold(limit, |limit, _| self.below(limit) + 1) - 1
    }
}

fn define_tables(writer: &mut Writer) {
    let events = vec![Event { name: "cpu-clock".into(), is_clock: true, frequency_hz: 1000 }];
    writer.setup(&Setup { command: vec!["synthetic".into()], events, ..Setup::default() });
    for id in 0..THREADS as u32 {
        let (process, name) = (ProcessId(id / 4), format!("process{}", id / 4));
        writer.process(process, &Process { pid: 100 + id / 4, name, ..Process::default() });
        let name = format!("thread{id}");
        writer.thread(ThreadId(id), &Thread { process, tid: 100 + id, name, ..Thread::default() });
    }
    for id in 0..MODULES as u32 {
        let (kind, path) = (ModuleKind::KernelModule, format!("[module{id}]").into());
        writer.module(ModuleId(id), &Module { kind, path, ..Module::default() });
    }
    for function in 0..FUNCTIONS {
        let (module, start) = (ModuleId((function % MODULES) as u32), function * 64);
        let name = format!("function{function}");
        writer.symbol(module, &Symbol { start: FileOffset(start), size: 64, name });
        for offset in (start..start + SITES_PER_FUNCTION).map(FileOffset) {
            writer.location(&Location { module, offset, ..Location::default() });
        }
    }
}

fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let mut file = std::fs::File::create(args.next().context("name the file to write")?)?;
    let samples: u64 = args.next().map_or(Ok(10_000_000), |count| count.parse())?;
    let (mut writer, mut random) = (Writer::default(), Random(1));
    define_tables(&mut writer);
    // The depth of each stack, by id.
    let mut depths = vec![0u8; StackId::FIRST_FRAME.index()];
    for index in 0..samples {
        let mut stack = StackId(random.skewed(depths.len() as u64) as u32);
        if stack.as_root().is_some() {
            stack = StackEnd::Whole.root();
        }
        let depth = depths[stack.index()];
        let is_new = depth == 0 || (depth < MOST_FRAMES && random.below(NOVELTY) == 0);
        let count = if is_new { 1 + random.below(5) as u8 } else { 0 };
        let location = |_| LocationId(random.skewed(FUNCTIONS * SITES_PER_FUNCTION) as u32);
        let callees: Vec<_> = (0..count).map(location).collect();
        depths.extend((1..=count).map(|added| depth + added));
        let (thread, cpu) = (ThreadId(random.skewed(THREADS) as u32), random.below(4) as u16);
        let time_ns = index * PERIOD_NS / 4;
        writer
            .sample(&Sample { stack, thread, time_ns, cpu, event: 0, value: PERIOD_NS }, &callees);
        file.write_all(&std::mem::take(writer.output()))?;
    }
    writer.ending(&Ending { end_ns: samples * PERIOD_NS / 4, ..Ending::default() });
    file.write_all(&writer.finish())?;
    eprintln!("{samples} samples, {} stacks", depths.len());
    Ok(())
}
