//! Tests the drain forecast: whether the allocations of drained or lost nodes fit elsewhere.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, eleven_of_twelve, node, service, system};
use plimsoll_cluster::model::*;
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::api::{DrainOutcome, DrainReport};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::DrainQuery;

use crate::job_builders::{edit_job, pinned_to, with_group};
use crate::with_presenter;

fn drain(cluster: &Cluster, nodes: &[&str]) -> DrainReport {
    with_presenter(&region_state(cluster.clone()), |presenter| {
        presenter.drain_report(&DrainQuery::of(nodes.iter().map(|name| name.to_string()).collect()))
    })
    .unwrap()
}

fn report_text(DrainReport { answer, fits, tight, allocations, downtime, warnings, .. }: DrainReport) -> String {
    let rows = allocations.iter().map(|row| {
        format!("{} → {} {}", row.label(), row.to.as_deref().unwrap_or("nowhere"), row.remarks().join(" "))
            .trim()
            .to_owned()
    });
    let lead = format!("{fits:?}, tight {tight}: {}. {}", answer.headline, answer.detail);
    let down = downtime.iter().map(|group| format!("Down: {}", group.label));
    [lead].into_iter().chain(rows).chain(down).chain(warnings).join("\n  ")
}

/// Applies each change to a new cluster with `web` on each of three nodes, and reports on draining node `a`.
fn reports_after(changes: &[fn(&mut Cluster)]) -> String {
    let reports = changes.iter().map(|change| {
        let mut cluster = cluster(["a", "b", "c"].map(node));
        deploy(&mut cluster, service("web", 3, 1300), &["a", "b", "c"]);
        deploy(&mut cluster, system("agent", 100), &["a", "b", "c"]);
        change(&mut cluster);
        report_text(drain(&cluster, &["a"]))
    });
    reports.format("\n").to_string()
}

fn web_key() -> JobKey {
    JobKey::new("default", "web")
}

/// Registers version 1 of `web`, with this much memory, and has its deployment wait for a promotion.
fn start_canary(cluster: &mut Cluster, memory: i64, edit: fn(&mut Deployment)) {
    edit_job(cluster, web_key(), |job| {
        job.version = 1;
        job.groups[0].tasks[0].memory = memory;
    });
    let unpromoted = ["web".to_owned()].into();
    let promoted = [("web".to_owned(), 0)].into();
    let mut deployment =
        Deployment { key: web_key(), job_version: Some(1), unpromoted, promoted, ..Deployment::default() };
    edit(&mut deployment);
    cluster.put_deployment(deployment);
}

fn mark_blocked(cluster: &mut Cluster, key: JobKey) {
    cluster.evaluations.put(PendingEvaluation { id: key.to_string(), key, blocked: true });
}

fn fill_other_nodes(cluster: &mut Cluster, priority: i64) {
    deploy(cluster, Job { priority, ..service("ballast", 2, 2500) }, &["b", "c"]);
}

fn enable_preemption(cluster: &mut Cluster) {
    Arc::make_mut(&mut cluster.region_info).scheduler =
        Some(SchedulerConfiguration { service_jobs_preempt: true, ..SchedulerConfiguration::default() });
}

#[test]
fn the_report_gives_each_destination_or_why_there_is_none() {
    let changes: &[fn(&mut Cluster)] = &[
        |_| {},
        |c| fill_other_nodes(c, 50),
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
        |c| {
            edit_job(c, JobKey::new("default", "web"), |job| {
                job.groups[0].features = [GroupFeature::StickyDisk].into();
            });
        },
        |c| deploy(c, Job { kind: JobKind::Batch, ..service("report", 1, 100) }, &["a"]),
        |c| deploy(c, service("single", 1, 100), &["a"]),
        |c| c.put_node(Node { draining: true, ..node("b") }),
        |c| c.put_node(Node { eligible: false, ..node("b") }),
        |c| c.remove_alloc(&"web-0".into()),
        |c| Arc::make_mut(&mut c.region_info).visibility = Visibility::Partial,
    ];
    insta::assert_snapshot!(reports_after(changes));
}

