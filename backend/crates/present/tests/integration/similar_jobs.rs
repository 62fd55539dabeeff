//! The planner shares work between jobs that are alike. These jobs differ in one thing, which must not be lost.

use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Affinity, Cluster, Constraint, Job, Port};
use plimsoll_present::fixtures::{options_for_goals, plan};
use plimsoll_shared::domain::{Goal, Plan};

use crate::consent::moved_jobs;
use crate::job_builders::{spread_over, with_group};

fn plan_for(cluster: &Cluster, goal: Goal) -> Plan {
    plan(cluster, &options_for_goals(&[goal])).unwrap()
}

fn kept_off(nodes: &[&str], job: Job) -> Job {
    Job { constraints: nodes.iter().map(|node| Constraint::new("${node.unique.name}", "!=", node)).collect(), ..job }
}

#[test]
fn a_spread_over_nodes_counts_only_the_nodes_that_the_job_may_use() {
    let mut cluster = cluster(["a", "b", "c", "d"].map(node));
    let spread = |name| spread_over("${node.unique.id}", service(name, 4, 100));
    deploy(&mut cluster, kept_off(&["c", "d"], spread("confined")), &["a", "a", "b", "b"]);
    deploy(&mut cluster, spread("free"), &["a", "a", "b", "b"]);
    let plan = plan_for(&cluster, Goal::Stacking);
    assert_eq!((plan.before.off_spread, plan.after.off_spread), (2, 0));
    assert_eq!(moved_jobs(&plan), ["free", "free"]);
}

#[test]
fn a_node_without_allocations_counts_against_a_spread() {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    // One or two on each node is fair, so no node has too many.
    deploy(&mut cluster, spread_over("${node.unique.id}", service("web", 4, 100)), &["a", "a", "b", "b"]);
    assert_eq!(plan_for(&cluster, Goal::Stacking).before.off_spread, 1);
}

#[test]
fn a_preferred_node_is_offered_to_one_allocation_of_each_job_that_may_use_it() {
    let mut cluster = cluster(["a", "b", "near"].map(node));
    let near = Affinity { rule: Constraint::new("${node.unique.name}", "=", "near"), weight: 100 };
    let preferring = |name| with_group(service(name, 2, 100), |group| group.affinities.push(near.clone()));
    for job in [preferring("api"), kept_off(&["near"], preferring("confined")), preferring("web")] {
        deploy(&mut cluster, job, &["a", "b"]);
    }
    assert_eq!(plan_for(&cluster, Goal::Drift).before.drifted, 2);
}

#[test]
fn a_port_keeps_a_job_on_the_nodes_that_have_its_host_network() {
    let mut with_public = node("a");
    with_public.addresses.push(with_public.addresses[0].clone());
    with_public.addresses[1].alias = "public".into();
    let mut cluster = cluster([with_public, node("b")]);
    for (name, host_network) in [("api", "default"), ("proxy", "public"), ("web", "default")] {
        let port =
            Port { label: name.into(), number: None, host_network: host_network.into(), ignore_collision: false };
        deploy(&mut cluster, with_group(service(name, 2, 100), |group| group.network.ports.push(port)), &["a", "a"]);
    }
    assert_eq!(moved_jobs(&plan_for(&cluster, Goal::Stacking)), ["api", "web"]);
}
