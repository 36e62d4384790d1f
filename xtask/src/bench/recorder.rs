//! Runs and measures one recorder: our agent, or perf.
//!
//! The workload is our child and not the recorder's, so the kernel's account of the recorder holds
//! nothing else.

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pocketprof_lab::process::Run;
use pocketprof_lab::{Arch, cross};
use serde_json::Value;

use super::workload::Workload;

/// A stack is whole if it reaches one of these, or has no user side.
const ROOTS: [&str; 6] =
    ["_start", "__libc_start_", "_dl_start", "_dl_init", "clone3", "start_thread"];
/// Functions with fewer samples say too little about agreement.
const MIN_SAMPLES: f64 = 20.0;

pub struct Recorder {
    program: PathBuf,
    /// The host program, which reads our recordings. `None` for perf.
    reader: Option<PathBuf>,
    output: PathBuf,
}

pub struct Recording {
    pub samples: u64,
    pub lost: u64,
    pub bytes: u64,
    pub cpu_us: f64,
    pub peak_mb: f64,
    /// The part of the kernel's rings that resident memory leaves out.
    pub ring_mb: f64,
}

pub struct Analysis {
    pub whole_percent: f64,
    samples: f64,
    self_samples: HashMap<String, f64>,
}

impl Recorder {
    pub fn both(folder: &Path) -> Result<[Recorder; 2]> {
        pocketprof_lab::cargo()
            .args(["build", "--quiet", "--release", "-p", "pocketprof"])
            .run()?;
        let reader = Some(pocketprof_lab::target_dir().join("release/pocketprof"));
        let arch = Arch::host()?;
        Ok([
            Recorder { program: cross::agent(arch)?, reader, output: folder.join("ours.data") },
            Recorder { program: "perf".into(), reader: None, output: folder.join("perf.data") },
        ])
    }

    fn add_record_arguments(&self, command: &mut Command) {
        command.args(["record", "-o"]).arg(&self.output);
        if self.reader.is_none() {
            command.args(["--no-bpf-event", "-B", "-N"]);
        }
    }

    pub fn record_true(&self) -> Command {
        let mut command = Command::new(&self.program);
        self.add_record_arguments(&mut command);
        command.arg("true");
        command
    }

    pub fn record(&self, workload: &Workload, hz: u32) -> Result<Recording> {
        let mut target = Command::new("sh");
        target.args(["-c", "read go; exec \"$@\"", "sh"]).args(&workload.command);
        let mut target =
            target.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;

        let mut command = Command::new("/usr/bin/time");
        command.args(["-f", "%M"]).arg(&self.program);
        self.add_record_arguments(&mut command);
        command.args(["-e", "cpu-clock", "-F", &hz.to_string(), "-p", &target.id().to_string()]);
        if self.reader.is_none() {
            command.args(["--call-graph", "dwarf", "-z"]);
        }
        let mut time = command.stderr(Stdio::piped()).spawn()?;
        std::thread::sleep(Duration::from_secs(1));
        let recorder = fs::read_to_string(format!("/proc/{0}/task/{0}/children", time.id()))?;
        let ring_mb = uncounted_ring_mb(recorder.trim());
        drop(target.stdin.take());
        ensure!(target.wait()?.success(), "{} failed", workload.title);

        let before_us = children_cpu_us();
        let mut messages = String::new();
        time.stderr.take().context("no pipe")?.read_to_string(&mut messages)?;
        ensure!(time.wait()?.success(), "{} failed: {messages}", self.program.display());
        let cpu_us = children_cpu_us() - before_us;
        let peak_kb: f64 = messages.lines().last().unwrap_or_default().parse()?;
        let (samples, lost) = self.counts()?;
        let bytes = fs::metadata(&self.output)?.len();
        Ok(Recording { samples, lost, bytes, cpu_us, peak_mb: peak_kb / 1024.0, ring_mb: ring_mb? })
    }

