//! Tests of runs in a cluster that changes, or whose replacements fail or are placed badly.

use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec};
use plimsoll_cluster::model::{Algorithm, Alloc, AllocStatus, PendingEvaluation, SchedulerConfiguration};
use plimsoll_present::fixtures;
use plimsoll_shared::api::RunReport;
use plimsoll_shared::domain::PlacementOutcome;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_move_that_is_no_longer_needed_is_skipped() {
    let harness = Harness::new(two_moves(), false);
    harness.before("lift", |nomad| assert!(nomad.stop(&"cache-2".into()).is_some()));
    let run = harness.try_run().await.unwrap();
    assert!(log_lines(&run).any(|line| line.ends_with("]: node-12 no longer needs capacity freed.")), "{:?}", run.log);
    assert_eq!((run.ending.unwrap().outcome, harness.calls(&["stop"]).len()), (Outcome::Done, 1));
}

#[tokio::test(start_paused = true)]
async fn an_unplaced_system_job_is_evaluated_and_the_run_halts_if_another_job_takes_the_capacity() {
    let harness = Harness::one_gap();
    harness.with_nomad(|nomad| nomad.faults.system_jobs_need_evaluation = true);
    assert_eq!((harness.run_to_end().await.0, harness.calls(&WRITES)), (Outcome::Done, WRITES.to_vec()));

    let harness = Harness::one_gap();
    harness.before("lift", |nomad| nomad.edit(|cluster| deploy(cluster, service("other", 1, 1332), &["node-12"])));
    assert_eq!(harness.run_to_end().await, (Outcome::Halted, "autoscaler is still missing from node-12".into()));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_leaves_its_service_blocked_ends_with_a_warning() {
    for (job, status, harms) in [("report", Status::Good, 0), ("other", Status::Warning, 1)] {
        let mut cluster = fixtures::cluster(["a", "b"].map(node));
        let key = JobKey::new("default", "report");
        deploy(&mut cluster, service("web", 2, 1500), &["a", "b"]);
        cluster.put_job(service("report", 1, 3000));
        cluster.evaluations.put(PendingEvaluation { id: "blocked".into(), key, blocked: true });
        let harness = Harness::with_options(cluster, &options_for_goals(&[Goal::Unblock]));
        let freed = harness.plan.moves[0].from.clone();
        harness.before("lift", move |nomad| nomad.edit(|cluster| deploy(cluster, service(job, 1, 3000), &[&freed])));
        let report = run_report(&harness.try_run().await.unwrap());
        assert_eq!((report.summary.answer.tone, report.harms.len()), (status, harms), "{job}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_for_all_goals_stops_only_approved_allocs_and_reaches_the_previewed_metrics() {
    for (seed, history) in (0..).zip(ClusterHistory::ALL) {
        let cluster = ClusterSpec { history, nodes: 8, allocs: 60, system_jobs: 1, load: 0.55, seed }.build();
        let harness = Harness::with_options(cluster, &PlanOptions { max_moves: 40, ..PlanOptions::default() });
        let run = harness.try_run().await.unwrap();
        assert_eq!(outcome(&run), Outcome::Done, "{history:?}");
        let approved = harness.plan.moves.iter().map(|planned| planned.alloc.to_string()).collect_vec();
        assert!(harness.stopped().iter().all(|id| approved.contains(id)) && harness.ineligible().is_empty());

        let previewed = harness.plan.after;
        let found = harness.with_nomad(|nomad| fixtures::plan(nomad.cluster(), &PlanOptions::default()));
        let found = found.unwrap().before;
        assert_eq!((run.before, run_report(&run).after), (Some(harness.plan.before), Some(found)));
        assert_eq!(
            (found.covered, found.stacked, found.outside_tolerance),
            (previewed.covered, previewed.stacked, previewed.outside_tolerance)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_unhealthy_replacement_pauses_the_run_and_resuming_leaves_its_job_alone() {
    let harness = Harness::stacked();
    harness.with_nomad(|nomad| nomad.faults.replacements_are_unhealthy = true);
    let (id, task) = harness.start(Pace::default()).await;
    let report = run_report(&*harness.wait_for_pause().await);
    assert!(report.summary.answer.headline.ends_with("is unhealthy"), "{}", report.summary.answer);
    assert_eq!(
        report.choices.iter().map(|choice| choice.command).collect_vec(),
        [RunCommand::Resume, RunCommand::Step, RunCommand::Stop]
    );
    assert_eq!((report.proposal.unwrap().moves, harness.stopped().len(), harness.ineligible()), (4, 1, vec![]));

    harness.with_nomad(|nomad| nomad.faults.replacements_are_unhealthy = false);
    harness.send_command(&id, RunCommand::Resume).await;
    let run = task.await.unwrap();
    let report = run_report(&run);
    let counts = report.summary.tally;
    assert_eq!((outcome(&run), counts.failed, counts.skipped, counts.healthy), (Outcome::Halted, 1, 1, 4));
    assert_eq!(
        report.harms,
        ["At the end, api.api had 2 of 3 allocations working: api.api[0] is not running and healthy."]
    );
}

#[tokio::test(start_paused = true)]
async fn a_blocked_replacement_lifts_the_fence_and_is_followed_to_where_it_starts() {
    let harness = Harness::new(two_moves(), true);
    harness.before("stop", |nomad| nomad.edit(|cluster| deploy(cluster, service("other", 1, 2000), &["node-01"])));
    let _run = harness.start(Pace::default()).await;
    let run = harness.wait_for_pause().await;
    assert!(
        summary_text(&run).starts_with("Paused: Nomad found no node for shop/cache.cache[0]"),
        "{}",
        summary_text(&run)
    );
    assert_eq!((run.moves[0].stage, harness.stopped().len(), harness.ineligible()), (Stage::Healthy, 1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_replacement_placed_on_the_source_pauses_the_run_and_is_reported() {
    let harness = Harness::stacked();
    // An operator makes the source eligible again, and the other nodes ineligible.
    harness.before("stop", |nomad| {
        ["a", "b", "c"].iter().for_each(|name| _ = nomad.set_eligible(&name.into(), *name == "a"));
    });
    let (id, task) = harness.start(Pace::default()).await;
    let run = harness.wait_for_pause().await;
    assert_eq!(run_summary(&run).answer.headline, "Paused: api.api[0] was placed back on a");
    assert_eq!(run.moves[0].placement(), Some(PlacementOutcome::Bad));
    harness.with_nomad(|nomad| ["b", "c"].map(|name| nomad.set_eligible(&name.into(), true)));
    harness.send_command(&id, RunCommand::Resume).await;
    let answer = run_summary(&task.await.unwrap()).answer;
    assert_eq!(
        (answer.tone, answer.detail.contains("1 was placed on a node that does not help")),
        (Status::Neutral, true),
        "{answer}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_unhelpful_placement_does_not_stop_or_fail_the_run() {
    let mut cluster = fixtures::cluster(["a", "b", "full", "empty"].map(node));
    Arc::make_mut(&mut cluster.region_info).scheduler =
        Some(SchedulerConfiguration { algorithm: Algorithm::Spread, ..SchedulerConfiguration::default() });
    for job in 0..6 {
        deploy(&mut cluster, service(&format!("job{job}"), 2, 400), &["a", "b"]);
    }
    deploy(&mut cluster, service("large", 1, 3_000), &["full"]);
    let harness = Harness::with_options(cluster, &options_for_goals(&[Goal::Balance]));
    let source = harness.plan.moves[0].from.clone();
    let mut is_first = true;
    // During the first stop, only the wrong node is eligible.
    harness.intercept(move |name, _, nomad| {
        if name == "stop" && is_first {
            ["a", "b", "full", "empty"].iter().for_each(|node| _ = nomad.set_eligible(&node.into(), *node == "full"));
        } else if name == "lift" && std::mem::take(&mut is_first) {
            ["a", "b", "full", "empty"]
                .iter()
                .filter(|name| **name != source)
                .for_each(|name| _ = nomad.set_eligible(&name.into(), true));
        }
        None
    });
    let run = harness.try_run().await.unwrap();
    assert_eq!(run.moves[0].placement(), Some(PlacementOutcome::Bad));
    assert!(has_succeeded(&run) && harness.stopped().len() > 1, "{}", summary_text(&run));
}

#[tokio::test(start_paused = true)]
async fn a_job_change_affects_only_the_moves_of_that_job() {
    let stop: fn(&mut Simulator, &str) = |nomad, job| {
        let live =
            nomad.cluster().allocs().filter(|alloc| &*alloc.key.job == job).map(|alloc| alloc.id.clone()).collect_vec();
        edit_job(nomad, job, |job| {
            job.version = 1;
            job.stopped = true;
        });
        let end = |alloc: &mut Alloc| {
            alloc.desired_run = false;
            alloc.status = AllocStatus::Complete;
        };
        nomad.edit(|cluster| live.iter().for_each(|id| cluster.edit_alloc(id, end)));
    };
    let purge: fn(&mut Simulator, &str) = |nomad, job| {
        let all =
            nomad.cluster().allocs().filter(|alloc| &*alloc.key.job == job).map(|alloc| alloc.id.clone()).collect_vec();
        nomad.edit(|cluster| {
            all.iter().for_each(|id| cluster.remove_alloc(id));
            cluster.jobs.remove(&JobKey::new("default", job));
        });
    };
    // At the first lift, the first move of `api` is in flight.
    for (change, job) in [update, stop, purge].into_iter().cartesian_product(["api", "db"]) {
        let harness = Harness::stacked();
        harness.before("lift", move |nomad| change(nomad, job));
        let run = harness.try_run().await.unwrap();
        let others = run.moves.iter().filter(|record| &*record.planned.key.job != job);
        assert_eq!(others.map(|record| record.stage).collect_vec(), [Stage::Healthy; 4], "{}", summary_text(&run));
        assert!(has_succeeded(&run) && run_summary(&run).answer.tone == Status::Neutral, "{}", summary_text(&run));
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_allocation_gets_its_shutdown_delay_to_end() {
    for (delay, expected) in [(1_200, Outcome::Done), (0, Outcome::Halted)] {
        let harness = Harness::one_gap();
        let began = Instant::now();
        harness.with_nomad(|nomad| edit_job(nomad, "shop/cache", |job| job.groups[0].shutdown_delay_seconds = delay));
        harness.intercept(move |_, _, nomad| {
            let status = if began.elapsed().as_secs() < 1_200 { AllocStatus::Running } else { AllocStatus::Complete };
            nomad.edit(|cluster| cluster.edit_alloc(&"cache-0".into(), |alloc| alloc.status = status));
            None
        });
        assert_eq!(harness.run_to_end().await.0, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_plan_can_replace_a_run_that_paused_for_a_problem() {
    let harness = Harness::stacked();
    harness.with_nomad(|nomad| nomad.faults.replacements_are_unhealthy = true);
    let (id, first) = harness.start(Pace::default()).await;
    let proposal = run_report(&*harness.wait_for_pause().await).proposal.unwrap();
    assert!(proposal.moves > 0 && proposal.first_moves.iter().all(|step| !step.starts_with("api")), "{proposal:?}");

    harness.with_nomad(|nomad| nomad.faults.replacements_are_unhealthy = false);
    let other = harness.replica();
    let plan =
        harness.with_nomad(|nomad| fixtures::plan(nomad.cluster(), &options_for_goals(&[Goal::Stacking]))).unwrap();
    assert!(matches!(other.start(plan.clone(), started_by("two")).await, Err(StartError::Busy(_))));
    let (_, second) = other.start(plan, StartOptions { replaces: Some(id), ..started_by("two") }).await.unwrap();
    assert!(summary_text(&first.await.unwrap()).contains("two started a new plan"));
    assert_eq!(outcome(&second.await.unwrap()), Outcome::Done);
    assert_eq!(harness.stopped().iter().filter(|id| id.starts_with("api")).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stale_move_is_skipped_and_unrelated_changes_are_ignored() {
    let harness = Harness::stacked();
    harness.with_nomad(|nomad| {
        update(nomad, "db");
        nomad.edit(|cluster| deploy(cluster, service("newcomer", 2, 300), &["b", "c"]));
    });
    let run = harness.try_run().await.unwrap();
    let skipped = run.moves.iter().filter(|record| record.stage == Stage::Skipped);
    assert_eq!(skipped.map(|record| &*record.planned.key.job).collect_vec(), ["db", "db"]);
    assert_eq!(
        (outcome(&run), run_summary(&run).answer.tone, harness.stopped().len()),
        (Outcome::Done, Status::Neutral, 4)
    );
}

#[tokio::test(start_paused = true)]
async fn the_result_reports_only_what_the_run_caused_or_that_it_could_not_be_checked() {
    let harness = Harness::one_gap();
    harness.before("lift", |nomad| nomad.edit(|cluster| deploy(cluster, fixtures::system("huge", 9000), &NONE)));
    let run = harness.try_run().await.unwrap();
    assert_eq!((run_summary(&run).answer.tone, run_report(&run).after.unwrap().expected), (Status::Good, 24));

    // The only move is placed on the node that has the group's other allocation.
    let mut cluster = fixtures::cluster(["a", "b", "c"].map(node));
    deploy(&mut cluster, service("web", 2, 1_000), &["a", "b"]);
    deploy(&mut cluster, service("filler", 1, 3_000), &["a"]);
    deploy(&mut cluster, fixtures::system("agent", 200), &["b", "c"]);
    let harness = Harness::new(cluster, false);
    harness
        .before("stop", |nomad| ["b", "c"].iter().for_each(|name| _ = nomad.set_eligible(&name.into(), *name == "b")));
    let run = harness.try_run().await.unwrap();
    assert_eq!(run.moves[0].placement().map(PlacementOutcome::is_acceptable), Some(false));
    assert!(
        has_succeeded(&run) && summary_text(&run).contains("Stacked allocations rose from 0 to 1."),
        "{}",
        summary_text(&run)
    );

    let harness = Harness::one_gap();
    let mut has_stopped = false;
    harness.intercept(move |name, _, _| {
        has_stopped |= name == "stop";
        no_answer(false).filter(|_| has_stopped && name == "read_cluster")
    });
    assert!(summary_text(&harness.try_run().await.unwrap()).contains("The result could not be checked"));
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_reported_before_a_bad_placement_or_a_time_limit() {
    let harness = Harness::stacked();
    harness.before("stop", |nomad| {
        nomad.faults.replacements_are_unhealthy = true;
        ["a", "b", "c"].iter().for_each(|name| _ = nomad.set_eligible(&name.into(), *name == "a"));
    });
    let start_options = StartOptions { time_limit: Some(Duration::from_secs(1)), ..started_by("a test") };
    let ending =
        harness.executor.start(harness.plan.clone(), start_options).await.unwrap().1.await.unwrap().ending.unwrap();
    assert_eq!(
        (ending.outcome, describe_reason(&ending.why).ends_with("is unhealthy")),
        (Outcome::Halted, true),
        "{ending:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn an_alloc_that_has_already_moved_counts_as_missed_only_if_the_goal_is_unmet() {
    for (host, status, skipped) in [("b", Status::Good, 1), ("c", Status::Neutral, 2)] {
        let cluster = Harness::stacked().with_nomad(|nomad| nomad.cluster().clone());
        let harness =
            Harness::with_options(cluster, &PlanOptions { exact: true, ..options_for_goals(&[Goal::Stacking]) });
        harness.with_nomad(|nomad| {
            let others = ["a", "b", "c"].into_iter().filter(|name| *name != host);
            others.clone().for_each(|name| _ = nomad.set_eligible(&name.into(), false));
            nomad.stop(&harness.plan.moves[0].alloc);
            others.for_each(|name| _ = nomad.set_eligible(&name.into(), true));
        });
        sleep(Duration::from_secs(60)).await;
        let RunReport { summary, moves, .. } = run_report(&harness.try_run().await.unwrap());
        assert_eq!((summary.answer.tone, summary.tally.skipped), (status, skipped), "{moves:#?}");
        assert_eq!(
            moves[3].remark.as_deref(),
            (host == "c").then_some("c is no longer a good destination for api.api[1]")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_move_for_a_gap_waits_for_an_operator_instead_of_being_skipped() {
    let harness = Harness::one_gap();
    harness.with_nomad(|nomad| nomad.tasks_down.insert("cache-1".into()));
    let (id, task) = harness.start(Pace::default()).await;
    assert_eq!(
        describe_reason(&harness.wait_for_pause().await.pause.as_ref().unwrap().why),
        "shop/cache.cache[1] has a task that is not running (cache)"
    );
    harness.with_nomad(|nomad| nomad.tasks_down.clear());
    harness.send_command(&id, RunCommand::Resume).await;
    assert!(has_succeeded(&task.await.unwrap()));
}
