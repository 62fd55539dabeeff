//! Tests of the journal: when it is written, its size limits, its formats, and damaged chunks.

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Mark, Node, NodeEvent, NodeEventKind, Post, Stamp};
use plimsoll_engine::plan::Approved;
use plimsoll_engine::run::{JOURNAL_LIMIT, Terms, Written};
use plimsoll_present::fixtures;
use plimsoll_shared::domain::{LogLine, Move, Tone};
use plimsoll_shared::time::Timestamp;

use super::*;
use crate::executor::recovery::RUNS_KEPT;

const STAMP: Stamp = Stamp { index: u64::MAX, at: Timestamp(i64::MAX) };

/// Stacked jobs that each need 11 moves.
fn stacked_jobs(jobs: usize) -> Rig {
    let names = (0..12).map(|number| format!("n{number:02}")).collect_vec();
    let mut cluster = fixtures::cluster(names.iter().map(|name| node(name)));
    (0..jobs).for_each(|job| deploy(&mut cluster, service(&format!("job{job}"), 12, 10), &[&names[job % 12]; 12]));
    Rig::planning(cluster, &Options { max_moves: 1_000, ..aiming(&[Goal::Stacking]) })
}

fn stored(rig: &Rig, key: &Key) -> Option<String> {
    rig.nomad.state().world.variables.get(key).map(|entry| entry.text.clone())
}

fn store(rig: &Rig, key: &Key, text: Option<&str>) {
    let variables = &mut rig.nomad.state().world.variables;
    let Some(text) = text else { return drop(variables.remove(key)) };
    variables.insert(key.clone(), Entry { text: text.to_owned(), writer: String::new(), stamp: STAMP });
}

/// A run of 55 moves (12 in the header, 32 and 11 in two chunks) that crashed with a fence set, in the second chunk.
async fn crashed_in_its_second_sheet() -> (Rig, RunId) {
    let rig = stacked_jobs(5);
    let (id, driving) = rig.start(Pace::default()).await;
    let (crash, mut stops) = (driving.abort_handle(), 0);
    rig.sabotage(move |name, _, _| {
        stops += usize::from(name == "stop");
        (stops == 46).then(|| crash.abort()).and(None)
    });
    assert!(driving.await.is_err() && !rig.ineligible().is_empty());
    (rig, id)
}

