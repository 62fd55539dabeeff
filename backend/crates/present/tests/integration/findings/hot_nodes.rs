//! Tests the finding about hosts that stay saturated.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service, system};
use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::usage::readings::{MeasuredUsage, Probe, Sample};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::Presenter;
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::api::FindingKind;
use plimsoll_shared::time::Timestamp;

use super::{findings_of_kind, render_finding};
use crate::namespace_isolation::viewer_of;
use crate::with_presenter;

fn cpu(amount: i64) -> Sample {
    Sample::used(MeasuredUsage { cpu: Some(amount), memory: Some(100) }, None)
}

/// A host of 4,000 MHz with one of these readings every 20 s. Its largest consumer is a system job.
fn state_with_history(host: &[i64]) -> RegionState {
    let mut cluster = cluster(["hot", "spare"].map(node));
    deploy(&mut cluster, system("agent", 100), &["hot", "spare"]);
    deploy(&mut cluster, service("shop/busy", 2, 100), &["hot", "spare"]);
    deploy(&mut cluster, service("idle", 2, 100), &["hot", "spare"]);
    let samples = (0..).zip(host);
    let host = samples
        .fold(None, |previous, (n, used)| Some(cpu(*used).with_history(previous.as_ref(), Timestamp(n * 20_000))));
    let allocs =
        [("agent-0", 2_000), ("busy-0", 1_700), ("idle-0", 10)].map(|(id, used)| (Probe::Alloc(id.into()), cpu(used)));
    let readings = allocs.into_iter().chain([(Probe::Host("hot".into()), host.unwrap())]).collect();
    RegionState { readings, ..region_state(cluster) }
}

#[test]
fn a_host_is_hot_only_if_every_reading_of_the_last_minute_was_saturated() {
    let is_hot = |host: &[i64]| !findings_of_kind(&state_with_history(host), FindingKind::HotNode).is_empty();
    assert!(is_hot(&[100, 3_600, 3_900, 3_700, 3_800]));
    assert!(!is_hot(&[3_900; 3]), "too short");
    assert!(!is_hot(&[3_900, 3_900, 3_000, 3_900, 3_900]), "a dip");
    assert!(!is_hot(&[3_900, 3_900, 3_900, 3_900, 3_000]), "over");
    assert!(!is_hot(&[22_368; 5]), "impossible");
}

#[test]
fn the_finding_names_the_top_consumers_and_offers_to_move_one_that_can() {
    let state = state_with_history(&[3_900; 4]);
    insta::assert_snapshot!(render_finding(&findings_of_kind(&state, FindingKind::HotNode)[0]));

    let limited = viewer_of(&["default"]);
    let report = Presenter::new(&state, &limited, &PlanOptions::default()).unwrap().findings();
    let shown =
        serde_json::to_string(&report.findings.iter().find(|finding| finding.kind == FindingKind::HotNode).unwrap());
    assert!(!shown.unwrap().contains("busy"));
}

#[test]
fn all_hosts_are_polled_in_turn_and_a_saturated_one_stays_polled() {
    let mut state = state_with_history(&[3_900]);
    let add_nodes = |cluster: &mut Cluster| (0..300).for_each(|n| cluster.put_node(node(&format!("n{n}"))));
    state.analysis = state.analysis.map(|analysis| analysis.edit(add_nodes));
    let probes_at = |seconds: i64| {
        with_presenter(&RegionState { now: Timestamp(seconds * 1_000), ..state.clone() }, |presenter| {
            presenter.sample_usage();
            presenter.probes()
        })
    };
    let batches = [0, 10, 20, 30, 40].map(probes_at);
    let watched = [Probe::Host("hot".into()), Probe::Alloc("busy-0".into())];
    assert!(batches.iter().all(|probes| probes.len() <= 120 && watched.iter().all(|probe| probes.contains(probe))));
    assert_eq!(batches.iter().flatten().filter(|probe| matches!(probe, Probe::Host(_))).unique().count(), 302);
}