    fn counts(&self) -> Result<(u64, u64)> {
        if let Some(reader) = &self.reader {
            let info = Command::new(reader).args(["info", "--json"]).arg(&self.output).text()?;
            let info: Value = serde_json::from_str(&info)?;
            return info["samples"]
                .as_u64()
                .zip(info["lost_samples"].as_u64())
                .context("no counts");
        }
        let events = self.perf(&["script", "-G", "-F", "tid", "--show-lost-events"])?;
        let lost = events.lines().filter_map(|line| line.split_once("PERF_RECORD_LOST lost "));
        let samples = events.lines().filter(|line| !line.contains("LOST")).count() as u64;
        Ok((samples, lost.filter_map(|(_, count)| count.trim().parse::<u64>().ok()).sum()))
    }

    fn perf(&self, arguments: &[&str]) -> Result<String> {
        Command::new("perf").args(arguments).arg("-i").arg(&self.output).text()
    }

    /// Judges both recorders' last recordings by the same rule, from their printed stacks.
    pub fn analyse_last(&self) -> Result<Analysis> {
        let stacks: Vec<(Vec<String>, f64)> = if let Some(reader) = &self.reader {
            let mut export = Command::new(reader);
            let folded = export
                .args(["export", "--no-inline", "--format", "folded"])
                .arg(&self.output)
                .text()?;
            let parse = |line: &str| {
                let (stack, count) = line.rsplit_once(' ')?;
                Some((stack.rsplit(';').map(Into::into).collect(), count.parse().ok()?))
            };
            folded.lines().filter_map(parse).collect()
        } else {
            let script =
                self.perf(&["script", "--no-inline", "--max-stack", "2000", "-F", "ip,sym"])?;
            let name = |line: &str| Some(line.trim().split_once(' ')?.1.into());
            let samples = script.split("\n\n").filter(|sample| !sample.trim().is_empty());
            samples.map(|sample| (sample.lines().filter_map(name).collect(), 1.0)).collect()
        };
        let mut analysis =
            Analysis { whole_percent: 0.0, samples: 0.0, self_samples: HashMap::new() };
        for (leaf_first, count) in stacks {
            let outermost = &leaf_first[leaf_first.len().saturating_sub(3)..];
            let is_root = |name: &String| ROOTS.iter().any(|root| name.starts_with(root));
            let is_kernel_only =
                outermost.last().is_some_and(|name| name.starts_with("entry_SYSCALL"));
            if is_kernel_only || outermost.iter().any(is_root) {
                analysis.whole_percent += 100.0 * count;
            }
            analysis.samples += count;
            *analysis
                .self_samples
                .entry(leaf_first.into_iter().next().unwrap_or_default())
                .or_default() += count;
        }
        analysis.whole_percent /= analysis.samples;
        Ok(analysis)
    }
}

impl Analysis {
    /// Among the functions that both name, the one whose shares differ by most standard errors.
    pub fn largest_difference(&self, other: &Analysis) -> (String, f64) {
        let differences = self.self_samples.iter().filter_map(|(name, &ours)| {
            let theirs = *other
                .self_samples
                .get(name)
                .filter(|&&theirs| ours + theirs >= 2.0 * MIN_SAMPLES)?;
            let pooled = (ours + theirs) / (self.samples + other.samples);
            let error =
                (pooled * (1.0 - pooled) * (1.0 / self.samples + 1.0 / other.samples)).sqrt();
            Some((
                name.clone(),
                (ours / self.samples - theirs / other.samples).abs() / error.max(1e-9),
            ))
        });
        differences
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or(("no common function".into(), f64::NAN))
    }
}

fn uncounted_ring_mb(pid: &str) -> Result<f64> {
    let (mut in_ring, mut kilobytes) = (false, 0.0);
    for line in fs::read_to_string(format!("/proc/{pid}/smaps"))?.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Size:", size, _] if in_ring => kilobytes += size.parse::<f64>()?,
            ["Rss:", size, _] if in_ring => kilobytes -= size.parse::<f64>()?,
            [first, ..] if !first.ends_with(':') => in_ring = line.ends_with("[perf_event]"),
            _ => {}
        }
    }
    Ok(kilobytes / 1024.0)
}

/// Of all children that we have waited for.
fn children_cpu_us() -> f64 {
    // SAFETY: all zeros are a valid `rusage`, and the call writes one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 * 1e6 + time.tv_usec as f64)
        .sum()
}
