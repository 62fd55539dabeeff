//! Tests the drain forecast: whether the allocations of drained or lost nodes fit elsewhere.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, eleven_of_twelve, node, service, system};
use plimsoll_cluster::model::Constraint;
use plimsoll_cluster::model::*;
use plimsoll_present::fixtures::situation;
use plimsoll_shared::api::{DrainOutcome, DrainReport};
use plimsoll_shared::ids::JobKey;

use crate::findings::{pinned, with_group};
use crate::plan::edit_job;
use crate::present;

fn drain(cluster: &Cluster, nodes: &[&str]) -> DrainReport {
    present(&situation(cluster.clone()), |it| it.drain(&nodes.iter().map(|name| name.to_string()).collect_vec()))
        .unwrap()
}

fn told(DrainReport { answer, fits, tight, allocations, downtime, warnings, .. }: DrainReport) -> String {
    let places = allocations.iter().map(|row| {
        format!("{} → {} {}", row.label(), row.to.as_deref().unwrap_or("nowhere"), row.remarks().join(" "))
            .trim()
            .to_owned()
    });
    let lead = format!("{fits:?}, tight {tight}: {}. {}", answer.headline, answer.detail);
    let down = downtime.iter().map(|group| format!("Down: {}", group.label));
    [lead].into_iter().chain(places).chain(down).chain(warnings).join("\n  ")
}

/// Applies each change to a new cluster with `web` on each of three nodes, and reports on draining node `a`.
fn answers(meddlings: &[fn(&mut Cluster)]) -> String {
    let answers = meddlings.iter().map(|meddle| {
        let mut cluster = cluster(["a", "b", "c"].map(node));
        deploy(&mut cluster, service("web", 3, 1300), &["a", "b", "c"]);
        deploy(&mut cluster, system("agent", 100), &["a", "b", "c"]);
        meddle(&mut cluster);
        told(drain(&cluster, &["a"]))
    });
    answers.format("\n").to_string()
}

fn web() -> JobKey {
    JobKey::new("default", "web")
}

/// Registers version 1 of `web`, with this much memory, and has its deployment wait for a promotion.
fn canary(cluster: &mut Cluster, memory: i64, edit: fn(&mut Deployment)) {
    edit_job(cluster, web(), |job| (job.version, job.groups[0].tasks[0].memory) = (1, memory));
    let (unpromoted, promoted) = (["web".to_owned()].into(), [("web".to_owned(), 0)].into());
    let mut deployment = Deployment { key: web(), job_version: Some(1), unpromoted, promoted, ..Deployment::default() };
    edit(&mut deployment);
    cluster.put_deployment(deployment);
}

fn block(cluster: &mut Cluster, key: JobKey) {
    cluster.evaluations.insert(key.to_string(), Evaluation { id: key.to_string(), key, blocked: true });
}

fn ballast(cluster: &mut Cluster, priority: i64) {
    deploy(cluster, Job { priority, ..service("ballast", 2, 2500) }, &["b", "c"]);
}

fn preempt(cluster: &mut Cluster) {
    Arc::make_mut(&mut cluster.facts).scheduler =
        Some(Scheduler { service_jobs_preempt: true, ..Scheduler::default() });
}

#[test]
fn each_answer_says_where_or_why_not() {
    let meddlings: &[fn(&mut Cluster)] = &[
        |_| {},
        |c| ballast(c, 50),
        |c| {
            edit_job(c, JobKey::new("default", "web"), |job| {
                job.constraints.push(Constraint::new("", "distinct_hosts", ""));
            });
        },
        |c| {
            edit_job(c, JobKey::new("default", "web"), |job| {
                job.constraints.push(Constraint::new("a", "sounds_like", "b"));
            });
        },
        |c| edit_job(c, JobKey::new("default", "web"), |job| job.groups[0].traits = [Trait::StickyDisk].into()),
        |c| deploy(c, Job { kind: JobKind::Batch, ..service("report", 1, 100) }, &["a"]),
        |c| deploy(c, service("lone", 1, 100), &["a"]),
        |c| c.put_node(Node { draining: true, ..node("b") }),
        |c| c.put_node(Node { eligible: false, ..node("b") }),
        |c| c.remove_alloc(&"web-0".into()),
        |c| Arc::make_mut(&mut c.facts).sight = Sight::Partial,
    ];
    insta::assert_snapshot!(answers(meddlings));
}

