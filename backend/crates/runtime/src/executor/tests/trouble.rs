//! Tests of runs in a cluster that changes, or whose replacements fail or are placed badly.

use plimsoll_cluster::fixtures::{History, Recipe};
use plimsoll_cluster::model::{Algorithm, Alloc, AllocStatus, Evaluation, Scheduler};
use plimsoll_present::fixtures;
use plimsoll_shared::api::RunReport;
use plimsoll_shared::domain::Landing;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_move_that_is_no_longer_needed_is_skipped() {
    let rig = Rig::new(two_moves(), false);
    rig.before("lift", |nomad| assert!(nomad.stop(&"cache-2".into()).is_some()));
    let run = rig.try_run().await.unwrap();
    assert!(run.log.iter().any(|line| line.text.ends_with("]: node-12 no longer needs room.")), "{:?}", run.log);
    assert_eq!((run.ending.unwrap().outcome, rig.calls(&["stop"]).len()), (Outcome::Done, 1));
}

#[tokio::test(start_paused = true)]
async fn a_system_job_that_oversleeps_is_evaluated_and_a_stolen_gap_is_no_success() {
    let rig = Rig::story();
    rig.with(|nomad| nomad.quirks.system_jobs_oversleep = true);
    assert_eq!((rig.ending().await.0, rig.calls(&WRITES)), (Outcome::Done, WRITES.to_vec()));

    let rig = Rig::story();
    rig.before("lift", |nomad| nomad.edit(|cluster| deploy(cluster, service("thief", 1, 1332), &["node-12"])));
    assert_eq!(rig.ending().await, (Outcome::Halted, "autoscaler is still missing from node-12".into()));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_leaves_its_service_blocked_is_no_success() {
    for (taker, tone, harms) in [("report", Tone::Good, 0), ("thief", Tone::Warning, 1)] {
        let (mut cluster, key) = (fixtures::cluster(["a", "b"].map(node)), JobKey::new("default", "report"));
        deploy(&mut cluster, service("web", 2, 1500), &["a", "b"]);
        cluster.put_job(service("report", 1, 3000));
        cluster.evaluations.insert("blocked".into(), Evaluation { id: "blocked".into(), key, blocked: true });
        let rig = Rig::planning(cluster, &aiming(&[Goal::Unblock]));
        let freed = rig.plan.moves[0].from.clone();
        rig.before("lift", move |nomad| nomad.edit(|cluster| deploy(cluster, service(taker, 1, 3000), &[&freed])));
        let report = run_report(&rig.try_run().await.unwrap());
        assert_eq!((report.summary.answer.tone, report.harms.len()), (tone, harms), "{taker}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_for_every_goal_stops_only_what_was_approved_and_leaves_little_to_do() {
    for (seed, history) in (0..).zip(History::ALL) {
        let cluster = Recipe { history, nodes: 8, allocs: 60, system_jobs: 1, load: 0.55, seed }.cluster();
        let rig = Rig::planning(cluster, &Options { max_moves: 40, ..Options::default() });
        let run = rig.try_run().await.unwrap();
        assert_eq!(outcome(&run), Outcome::Done, "{history:?}");
        let approved = rig.plan.moves.iter().map(|planned| planned.alloc.to_string()).collect_vec();
        assert!(rig.stopped().iter().all(|id| approved.contains(id)) && rig.ineligible().is_empty());

        let (promised, found) =
            (rig.plan.after, rig.with(|nomad| fixtures::plan(nomad.cluster(), &Options::default())));
        let found = found.unwrap().before;
        assert_eq!((run.before, run_report(&run).after), (Some(rig.plan.before), Some(found)));
        assert_eq!(
            (found.covered, found.stacked, found.out_of_band),
            (promised.covered, promised.stacked, promised.out_of_band)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_unhealthy_replacement_pauses_the_run_and_resuming_leaves_its_job_alone() {
    let rig = Rig::stacked();
    rig.with(|nomad| nomad.quirks.replacements_are_unhealthy = true);
    let (id, driving) = rig.start(Pace::default()).await;
    let report = run_report(&*rig.paused().await);
    assert!(report.summary.answer.headline.ends_with("is unhealthy"), "{}", report.summary.answer);
    assert_eq!(
        report.choices.iter().map(|choice| choice.order).collect_vec(),
        [Order::Resume, Order::Step, Order::Stop]
    );
    assert_eq!((report.proposal.unwrap().moves, rig.stopped().len(), rig.ineligible()), (4, 1, vec![]));

    rig.with(|nomad| nomad.quirks.replacements_are_unhealthy = false);
    rig.order(&id, Order::Resume).await;
    let run = driving.await.unwrap();
    let report = run_report(&run);
    let tally = report.summary.tally;
    assert_eq!((outcome(&run), tally.failed, tally.skipped, tally.healthy), (Outcome::Halted, 1, 1, 4));
    assert_eq!(
        report.harms,
        ["At the end, api.api had 2 of 3 allocations working: api.api[0] is not running and healthy."]
    );
}

#[tokio::test(start_paused = true)]
async fn a_blocked_replacement_lifts_the_fence_and_is_followed_to_where_it_starts() {
    let rig = Rig::new(two_moves(), true);
    rig.before("stop", |nomad| nomad.edit(|cluster| deploy(cluster, service("thief", 1, 2000), &["node-01"])));
    let _run = rig.start(Pace::default()).await;
    let run = rig.paused().await;
    assert!(said(&run).starts_with("Paused: Nomad found no node for shop/cache.cache[0]"), "{}", said(&run));
    assert_eq!((run.moves[0].stage, rig.stopped().len(), rig.ineligible()), (Stage::Healthy, 1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_comes_back_pauses_the_run_and_the_result_says_so() {
    let rig = Rig::stacked();
    // An operator makes the source eligible again, and the other nodes ineligible.
    rig.before("stop", |nomad| {
        ["a", "b", "c"].iter().for_each(|name| _ = nomad.set_eligible(&name.into(), *name == "a"));
    });
    let (id, driving) = rig.start(Pace::default()).await;
    let run = rig.paused().await;
    assert_eq!(run_summary(&run).answer.headline, "Paused: api.api[0] was placed back on a");
    assert_eq!(run.moves[0].landing(), Some(Landing::Bad));
    rig.with(|nomad| ["b", "c"].map(|name| nomad.set_eligible(&name.into(), true)));
    rig.order(&id, Order::Resume).await;
    let answer = run_summary(&driving.await.unwrap()).answer;
    assert_eq!(
        (answer.tone, answer.detail.contains("1 was placed on a node that does not help")),
        (Tone::Neutral, true),
        "{answer}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_landing_that_does_not_help_is_no_reason_to_stop_and_no_failure() {
    let mut cluster = fixtures::cluster(["a", "b", "full", "empty"].map(node));
    Arc::make_mut(&mut cluster.facts).scheduler =
        Some(Scheduler { algorithm: Algorithm::Spread, ..Scheduler::default() });
    for job in 0..6 {
        deploy(&mut cluster, service(&format!("job{job}"), 2, 400), &["a", "b"]);
    }
    deploy(&mut cluster, service("large", 1, 3_000), &["full"]);
    let rig = Rig::planning(cluster, &aiming(&[Goal::Balance]));
    let (source, mut is_first) = (rig.plan.moves[0].from.clone(), true);
    // During the first stop, only the wrong node is eligible.
    rig.sabotage(move |name, _, nomad| {
        if name == "stop" && is_first {
            ["a", "b", "full", "empty"].iter().for_each(|node| _ = nomad.set_eligible(&node.into(), *node == "full"));
        } else if name == "lift" && std::mem::take(&mut is_first) {
            ["a", "b", "full", "empty"]
                .iter()
                .filter(|it| **it != source)
                .for_each(|it| _ = nomad.set_eligible(&it.into(), true));
        }
        None
    });
    let run = rig.try_run().await.unwrap();
    assert_eq!(run.moves[0].landing(), Some(Landing::Bad));
    assert!(has_succeeded(&run) && rig.stopped().len() > 1, "{}", said(&run));
}

#[tokio::test(start_paused = true)]
async fn a_job_that_changes_costs_its_own_moves_and_not_the_run() {
    let stop: fn(&mut Simulator, &str) = |nomad, job| {
        let live = nomad.cluster().allocs().filter(|it| &*it.key.job == job).map(|it| it.id.clone()).collect_vec();
        edit_job(nomad, job, |job| (job.version, job.stopped) = (1, true));
        let end = |alloc: &mut Alloc| (alloc.wanted, alloc.status) = (false, AllocStatus::Complete);
        nomad.edit(|cluster| live.iter().for_each(|id| cluster.edit_alloc(id, end)));
    };
    let purge: fn(&mut Simulator, &str) = |nomad, job| {
        let all = nomad.cluster().allocs().filter(|it| &*it.key.job == job).map(|it| it.id.clone()).collect_vec();
        nomad.edit(|cluster| {
            all.iter().for_each(|id| cluster.remove_alloc(id));
            cluster.jobs.remove(&JobKey::new("default", job));
        });
    };
    // At the first lift, the first move of `api` is in flight.
    for (change, job) in [update, stop, purge].into_iter().cartesian_product(["api", "db"]) {
        let rig = Rig::stacked();
        rig.before("lift", move |nomad| change(nomad, job));
        let run = rig.try_run().await.unwrap();
        let others = run.moves.iter().filter(|record| &*record.planned.key.job != job);
        assert_eq!(others.map(|record| record.stage).collect_vec(), [Stage::Healthy; 4], "{}", said(&run));
        assert!(has_succeeded(&run) && run_summary(&run).answer.tone == Tone::Neutral, "{}", said(&run));
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_allocation_gets_its_shutdown_delay_to_end() {
    for (delay, expected) in [(1_200, Outcome::Done), (0, Outcome::Halted)] {
        let (rig, began) = (Rig::story(), Instant::now());
        rig.with(|nomad| edit_job(nomad, "shop/cache", |job| job.groups[0].shutdown_delay_seconds = delay));
        rig.sabotage(move |_, _, nomad| {
            let status = if began.elapsed().as_secs() < 1_200 { AllocStatus::Running } else { AllocStatus::Complete };
            nomad.edit(|cluster| cluster.edit_alloc(&"cache-0".into(), |alloc| alloc.status = status));
            None
        });
        assert_eq!(rig.ending().await.0, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn after_trouble_a_new_plan_can_take_the_place_of_the_paused_run() {
    let rig = Rig::stacked();
    rig.with(|nomad| nomad.quirks.replacements_are_unhealthy = true);
    let (id, first) = rig.start(Pace::default()).await;
    let proposal = run_report(&*rig.paused().await).proposal.unwrap();
    assert!(proposal.moves > 0 && proposal.opening.iter().all(|step| !step.starts_with("api")), "{proposal:?}");

    rig.with(|nomad| nomad.quirks.replacements_are_unhealthy = false);
    let (other, plan) =
        (rig.replica(), rig.with(|nomad| fixtures::plan(nomad.cluster(), &aiming(&[Goal::Stacking]))).unwrap());
    assert!(matches!(other.start(plan.clone(), by("two")).await, Err(StartError::Busy(_))));
    let (_, second) = other.start(plan, Launch { replaces: Some(id), ..by("two") }).await.unwrap();
    assert!(said(&first.await.unwrap()).contains("two started a new plan"));
    assert_eq!(outcome(&second.await.unwrap()), Outcome::Done);
    assert_eq!(rig.stopped().iter().filter(|id| id.starts_with("api")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stale_move_is_skipped_and_other_churn_does_not_count() {
    let rig = Rig::stacked();
    rig.with(|nomad| {
        update(nomad, "db");
        nomad.edit(|cluster| deploy(cluster, service("newcomer", 2, 300), &["b", "c"]));
    });
    let run = rig.try_run().await.unwrap();
    let skipped = run.moves.iter().filter(|record| record.stage == Stage::Skipped);
    assert_eq!(skipped.map(|record| &*record.planned.key.job).collect_vec(), ["db", "db"]);
    assert_eq!((outcome(&run), run_summary(&run).answer.tone, rig.stopped().len()), (Outcome::Done, Tone::Neutral, 4));
}

#[tokio::test(start_paused = true)]
async fn the_result_judges_only_what_the_run_caused_and_only_if_it_can_be_checked() {
    let rig = Rig::story();
    rig.before("lift", |nomad| nomad.edit(|cluster| deploy(cluster, fixtures::system("huge", 9000), &NONE)));
    let run = rig.try_run().await.unwrap();
    assert_eq!((run_summary(&run).answer.tone, run_report(&run).after.unwrap().expected), (Tone::Good, 24));

    // The only move is placed on the node that has the group's other allocation.
    let mut cluster = fixtures::cluster(["a", "b", "c"].map(node));
    deploy(&mut cluster, service("web", 2, 1_000), &["a", "b"]);
    deploy(&mut cluster, service("filler", 1, 3_000), &["a"]);
    deploy(&mut cluster, fixtures::system("agent", 200), &["b", "c"]);
    let rig = Rig::new(cluster, false);
    rig.before("stop", |nomad| ["b", "c"].iter().for_each(|it| _ = nomad.set_eligible(&it.into(), *it == "b")));
    let run = rig.try_run().await.unwrap();
    assert_eq!(run.moves[0].landing().map(Landing::is_acceptable), Some(false));
    assert!(has_succeeded(&run) && said(&run).contains("Stacked allocations rose from 0 to 1."), "{}", said(&run));

    let (rig, mut has_stopped) = (Rig::story(), false);
    rig.sabotage(move |name, _, _| {
        has_stopped |= name == "stop";
        lost(false).filter(|_| has_stopped && name == "picture")
    });
    assert!(said(&rig.try_run().await.unwrap()).contains("The result could not be checked"));
}

#[tokio::test(start_paused = true)]
async fn a_failure_outweighs_a_bad_landing_and_a_time_limit() {
    let rig = Rig::stacked();
    rig.before("stop", |nomad| {
        nomad.quirks.replacements_are_unhealthy = true;
        ["a", "b", "c"].iter().for_each(|name| _ = nomad.set_eligible(&name.into(), *name == "a"));
    });
    let launch = Launch { time_limit: Some(Duration::from_secs(1)), ..by("a test") };
    let ending = rig.rebalancer.start(rig.plan.clone(), launch).await.unwrap().1.await.unwrap().ending.unwrap();
    assert_eq!((ending.outcome, ending.why.ends_with("is unhealthy")), (Outcome::Halted, true), "{ending:?}");
}

#[tokio::test(start_paused = true)]
async fn a_move_whose_copy_has_left_by_itself_is_a_miss_only_if_something_is_left_to_gain() {
    for (host, tone, skipped) in [("b", Tone::Good, 1), ("c", Tone::Neutral, 2)] {
        let cluster = Rig::stacked().with(|nomad| nomad.cluster().clone());
        let rig = Rig::planning(cluster, &Options { exact: true, ..aiming(&[Goal::Stacking]) });
        rig.with(|nomad| {
            let others = ["a", "b", "c"].into_iter().filter(|name| *name != host);
            others.clone().for_each(|name| _ = nomad.set_eligible(&name.into(), false));
            nomad.stop(&rig.plan.moves[0].alloc);
            others.for_each(|name| _ = nomad.set_eligible(&name.into(), true));
        });
        sleep(Duration::from_secs(60)).await;
        let RunReport { summary, moves, .. } = run_report(&rig.try_run().await.unwrap());
        assert_eq!((summary.answer.tone, summary.tally.skipped), (tone, skipped), "{moves:#?}");
        assert_eq!(moves[3].remark.as_deref(), (host == "c").then_some("c is no longer the place for api.api[1]"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_for_a_gap_waits_for_an_operator_instead_of_being_skipped() {
    let rig = Rig::story();
    rig.with(|nomad| nomad.tasks_down.insert("cache-1".into()));
    let (id, driving) = rig.start(Pace::default()).await;
    assert_eq!(
        rig.paused().await.pause.as_ref().unwrap().why,
        "shop/cache.cache[1] has a task that is not running (cache)"
    );
    rig.with(|nomad| nomad.tasks_down.clear());
    rig.order(&id, Order::Resume).await;
    assert!(has_succeeded(&driving.await.unwrap()));
}
