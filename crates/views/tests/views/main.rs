//! Every view, on profiles written by hand. `UPDATE_EXPECT=1` rewrites the snapshots.

mod fixture;

use expect_test::expect_file;
use fixture::Fixture;
use pocketprof_profile::{Direction, Key, Rank, StackEnd};
use pocketprof_views::text::{self, Style};
use pocketprof_views::{Report, flamegraph, folded, json};
use serde_json::Value as Json;
use unicode_width::UnicodeWidthStr;

const HOSTILE: &str = "</text><script>a;b\n\x1b[2J\u{9b}&\"'\u{ffff}名";

fn text(fixture: &Fixture, style: Style, report: &Report) -> String {
    fixture.render(|out, selection| text::report(out, style, selection, report, None))
}

fn json(fixture: &Fixture, report: &Report) -> String {
    fixture.render(|out, selection| json::report(out, selection, report, None))
}

fn reports(fixture: &Fixture) -> Vec<(&'static str, Report)> {
    let rows = |keys: &[Key], rank| Report::Rows { keys: keys.into(), rank };
    let tree =
        |keys: &[Key], direction, start| Report::Tree { keys: keys.into(), direction, start };
    let function = |name| Some(fixture.function(name));
    vec![
        ("overview", Report::Overview),
        ("nested", rows(&[Key::Process, Key::Library, Key::Function], Rank::Own)),
        ("by_total", rows(&[Key::Function], Rank::Total)),
        ("by_line", rows(&[Key::Thread, Key::Line], Rank::Own)),
        ("by_address", rows(&[Key::Cpu, Key::Address], Rank::Own)),
        ("tree", tree(&[], Direction::TopDown, None)),
        ("tree_by_thread", tree(&[Key::Thread], Direction::TopDown, None)),
        ("bottom_up", tree(&[], Direction::BottomUp, None)),
        ("callers", tree(&[], Direction::BottomUp, function("memcpy"))),
        ("calls", Report::Calls(fixture.function("parse_item"))),
    ]
}

#[test]
fn views_match_their_snapshots() {
    let player = Fixture::player();
    let check =
        |name: &str, found: String| expect_file![format!("snapshots/{name}")].assert_eq(&found);
    for (name, report) in reports(&player) {
        check(&format!("{name}.txt"), text(&player, Style::default(), &report));
    }
    check("info.txt", player.render(|out, it| text::info(out, Style::default(), it)));
    check("info.json", player.render(|out, it| json::info(out, it)));
    check("overview.json", json(&player, &Report::Overview));
    check("folded.txt", player.render(|out, it| folded::write(out, it)));
    check("asleep.txt", text(&Fixture::empty(), Style::default(), &Report::Overview));
}

#[test]
fn reports_fit_a_terminal_and_colour_changes_no_text() {
    let player = Fixture::player();
    for (name, report) in reports(&player) {
        for columns in [60, 80, 132] {
            let plain = text(&player, Style { columns: Some(columns), colour: false }, &report);
            assert!(plain.lines().all(|line| line.width() <= columns), "{name}:\n{plain}");
            let coloured = text(&player, Style { columns: Some(columns), colour: true }, &report);
            let pieces =
                coloured.split('\x1b').skip(1).map(|piece| piece.split_once('m').unwrap().1);
            assert_eq!(pieces.collect::<String>(), plain);
        }
    }
}

#[test]
fn json_rows_add_up_and_their_keys_are_strings() {
    let player = Fixture::player();
    for key in Key::ALL {
        let report = Report::Rows { keys: vec![key], rank: Rank::Own };
        let document: Json = serde_json::from_str(&json(&player, &report)).unwrap();
        let rows = document["rows"].as_array().unwrap();
        assert!(rows.iter().all(|row| row[key.name()].is_string()));
        assert_eq!(rows.iter().map(|row| row["self_samples"].as_u64().unwrap()).sum::<u64>(), 1000);
    }
}

#[test]
fn json_trees_point_at_their_parents() {
    let report =
        Report::Tree { keys: vec![Key::Process], direction: Direction::TopDown, start: None };
    let document: Json = serde_json::from_str(&json(&Fixture::player(), &report)).unwrap();
    let rows = document["rows"].as_array().unwrap();
    for (index, row) in rows.iter().enumerate() {
        let children = rows.iter().filter(|child| child["parent"] == index);
        let below: u64 = children.map(|child| child["total_samples"].as_u64().unwrap()).sum();
        assert_eq!(row["total_samples"], below + row["self_samples"].as_u64().unwrap());
    }
}