#[test]
fn a_replacement_is_of_the_version_that_nomad_would_place() {
    insta::assert_snapshot!(answers(&[
        |c| {
            ballast(c, 50);
            canary(c, 10, |_| {});
        },
        |c| canary(c, 4000, |_| {}),
        |c| canary(c, 4000, |deployment| deployment.promoted.clear()),
        |c| canary(c, 4000, |deployment| deployment.unpromoted.clear()),
        |c| {
            canary(c, 4000, |_| {});
            block(c, web());
        },
        |c| canary(c, 10, |deployment| deployment.status = DeploymentStatus::Failed),
        |c| canary(c, 10, |it| (it.status, it.unpromoted) = (DeploymentStatus::Failed, [].into())),
        |c| {
            canary(c, 10, |_| {});
            c.deployments.clear();
        },
        |c| canary(c, 10, |deployment| *deployment = Deployment { key: web(), ..Deployment::default() }),
    ]));
}

/// Starts a rolling update of `web`, which has replaced the allocation on `b`. A drain may stop two at a time.
fn rolling(cluster: &mut Cluster, edit: fn(&mut Alloc)) {
    edit_job(cluster, web(), |job| job.groups[0].migrate_max_parallel = Some(2));
    canary(cluster, 1300, |it| (it.unpromoted, it.promoted) = ([].into(), [("web".to_owned(), 1)].into()));
    cluster.edit_alloc(&"web-1".into(), |alloc| alloc.job_version = Some(1));
    cluster.edit_alloc(&"web-1".into(), edit);
}

#[test]
fn work_fits_during_an_update_only_if_the_version_that_would_replace_it_has_been_healthy() {
    insta::assert_snapshot!(answers(&[
        |c| rolling(c, |_| {}),
        |c| rolling(c, |alloc| (alloc.status, alloc.healthy) = (AllocStatus::Pending, None)),
        |c| rolling(c, |alloc| (alloc.status, alloc.healthy) = (AllocStatus::Failed, None)),
        |c| rolling(c, |alloc| alloc.healthy = Some(false)),
        |c| rolling(c, |alloc| (alloc.node, alloc.healthy) = ("a".into(), None)),
        // A canary of version 2 follows. Until its promotion, Nomad goes back to version 1.
        |c| {
            rolling(c, |alloc| alloc.healthy = Some(false));
            edit_job(c, web(), |job| job.version = 2);
            let unpromoted = ["web".to_owned()].into();
            c.put_deployment(Deployment { key: web(), job_version: Some(2), unpromoted, ..Deployment::default() });
        },
    ]));
}

#[test]
fn a_version_that_is_current_again_is_no_longer_kept_as_an_earlier_one() {
    let mut cluster = cluster(["a", "b"].map(node));
    for job in ["api", "web", "wiki"] {
        deploy(&mut cluster, service(job, 1, 100), &["a"]);
        edit_job(&mut cluster, JobKey::new("default", job), |job| job.version = 1);
    }
    let earlier = |cluster: &Cluster| cluster.earlier_jobs_in_use().map(|job| job.key.job.to_string()).collect_vec();
    assert_eq!(earlier(&cluster), ["api", "web", "wiki"]);

    edit_job(&mut cluster, web(), |job| job.version = 0);
    assert_eq!(earlier(&cluster), ["api", "wiki"]);
}

