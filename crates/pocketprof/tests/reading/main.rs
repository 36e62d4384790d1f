//! `report`, `info` and `export`, run as a user runs them.

mod support;

use pocketprof_recording::{Ending, Sink, Writer};
use serde_json::json;
use std::fs::{self, File};
use support::{Folder, Run, SECOND_NS, recording, setup};

const ALPHA: &str = "main;work;spin 60\n";
const BETA: &str = "main;copy 40\n";

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in:\n{text}");
}

#[test]
fn a_bare_report_reads_the_default_file_and_has_no_colour_in_a_pipe() {
    let report = Folder::new().output("report");
    let parts =
        ["100 ms of CPU time in 3.00 s", "Also recorded: page-faults", "main > work > spin"];
    assert_says(&report, &parts);
    assert!(report.ends_with("no samples were lost\n") && !report.contains('\x1b'));
}

#[test]
fn json_has_the_fields_that_scripts_rely_on() {
    let folder = Folder::new();
    let expected = json!({
        "function": "spin", "library": "[kernel]",
        "self_samples": 60, "total_samples": 60, "self_value": 60_000_000, "total_value": 60_000_000,
    });
    assert_eq!(folder.json("report --json")["rows"][0], expected);
    assert_eq!(folder.json("report --json -t 50")["rows"], json!([expected]));
    assert_eq!(folder.json("report --json --sort total")["rows"][0]["function"], "main");
    assert_eq!(folder.json("report --json --by process")["rows"][1]["process"], "beta");
    assert_eq!(folder.json("report --json --calls work")["callers"][0]["function"], "main");
    assert_eq!(folder.json("report --json --callers ^sp")["rows"][1]["function"], "work");
    assert_eq!(folder.json("report --json --callees work")["rows"][1]["function"], "spin");
    let info = folder.json("info --json");
    let fields = ["format", "samples", "lost_samples", "calls"].map(|name| info[name].clone());
    assert_eq!(fields, [json!("pocketprof"), json!(105), json!(0), json!(0)]);
    assert_eq!(
        (&info["events"][1]["samples"], &info["events"][1]["value"]),
        (&json!(5), &json!(35))
    );
}

#[test]
fn every_filter_keeps_its_own_samples() {
    let folder = Folder::new();
    let alpha =
        ["-p alpha", "-p 10", "--thread 20", "-l kernel", "-f work", "-f ^s", "--ignore copy"];
    let beta =
        ["--thread beta-thread", "--library [usb]", "--cpu 1-3", "--time 1..", "--time 500ms-1.5"];
    for (filters, expected) in
        [(&alpha[..], ALPHA), (&beta, BETA), (&["-e page-faults"], "main;copy 5\n")]
    {
        for filter in filters {
            assert_eq!(
                folder.output(&format!("export --format folded {filter}")),
                expected,
                "{filter}"
            );
        }
    }
    assert_eq!(folder.json("info --json -p alpha")["samples"], 60);
}

#[test]
fn a_filter_that_matches_nothing_lists_what_exists() {
    let folder = Folder::new();
    for (filter, parts) in [
        ("-p gamma", ["`gamma`", "alpha (10), beta (11)"]),
        ("--thread 7", ["`7`", "alpha-thread (20)"]),
        ("-l libc", ["`libc`", "[kernel], [usb]"]),
        ("-f \x1bnothing", ["\\u{1b}nothing", "spin, copy"]),
        ("--calls nothing", ["`nothing`", "spin, copy"]),
        ("-f (", ["`(`", "regular expression"]),
        ("--time 9..", ["time range", "3.00 s"]),
        ("--cpu 5", ["no samples", "CPU 0, CPU 1"]),
        ("-e cycles", ["`cycles`", "cpu-clock, page-faults"]),
        ("-p alpha -f copy", ["each filter", "drop one"]),
    ] {
        assert_says(&folder.refusal(&format!("report {filter}")), &parts);
    }
}

