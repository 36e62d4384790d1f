//! Stacks are whole and right, or visibly cut.

use crate::support::{Desk, Stacks};

const NO_TABLES: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";

fn frames(case: &str) -> Stacks {
    Desk::with("frames", "-fno-ipa-cp -fno-stack-clash-protection")
        .record(&format!("./frames {case}"))
}

#[test]
fn tables_of_every_kind_give_the_whole_chain() {
    let debug_frame = format!("{NO_TABLES} -g");
    for flags in ["", "-O0", "-static", &debug_frame, &format!("{debug_frame} -gz")] {
        let desk = Desk::with("chain", &format!("-fno-ipa-cp {flags}"));
        desk.record("./chain").assert_is_chain_program();
        assert!(desk.json("report")["quality"]["guessed_samples"].as_u64().unwrap() < 5, "{flags}");
    }
}

#[test]
fn frame_pointers_are_the_last_resort_and_are_counted_as_guesses() {
    let desk = Desk::with("chain", &format!("{NO_TABLES} -fno-omit-frame-pointer"));
    desk.record("./chain").assert_is_chain_program();
    assert!(desk.json("report")["quality"]["guessed_samples"].as_u64().unwrap() > 200);
}

#[test]
fn with_neither_tables_nor_frame_pointers_no_caller_is_invented() {
    let stacks = Desk::with("chain", NO_TABLES).record("./chain");
    stacks.assert_one_two_three();
    let is_cut = |stack: &str| stack.starts_with(";[cut];three;");
    assert_eq!(stacks.count_if(is_cut), stacks.count("three"), "{stacks:#?}");
}

#[test]
fn a_function_that_keeps_no_frame_pointer_does_not_hide_its_callers() {
    let bare = r#"'-DFAR=__attribute__((optimize("omit-frame-pointer")))'"#;
    let flags = format!("-O0 {NO_TABLES} -fno-toplevel-reorder {bare}");
    let stacks = Desk::with("chain", &flags).record("./chain");
    let skips_a_frame = |stack: &str| {
        ["outer;three", "main;three", "main;inner", "outer;one"]
            .iter()
            .any(|pair| stack.contains(pair))
    };
    assert!(stacks.count("three") > 100);
    assert_eq!(stacks.count_if(skips_a_frame), 0, "{stacks:#?}");
}

#[test]
fn three_hundred_calls_and_40_kb_deep_need_no_option() {
    frames("deep").assert_chain(&format!("main;{}work", "recurse;".repeat(301)));
}

#[test]
fn pages_that_the_program_never_touched_do_not_end_the_copy_for_long() {
    let stacks = frames("untouched");
    assert!(stacks.count("main;untouched_array") * 10 > stacks.total() * 9, "{stacks:#?}");
}

#[test]
fn a_stack_past_the_kernels_limit_hangs_under_the_cut_root() {
    let stacks = frames("huge");
    assert!(stacks.count("work") > 100);
    assert_eq!(stacks.count("[cut];huge_array;work"), stacks.count("work"), "{stacks:#?}");
}

#[test]
fn realigned_frames_and_calls_that_never_return_keep_their_callers() {
    frames("realigned").assert_chain("main;realigned;work");
    frames("noreturn").assert_chain("main;ends_in_call;never_returns;work");
}

#[test]
fn a_signal_handler_leads_back_to_the_code_that_it_interrupted() {
    frames("signal").assert_chain("main;interrupted;__restore_rt;handler;work");
}

#[test]
fn a_handler_on_another_stack_shows_what_it_interrupted_and_no_more() {
    let stacks = frames("altstack");
    let expected = stacks.count("[cut];interrupted;__restore_rt;handler;work");
    assert!(expected > 100 && expected == stacks.count("work"), "{stacks:#?}");
}

#[test]
fn the_vdso_has_callers_and_names_from_the_recording() {
    let desk = Desk::with("frames", "");
    let stacks = desk.record("./frames vdso");
    stacks.assert_chain("main;clocks");
    assert!(stacks.count("clocks") * 100 > stacks.total() * 97, "{stacks:#?}");
    let rows = desk.json("report --by library");
    let vdso =
        rows["rows"].as_array().unwrap().iter().find(|row| row["library"] == "[vdso]").unwrap();
    assert!(vdso["total_samples"].as_u64().unwrap() > 100, "{rows}");
}

#[test]
fn vfork_keeps_its_return_address_in_a_register() {
    let desk = Desk::with("frames", "");
    desk.sh("$P record -F 4000 -- ./frames vfork");
    let stacks = desk.stacks("");
    let in_vfork = |stack: &str| stack.contains("vfork;") && !stack.contains("[cut]");
    let cut_in_vfork = |stack: &str| stack.starts_with(";[cut];") && stack.contains("sys_vfork");
    assert_eq!(
        stacks.count_if(in_vfork),
        stacks.count_if(|s| in_vfork(s) && s.contains("main;vforks;"))
    );
    assert!(stacks.count("main;vforks") > 20 && stacks.count_if(cut_in_vfork) == 0, "{stacks:#?}");
}

#[test]
fn generated_code_is_named_from_its_perf_map_even_after_that_is_gone() {
    let desk = Desk::with("jit", "");
    std::fs::remove_file(desk.sh("$P record -- ./jit").stdout.trim()).unwrap();
    let stacks = desk.stacks("");
    assert_eq!(stacks.count("replaced"), 0);
    let named = stacks.count("main;run;generated loop");
    let unnamed = stacks.count_if(|stack| stack.contains(";main;run;[unknown"));
    assert!(named > 100 && unnamed > 100, "{stacks:#?}");
}

#[test]
fn a_coroutine_starts_a_stack_of_its_own() {
    let stacks = frames("coroutine");
    stacks.assert_chain("coroutine;work");
    assert_eq!(
        stacks.count_if(|stack| stack.starts_with(";coroutine;")),
        stacks.count("coroutine")
    );
}

#[test]
fn stacks_are_whole_under_a_musl_that_has_no_tables() {
    let desk = Desk::new();
    for linking in ["-static", ""] {
        desk.sh(&format!("musl-gcc -O2 {linking} $SRC/chain.c -o chain"));
        desk.record("./chain").assert_is_chain_program();
    }
}