#[test]
fn a_drain_that_would_hang_or_evict_says_so() {
    insta::assert_snapshot!(answers(&[
        |c| c.edit_alloc(&"web-1".into(), |alloc| alloc.status = AllocStatus::Failed),
        |c| c.edit_alloc(&"web-1".into(), |alloc| alloc.healthy = None),
        |c| {
            c.edit_alloc(&"web-1".into(), |alloc| alloc.status = AllocStatus::Failed);
            edit_job(c, web(), |job| job.groups[0].migrate_max_parallel = Some(2));
        },
        |c| edit_job(c, web(), |job| job.groups[0].migrate_max_parallel = Some(0)),
        |c| {
            deploy(c, Job { kind: JobKind::Batch, ..service("report", 1, 100) }, &["a"]);
            Arc::make_mut(&mut c.facts).servers = ["1.9.7".into()].into();
        },
        |c| deploy(c, Job { kind: JobKind::Sysbatch, ..service("backup", 1, 100) }, &["a"]),
        |c| deploy(c, service("pair", 2, 100), &["a"; 2]),
        |c| deploy(c, with_group(service("pair", 2, 100), |group| group.migrate_max_parallel = Some(2)), &["a"; 2]),
        |c| {
            ballast(c, 40);
            preempt(c);
        },
        |c| {
            ballast(c, 41);
            preempt(c);
        },
    ]));
}

#[test]
fn beside_its_own_allocations_a_job_evicts_too_little_and_gets_no_node() {
    let mut cluster = cluster(["a", "b"].map(node));
    preempt(&mut cluster);
    deploy(&mut cluster, service("web", 2, 1500), &["a", "b"]);
    deploy(&mut cluster, Job { priority: 20, ..service("minor", 3, 800) }, &["b"; 3]);
    let rows = drain(&cluster, &["a"]).allocations;
    assert_eq!(
        rows.iter().map(|row| (row.label(), row.outcome)).collect_vec(),
        [("web.web[0]".into(), DrainOutcome::NoNode)]
    );
}

#[test]
fn the_reason_leads_with_the_closest_nodes_and_only_rivals_for_them_are_named() {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    (0..9).for_each(|it| cluster.put_node(Node { pool: format!("pool-{}", it % 3), ..node(&format!("other-{it}")) }));
    cluster.put_node(Node {
        host_volumes: [("data".into(), HostVolume { id: None, read_only: false })].into(),
        ..node("a")
    });
    let volume = VolumeRequest { kind: VolumeKind::Host, source: "data".into(), ..VolumeRequest::default() };
    deploy(&mut cluster, with_group(service("db", 1, 100), |group| group.volumes.push(volume)), &["a"]);
    deploy(&mut cluster, service("web", 3, 1300), &["a", "b", "c"]);
    for (name, pool) in [("near", "default"), ("far", "pool-0")] {
        cluster.put_job(Job { pool: pool.into(), ..service(name, 9, 4000) });
        block(&mut cluster, JobKey::new("default", name));
    }
    insta::assert_snapshot!(told(drain(&cluster, &["a"])));
}

#[test]
fn every_service_that_goes_down_is_named() {
    let mut cluster = cluster(["a", "b"].map(node));
    (0..12).for_each(|it| deploy(&mut cluster, service(&format!("only-{it}"), 1, 100), &["a"]));
    let report = drain(&cluster, &["a"]);
    assert_eq!((report.fits, report.downtime.len()), (Some(true), 12));
}

#[test]
fn a_fit_that_depends_on_nomads_choices_is_never_called_one() {
    let verdict = |free: [i64; 2], sizes: &[i64]| {
        let with_memory = |name, memory| Node { total: Resources { memory, ..node("").total }, ..node(name) };
        let mut cluster = cluster([with_memory("old", 16_384), with_memory("a", free[0]), with_memory("b", free[1])]);
        for (place, size) in sizes.iter().enumerate() {
            deploy(&mut cluster, service(&format!("job-{place}"), 1, *size), &["old"]);
        }
        let report = drain(&cluster, &["old"]);
        (report.fits, report.tight)
    };
    assert_eq!(verdict([4096, 4096], &[3000, 1000, 1000]), (Some(true), false));
    assert_eq!(verdict([3000, 2000], &[3000, 1000]), (None, true), "binpack most likely puts the small one on b");
    assert_eq!(verdict([4096, 4096], &[2048, 2048, 1365, 1365, 1365]), (Some(false), false), "only one packing works");
}

