//! perf, recording the very same run, is the witness for shares and names.

use crate::support::Desk;

#[test]
fn function_shares_agree_with_perf_on_sqlite() {
    let desk = Desk::new();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../xtask/workloads/orders.sql");
    desk.sh(&format!(
        "$P record -- perf record -q --no-bpf-event -B -N -e cpu-clock -F 997 -o perf.data \
         sqlite3 -init '{script}' :memory: .quit"
    ));
    let samples = desk.sh("perf script -F ip,sym,dso").stdout;
    let their_total = samples.lines().count() as f64;
    let report = desk.json("report --no-inline -p sqlite3 --by library,function");
    let our_total = report["samples"].as_f64().unwrap();

    let mut compared = 0;
    for row in report["rows"].as_array().unwrap() {
        let (name, ours) =
            (row["function"].as_str().unwrap(), row["self_samples"].as_f64().unwrap());
        // Elsewhere perf may choose another alias, and it has no name for stripped code.
        if name.starts_with("sqlite3") && !name.contains(['+', '@']) && ours >= 10.0 {
            let theirs =
                samples.lines().filter(|line| line.contains(&format!(" {name} ("))).count() as f64;
            let share = (ours + theirs) / (our_total + their_total);
            let error = (share * (1.0 - share) * (1.0 / our_total + 1.0 / their_total)).sqrt();
            let difference = (ours / our_total - theirs / their_total).abs();
            assert!(
                difference < 5.0 * error,
                "{name}: {ours} of {our_total}, {theirs} of {their_total}"
            );
            compared += 1;
        }
    }
    assert!(compared >= 5, "{report}");
    let info = desk.json("info");
    let stacks = desk.stacks("-p sqlite3");
    assert!(stacks.count("[cut]") * 200 <= stacks.total(), "{info}");
}
