//! Tests plans for the goal `coverage`: what moves, what never moves, the fences, and which plans are refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::{cluster, deploy, eleven_of_twelve, node, service, system};
use plimsoll_cluster::model::*;
use plimsoll_cluster::simulator::Simulator;
use plimsoll_engine::plan::{Approved, MoveLimits, PlanOptions, make_plan};
use plimsoll_present::fixtures::{options_for_goals, plan};
use plimsoll_shared::domain::{Goal, Plan};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::time::Timestamp;

use crate::job_builders::edit_job;

const NO_NODES: &[&str] = &[];

fn coverage_options() -> PlanOptions {
    options_for_goals(&[Goal::Coverage])
}

fn coverage_plan(cluster: &Cluster) -> Plan {
    plan(cluster, &coverage_options()).unwrap()
}

fn cache_key() -> JobKey {
    JobKey::new("shop", "cache")
}

fn edit_cache(cluster: &mut Cluster, edit: impl FnOnce(&mut Group)) {
    edit_job(cluster, cache_key(), |job| edit(&mut job.groups[0]));
}

fn deployment(key: JobKey, status: DeploymentStatus) -> Deployment {
    Deployment { key, create_index: 1, status, ..Deployment::default() }
}

#[test]
fn one_move_that_fences_only_its_source_closes_the_gap() {
    let plan = coverage_plan(&eleven_of_twelve());
    let [only] = &plan.moves[..] else { panic!("{plan:?}") };
    assert_eq!(only.describe_destination(), "one of 11 nodes (100% chance), such as node-01");
    assert_eq!((only.from.as_str(), &only.fence[..], only.chance), ("node-12", &["node-12".to_owned()][..], 1.0));
    assert_eq!((plan.before.covered, plan.after.covered, plan.after.expected), (11, 12, 12));
}

#[test]
fn the_engine_alone_makes_a_plan_that_can_be_approved() {
    let analysis = Analysis::new(eleven_of_twelve());
    let unexplained = make_plan(&analysis, &coverage_options()).unwrap();
    let mut explained = coverage_plan(&eleven_of_twelve());
    explained.moves[0].why.clear();
    explained.moves[0].alternatives.clear();
    assert_eq!((&unexplained.moves, &unexplained.gaps), (&explained.moves, &explained.gaps));
    assert!(Approved::check(unexplained, &analysis, &MoveLimits::default()).is_ok());
}

#[test]
fn immovable_allocations_stay_and_the_reason_is_given() {
    let changes: &[fn(&mut Cluster)] = &[
        |c| edit_job(c, cache_key(), |job| job.kind = JobKind::Batch),
        |c| edit_job(c, cache_key(), |job| job.stopped = true),
        |c| edit_job(c, cache_key(), |job| job.version = 1),
        |c| edit_job(c, cache_key(), |job| job.meta = [(OPT_OUT.0.into(), OPT_OUT.1.into())].into()),
        |c| c.put_node(Node { meta: [(OPT_OUT.0.into(), OPT_OUT.1.into())].into(), ..node("node-12") }),
        |c| edit_cache(c, |group| group.features = [GroupFeature::StickyDisk].into()),
        |c| edit_cache(c, |group| group.features = [GroupFeature::HostPath].into()),
        |c| edit_cache(c, |group| group.features = [GroupFeature::CsiPlugin].into()),
        |c| {
            edit_cache(c, |g| {
                g.volumes.push(VolumeRequest { source: "data".into(), ..VolumeRequest::default() });
            });
        },
        |c| {
            edit_cache(c, |g| {
                g.network.ports.push(Port {
                    label: "a".into(),
                    number: Some(80),
                    host_network: "default".into(),
                    ignore_collision: true,
                });
            });
        },
        |c| edit_cache(c, |group| group.tasks[0].devices.push(DeviceRequest::default())),
        |c| edit_cache(c, |group| group.count = 1),
        |c| edit_cache(c, |group| group.count = 4),
        |c| edit_cache(c, |group| group.tasks[0].driver = "java".into()),
        |c| c.put_deployment(deployment(cache_key(), DeploymentStatus::Active)),
        |c| c.put_deployment(deployment(cache_key(), DeploymentStatus::Failed)),
        |c| c.edit_alloc(&"cache-2".into(), |alloc| alloc.healthy = Some(false)),
        |c| c.edit_alloc(&"cache-2".into(), |alloc| alloc.healthy = None),
        |c| {
            deploy(c, service("shop/cache", 4, 1332), &["node-12", "node-12", "node-12", "node-01"]);
            c.put_node(Node { draining: true, ..node("node-01") });
        },
        |c| {
            c.evaluations.put(PendingEvaluation { id: "e".into(), key: cache_key(), blocked: true });
        },
        |c| {
            deploy(c, system("logs", 1), &["node-12"]);
            edit_job(c, JobKey::new("default", "logs"), |job| {
                job.version = 1;
                job.datacenters = vec![];
            });
        },
        |c| edit_job(c, JobKey::new("default", "autoscaler"), |job| job.groups[0].tasks[0].memory = 5000),
    ];
    let reasons = changes.iter().map(|change| {
        let mut cluster = eleven_of_twelve();
        change(&mut cluster);
        let plan = coverage_plan(&cluster);
        assert_eq!(plan.moves, []);
        plan.left[0].why.clone()
    });
    insta::assert_snapshot!(reasons.collect_vec().join("\n"));
}

