//! Tests that plans respect a job's affinities and `memory_max`, and leave headroom for the loss of a node.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service, system};
use plimsoll_cluster::model::*;
use plimsoll_present::fixtures::region_state;

use crate::findings::{findings_report, render_finding};
use crate::goals::{equal_cpu_and_memory, node_in_datacenter, preview, preview_text, with_spread_algorithm};
use crate::job_builders::{pinned_to, with_distinct_hosts, with_group};

fn fast_and_slow() -> Cluster {
    cluster(["fast1", "fast2", "slow1", "slow2"].map(|name| Node { class: name[..4].into(), ..node(name) }))
}

fn with_class_affinity(class: &str, weight: i64, job: Job) -> Job {
    with_group(job, |group| {
        group.affinities.push(Affinity { rule: Constraint::new("${node.class}", "=", class), weight });
        group.features.insert(GroupFeature::Preferences);
    })
}

fn set_memory_max(cluster: &mut Cluster, job: &str, memory_max: i64) {
    let allocs = cluster.allocs().filter(|alloc| &*alloc.key.job == job).map(|alloc| alloc.id.clone()).collect_vec();
    allocs.iter().for_each(|id| cluster.edit_alloc(id, |alloc| alloc.memory_max = Some(memory_max)));
}

fn with_memory(name: &str, memory: i64) -> Node {
    Node { total: Resources { memory, ..node(name).total }, ..node(name) }
}

#[test]
fn stacking_balance_and_pack_never_move_against_an_affinity() {
    for (class, weight) in [("fast", 100), ("slow", -1)] {
        let mut cluster = with_spread_algorithm(fast_and_slow());
        deploy(
            &mut cluster,
            with_class_affinity(class, weight, equal_cpu_and_memory("encoder", 4, 900)),
            &["fast1", "fast1", "fast2", "fast2"],
        );
        deploy(&mut cluster, with_distinct_hosts(service("small", 2, 10)), &["slow1", "slow2"]);
        for query in ["", "goal=stacking", "goal=balance", "goal=pack&no_headroom=true"] {
            let plan = preview(&cluster, query).plan.unwrap();
            assert!(plan.moves.iter().all(|planned| &*planned.key.job != "encoder"), "{query}: {:?}", plan.moves);
            assert_eq!(plan.before.stacked, 0);
        }
    }
}

#[test]
fn allocations_return_to_preferred_nodes_without_stacking() {
    let mut cluster = fast_and_slow();
    deploy(&mut cluster, with_class_affinity("fast", 100, service("encoder", 3, 100)), &["slow1", "slow2", "fast1"]);
    let findings = findings_report(&region_state(cluster.clone())).findings.iter().map(render_finding).join("\n");
    insta::assert_snapshot!([findings, preview_text(&cluster, &[""])].join("\n"));
}

#[test]
fn closing_a_gap_overrides_an_affinity_only_as_a_last_resort_and_warns() {
    let mut cluster = cluster([Node { class: "fast".into(), ..with_memory("full", 8192) }, node("a"), node("b")]);
    deploy(&mut cluster, with_class_affinity("fast", 100, service("encoder", 2, 1000)), &["full"; 2]);
    set_memory_max(&mut cluster, "encoder", 8000);
    deploy(&mut cluster, service("web", 2, 3000), &["full"; 2]);
    deploy(&mut cluster, system("agent", 500), &["a", "b"]);
    insta::assert_snapshot!(preview_text(&cluster, &["goal=coverage", "goal=coverage&exclude=web"]));
}

#[test]
fn nothing_goes_to_a_node_that_is_smaller_than_its_memory_max() {
    let mut cluster = cluster([with_memory("big", 32_768), with_memory("large", 16_384), node("tiny")]);
    deploy(&mut cluster, service("reports", 3, 100), &["big"; 3]);
    let destinations = |cluster: &Cluster| {
        preview(cluster, "").plan.unwrap().moves.into_iter().map(|planned| planned.to).sorted().join(" ")
    };
    assert_eq!(destinations(&cluster), "large tiny");
    for (memory_max, expected) in [(4_096, "large tiny"), (4_097, "large"), (16_385, ""), (-1, "large tiny")] {
        set_memory_max(&mut cluster, "reports", memory_max);
        assert_eq!(destinations(&cluster), expected, "{memory_max}");
    }
}

#[test]
fn emptying_a_node_uses_an_idle_node_and_never_stacks_a_service() {
    let mut cluster = cluster(["a", "b", "idle"].map(node));
    deploy(&mut cluster, service("web", 2, 500), &["a", "b"]);
    insta::assert_snapshot!(preview_text(&cluster, &["goal=pack&node=a", "goal=pack&no_headroom=true"]));
}