#[test]
fn a_replacement_is_of_the_version_that_nomad_would_place() {
    insta::assert_snapshot!(reports_after(&[
        |c| {
            fill_other_nodes(c, 50);
            start_canary(c, 10, |_| {});
        },
        |c| start_canary(c, 4000, |_| {}),
        |c| start_canary(c, 4000, |deployment| deployment.promoted.clear()),
        |c| start_canary(c, 4000, |deployment| deployment.unpromoted.clear()),
        |c| {
            start_canary(c, 4000, |_| {});
            mark_blocked(c, web_key());
        },
        |c| start_canary(c, 10, |deployment| deployment.status = DeploymentStatus::Failed),
        |c| start_canary(c, 10, |deployment| {
            deployment.status = DeploymentStatus::Failed;
            deployment.unpromoted = [].into();
        }),
        |c| {
            start_canary(c, 10, |_| {});
            c.deployments.clear();
        },
        |c| start_canary(c, 10, |deployment| *deployment = Deployment { key: web_key(), ..Deployment::default() }),
    ]));
}

/// Starts a rolling update of `web`, which has replaced the allocation on `b`. A drain may stop two at a time.
fn start_rolling_update(cluster: &mut Cluster, edit: fn(&mut Alloc)) {
    edit_job(cluster, web_key(), |job| job.groups[0].migrate_max_parallel = Some(2));
    start_canary(cluster, 1300, |deployment| {
        deployment.unpromoted = [].into();
        deployment.promoted = [("web".to_owned(), 1)].into();
    });
    cluster.edit_alloc(&"web-1".into(), |alloc| alloc.job_version = Some(1));
    cluster.edit_alloc(&"web-1".into(), edit);
}

#[test]
fn a_drain_during_an_update_fits_only_if_the_new_version_has_been_healthy() {
    insta::assert_snapshot!(reports_after(&[
        |c| start_rolling_update(c, |_| {}),
        |c| start_rolling_update(c, |alloc| {
            alloc.status = AllocStatus::Pending;
            alloc.healthy = None;
        }),
        |c| start_rolling_update(c, |alloc| {
            alloc.status = AllocStatus::Failed;
            alloc.healthy = None;
        }),
        |c| start_rolling_update(c, |alloc| alloc.healthy = Some(false)),
        |c| start_rolling_update(c, |alloc| {
            alloc.node = "a".into();
            alloc.healthy = None;
        }),
        // A canary of version 2 follows. Until its promotion, Nomad goes back to version 1.
        |c| {
            start_rolling_update(c, |alloc| alloc.healthy = Some(false));
            edit_job(c, web_key(), |job| job.version = 2);
            let unpromoted = ["web".to_owned()].into();
            c.put_deployment(Deployment { key: web_key(), job_version: Some(2), unpromoted, ..Deployment::default() });
        },
    ]));
}

#[test]
fn a_service_goes_down_if_the_drain_lets_a_stalled_update_stop_its_last_old_allocation() {
    for (nodes, goes_down) in [(&["a", "b"][..], true), (&["a", "b", "c"], false)] {
        let mut cluster = cluster(["a", "b", "c"].map(node));
        deploy(&mut cluster, service("web", nodes.len(), 1300), nodes);
        start_rolling_update(&mut cluster, |alloc| {
            alloc.status = AllocStatus::Pending;
            alloc.healthy = None;
        });
        assert_eq!(drain(&cluster, &["b"]).downtime.len(), usize::from(goes_down), "{nodes:?}");
    }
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

    edit_job(&mut cluster, web_key(), |job| job.version = 0);
    assert_eq!(earlier(&cluster), ["api", "wiki"]);
}

