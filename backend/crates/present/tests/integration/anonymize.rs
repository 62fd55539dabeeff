//! Tests that an anonymized snapshot hides names, and gives the same placement results and plans.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::PlacementRequest;
use plimsoll_cluster::fixtures::{ClusterSpec, cluster, deploy, node, seeded, service, system};
use plimsoll_cluster::model::*;
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures;
use plimsoll_shared::domain::ReasonKind;
use plimsoll_shared::time::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;

use crate::viewer;

/// Writes an anonymized snapshot and reads it back. Returns the cluster and the snapshot's JSON.
fn anonymized(cluster: &Cluster) -> (Cluster, String) {
    let text = serde_json::to_string(&Snapshot::of(cluster, &viewer().redaction, Timestamp(0)).anonymized()).unwrap();
    (serde_json::from_str::<Snapshot>(&text).unwrap().into_cluster(), text)
}

/// Returns the result of the placement check for each group on each node, in key order.
fn fit_results(cluster: &Cluster) -> Vec<Vec<(ReasonKind, Option<i64>)>> {
    let analysis = Analysis::new(cluster.clone());
    let requests =
        cluster.jobs.values().flat_map(|job| job.groups.iter().map(|group| PlacementRequest::new(cluster, job, group)));
    let on_each = |request: PlacementRequest| {
        let reasons = cluster.nodes.values().map(|node| request.fit(node, analysis.load(&node.id)));
        reasons.map(|all| all.iter().map(|reason| (reason.kind(), reason.shortfall())).collect()).collect_vec()
    };
    requests.flat_map(on_each).collect()
}

fn any_value() -> impl Strategy<Value = &'static str> {
    select(vec![
        "",
        "acme-a",
        "acme-b",
        "acme-a, acme-b",
        "acme-b,acme-a",
        "7",
        "10",
        "123456789012",
        "1.2.3",
        "1.2.3-acme",
        "192.0.2.7",
        "true",
        "linux",
        "^acme-[ab]$",
        "(",
        ">= 1.2, < 2",
        "> 1.2.3-acme",
        "default",
    ])
}

fn any_constraint() -> impl Strategy<Value = Constraint> {
    let target =
        || select(vec!["${meta.acme}", "${attr.acme.kernel}", "${node.class}", "${node.datacenter}", "${acme}"]);
    let operands = "= != < >= regexp version semver set_contains set_contains_any is_set is_not_set distinct_property";
    (target(), select(operands.split(' ').collect_vec()), prop_oneof![4 => any_value(), 1 => target()])
        .prop_map(|(left, operand, right)| Constraint::new(left, operand, right))
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn every_constraint_gives_the_same_result_after_anonymizing(
        nodes in prop::collection::vec([any_value(), any_value(), any_value(), any_value()], 5),
        rules in prop::collection::vec(any_constraint(), 1..5),
        datacenter in select(vec!["*", "acme-*", "*-b", "acme-a", "no*acme"]),
    ) {
        let nodes = nodes.iter().enumerate().map(|(number, [meta, attribute, class, datacenter])| Node {
            meta: [("acme".to_owned(), meta.to_string())].into(),
            attributes: [("acme.kernel".to_owned(), attribute.to_string())].into(),
            class: class.to_string(),
            datacenter: datacenter.to_string(),
            ..node(&format!("acme-{number}"))
        });
        let mut cluster = cluster(nodes);
        for (number, rule) in rules.into_iter().enumerate() {
            let job = service(&format!("acme/acme{number}"), 2, 10);
            let job = Job { constraints: vec![rule], datacenters: vec![datacenter.into()], ..job };
            deploy(&mut cluster, job, &["acme-0"]);
        }
        let (renamed, text) = anonymized(&cluster);
        prop_assert_eq!(fit_results(&renamed), fit_results(&cluster));
        prop_assert!(["acme", "192.0.2", "123456789012"].iter().all(|private| !text.contains(private)), "{}", text);
    }
}

#[test]
fn an_anonymized_cluster_gets_the_same_plan() {
    for seed in 0..5 {
        let cluster = ClusterSpec { nodes: 11, allocs: 80, system_jobs: 2, ..ClusterSpec::unbalanced(seed) }.build();
        let outline = |cluster: &Cluster| {
            let plan = fixtures::plan(cluster, &PlanOptions::default()).unwrap();
            let node_index = |id| cluster.nodes.keys().position(|other| *other == id);
            let moves = plan
                .moves
                .into_iter()
                .map(|planned| (node_index(planned.from_id), node_index(planned.to_id), planned.memory, planned.goal));
            (plan.before, plan.after, moves.collect_vec())
        };
        assert!(!outline(&cluster).2.is_empty());
        assert_eq!(outline(&anonymized(&cluster).0), outline(&cluster), "seed {seed}");
    }
}

#[test]
fn implied_constraints_and_the_opt_out_are_kept_and_free_text_is_removed() {
    let event =
        |message: &str| NodeEvent { index: 1, at: Timestamp(0), kind: NodeEventKind::Other, message: message.into() };
    let opt_out = BTreeMap::from([OPT_OUT, ("plimsoll.owner", "acme")].map(|(key, value)| (key.into(), value.into())));
    let old = Node {
        attributes: [("consul.acme.version".into(), "1.6.0.1".into())].into(),
        events: vec![event("Node heartbeat missed"), event("acme is unhealthy")],
        meta: opt_out.clone(),
        ..node("acme")
    };
    let mut cluster = cluster([old]);
    let mut job = Job { meta: opt_out, ..system("acme", 10) };
    job.groups[0].constraints.push(Constraint::new("${attr.consul.acme.version}", "semver", ">= 1.8.0"));
    job.groups[0].features.insert(GroupFeature::ConsulService);
    cluster.put_job(job);

    let (renamed, text) = anonymized(&cluster);
    assert_eq!(fit_results(&renamed), [[(ReasonKind::ImpliedConstraint, None)]]);
    assert!(!text.contains("acme") && text.contains("Node heartbeat missed"), "{text}");
    assert_eq!(text.matches(r#""plimsoll.move":"never""#).count(), 2);
}
