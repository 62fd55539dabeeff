//! Tests of the journal: when it is written, its size limits, and damaged chunks.

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{FenceWrite, FencedNode, Node, NodeEvent, NodeEventKind, WriteIndex};
use plimsoll_engine::plan::Approved;
use plimsoll_engine::run::{Event, JOURNAL_LIMIT, LogEntry, Remark, RunOptions, SerializedJournal};
use plimsoll_present::fixtures;
use plimsoll_shared::domain::{Gap, Move, Status};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;
use serde_json::json;

use super::journal_formats::FORMAT_2;
use super::*;
use crate::executor::recovery::MAX_RUNS_KEPT;

const LAST_WRITE: WriteIndex = WriteIndex { index: u64::MAX, at: Timestamp(i64::MAX) };

/// Stacked jobs that each need 11 moves.
fn stacked_jobs(jobs: usize) -> Harness {
    let names = (0..12).map(|number| format!("n{number:02}")).collect_vec();
    let mut cluster = fixtures::cluster(names.iter().map(|name| node(name)));
    (0..jobs).for_each(|job| deploy(&mut cluster, service(&format!("job{job}"), 12, 10), &[&names[job % 12]; 12]));
    Harness::with_options(cluster, &PlanOptions { max_moves: 1_000, ..options_for_goals(&[Goal::Stacking]) })
}

fn read_variable(harness: &Harness, key: &VariableKey) -> Option<String> {
    harness.nomad.state().world.variables.get(key).map(|entry| entry.text.clone())
}

fn set_variable(harness: &Harness, key: &VariableKey, text: Option<&str>) {
    let variables = &mut harness.nomad.state().world.variables;
    let Some(text) = text else { return drop(variables.remove(key)) };
    variables.insert(key.clone(), StoredVariable { text: text.to_owned(), writer: String::new(), written: LAST_WRITE });
}

/// A run of 55 moves (12 in the header, 32 and 11 in two chunks) that crashed with a fence set, in the second chunk.
async fn crashed_in_second_chunk() -> (Harness, RunId) {
    let harness = stacked_jobs(5);
    let (id, task) = harness.start(Pace::default()).await;
    let crash = task.abort_handle();
    let mut stops = 0;
    harness.intercept(move |name, _, _| {
        stops += usize::from(name == "stop");
        if stops == 46 {
            crash.abort();
        }
        None
    });
    assert!(task.await.is_err() && !harness.ineligible().is_empty());
    (harness, id)
}