#[test]
fn a_drain_that_would_hang_or_preempt_is_reported() {
    insta::assert_snapshot!(reports_after(&[
        |c| c.edit_alloc(&"web-1".into(), |alloc| alloc.status = AllocStatus::Failed),
        |c| c.edit_alloc(&"web-1".into(), |alloc| alloc.healthy = None),
        |c| {
            c.edit_alloc(&"web-1".into(), |alloc| alloc.status = AllocStatus::Failed);
            edit_job(c, web_key(), |job| job.groups[0].migrate_max_parallel = Some(2));
        },
        |c| edit_job(c, web_key(), |job| job.groups[0].migrate_max_parallel = Some(0)),
        |c| {
            deploy(c, Job { kind: JobKind::Batch, ..service("report", 1, 100) }, &["a"]);
            Arc::make_mut(&mut c.region_info).servers = ["1.9.7".into()].into();
        },
        |c| deploy(c, Job { kind: JobKind::Sysbatch, ..service("backup", 1, 100) }, &["a"]),
        |c| deploy(c, service("pair", 2, 100), &["a"; 2]),
        |c| deploy(c, with_group(service("pair", 2, 100), |group| group.migrate_max_parallel = Some(2)), &["a"; 2]),
        |c| {
            fill_other_nodes(c, 40);
            enable_preemption(c);
        },
        |c| {
            fill_other_nodes(c, 41);
            enable_preemption(c);
        },
    ]));
}

/// Nomad leaves the job's own allocations out when it works out how much to preempt, so the placement fails.
#[test]
fn a_job_preempts_too_little_on_a_node_that_has_its_own_allocations() {
    let mut cluster = cluster(["a", "b"].map(node));
    enable_preemption(&mut cluster);
    deploy(&mut cluster, service("web", 2, 1500), &["a", "b"]);
    deploy(&mut cluster, Job { priority: 20, ..service("minor", 3, 800) }, &["b"; 3]);
    let rows = drain(&cluster, &["a"]).allocations;
    assert_eq!(
        rows.iter().map(|row| (row.label(), row.outcome)).collect_vec(),
        [("web.web[0]".into(), DrainOutcome::NoNode)]
    );
}

#[test]
fn the_reason_names_the_closest_nodes_and_only_jobs_that_compete_for_them() {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    (0..9).for_each(|number| {
        cluster.put_node(Node { pool: format!("pool-{}", number % 3), ..node(&format!("other-{number}")) });
    });
    cluster.put_node(Node {
        host_volumes: [("data".into(), HostVolume { id: None, read_only: false })].into(),
        ..node("a")
    });
    let volume = VolumeRequest { kind: VolumeKind::Host, source: "data".into(), ..VolumeRequest::default() };
    deploy(&mut cluster, with_group(service("db", 1, 100), |group| group.volumes.push(volume)), &["a"]);
    deploy(&mut cluster, service("web", 3, 1300), &["a", "b", "c"]);
    for (name, pool) in [("near", "default"), ("far", "pool-0")] {
        cluster.put_job(Job { pool: pool.into(), ..service(name, 9, 4000) });
        mark_blocked(&mut cluster, JobKey::new("default", name));
    }
    insta::assert_snapshot!(report_text(drain(&cluster, &["a"])));
}

#[test]
fn every_service_that_goes_down_is_named() {
    let mut cluster = cluster(["a", "b"].map(node));
    (0..12).for_each(|number| deploy(&mut cluster, service(&format!("only-{number}"), 1, 100), &["a"]));
    let report = drain(&cluster, &["a"]);
    assert_eq!((report.fits, report.downtime.len()), (Some(true), 12));
}

#[test]
fn a_drain_that_depends_on_nomads_choices_is_not_reported_as_fitting() {
    let result = |free: [i64; 2], sizes: &[i64]| {
        let with_memory = |name, memory| Node { total: Resources { memory, ..node("").total }, ..node(name) };
        let mut cluster = cluster([with_memory("old", 16_384), with_memory("a", free[0]), with_memory("b", free[1])]);
        for (index, size) in sizes.iter().enumerate() {
            deploy(&mut cluster, service(&format!("job-{index}"), 1, *size), &["old"]);
        }
        let report = drain(&cluster, &["old"]);
        (report.fits, report.tight)
    };
    assert_eq!(result([4096, 4096], &[3000, 1000, 1000]), (Some(true), false));
    assert_eq!(result([3000, 2000], &[3000, 1000]), (None, true), "binpack most likely puts the small one on b");
    assert_eq!(result([4096, 4096], &[2048, 2048, 1365, 1365, 1365]), (Some(false), false), "only one packing works");
}

