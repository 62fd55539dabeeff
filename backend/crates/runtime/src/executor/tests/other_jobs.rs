//! Tests that a run does not harm an unhealthy group, or jobs that it does not move.

use plimsoll_cluster::fixtures::system;
use plimsoll_cluster::model::{AllocStatus, Deployment, DeploymentStatus, JobKind, Periodic};
use plimsoll_shared::time::Timestamp;

use super::*;

fn with_ingress() -> Harness {
    let rig = Harness::stacked();
    rig.with_nomad(|nomad| nomad.edit(|cluster| deploy(cluster, system("ingress", 10), &["a", "b", "c"])));
    rig
}

fn fail_a_deployment(nomad: &mut Simulator, job: &str) {
    edit_job(nomad, job, |job| job.version = 1);
    let failed = Deployment {
        key: JobKey::new("default", job),
        create_index: 9,
        status: DeploymentStatus::Failed,
        ..Deployment::default()
    };
    nomad.edit(|cluster| cluster.put_deployment(failed));
}

#[tokio::test(start_paused = true)]
async fn no_fence_is_set_once_a_failed_system_deployment_is_seen() {
    let rig = with_ingress();
    rig.with_nomad(|nomad| fail_a_deployment(nomad, "ingress"));
    let refusal = rig.try_run().await.unwrap_err().to_string();
    assert!(refusal.contains("cannot move until ingress is fixed"), "{refusal}");
    assert_eq!(rig.calls(&WRITES), NONE);

    let rig = with_ingress();
    let mut lifts = 0;
    rig.intercept(move |name, _, nomad| {
        lifts += usize::from(name == "lift");
        (name == "picture" && lifts > 0).then(|| fail_a_deployment(nomad, "ingress")).and(None)
    });
    let (outcome, why) = rig.run_to_end().await;
    assert!(outcome == Outcome::Halted && why.contains("until ingress is fixed"), "{why}");
    assert_eq!(rig.stopped(), ["api-0"]);
}

#[tokio::test(start_paused = true)]
async fn losing_a_system_alloc_to_a_lift_ends_the_run_before_the_next_move() {
    let rig = with_ingress();
    // The job is updated while the fence is set, so no earlier check could have seen it.
    rig.before("lift", |nomad| {
        fail_a_deployment(nomad, "ingress");
        edit_job(nomad, "ingress", |job| job.groups[0].tasks[0].memory = 9_000);
    });
    let run = rig.try_run().await.unwrap();
    assert_eq!((outcome(&run), rig.calls(&["stop"]).len()), (Outcome::Halted, 1));
    assert!(
        run_report(&run).harms[0].starts_with("In the evaluations that this run caused, Nomad stopped ingress on a")
    );
}

#[tokio::test(start_paused = true)]
async fn a_gap_is_not_evaluated_if_that_would_spread_a_failed_version() {
    let rig = Harness::one_gap();
    let mut is_lifted = false;
    rig.with_nomad(|nomad| {
        nomad.faults.system_jobs_need_evaluation = true;
        nomad.edit(|cluster| deploy(cluster, system("ingress", 0), &["node-01"]));
    });
    rig.intercept(move |name, _, nomad| {
        (is_lifted && name == "allocs").then(|| fail_a_deployment(nomad, "ingress"));
        is_lifted |= name == "lift";
        None
    });
    let run = rig.try_run().await.unwrap();
    assert_eq!((outcome(&run), rig.calls(&["evaluate"]), rig.stopped().len()), (Outcome::Halted, vec![], 1));
    assert!(run.log.iter().any(|line| line.text.contains("node-12 cannot be evaluated until ingress is fixed")));
}