#[tokio::test(start_paused = true)]
async fn a_run_journals_before_each_write_and_leaves_nothing_behind() {
    let rig = Rig::story();
    let run = rig.try_run().await.unwrap();
    let order = rig.calls(&["lock", "write_journal", "fence", "stop", "lift", "unlock"]).into_iter().dedup().join(" ");
    assert_eq!(order, "lock write_journal fence write_journal stop lift write_journal unlock");
    assert_eq!((rig.stopped(), rig.ineligible()), (vec!["cache-0".to_owned()], vec![]));
    insta::assert_snapshot!(run.log.iter().map(|line| &line.text).join("\n"), @r"
    1 move approved by a test.
    Fenced node-12 (briefly ineligible).
    Stopped shop/cache.cache[0] on node-12.
    shop/cache.cache[0] is placed on node-05: an acceptable node.
    All fenced nodes are eligible again.
    The old allocation of shop/cache.cache[0] has ended.
    shop/cache.cache[0] is healthy.
    autoscaler runs on node-12.
    ");
    assert_eq!(run_report(&rig.journals().await[0]), run_report(&run));
}

#[tokio::test(start_paused = true)]
async fn a_journal_keeps_pushed_out_events_and_the_end_of_a_long_log() {
    let mut cluster = eleven_of_twelve();
    let event =
        |index| NodeEvent { index, at: Timestamp(0), kind: NodeEventKind::Other, message: format!("event {index}") };
    cluster.put_node(Node { events: (1..=10).map(event).collect(), ..node("node-12") });
    let mut run = Rig::new(cluster, false).try_run().await.unwrap();
    assert_eq!(run.saved_events, [1, 2].map(|index| ("node-12".to_owned(), event(index))));

    run.log.extend((0..2_000).map(|line| LogLine { at: Timestamp(0), text: format!("{line:0>100}") }));
    let text = run.to_journal().head;
    assert!(text.len() <= JOURNAL_LIMIT && text.contains("001999"));
}

#[tokio::test(start_paused = true)]
async fn a_long_plan_runs_whole_and_each_of_its_moves_can_be_read_back() {
    let rig = stacked_jobs(13);
    let run = rig.try_run().await.unwrap();
    let report = run_report(&run);
    assert_eq!((outcome(&run), report.summary.tally.healthy), (Outcome::Done, 143));
    let stored = run_report(&rig.journals().await[0]);
    assert_eq!((stored.moves, stored.after), (report.moves, report.after));
    assert!(rig.calls(&["write_journal"]).len() < 143 * 12, "a step rewrites only the chunk that it changes");
}

#[test]
fn no_plan_outgrows_a_variable_and_a_fence_is_always_kept_whole() {
    let cluster = eleven_of_twelve();
    let plan = fixtures::plan(&cluster, &Options::default()).unwrap();
    let approved = Approved::check(plan, &Analysis::new(cluster), &Limits::default()).unwrap();
    for filler in ["x", "\"", "\u{1}", "😀"] {
        let (long, id) = (filler.repeat(3_000), |number: usize| format!("{number:036}"));
        let mut run = Run::start(&approved, "id".into(), &long, Terms::default(), &Limits::default(), Timestamp(0));
        let post = |number| Post {
            node: (&id(number)).into(),
            name: long.clone(),
            mark: Mark::Intended(Some(STAMP)),
            down: false,
        };
        run.fence = (0..Limits::LARGEST_FENCE.into()).map(post).collect();
        run.aims.exclude = vec![long.clone(); 100];
        let (mut record, mut gap) = (run.moves[0].clone(), run.gaps[0].clone());
        let key = plimsoll_shared::ids::JobKey::new(&long, &long);
        let (alloc, node_id) = ((&id(0)).into(), plimsoll_shared::ids::NodeId::from(&id(0)));
        let (name, from, to, from_id, to_id) =
            (long.clone(), long.clone(), long.clone(), node_id.clone(), node_id.clone());
        record.planned = Move { alloc, key: key.clone(), name, from, to, from_id, to_id, ..record.planned };
        let new = serde_json::json!({"alloc": id(1), "node": id(1), "node_name": long, "landing": "acceptable"});
        record.replacement = serde_json::from_value(new).unwrap();
        let result = serde_json::json!({
            "group": long, "remark": long, "stopped_at": i64::MAX, "healthy_at": i64::MAX,
            "fence": {"nodes": 200, "millis": u64::MAX},
        });
        (record.result, record.stop_index) = (serde_json::from_value(result).unwrap(), Some(u64::MAX));
        gap.gap = plimsoll_shared::domain::Gap { key, groups: vec![long.clone(); 6], node: long.clone(), node_id };
        (run.moves, run.gaps) = (vec![record; 50], vec![gap; 80]);

        let Written { head, sheets } = run.to_journal();
        assert!(sheets.values().chain([&head]).all(|text| text.len() <= JOURNAL_LIMIT), "{filler}: {}", head.len());
        let mut read = Run::from_journal(&head, STAMP).unwrap();
        read.add_sheets(&sheets.iter().map(|(number, text)| (*number, text.as_str())).collect());
        let claims = |run: &Run| run.fence.iter().map(|post| (post.node.clone(), post.mark)).collect_vec();
        assert_eq!((claims(&read), read.moves.len(), read.gaps.len()), (claims(&run), 50, 80));
    }
}

#[tokio::test(start_paused = true)]
async fn old_journals_are_pruned_and_an_unfinished_one_that_cannot_be_read_stops_everything() {
    let rig = Rig::story();
    let plant = async |rig: &Rig, id: &str, part: Part, text: &str| {
        rig.nomad.write(&part.of(&id.into()), text, "later", None).await.unwrap();
    };
    for number in 0..RUNS_KEPT + 3 {
        for part in [Part::Head, Part::Sheet(0), Part::Orders] {
            plant(&rig, &format!("0{number:02}"), part, r#"{"format": 3, "phase": "ended"}"#).await;
        }
    }
    plant(&rig, "headless", Part::Sheet(0), "{}").await;
    let run = rig.try_run().await.unwrap();
    let kept = rig.nomad.list().await.unwrap().into_keys().map(|key| key.run).dedup().collect_vec();
    assert_eq!((kept.len(), kept[0].as_str(), kept.last()), (RUNS_KEPT, "004", Some(&run.id)));

    let rig = Rig::story();
    plant(&rig, "0", Part::Head, r#"{"format": 3, "phase": "fencing"}"#).await;
    for refusal in [rig.try_run().await.unwrap_err(), rig.rebalancer.recover(Duration::ZERO).await.unwrap_err()] {
        assert!(refusal.to_string().contains("run 0 cannot be read: it is from a newer release"), "{refusal}");
    }
    assert_eq!(rig.calls(&WRITES), NONE);
}

#[test]
fn a_journal_of_each_format_opens() {
    let texts = [include_str!("../../../fixtures/journal-1.json"), include_str!("../../../fixtures/journal-2.json")];
    for run in texts.map(|text| Run::from_journal(text, STAMP).unwrap()) {
        assert_eq!((run.fence[0].name.as_str(), outcome(&run)), ("node-12", Outcome::Done));
        assert_eq!(said(&run), "Done: autoscaler now runs on node-12. 1 of 1 move finished.");
    }
}

#[test]
fn a_released_journal_with_a_sheet_opens_whole() {
    let mut run = Run::from_journal(include_str!("../../../fixtures/journal-2-head.json"), STAMP).unwrap();
    run.add_sheets(&[(0, include_str!("../../../fixtures/journal-2-sheet.json"))].into());
    assert_eq!(said(&run), "Done: 14 allocations moved. 14 of 14 moves finished.");
}

#[test]
fn a_head_of_an_unknown_format_is_refused_and_is_harmless_only_without_a_fence() {
    let head = include_str!("../../../fixtures/journal-2.json");
    let of_format = |format: u32| head.replace(r#""format": 2"#, &format!(r#""format": {format}"#));
    let refusal = |text: &str| Run::from_journal(text, STAMP).map(drop).map_err(|it| (it.to_string(), it.harmless));
    assert_eq!(refusal(&of_format(0)), Err(("it is damaged".to_owned(), true)));
    let fenced = of_format(Run::FORMAT + 1).replace(r#""down": true"#, r#""down": false"#);
    assert_eq!(refusal(&fenced), Err(("it is from a newer release".to_owned(), false)));
}

#[tokio::test(start_paused = true)]
async fn recovery_lifts_the_fence_and_leaves_an_unreadable_sheet_as_it_is() {
    let damages: [fn(&str) -> Option<String>; 4] = [
        |_| None,
        |text| Some(text[..text.len() / 2].to_owned()),
        |text| Some(text.replace(&format!(r#""format":{}"#, Run::FORMAT), r#""format":99"#)),
        |_| Some(r#"{"format": 2, "moves": [], "gaps": []}"#.to_owned()),
    ];
    for (damage, (number, moves_left)) in damages.into_iter().zip([(0, 23), (1, 44), (0, 23), (0, 23)]) {
        let (rig, id) = crashed_in_its_second_sheet().await;
        let key = Part::Sheet(number).of(&id);
        let intact = stored(&rig, &key).unwrap();
        store(&rig, &key, damage(&intact).as_deref());

        let recovered = rig.recover().await;
        assert_eq!((rig.ineligible(), stored(&rig, &key)), (vec![], damage(&intact)));
        for run in [&recovered[0], &rig.journals().await[0]] {
            assert!(said(run).contains("Part of its journal is unreadable"), "{}", said(run));
            assert_eq!((outcome(run), run.moves.len()), (Outcome::Interrupted, moves_left));
        }

        store(&rig, &key, Some(&intact));
        let run = &rig.journals().await[0];
        let allocs = run.moves.iter().map(|record| &record.planned.alloc).collect_vec();
        assert_eq!(allocs, rig.plan.moves.iter().map(|planned| &planned.alloc).collect_vec());
        assert!(said(run).contains("was unreadable when it was cleaned up"), "{}", said(run));
        let cut_short = run.current().unwrap();
        assert_eq!((&cut_short.planned.alloc, cut_short.is_to_come()), (&rig.plan.moves[45].alloc, number == 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sheet_that_nomad_does_not_give_keeps_no_fence_up() {
    let (rig, _) = crashed_in_its_second_sheet().await;
    rig.nomad.state().saboteur =
        Box::new(|name, path, _| lost(false).filter(|_| name == "read_journal" && path.contains("/sheets/")));
    rig.replica().recover(3 * LEASE).await.unwrap();
    rig.sabotage(|_, _, _| None);
    assert_eq!((rig.ineligible(), rig.journals().await[0].moves.len()), (vec![], 55));
}

#[test]
fn a_finished_run_that_lacks_a_sheet_is_not_green() {
    let head = include_str!("../../../fixtures/journal-2.json");
    for sheets in [1, usize::MAX] {
        let mut run =
            Run::from_journal(&head.replace(r#""sheets": 0"#, &format!(r#""sheets": {sheets}"#)), STAMP).unwrap();
        run.add_sheets(&[].into());
        assert_eq!(run_summary(&run).answer.tone, Tone::Unknown);
    }
}
