//! Tests each goal and each option on a tiny cluster, by the text that the operator reads.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::{
    ClusterHistory, ClusterSpec, cluster, deploy, eleven_of_twelve, node, service, system,
};
use plimsoll_cluster::model::*;
use plimsoll_engine::plan::{Approved, MoveLimits, PlanOptions};
use plimsoll_present::fixtures::{options_for_goals, plan, region_state};
use plimsoll_present::view;
use plimsoll_shared::api::pages::{Page, PlanPreview};
use plimsoll_shared::domain::{Consent, Goal};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::{PageUrl, PlanQuery};

use crate::job_builders::edit_job;

pub fn preview(cluster: &Cluster, query: &str) -> PlanPreview {
    let route = PageUrl::parse(&format!("/rebalance?{query}")).route;
    match view(&region_state(cluster.clone()), &crate::viewer(), &route.into(), &PlanOptions::default()).0.page {
        Page::Rebalance(preview) => *preview,
        other => panic!("{other:?}"),
    }
}

/// The complete text of the preview for each query.
pub fn preview_text(cluster: &Cluster, queries: &[&str]) -> String {
    let texts = queries.iter().map(|query| {
        let PlanPreview { answer, plan, .. } = preview(cluster, query);
        let mut lines = vec![format!("?{query}"), format!("{:?}: {}. {}", answer.tone, answer.headline, answer.detail)];
        if let Some(plan) = plan {
            lines.extend(plan.moves.iter().map(|planned| {
                format!("{}: {} → {}. {}", planned.label(), planned.from, planned.describe_destination(), planned.why)
            }));
            lines.extend(plan.changed_metrics().iter().map(|(name, was, is)| format!("{name}: {was} → {is}")));
            lines.extend(plan.unmet.iter().map(|unmet| format!("{} {}", unmet.what, unmet.why)));
            lines.extend(plan.warnings.into_iter().chain(plan.notes));
        }
        lines.join("\n  ")
    });
    texts.format("\n").to_string()
}

pub fn with_spread_algorithm(mut cluster: Cluster) -> Cluster {
    Arc::make_mut(&mut cluster.region_info).scheduler =
        Some(SchedulerConfiguration { algorithm: Algorithm::Spread, ..SchedulerConfiguration::default() });
    cluster
}

/// A service whose allocations need as many MHz of CPU as MB of memory.
pub fn equal_cpu_and_memory(name: &str, count: usize, size: i64) -> Job {
    let mut job = service(name, count, size);
    job.groups[0].tasks[0].cpu = size;
    job
}

/// A node in the datacenter named by its first letter: `a1` is in `dc-a`.
pub fn node_in_datacenter(name: &str) -> Node {
    Node { datacenter: format!("dc-{}", &name[..1]), ..node(name) }
}

#[test]
fn capacity_is_freed_on_a_destination_first() {
    let mut cluster = cluster(["full", "near", "far"].map(node));
    deploy(&mut cluster, service("large", 2, 2000), &["full"; 2]);
    deploy(&mut cluster, service("small", 4, 1000), &["near", "near", "far", "far"]);
    deploy(&mut cluster, system("agent", 600), &["near", "far"]);
    insta::assert_snapshot!(preview_text(
        &cluster,
        &["goal=coverage", "goal=coverage&max_moves=1", "goal=coverage&exclude=small"]
    ));
}

#[test]
fn a_gap_is_closed_on_every_dimension_at_once() {
    let mut cluster = cluster(["full", "a", "b"].map(node));
    let sized = |name, cpu, memory| {
        let mut job = service(name, 2, memory);
        job.groups[0].tasks[0].cpu = cpu;
        job
    };
    deploy(&mut cluster, sized("hot", 3000, 100), &["full", "a"]);
    deploy(&mut cluster, sized("fat", 100, 3000), &["full", "b"]);
    deploy(&mut cluster, equal_cpu_and_memory("both", 2, 800), &["full"]);
    edit_job(&mut cluster, JobKey::new("default", "both"), |job| job.groups[0].count = 1);
    deploy(&mut cluster, Job { kind: JobKind::System, ..equal_cpu_and_memory("agent", 1, 850) }, &["a", "b"]);
    insta::assert_snapshot!(preview_text(&cluster, &["goal=coverage"]));
}

