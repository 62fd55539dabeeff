//! Tests the two things that live pages depend on: page URLs and JSON patches.

use plimsoll_shared::chart::{HeatmapMode, HeatmapQuery, Metric, NodeField, SortOrder};
use plimsoll_shared::domain::{MaintenanceKind, Scope, Setting};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::live::patch::{Patch, PatchMismatch};
use plimsoll_shared::live::{ViewRevision, find_build};
use plimsoll_shared::url::{
    CompareQuery, DrainQuery, EventsQuery, FitQuery, JobsQuery, MaintenanceQuery, PageRoute, PageUrl, PlanQuery,
};
use proptest::prelude::*;
use serde_json::{Value, json};

fn json_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), (0..3).prop_map(Value::from)];
    leaf.prop_recursive(3, 24, 5, |inner| {
        let row = ("[a-e]", inner.clone()).prop_map(|(id, value)| json!({"id": id, "value": value}));
        prop_oneof![
            prop::collection::vec(row, 0..5).prop_map(Value::from),
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map("[a-c]", inner, 0..3).prop_map(|fields| json!(fields)),
        ]
    })
}

fn patched(old: &Value, new: &Value) -> Value {
    let mut value = old.clone();
    if let Some(patch) = Patch::between(old, new) {
        let sent: Patch = serde_json::from_str(&serde_json::to_string(&patch).unwrap()).unwrap();
        sent.apply(&mut value).unwrap();
    }
    value
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn a_url_round_trips_with_any_name(a in r"(%25|%41|[ /?&=#+<é節]|\w){1,8}", b in r"\PC{1,8}") {
        let text = || Some(b.clone());
        let plan_query = PlanQuery {
            scope: Scope {
                pool: text(),
                datacenter: text(),
                class: text(),
                namespace: text(),
                job: text(),
                node: text(),
            },
            goal: Some(a.clone()),
            tolerance: text(),
            max_moves: text(),
            max_fence: text(), method: text(), accept: Some(a.clone()), swap: vec![a.clone()],
            exact: text(),
            no_headroom: text(),
            exclude: vec![b.clone(), a.clone()],
            allow: vec![b.clone(), a.clone()],
        };
        let job = PageRoute::JobCoverage(JobKey::new(&a, &b));
        let routes = [
            PageRoute::Node(a.clone()),
            PageRoute::Alloc((&a).into()),
            job,
            PageRoute::Drain(DrainQuery::of(vec![a.clone(), b.clone()])),
            PageRoute::JobFile,
            PageRoute::MaintenancePlan(MaintenanceQuery::of(MaintenanceKind::Drain, vec![a.clone(), b.clone()])),
            PageRoute::Maintenance((&a).into()),
            PageRoute::Rebalance(plan_query),
            PageRoute::WhatIf(FitQuery::default()),
            PageRoute::Scheduler([(Setting::Algorithm, a.clone())].into()),
            PageRoute::History(EventsQuery { kind: vec![a.clone()], job: text(), node: text(), ..Default::default() }),
            PageRoute::Gap { job: JobKey::new(&a, &b), node: a.clone(), opened: text() },
            PageRoute::Compare(CompareQuery { from: text(), to: text() }),
        ];
        for route in routes {
            let grouping = NodeField::Datacenter;
            let heatmap = HeatmapQuery { metric: Metric::Cpu, grouping, ..HeatmapQuery::default() };
            let url = PageUrl { route, region: Some(b.clone()), heatmap, all_nodes: true, embed: true, ..PageUrl::default() };
            prop_assert_eq!(PageUrl::parse(&url.to_string()), url);
        }
        let heatmap = HeatmapQuery {
            mode: Some(HeatmapMode::Jobs),
            metric: Metric::UsedCpu,
            grouping: NodeField::Tag(format!("meta.{a}")),
            order: SortOrder::Lowest,
            filter: a,
            job: Some(b.clone()),
            table: true,
        };
        let jobs = JobsQuery { namespace: text(), filter: text(), sort: text(), limit: text() };
        for url in [PageRoute::Jobs(jobs).into(), PageUrl { finding: text(), at: text(), ..PageUrl::default() }] {
            prop_assert_eq!(PageUrl::parse(&url.to_string()), url);
        }
        let url = PageUrl { heatmap, node: text(), ..PageRoute::Placement.into() };
        prop_assert_eq!(PageUrl::parse(&url.to_string()), url);
    }

    #[test]
    fn a_patch_turns_any_value_into_any_other(old in json_value(), new in json_value()) {
        prop_assert_eq!(patched(&old, &new), new);
    }
}