#[test]
fn users_text_stays_text_in_every_view() {
    let mut it = Fixture::player();
    it.add(0, StackEnd::Whole, 1000, &["main", HOSTILE]);
    it.profile.setup.command.push(HOSTILE.into());
    it.profile.setup.notes.push(HOSTILE.into());
    it.profile.processes[0].name = HOSTILE.into();
    it.profile.threads[0].name = HOSTILE.into();
    it.profile.modules[2].path = HOSTILE.into();
    it.names.source_files[0] = HOSTILE.into();
    let svg = it.render(|out, it| flamegraph::write(out, it));
    let folded = it.render(|out, it| folded::write(out, it));
    assert!(folded.contains("\nmain;</text><script>a:b\\n\\u{1b}[2J\\u{9b}&\"'\\u{ffff}名 1000\n"));
    let document = roxmltree::Document::parse(&svg).unwrap();
    assert!(!document.descendants().any(|node| node.has_tag_name("script")));
    let rows: Json = serde_json::from_str(&json(&it, &Report::Overview)).unwrap();
    assert_eq!(rows["rows"][0]["function"], HOSTILE);

    let mut outputs = vec![svg.clone(), folded, it.render(|out, it| json::info(out, it))];
    outputs.push(it.render(|out, it| text::info(out, Style::default(), it)));
    for (_, report) in reports(&it) {
        outputs.extend([text(&it, Style::default(), &report), json(&it, &report)]);
    }
    for output in outputs {
        assert!(!output.contains(|c: char| c.is_control() && c != '\n'), "{output}");
        assert!(!output.contains("a;b\n"), "{output}");
    }
}

#[test]
fn folded_stacks_are_sorted_and_merged_by_their_text() {
    let mut it = Fixture::empty();
    for stack in [&["a", "b"][..], &["a.cold"], &["a"], &["c:a", "z:b"], &["x;y"], &["x:y"]] {
        it.add(0, StackEnd::Whole, 1, stack);
    }
    it.add(0, StackEnd::KernelOnly, 1, &[]);
    assert_eq!(
        it.render(|out, it| folded::write(out, it)),
        "[unknown] 1\na 1\na.cold 1\na;b 2\nx:y 2\n"
    );
}

#[test]
fn flame_boxes_are_as_wide_as_their_share_and_lie_under_their_callers() {
    let svg = Fixture::player().render(|out, it| flamegraph::write(out, it));
    let document = roxmltree::Document::parse(&svg).unwrap();
    let find = |title: &str| {
        let is_it =
            |node: &roxmltree::Node| node.text().is_some_and(|text| text.starts_with(title));
        let rect = document.descendants().find(is_it).unwrap().next_sibling().unwrap();
        let number = |name| rect.attribute(name).unwrap().parse::<f64>().unwrap();
        (number("x"), number("y"), number("width"), rect.attribute("fill").unwrap())
    };
    let (decode, idct) = (find("decode (620 samples, 62.0%)"), find("idct (400 samples, 40.0%)"));
    let (memcpy, cut) = (find("memcpy (120 samples"), find("[cut] (47 samples"));
    assert!((idct.2 / decode.2 - 400.0 / 620.0).abs() < 0.01);
    assert!(
        idct.0 >= decode.0
            && idct.0 + idct.2 <= memcpy.0
            && memcpy.0 + memcpy.2 <= decode.0 + decode.2
    );
    assert!(cut.1 < decode.1 && decode.1 < idct.1 && idct.1 == memcpy.1);
    let hue = |fill: &str| fill[4..].split(',').next().unwrap().parse::<u32>().unwrap();
    assert!(hue(idct.3) + 60 < hue(memcpy.3) && hue(memcpy.3) + 40 < hue(find("vfs_read (").3));
    roxmltree::Document::parse(&Fixture::empty().render(|out, it| flamegraph::write(out, it)))
        .unwrap();
}

#[test]
fn a_very_deep_stack_overflows_nothing_and_reads_in_a_few_lines() {
    const DEPTH: usize = 30_000;
    let mut it = Fixture::player();
    it.add(0, StackEnd::TooDeep, 5000, &["parse_list", "parse_item"].repeat(DEPTH / 2));
    let check = move || {
        for (name, report) in reports(&it) {
            assert!(text(&it, Style::default(), &report).lines().count() < 80, "{name}");
        }
        let folded = it.render(|out, it| folded::write(out, it));
        assert_eq!(folded.lines().map(|line| line.matches(';').count()).max(), Some(DEPTH));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn the_callers_of_a_light_function_are_not_trimmed_away() {
    let it = Fixture::player();
    let start = Some(it.function("log"));
    let report = Report::Tree { keys: vec![], direction: Direction::BottomUp, start };
    assert!(text(&it, Style::default(), &report).contains("0.3%     .  main\n"));
}

#[test]
fn the_overview_has_no_table_of_threads_that_are_all_too_small_to_show() {
    let mut pool = Fixture::empty();
    pool.profile.threads = (0..200)
        .map(|tid| pocketprof_profile::Thread { tid, ..pool.profile.threads[0].clone() })
        .collect();
    (0..200).for_each(|tid| pool.add(tid, pocketprof_profile::StackEnd::Whole, 1, &["work"]));
    let overview = text(&pool, Style::default(), &Report::Overview);
    assert!(overview.contains("work") && !overview.contains("Thread"), "{overview}");
}

#[test]
fn an_empty_profile_is_not_blamed_on_the_program_if_the_recorder_was_hindered() {
    let mut profile = Fixture::empty().profile;
    profile.setup.events[0].is_clock = false;
    profile.setup.notes.push("Only user code was recorded".into());
    assert!(text::why_no_samples(&profile).unwrap().contains("a note of the recorder's"));
    profile.losses.samples = 9;
    assert_eq!(text::why_no_samples(&profile).unwrap(), "No samples: all were lost.");
}