#[test]
fn files_and_standard_input_merge() {
    let folder = Folder::new();
    let mut command = folder.command("export pocketprof.data - --format folded");
    let run = Run::from(
        command.stdin(File::open(folder.path("pocketprof.data")).unwrap()).output().unwrap(),
    );
    assert_eq!(run.out, "main;copy 80\nmain;work;spin 120\n");
    let rows = folder.json("report pocketprof.data pocketprof.data --json --by library");
    assert_eq!(rows["rows"].as_array().unwrap().len(), 2);
}

#[test]
fn a_cut_file_warns_while_it_holds_samples_and_fails_once_it_holds_none() {
    let (folder, whole) = (Folder::new(), recording());
    let mut outcomes = Vec::new();
    for length in (1..whole.len()).step_by(23) {
        folder.write("cut", &whole[..length]);
        let run = folder.run("export cut --format folded");
        assert_eq!(run.err.lines().count(), 1, "{}", run.err);
        assert_eq!(run.err.contains("warning"), run.status == Some(0), "{}", run.err);
        outcomes.push((run.status, run.out));
    }
    outcomes.dedup();
    assert_eq!(
        outcomes,
        [(Some(1), String::new()), (Some(0), ALPHA.into()), (Some(0), [BETA, ALPHA].concat())]
    );
}

#[test]
fn a_file_that_cannot_be_read_gets_one_message_with_a_remedy() {
    let folder = Folder::new();
    folder.write("notes", b"\x00\x01 Remember the milk.");
    assert_says(
        &folder.refusal("report notes"),
        &["notes: ", "not a profile", "pocketprof record"],
    );
    assert_says(&folder.refusal("info absent"), &["absent: no such file", "pocketprof record"]);
    assert_says(&folder.refusal("report --sysroot absent"), &["absent"]);
    assert_says(&folder.refusal("report --tree --by line"), &["--by alone"]);
    fs::remove_file(folder.path("pocketprof.data")).unwrap();
    assert_says(&folder.refusal("report"), &["pocketprof.data", "pocketprof record -- COMMAND"]);
}

#[test]
fn a_recording_without_samples_explains_itself() {
    let folder = Folder::new();
    for (length_ns, reason) in [(2_000_000, "too brief"), (SECOND_NS, "asleep")] {
        let mut writer = Writer::default();
        writer.setup(&setup());
        writer.ending(&Ending { end_ns: SECOND_NS + length_ns, ..Ending::default() });
        folder.write("pocketprof.data", &writer.finish());
        assert_says(&folder.output("report"), &[reason]);
        assert_says(&folder.output("report --callers main -p demo"), &[reason]);
        for command in
            ["report --json", "info", "export --format folded", "export --format flamegraph"]
        {
            let run = folder.run(command);
            assert!(run.status == Some(0) && run.err.contains(reason), "{command}: {}", run.err);
        }
    }
}

#[test]
fn export_never_overwrites_its_input() {
    let folder = Folder::new();
    fs::hard_link(folder.path("pocketprof.data"), folder.path("link")).unwrap();
    for name in ["./pocketprof.data", "link"] {
        assert_says(
            &folder.refusal(&format!("export --format folded -o {name}")),
            &["also the input"],
        );
    }
    let mut command = folder.command("export - --format folded -o link");
    assert!(
        !command.stdin(File::open(folder.path("link")).unwrap()).output().unwrap().status.success()
    );
    assert_eq!(fs::read(folder.path("link")).unwrap(), recording());
    folder.output("export --format folded -o stacks");
    assert_eq!(fs::read_to_string(folder.path("stacks")).unwrap(), [BETA, ALPHA].concat());
}

#[test]
fn a_closed_pipe_is_quiet() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = Run::from(Folder::new().command("report").stdout(writer).output().unwrap());
    assert_eq!((run.status, run.err.as_str()), (Some(0), ""));
}
