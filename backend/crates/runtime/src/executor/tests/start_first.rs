//! Tests of start-first moves: the protocol, its pace, and each way of backing out.

use plimsoll_cluster::acl::{AclRules, TokenRights};
use plimsoll_cluster::model::{Alloc, AllocStatus, Node, Resources};
use plimsoll_shared::domain::{Consent, PlacementOutcome, PreflightTopic};
use plimsoll_shared::ids::AllocId;

use super::*;

fn versions(harness: &Harness) -> Vec<u64> {
    harness.with_nomad(|nomad| nomad.cluster().jobs.values().map(|job| job.version).collect())
}

/// Each live allocation's name and node.
fn layout(harness: &Harness) -> String {
    harness.with_nomad(|nomad| {
        let live = nomad.cluster().allocs().filter(|alloc| alloc.is_live());
        live.map(|alloc| format!("{} on {}", alloc.name, alloc.node)).sorted().join(", ")
    })
}

fn stages(run: &Run) -> Vec<Stage> {
    run.moves.iter().map(|record| record.stage).collect()
}

fn canary(nomad: &Simulator) -> Option<AllocId> {
    nomad.cluster().allocs().find(|alloc| alloc.canary && alloc.is_live()).map(|alloc| alloc.id.clone())
}

fn fail(nomad: &mut Simulator, id: &AllocId) {
    nomad.edit(|cluster| cluster.edit_alloc(id, |alloc| alloc.status = AllocStatus::Failed));
}

/// Changes the cluster once, as soon as it has a canary.
fn with_canary(harness: &Harness, change: impl FnOnce(&mut Simulator, AllocId) + Send + 'static) {
    let mut change = Some(change);
    harness.intercept(move |_, _, nomad| {
        if let Some(id) = canary(nomad)
            && let Some(change) = change.take()
        {
            change(nomad, id);
        }
        None
    });
}

/// Records the largest value of a measure of the cluster at any call.
fn peak(harness: &Harness, measure: impl Fn(&Cluster) -> usize + Send + 'static) -> Arc<Mutex<usize>> {
    let peak = Arc::new(Mutex::new(0));
    let shared_peak = peak.clone();
    harness.intercept(move |_, _, nomad| {
        let mut peak = shared_peak.lock().unwrap();
        *peak = measure(nomad.cluster()).max(*peak);
        None
    });
    peak
}

/// `api` and `web` are stacked like [`Harness::pinned_jobs`]. `db` has no deployments, so it can only stop first.
fn mixed() -> Harness {
    let mut cluster = fixtures::cluster(["a", "b", "c"].map(node));
    for name in ["api", "db", "web"] {
        let mut job = service(name, 3, 100);
        job.groups[0].update.take_if(|_| name == "db");
        deploy(&mut cluster, job, &["a"; 3]);
    }
    Harness::with_options(cluster, &starting_first(&[Goal::Stacking]))
}

