//! Tests the findings about nodes: headroom, idle nodes and impossible usage readings.

use itertools::Itertools;
use plimsoll_cluster::fixtures::service;
use plimsoll_cluster::model::Deployment;
use plimsoll_cluster::usage::readings::{MeasuredUsage, Probe, Sample};
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::{FindingKind, Severity};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

use super::{OTHER_NODES, findings_of_kind, state_after};
use crate::job_builders::edit_job;
use crate::scenario::Scenario;
use crate::with_presenter;

#[test]
fn among_equal_nodes_headroom_also_checks_the_one_with_the_largest_service() {
    let mut scenario = Scenario::with_nodes(&["a", "b", "c", "d"]);
    scenario.run_job(service("large", 1, 2500), &["a"]);
    scenario.run_job(service("small", 15, 400), &[&["b"; 7][..], &["c"; 4], &["d"; 4]].concat());
    let headroom = findings_of_kind(&scenario.state(), FindingKind::Headroom);
    assert_eq!(headroom.iter().map(|finding| &finding.nodes).collect_vec(), [&["a"]]);
}

#[test]
fn headroom_asks_for_the_size_of_the_version_that_would_be_placed() {
    let mut scenario = Scenario::with_nodes(&["a", "b"]);
    scenario.run_job(service("shop", 1, 256), &["a"]);
    let shop = JobKey::new("default", "shop");
    edit_job(&mut scenario.cluster, shop.clone(), |job| {
        job.version = 1;
        job.groups[0].tasks[0].memory = 9000;
    });
    scenario.cluster.put_deployment(Deployment { key: shop, job_version: Some(1), ..Deployment::default() });
    let remedy = findings_of_kind(&scenario.state(), FindingKind::Headroom).remove(0).remedy;
    assert!(remedy.text.contains(" and 9,000 MB"), "{}", remedy.text);
}

#[test]
fn an_idle_node_is_info_for_an_hour_and_then_a_warning() {
    let idle = state_after(|s| s.drain("d", OTHER_NODES));
    let severity = |minutes: i64| {
        let later = RegionState { now: Timestamp(idle.now.0 + minutes * 60_000), ..idle.clone() };
        findings_of_kind(&later, FindingKind::IdleNode)[0].severity
    };
    assert_eq!([59, 60].map(severity), [Severity::Info, Severity::Warning]);
}

#[test]
fn usage_is_sampled_in_bounded_batches_and_a_suspect_reading_stays_polled() {
    let mut scenario = Scenario::with_nodes(&["a"]);
    let suspect = Probe::Alloc("web-0".into());
    scenario.run_job(service("web", 200, 10), &["a"; 200]);
    let reading = |cpu| Sample::used(MeasuredUsage { cpu: Some(cpu), memory: None }, None);
    let findings_and_probes = |batch: i64, cpu| {
        let now = Timestamp(batch * 30_000);
        let readings = [(suspect.clone(), reading(cpu))].into_iter().collect();
        with_presenter(&RegionState { now, readings, ..scenario.state() }, |presenter| {
            (presenter.findings().findings, presenter.probes())
        })
    };
    let batches = (0..5).map(|batch| findings_and_probes(batch, 3_900)).collect_vec();
    assert!(batches.iter().all(|(findings, probes)| findings.is_empty() && probes.len() <= 49));
    assert_eq!(batches.iter().flat_map(|(_, probes)| probes).unique().count(), 201);
    for (findings, probes) in (0..5).map(|batch| findings_and_probes(batch, 22_368)) {
        let message = "web.web[0] on a reports an impossible value: 22,368 MHz is more than the host's 4,000 MHz.";
        assert_eq!((findings[0].message.as_str(), probes.contains(&suspect)), (message, true));
    }
}