#[test]
fn among_equally_short_plans_one_that_stacks_nothing_wins() {
    let mut cluster = cluster(["n1", "n2", "spare"].map(node));
    deploy(&mut cluster, service("small", 2, 1000), &["n1", "n2"]);
    deploy(&mut cluster, service("large", 2, 1500), &["n1", "n2"]);
    deploy(&mut cluster, service("filler", 1, 1590), &["n1"]);
    deploy(&mut cluster, service("padding", 1, 1590), &["n2"]);
    deploy(&mut cluster, system("agent", 100), &["spare"]);
    let jobs = |query| preview(&cluster, query).plan.unwrap().moves.into_iter().map(|planned| planned.key.to_string());
    assert_eq!(jobs("goal=coverage").collect_vec(), ["small", "small"]);
    assert_eq!(jobs("goal=coverage,stacking").sorted().collect_vec(), ["large", "small"]);
}

#[test]
fn the_plan_says_what_prevents_balance_or_packing() {
    let mut cluster = with_spread_algorithm(cluster(["a", "b", "c"].map(node)));
    cluster.put_node(Node { eligible: false, ..node("forgotten") });
    deploy(&mut cluster, equal_cpu_and_memory("left", 1, 1000), &["a"]);
    deploy(&mut cluster, equal_cpu_and_memory("right", 1, 1000), &["a"]);
    deploy(&mut cluster, equal_cpu_and_memory("large", 1, 1000), &["b"]);
    let queries =
        ["", "max_moves=0", "allow=left.left[0]", "node=forgotten", "goal=pack", "goal=pack&no_headroom=true"];
    insta::assert_snapshot!(preview_text(&cluster, &queries));
    let offered = preview(&cluster, "").plan.unwrap().unmet.swap_remove(0).offer;
    assert_eq!(offered.iter().map(|offer| &offer.label).collect_vec(), ["left.left[0]", "right.right[0]"]);
}

#[test]
fn the_plan_says_how_much_memory_the_cluster_is_missing() {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    deploy(&mut cluster, service("web", 6, 2000), &["a", "a", "b", "b", "c", "c"]);
    deploy(&mut cluster, system("agent", 3360), &[] as &[&str]);
    let why =
        "No move would help: the cluster is 3 GB short of memory, even counting the free capacity of all its nodes.";
    assert_eq!(preview(&cluster, "").answer.detail, why);
}

#[test]
fn stacked_allocations_are_separated_and_a_spread_is_restored() {
    let mut cluster = cluster(["a1", "a2", "a3", "a4", "b1", "b2"].map(node_in_datacenter));
    deploy(&mut cluster, service("stacked", 3, 100), &["a1"; 3]);
    for (name, targets) in [("even", vec![]), ("mostly-a", vec![("dc-a".to_owned(), 75)])] {
        let mut job = service(name, 4, 100);
        let spread =
            Spread { attribute: "${node.datacenter}".into(), weight: 100, targets: targets.into_iter().collect() };
        job.groups[0].spreads = vec![spread];
        job.groups[0].features = [GroupFeature::Preferences].into();
        deploy(&mut cluster, job, &["a1", "a2", "a3", "a4"]);
    }
    insta::assert_snapshot!(preview_text(
        &cluster,
        &["job=stacked", "job=even", "job=mostly-a", "datacenter=dc-a&goal=stacking", "node=b1"]
    ));
}

#[test]
fn a_drifted_allocation_moves_unless_that_would_stack_it() {
    let mut cluster = cluster(["a", "b", "c"].map(|name| Node { class: "ssd".into(), ..node(name) }));
    let on_ssd = |name, count| Job {
        constraints: vec![Constraint::new("${node.class}", "=", "ssd")],
        ..service(name, count, 100)
    };
    deploy(&mut cluster, on_ssd("pair", 2), &["a", "b"]);
    deploy(&mut cluster, on_ssd("trio", 3), &["a", "b", "c"]);
    cluster.put_node(Node { class: "hdd".into(), ..node("a") });
    insta::assert_snapshot!(preview_text(&cluster, &["goal=stacking,drift", "goal=drift"]));
}

