//! Every agent is small and static, and starts on the least CPU of its architecture.

use std::process::Command;

use anyhow::Result;
use pocketprof_lab::process::Run;
use pocketprof_lab::{Arch, cross};

/// With QEMU's name for that CPU, and the largest page size that kernels for it use.
const AGENTS: [(Arch, &str, u64); 8] = [
    (Arch::ARMV5, "arm926", 64 << 10),
    (Arch::ARMV7, "cortex-a9,vfp=off,neon=off", 64 << 10),
    (Arch::AARCH64, "cortex-a53", 64 << 10),
    (Arch::MIPSEL, "24Kc", 64 << 10),
    (Arch::MIPS, "24Kc", 64 << 10),
    (Arch::RISCV64, "sifive-u54", 4 << 10),
    (Arch::I686, "pentium", 4 << 10),
    (Arch::X86_64, "qemu64", 4 << 10),
];

#[test]
fn agents_are_small_and_run_anywhere() -> Result<()> {
    assert_eq!(AGENTS.map(|(arch, ..)| arch), Arch::ALL);
    for ((arch, cpu, page_bytes), agent) in AGENTS.into_iter().zip(cross::agents(&Arch::ALL)?) {
        let bytes = agent.metadata()?.len();
        assert!(bytes <= arch.agent_limit_bytes(), "the {arch} agent has {bytes} bytes");

        let segments = arch.tool("readelf").arg("-lW").arg(&agent).text()?;
        assert!(!segments.contains("INTERP") && !segments.contains("DYNAMIC"), "{segments}");
        for load in segments.lines().filter(|line| line.contains(" LOAD ")) {
            let alignment = load.rsplit_once(" 0x").expect("it is the last column").1;
            assert!(u64::from_str_radix(alignment, 16)? >= page_bytes, "{arch}: {load}");
        }

        let mut qemu = Command::new(format!("qemu-{}", arch.qemu));
        let version = qemu.args(["-cpu", cpu]).arg(&agent).arg("--version").text()?;
        assert_eq!(version, concat!("pocketprof-agent ", env!("CARGO_PKG_VERSION"), "\n"));
    }
    Ok(())
}
