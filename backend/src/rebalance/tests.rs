//! Whole runs against the simulator, on paused time, with a fault at each step.

use std::sync::Mutex;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_shared::evaluation::forecast;
use plimsoll_shared::fixtures::{self, History, Recipe, aiming, deploy, eleven_of_twelve, service};
use plimsoll_shared::model::{Cluster, Node, NodeEvent, NodeEventKind};
use plimsoll_shared::plan::Options;
use plimsoll_shared::run::{JOURNAL_LIMIT, Stamp};
use plimsoll_shared::simulator::Simulator;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::view::{Evaluation, Goal, LogLine, Outcome, State};

use tokio::time::{Instant, sleep};

use super::simulated::Fault;
use super::*;
use crate::nomad::Error;

const WRITES: [&str; 4] = ["fence", "stop", "lift", "evaluate"];

struct Rig {
    nomad: Arc<Simulated>,
    clock: Clock,
    rebalancer: Arc<Rebalancer>,
    plan: Plan,
    calls: Arc<Mutex<Vec<&'static str>>>,
}

impl Rig {
    fn new(cluster: Cluster, exact: bool) -> Self {
        Self::planning(cluster, &Options { exact, ..aiming(&[Goal::Coverage]) })
    }

    fn planning(cluster: Cluster, options: &Options) -> Self {
        let (clock, plan) = (Clock::Since(Instant::now()), fixtures::plan(&cluster, options).unwrap());
        let nomad = Simulated::new(cluster, 1, clock);
        let rebalancer = Rebalancer::new(nomad.clone(), Region::new(clock, None), clock, Limits::default());
        let rig = Self { nomad, clock, rebalancer, plan, calls: Arc::default() };
        rig.sabotage(|_, _, _| None);
        rig
    }

    fn story() -> Self {
        Self::new(eleven_of_twelve(), false)
    }

    /// The saboteur also gets the number of calls before this one.
    fn sabotage(&self, mut saboteur: impl FnMut(&str, usize, &mut Simulator) -> Option<Fault> + Send + 'static) {
        let calls = self.calls.clone();
        self.nomad.state().saboteur = Box::new(move |name, nomad| {
            let mut calls = calls.lock().unwrap();
            calls.push(name);
            saboteur(name, calls.len() - 1, nomad)
        });
    }

    /// Changes the cluster just before the first call of that name.
    fn before(&self, call: &'static str, meddle: impl FnOnce(&mut Simulator) + Send + 'static) {
        let mut meddle = Some(meddle);
        self.sabotage(move |name, _, nomad| {
            meddle.take_if(|_| name == call).into_iter().for_each(|meddle| meddle(nomad));
            None
        });
    }

    async fn try_run(&self) -> Result<Run, StartError> {
        Ok(self.rebalancer.start(self.plan.clone(), "a test".into()).await?.1.await.unwrap())
    }

    async fn ending(&self) -> (Outcome, String) {
        let ending = self.try_run().await.unwrap().ending.unwrap();
        (ending.outcome, ending.why)
    }

    /// As another replica would, once the lock has lapsed.
    async fn recover(&self) -> Vec<Run> {
        self.sabotage(|_, _, _| None);
        sleep(3 * LEASE).await;
        Rebalancer::new(self.nomad.clone(), Region::new(self.clock, None), self.clock, Limits::default())
            .recover()
            .await
            .unwrap()
    }

    fn calls(&self, among: &[&str]) -> Vec<&'static str> {
        self.calls.lock().unwrap().iter().copied().filter(|call| among.contains(call)).collect()
    }

    fn ineligible(&self) -> Vec<String> {
        self.nomad
            .state()
            .nomad
            .cluster()
            .nodes
            .values()
            .filter(|node| !node.eligible)
            .map(|node| node.name.clone())
            .collect()
    }

    fn stopped(&self) -> Vec<String> {
        self.nomad
            .state()
            .nomad
            .cluster()
            .allocs()
            .filter(|alloc| !alloc.wanted)
            .map(|alloc| alloc.id.to_string())
            .collect()
    }
}

fn lost(arrives: bool) -> Option<Fault> {
    Some(Fault { arrives, error: Error::NoAnswer { address: "nomad".into(), cause: "timed out".into() } })
}

fn denied() -> Option<Fault> {
    Some(Fault { arrives: false, error: Error::Denied("that right") })
}