#[test]
fn balance_is_a_default_only_under_spread_and_uses_comparable_nodes() {
    let mut cluster =
        cluster(["a", "b", "c", "new"].map(node).into_iter().chain([Node { pool: "gpu".into(), ..node("gpu") }]));
    for name in ["web", "api", "queue", "cache"] {
        deploy(&mut cluster, equal_cpu_and_memory(name, 3, 600), &["a", "b", "c"]);
    }
    let spread = preview_text(
        &with_spread_algorithm(cluster.clone()),
        &["", "tolerance=45", "max_moves=1", "job=web", "node=a", "max_fence=1"],
    );
    insta::assert_snapshot!(
        [spread, preview_text(&cluster, &["", "goal=balance&tolerance=20"])].join("\nUnder binpack:\n")
    );
    let curves = preview(&with_spread_algorithm(cluster), "").curves;
    assert_eq!((curves[0].goal, curves[0].reached[0], curves[0].reached[3]), (Goal::Balance, 0.0, 1.0));
    assert!(curves[0].reached.is_sorted());
}

#[test]
fn packing_names_the_nodes_that_could_be_switched_off() {
    let mut cluster = cluster(["a", "b", "c", "d"].map(node));
    deploy(&mut cluster, service("web", 4, 900), &["a", "b", "c", "d"]);
    deploy(&mut cluster, service("api", 2, 900), &["a", "b"]);
    deploy(&mut cluster, system("agent", 256), &["a", "b", "c", "d"]);
    insta::assert_snapshot!(preview_text(
        &cluster,
        &["goal=pack", "goal=pack&no_headroom=true", "goal=stacking,pack", "goal=pack&node=a"]
    ));
}

#[test]
fn among_equally_short_plans_for_balance_the_most_even_wins() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let mut cluster = with_spread_algorithm(cluster(names.map(node)));
    let slots = names.iter().zip([5, 5, 4, 5, 5, 0]).flat_map(|(name, allocs)| vec![name; allocs]).collect_vec();
    for first in 0..12 {
        deploy(&mut cluster, equal_cpu_and_memory(&format!("job-{first}"), 2, 300), &[slots[first], slots[first + 12]]);
    }
    let moves = plan(&cluster, &PlanOptions::default()).unwrap().moves;
    let sources = moves.iter().map(|planned| planned.from.as_str()).collect_vec();
    assert!(sources.len() == 3 && sources.iter().all_unique() && !sources.contains(&"c"), "{sources:?}");
}

#[test]
fn a_move_for_balance_names_the_resource_that_it_changes() {
    let mut cluster = with_spread_algorithm(cluster(["a", "b"].map(node)));
    let mut busy = service("busy", 4, 10);
    busy.groups[0].tasks[0].cpu = 400;
    deploy(&mut cluster, busy, &["a"; 4]);
    deploy(&mut cluster, Job { kind: JobKind::Batch, ..service("large", 1, 3500) }, &["a"]);
    let moves = plan(&cluster, &options_for_goals(&[Goal::Balance])).unwrap().moves;
    assert_eq!(moves[0].why, "Changes the allocated CPU on a from 43% to 33%, and on b from 0% to 10%.");
}

#[test]
fn a_move_for_balance_that_rounds_to_nothing_does_not_show_equal_percentages() {
    let mut cluster = with_spread_algorithm(cluster(["a", "b"].map(node)));
    let mut tiny = service("tiny", 2, 1);
    tiny.groups[0].tasks[0].cpu = 32;
    deploy(&mut cluster, tiny, &["a"; 2]);
    // The nodes are at 60.4% and 39.6%, just outside the tolerance.
    for (node, cpu) in [("a", 2_352), ("b", 1_584)] {
        let mut batch = Job { kind: JobKind::Batch, ..service(&format!("batch-{node}"), 1, 10) };
        batch.groups[0].tasks[0].cpu = cpu;
        deploy(&mut cluster, batch, &[node]);
    }
    let moves = plan(&cluster, &options_for_goals(&[Goal::Balance])).unwrap().moves;
    assert_eq!(moves[0].why, "Moves less than 1% of the CPU of a to b.");
}

