//! A quick part of each score, held to the project's targets. `cargo xtask score` runs all of it.

use anyhow::Result;
use pocketprof_score::corpus::{self, Binary};
use pocketprof_score::rules::{self, Witnessed};
use pocketprof_score::{Isa, Tables, live, stepping};

fn binary(isa: Isa, name: &str) -> Binary {
    let found = corpus::all().into_iter().find(|b| b.isa == isa && b.name == name);
    found.expect("it is in the corpus")
}

fn check_rules(isa: Isa, names: &[&str], tables: Tables) -> Result<()> {
    let options = rules::Options { tables, stride: 20, function: None };
    let mut total = rules::Score::default();
    for name in names {
        let witnessed = Witnessed::read(&binary(isa, name).prepare()?)?;
        total.add(&witnessed.score(&options, |_, _| {})?);
    }
    let rules::Score { returns, tops, starts, .. } = total;
    assert!(returns.total() > 500 && tops.total() > 2000, "{returns:?} {tops:?}");
    assert!(returns.percent_right() >= 99.95 && returns.percent_wrong() < 0.01, "{returns:?}");
    assert!(tops.percent_right() >= 99.5, "{tops:?}");
    assert!(starts.percent_right() >= 99.0, "{starts:?}");
    Ok(())
}

fn check_stacks(isa: Isa, name: &str) -> Result<()> {
    let run = stepping::programs::all().into_iter().find(|run| run.isa == isa && run.name == name);
    let stepping::Score { stacks, frames, failures } =
        stepping::score(run.expect("there is such a run").launch()?, u64::MAX)?;
    assert!(stacks.total() > 5000, "{stacks:?}");
    assert!(stacks.percent_right() >= 99.0, "{stacks:?} {failures:#?}");
    assert!(frames.percent_wrong() < 0.1, "{frames:?} {failures:#?}");
    Ok(())
}

fn check_live(isa: Isa, name: &str) -> Result<()> {
    let job = live::JOBS.into_iter().find(|job| job.name == name).expect("there is such a job");
    let live::Score { stacks, callers, skipping, failures, .. } =
        live::score(isa, job, live::Tool::Pocketprof)?;
    assert!(stacks.total() > 300, "{stacks:?}");
    assert!(skipping.percent_wrong() > 90.0, "the witness is blind: {skipping:?}");
    assert!(stacks.percent_right() >= 99.0, "{stacks:?} {failures:#?}");
    assert!(callers.percent_wrong() < 0.1, "{callers:?} {failures:#?}");
    Ok(())
}

/// The static score is only as good as its truth, above all where that overrules CFI.
fn check_truth(isa: Isa, name: &str) -> Result<()> {
    let confirmed = stepping::witness::confirm(&binary(isa, name), u64::MAX)?;
    assert!(confirmed.cfi.right > 1000 && confirmed.stale_cfi.right > 0, "{confirmed:?}");
    assert_eq!(confirmed.cfi.wrong + confirmed.stale_cfi.wrong, 0);
    Ok(())
}

macro_rules! tests {
    ($($name:ident: $check:expr;)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            $check
        }
    )*};
}

const PACKAGED: &[&str] = &["lua", "lua-c++", "vsftpd", "bzip2-gcc-Os", "bzip2-clang-O2"];
const BUILT: &[&str] = &["bzip2-gcc-O0", "bzip2-gcc-Os", "bzip2-gcc-O2"];

tests! {
    arm_rules_agree_with_cfi: check_rules(Isa::Arm, PACKAGED, Tables::None);
    thumb2_rules_agree_with_cfi: check_rules(Isa::Thumb2, PACKAGED, Tables::None);
    thumb2_rules_with_exidx_agree_with_cfi: check_rules(Isa::Thumb2, PACKAGED, Tables::Loaded);
    thumb1_rules_agree_with_cfi: check_rules(Isa::Thumb1, BUILT, Tables::None);
    mipsel_rules_agree_with_cfi: check_rules(Isa::Mipsel, PACKAGED, Tables::None);
    big_endian_mips_rules_agree_with_cfi: check_rules(Isa::Mips, BUILT, Tables::None);
    mips16_rules_agree_with_cfi: check_rules(Isa::Mips16, BUILT, Tables::None);
    riscv_rules_agree_with_cfi: check_rules(Isa::Riscv64, PACKAGED, Tables::None);

    the_cpu_bears_out_the_truth_for_thumb: check_truth(Isa::Thumb2, "bzip2-clang-O2");
    the_cpu_bears_out_the_truth_for_riscv: check_truth(Isa::Riscv64, "bzip2-clang-O2");

    thumb_stacks_cross_signals_and_cxx: check_stacks(Isa::Thumb2, "mix-glibc");
    mips_stacks_reach_the_root_of_a_musl_process: check_stacks(Isa::Mipsel, "mix-musl");
    arm_stacks_reach_the_root_of_a_glibc_thread: check_stacks(Isa::Arm, "thread-glibc");
    riscv_stacks_reach_the_root_of_a_musl_thread: check_stacks(Isa::Riscv64, "thread-musl");

    live_stacks_of_arm_perl_are_whole: check_live(Isa::Arm, "perl");
    live_stacks_of_thumb_sqlite_are_whole: check_live(Isa::Thumb2, "sqlite3");
    live_stacks_of_mips_bzip2_are_whole: check_live(Isa::Mipsel, "bzip2");
    live_stacks_of_riscv_perl_are_whole: check_live(Isa::Riscv64, "perl");
}