/// Two of three copies must leave node-12.
fn two_moves() -> Cluster {
    let mut cluster = eleven_of_twelve();
    let others = (1..=11).map(|n| format!("node-{n:02}")).collect_vec();
    deploy(&mut cluster, fixtures::system("autoscaler", 2000), &others);
    cluster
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
    Fenced node-12.
    Stopped shop/cache.cache[0] on node-12.
    The fence is down.
    The old copy of shop/cache.cache[0] has ended.
    shop/cache.cache[0] is healthy.
    autoscaler runs on node-12.
    ");
    let (stored, _) = Journals::read(&*rig.nomad).await.unwrap().runs.remove(0);
    assert_eq!((stored.is_over(), stored.ending.map(|ending| ending.outcome)), (true, Some(Outcome::Done)));
}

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
            assert_eq!(rig.ineligible(), [""; 0], "{kind} at {step}");
        }
        let stops = rig.calls(&["stop"]).len();
        rig.recover().await;
        assert_eq!((rig.ineligible(), rig.calls(&["stop"]).len()), (vec![], stops), "{kind} at {step}");
        assert!(stops <= 2 && rig.stopped().iter().all(|id| id == "cache-0" || id == "cache-1"), "{kind} at {step}");
        assert!(Journals::read(&*rig.nomad).await.unwrap().runs().all(Run::is_over), "{kind} at {step}");
        outcomes.push(outcome);
    }
    assert!([None, Some(Outcome::Done), Some(Outcome::Halted)].iter().all(|outcome| outcomes.contains(outcome)));
}

#[tokio::test(start_paused = true)]
async fn a_lost_answer_is_read_back_and_not_repeated() {
    for write in ["fence", "stop", "lift", "write_journal"] {
        let rig = Rig::story();
        rig.sabotage(move |name, _, _| lost(true).filter(|_| name == write));
        assert_eq!(rig.ending().await.0, Outcome::Done, "{write}");
        assert_eq!(rig.calls(&WRITES), ["fence", "stop", "lift"], "{write}");
    }
    let rig = Rig::story();
    rig.sabotage(|name, _, _| lost(false).filter(|_| name == "stop"));
    assert_eq!(rig.ending().await, (Outcome::Halted, "the stop of shop/cache.cache[0] never reached Nomad".into()));
}

