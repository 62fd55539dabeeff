//! Tests which nodes a plan fences, and that fences do not harm other jobs.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::{ClusterHistory, ClusterSpec, cluster, deploy, node, service, system};
use plimsoll_cluster::model::*;
use plimsoll_engine::plan::{Approved, MoveLimits, PlanOptions};
use plimsoll_present::fixtures::{options_for_goals, plan};
use plimsoll_shared::domain::{Consent, Goal, Plan};
use plimsoll_shared::ids::JobKey;

use crate::job_builders::edit_job;

fn key(job: &str) -> JobKey {
    JobKey::new("default", job)
}

/// `web` has both of its allocations on `a`. `ingress` targets all datacenters, but is constrained to `x` and `y`.
fn stacked_cluster() -> Cluster {
    let edge = ["x", "y"].map(|name| Node { datacenter: "edge".into(), ..node(name) });
    let mut cluster = cluster(["a", "b", "c"].map(node).into_iter().chain(edge));
    deploy(&mut cluster, Job { datacenters: vec!["dc1".into()], ..service("web", 2, 100) }, &["a"; 2]);
    let constraints = vec![Constraint::new("${node.datacenter}", "=", "edge")];
    deploy(&mut cluster, Job { constraints, ..system("ingress", 100) }, &["x", "y"]);
    cluster
}

fn stacking_plan(cluster: &Cluster, options: PlanOptions) -> Plan {
    plan(cluster, &PlanOptions { goals: Some([Goal::Stacking].into()), ..options }).unwrap()
}

/// Registers version 1 of a job, with a deployment in this status, or with none.
fn update(cluster: &mut Cluster, job: &str, status: Option<DeploymentStatus>) {
    edit_job(cluster, key(job), |job| job.version = 1);
    status.into_iter().for_each(|status| {
        cluster.put_deployment(Deployment { key: key(job), create_index: 1, status, ..Deployment::default() });
    });
}

fn deploy_neighbour(cluster: &mut Cluster, node: &str, features: &[GroupFeature]) {
    deploy(cluster, service("db", 1, 100), &[node]);
    edit_job(cluster, key("db"), |job| job.groups[0].features.extend(features));
}