#[tokio::test(start_paused = true)]
async fn a_run_journals_before_each_write_and_leaves_nothing_behind() {
    let harness = Harness::one_gap();
    let run = harness.try_run().await.unwrap();
    let order =
        harness.calls(&["lock", "write_journal", "fence", "stop", "lift", "unlock"]).into_iter().dedup().join(" ");
    assert_eq!(order, "lock write_journal fence write_journal stop lift write_journal unlock");
    assert_eq!((harness.stopped(), harness.ineligible()), (vec!["cache-0".to_owned()], vec![]));
    insta::assert_snapshot!(log_lines(&run).join("\n"), @r"
    1 move approved by a test.
    Fenced node-12 (briefly ineligible).
    Stopped shop/cache.cache[0] on node-12.
    shop/cache.cache[0] was placed on node-05 (an acceptable node).
    All fenced nodes are eligible again.
    The old allocation of shop/cache.cache[0] has ended.
    shop/cache.cache[0] is healthy.
    autoscaler runs on node-12.
    ");
    assert_eq!(run_report(&harness.journals().await[0]), run_report(&run));
}

#[tokio::test(start_paused = true)]
async fn a_journal_keeps_pushed_out_events_and_the_end_of_a_long_log() {
    let mut cluster = eleven_of_twelve();
    let event =
        |index| NodeEvent { index, at: Timestamp(0), kind: NodeEventKind::Other, message: format!("event {index}") };
    cluster.put_node(Node { events: (1..=10).map(event).collect(), ..node("node-12") });
    let mut run = Harness::new(cluster, false).try_run().await.unwrap();
    assert_eq!(run.saved_events, [1, 2].map(|index| ("node-12".to_owned(), event(index))));

    run.log.extend(
        (0..2_000)
            .map(|line| LogEntry { at: Timestamp(0), event: Event::Evaluating { node: format!("{line:0>100}") } }),
    );
    let text = run.to_journal().header;
    assert!(text.len() <= JOURNAL_LIMIT && text.contains("001999"));
}

#[tokio::test(start_paused = true)]
async fn a_long_plan_completes_and_all_its_moves_can_be_read_back() {
    let harness = stacked_jobs(13);
    let run = harness.try_run().await.unwrap();
    let report = run_report(&run);
    assert_eq!((outcome(&run), report.summary.tally.healthy), (Outcome::Done, 143));
    let stored = run_report(&harness.journals().await[0]);
    assert_eq!((stored.moves, stored.after), (report.moves, report.after));
    assert!(harness.calls(&["write_journal"]).len() < 143 * 12, "a step rewrites only the chunk that it changes");
}

#[test]
fn a_journal_always_fits_its_variables_and_keeps_the_complete_fence_and_every_pin() {
    let cluster = eleven_of_twelve();
    let plan = fixtures::plan(&cluster, &PlanOptions::default()).unwrap();
    let approved = Approved::check(plan, &Analysis::new(cluster), &MoveLimits::default()).unwrap();
    for filler in ["x", "\"", "\u{1}", "😀"] {
        let long = filler.repeat(3_000);
        let id = |number: usize| format!("{number:036}");
        let mut run =
            Run::start(&approved, "id".into(), &long, RunOptions::default(), &MoveLimits::default(), Timestamp(0));
        let fenced = |number| FencedNode {
            node: (&id(number)).into(),
            name: long.clone(),
            write: FenceWrite::Intended(Some(LAST_WRITE)),
            lifted: false,
        };
        run.fence = (0..MoveLimits::MAX_FENCE_LIMIT.into()).map(fenced).collect();
        run.objective.exclude = vec![long.clone(); 100];
        let mut record = run.moves[0].clone();
        let mut gap = run.gaps[0].clone();
        let key = JobKey::new(&long, &long);
        let node_id = NodeId::from(&id(0));
        record.planned = Move {
            alloc: (&id(0)).into(),
            key: key.clone(),
            name: long.clone(),
            from: long.clone(),
            to: long.clone(),
            from_id: node_id.clone(),
            to_id: node_id.clone(),
            ..record.planned
        };
        let new = json!({"alloc": id(1), "node": id(1), "node_name": long, "landing": "acceptable"});
        record.replacement = serde_json::from_value(new).unwrap();
        let result = json!({
            "group": long, "remark": long, "stopped_at": i64::MAX, "healthy_at": i64::MAX,
            "fence": {"nodes": 200, "millis": u64::MAX},
        });
        record.result = serde_json::from_value(result).unwrap();
        record.stop_index = Some(u64::MAX);
        gap.gap = Gap { key, groups: vec![long.clone(); 6], node: long.clone(), node_id };
        run.moves = vec![record; 50];
        run.gaps = vec![gap; 80];

        let job = json!({"namespace": long, "job": long});
        let alloc = json!({"namespace": long, "job": long, "name": long});
        let loss = json!({"job": job, "nodes": {"first": vec![&long; 7], "count": 7}});
        let losses = json!({"kind": "others_stopped", "losses": {"first": vec![loss; 7], "count": 7}});
        let problem = json!({"kind": "canary_not_working", "alloc": alloc, "problem": {"task_down": long}});
        let why = json!({"kind": "ended_while_paused", "paused_for": losses, "ended_for": problem});
        let pin = json!({"job": job, "version": u64::MAX, "step": "registering", "backing_out": problem});
        let degraded = json!({
            "kind": "group_degraded", "job": job, "group": long, "working": 0, "count": 1, "cause": [alloc, {"task_down": long}],
        });
        run.pins = serde_json::from_value(json!(vec![pin; Pace::MAX_PARALLEL])).unwrap();
        run.left_pinned = serde_json::from_value(json!(vec![job; Pace::MAX_PARALLEL])).unwrap();
        run.ending = serde_json::from_value(json!({"outcome": "halted", "why": why})).unwrap();
        run.pause = serde_json::from_value(json!({"number": 1, "cause": "trouble", "why": losses})).unwrap();
        run.review =
            serde_json::from_value(json!({"harms": vec![&degraded; 24], "remarks": vec![&degraded; 24]})).unwrap();
        let remark = serde_json::from_value(json!({"kind": "undone", "why": problem})).ok();
        run.moves.iter_mut().for_each(|record| record.result.remark.clone_from(&remark));

        let SerializedJournal { header, chunks } = run.to_journal();
        assert!(chunks.values().chain([&header]).all(|text| text.len() <= JOURNAL_LIMIT), "{filler}: {}", header.len());
        let mut read = Run::from_journal(&header, LAST_WRITE).unwrap();
        read.add_chunks(&chunks.iter().map(|(number, text)| (*number, text.as_str())).collect());
        let fence_writes = |run: &Run| run.fence.iter().map(|fenced| (fenced.node.clone(), fenced.write)).collect_vec();
        assert_eq!((fence_writes(&read), read.moves.len(), read.gaps.len()), (fence_writes(&run), 50, 80));
        assert_eq!(read.pins.len(), Pace::MAX_PARALLEL);
        let harms = read.review.unwrap().harms.into_iter();
        assert_eq!(harms.map(|harm| if let Remark::More { count } = harm { count } else { 1 }).sum::<usize>(), 24);
    }
}

#[tokio::test(start_paused = true)]
async fn old_journals_are_pruned_and_an_unreadable_unfinished_one_blocks_new_runs() {
    let harness = Harness::one_gap();
    let store = async |harness: &Harness, id: &str, kind: VariableKind, text: &str| {
        harness.nomad.write(&kind.key_for(&id.into()), text, "later", None).await.unwrap();
    };
    for number in 0..MAX_RUNS_KEPT + 3 {
        for kind in [VariableKind::Header, VariableKind::Chunk(0), VariableKind::Command] {
            store(&harness, &format!("0{number:02}"), kind, r#"{"format": 99, "phase": "ended"}"#).await;
        }
    }
    store(&harness, "headless", VariableKind::Chunk(0), "{}").await;
    let run = harness.try_run().await.unwrap();
    let kept = harness.nomad.list().await.unwrap().into_keys().map(|key| key.run).dedup().collect_vec();
    assert_eq!((kept.len(), kept[0].as_str(), kept.last()), (MAX_RUNS_KEPT, "004", Some(&run.id)));

    let harness = Harness::one_gap();
    store(&harness, "0", VariableKind::Header, r#"{"format": 99, "phase": "fencing"}"#).await;
    for refusal in [harness.try_run().await.unwrap_err(), harness.executor.recover(Duration::ZERO).await.unwrap_err()] {
        assert!(refusal.to_string().contains("run 0 cannot be read: it is from a newer release"), "{refusal}");
    }
    assert_eq!(harness.calls(&WRITES), NONE);
}

#[tokio::test(start_paused = true)]
async fn recovery_lifts_the_fence_and_leaves_an_unreadable_chunk_unchanged() {
    let damages: [fn(&str) -> Option<String>; 4] = [
        |_| None,
        |text| Some(text[..text.len() / 2].to_owned()),
        |text| Some(text.replace(&format!(r#""format":{}"#, Run::FORMAT), r#""format":99"#)),
        |_| Some(r#"{"format": 2, "moves": [], "gaps": []}"#.to_owned()),
    ];
    for (damage, (number, moves_left)) in damages.into_iter().zip([(0, 23), (1, 44), (0, 23), (0, 23)]) {
        let (harness, id) = crashed_in_second_chunk().await;
        let key = VariableKind::Chunk(number).key_for(&id);
        let intact = read_variable(&harness, &key).unwrap();
        set_variable(&harness, &key, damage(&intact).as_deref());

        let recovered = harness.recover().await;
        assert_eq!((harness.ineligible(), read_variable(&harness, &key)), (vec![], damage(&intact)));
        for run in [&recovered[0], &harness.journals().await[0]] {
            assert!(summary_text(run).contains("Part of its journal is unreadable"), "{}", summary_text(run));
            assert_eq!((outcome(run), run.moves.len()), (Outcome::Interrupted, moves_left));
        }

        set_variable(&harness, &key, Some(&intact));
        let run = &harness.journals().await[0];
        let allocs = run.moves.iter().map(|record| &record.planned.alloc).collect_vec();
        assert_eq!(allocs, harness.plan.moves.iter().map(|planned| &planned.alloc).collect_vec());
        assert!(summary_text(run).contains("was unreadable when it was cleaned up"), "{}", summary_text(run));
        let interrupted = run.current().unwrap();
        assert_eq!(
            (&interrupted.planned.alloc, interrupted.is_pending()),
            (&harness.plan.moves[45].alloc, number == 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn recovery_lifts_the_fence_even_if_reading_a_chunk_fails() {
    let (harness, _) = crashed_in_second_chunk().await;
    harness.nomad.state().interceptor =
        Box::new(|name, path, _| no_answer(false).filter(|_| name == "read_journal" && path.contains("/sheets/")));
    harness.replica().recover(3 * LOCK_TTL).await.unwrap();
    harness.intercept(|_, _, _| None);
    assert_eq!((harness.ineligible(), harness.journals().await[0].moves.len()), (vec![], 55));
}

#[test]
fn a_finished_run_with_a_missing_chunk_is_not_shown_as_good() {
    let header = FORMAT_2;
    for chunk_count in [1, usize::MAX] {
        let mut run =
            Run::from_journal(&header.replace(r#""sheets": 0"#, &format!(r#""sheets": {chunk_count}"#)), LAST_WRITE)
                .unwrap();
        run.add_chunks(&[].into());
        assert_eq!(run_summary(&run).answer.tone, Status::Unknown);
    }
}