#[test]
fn plimsoll_does_not_move_its_own_job_and_respects_its_limits() {
    let why = |options| plan(&eleven_of_twelve(), &options).unwrap().left[0].why.clone();
    let limits = |max_fence, own_job| MoveLimits { max_fence, own_job };
    assert!(
        why(PlanOptions { limits: limits(64, Some(cache_key())), ..coverage_options() }).contains("is Plimsoll itself")
    );
    assert!(
        why(PlanOptions { limits: limits(10, None), exact: true, ..coverage_options() }).contains("more than 10 nodes")
    );
    assert!(why(PlanOptions { max_moves: 0, ..coverage_options() }).contains("limit of 0 moves"));
    let exact = plan(&eleven_of_twelve(), &PlanOptions { limits: limits(11, None), exact: true, ..coverage_options() })
        .unwrap();
    assert_eq!(
        (exact.moves[0].fence.len(), exact.moves[0].describe_destination().as_str()),
        (11, "node-01 (100% chance)")
    );
}

#[test]
fn two_gaps_on_one_node_are_closed_by_one_large_move() {
    let mut cluster = cluster(["full", "a", "b"].map(node));
    deploy(&mut cluster, service("small", 4, 300), &["full"; 4]);
    deploy(&mut cluster, service("large", 2, 1400), &["full"; 2]);
    deploy(&mut cluster, system("one", 300), &["a", "b"]);
    assert_eq!(coverage_plan(&cluster).moves.iter().map(|planned| planned.label()).collect_vec(), ["small.small[0]"]);
    deploy(&mut cluster, system("two", 300), &["a", "b"]);
    let plan = coverage_plan(&cluster);
    assert_eq!(
        (plan.moves.iter().map(|planned| planned.label()).collect_vec(), plan.gaps.len()),
        (vec!["large.large[0]".into()], 2)
    );
}

#[test]
fn a_node_with_many_allocations_is_planned_without_trying_every_subset() {
    let mut cluster = cluster(["full", "a"].map(node));
    let mut swarm = service("swarm", 80, 50);
    swarm.groups[0].tasks[0].cpu = 1;
    deploy(&mut cluster, swarm, &["full"; 80]);
    deploy(&mut cluster, system("agent", 696), &["a"]);
    assert_eq!(coverage_plan(&cluster).moves.len(), 12);
}

#[test]
fn a_move_that_a_later_one_depends_on_is_exact() {
    let mut cluster =
        cluster([node("full-1"), node("full-2"), node("any"), Node { datacenter: "dc2".into(), ..node("only") }]);
    deploy(&mut cluster, service("roams", 2, 2000), &["full-1"; 2]);
    // The higher priority moves last.
    deploy(
        &mut cluster,
        Job { datacenters: vec!["dc2".into()], priority: 51, ..service("bound", 2, 2000) },
        &["full-2"; 2],
    );
    deploy(&mut cluster, system("agent", 256), &["any", "only"]);
    let moves = coverage_plan(&cluster).moves;
    assert_eq!(
        moves.iter().map(|planned| (planned.to.as_str(), planned.exact)).collect_vec(),
        [("any", true), ("only", true)]
    );
    assert_eq!(moves[0].fence, ["full-1", "only"]);
}

