//! `doctor`: what this kernel allows and delivers, and what would allow more. It changes nothing.

use super::machine::Kernel;
use super::perf::delivery::{self, Delivery};
use super::perf::{Features, Sampler};
use super::{procfs, sys};
use crate::options::EventKind;
use crate::text::count;
use pocketprof_elf::{Arch, Machine};
use std::io::{Read, Write};

const LABEL_COLUMNS: usize = 18;

#[derive(Default)]
struct Findings {
    remedies: Vec<String>,
}

/// Prints the findings as they come, and returns 0 if this user can record here.
pub fn doctor() -> u8 {
    let Kernel { machine, release, host_name } = Kernel::running();
    let cpus = count(procfs::present_cpus().len() as u64, "CPU");
    let page_kb = sys::page_size() / 1024;
    row("machine", &format!("{host_name}: {machine}, {cpus}, {page_kb} KB pages"));
    row("kernel", &format!("Linux {release}"));
    row("user", &if user_id() == 0 { "root".into() } else { format!("uid {}", user_id()) });
    for name in ["perf_event_paranoid", "perf_event_mlock_kb", "perf_event_max_sample_rate"] {
        if let Some(value) = procfs::kernel_setting(name) {
            row("setting", &format!("kernel.{name} = {value}"));
        }
    }
    print("\n");

    let mut findings = Findings::default();
    let can_record = findings.sampler(machine);
    if can_record {
        print("\n");
        findings.events(machine);
    }
    match findings.remedies.is_empty() {
        true => print("\nNo known option or setting would allow more.\n"),
        false => print("\nTo allow more:\n"),
    }
    findings.remedies.iter().for_each(|remedy| print(&format!("- {remedy}\n")));
    u8::from(!can_record)
}

impl Findings {
    /// A remedy is listed only where the answer falls short.
    fn check(&mut self, label: &str, is_good: bool, remedy: &str) {
        row(label, if is_good { "yes" } else { "no" });
        self.advise(!is_good, remedy);
    }

    fn advise(&mut self, is_needed: bool, remedy: &str) {
        if is_needed && !self.remedies.iter().any(|known| known == remedy) {
            self.remedies.push(remedy.into());
        }
    }

    fn sampler(&mut self, machine: Machine) -> bool {
        sys::take_headroom();
        let sampler = Sampler::new(machine, EventKind::CPU_CLOCK, delivery::frequency_hz(), 1);
        let (features, copy_bytes) = match sampler {
            Ok(sampler) => (sampler.features().clone(), sampler.reduced_copy_bytes()),
            Err(error) => {
                row("sampler", "none");
                self.advise(true, &format!("Sampling: {}.", error.message));
                self.advise(
                    std::fs::exists("/system/build.prop").unwrap_or(false) && user_id() != 0,
                    "On Android: `setprop security.perf_harden 0` opens perf events to the shell.",
                );
                return false;
            }
        };
        let cpus: Vec<_> = delivery::on_each_cpu(&features).collect();
        if !cpus.iter().any(|(_, delivery)| delivery.delivers()) {
            row("sampler", &format!("none; the clock: {}", describe(&cpus)));
            self.advise(true, "Sampling: build the kernel with CONFIG_HIGH_RES_TIMERS=y.");
            return false;
        }
        let has_stacks = cpus.iter().any(|&(_, delivery)| delivery == Delivery::Stacks);
        row("sampler", if has_stacks { "perf" } else { "perf, addresses only" });
        self.check("call stacks", has_stacks, &stack_remedy(machine.arch));
        if let Some(bytes) = copy_bytes {
            row("stack copies", &format!("{} KB at most", bytes / 1024));
            self.advise(
                true,
                "Deeper stacks: `ulimit -l unlimited`, or `sysctl kernel.perf_event_mlock_kb=4096` \
                 as root.",
            );
        }
        self.check(
            "kernel time",
            features.sees_kernel(),
            "Time in the kernel: record as root, or `sysctl kernel.perf_event_paranoid=1` as root.",
        );
        let names_remedy = kernel_names_remedy();
        self.check("kernel names", names_remedy.is_none(), names_remedy.unwrap_or_default());
        self.check(
            "precise timers",
            has_precise_timers(),
            "Rates above the kernel's tick: build it with CONFIG_HIGH_RES_TIMERS=y.",
        );
        self.advise(
            features.frequency_hz < 1000,
            "The default rate: `sysctl kernel.perf_event_max_sample_rate=1000` as root.",
        );
        true
    }

