//! Tests of failed calls at each step of a run, and of operators changing the same nodes at the same time.

use plimsoll_cluster::model::{Node, NodeEvent, NodeEventKind, Stamp};
use plimsoll_shared::domain::State;

use super::*;

#[tokio::test(start_paused = true)]
async fn whichever_call_fails_no_fence_stays_and_only_what_was_approved_is_stopped_once() {
    let clean = Rig::new(two_moves(), true);
    assert_eq!(clean.ending().await.0, Outcome::Done);
    let steps = clean.calls.lock().unwrap().len();
    let mut outcomes = Vec::new();
    for (step, kind) in (0..steps).cartesian_product(["denied", "lost", "answer lost", "crash", "crash after"]) {
        let rig = Rig::new(two_moves(), true);
        rig.sabotage(move |_, number, _| match (kind, number.cmp(&step)) {
            ("denied", std::cmp::Ordering::Equal) => denied(),
            ("answer lost" | "crash after", std::cmp::Ordering::Equal) => lost(true),
            (_, std::cmp::Ordering::Equal) | ("crash" | "crash after", std::cmp::Ordering::Greater) => lost(false),
            _ => None,
        });
        let outcome = rig.try_run().await.ok().and_then(|run| run.ending).map(|ending| ending.outcome);
        if !kind.starts_with("crash") {
            assert_eq!(rig.ineligible(), NONE, "{kind} at {step}");
        }
        let stops = rig.calls(&["stop"]).len();
        rig.recover().await;
        assert_eq!((rig.ineligible(), rig.calls(&["stop"]).len()), (vec![], stops), "{kind} at {step}");
        assert!(stops <= 2 && rig.stopped().iter().all(|id| id == "cache-0" || id == "cache-1"), "{kind} at {step}");
        assert!(rig.journals().await.iter().all(Run::is_over), "{kind} at {step}");
        outcomes.push(outcome);
    }
    assert!([None, Some(Outcome::Done), Some(Outcome::Halted)].iter().all(|outcome| outcomes.contains(outcome)));
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_is_read_back_and_not_repeated() {
    for write in ["lock", "fence", "stop", "lift", "write_journal"] {
        let rig = Rig::story();
        rig.sabotage(move |name, _, _| lost(true).filter(|_| name == write));
        assert_eq!(rig.ending().await.0, Outcome::Done, "{write}");
        assert_eq!(rig.calls(&WRITES), ["fence", "stop", "lift"], "{write}");
    }
    let rig = Rig::story();
    rig.sabotage(|name, _, _| lost(false).filter(|_| name == "stop"));
    assert_eq!(rig.ending().await, (Outcome::Halted, "the stop of shop/cache.cache[0] never reached Nomad".into()));
    assert_eq!(rig.calls(&["stop"]).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_fence_that_lands_after_its_run_has_ended_is_lifted_by_a_recovery() {
    let rig = Rig::story();
    rig.sabotage(|name, _, _| lost(false).filter(|_| name == "fence"));
    assert_eq!(rig.ending().await.0, Outcome::Halted);
    rig.with(|nomad| nomad.set_eligible(&"node-12".into(), false));
    assert_eq!((rig.recover().await.len(), rig.ineligible(), rig.stopped()), (1, vec![], vec![]));

    rig.with(|nomad| nomad.set_eligible(&"node-12".into(), false));
    assert_eq!(
        (rig.recover().await.len(), rig.ineligible()),
        (0, vec!["node-12".to_owned()]),
        "the second write was made by an operator"
    );
}

#[tokio::test(start_paused = true)]
async fn a_node_that_an_operator_closes_or_drains_is_never_opened() {
    let rig = Rig::new(eleven_of_twelve(), true);
    rig.before("fence", |nomad| assert!(nomad.set_eligible(&"node-05".into(), false).is_some()));
    assert_eq!((rig.ending().await.0, rig.ineligible()), (Outcome::Done, vec!["node-05".to_owned()]));

    let rig = Rig::story();
    rig.before("fence", |nomad| assert!(nomad.set_eligible(&"node-12".into(), false).is_some()));
    assert_eq!(rig.ending().await.1, "somebody else has just made node-12 ineligible");
    assert_eq!(rig.calls(&WRITES), ["fence"]);

    let rig = Rig::new(eleven_of_twelve(), true);
    rig.before("stop", |nomad| {
        let (Stamp { index, at }, mut node) =
            (nomad.stamp(), Node::clone(&nomad.cluster().nodes[&plimsoll_shared::ids::NodeId::from("node-05")]));
        node.events.push(NodeEvent { index, at, kind: NodeEventKind::Drain, message: "Node drain complete".into() });
        nomad.edit(|cluster| cluster.put_node(node));
    });
    let run = rig.try_run().await.unwrap();
    assert!(run.log.iter().any(|line| line.text.starts_with("Left ineligible") && line.text.ends_with("node-05.")));
    assert_eq!((run.ending.unwrap().outcome, rig.ineligible()), (Outcome::Done, vec!["node-05".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn two_operators_get_one_run_and_our_own_fence_closes_no_gap_on_paper() {
    let rig = Rig::story();
    let region = Region::new(Clock::System, None);
    let other = Rebalancer::new(rig.nomad.clone(), region.clone(), rig.clock, Limits::default());
    let (first, second) = tokio::join!(other.start(rig.plan.clone(), by("one")), async {
        sleep(Duration::from_millis(1)).await;
        rig.try_run().await
    });
    assert!(second.unwrap_err().to_string().contains("started by one, holds the lock"));

    while rig.ineligible().is_empty() {
        sleep(Duration::from_millis(1)).await;
    }
    let cluster = rig.with(|nomad| nomad.cluster().clone());
    region.set_cluster(cluster, plimsoll_shared::domain::Feed::Demo);
    let analysis = region.situation().analysis.unwrap();
    let (_, coverage) = analysis.system_jobs().next().unwrap();
    assert_eq!((coverage.count(State::Missing), coverage.count(State::Unavailable)), (1, 0));
    assert_eq!(first.unwrap().1.await.unwrap().ending.unwrap().outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn a_fence_that_cannot_be_lifted_is_owned_up_to_and_a_recovery_clears_it() {
    let rig = Rig::story();
    rig.sabotage(|name, _, _| denied().filter(|_| name == "lift"));
    let run = rig.try_run().await.unwrap();
    assert!(said(&run).contains("It could not lift the fence on node-12"), "{}", said(&run));
    assert!(
        matches!(rig.replica().recover(Duration::ZERO).await, Err(StartError::Stranded(node)) if node == "node-12")
    );
    let recovered = rig.recover().await;
    assert_eq!((rig.ineligible(), recovered[0].stranded().count()), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_loses_its_lock_makes_no_further_stop() {
    let rig = Rig::stacked();
    rig.sabotage(|name, _, _| (name == "renew").then_some(Fault { arrives: false, error: Error::Conflict }));
    assert!(matches!(rig.ending().await, (Outcome::Halted, why) if why.starts_with("its lock could not be renewed")));
    assert_eq!((rig.stopped().len(), rig.ineligible()), (1, vec![]));
}

/// Makes Nomad unreachable for `seconds`, starting at the first call named `from`.
fn outage(rig: &Rig, from: &'static str, seconds: u64) {
    let mut began = None;
    rig.sabotage(move |name, _, _| {
        began = began.or((name == from).then(Instant::now));
        lost(false).filter(|_| began.is_some_and(|began| began.elapsed().as_secs() < seconds))
    });
}

#[tokio::test(start_paused = true)]
async fn a_server_tidies_up_by_itself_after_its_own_run_has_ended_in_an_outage() {
    for from in ["allocs", "lift", "renew"] {
        let (rig, region) = (Rig::stacked(), |rig: &Rig| rig.rebalancer.region.clone());
        let _tasks = [
            tokio::spawn(rig.nomad.clone().feed(region(&rig))),
            tokio::spawn(patrol(region(&rig), Some(rig.rebalancer.clone()))),
        ]
        .map(tokio_util::task::AbortOnDropHandle::new);
        outage(&rig, from, 60);
        let run = rig.try_run().await.unwrap();
        sleep(Duration::from_secs(90)).await;
        let (stored, shown) = (rig.journals().await.remove(0), region(&rig).situation().runs[&run.id].clone());
        assert_eq!(
            (rig.ineligible(), outcome(&stored), said(&shown)),
            (vec![], Outcome::Halted, said(&stored)),
            "{from}"
        );
        assert!(stored.is_over() && stored.stranded().next().is_none(), "{from}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_does_not_start_on_a_lock_that_lapsed_while_it_cleaned_up() {
    let rig = Rig::stacked();
    rig.sabotage(|name, _, _| denied().filter(|_| name == "lift" || name == "stop"));
    rig.try_run().await.unwrap();
    let refused = rig.rebalancer.preflight(rig.plan.clone(), &by("two")).await.unwrap();
    assert!(refused.failures().any(|check| check.text.starts_with("An earlier run has left a")), "{refused:?}");
    outage(&rig, "lift", 20);
    assert!(matches!(rig.try_run().await, Err(StartError::LockLost)));
    assert_eq!((rig.ineligible(), rig.stopped()), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_runs_own_tasks_leaves_no_fence_and_no_run_without_its_lock() {
    for (call, expected) in [("stop", Outcome::Interrupted), ("renew", Outcome::Halted), ("read_orders", Outcome::Done)]
    {
        let (rig, mut is_first) = (Rig::stacked(), true);
        let region = rig.rebalancer.region.clone();
        let _tasks = [
            tokio::spawn(rig.nomad.clone().feed(region.clone())),
            tokio::spawn(patrol(region, Some(rig.rebalancer.clone()))),
        ]
        .map(tokio_util::task::AbortOnDropHandle::new);
        rig.nomad.state().saboteur =
            Box::new(move |name, _, _| (name == call && std::mem::take(&mut is_first)).then(|| panic!("a bug")));
        _ = rig.start(Pace::default()).await.1.await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!((outcome(&rig.journals().await[0]), rig.ineligible()), (expected, vec![]), "{call}");
    }
}
