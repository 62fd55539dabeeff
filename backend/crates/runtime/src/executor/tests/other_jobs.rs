//! Tests that a run does not harm an unhealthy group, or jobs that it does not move.

use plimsoll_cluster::fixtures::system;
use plimsoll_cluster::model::{AllocStatus, Deployment, DeploymentStatus, JobKind, Periodic};
use plimsoll_shared::time::Timestamp;

use super::*;

fn with_ingress() -> Harness {
    let harness = Harness::stacked();
    harness.with_nomad(|nomad| nomad.edit(|cluster| deploy(cluster, system("ingress", 10), &["a", "b", "c"])));
    harness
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
    let harness = with_ingress();
    harness.with_nomad(|nomad| fail_a_deployment(nomad, "ingress"));
    let refusal = harness.try_run().await.unwrap_err().to_string();
    assert!(refusal.contains("cannot move until ingress is fixed"), "{refusal}");
    assert_eq!(harness.calls(&WRITES), NONE);

    let harness = with_ingress();
    let mut lifts = 0;
    harness.intercept(move |name, _, nomad| {
        lifts += usize::from(name == "lift");
        if name == "read_cluster" && lifts > 0 {
            fail_a_deployment(nomad, "ingress");
        }
        None
    });
    let (outcome, why) = harness.run_to_end().await;
    assert!(outcome == Outcome::Halted && why.contains("until ingress is fixed"), "{why}");
    assert_eq!(harness.stopped(), ["api-0"]);
}

#[tokio::test(start_paused = true)]
async fn losing_a_system_alloc_to_a_lift_ends_the_run_before_the_next_move() {
    let harness = with_ingress();
    // The job is updated while the fence is set, so no earlier check could have seen it.
    harness.before("lift", |nomad| {
        fail_a_deployment(nomad, "ingress");
        edit_job(nomad, "ingress", |job| job.groups[0].tasks[0].memory = 9_000);
    });
    let run = harness.try_run().await.unwrap();
    assert_eq!((outcome(&run), harness.calls(&["stop"]).len()), (Outcome::Halted, 1));
    assert!(
        run_report(&run).harms[0].starts_with("In the evaluations that this run caused, Nomad stopped ingress on a")
    );
}

#[tokio::test(start_paused = true)]
async fn a_gap_is_not_evaluated_if_that_would_spread_a_failed_version() {
    let harness = Harness::one_gap();
    let mut is_lifted = false;
    harness.with_nomad(|nomad| {
        nomad.faults.system_jobs_need_evaluation = true;
        nomad.edit(|cluster| deploy(cluster, system("ingress", 0), &["node-01"]));
    });
    harness.intercept(move |name, _, nomad| {
        if is_lifted && name == "allocs" {
            fail_a_deployment(nomad, "ingress");
        }
        is_lifted |= name == "lift";
        None
    });
    let run = harness.try_run().await.unwrap();
    assert_eq!((outcome(&run), harness.calls(&["evaluate"]), harness.stopped().len()), (Outcome::Halted, vec![], 1));
    assert!(log_lines(&run).any(|line| line.contains("node-12 cannot be evaluated until ingress is fixed")));
}