#[test]
fn no_move_enables_a_preemption() {
    let planned_with = |scheduler, low_nodes: &[&str], opts_out: bool| {
        let mut cluster =
            cluster([node("full"), Node { total: Resources { memory: 16_384, ..node("").total }, ..node("spare") }]);
        Arc::make_mut(&mut cluster.region_info).scheduler = scheduler;
        deploy(&mut cluster, service("web", 3, 1000), &["full"; 3]);
        let meta = [(OPT_OUT.0.into(), OPT_OUT.1.into())].into_iter().filter(|_| opts_out).collect();
        deploy(&mut cluster, Job { priority: 40, meta, ..service("low", low_nodes.len(), 1000) }, low_nodes);
        deploy(&mut cluster, system("agent", 2000), &["spare"]);
        let plan = coverage_plan(&cluster);
        plan.moves.iter().map(|planned| planned.label()).chain(plan.left.into_iter().map(|gap| gap.why)).join(", ")
    };
    let [on, off] = [true, false].map(|system_jobs_preempt| {
        Some(SchedulerConfiguration { system_jobs_preempt, ..SchedulerConfiguration::default() })
    });
    let refusal = "No safe move frees enough capacity: once some capacity is freed, Nomad could preempt low.low[0] to get the rest for agent.";
    assert_eq!([planned_with(on, &["full"], true), planned_with(None, &["full"], true)], [refusal; 2]);
    assert_eq!(planned_with(off, &["full"], true), "web.web[0], web.web[1]");
    assert_eq!(planned_with(on, &["full", "spare"], false), "low.low[0], web.web[0]");
    assert_eq!(
        planned_with(on, &["full"], false),
        "Capacity can be freed, but only with your consent: low.low[0] is the only allocation of its group, so a move \
         means downtime. No other safe move was found: once some capacity is freed, Nomad could preempt low.low[0] to \
         get the rest for agent."
    );
}

#[test]
fn a_plan_is_stale_if_a_later_move_no_longer_fits() {
    let mut cluster = cluster(["full", "a", "b"].map(node));
    deploy(&mut cluster, service("web", 3, 1300), &["full"; 3]);
    deploy(&mut cluster, system("agent", 2000), &["a", "b"]);
    let plan = coverage_plan(&cluster);
    deploy(&mut cluster, service("latecomer", 1, 2000), &["b"]);
    let refusal = Approved::check(plan, &Analysis::new(cluster), &MoveLimits::default()).unwrap_err();
    assert!(refusal.to_string().contains("web.web[1] does not fit on any other node"), "{refusal}");
}

#[test]
fn a_node_that_opts_out_is_neither_a_destination_nor_fenced() {
    let mut cluster = eleven_of_twelve();
    deploy(&mut cluster, service("ballast", 1, 100), &["node-02"]);
    cluster.put_node(Node { meta: [(OPT_OUT.0.into(), OPT_OUT.1.into())].into(), ..node("node-02") });
    assert!(coverage_plan(&cluster).left[0].why.contains("could be placed on node-02, which is never fenced"));
}

#[test]
fn a_plan_warns_of_a_blocked_job_that_could_take_the_freed_capacity() {
    let mut cluster = eleven_of_twelve();
    deploy(&mut cluster, service("hungry", 1, 1000), NO_NODES);
    cluster.evaluations.put(PendingEvaluation { id: "e".into(), key: JobKey::new("default", "hungry"), blocked: true });
    assert_eq!(
        coverage_plan(&cluster).warnings,
        ["hungry is blocked, and may take the capacity that this plan frees on node-12."]
    );
}

/// Under `binpack` the fullest nodes score highest, and here those nodes have gaps of their own.
#[test]
fn the_stated_chance_matches_the_simulator() {
    let names = (0..40).map(|n| format!("n{n:02}")).collect_vec();
    let mut cluster = cluster(names.iter().map(|name| node(name)).chain([node("full")]));
    deploy(&mut cluster, service("web", 40, 100), &["full"; 40]);
    for (n, name) in names.iter().enumerate() {
        deploy(
            &mut cluster,
            service(&format!("ballast-{n}"), 1, if n < 10 { 3500 + n as i64 } else { 10 * n as i64 }),
            &[name],
        );
    }
    deploy(&mut cluster, system("agent", 150), &names);
    deploy(&mut cluster, system("large", 1000), &names[10..]);
    edit_job(&mut cluster, JobKey::new("default", "web"), |job| job.groups[0].tasks[0].cpu = 1);
    cluster.put_node(Node { total: Resources { cpu: 9000, ..node("").total }, ..node("full") });
    let only = plan(&cluster, &PlanOptions { max_moves: 1, ..coverage_options() }).unwrap().moves.remove(0);
    assert_eq!((only.fence.len(), only.choices), (11, 30), "even one unfenced bad node in 31 would win too often");

    let mut placements = BTreeMap::<NodeId, f64>::new();
    for seed in 0..400 {
        let mut nomad = Simulator::new(cluster.clone(), seed, Timestamp(0));
        only.fence.iter().for_each(|name| assert_ne!(nomad.set_eligible(&name.into(), false), Some(0)));
        nomad.stop(&only.alloc).unwrap();
        let next = nomad.cluster().alloc(&only.alloc).unwrap().next.clone().unwrap();
        *placements.entry(nomad.cluster().alloc(&next).unwrap().node.clone()).or_default() += 1.0 / 400.0;
    }
    assert!(placements.keys().all(|id| id.as_str() >= "n10"), "{placements:?}");
    assert_eq!((only.to.as_str(), only.chance_of_to), ("n39", 0.1666));
    assert!((placements[&only.to_id] - only.chance_of_to).abs() < 0.05, "{placements:?}");
}

