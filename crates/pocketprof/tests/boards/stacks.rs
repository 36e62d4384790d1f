//! A designed load shows its shares and its true call chains on every board.

use anyhow::Result;
use pocketprof_lab::{Arch, Board};

use crate::load::Load;

const RECORD: &str = "pocketprof-agent record -o /out/recording -- ./load";

/// `proof` is a shell command that succeeds only on the kind of board that the case is about.
fn check(board: Board, program: Arch, flags: &[&str], proof: &str) -> Result<()> {
    let load = Load::new(board, program, flags)?;
    let outcome = load.job.run_ok(&format!("{proof}\n{RECORD}"))?;
    load.assert_designed_profile(&outcome.out().join("recording"))
}

macro_rules! cases {
    ($($name:ident: $board:ident, $program:ident, $flags:expr $(, $proof:literal)?;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            check(Board::$board, Arch::$program, &$flags, concat!($($proof)?))
        }
    )*};
}

cases! {
    x86_64: X86_64, X86_64, [];
    x86_32_on_x86_64: X86_64, I686, [];
    i686: I686, I686, [];
    armv6: ARMV6, ARMV5, [], "uname -m | grep armv6";
    armv6_thumb1: ARMV6, ARMV5, ["-mthumb"];
    armv7_arm: ARMV7, ARMV7, ["-marm"];
    armv7_thumb2: ARMV7, ARMV7, ["-mthumb"];
    aarch64: AARCH64, AARCH64, [];
    aarch64_signed_returns: AARCH64_PAUTH, AARCH64, ["-mbranch-protection=pac-ret+leaf"], "grep paca /proc/cpuinfo";
    aarch64_16k_pages: AARCH64_16K, AARCH64, [], "grep 'KernelPageSize: *16 kB' /proc/self/smaps";
    arm_on_aarch64: AARCH64, ARMV7, ["-marm"];
    thumb2_on_aarch64: AARCH64, ARMV7, ["-mthumb"];
    mipsel: MIPSEL, MIPSEL, [];
    riscv64: RISCV64, RISCV64, [];
}

#[test]
fn a_kernel_that_copies_no_stacks_still_gives_functions() -> Result<()> {
    let load = Load::new(Board::MIPSEL_5_10, Arch::MIPSEL, &[])?;
    let outcome = load.job.run_ok(RECORD)?;
    let recording = outcome.out().join("recording");
    let in_spin = load.samples(&recording, "function", "self_samples", |name| name == "spin")?;
    let all = load.samples(&recording, "function", "self_samples", |_| true)?;
    assert!(in_spin >= 300.0 && in_spin >= 0.95 * all, "{in_spin} of {all}");
    Ok(())
}