#[tokio::test(start_paused = true)]
async fn a_group_with_a_task_down_is_not_moved_and_other_groups_are() {
    for call in ["read_cluster", "fence"] {
        let harness = Harness::stacked();
        harness.before(call, |nomad| _ = nomad.tasks_down.insert("api-2".into()));
        let run = harness.try_run().await.unwrap();
        let remark = run.moves[0].result.remark.as_ref().map(describe_reason);
        assert_eq!(remark.as_deref(), Some("api.api[2] has a task that is not running (api)"), "{call}");
        assert!(harness.stopped().iter().all(|id| !id.starts_with("api")) && harness.stopped().len() == 4, "{call}");
        assert_eq!((outcome(&run), has_succeeded(&run), harness.ineligible()), (Outcome::Done, false, vec![]));
        assert!(harness.clock.now() < Timestamp(200_000), "the run waits for the group only once");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_goes_down_is_reported_and_is_a_harm_only_in_a_replacement() {
    for is_the_replacement in [true, false] {
        let harness = Harness::one_gap();
        let mut is_lifted = false;
        harness.intercept(move |name, _, nomad| {
            is_lifted |= name == "lift";
            if is_lifted && name == "read_cluster" {
                let replacement = nomad.cluster().alloc(&"cache-0".into()).unwrap().next.clone().unwrap();
                nomad.tasks_down.insert(if is_the_replacement { replacement } else { "cache-1".into() });
            }
            None
        });
        let run = harness.try_run().await.unwrap();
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
    let harness = Harness::stacked();
    let times = Arc::new(Mutex::new(Vec::new()));
    let periodic = Some(Periodic { crons: vec!["*/6 * * * * * *".into()], time_zone: String::new() });
    harness.with_nomad(|nomad| {
        nomad.edit(|cluster| cluster.put_job(Job { is_parent: true, periodic, ..sysbatch("sweep") }));
    });
    let seen = times.clone();
    let clock = harness.clock;
    harness.intercept(move |name, _, _| {
        if ["fence", "lift"].contains(&name) {
            seen.lock().unwrap().push(clock.now().0);
        }
        None
    });
    assert!(has_succeeded(&harness.try_run().await.unwrap()));
    let times = times.lock().unwrap();
    assert!(times.len() >= 12 && times.iter().all(|at| (1_500..4_000).contains(&(at % 6_000))), "{times:?}");
}

#[tokio::test(start_paused = true)]
async fn a_launch_during_a_fence_is_reported_with_the_nodes_that_it_skipped() {
    let harness = Harness::one_gap();
    harness.before("stop", |nomad| {
        let launched = Job { submitted_at: Some(nomad.next_write_index().at), ..sysbatch("sweep") };
        let eligible = (1..=11).map(|number| format!("node-{number:02}")).collect_vec();
        nomad.edit(|cluster| deploy(cluster, launched, &eligible));
    });
    let run = harness.try_run().await.unwrap();
    let harms = run_report(&run).harms;
    assert_eq!(harms, ["The sysbatch job sweep was launched during a fence, and did not run on node-12."]);
}

#[tokio::test(start_paused = true)]
async fn recovery_lifts_no_fence_that_would_spread_a_version_which_has_failed_since() {
    let harness = with_ingress();
    let (_, task) = harness.start(Pace::default()).await;
    harness.crash_at_next_stop(task).await;
    let fenced = harness.ineligible();
    harness.with_nomad(|nomad| fail_a_deployment(nomad, "ingress"));

    let lift_all = fenced.iter().map(|name| (name.as_str().into(), OldFenceDecision::Lift)).collect();
    for decisions in [OldFenceDecisions::new(), lift_all] {
        let refusal = harness.replica().recover_with_decisions(Duration::from_secs(60), &decisions).await.unwrap_err();
        assert!(refusal.to_string().contains("the fence stays until ingress is fixed"), "{refusal}");
        assert_eq!((harness.calls(&["lift"]), harness.ineligible()), (vec![], fenced.clone()));
    }
    harness.with_nomad(|nomad| edit_job(nomad, "ingress", |job| job.stopped = true));
    harness.recover().await;
    assert!(!fenced.is_empty() && harness.ineligible().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_fails_is_a_failure_although_its_job_has_been_scaled() {
    let harness = Harness::stacked();
    harness.before("lift", |nomad| {
        update(nomad, "api");
        let starting =
            nomad.cluster().allocs().find(|alloc| alloc.desired_run && !alloc.is_healthy()).unwrap().id.clone();
        nomad.edit(|cluster| cluster.edit_alloc(&starting, |alloc| alloc.status = AllocStatus::Failed));
    });
    let (outcome, why) = harness.run_to_end().await;
    assert!(outcome == Outcome::Halted && why.ends_with("has failed"), "{why}");
}