#[test]
fn nodes_are_named_one_by_one_or_in_a_list() {
    let cluster = eleven_of_twelve();
    assert_eq!(drain(&cluster, &["node-12, node-01", "node-01"]).nodes, ["node-01", "node-12"]);
    let refusal = with_presenter(&region_state(cluster), |presenter| {
        presenter.drain_report(&DrainQuery::of(vec!["node-01,node-13".into()]))
    })
    .unwrap_err();
    assert_eq!(refusal.headline, "There is no node named node-13");
}

/// `solo` has one old allocation and one canary.
fn with_canary(old_on: &str, canary_on: &str) -> Cluster {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    let key = JobKey::new("default", "solo");
    deploy(&mut cluster, service("solo", 1, 100), &[old_on, canary_on]);
    edit_job(&mut cluster, key.clone(), |job| job.version = 1);
    cluster.edit_alloc(&"solo-1".into(), |alloc| {
        alloc.canary = true;
        alloc.job_version = Some(1);
    });
    let unpromoted = ["solo".to_owned()].into();
    let promoted = [("solo".to_owned(), 0)].into();
    cluster.put_deployment(Deployment { key, job_version: Some(1), unpromoted, promoted, ..Deployment::default() });
    cluster
}

#[test]
fn a_canary_is_lost_only_if_it_leaves_with_all_the_old_allocations() {
    let reports =
        [("a", "a"), ("a", "b"), ("b", "a")].map(|(old, canary)| report_text(drain(&with_canary(old, canary), &["a"])));
    insta::assert_snapshot!(reports.join("\n"));
}

#[test]
fn the_report_says_whether_a_service_stays_down_or_comes_back() {
    let mut cluster = cluster(["a", "b"].map(node));
    deploy(&mut cluster, pinned_to(service("db", 1, 100), "a"), &["a"]);
    deploy(&mut cluster, service("wiki", 1, 100), &["a"]);
    let down = drain(&cluster, &["a"]).downtime.into_iter().map(|group| (group.label, group.stays_down));
    assert_eq!(down.collect_vec(), [("db".into(), true), ("wiki".into(), false)]);
}

#[test]
fn a_preempted_system_allocation_comes_back_if_its_node_has_capacity_left() {
    let mut cluster = cluster(["a", "b"].map(node));
    enable_preemption(&mut cluster);
    deploy(&mut cluster, service("web", 1, 1000), &["a"]);
    deploy(&mut cluster, Job { priority: 10, ..system("agent", 100) }, &["a", "b"]);
    deploy(&mut cluster, Job { priority: 20, ..service("minor", 1, 3900) }, &["b"]);
    let rows = drain(&cluster, &["a"]).allocations;
    let losses = rows.iter().filter(|row| row.outcome.is_loss()).map(|row| row.label());
    assert_eq!(losses.collect_vec(), ["minor.minor[0]"]);
}

#[test]
fn an_allocation_with_a_volume_can_be_preempted() {
    let host_volumes = [("data".into(), HostVolume { id: None, read_only: false })].into();
    let mut cluster = cluster([node("a"), Node { host_volumes, ..node("b") }]);
    enable_preemption(&mut cluster);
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
fn an_allocation_of_an_unknown_job_is_still_reported() {
    let mut cluster = cluster(["a", "b"].map(node));
    deploy(&mut cluster, service("web", 1, 100), &["a"]);
    cluster.jobs.remove(&web_key());
    let report = drain(&cluster, &["a"]);
    assert_eq!((report.fits, report.allocations[0].outcome), (None, DrainOutcome::Unknown));
}