#[test]
fn nodes_are_named_one_by_one_or_in_a_list() {
    let cluster = eleven_of_twelve();
    assert_eq!(drain(&cluster, &["node-12, node-01", "node-01"]).nodes, ["node-01", "node-12"]);
    let refusal = present(&situation(cluster), |it| it.drain(&["node-01,node-13".into()])).unwrap_err();
    assert_eq!(refusal.headline, "There is no node named node-13");
}

/// `solo` has one old allocation and one canary.
fn with_canary(old_on: &str, canary_on: &str) -> Cluster {
    let (mut cluster, key) = (cluster(["a", "b", "c"].map(node)), JobKey::new("default", "solo"));
    deploy(&mut cluster, service("solo", 1, 100), &[old_on, canary_on]);
    edit_job(&mut cluster, key.clone(), |job| job.version = 1);
    cluster.edit_alloc(&"solo-1".into(), |alloc| (alloc.canary, alloc.job_version) = (true, Some(1)));
    let (unpromoted, promoted) = (["solo".to_owned()].into(), [("solo".to_owned(), 0)].into());
    cluster.put_deployment(Deployment { key, job_version: Some(1), unpromoted, promoted, ..Deployment::default() });
    cluster
}

#[test]
fn a_canary_is_lost_only_if_it_leaves_with_all_the_old_allocations() {
    let answers =
        [("a", "a"), ("a", "b"), ("b", "a")].map(|(old, canary)| told(drain(&with_canary(old, canary), &["a"])));
    insta::assert_snapshot!(answers.join("\n"));
}

#[test]
fn a_service_that_stays_down_is_told_from_one_that_comes_back() {
    let mut cluster = cluster(["a", "b"].map(node));
    deploy(&mut cluster, pinned(service("db", 1, 100), "a"), &["a"]);
    deploy(&mut cluster, service("wiki", 1, 100), &["a"]);
    let down = drain(&cluster, &["a"]).downtime.into_iter().map(|group| (group.label, group.stays_down));
    assert_eq!(down.collect_vec(), [("db".into(), true), ("wiki".into(), false)]);
}

#[test]
fn an_evicted_system_allocation_comes_back_if_its_node_has_capacity_left() {
    let mut cluster = cluster(["a", "b"].map(node));
    preempt(&mut cluster);
    deploy(&mut cluster, service("web", 1, 1000), &["a"]);
    deploy(&mut cluster, Job { priority: 10, ..system("agent", 100) }, &["a", "b"]);
    deploy(&mut cluster, Job { priority: 20, ..service("minor", 1, 3900) }, &["b"]);
    let rows = drain(&cluster, &["a"]).allocations;
    let losses = rows.iter().filter(|row| row.outcome.is_loss()).map(|row| row.label());
    assert_eq!(losses.collect_vec(), ["minor.minor[0]"]);
}

#[test]
fn a_victim_with_a_volume_makes_way() {
    let host_volumes = [("data".into(), HostVolume { id: None, read_only: false })].into();
    let mut cluster = cluster([node("a"), Node { host_volumes, ..node("b") }]);
    preempt(&mut cluster);
    let volume = VolumeRequest { kind: VolumeKind::Host, source: "data".into(), ..VolumeRequest::default() };
    let db = with_group(service("db", 1, 3000), |group| group.volumes.push(volume));
    deploy(&mut cluster, Job { priority: 20, ..db }, &["b"]);
    deploy(&mut cluster, service("web", 1, 3000), &["a"]);
    let rows = drain(&cluster, &["a"]).allocations.into_iter().map(|row| (row.label(), row.outcome));
    assert_eq!(
        rows.collect_vec(),
        [("db.db[0]".into(), DrainOutcome::NoNode), ("web.web[0]".into(), DrainOutcome::Moves)]
    );
}

#[test]
fn an_allocation_whose_job_is_not_known_is_not_passed_over() {
    let mut cluster = cluster(["a", "b"].map(node));
    deploy(&mut cluster, service("web", 1, 100), &["a"]);
    cluster.jobs.remove(&web());
    let report = drain(&cluster, &["a"]);
    assert_eq!((report.fits, report.allocations[0].outcome), (None, DrainOutcome::Unknown));
}
