//! Tests of system job coverage, and of how gaps are explained to different audiences.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, eleven_of_twelve, node, service, system};
use plimsoll_cluster::model::{Cluster, Constraint, Node, NodeStatus, Port, Resources, Visibility};
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::{Audience, NodeListing, Presenter, view};
use plimsoll_shared::domain::{Scope, Setting, SyncStatus};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{DrainQuery, FitQuery, PageRoute, PageUrl};

use crate::viewer;

fn coverage_text_for(audience: &Audience, cluster: Cluster) -> String {
    let state = region_state(cluster);
    let options = PlanOptions::default();
    let jobs = Presenter::new(&state, audience, &options).unwrap().coverage_report(NodeListing::AllWithRemedies).jobs;
    let lines = jobs.iter().flat_map(|job| {
        let reasons = job.listed_nodes().iter().flat_map(|node| {
            node.reasons.iter().map(|reason| &reason.message).chain(node.remedy.iter().map(|remedy| &remedy.message))
        });
        [format!("{} {} ({:?})", job.key, job.headline, job.tone)].into_iter().chain(reasons.cloned())
    });
    lines.collect_vec().join("\n")
}

fn coverage_text(cluster: Cluster) -> String {
    coverage_text_for(&viewer(), cluster)
}

/// Returns the JSON of every kind of page, as one string to search in.
fn all_pages(state: &RegionState, audience: &Audience) -> String {
    let routes = [
        PageRoute::Overview,
        PageRoute::Placement,
        PageRoute::Coverage,
        PageRoute::Scheduler([(Setting::PreemptService, "on".to_owned())].into()),
        PageRoute::JobCoverage(JobKey::new("default", "autoscaler")),
        PageRoute::Job(JobKey::new("default", "web")),
        PageRoute::WhatIf(FitQuery { memory: Some("4000".into()), ..FitQuery::default() }),
        PageRoute::Node("node-01".into()),
        PageRoute::Node("node-12".into()),
        PageRoute::Rebalance(Scope::default().into()),
        PageRoute::Drain(DrainQuery::of(vec!["node-12".into()])),
    ];
    let heatmap_queries =
        ["view=inside&metric=used_cpu", "view=jobs&metric=distance", "group=meta.API_TOKEN&metric=memory_max"];
    let heatmaps = heatmap_queries.map(|query| PageUrl::parse(&format!("/placement?{query}")));
    let urls = routes.map(PageUrl::from).into_iter().chain(heatmaps);
    let pages = urls.map(|url| view(state, audience, &url, &PlanOptions::default()).0).collect_vec();
    serde_json::to_string(&pages).unwrap()
}