#[test]
fn an_unlikely_node_is_fenced_only_if_scores_are_unpredictable() {
    let mut cluster = eleven_of_twelve();
    deploy(&mut cluster, service("shop/cache", 4, 1332), &["node-12", "node-12", "node-12", "node-01"]);
    assert_eq!(coverage_plan(&cluster).moves[0].fence, ["node-12"]);

    let mut no_settings = cluster.clone();
    Arc::make_mut(&mut no_settings.region_info).scheduler = None;
    edit_cache(&mut cluster, |group| group.features = [GroupFeature::Preferences].into());
    for unpredictable in [no_settings, cluster] {
        assert_eq!(coverage_plan(&unpredictable).moves[0].fence, ["node-12", "node-01"]);
    }
}

#[test]
fn an_edited_foreign_or_stale_plan_is_refused() {
    let changes: &[fn(&mut Plan, &mut Cluster)] = &[
        |plan, _| plan.format = Plan::FORMAT + 1,
        |plan, _| plan.region = "eu".into(),
        |plan, _| plan.moves.clear(),
        |plan, _| {
            plan.moves[0].from_id = "x".into();
            plan.moves[0].to_id = "y".into();
        },
        |plan, _| plan.moves.push(plan.moves[0].clone()),
        |plan, _| plan.moves[0].alloc = "autoscaler-0".into(),
        |plan, _| plan.gaps.clear(),
        |plan, _| plan.gaps[0].groups.clear(),
        |plan, _| plan.moves[0].goal = Goal::Pack,
        |plan, _| plan.objective.tolerance = -1.0,
        |plan, _| plan.moves[0].to = "nowhere".into(),
        |plan, _| {
            plan.moves[0].to = "node-12".into();
            plan.moves[0].to_id = "node-12".into();
        },
        |plan, _| plan.moves[0].chance = 7.0,
        |plan, _| plan.objective.exclude = vec!["shop/cache".into()],
        |_, cluster| edit_cache(cluster, |group| group.features = [GroupFeature::NeverMigrates].into()),
        |plan, cluster| {
            plan.moves[0].exact = true;
            deploy(cluster, service("bystander", 1, 3000), &["node-01"]);
        },
        |_, cluster| edit_cache(cluster, |group| group.features = [GroupFeature::HostPath].into()),
        |_, cluster| cluster.remove_alloc(&"cache-0".into()),
        |_, cluster| cluster.edit_alloc(&"cache-1".into(), |alloc| alloc.status = AllocStatus::Complete),
        |_, cluster| edit_job(cluster, cache_key(), |job| job.version = 1),
        |_, cluster| {
            edit_job(cluster, JobKey::new("default", "autoscaler"), |job| job.groups[0].tasks[0].memory = 2000);
        },
        |_, cluster| edit_cache(cluster, |group| group.features = [GroupFeature::StickyDisk].into()),
        |_, cluster| Arc::make_mut(&mut cluster.region_info).visibility = Visibility::Partial,
        |_, cluster| {
            Arc::make_mut(&mut cluster.region_info).scheduler =
                Some(SchedulerConfiguration { paused: true, ..SchedulerConfiguration::default() });
        },
        |_, cluster| deploy(cluster, service("bystander", 1, 3000), &["node-01"]),
    ];
    let results = changes.iter().map(|change| {
        let mut cluster = eleven_of_twelve();
        let mut plan = coverage_plan(&cluster);
        change(&mut plan, &mut cluster);
        Approved::check(plan, &Analysis::new(cluster), &MoveLimits::default())
            .map_or_else(|why| why.to_string(), |_| "approved".into())
    });
    insta::assert_snapshot!(results.collect_vec().join("\n"));
}

#[test]
fn similar_nodes_are_not_fenced_for_a_tiny_balance_gain() {
    let sized = |number: i64| Node {
        total: Resources { memory: 16_000 + 20 * number, ..node("").total },
        ..node(&format!("n{number:02}"))
    };
    let mut cluster = cluster((0..40).map(sized));
    Arc::make_mut(&mut cluster.region_info).scheduler =
        Some(SchedulerConfiguration { algorithm: Algorithm::Spread, ..SchedulerConfiguration::default() });
    let hosts = (0..12).map(|number| format!("n{number:02}")).collect_vec();
    (0..30).for_each(|job| deploy(&mut cluster, service(&format!("job{job}"), 12, 400), &hosts));
    let fences = |exact| {
        let moves =
            plan(&cluster, &PlanOptions { max_moves: 5, exact, ..options_for_goals(&[Goal::Balance]) }).unwrap().moves;
        moves.iter().map(|planned| planned.fence.len()).collect_vec()
    };
    assert_eq!((fences(false), fences(true)), (vec![1; 5], vec![39; 5]));
}
