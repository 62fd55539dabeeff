//! Tests of start-first moves with a fault or an owner's change at each call, and of pins that are left over.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use plimsoll_cluster::model::{GroupPin, Pin, PinMarker, Steering};

use super::pin_referee::{OwnerChange, PinReferee};
use super::simulation::stored_runs;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_present::{Audience, Presenter};
use plimsoll_shared::api::Role;

use super::*;

fn web() -> JobKey {
    JobKey::new("default", "web")
}

/// The numbers of an undisturbed run's calls, but for those of a poll that is like the ones before and after it.
async fn distinct_calls(harness: Harness) -> Vec<usize> {
    assert_eq!(harness.run_to_end().await.0, Outcome::Done);
    let calls = harness.calls.lock().unwrap();
    let calls = calls.iter().enumerate().filter(|(_, name)| !["read_command", "renew"].contains(name)).collect_vec();
    let is_poll = |name: &str| ["deployment", "allocs", "job"].contains(&name);
    let is_distinct = |at: &usize| !calls.iter().skip(at.saturating_sub(4)).take(9).all(|(_, name)| is_poll(name));
    (0..calls.len()).filter(is_distinct).map(|at| calls[at].0).collect()
}

/// A run whose every call a [`PinReferee`] sees.
struct Refereed {
    harness: Harness,
    referee: Arc<Mutex<PinReferee>>,
    violations: Arc<Mutex<Vec<&'static str>>>,
}

impl Refereed {
    fn new(harness: Harness) -> Self {
        let referee = harness.with_nomad(|nomad| PinReferee::new(&harness.plan, nomad.cluster(), 1));
        Self { harness, referee: Arc::new(Mutex::new(referee)), violations: Arc::default() }
    }

    /// Installs a function that sees each call's name and number after the referee, and may make the call fail.
    fn intercept(
        &self,
        mut interceptor: impl FnMut(&str, usize, &mut PinReferee, &mut Simulator) -> Option<Fault> + Send + 'static,
    ) {
        let (referee, violations) = (self.referee.clone(), self.violations.clone());
        let mut numbers = 0..;
        self.harness.nomad.state().interceptor = Box::new(move |name, object, world| {
            let mut referee = referee.lock().unwrap();
            let verdict = referee.check_call(name, object, &world.nomad, || stored_runs(world).last());
            violations.lock().unwrap().extend(verdict.err());
            interceptor(name, numbers.next().unwrap(), &mut referee, &mut world.nomad)
        });
    }