#[test]
fn a_patch_for_another_view_is_refused() {
    let patch = Patch::between(&json!([{"id": "a", "n": 1}]), &json!([{"id": "a", "n": 2}])).unwrap();
    assert_eq!(patch.clone().apply(&mut json!([{"id": "b"}])), Err(PatchMismatch));
    assert_eq!(patch.apply(&mut json!({})), Err(PatchMismatch));
}

#[test]
fn urls_keep_their_documented_format() {
    assert_eq!(
        PageUrl::parse("/coverage/shop/a%2Fb/?scope=all&utm=1&region=").to_string(),
        "/coverage/shop/a%2Fb?scope=all"
    );
    assert_eq!(PageUrl::parse("/nodes/a+b%2541").route, PageRoute::Node("a+b%41".into()));
    assert_eq!(PageUrl::parse("/nodes").route, PageRoute::NotFound);
}

#[test]
fn the_base_path_is_removed_only_if_it_is_a_complete_segment() {
    let route = |base_path, url| PageUrl::parse_with_base(base_path, url).route;
    assert_eq!(route("/ops", "/ops/coverage"), PageRoute::Coverage);
    assert_eq!(route("/ops", "/ops?region=eu"), PageRoute::Overview);
    assert_eq!(route("/ops", "/ops"), PageRoute::Overview);
    assert_eq!(route("/cover", "/coverage"), PageRoute::Coverage);
}

#[test]
fn an_embedded_page_opens_other_pages_in_a_new_tab() {
    let needs_new_tab = |from, to| PageUrl::parse(from).needs_new_tab_for(&PageUrl::parse(to));
    assert!(!needs_new_tab("/placement?embed=1", "/placement?embed=1&metric=cpu"));
    assert!(needs_new_tab("/placement?embed=1", "/placement"));
    assert!(needs_new_tab("/placement?embed=1", "/rebalance?embed=1"));
    assert!(!needs_new_tab("/placement", "/rebalance"));
}

#[test]
fn a_page_belongs_to_a_tab_that_names_nothing_from_the_cluster() {
    let tab = |url| PageUrl::parse(url).route.tab().map(|route| PageUrl::from(route).to_string());
    assert_eq!(tab("/nodes/node-1").unwrap(), "/placement");
    assert_eq!(tab("/coverage/default/agent").unwrap(), "/coverage");
    assert_eq!(tab("/rebalance?job=web").unwrap(), "/rebalance");
    assert_eq!(tab("/what-if?drain=node-1").unwrap(), "/what-if");
    assert_eq!(tab("/no-such-page"), None);
}

#[test]
fn the_build_is_found_in_a_full_update_of_any_shape() {
    let current = serde_json::to_string(&ViewRevision::default().full_update("old")).unwrap();
    assert_eq!(find_build(&current).as_deref(), Some("old"));

    let future = r#"{"whole": {"cells": 7, "extra": [{"build": "wrong"}], "build": "new"}}"#;
    assert_eq!(find_build(future).as_deref(), Some("new"));
    assert_eq!(find_build(&format!(r#"[{{"beat": {{"now": 1}}}}, {future}]"#)).as_deref(), Some("new"));
    assert_eq!(find_build(r#"{"patch": {"build": "wrong"}}"#), None);
    assert_eq!(find_build("not JSON"), None);
}

#[test]
fn a_wall_needs_embed_and_keeps_the_parameters_of_a_large_map() {
    let reprinted = |url| PageUrl::parse(url).to_string();
    assert_eq!(reprinted("/placement?embed=1&wall=1&metric=used_cpu&table=1"), "/?metric=used_cpu&embed=1&wall=1");
    assert_eq!(reprinted("/placement?wall=1"), "/placement");
    assert_eq!(reprinted("/coverage?embed=1&wall=1"), "/coverage?embed=1");
}

#[test]
fn counting_all_nodes_is_kept_between_the_coverage_pages_only() {
    let url = PageUrl::parse("/coverage?scope=all");
    let job = PageRoute::JobCoverage(JobKey::new("default", "agent"));
    assert_eq!(url.with_route(job).to_string(), "/coverage/default/agent?scope=all");
    assert_eq!(url.with_route(PageRoute::Placement).to_string(), "/placement");
}