#[test]
fn a_cluster_with_every_node_down_is_not_called_balanced() {
    let down = |name| Node { status: NodeStatus::Down, ..node(name) };
    let answer = preview(&with_spread_algorithm(cluster(["a", "b"].map(down))), "").answer;
    assert_eq!(answer.to_string(), "No node is ready and eligible. a (down) and b (down) are left out of the plan.");
}

#[test]
fn ties_prefer_small_allocations_low_priorities_and_large_groups() {
    let moved_jobs = |jobs: [Job; 2]| {
        let mut cluster = cluster(["full", "a", "b", "c"].map(node));
        let taken: i64 = jobs.iter().map(|job| job.groups[0].tasks[0].memory).sum();
        deploy(&mut cluster, service("ballast", 1, 4000 - taken), &["full"]);
        jobs.into_iter().for_each(|job| deploy(&mut cluster, job.clone(), &["full", "a", "b"][..job.groups[0].count]));
        deploy(&mut cluster, system("agent", 300), &["a", "b", "c"]);
        plan(&cluster, &PlanOptions::default()).unwrap().moves.iter().map(|planned| planned.key.to_string()).join(" ")
    };
    assert_eq!(moved_jobs([service("big", 2, 900), service("small", 2, 300)]), "small");
    assert_eq!(moved_jobs([service("few", 2, 300), service("many", 3, 300)]), "many");
    assert_eq!(moved_jobs([service("high", 2, 300), Job { priority: 45, ..service("low", 2, 300) }]), "low");
}

#[test]
fn a_move_with_downtime_is_offered_and_made_only_with_consent() {
    let mut cluster = cluster(["full", "spare"].map(node));
    deploy(&mut cluster, service("shop/db", 1, 3900), &["full"]);
    deploy(&mut cluster, system("agent", 196), &["spare"]);
    edit_job(&mut cluster, JobKey::new("default", "agent"), |job| job.groups[0].tasks[0].memory = 197);
    let refused = preview(&cluster, "").plan.unwrap();
    let [offer] = &refused.left[0].offer[..] else { panic!("{refused:?}") };
    assert_eq!(
        (refused.moves.len(), offer.allow.as_str(), &offer.consent[..]),
        (0, "shop/db.db[0]", &[Consent::Downtime][..])
    );
    assert_eq!(refused.pinned_by_reason()[0].0, "is the only allocation of its group, so a move means downtime");

    let mut allowed = preview(&cluster, "allow=shop/db.db[0]").plan.unwrap();
    let analysis = Analysis::new(cluster);
    assert_eq!((&allowed.moves[0].consent[..], allowed.gaps.len()), (&[Consent::Downtime][..], 1));
    let approved = Approved::check(allowed.clone(), &analysis, &MoveLimits::default()).unwrap();
    let declined = approved.without(&[allowed.moves[0].alloc.clone()], &analysis, &MoveLimits::default());
    assert_eq!((declined.moves.len(), declined.gaps.len(), declined.after), (0, 0, allowed.before));
    allowed.moves[0].consent.clear();
    let refusal = Approved::check(allowed, &analysis, &MoveLimits::default()).unwrap_err();
    assert!(refusal.to_string().contains("means downtime"), "{refusal}");
}