#[test]
fn no_node_is_fenced_if_lifting_the_fence_would_stop_or_restart_anything() {
    use DeploymentStatus::{Active, Failed};
    type Case = (&'static str, fn(&mut Cluster));
    let cases: &[Case] = &[
        ("a system job whose deployment has failed", |c| update(c, "ingress", Some(Failed))),
        ("a system job whose failed deployment was collected", |c| update(c, "ingress", None)),
        ("a system job that is being deployed", |c| update(c, "ingress", Some(Active))),
        ("a failed system job that targets only another datacenter", |c| {
            update(c, "ingress", Some(Failed));
            edit_job(c, key("ingress"), |job| job.datacenters = vec!["edge".into()]);
        }),
        ("a system job that can preempt", |c| {
            deploy(c, Job { priority: 20, ..service("filler", 1, 3_900) }, &["y"]);
            deploy(c, Job { priority: 90, ..system("logs", 500) }, &["a", "b", "c", "x"]);
            Arc::make_mut(&mut c.region_info).scheduler =
                Some(SchedulerConfiguration { system_jobs_preempt: true, ..SchedulerConfiguration::default() });
        }),
        ("a neighbour whose failed deployment was collected", |c| {
            deploy_neighbour(c, "a", &[]);
            update(c, "db", None);
        }),
        ("a neighbour whose failed deployment still exists", |c| {
            deploy_neighbour(c, "a", &[]);
            update(c, "db", Some(Failed));
        }),
        ("a collected failed deployment on a node that is not fenced", |c| {
            deploy_neighbour(c, "c", &[]);
            update(c, "db", None);
        }),
    ];
    let lines = cases.iter().map(|(case, arrange)| {
        let mut cluster = stacked_cluster();
        arrange(&mut cluster);
        let plan = stacking_plan(&cluster, PlanOptions::default());
        let fences = plan.moves.iter().map(|planned| format!("fences {}", planned.fence.join(" ")));
        let sentences = fences.chain(plan.unmet.iter().map(|unmet| unmet.why.clone())).chain(plan.warnings);
        format!("{case}:\n  {}", sentences.format("\n  "))
    });
    insta::assert_snapshot!(lines.collect_vec().join("\n"));
}

#[test]
fn a_sticky_disk_is_fenced_only_on_the_source_and_only_with_consent() {
    let mut cluster = stacked_cluster();
    deploy_neighbour(&mut cluster, "a", &[GroupFeature::StickyDisk]);
    let without_consent = stacking_plan(&cluster, PlanOptions::default());
    assert_eq!(
        (&without_consent.moves[..], &without_consent.unmet[0].offer[0].consent[..]),
        (&[][..], &[Consent::StickyNeighbour][..])
    );
    let allowed = stacking_plan(&cluster, PlanOptions { allow: vec!["web.web[0]".into()], ..PlanOptions::default() });
    assert_eq!(allowed.moves[0].consent, [Consent::StickyNeighbour]);
    assert!(allowed.moves[0].consent_warning("it").ends_with("Do not deploy db during the run."));

    // A sticky disk that arrived after planning makes the plan stale. It does not mean that the plan was edited.
    let earlier = stacking_plan(&stacked_cluster(), PlanOptions::default());
    let refusal = Approved::check(earlier, &Analysis::new(cluster), &MoveLimits::default()).unwrap_err().to_string();
    assert!(refusal.starts_with("the cluster has changed") && refusal.contains("sticky disk"), "{refusal}");

    for sticky in ["b", "c"] {
        let mut cluster = stacked_cluster();
        deploy_neighbour(&mut cluster, sticky, &[GroupFeature::StickyDisk]);
        let plan = stacking_plan(&cluster, PlanOptions { exact: true, ..PlanOptions::default() });
        assert!(plan.moves.iter().all(|planned| !planned.fence.iter().contains(&sticky.to_owned())), "{plan:?}");
    }
}

#[test]
fn no_move_lets_a_blocked_service_preempt_another_job() {
    let mut cluster = cluster(["a", "b"].map(node));
    deploy(&mut cluster, Job { priority: 80, ..service("web", 2, 1_000) }, &["a"; 2]);
    deploy(&mut cluster, Job { priority: 10, ..service("bystander", 1, 2_000) }, &["a"]);
    let constraints = vec![Constraint::new("${node.unique.name}", "=", "a")];
    cluster.put_job(Job { priority: 80, constraints, ..service("large", 1, 3_000) });
    cluster.evaluations.put(PendingEvaluation { id: "e".into(), key: key("large"), blocked: true });
    assert_eq!(stacking_plan(&cluster, PlanOptions::default()).moves.len(), 1);
    Arc::make_mut(&mut cluster.region_info).scheduler =
        Some(SchedulerConfiguration { service_jobs_preempt: true, ..SchedulerConfiguration::default() });
    assert_eq!(stacking_plan(&cluster, PlanOptions::default()).moves, []);
}

/// Under `spread`, 34 nodes hold six allocations each, and 6 are empty.
fn cluster_with_six_empty_nodes(count: usize) -> Cluster {
    let names = (0..40).map(|number| format!("n{number:02}")).collect_vec();
    let mut cluster = cluster(names.iter().map(|name| node(name)));
    Arc::make_mut(&mut cluster.region_info).scheduler =
        Some(SchedulerConfiguration { algorithm: Algorithm::Spread, ..SchedulerConfiguration::default() });
    let hosts = names[..34].iter().cycle().take(34 * 6).collect_vec();
    for (job, hosts) in hosts.chunks(count).enumerate() {
        deploy(&mut cluster, service(&format!("job{job}"), count, 400), hosts);
    }
    cluster
}

#[test]
fn the_fence_is_smaller_when_six_destinations_are_acceptable() {
    for count in [2, 4, 6] {
        let plan = plan(
            &cluster_with_six_empty_nodes(count),
            &PlanOptions { max_moves: 40, ..options_for_goals(&[Goal::Balance]) },
        )
        .unwrap();
        let fences = plan.moves.iter().map(|planned| planned.fence.len()).sorted().collect_vec();
        // With 13 nodes left eligible, Nomad scores 4, and misses all six in C(7,4) of C(13,4) cases: 4.9%.
        assert!(fences[fences.len() / 2] <= 27, "groups of {count}: {fences:?}");
        assert!(plan.moves.iter().all(|planned| planned.chance >= 0.95) && plan.after.outside_tolerance == Some(0));
    }
}

#[test]
fn the_odds_count_the_reschedule_penalty_and_the_node_limit() {
    let add_affinity_for_b = |cluster: &mut Cluster| {
        let affinity = Affinity { rule: Constraint::new("${node.unique.name}", "=", "b"), weight: 10 };
        edit_job(cluster, key("web"), |job| {
            job.groups[0].affinities = vec![affinity];
            job.groups[0].features = [GroupFeature::Preferences].into();
        });
    };
    let destination =
        |cluster: &Cluster| stacking_plan(cluster, PlanOptions::default()).moves[0].describe_destination();
    let mut cluster = cluster(["a", "b", "c", "d", "e"].map(node));
    deploy(&mut cluster, service("web", 2, 100), &["a"; 2]);
    add_affinity_for_b(&mut cluster);
    assert_eq!(destination(&cluster), "b (100% chance)");

    let mut limited = cluster.clone();
    Arc::make_mut(&mut limited.region_info).scheduler =
        Some(SchedulerConfiguration { node_limit: Some(2), ..SchedulerConfiguration::default() });
    assert_eq!(destination(&limited), "one of 4 nodes (100% chance), most likely b (50%)");

    ["web-0", "web-1"].iter().for_each(|id| cluster.edit_alloc(&id.into(), |alloc| alloc.failed_on = vec!["b".into()]));
    assert_eq!(destination(&cluster), "one of 4 nodes (100% chance), most likely c (33%)");
}

#[test]
fn a_new_plan_passes_its_preflight_with_more_nodes_than_the_largest_fence() {
    for (seed, history) in
        (0..).zip([ClusterHistory::NodesAdded, ClusterHistory::MixedSizes, ClusterHistory::RollingDrain])
    {
        let cluster = ClusterSpec { history, nodes: 150, allocs: 1_500, system_jobs: 0, load: 0.5, seed }.build();
        for max_fence in [1, 16] {
            let limits = MoveLimits { max_fence, own_job: None };
            let options = PlanOptions {
                max_moves: 8,
                tolerance: 5.0,
                limits: limits.clone(),
                ..options_for_goals(&[Goal::Balance])
            };
            let plan = plan(&cluster, &options).unwrap();
            assert!(!plan.moves.is_empty() || history != ClusterHistory::NodesAdded);
            if let Ok(approved) = Approved::check(plan.clone(), &Analysis::new(cluster.clone()), &limits) {
                let blockers = approved.moves().filter_map(|(_, result)| result?.as_ref().err()).collect_vec();
                assert!(blockers.is_empty(), "{history:?} with {max_fence}: {blockers:?}");
            } else {
                assert_eq!(plan.moves, [], "{history:?} with {max_fence}");
            }
        }
    }
}

#[test]
fn the_cost_of_a_plan_counts_each_write_and_each_job_on_a_fenced_node() {
    let mut cluster = stacked_cluster();
    deploy(&mut cluster, service("api", 2, 100), &["b", "c"]);
    let plan = stacking_plan(&cluster, PlanOptions { exact: true, ..PlanOptions::default() });
    // One evaluation for the stop, two for `a` (web and ingress), and two for the other fenced node (api and ingress).
    assert!(
        plan.describe_fence_cost()
            .unwrap()
            .starts_with("Making nodes briefly ineligible causes 4 eligibility writes and about 5 evaluations"),
        "{plan:?}"
    );
}

#[test]
fn a_sticky_disk_that_its_owner_calls_expendable_holds_back_no_fence() {
    let mut cluster = stacked_cluster();
    deploy_neighbour(&mut cluster, "a", &[GroupFeature::StickyDisk]);
    edit_job(&mut cluster, JobKey::new("default", "db"), |job| {
        job.meta.insert("plimsoll.sticky_disk".into(), "Expendable ".into());
    });
    let plan = stacking_plan(&cluster, PlanOptions::default());
    assert!(!plan.moves.is_empty() && plan.moves.iter().all(|planned| planned.consent.is_empty()), "{plan:?}");
}