    fn events(&mut self, machine: Machine) {
        let (mut has_counters, mut has_working_counters) = (false, false);
        for event in EventKind::ALL {
            let Ok(features) = Features::probe(machine, event, delivery::frequency_hz()) else {
                row(event.name, "not supported");
                continue;
            };
            if event.name == "cpu-migrations" && procfs::present_cpus().len() == 1 {
                row(event.name, "not tried: there is one CPU");
                continue;
            }
            let cpus: Vec<_> = delivery::on_each_cpu(&features).collect();
            row(event.name, &describe(&cpus));
            let some = |wanted| cpus.iter().any(|&(_, delivery)| delivery == wanted);
            let delivers = some(Delivery::Stacks) || some(Delivery::Addresses);
            if event.is_hardware() {
                self.advise(
                    delivers && (some(Delivery::Silent) || some(Delivery::Refused)),
                    "Counters on every CPU: the device tree needs a `pmu` node for each kind of \
                     core, with an interrupt for each core (`interrupt-affinity`).",
                );
                (has_counters, has_working_counters) = (true, has_working_counters || delivers);
            }
        }
        self.advise(!has_counters, &counter_remedy(machine.arch));
        self.advise(
            has_counters && !has_working_counters,
            "Hardware events: the counters open but never interrupt. Check `interrupts` in the \
             device tree's `pmu` node, and that the boot loader leaves the counters unlocked.",
        );
    }
}

/// Such as `delivers on CPUs 0-1; silent on CPUs 2,4`.
fn describe(cpus: &[(u32, Delivery)]) -> String {
    let mut groups: Vec<(&str, Vec<u32>)> = Vec::new();
    for &(cpu, delivery) in cpus {
        let verdict = match delivery {
            Delivery::Stacks | Delivery::Addresses => "delivers",
            Delivery::Silent => "opens but is silent",
            Delivery::Refused => "not supported",
            Delivery::NoRoom => "not tried (no locked memory is left)",
            Delivery::Unreachable => "not tried (off line, or outside our cpuset)",
        };
        match groups.iter_mut().find(|group| group.0 == verdict) {
            Some(group) => group.1.push(cpu),
            None => groups.push((verdict, vec![cpu])),
        }
    }
    let phrase = |(verdict, cpus): &(&str, Vec<u32>)| {
        let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        let plural = if cpus.len() == 1 { "" } else { "s" };
        format!("{verdict} on CPU{plural} {}", runs.collect::<Vec<_>>().join(","))
    };
    groups.iter().map(phrase).collect::<Vec<_>>().join("; ")
}

fn stack_remedy(arch: Arch) -> String {
    let release = match arch {
        Arch::X86 | Arch::X86_64 => "3.7",
        Arch::Arm => "3.13",
        Arch::Aarch64 => "3.15",
        Arch::Riscv => "5.10",
        Arch::Mips | Arch::Other(_) => "5.13",
    };
    format!(
        "Call stacks: a kernel with CONFIG_HAVE_PERF_USER_STACK_DUMP, which this architecture has \
         from about Linux {release}."
    )
}

fn counter_remedy(arch: Arch) -> String {
    let needs = match arch {
        Arch::X86 | Arch::X86_64 => "CONFIG_X86_LOCAL_APIC=y",
        Arch::Riscv => "CONFIG_RISCV_PMU_SBI=y, and a CPU with the Sscofpmf extension",
        Arch::Arm | Arch::Aarch64 => "CONFIG_HW_PERF_EVENTS=y, and a `pmu` node in the device tree",
        Arch::Mips | Arch::Other(_) => "CONFIG_HW_PERF_EVENTS=y",
    };
    format!("Hardware events: they need {needs}; a virtual machine must be given a PMU.")
}

fn kernel_names_remedy() -> Option<&'static str> {
    let Ok(table) = std::fs::File::open("/proc/kallsyms") else {
        return Some("Kernel names: record as root, on a kernel built with CONFIG_KALLSYMS=y.");
    };
    let mut start = Vec::new();
    _ = table.take(256 << 10).read_to_end(&mut start);
    // Per-CPU variables come first, and may truly be at zero.
    let is_hidden = start
        .split(|&byte| byte == b'\n')
        .all(|line| line.iter().take_while(|&&byte| byte != b' ').all(|&digit| digit == b'0'));
    is_hidden.then_some(match user_id() {
        0 => "Kernel names: `sysctl kernel.kptr_restrict=1`.",
        _ => {
            "Kernel names: record as root, or \
             `sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1` as root."
        }
    })
}

fn has_precise_timers() -> bool {
    // SAFETY: the call writes one `timespec`, for which all zeros are valid too.
    unsafe {
        let mut step: libc::timespec = std::mem::zeroed();
        libc::clock_getres(libc::CLOCK_MONOTONIC, &mut step);
        step.tv_nsec < 100_000
    }
}

fn user_id() -> u32 {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

fn row(label: &str, value: &str) {
    let value = value.replace(char::is_control, "?");
    print(&format!("{label:LABEL_COLUMNS$}{value}\n"));
}

fn print(text: &str) {
    _ = std::io::stdout().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::Delivery::*;
    use super::*;

    #[test]
    fn cpus_that_fare_alike_are_listed_together() {
        let cpus: Vec<_> = (0..).zip([Stacks, Addresses, Silent, Refused, Silent]).collect();
        assert_eq!(
            describe(&cpus),
            "delivers on CPUs 0-1; opens but is silent on CPUs 2,4; not supported on CPU 3"
        );
    }
}