#[tokio::test(start_paused = true)]
async fn a_fence_that_lands_after_its_run_has_ended_is_lifted_by_a_recovery() {
    let rig = Rig::story();
    rig.sabotage(|name, _, _| lost(false).filter(|_| name == "fence"));
    assert_eq!(rig.ending().await.0, Outcome::Halted);
    rig.nomad.state().nomad.set_eligible(&"node-12".into(), false);
    assert_eq!((rig.recover().await.len(), rig.ineligible(), rig.stopped()), (1, vec![], vec![]));

    rig.nomad.state().nomad.set_eligible(&"node-12".into(), false);
    assert_eq!(
        (rig.recover().await.len(), rig.ineligible()),
        (0, vec!["node-12".to_owned()]),
        "that one is an operator's"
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
            (nomad.stamp(), Node::clone(&nomad.cluster().nodes[&plimsoll_shared::names::NodeId::from("node-05")]));
        node.events.push(NodeEvent { index, at, kind: NodeEventKind::Drain, message: "Node drain complete".into() });
        nomad.edit(|cluster| cluster.put_node(node));
    });
    let run = rig.try_run().await.unwrap();
    assert!(run.log.iter().any(|line| line.text.starts_with("Left ineligible") && line.text.ends_with("node-05.")));
    assert_eq!((run.ending.unwrap().outcome, rig.ineligible()), (Outcome::Done, vec!["node-05".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn an_unhealthy_or_blocked_replacement_halts_the_run() {
    let rig = Rig::new(two_moves(), false);
    rig.nomad.state().nomad.quirks.replacements_are_unhealthy = true;
    assert!(matches!(rig.ending().await, (Outcome::Halted, why) if why.ends_with("is unhealthy")));
    assert_eq!(rig.calls(&WRITES), ["fence", "stop", "lift"]);

    let rig = Rig::new(two_moves(), true);
    rig.before("stop", |nomad| nomad.edit(|cluster| deploy(cluster, service("thief", 1, 2000), &["node-01"])));
    assert!(matches!(rig.ending().await, (Outcome::Halted, why) if why.starts_with("Nomad found no node")));
    assert_eq!((rig.stopped().len(), rig.ineligible()), (1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_move_that_is_no_longer_needed_is_skipped() {
    let rig = Rig::new(two_moves(), false);
    rig.before("lift", |nomad| assert!(nomad.stop(&"cache-2".into()).is_some()));
    let run = rig.try_run().await.unwrap();
    assert!(run.log.iter().any(|line| line.text == "Skipped a move: node-12 no longer needs room."), "{:?}", run.log);
    assert_eq!((run.ending.unwrap().outcome, rig.calls(&["stop"]).len()), (Outcome::Done, 1));
}

#[tokio::test(start_paused = true)]
async fn a_system_job_that_oversleeps_is_evaluated_and_a_stolen_gap_is_no_success() {
    let rig = Rig::story();
    rig.nomad.state().nomad.quirks.system_jobs_oversleep = true;
    assert_eq!((rig.ending().await.0, rig.calls(&WRITES)), (Outcome::Done, WRITES.to_vec()));

    let rig = Rig::story();
    rig.before("lift", |nomad| nomad.edit(|cluster| deploy(cluster, service("thief", 1, 1332), &["node-12"])));
    assert_eq!(rig.ending().await, (Outcome::Halted, "autoscaler is still missing from node-12".into()));
}

#[tokio::test(start_paused = true)]
async fn a_stop_at_any_moment_lifts_the_fence_and_a_made_stop_keeps_it_until_nomad_has_decided() {
    for millis in (0..6_000).step_by(20).filter(|millis| *millis < 400 || millis % 500 == 0) {
        let rig = Rig::new(two_moves(), true);
        let (id, driving) = rig.rebalancer.start(rig.plan.clone(), "a test".into()).await.unwrap();
        sleep(Duration::from_millis(millis)).await;
        assert!(rig.rebalancer.stop(&id, "enough"));
        assert_eq!(
            (driving.await.unwrap().ending.unwrap().outcome, rig.ineligible()),
            (Outcome::Stopped, vec![]),
            "{millis}"
        );
        let summary =
            plimsoll_shared::present::run_summary(&Journals::read(&*rig.nomad).await.unwrap().runs[0].0).answer.detail;
        let admits_a_stop = summary.contains("was told to stop") || !summary.contains("0 of 2");
        assert_eq!(admits_a_stop, !rig.stopped().is_empty(), "{summary}");
        assert!(!rig.calls(&["stop", "activity", "lift"]).join(" ").contains("stop lift"), "{millis}");
    }
}

#[tokio::test(start_paused = true)]
async fn two_operators_get_one_run_and_our_own_fence_closes_no_gap_on_paper() {
    let rig = Rig::story();
    let region = Region::new(Clock::System, None);
    let other = Rebalancer::new(rig.nomad.clone(), region.clone(), rig.clock, Limits::default());
    let (first, second) = tokio::join!(other.start(rig.plan.clone(), "one".into()), async {
        sleep(Duration::from_millis(1)).await;
        rig.try_run().await
    });
    assert!(second.unwrap_err().to_string().contains("started by one, holds the lock"));

    while rig.ineligible().is_empty() {
        sleep(Duration::from_millis(1)).await;
    }
    let cluster = rig.nomad.state().nomad.cluster().clone();
    region.set_cluster(cluster, plimsoll_shared::view::Feed::Demo);
    let analysis = region.situation().analysis.unwrap();
    let (_, coverage) = analysis.system_jobs().next().unwrap();
    assert_eq!((coverage.count(State::Missing), coverage.count(State::Unavailable)), (1, 0));
    assert_eq!(first.unwrap().1.await.unwrap().ending.unwrap().outcome, Outcome::Done);
}

#[tokio::test(start_paused = true)]
async fn a_journal_keeps_pushed_out_events_and_stays_within_its_limit() {
    let mut cluster = eleven_of_twelve();
    let event =
        |index| NodeEvent { index, at: Timestamp(0), kind: NodeEventKind::Other, message: format!("event {index}") };
    cluster.put_node(Node { events: (1..=10).map(event).collect(), ..fixtures::node("node-12") });
    let mut run = Rig::new(cluster, false).try_run().await.unwrap();
    assert_eq!(run.saved_events, [1, 2].map(|index| ("node-12".to_owned(), event(index))));

    run.log.extend((0..2_000).map(|line| LogLine { at: Timestamp(0), text: format!("{line:0>100}") }));
    let text = run.to_journal();
    assert!(text.len() <= JOURNAL_LIMIT && text.contains("001999"));
}

#[tokio::test(start_paused = true)]
async fn old_journals_are_pruned_and_an_unfinished_one_that_cannot_be_read_stops_everything() {
    let rig = Rig::story();
    for number in 0..RUNS_KEPT + 3 {
        rig.nomad
            .write_journal(&(&format!("0{number:02}")).into(), r#"{"format": 2, "phase": "ended"}"#, "later", 0)
            .await
            .unwrap();
    }
    let run = rig.try_run().await.unwrap();
    let kept = rig.nomad.journals().await.unwrap().into_keys().collect_vec();
    assert_eq!((kept.len(), kept[0].as_str(), kept.last()), (RUNS_KEPT, "004", Some(&run.id)));

    let rig = Rig::story();
    rig.nomad.write_journal(&"0".into(), r#"{"format": 2, "phase": "fencing"}"#, "later", 0).await.unwrap();
    for refusal in [rig.try_run().await.unwrap_err(), rig.rebalancer.recover().await.unwrap_err()] {
        assert!(refusal.to_string().contains("run 0 cannot be read: it is from a newer release"), "{refusal}");
    }
    assert_eq!(rig.calls(&WRITES), [""; 0]);
}

/// The story with a second system job, and the preview of evaluating both.
fn evaluation() -> (Rig, Evaluation) {
    let mut cluster = eleven_of_twelve();
    let nodes = cluster.nodes.values().map(|node| node.name.clone()).collect_vec();
    deploy(&mut cluster, fixtures::system("tiny", 1), &nodes);
    let analysis = Analysis::new(cluster.clone());
    (Rig::new(cluster, false), forecast(&analysis, &analysis.system_jobs().map(|(job, _)| job).collect_vec()))
}

#[tokio::test(start_paused = true)]
async fn an_evaluation_is_refused_while_a_run_is_under_way_or_has_crashed() {
    let (rig, preview) = evaluation();
    let refusal = async || rig.rebalancer.evaluate(preview.clone(), "me".into()).await.unwrap_err().to_string();
    let (id, run) = rig.rebalancer.start(rig.plan.clone(), "one".into()).await.unwrap();
    assert!(refusal().await.contains("started by one, holds the lock"));
    run.abort();
    sleep(3 * LEASE).await;
    assert!(refusal().await.starts_with(&format!("the run {id} is not over")));
    assert_eq!(rig.calls(&["evaluate_job"]), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_evaluation_that_fails_halfway_says_how_far_it_came_and_frees_the_lock() {
    let ((rig, preview), mut asked) = (evaluation(), 0);
    rig.sabotage(move |name, _, _| {
        asked += usize::from(name == "evaluate_job");
        (name == "evaluate_job" && asked == 2).then_some(Fault { arrives: false, error: Error::NotFound })
    });
    let failure = rig.rebalancer.evaluate(preview.clone(), "me".into()).await.unwrap_err().to_string();
    assert_eq!(
        failure,
        "tiny may not have been evaluated: Nomad has no such object. Evaluated before that: autoscaler"
    );
    let receipts = rig.rebalancer.evaluate(preview, "me".into()).await.unwrap();
    assert_eq!(receipts.iter().map(|receipt| &receipt.status).collect_vec(), ["complete"; 2]);
}

#[test]
fn a_journal_of_format_one_opens() {
    let stamp = Stamp { index: 7, at: Timestamp(0) };
    let run = Run::from_journal(include_str!("../../fixtures/journal-1.json"), stamp).unwrap();
    assert_eq!((run.fence[0].name.as_str(), run.ending.unwrap().outcome), ("node-12", Outcome::Done));
}

#[tokio::test(start_paused = true)]
async fn a_run_for_every_goal_stops_only_what_was_approved_and_leaves_little_to_do() {
    for (seed, history) in (0..).zip(History::ALL) {
        let cluster = Recipe { history, nodes: 8, allocs: 60, system_jobs: 1, load: 0.55, seed }.cluster();
        let rig = Rig::planning(cluster, &Options { max_moves: 40, ..Options::default() });
        let run = rig.try_run().await.unwrap();
        assert_eq!(run.ending.unwrap().outcome, Outcome::Done, "{history:?}");
        let approved = rig.plan.moves.iter().map(|planned| planned.alloc.to_string()).collect_vec();
        assert!(rig.stopped().iter().all(|id| approved.contains(id)) && rig.ineligible().is_empty());

        let (promised, found) =
            (rig.plan.after, fixtures::plan(rig.nomad.state().nomad.cluster(), &Options::default()));
        let found = found.unwrap().before;
        assert_eq!(
            (found.covered, found.stacked, found.out_of_band),
            (promised.covered, promised.stacked, promised.out_of_band)
        );
    }
}