#[test]
fn packing_keeps_each_datacenter_and_headroom_for_one_node_failure() {
    let names = ["a1", "a2", "a3", "a4", "b1", "b2", "b3", "b4"];
    let mut cluster = cluster(names.map(node_in_datacenter));
    deploy(&mut cluster, service("web", 16, 1000), &[names, names].concat());
    let emptied = |query| preview(&cluster, query).plan.unwrap().empty;
    assert_eq!(emptied("goal=pack&no_headroom=true").len(), 4);
    let plan = preview(&cluster, "goal=pack").plan.unwrap();
    assert_eq!(plan.empty.iter().map(|name| &name[..1]).counts().into_values().sorted().collect_vec(), [1, 2]);
    assert!(plan.moves.iter().all(|planned| planned.from[..1] == planned.to[..1]));
    assert!(plan.notes.iter().any(|note| note.contains("capacity to survive losing the largest")), "{:?}", plan.notes);
}

#[test]
fn an_idle_node_that_is_the_only_headroom_is_not_offered_for_switching_off() {
    let mut cluster = cluster(["a", "b", "c", "d"].map(node));
    deploy(&mut cluster, service("web", 2, 3000), &["a", "b"]);
    let plan = preview(&cluster, "goal=pack").plan.unwrap();
    assert_eq!(plan.empty, ["d"]);
    assert!(plan.notes.iter().any(|note| note.starts_with("Keep c running")), "{:?}", plan.notes);
}

#[test]
fn consent_is_asked_for_only_where_it_would_help() {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    deploy(&mut cluster, pinned_to(service("base", 1, 1000), "a"), &["a"]);
    deploy(&mut cluster, pinned_to(service("store", 1, 100), "b"), &["b"]);
    let offered = |cluster: &Cluster| {
        let plan = preview(cluster, "goal=pack").plan.unwrap();
        let for_unmet_goals = plan.unmet.into_iter().flat_map(|unmet| unmet.offer);
        let for_pinned_groups = plan.pinned.into_iter().flat_map(|pinned| pinned.offer);
        for_unmet_goals.chain(for_pinned_groups).map(|offer| offer.label).unique().join(" ")
    };
    assert_eq!(offered(&cluster), "");
    deploy(&mut cluster, service("free", 1, 500), &["c"]);
    assert_eq!(offered(&cluster), "free.free[0]");
}

#[test]
fn the_last_node_that_can_run_a_periodic_job_is_not_offered_for_switching_off() {
    let mut cluster = cluster(["a", "b", "gpu", "idle"].map(node));
    deploy(&mut cluster, service("web", 2, 100), &["a", "b"]);
    cluster.put_job(Job { kind: JobKind::Batch, is_parent: true, ..pinned_to(service("train", 1, 100), "gpu") });
    let plan = preview(&cluster, "goal=pack&no_headroom=true").plan.unwrap();
    assert_eq!(plan.empty, ["idle"]);
    assert_eq!(plan.notes.last().unwrap(), "Keep gpu running: none of the other remaining nodes can run train.");
}

#[test]
fn an_allocation_does_not_return_to_a_preferred_node_where_it_failed() {
    let mut cluster = fast_and_slow();
    deploy(&mut cluster, with_class_affinity("fast", 100, service("encoder", 2, 100)), &["slow1", "slow2"]);
    cluster.edit_alloc(&"encoder-0".into(), |alloc| alloc.failed_on = vec![node("fast1").id]);
    let moves = preview(&cluster, "").plan.unwrap().moves;
    assert_eq!(moves.iter().map(|planned| &planned.to).collect_vec(), ["fast2"]);
}

#[test]
fn the_advised_constraint_leaves_a_node_for_every_group() {
    let advice = |nodes: &[&str]| {
        let spread = Spread { attribute: "${node.unique.id}".into(), weight: 100, targets: [].into() };
        let mut job = with_group(service("ledger", 1, 100), |group| group.spreads.push(spread));
        job.groups = ["one", "two", "three"].map(|name| Group { name: name.into(), ..job.groups[0].clone() }).into();
        let mut cluster = cluster(nodes.iter().copied().map(node));
        deploy(&mut cluster, job.clone(), &["a"; 3]);
        for (index, group) in job.groups.iter().enumerate() {
            cluster.edit_alloc(&(&format!("ledger-{index}")).into(), |alloc| alloc.group.clone_from(&group.name));
        }
        let report = findings_report(&region_state(cluster));
        let hcl = report.findings[0].prevention[0].hcl.as_ref().unwrap();
        hcl.split_whitespace().join(" ")
    };
    assert!(advice(&["a", "b", "c"]).contains("distinct_hosts"));
    assert!(advice(&["a", "b"]).contains(r#""distinct_property" attribute = "${node.unique.id}" value = "2""#));
}
