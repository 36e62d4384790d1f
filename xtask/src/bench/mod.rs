//! `cargo xtask bench`: the recorder beside Debian's perf, in one run.

mod recorder;
mod workload;

use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use lexopt::{Parser, ValueExt};
use pocketprof_lab::process::Run;

use recorder::{Recorder, Recording};
use workload::Workload;

const DEFAULT_HZ: u32 = 1000;
const HIGH_HZ: u32 = 4000;
const ROUNDS: usize = 3;
const START_UP_ROUNDS: usize = 21;
const SIZE_SAMPLES: u64 = 30_000;

/// Runs the parts that are named, or all.
pub fn bench(mut args: Parser) -> Result<()> {
    let parts: Vec<String> =
        args.raw_args()?.map(|part| part.string()).collect::<Result<_, _>>()?;
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    crate::packages::install(&["g++", "linux-perf", "python3", "sqlite3", "time"])?;
    let folder = tempfile::tempdir()?;
    let recorders = Recorder::both(folder.path())?;

    println!("{:<52}{:>11}{:>11}{:>8}  target", "", "pocketprof", "perf", "ratio");
    for workload in Workload::all(folder.path())?.iter().filter(|workload| wants(workload.name)) {
        println!("{}", workload.title);
        compare(&recorders, workload)?;
    }
    if wants("size") {
        size(&recorders)?;
    }
    if wants("start") {
        start_up(&recorders)?;
    }
    Ok(())
}

fn compare(recorders: &[Recorder; 2], workload: &Workload) -> Result<()> {
    let mut runs: [Vec<[Recording; 2]>; 2] = Default::default();
    for _ in 0..ROUNDS {
        for (recorder, runs) in recorders.iter().zip(&mut runs) {
            runs.push([
                recorder.record(workload, HIGH_HZ)?,
                recorder.record(workload, DEFAULT_HZ)?,
            ]);
        }
    }
    let medians = |measure: &dyn Fn(&Recording, &Recording) -> f64| {
        runs.each_ref().map(|runs| median(runs.iter().map(|[high, usual]| measure(high, usual))))
    };
    let [ours, perf] = recorders.each_ref().map(Recorder::analyse_last);
    let (ours, perf) = (ours?, perf?);
    let whole = format!("at least {}", workload.whole_percent);
    row("whole stacks, %", [ours.whole_percent, perf.whole_percent], &whole);
    let per_extra_sample = medians(&|high, usual| {
        (high.cpu_us - usual.cpu_us) / (high.samples as f64 - usual.samples as f64)
    });
    row("CPU per extra sample, µs", per_extra_sample, "ratio 0.5");
    row("CPU in all at 1 kHz, ms", medians(&|_, usual| usual.cpu_us / 1e3), "");
    row("peak resident memory, MB", medians(&|_, usual| usual.peak_mb), "ratio 0.5");
    row(
        "the same with the kernel's rings, MB",
        medians(&|_, usual| usual.peak_mb + usual.ring_mb),
        "",
    );
    row("samples lost at 4 kHz", medians(&|high, _| high.lost as f64), "");
    let (function, errors) = ours.largest_difference(&perf);
    println!("  shares differ most for {function}: by {errors:.1} standard errors");
    Ok(())
}

fn size(recorders: &[Recorder; 2]) -> Result<()> {
    // A short run tells how many rounds make the wanted number of samples on this machine.
    let trial = recorders[0].record(&Workload::python(100), DEFAULT_HZ)?;
    let workload = Workload::python(100 * SIZE_SAMPLES / trial.samples);
    let [ours, perf] = recorders.each_ref().map(|recorder| recorder.record(&workload, DEFAULT_HZ));
    let both = [ours?, perf?];
    println!("CPython, {} samples", both[0].samples);
    row(
        "bytes per sample",
        both.each_ref().map(|it| it.bytes as f64 / it.samples as f64),
        "at most 19",
    );
    row("peak resident memory, MB", both.each_ref().map(|it| it.peak_mb), "ratio 0.5");
    Ok(())
}

fn start_up(recorders: &[Recorder; 2]) -> Result<()> {
    let time_ms = |mut command: Command| -> Result<f64> {
        // The kernel keeps its scheduler hooks on for a second after the last event closes.
        std::thread::sleep(std::time::Duration::from_millis(1200));
        let start = Instant::now();
        command.text()?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    let mut times: [Vec<f64>; 2] = Default::default();
    for _ in 0..START_UP_ROUNDS {
        for (recorder, times) in recorders.iter().zip(&mut times) {
            times.push(time_ms(recorder.record_true())?);
        }
    }
    println!("Recording `true`");
    row(
        "start to exit, median, ms",
        times.each_ref().map(|all| median(all.iter().copied())),
        "ratio 0.2",
    );
    row(
        "start to exit, mean, ms",
        times.each_ref().map(|all| all.iter().sum::<f64>() / all.len() as f64),
        "",
    );
    Ok(())
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn row(name: &str, [ours, perf]: [f64; 2], target: &str) {
    let ratio = if perf > 0.0 { format!("{:.2}", ours / perf) } else { String::new() };
    println!("  {name:<50}{ours:>11.2}{perf:>11.2}{ratio:>8}  {target}");
}