#[tokio::test(start_paused = true)]
async fn a_group_with_a_task_down_is_not_moved_and_other_groups_are() {
    for moment in ["picture", "fence"] {
        let rig = Harness::stacked();
        rig.before(moment, |nomad| _ = nomad.tasks_down.insert("api-2".into()));
        let run = rig.try_run().await.unwrap();
        let remark = run.moves[0].result.remark.as_deref();
        assert_eq!(remark, Some("api.api[2] has a task that is not running (api)"), "{moment}");
        assert!(rig.stopped().iter().all(|id| !id.starts_with("api")) && rig.stopped().len() == 4, "{moment}");
        assert_eq!((outcome(&run), has_succeeded(&run), rig.ineligible()), (Outcome::Done, false, vec![]));
        assert!(rig.clock.now() < Timestamp(200_000), "the run waits for the group only once");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_goes_down_is_reported_and_is_a_harm_only_in_a_replacement() {
    for is_the_replacement in [true, false] {
        let rig = Harness::one_gap();
        let mut is_lifted = false;
        rig.intercept(move |name, _, nomad| {
            is_lifted |= name == "lift";
            if is_lifted && name == "picture" {
                let replacement = nomad.cluster().alloc(&"cache-0".into()).unwrap().next.clone().unwrap();
                nomad.tasks_down.insert(if is_the_replacement { replacement } else { "cache-1".into() });
            }
            None
        });
        let run = rig.try_run().await.unwrap();
        assert!(
            summary_text(&run).contains("At the end, shop/cache.cache had 2 of 3 allocations working"),
            "{}",
            summary_text(&run)
        );
        let expected = if is_the_replacement { Status::Warning } else { Status::Neutral };
        assert_eq!(run_summary(&run).answer.tone, expected);
    }
}

fn sysbatch(name: &str) -> Job {
    Job { kind: JobKind::Sysbatch, ..system(name, 10) }
}

#[tokio::test(start_paused = true)]
async fn no_node_is_fenced_when_a_periodic_sysbatch_job_launches() {
    let rig = Harness::stacked();
    let times = Arc::new(Mutex::new(Vec::new()));
    let periodic = Some(Periodic { crons: vec!["*/6 * * * * * *".into()], time_zone: String::new() });
    rig.with_nomad(|nomad| {
        nomad.edit(|cluster| cluster.put_job(Job { is_parent: true, periodic, ..sysbatch("sweep") }))
    });
    let seen = times.clone();
    let clock = rig.clock;
    rig.intercept(move |name, _, _| {
        ["fence", "lift"].contains(&name).then(|| seen.lock().unwrap().push(clock.now().0)).and(None)
    });
    assert!(has_succeeded(&rig.try_run().await.unwrap()));
    let times = times.lock().unwrap();
    assert!(times.len() >= 12 && times.iter().all(|at| (1_500..4_000).contains(&(at % 6_000))), "{times:?}");
}

#[tokio::test(start_paused = true)]
async fn a_launch_during_a_fence_is_reported_with_the_nodes_that_it_skipped() {
    let rig = Harness::one_gap();
    rig.before("stop", |nomad| {
        let launch = Job { submitted_at: Some(nomad.next_write_index().at), ..sysbatch("sweep") };
        let open = (1..=11).map(|number| format!("node-{number:02}")).collect_vec();
        nomad.edit(|cluster| deploy(cluster, launch, &open));
    });
    let run = rig.try_run().await.unwrap();
    let harms = run_report(&run).harms;
    assert_eq!(harms, ["The sysbatch job sweep was launched during a fence, and did not run on node-12."]);
}

#[tokio::test(start_paused = true)]
async fn recovery_lifts_no_fence_that_would_spread_a_version_which_has_failed_since() {
    let rig = with_ingress();
    let (_, driving) = rig.start(Pace::default()).await;
    let crash = driving.abort_handle();
    rig.intercept(move |name, _, _| (name == "stop").then(|| crash.abort()).and(None));
    assert!(driving.await.is_err());
    let fenced = rig.ineligible();
    rig.with_nomad(|nomad| fail_a_deployment(nomad, "ingress"));

    let lift_all = fenced.iter().map(|name| (name.as_str().into(), OldFenceDecision::Lift)).collect();
    for decisions in [OldFenceDecisions::new(), lift_all] {
        let refusal = rig.replica().recover_with_decisions(Duration::from_secs(60), &decisions).await.unwrap_err();
        assert!(refusal.to_string().contains("the fence stays until ingress is fixed"), "{refusal}");
        assert_eq!((rig.calls(&["lift"]), rig.ineligible()), (vec![], fenced.clone()));
    }
    rig.with_nomad(|nomad| edit_job(nomad, "ingress", |job| job.stopped = true));
    rig.recover().await;
    assert!(!fenced.is_empty() && rig.ineligible().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_fails_is_a_failure_although_its_job_has_been_scaled() {
    let rig = Harness::stacked();
    rig.before("lift", |nomad| {
        update(nomad, "api");
        let starting =
            nomad.cluster().allocs().find(|alloc| alloc.desired_run && !alloc.is_healthy()).unwrap().id.clone();
        nomad.edit(|cluster| cluster.edit_alloc(&starting, |alloc| alloc.status = AllocStatus::Failed));
    });
    let (outcome, why) = rig.run_to_end().await;
    assert!(outcome == Outcome::Halted && why.ends_with("has failed"), "{why}");
}