#[test]
fn declining_a_move_also_drops_the_moves_that_depend_on_it() {
    let mut cluster = cluster(["full", "a", "b"].map(node));
    deploy(&mut cluster, service("single", 1, 2000), &["full"]);
    deploy(&mut cluster, service("web", 2, 2000), &["full", "a"]);
    deploy(&mut cluster, service("twin", 2, 10), &["b", "b"]);
    deploy(&mut cluster, system("agent", 1), &["a", "b"]);
    edit_job(&mut cluster, JobKey::new("default", "agent"), |job| job.groups[0].tasks[0].memory = 2100);
    let complete = preview(&cluster, "allow=single-0").plan.unwrap();
    let analysis = Analysis::new(cluster);
    assert_eq!(complete.moves.len(), 3);
    let approved = Approved::check(complete, &analysis, &MoveLimits::default()).unwrap();
    let rest = approved.without(&["single-0".into()], &analysis, &MoveLimits::default());
    assert_eq!(
        (rest.moves.iter().map(|planned| planned.label()).collect_vec(), rest.gaps),
        (vec!["twin.twin[0]".into()], vec![])
    );
}

#[test]
fn an_invalid_option_is_refused_with_the_next_step() {
    let queries = [
        "goal=speed",
        "tolerance=-1",
        "tolerance=NaN",
        "max-moves=many",
        "max_fence=65",
        "exact=maybe",
        "pool=gpu",
        "class=large",
        "node=node-13",
        "job=cash",
        "namespace=shops",
        "exclude=cash",
        "allow=cash",
        "method=fast",
        "accept=everything",
        "accept=downtime,local_mounts",
        "swap=cache-0",
    ];
    insta::assert_snapshot!(preview_text(&eleven_of_twelve(), &queries));
}

#[test]
fn excluding_a_move_plans_again() {
    let moved = |query| {
        preview(&eleven_of_twelve(), query)
            .plan
            .unwrap()
            .moves
            .iter()
            .map(|planned| planned.alloc.to_string())
            .join(" ")
    };
    let queries = ["", "exclude=shop/cache.cache[0]", "exclude=cache-0&exclude=cache-1", "exclude=shop/cache"];
    assert_eq!(queries.map(moved), ["cache-0 cache-1", "cache-1 cache-2", "cache-2", ""]);
    assert_eq!(PlanQuery::parse("goal=drift&goal=pack").goal.as_deref(), Some("drift,pack"));
}

#[test]
fn balance_is_reached_with_more_nodes_than_the_largest_fence() {
    let cluster = ClusterSpec {
        history: ClusterHistory::NodesAdded,
        nodes: 100,
        allocs: 1_500,
        system_jobs: 0,
        load: 0.5,
        seed: 1,
    }
    .build();
    let limits = MoveLimits { max_fence: 32, own_job: None };
    let plan =
        plan(&cluster, &PlanOptions { max_moves: usize::MAX, limits, ..options_for_goals(&[Goal::Balance]) }).unwrap();
    assert!(
        plan.before.outside_tolerance > Some(50) && plan.after.outside_tolerance == Some(0),
        "{:?}",
        plan.changed_metrics()
    );
    assert!(plan.moves.iter().all(|planned| planned.chance >= 0.95 && planned.fence.len() <= 32));
}

#[test]
fn nearly_full_nodes_are_balanced_in_the_proven_fewest_moves() {
    let outcomes = [44, 69, 84].map(|seed| {
        let plan = plan(&ClusterSpec::unbalanced(seed).build(), &options_for_goals(&[Goal::Balance])).unwrap();
        (plan.moves.len(), plan.after.outside_tolerance)
    });
    assert_eq!(outcomes, [6, 7, 7].map(|optimum| (optimum, Some(0))));
}

#[test]
fn balance_restarts_nothing_to_nudge_one_node_into_range_while_another_stays_outside() {
    // `c` is 10.3 points below the average, and a move of `tiny` would fix that. Nothing can fix `a`.
    let mut uneven = cluster(["a", "b", "c"].map(node));
    for (job, memory, on) in [("big", 3_400, "a"), ("medium", 2_338, "b"), ("small", 2_256, "c")] {
        deploy(&mut uneven, service(job, 1, memory), &[on]);
    }
    deploy(&mut uneven, service("tiny", 2, 20), &["b", "b"]);
    let moves = |query| preview(&uneven, query).plan.unwrap().moves.len();
    assert_eq!([moves("goal=balance"), moves("goal=balance&allow=tiny")], [0, 1]);
}