#[tokio::test(start_paused = true)]
async fn a_move_pins_promotes_and_restores_and_leaves_the_job_as_it_was() {
    let harness = Harness::one_pin();
    let web = |nomad: &mut Simulator| Job::clone(nomad.cluster().jobs.values().next().unwrap());
    let before = harness.with_nomad(web);
    let run = harness.try_run().await.unwrap();
    insta::assert_snapshot!(log_lines(&run).join("\n"), @r"
    1 move approved by a test.
    Pinned web: its temporary version 1 starts the replacements.
    web.web[0] was placed on b (as previewed).
    The replacements of web are healthy and promoted, so Nomad stops the old allocations.
    Restored web: it is the same as version 0 again.
    The old allocation of web.web[0] has ended.
    web.web[0] is healthy.
    ");
    assert_eq!(summary_text(&run), "Done: 1 allocation moved. 1 of 1 move finished.");
    assert_eq!(layout(&harness), "web.web[0] on b, web.web[1] on a");
    assert_eq!((harness.stopped(), versions(&harness)), (vec!["web-0".to_owned()], vec![2]));
    assert_eq!(Job { version: 0, submitted_at: None, ..harness.with_nomad(web) }, before);
    assert_eq!((harness.calls(&WRITES), harness.calls(&["pin", "promote"])), (vec![], vec!["pin", "promote"]));
    assert_eq!(run_report(&harness.journals().await[0]), run_report(&run));
}

#[tokio::test(start_paused = true)]
async fn the_moves_of_a_job_share_a_pin_and_never_leave_fewer_running_than_the_count() {
    let harness = Harness::pinned_jobs(&["web"]);
    let shortfall =
        peak(&harness, |cluster| 3_usize.saturating_sub(cluster.allocs().filter(|alloc| alloc.is_running()).count()));
    let run = harness.try_run().await.unwrap();
    assert_eq!((stages(&run), versions(&harness)), (vec![Stage::Healthy; 2], vec![2]));
    assert_eq!((harness.stopped(), *shortfall.lock().unwrap()), (vec!["web-0".to_owned(), "web-1".to_owned()], 0));
    assert!(run.moves.iter().all(|record| record.replacement.as_ref().unwrap().node == record.planned.to_id));
}

#[tokio::test(start_paused = true)]
async fn a_jobs_own_restore_does_not_make_its_next_move_out_of_date() {
    let mut harness = Harness::pinned_jobs(&["web"]);
    harness.plan.moves[1].pin = Some(2);
    let run = harness.try_run().await.unwrap();
    assert_eq!((stages(&run), versions(&harness)), (vec![Stage::Healthy; 2], vec![4]));
    assert_eq!(harness.calls(&["pin", "promote"]), ["pin", "promote", "pin", "promote"]);
}

#[tokio::test(start_paused = true)]
async fn jobs_are_pinned_in_parallel_up_to_the_pace() {
    for parallel in [1, 2, 3] {
        let harness = Harness::pinned_jobs(&["api", "db", "web"]);
        let pins = peak(&harness, |cluster| cluster.pinned_jobs().count());
        let run = harness.start(Pace { parallel, step: false }).await.1.await.unwrap();
        assert_eq!((stages(&run), *pins.lock().unwrap()), (vec![Stage::Healthy; 6], parallel));
    }
}

#[tokio::test(start_paused = true)]
async fn a_mixed_plan_never_has_a_fence_and_a_pin_at_once() {
    for parallel in [1, 3] {
        let harness = mixed();
        let pins_in_a_fence = peak(&harness, |cluster| {
            cluster.pinned_jobs().count() * cluster.nodes.values().filter(|node| !node.eligible).count()
        });
        let run = harness.start(Pace { parallel, step: false }).await.1.await.unwrap();
        assert_eq!((stages(&run), *pins_in_a_fence.lock().unwrap()), (vec![Stage::Healthy; 6], 0));
        assert_eq!((harness.calls(&["stop"]).len(), versions(&harness)), (2, vec![2, 0, 2]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_first_move_closes_a_gap() {
    for needs_evaluation in [false, true] {
        let harness = Harness::with_options(eleven_of_twelve(), &starting_first(&[Goal::Coverage]));
        harness.with_nomad(|nomad| nomad.faults.system_jobs_need_evaluation = needs_evaluation);
        assert_eq!(harness.run_to_end().await, (Outcome::Done, "autoscaler now runs on node-12".to_owned()));
        assert_eq!(harness.calls(&WRITES), if needs_evaluation { vec!["evaluate"] } else { vec![] });
    }
}

#[tokio::test(start_paused = true)]
async fn the_only_alloc_of_a_service_keeps_running_until_its_replacement_is_healthy() {
    let mut cluster = fixtures::cluster(["a", "b"].map(node));
    deploy(&mut cluster, service("web", 1, 3_500), &["a"]);
    cluster.put_node(Node { total: Resources { memory: 8_192, ..node("b").total }, ..node("b") });
    deploy(&mut cluster, fixtures::system("agent", 1_000), &["b"]);
    let options = PlanOptions { accept: [Consent::Overlap].into(), ..starting_first(&[Goal::Coverage]) };
    let harness = Harness::with_options(cluster, &options);
    let stops_too_early = peak(&harness, |cluster| {
        // The restore clears the replacement's health, but only after the pin is gone.
        let is_pinned = cluster.pinned_jobs().next().is_some();
        let is_serving = |alloc: &Arc<Alloc>| {
            alloc.group == "web" && if is_pinned { alloc.is_healthy() } else { alloc.is_running() }
        };
        usize::from(!cluster.allocs().any(is_serving))
    });
    assert!(has_succeeded(&harness.try_run().await.unwrap()));
    assert_eq!((harness.stopped(), *stops_too_early.lock().unwrap()), (vec!["web-0".to_owned()], 0));
}

#[tokio::test(start_paused = true)]
async fn a_move_that_goes_wrong_before_the_promotion_is_undone() {
    type Case = (&'static str, fn(&Harness));
    let cases: &[Case] = &[
        ("unhealthy", |harness| harness.with_nomad(|nomad| nomad.faults.replacements_are_unhealthy = true)),
        ("failed", |harness| with_canary(harness, |nomad, id| fail(nomad, &id))),
        ("a task is down", |harness| with_canary(harness, |nomad, id| _ = nomad.tasks_down.insert(id))),
        ("elsewhere", |harness| {
            with_canary(harness, |nomad, id| {
                nomad.edit(|cluster| cluster.edit_alloc(&id, |new| new.node = "a".into()));
            });
        }),
        ("blocked", |harness| harness.before("deployment", |nomad| _ = nomad.set_eligible(&"b".into(), false))),
        ("a lost sibling", |harness| with_canary(harness, |nomad, _| fail(nomad, &"web-1".into()))),
        ("a refused promotion", |harness| harness.intercept(|name, _, _| denied().filter(|_| name == "promote"))),
        ("a lost promotion", |harness| harness.intercept(|name, _, _| no_answer(false).filter(|_| name == "promote"))),
    ];
    let mut lines = Vec::new();
    for (case, arrange) in cases {
        let harness = Harness::one_pin();
        arrange(&harness);
        let run = harness.try_run().await.unwrap();
        assert_eq!(
            (outcome(&run), stages(&run), versions(&harness)),
            (Outcome::Halted, vec![Stage::Failed], vec![2]),
            "{case}"
        );
        assert!(
            layout(&harness).starts_with("web.web[0] on a") && harness.with_nomad(|nomad| canary(nomad)).is_none(),
            "{case}"
        );
        let progress = run_report(&run).moves.remove(0);
        assert_eq!((harness.pinned(), progress.placed_on), (vec![], None), "{case}");
        lines.push(format!("{case}: {}", progress.remark.unwrap()));
    }
    insta::assert_snapshot!(lines.join("\n"), @r"
    unhealthy: the replacement of web.web[0] (aab5fe3d) is unhealthy; the move was undone, and the old allocation was not stopped
    failed: the replacement of web.web[0] (aab5fe3d) has failed; the move was undone, and the old allocation was not stopped
    a task is down: under the temporary version, web.web[0] has a task that is not running (web); the move was undone, and the old allocation was not stopped
    elsewhere: Nomad did not start the replacement of web.web[0] as planned; the move was undone, and the old allocation was not stopped
    blocked: Nomad has not placed a replacement for web.web[0]; the move was undone, and the old allocation was not stopped
    a lost sibling: web.web[1] stopped working during the move; the move was undone, and the old allocation was not stopped
    a refused promotion: Nomad did not promote the replacements of web: Nomad denied permission; check that NOMAD_TOKEN is valid and has that right; the move was undone, and the old allocation was not stopped
    a lost promotion: Nomad did not promote the replacements of web: Nomad at nomad gave no answer (timed out); the move was undone, and the old allocation was not stopped
    ");
}

#[tokio::test(start_paused = true)]
async fn a_move_goes_on_if_its_old_alloc_fails() {
    let harness = Harness::one_pin();
    with_canary(&harness, |nomad, _| fail(nomad, &"web-0".into()));
    assert!(has_succeeded(&harness.try_run().await.unwrap()));
    assert_eq!(layout(&harness), "web.web[0] on b, web.web[1] on a");
}

#[tokio::test(start_paused = true)]
async fn the_job_is_restored_if_nomad_keeps_the_old_alloc_in_place_of_a_lost_one() {
    let harness = Harness::one_pin();
    harness.before("promote", |nomad| fail(nomad, &"web-1".into()));
    let (outcome, why) = harness.run_to_end().await;
    assert!(outcome == Outcome::Halted && why.starts_with("Nomad has kept the old allocation of web.web[0]"), "{why}");
    assert_eq!((harness.pinned(), harness.stopped()), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_resumed_run_goes_on_after_an_undone_move() {
    let harness = Harness::pinned_jobs(&["api", "web"]);
    with_canary(&harness, |nomad, id| fail(nomad, &id));
    let (id, task) = harness.start(Pace::default()).await;
    assert!(summary_text(&*harness.wait_for_pause().await).contains("No job is pinned."));
    assert_eq!((harness.pinned(), versions(&harness)), (vec![], vec![2, 0]));
    harness.send_command(&id, RunCommand::Resume).await;
    let run = task.await.unwrap();
    assert_eq!(stages(&run), [Stage::Failed, Stage::Failed, Stage::Healthy, Stage::Healthy]);
    assert_eq!(outcome(&run), Outcome::Halted);
}

#[tokio::test(start_paused = true)]
async fn a_pause_finishes_the_pin_and_a_step_makes_one_more() {
    let harness = Harness::pinned_jobs(&["api", "db", "web"]);
    let (id, task) = harness.start(Pace::default()).await;
    harness.wait_until(|nomad| canary(nomad).is_some()).await;
    harness.send_command(&id, RunCommand::Pause).await;
    harness.wait_for_pause().await;
    assert_eq!((harness.pinned(), versions(&harness)), (vec![], vec![2, 0, 0]));
    harness.send_command(&id, RunCommand::Step).await;
    harness.wait_for_pause().await;
    assert_eq!((harness.pinned(), versions(&harness)), (vec![], vec![2, 2, 0]));
    harness.send_command(&id, RunCommand::Resume).await;
    assert!(has_succeeded(&task.await.unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_stop_undoes_a_pin_until_its_promotion_and_completes_it_afterwards() {
    for is_promoted in [false, true] {
        let harness = Harness::pinned_jobs(&["api", "web"]);
        let (id, task) = harness.start(Pace::default()).await;
        harness.wait_until(|nomad| canary(nomad).is_some()).await;
        harness.wait_until(|nomad| !is_promoted || canary(nomad).is_none()).await;
        harness.send_command(&id, RunCommand::Stop).await;
        let run = task.await.unwrap();
        let stage = if is_promoted { Stage::Healthy } else { Stage::Skipped };
        assert_eq!(
            (outcome(&run), stages(&run)),
            (Outcome::Stopped, vec![stage, stage, Stage::Waiting, Stage::Waiting])
        );
        assert_eq!((harness.pinned(), versions(&harness), run_report(&run).harms), (vec![], vec![2, 0], vec![]));
        assert_eq!(harness.stopped().contains(&"api-0".to_owned()), is_promoted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_limit_finishes_the_pin_and_starts_no_other() {
    let harness = Harness::pinned_jobs(&["api", "web"]);
    let start_options = StartOptions { time_limit: Some(Duration::from_secs(1)), ..started_by("a test") };
    let run = harness.executor.start(harness.plan.clone(), start_options).await.unwrap().1.await.unwrap();
    assert_eq!((outcome(&run), versions(&harness)), (Outcome::Stopped, vec![2, 0]));
    assert_eq!(stages(&run)[..2], [Stage::Healthy; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_pin_that_is_refused_or_fails_its_rehearsal_changes_nothing() {
    let harness = Harness::one_pin();
    harness.intercept(|name, _, _| denied().filter(|_| name == "pin"));
    let (outcome, why) = harness.run_to_end().await;
    assert!(outcome == Outcome::Halted && why.starts_with("Nomad did not register the temporary version"), "{why}");
    assert_eq!((harness.calls(&PIN_WRITES), versions(&harness)), (vec!["pin"], vec![0]));

    let harness = Harness::one_pin();
    harness.before("pin", |nomad| nomad.edit(|cluster| deploy(cluster, service("large", 1, 4_096), &["b"])));
    let run = harness.try_run().await.unwrap();
    assert_eq!(
        run_report(&run).moves[0].remark.as_deref(),
        Some("web cannot be moved start-first: Nomad would not place the replacement")
    );
    assert_eq!((has_succeeded(&run), versions(&harness)), (false, vec![0, 0]));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_gets_no_reply_is_read_back_and_repeated_only_if_it_was_lost() {
    for (write, takes_effect) in PIN_WRITES.into_iter().cartesian_product([true, false]) {
        let harness = Harness::one_pin();
        let mut is_first = true;
        harness.intercept(move |name, _, _| {
            no_answer(takes_effect).filter(|_| name == write && std::mem::take(&mut is_first))
        });
        let run = harness.try_run().await.unwrap();
        assert_eq!((has_succeeded(&run), versions(&harness)), (true, vec![2]), "{write}, {takes_effect}");
        // The last restore only checks that the pin has not come back.
        let expected = 1 + usize::from(!takes_effect) + usize::from(write == "restore");
        assert_eq!(harness.calls(&[write]).len(), expected, "{write}, {takes_effect}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_waits_for_a_promotion_that_may_still_arrive() {
    let harness = Harness::one_pin();
    harness.intercept(|name, _, _| no_answer(false).filter(|_| name == "promote"));
    let (id, task) = harness.start(Pace::default()).await;
    harness.wait_until(|_| !harness.calls(&["promote"]).is_empty()).await;
    harness.send_command(&id, RunCommand::Stop).await;
    sleep(Duration::from_secs(5)).await;
    assert!(harness.with_nomad(|nomad| {
        let deployment = nomad.cluster().deployments.values().next().unwrap().clone();
        nomad.pause_and_promote(&deployment.key, &deployment.id)
    }));
    assert_eq!(stages(&task.await.unwrap()), [Stage::Healthy]);
    assert_eq!((layout(&harness), harness.pinned()), ("web.web[0] on b, web.web[1] on a".to_owned(), vec![]));
}

#[tokio::test(start_paused = true)]
async fn the_report_says_what_a_move_is_waiting_for() {
    let harness = Harness::one_pin();
    let region = harness.executor.region.clone();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let shared_seen = seen.clone();
    harness.intercept(move |_, _, _| {
        let reports = region.state().runs.values().map(|run| run_report(run)).collect_vec();
        let lines = reports.iter().map(|report| {
            let progress = &report.moves[0];
            format!(
                "{} ({:?}, {})",
                report.summary.answer.headline,
                progress.stage,
                progress.activity.map_or("-", |activity| activity.description())
            )
        });
        shared_seen.lock().unwrap().extend(lines);
        None
    });
    let run = harness.try_run().await.unwrap();
    insta::assert_snapshot!(seen.lock().unwrap().iter().dedup().join("\n"), @r"
    Checking the move of web.web[0] (Checking, -)
    Moving web.web[0] off a (Moving, pinning the job)
    Moving web.web[0] off a (Starting, starting the replacement)
    Moving web.web[0] off a (Starting, stopping the old allocation)
    Moving web.web[0] off a (Starting, restoring the job)
    Checking the result (Healthy, -)
    Done: 1 allocation moved (Healthy, -)
    ");

    let progress = run_report(&run).moves.remove(0);
    assert_eq!((progress.placed_on.as_deref(), progress.placement), (Some("b"), Some(PlacementOutcome::Previewed)));
    assert_eq!((progress.fence, progress.millis_to_healthy), (None, None), "nothing was fenced, and nothing was down");
}

#[tokio::test(start_paused = true)]
async fn the_preflight_asks_for_the_rights_of_the_methods_that_a_plan_uses() {
    let mut lines = Vec::new();
    for (plan, rights) in ["start-first", "mixed"].into_iter().cartesian_product([
        &[][..],
        &["submit-job"],
        &["plan-job", "register-job", "pause-deployment", "promote-deployment"],
        &["register-job"],
        &["node", "alloc-lifecycle"],
        &["node", "alloc-lifecycle", "submit-job"],
    ]) {
        let harness = if plan == "mixed" { mixed() } else { Harness::one_pin() };
        let mut rules = AclRules::default();
        rules.add_namespace("*", rights.iter().map(ToString::to_string));
        rules.add_variables("*", "plimsoll/*", ["list", "read", "write", "destroy"].map(String::from));
        rules.add_node(if rights.contains(&"node") { "write" } else { "read" }.into());
        harness.nomad.state().world.token.rights = TokenRights::Granted(rules);
        let preflight = harness.executor.preflight(harness.plan.clone(), &started_by("a test")).await.unwrap();
        let check = preflight.checks.iter().find(|check| check.topic == PreflightTopic::Rights).unwrap();
        assert_eq!(preflight.ready, check.tone == Status::Good);
        lines.push(format!("{plan} with {rights:?}:\n  {}", check.text));
    }
    insta::assert_snapshot!(lines.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn the_preflight_rehearses_each_job_and_names_the_versions_that_are_lost() {
    let mut cluster = fixtures::cluster(["a", "b", "c"].map(node));
    ["api", "db", "web"]
        .iter()
        .for_each(|job| deploy(&mut cluster, Job { version: 5, ..service(job, 3, 100) }, &["a"; 3]));
    let harness = Harness::with_options(cluster, &starting_first(&[Goal::Stacking]));
    harness.nomad.state().interceptor = Box::new(|name, job, world| {
        if (name, job) == ("rehearse", "api") {
            fail(&mut world.nomad, &"api-2".into());
        }
        denied().filter(|_| (name, job) == ("rehearse", "db"))
    });
    let preflight = harness.executor.preflight(harness.plan.clone(), &started_by("a test")).await.unwrap();
    let rehearsals = preflight.checks.iter().filter(|check| check.topic == PreflightTopic::Rehearsal);
    let lines = rehearsals.map(|check| format!("{:?}: {}", check.tone, check.text)).chain(preflight.touches.clone());
    insta::assert_snapshot!(lines.format("\n").to_string(), @r"
    Warning: Some moves are likely to be skipped: api cannot be moved start-first: a new version would restart allocations of the group api.
    Unknown: Nomad could not plan db, so the run may not be able to move it: Nomad denied permission; check that NOMAD_TOKEN is valid and has that right.
    Good: Nomad's job plan shows that a new version of 1 job would restart nothing.
    The run moves 6 allocations of api, db and web, one job at a time. That takes about 30 s, or up to 30 min if replacements are slow to become healthy.
    For each move, it pins the job: it registers a temporary version that starts the replacement as a canary. The old allocation stops only once that is healthy, and the job is then restored. A deployment by somebody else ends the move.
    api gets 2 new versions, and ends the same as version 5. That pushes versions 0 to 1 out of its history, unless they are tagged.
    db gets 2 new versions, and ends the same as version 5. That pushes versions 0 to 1 out of its history, unless they are tagged.
    web gets 2 new versions, and ends the same as version 5. That pushes versions 0 to 1 out of its history, unless they are tagged.
    ");
    assert_eq!((preflight.fences.len(), versions(&harness)), (0, vec![5; 3]));
}
