//! The queries, against a model that looks at every frame of every sample.

mod generate;
mod naive;

use generate::{Case, case, filter};
use naive::{Spelt, Table, count};
use pocketprof_profile::*;
use proptest::{prelude::*, sample::subsequence, test_runner::RngSeed};

/// A filter may fail only by leaving no sample.
fn select<'a>(case: &'a Case, filter: &Filter) -> Option<(Selection<'a>, Vec<Spelt>)> {
    let (selection, spelt) =
        (Selection::new(&case.profile, &case.names, filter), case.spelt(filter));
    assert_eq!(selection.is_err(), spelt.is_empty());
    Some((selection.ok()?, spelt))
}

fn paths(case: &Case, tree: &Tree, roots: Vec<Branch>) -> Table<Vec<String>> {
    let (mut table, mut path) = (Table::new(), Vec::new());
    for Entry { node, depth, .. } in tree.outline(roots, |_| true, |_| {}).entries {
        path.truncate(depth);
        path.push(case.label_text(node.label));
        assert_eq!(table.insert(path.clone(), (node.own, node.total)), None);
    }
    table
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn rows_count_each_sample_once(
        case in case(),
        filter in filter(),
        keys in subsequence(Key::ALL.to_vec(), 1..4).prop_shuffle(),
    ) {
        let Some((selection, samples)) = select(&case, &filter) else { return Ok(()) };
        let mut expected = Table::new();
        for spelt in &samples {
            let at = |at| keys.iter().map(|&key| case.key_text(key, &spelt.sample, at)).collect();
            let own: Vec<String> = at(spelt.frames.first());
            let all = spelt.frames.iter().map(Some).map(at).chain([own.clone()]);
            count(&mut expected, spelt, Some(own), all);
        }
        let rows = selection.rows(&keys, Rank::Own);
        prop_assert!(rows.is_sorted_by(|a, b| a.own >= b.own));
        prop_assert_eq!(rows.len(), expected.len());
        let texts = |row: &Row| row.values.iter().map(|&value| case.text(value)).collect();
        let found: Table<_> = rows.iter().map(|row| (texts(row), (row.own, row.total))).collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn trees_hold_every_path(
        case in case(),
        filter in filter(),
        is_top_down in any::<bool>(),
        start in proptest::option::of(0..3u32),
    ) {
        let Some((selection, samples)) = select(&case, &filter) else { return Ok(()) };
        let mut expected = Table::new();
        for spelt in &samples {
            let mut path = case.path(spelt);
            if is_top_down {
                path.reverse();
            }
            let is_start = |name: &String| start.is_none_or(|id| name.starts_with(&format!("f{id}")));
            let Some(skipped) = path.iter().position(is_start) else { continue };
            let path = &path[skipped..];
            let own = if is_top_down { Some(path) } else { (skipped == 0).then(|| &path[..1]) };
            count(&mut expected, spelt, own.map(Vec::from), (1..=path.len()).map(|end| path[..end].to_vec()));
        }
        let direction = if is_top_down { Direction::TopDown } else { Direction::BottomUp };
        let tree = Tree::new(&selection, selection.sampled(), direction);
        let roots = start.map_or_else(|| tree.roots(), |id| tree.roots_at(FunctionId(id)));
        prop_assert_eq!(paths(&case, &tree, roots), expected);
    }

    #[test]
    fn calls_count_each_link_once(case in case(), filter in filter()) {
        let Some((selection, samples)) = select(&case, &filter) else { return Ok(()) };
        let mut expected = Table::new();
        for spelt in &samples {
            let path = case.path(spelt);
            let is_subject = |name: &String| name.starts_with("f1");
            let itself = || ("itself", String::new());
            let callers = path.windows(2).filter(|it| is_subject(&it[0])).map(|it| ("caller", it[1].clone()));
            let callees = path.windows(2).filter(|it| is_subject(&it[1])).map(|it| ("callee", it[0].clone()));
            let all = callers.chain(callees).chain(path.iter().any(is_subject).then(itself));
            count(&mut expected, spelt, is_subject(&path[0]).then(itself), all);
        }
        let calls = selection.calls(FunctionId(1));
        let mut found = Table::new();
        found.extend((!calls.total.is_zero()).then(|| (("itself", String::new()), (calls.own, calls.total))));
        for (side, links) in [("caller", calls.callers), ("callee", calls.callees)] {
            found.extend(links.iter().map(|it| ((side, case.label_text(it.0)), (Weight::ZERO, it.1))));
        }
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn quality_and_census_account_for_every_sample(case in case(), filter in filter()) {
        let Some((selection, samples)) = select(&case, &filter) else { return Ok(()) };
        let (mut ends, mut unnamed, mut guessed) = (Table::new(), Table::new(), Weight::ZERO);
        let path = |module| case.profile.library_path(module);
        for spelt in &samples {
            count(&mut ends, spelt, None, [(spelt.end, spelt.frames.last().map(|it| path(it.0.module)))]);
            let ids: Vec<_> = case.profile.stacks.locations(spelt.sample.stack).collect();
            let location = |id: &LocationId| case.profile.locations[id.index()];
            let if_unnamed = |id: &LocationId| {
                (!case.names.function(case.names.frames(*id)[0].function).has_symbol).then(|| location(id).module)
            };
            count(&mut unnamed, spelt, ids.first().and_then(if_unnamed), ids.iter().filter_map(if_unnamed));
            if ids.iter().rev().skip(1).any(|id| location(id).caller_is_guess) {
                guessed += spelt.weight();
            }
        }
        let (quality, census) = (selection.quality(), selection.census());
        let end = |end: &End| ((end.reason, end.library.map(path)), (Weight::ZERO, end.weight));
        prop_assert_eq!(quality.ends.iter().map(end).collect::<Table<_>>(), ends);
        prop_assert_eq!(quality.unnamed.iter().map(|it| (it.module, (it.own, it.total))).collect::<Table<_>>(), unnamed);
        prop_assert_eq!(quality.guessed, guessed);
        let ending = |end| samples.iter().filter(|spelt| spelt.end == end).count() as u64;
        prop_assert_eq!(census.ends, StackEnd::ALL.map(ending));
    }

    #[test]
    fn merging_keeps_every_sample_and_shares_modules(a in case(), b in case()) {
        let spell = |profile: &Profile| -> Vec<_> {
            let locations = |stack| profile.stacks.locations(stack).map(|id| profile.locations[id.index()]);
            let spell = |it: Sample| {
                let thread = &profile.threads[it.thread.index()];
                let task = (profile.processes[thread.process.index()].pid, thread.tid, it.cpu);
                let event = profile.setup.events[usize::from(it.event)].name.clone();
                (locations(it.stack).collect::<Vec<_>>(), profile.stacks.end(it.stack), task, event, it.value)
            };
            profile.samples.iter().map(spell).collect()
        };
        let (mut merged, mut second) = (a.profile.clone(), b.profile);
        second.setup.events.reverse();
        merged.merge(second.clone());
        prop_assert_eq!(spell(&merged), [spell(&a.profile), spell(&second)].concat());
        prop_assert_eq!(merged.duration_ns(), a.profile.duration_ns() + second.duration_ns());
        prop_assert_eq!(merged.modules, a.profile.modules);
    }
}