#[test]
fn eleven_of_twelve_is_explained() {
    insta::assert_snapshot!(coverage_text(eleven_of_twelve()), @r"
    autoscaler 11/12 (Bad)
    node-12 is 156 MB short of memory: the job needs 256 MB, and 100 of 4,096 MB are free. Allocated to: shop/cache (3,996 MB).
    Moving one allocation would free enough capacity.
    ");
}

#[test]
fn every_reason_is_listed_with_the_jobs_that_hold_the_capacity() {
    let over_allocated =
        Node { reserved: Resources { memory: 3000, ..Resources::default() }, drivers: [].into(), ..node("n") };
    let mut cluster = cluster([over_allocated]);
    let mut old = service("old", 1, 700);
    let mut agent = system("agent", 64);
    let port = Port { label: "http".into(), number: Some(80), host_network: "default".into(), ignore_collision: false };
    old.groups[0].network.ports.push(port.clone());
    agent.groups[0].network.ports.push(port);
    deploy(&mut cluster, old, &["n"]);
    for (name, memory) in [("a", 400), ("b", 30), ("c", 20), ("d", 10)] {
        deploy(&mut cluster, service(name, 1, memory), &["n"]);
    }
    cluster.put_job(agent);
    insta::assert_snapshot!(coverage_text(cluster), @r"
    agent 0/1 (Bad)
    n has no docker driver.
    n has given port 80 (http) to old.
    n is 128 MB short of memory: the job needs 64 MB, and its 1,096 MB are over-allocated by 64. Allocated to: old (700 MB), a (400 MB), b (30 MB), 2 other jobs (30 MB).
    ");
}

#[test]
fn an_unavailable_node_is_listed_and_a_lost_allocation_does_not_count() {
    let mut cluster =
        cluster([node("a"), Node { eligible: false, ..node("b") }, Node { status: NodeStatus::Down, ..node("c") }]);
    deploy(&mut cluster, system("agent", 64), &["a", "c"]);
    cluster.put_job(plimsoll_cluster::model::Job { pool: "gpu".into(), ..system("nowhere", 64) });
    insta::assert_snapshot!(coverage_text(cluster), @r"
    agent 1/1, 1 ineligible, 1 down (Warning)
    b is marked ineligible.
    c is down.
    nowhere 0/0 (Warning)
    a is in the node pool “default”, but the job's pool is “gpu”.
    b is in the node pool “default”, but the job's pool is “gpu”.
    c is in the node pool “default”, but the job's pool is “gpu”.
    ");
}

#[test]
fn a_constraint_that_cannot_be_checked_is_unknown_and_never_fits() {
    let mut cluster = cluster([node("n")]);
    let mut agent = system("agent", 64);
    agent.constraints.push(Constraint::new("${meta.rack}", "sounds_like", "1"));
    cluster.put_job(agent);
    insta::assert_snapshot!(coverage_text(cluster), @r"
    agent 0/1 (Unknown)
    n cannot be checked: Plimsoll cannot evaluate the constraint ${meta.rack} sounds_like 1.
    ");
}

#[test]
fn incomplete_data_shows_no_green_and_no_plan() {
    let mut complete = eleven_of_twelve();
    deploy(&mut complete, system("tiny", 1), &(1..=12).map(|number| format!("node-{number:02}")).collect_vec());
    let pages = all_pages(&region_state(complete.clone()), &viewer());
    assert!(
        pages.contains(r#""tone":"good""#) && pages.contains(r#""alloc":"#) && pages.contains(r#""remedy":{"moves""#)
    );

    let mut partial = complete.clone();
    let mut unreadable = complete.clone();
    Arc::make_mut(&mut partial.region_info).visibility = Visibility::Partial;
    Arc::make_mut(&mut unreadable.region_info).unreadable.insert("allocation x".into(), "it is odd".into());
    let stale = RegionState {
        sync_status: SyncStatus::Unreachable { since: None, cause: String::new() },
        ..region_state(complete)
    };
    for incomplete in [region_state(partial), region_state(unreadable), stale] {
        let pages = all_pages(&incomplete, &viewer());
        assert!(
            !pages.contains(r#""tone":"good""#)
                && !pages.contains(r#""alloc":"#)
                && !pages.contains(r#""remedy":{"moves""#)
        );
    }
}

#[test]
fn allocations_in_a_hidden_namespace_show_as_unnamed_load() {
    let audience = Audience { namespaces: Some(["default".to_owned()].into()), ..viewer() };
    let mut cluster = eleven_of_twelve();
    cluster.put_job(system("shop/kiosk", 5000));
    cluster.put_job(service("web", 1, 4000));
    let pages = all_pages(&region_state(cluster.clone()), &audience);
    assert!(["shop", "cache", "kiosk"].iter().all(|word| !pages.contains(word)), "{pages}");
    insta::assert_snapshot!(coverage_text_for(&audience, cluster), @r"
    autoscaler 11/12 (Bad)
    node-12 is 156 MB short of memory: the job needs 256 MB, and 100 of 4,096 MB are free. Allocated to: other work (3,996 MB).
    Moving one allocation would free enough capacity.
    ");
}

#[test]
fn secret_meta_is_redacted_in_reasons_and_unknown_in_a_snapshot() {
    let mut cluster = cluster([Node { meta: [("API_TOKEN".to_owned(), "hunter2".to_owned())].into(), ..node("n") }]);
    let mut agent = system("agent", 64);
    agent.constraints.push(Constraint::new("${meta.API_TOKEN}", "=", "hunter3"));
    cluster.put_job(agent);
    let snapshot = Snapshot::of(&cluster, &viewer().redaction, Timestamp(0));
    assert!(!serde_json::to_string(&snapshot).unwrap().contains("hunter"));
    insta::assert_snapshot!(format!("{}\n{}", coverage_text(cluster), coverage_text(snapshot.into_cluster())), @r"
    agent 0/0 (Warning)
    n fails the constraint ${meta.API_TOKEN} = [redacted]: it has “[redacted]”.
    agent 0/1 (Unknown)
    n cannot be checked: Plimsoll cannot evaluate the constraint ${meta.API_TOKEN} = [redacted].
    ");
}

#[test]
fn extreme_values_do_not_overflow() {
    let mut cluster = eleven_of_twelve();
    let extreme = |amount| Resources { cpu: amount, memory: amount, disk: amount };
    cluster.put_node(Node { total: extreme(i64::MIN), reserved: extreme(i64::MAX), ..node("node-01") });
    cluster.put_node(Node { total: extreme(i64::MAX), reserved: extreme(i64::MIN), ..node("node-02") });
    deploy(&mut cluster, service("huge", 2, i64::MAX), &["node-12", "node-12"]);
    cluster.put_job(system("vast", i64::MAX));
    assert!(all_pages(&region_state(cluster), &viewer()).contains("9,223,372,036,854,775,807"));
}
