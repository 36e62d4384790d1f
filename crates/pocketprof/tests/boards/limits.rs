//! Recording with few rights, little locked memory and nowhere to write.

use std::fs;

use anyhow::Result;
use pocketprof_lab::{Arch, Board};

use crate::load::Load;

/// `record NAME COMMAND` records as a user who is not root, and keeps all that came of it.
const RECORD_AS_USER: &str = r#"
record() {
    status=0
    su user -c "pocketprof-agent record -o /out/$1 -- $2" 2>/out/$1.messages || status=$?
    echo $status >/out/$1.status
}
cd /proc/sys/kernel
"#;

/// Spends its time in the kernel.
const COPY_ZEROS: &str = "dd if=/dev/zero of=/dev/null bs=64k count=2000";

fn load() -> Result<Load> {
    let load = Load::new(Board::ARMV7, Arch::ARMV7, &[])?;
    load.job.root.write("/etc/passwd", "user:x:1000:1000::/tmp:/bin/sh\n")?;
    load.job.root.write("/etc/group", "user:x:1000:\n")?;
    Ok(load)
}

#[test]
fn a_read_only_root_with_only_proc_and_sys_is_enough() -> Result<()> {
    let load = load()?;
    let outcome = load.job.run_ok(
        "mkdir /bare
         mount -t tmpfs tmpfs /bare
         cp -a /job /lib /bin/pocketprof-agent /bare
         mkdir /bare/proc /bare/sys
         mount -o remount,ro /bare
         mount -t proc -o ro proc /bare/proc
         mount -t sysfs -o ro sysfs /bare/sys
         if touch /bare/file; then exit 1; fi
         env -i /bin/chroot /bare /pocketprof-agent record -o - -- /job/load >/out/recording",
    )?;
    load.assert_designed_profile(&outcome.out().join("recording"))
}

#[test]
fn each_paranoid_level_gives_all_that_it_allows() -> Result<()> {
    let load = load()?;
    let outcome = load.job.run_ok(&format!(
        "{RECORD_AS_USER}
         for level in -1 0 1 2 3; do
             echo $level >perf_event_paranoid
             record load$level /job/load
             record zeros$level '{COPY_ZEROS}'
             test $(cat perf_event_paranoid) = $level
         done"
    ))?;
    let out = outcome.out();
    let text = |name: String| fs::read_to_string(out.join(name));
    for level in -1..=2 {
        load.assert_designed_profile(&out.join(format!("load{level}")))?;
        let zeros = out.join(format!("zeros{level}"));
        let in_kernel =
            load.samples(&zeros, "library", "self_samples", |l| l.contains("kernel"))?;
        assert!(
            if level < 2 { in_kernel > 20.0 } else { in_kernel == 0.0 },
            "{level}: {in_kernel}"
        );

        let messages = text(format!("load{level}.messages"))?;
        let report = load.read(&out.join(format!("load{level}")), &["report"])?;
        for said in [messages, report] {
            assert!(level < 2 || said.contains("perf_event_paranoid"), "{said}");
        }
    }
    let refusal = text("load3.messages".into())?;
    assert!(refusal.contains("perf_event_paranoid is 3"), "{refusal}");
    assert_eq!(text("load3.status".into())?, "1\n");
    assert!(!out.join("load3").exists());
    Ok(())
}

#[test]
fn rings_shrink_to_the_memory_that_may_be_locked() -> Result<()> {
    let load = load()?;
    let outcome = load.job.run_ok(&format!(
        "{RECORD_AS_USER}
         echo 2 >perf_event_paranoid
         ulimit -l 0
         record default /job/load
         echo 128 >perf_event_mlock_kb
         record small /job/load
         echo 0 >perf_event_mlock_kb
         record none /job/load"
    ))?;
    let out = outcome.out();
    load.assert_true_chains(&out.join("default"))?;
    load.assert_true_chains(&out.join("small"))?;
    let refusal = fs::read_to_string(out.join("none.messages"))?;
    assert!(refusal.contains("ulimit -l") && refusal.contains("perf_event_mlock_kb"), "{refusal}");
    assert_eq!(fs::read_to_string(out.join("none.status"))?, "1\n");
    Ok(())
}
