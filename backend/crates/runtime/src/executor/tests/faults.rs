//! Tests of failed calls at each step of a run, and of operators changing the same nodes at the same time.

use std::cmp::Ordering;

use plimsoll_cluster::model::{Node, NodeEvent, NodeEventKind, WriteIndex};
use plimsoll_shared::domain::{CoverageState, SyncStatus};
use plimsoll_shared::ids::NodeId;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_failure_of_any_call_leaves_no_fence_and_stops_only_approved_allocs_once() {
    let clean = Harness::new(two_moves(), true);
    assert_eq!(clean.run_to_end().await.0, Outcome::Done);
    let steps = clean.calls.lock().unwrap().len();
    let mut outcomes = Vec::new();
    for (step, kind) in (0..steps).cartesian_product(["denied", "lost", "answer lost", "crash", "crash after"]) {
        let harness = Harness::new(two_moves(), true);
        harness.intercept(move |_, number, _| match (kind, number.cmp(&step)) {
            ("denied", Ordering::Equal) => denied(),
            ("answer lost" | "crash after", Ordering::Equal) => no_answer(true),
            (_, Ordering::Equal) | ("crash" | "crash after", Ordering::Greater) => no_answer(false),
            _ => None,
        });
        let outcome = harness.try_run().await.ok().and_then(|run| run.ending).map(|ending| ending.outcome);
        if !kind.starts_with("crash") {
            assert_eq!(harness.ineligible(), NONE, "{kind} at {step}");
        }
        let stops = harness.calls(&["stop"]).len();
        harness.recover().await;
        assert_eq!((harness.ineligible(), harness.calls(&["stop"]).len()), (vec![], stops), "{kind} at {step}");
        assert!(
            stops <= 2 && harness.stopped().iter().all(|id| id == "cache-0" || id == "cache-1"),
            "{kind} at {step}"
        );
        assert!(harness.journals().await.iter().all(Run::is_over), "{kind} at {step}");
        outcomes.push(outcome);
    }
    assert!([None, Some(Outcome::Done), Some(Outcome::Halted)].iter().all(|outcome| outcomes.contains(outcome)));
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_write_is_read_back_and_not_repeated() {
    for write in ["lock", "fence", "stop", "lift", "write_journal"] {
        let harness = Harness::one_gap();
        harness.intercept(move |name, _, _| no_answer(true).filter(|_| name == write));
        assert_eq!(harness.run_to_end().await.0, Outcome::Done, "{write}");
        assert_eq!(harness.calls(&WRITES), ["fence", "stop", "lift"], "{write}");
    }
    let harness = Harness::one_gap();
    harness.intercept(|name, _, _| no_answer(false).filter(|_| name == "stop"));
    assert_eq!(
        harness.run_to_end().await,
        (Outcome::Halted, "the stop of shop/cache.cache[0] never reached Nomad".into())
    );
    assert_eq!(harness.calls(&["stop"]).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn recovery_lifts_a_fence_write_that_arrives_after_the_run_has_ended() {
    let harness = Harness::one_gap();
    harness.intercept(|name, _, _| no_answer(false).filter(|_| name == "fence"));
    assert_eq!(harness.run_to_end().await.0, Outcome::Halted);
    harness.with_nomad(|nomad| nomad.set_eligible(&"node-12".into(), false));
    assert_eq!((harness.recover().await.len(), harness.ineligible(), harness.stopped()), (1, vec![], vec![]));

    harness.with_nomad(|nomad| nomad.set_eligible(&"node-12".into(), false));
    assert_eq!(
        (harness.recover().await.len(), harness.ineligible()),
        (0, vec!["node-12".to_owned()]),
        "the second write was made by an operator"
    );
}

#[tokio::test(start_paused = true)]
async fn a_node_that_an_operator_drains_or_makes_ineligible_stays_ineligible() {
    let harness = Harness::new(eleven_of_twelve(), true);
    harness.before("fence", |nomad| assert!(nomad.set_eligible(&"node-05".into(), false).is_some()));
    assert_eq!((harness.run_to_end().await.0, harness.ineligible()), (Outcome::Done, vec!["node-05".to_owned()]));

    let harness = Harness::one_gap();
    harness.before("fence", |nomad| assert!(nomad.set_eligible(&"node-12".into(), false).is_some()));
    assert_eq!(harness.run_to_end().await.1, "somebody else has just made node-12 ineligible");
    assert_eq!(harness.calls(&WRITES), ["fence"]);

    let harness = Harness::new(eleven_of_twelve(), true);
    harness.before("stop", |nomad| {
        let WriteIndex { index, at } = nomad.next_write_index();
        let mut node = Node::clone(&nomad.cluster().nodes[&NodeId::from("node-05")]);
        node.events.push(NodeEvent { index, at, kind: NodeEventKind::Drain, message: "Node drain complete".into() });
        nomad.edit(|cluster| cluster.put_node(node));
    });
    let run = harness.try_run().await.unwrap();
    assert!(log_lines(&run).any(|line| line.starts_with("Left ineligible") && line.ends_with("node-05.")));
    assert_eq!((run.ending.unwrap().outcome, harness.ineligible()), (Outcome::Done, vec!["node-05".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn only_one_of_two_concurrent_runs_starts_and_its_fence_does_not_hide_the_gap() {
    let harness = Harness::one_gap();
    let region = Region::new(Clock::System, None);
    let other = Executor::new(harness.nomad.clone(), region.clone(), harness.clock, MoveLimits::default());
    let (first, second) = tokio::join!(other.start(harness.plan.clone(), started_by("one")), async {
        sleep(Duration::from_millis(1)).await;
        harness.try_run().await
    });
    assert!(second.unwrap_err().to_string().contains("started by one, holds the lock"));

    while harness.ineligible().is_empty() {
        sleep(Duration::from_millis(1)).await;
    }
    let cluster = harness.with_nomad(|nomad| nomad.cluster().clone());
    region.set_cluster(cluster, SyncStatus::Demo);
    let analysis = region.state().analysis.unwrap();
    let (_, coverage) = analysis.system_jobs().next().unwrap();
    assert_eq!((coverage.count(CoverageState::Missing), coverage.count(CoverageState::Unavailable)), (1, 0));
    assert_eq!(first.unwrap().1.await.unwrap().ending.unwrap().outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn a_fence_that_cannot_be_lifted_is_reported_and_recovery_lifts_it() {
    let harness = Harness::one_gap();
    harness.intercept(|name, _, _| denied().filter(|_| name == "lift"));
    let run = harness.try_run().await.unwrap();
    assert!(summary_text(&run).contains("It could not lift the fence on node-12"), "{}", summary_text(&run));
    assert!(
        matches!(harness.replica().recover(Duration::ZERO).await, Err(StartError::StillFenced(node)) if node == "node-12")
    );
    let recovered = harness.recover().await;
    assert_eq!((harness.ineligible(), recovered[0].nodes_left_fenced().count()), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_loses_its_lock_makes_no_further_stop() {
    let harness = Harness::stacked();
    harness.intercept(|name, _, _| (name == "renew").then_some(Fault { takes_effect: false, error: Error::Conflict }));
    assert!(
        matches!(harness.run_to_end().await, (Outcome::Halted, why) if why.starts_with("its lock could not be renewed"))
    );
    assert_eq!((harness.stopped().len(), harness.ineligible()), (1, vec![]));
}

/// Makes Nomad unreachable for `seconds`, starting at the first call named `from`.
fn outage(harness: &Harness, from: &'static str, seconds: u64) {
    let mut began = None;
    harness.intercept(move |name, _, _| {
        began = began.or((name == from).then(Instant::now));
        no_answer(false).filter(|_| began.is_some_and(|began| began.elapsed().as_secs() < seconds))
    });
}

#[tokio::test(start_paused = true)]
async fn a_server_recovers_its_own_run_after_a_nomad_outage() {
    for from in ["allocs", "lift", "renew"] {
        let harness = Harness::stacked();
        let _tasks = harness.spawn_server_tasks();
        outage(&harness, from, 60);
        let run = harness.try_run().await.unwrap();
        sleep(Duration::from_secs(90)).await;
        let stored = harness.journals().await.remove(0);
        let shown = harness.executor.region.state().runs[&run.id].clone();
        assert_eq!(
            (harness.ineligible(), outcome(&stored), summary_text(&shown)),
            (vec![], Outcome::Halted, summary_text(&stored)),
            "{from}"
        );
        assert!(stored.is_over() && stored.nodes_left_fenced().next().is_none(), "{from}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_does_not_start_if_its_lock_expired_during_cleanup() {
    let harness = Harness::stacked();
    harness.intercept(|name, _, _| denied().filter(|_| name == "lift" || name == "stop"));
    harness.try_run().await.unwrap();
    let refused = harness.executor.preflight(harness.plan.clone(), &started_by("two")).await.unwrap();
    assert!(refused.failures().any(|check| check.text.starts_with("An earlier run has left a")), "{refused:?}");
    outage(&harness, "lift", 20);
    assert!(matches!(harness.try_run().await, Err(StartError::LockLost)));
    assert_eq!((harness.ineligible(), harness.stopped()), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_runs_own_tasks_leaves_no_fence_and_no_run_without_its_lock() {
    for (call, expected) in
        [("stop", Outcome::Interrupted), ("renew", Outcome::Halted), ("read_command", Outcome::Done)]
    {
        let harness = Harness::stacked();
        let mut is_first = true;
        let _tasks = harness.spawn_server_tasks();
        harness.nomad.state().interceptor =
            Box::new(move |name, _, _| (name == call && std::mem::take(&mut is_first)).then(|| panic!("a bug")));
        _ = harness.start(Pace::default()).await.1.await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!((outcome(&harness.journals().await[0]), harness.ineligible()), (expected, vec![]), "{call}");
    }
}