    /// Recovers as `plimsoll recover` does, asserts that no invariant was broken, and returns the stored run.
    async fn recover_and_check(&self, case: &str) -> Option<Run> {
        self.intercept(|_, _, _, _| None);
        let promotions = self.referee.lock().unwrap().promotions_sent;
        let replica = self.harness.replica();
        replica.recover(3 * LOCK_TTL).await.unwrap();
        replica.restore_pins(Duration::ZERO).await.unwrap();
        sleep(Duration::from_secs(30)).await;
        let run = self.harness.journals().await.pop();
        let cluster = self.harness.with_nomad(|nomad| nomad.cluster().clone());
        let mut referee = self.referee.lock().unwrap();
        let log = run.iter().flat_map(log_lines).join("\n");
        assert_eq!(referee.check_end(&cluster, run.as_ref()), Ok(()), "{case}:\n{log}");
        assert_eq!(*self.violations.lock().unwrap(), NONE, "{case}:\n{log}");
        assert_eq!(referee.promotions_sent, promotions, "{case}: recovery never promotes");
        run
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_of_any_call_breaks_no_invariant() {
    let mut stages = BTreeSet::new();
    let calls = distinct_calls(Harness::pinned_jobs(&["web"])).await;
    for (step, kind) in calls.into_iter().cartesian_product(["denied", "lost", "answer lost", "outage", "outage after"])
    {
        let refereed = Refereed::new(Harness::pinned_jobs(&["web"]));
        refereed.intercept(move |_, number, _, _| match (kind, number.cmp(&step)) {
            ("denied", Ordering::Equal) => denied(),
            ("answer lost" | "outage after", Ordering::Equal) => no_answer(true),
            (_, Ordering::Equal) | ("outage" | "outage after", Ordering::Greater) => no_answer(false),
            _ => None,
        });
        _ = refereed.harness.try_run().await;
        if !kind.starts_with("outage") {
            assert_eq!(refereed.harness.pinned(), NONE, "{kind} at {step}");
        }
        stages.extend(refereed.recover_and_check(&format!("{kind} at {step}")).await.map(|run| run.moves[0].stage));
    }
    assert!([Stage::Waiting, Stage::Healthy, Stage::Skipped].iter().all(|stage| stages.contains(stage)), "{stages:?}");
}

#[tokio::test(start_paused = true)]
async fn recovery_restores_the_job_after_a_crash_at_any_call() {
    let mut stages = BTreeSet::new();
    for step in distinct_calls(Harness::pinned_jobs(&["web"])).await {
        let refereed = Refereed::new(Harness::pinned_jobs(&["web"]));
        let (crash, crashed) = tokio::sync::oneshot::channel();
        let mut crash = Some(crash);
        refereed.intercept(move |_, number, _, _| {
            if let Some(crash) = crash.take_if(|_| number == step) {
                crash.send(()).unwrap();
            }
            None
        });
        let (_, task) = refereed.harness.start(Pace::default()).await;
        crashed.await.unwrap();
        task.abort();
        _ = task.await;
        refereed.intercept(|_, _, _, _| None);
        refereed.harness.replica().recover(3 * LOCK_TTL).await.unwrap();
        assert_eq!(refereed.harness.pinned(), NONE, "at {step}, the journal is enough");
        let run = refereed.recover_and_check(&format!("a crash at {step}")).await.unwrap();
        assert_eq!(run_report(&run).harms, NONE, "at {step}");
        stages.insert(run.moves[0].stage);
    }
    assert_eq!(stages, [Stage::Waiting, Stage::Healthy, Stage::Skipped].into());
}

#[tokio::test(start_paused = true)]
async fn an_owners_change_at_any_call_wins() {
    let two_pins = || {
        let mut harness = Harness::pinned_jobs(&["web"]);
        harness.plan.moves[1].pin = Some(2);
        harness
    };
    let mut stages = BTreeSet::new();
    for (step, change) in distinct_calls(two_pins()).await.into_iter().cartesian_product(OwnerChange::ALL) {
        let refereed = Refereed::new(two_pins());
        // A reply that is lost as well leaves the run to guess whose version it sees.
        refereed.intercept(move |name, number, referee, nomad| {
            if number == step {
                referee.change_job(nomad, &web(), change);
            }
            no_answer(false).filter(|_| number == step && PIN_WRITES.contains(&name))
        });
        let case = format!("{change:?} at {step}");
        let run = refereed.harness.try_run().await;
        assert_eq!(refereed.harness.pinned(), NONE, "{case}");
        for record in run.iter().flat_map(|run| &run.moves) {
            assert_ne!(record.stage, Stage::Failed, "{case}: {:?}", record.result.remark);
            stages.insert(record.stage);
        }
        refereed.recover_and_check(&case).await;
    }
    assert!(
        [Stage::Healthy, Stage::Skipped, Stage::Superseded].iter().all(|stage| stages.contains(stage)),
        "{stages:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_that_loses_its_lock_undoes_its_pin() {
    let harness = Harness::pinned_jobs(&["api", "web"]);
    harness.intercept(|name, _, _| (name == "renew").then_some(Fault { takes_effect: false, error: Error::Conflict }));
    let (outcome, why) = harness.run_to_end().await;
    assert!(outcome == Outcome::Halted && why.starts_with("its lock could not be renewed"), "{why}");
    assert_eq!((harness.calls(&["pin", "promote"]), harness.pinned()), (vec!["pin"], vec![]));
}

/// Pins `web` in the cluster of [`Harness::one_pin`], as a run whose journal is gone would have.
fn leave_pin(nomad: &mut Simulator) {
    let group = GroupPin {
        group: "web".to_owned(),
        destinations: vec!["b".into()],
        staying: Vec::new(),
        steering: Steering::OnlyNode,
    };
    let version = nomad.cluster().jobs[&web()].version;
    nomad.pin(&web(), &Pin { marker: PinMarker { run: "gone".into(), version }, groups: vec![group] }).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_pin_without_a_journal_is_restored_and_never_promoted() {
    for (is_promoted, has_history) in [(false, true), (false, false), (true, true)] {
        let mut harness = Harness::one_pin();
        let original = harness.with_nomad(|nomad| nomad.cluster().jobs[&web()].groups.clone());
        harness.with_nomad(leave_pin);
        harness.wait_until(|nomad| nomad.cluster().allocs().any(|alloc| alloc.canary && alloc.is_healthy())).await;
        if !has_history {
            harness =
                Harness::with_options(harness.with_nomad(|nomad| nomad.cluster().clone()), &PlanOptions::default());
        }
        // Promote it at the last moment, so that the restore has to wait for Nomad's decision.
        harness.before("deployment", move |nomad| {
            let deployment = nomad.cluster().deployments[&web()].id.clone();
            assert!(!is_promoted || nomad.pause_and_promote(&web(), &deployment));
        });
        assert_eq!(harness.executor.restore_pins(Duration::ZERO).await.unwrap(), [web()]);
        sleep(Duration::from_secs(10)).await;
        assert_eq!(harness.with_nomad(|nomad| nomad.cluster().jobs[&web()].groups.clone()), original);
        let stopped = harness.stopped();
        assert_eq!((stopped.len(), stopped[0] == "web-0"), (1, is_promoted));
        assert_eq!(harness.calls(&PIN_WRITES), ["restore"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_shows_a_leftover_pin_until_it_has_restored_it() {
    let harness = Harness::one_pin();
    harness.intercept(|name, _, _| denied().filter(|_| name == "restore"));
    harness.with_nomad(leave_pin);
    let refusal = harness.executor.restore_pins(Duration::ZERO).await.unwrap_err().to_string();
    assert!(refusal.starts_with("an earlier run has left web pinned, and it could not be restored"), "{refusal}");

    let _tasks = harness.spawn_server_tasks();
    let leftover = || harness.executor.region.state().leftover_pins;
    harness.wait_until(|_| leftover().contains(&web())).await;
    harness.intercept(|_, _, _| None);
    harness.wait_until(|_| leftover().is_empty()).await;
    assert_eq!(harness.pinned(), NONE);
}

#[tokio::test(start_paused = true)]
async fn another_server_does_not_take_a_slow_runs_pin_for_a_leftover() {
    let harness = Harness::one_pin();
    harness.intercept(|_, _, nomad| {
        let canaries =
            nomad.cluster().allocs().filter(|alloc| alloc.canary).map(|alloc| alloc.id.clone()).collect_vec();
        nomad.tasks_down.extend(canaries);
        None
    });
    let other = harness.replica();
    let _tasks = harness.spawn_tasks_of(&other);
    let (_, task) = harness.start(Pace::default()).await;
    for _ in 0..120 {
        harness.journals().await.iter().for_each(|run| other.region.put_run(run));
        sleep(Duration::from_secs(1)).await;
        assert_eq!((other.region.state().leftover_pins.len(), harness.pinned().len()), (0, 1));
    }
    task.abort();
    harness.wait_until(|nomad| nomad.cluster().pinned_jobs().next().is_none()).await;
    assert_eq!(harness.calls(&["promote"]), NONE);
}

#[tokio::test(start_paused = true)]
async fn the_result_is_corrected_once_a_pin_that_the_run_gave_up_on_is_restored() {
    let mut lines = Vec::new();
    for is_healthy in [true, false] {
        let harness = Harness::one_pin();
        harness.with_nomad(|nomad| nomad.faults.replacements_are_unhealthy = !is_healthy);
        harness.intercept(|name, _, _| denied().filter(|_| name == "restore"));
        let run = harness.try_run().await.unwrap();
        assert_eq!((harness.pinned(), &run.left_pinned), (vec!["web".to_owned()], &vec![web()]));
        lines.push(summary_text(&run));

        harness.intercept(|_, _, _| None);
        harness.replica().restore_pins(Duration::ZERO).await.unwrap();
        let run = harness.journals().await.remove(0);
        assert_eq!((harness.pinned(), run.left_pinned.len()), (vec![], 0));
        assert_eq!(run_report(&run).moves[0].placed_on.is_some(), is_healthy);
        lines.push(summary_text(&run));
    }
    insta::assert_snapshot!(lines.join("\n"), @r"
    The run halted. Reason: web could not be restored: Nomad denied permission; check that NOMAD_TOKEN is valid and has that right. It has left web pinned; run plimsoll recover. 0 of 1 move finished, and 1 failed.
    The run halted. Reason: web could not be restored: Nomad denied permission; check that NOMAD_TOKEN is valid and has that right; the pin has been removed since. 1 of 1 move finished.
    The run halted. Reason: web could not be restored: Nomad denied permission; check that NOMAD_TOKEN is valid and has that right. It has left web pinned; run plimsoll recover. 0 of 1 move finished, and 1 failed.
    The run halted. Reason: web could not be restored: Nomad denied permission; check that NOMAD_TOKEN is valid and has that right; the pin has been removed since. 0 of 1 move finished, and 1 failed.
    ");
}

#[tokio::test(start_paused = true)]
async fn recovery_does_not_report_a_job_as_restored_that_is_still_pinned() {
    let harness = Harness::one_pin();
    harness.intercept(|name, _, _| denied().filter(|_| name == "restore"));
    let mut run = harness.try_run().await.unwrap();
    run.recover(harness.clock.now());
    assert_eq!(run.left_pinned, [web()]);
}

#[tokio::test(start_paused = true)]
async fn a_run_gives_up_on_a_pin_that_keeps_coming_back() {
    let harness = Harness::one_pin();
    let mut pin = None;
    harness.intercept(move |name, _, nomad| {
        let current = Job::clone(&nomad.cluster().jobs[&web()]);
        if current.pin_marker().is_some() {
            pin.get_or_insert(current);
        } else if let Some(pin) = pin.clone().filter(|_| name == "deployment") {
            nomad.register(pin);
        }
        None
    });
    let why = "web still has its pin after several attempts to restore it".to_owned();
    assert_eq!(harness.run_to_end().await, (Outcome::Halted, why));
}

#[tokio::test(start_paused = true)]
async fn a_run_leaves_the_pin_of_a_later_run_alone() {
    let harness = Harness::one_pin();
    let mut is_replaced = false;
    harness.intercept(move |name, _, nomad| {
        if name == "deployment" && !std::mem::replace(&mut is_replaced, true) {
            assert!(nomad.restore(&web()));
            leave_pin(nomad);
        }
        None
    });
    assert_eq!(harness.try_run().await.unwrap().moves[0].stage, Stage::Superseded);
    assert_eq!((harness.calls(&PIN_WRITES), harness.pinned().len()), (vec!["pin"], 1));
}

#[tokio::test(start_paused = true)]
async fn a_read_only_server_shows_a_crashed_run_with_a_pin_as_stalled() {
    let harness = Harness::one_pin();
    let region = harness.executor.region.clone();
    let mirror = tokio::spawn(harness.nomad.clone().publish_to(region.clone()));
    let _tasks = [mirror, tokio::spawn(recovery_loop(region.clone(), None))].map(AbortOnDropHandle::new);
    let headline = || {
        let audience = Audience::unrestricted(Role::Viewer, Redaction::default());
        let runs = Presenter::new(&region.state(), &audience, &PlanOptions::default()).unwrap().runs();
        runs[0].answer.headline.clone()
    };
    let (_, task) = harness.start(Pace::default()).await;
    harness.wait_until(|nomad| nomad.cluster().allocs().any(|alloc| alloc.canary)).await;
    task.abort();
    assert!(headline().starts_with("Moving"), "{}", headline());
    harness.wait_until(|_| headline() == "The run has stalled").await;
}
