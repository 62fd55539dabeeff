//! Tests the goal `unblock`, which frees capacity for a service that Nomad cannot place.

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::*;
use plimsoll_engine::plan::{Approved, MoveLimits};
use plimsoll_shared::ids::JobKey;

use crate::goals::{preview, preview_text};
use crate::job_builders::{edit_job, pinned_to, with_group};

fn add_blocked_job(cluster: &mut Cluster, job: Job) {
    let id = job.key.to_string();
    cluster.evaluations.put(PendingEvaluation { id, key: job.key.clone(), blocked: true });
    cluster.put_job(job);
}

/// Each of three nodes has 2,096 MB free, and `report` needs 3,000.
fn fragmented_cluster() -> Cluster {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    deploy(&mut cluster, service("web", 6, 1000), &["a", "a", "b", "b", "c", "c"]);
    add_blocked_job(&mut cluster, service("report", 1, 3000));
    cluster
}

fn report_key() -> JobKey {
    JobKey::new("default", "report")
}

#[test]
fn the_preview_says_what_would_unblock_the_service() {
    let changes: &[fn(&mut Cluster)] = &[
        |_| {},
        |c| edit_job(c, report_key(), |job| job.groups[0].count = 3),
        |c| edit_job(c, report_key(), |job| job.groups[0].tasks[0].memory = 4000),
        |c| edit_job(c, report_key(), |job| job.groups[0].tasks[0].memory = 5000),
        |c| {
            edit_job(c, JobKey::new("default", "web"), |job| {
                job.groups[0].features = [GroupFeature::HostPath].into();
            });
        },
        |c| {
            edit_job(c, JobKey::new("default", "web"), |job| {
                job.groups[0].features = [GroupFeature::StickyDisk].into();
            });
        },
        |c| {
            c.put_deployment(Deployment {
                key: report_key(),
                status: DeploymentStatus::Failed,
                ..Deployment::default()
            });
        },
        |c| edit_job(c, report_key(), |job| job.kind = JobKind::Batch),
    ];
    let answers = changes.iter().map(|change| {
        let mut cluster = fragmented_cluster();
        change(&mut cluster);
        preview_text(&cluster, &["job=report"])
    });
    insta::assert_snapshot!(answers.collect::<Vec<_>>().join("\n"));
}

#[test]
fn an_allocation_that_holds_the_static_port_is_moved() {
    let on_port = |job| {
        let port =
            Port { label: "http".into(), number: Some(80), host_network: "default".into(), ignore_collision: false };
        with_group(job, |group| group.network.ports.push(port))
    };
    let mut cluster = cluster(["a", "b", "c"].map(node));
    deploy(&mut cluster, on_port(service("proxy", 2, 100)), &["a", "b"]);
    add_blocked_job(&mut cluster, pinned_to(on_port(service("site", 1, 100)), "a"));
    let plan = preview(&cluster, "allow=proxy-0").plan.unwrap();
    assert_eq!((plan.moves[0].to.as_str(), plan.before.blocked, plan.after.blocked), ("c", Some(1), Some(0)));
}

#[test]
fn a_run_makes_the_move_only_while_the_service_is_blocked() {
    let mut cluster = fragmented_cluster();
    let plan = preview(&cluster, "goal=unblock").plan.unwrap();
    let check =
        |cluster: &Cluster| Approved::check(plan.clone(), &Analysis::new(cluster.clone()), &MoveLimits::default());
    assert!(check(&cluster).unwrap().moves().all(|(_, result)| result.unwrap().is_ok()));
    cluster.put_node(node("d"));
    assert!(check(&cluster).unwrap_err().to_string().contains("would no longer help"));
}

#[test]
fn nothing_moves_for_capacity_that_a_job_of_higher_priority_would_take() {
    for (priority, moves) in [(50, 1), (51, 0)] {
        let mut cluster = cluster(["a", "b"].map(node));
        deploy(&mut cluster, service("web", 2, 1500), &["a", "b"]);
        add_blocked_job(&mut cluster, service("report", 1, 3000));
        add_blocked_job(&mut cluster, Job { kind: JobKind::Batch, priority, ..service("render", 1, 3000) });
        assert_eq!(preview(&cluster, "goal=unblock").plan.unwrap().moves.len(), moves, "{priority}");
    }
}
