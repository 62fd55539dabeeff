//! Tests the two things that live pages depend on: page URLs and JSON patches.

use plimsoll_shared::chart::{HeatmapMode, HeatmapQuery, Metric, NodeField, SortOrder};
use plimsoll_shared::domain::Setting;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::live::patch::{Patch, PatchMismatch};
use plimsoll_shared::url::{FitQuery, PageRoute, PageUrl, PlanQuery};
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
    let mut held = old.clone();
    if let Some(patch) = Patch::between(old, new) {
        let sent: Patch = serde_json::from_str(&serde_json::to_string(&patch).unwrap()).unwrap();
        sent.apply(&mut held).unwrap();
    }
    held
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn a_url_round_trips_with_any_name(a in r"(%25|%41|[ /?&=#+<é節]|\w){1,8}", b in r"\PC{1,8}") {
        let request = PlanQuery::read(|name| if name == "goal" { vec![a.clone()] } else { vec![b.clone(), a.clone()] });
        let job = PageRoute::JobCoverage(JobKey::new(&a, &b));
let nodes = PageRoute::Drain(vec![a.clone(), b.clone()]);
        let places = [PageRoute::Node(a.clone()), PageRoute::Alloc((&a).into()), job, nodes, PageRoute::Rebalance(request), PageRoute::WhatIf(FitQuery::default()), PageRoute::Scheduler([(Setting::Algorithm, a.clone())].into())];
        for route in places {
            let heatmap = HeatmapQuery { metric: Metric::Cpu, grouping: NodeField::Datacenter, ..HeatmapQuery::default() };
            let link = PageUrl { route, region: Some(b.clone()), heatmap, all_nodes: true, embed: true };
            prop_assert_eq!(PageUrl::parse(&link.to_string()), link);
        }
        let grouping = NodeField::Tag(format!("meta.{a}"));
let job = Some(b.clone());
        let heatmap = HeatmapQuery { mode: Some(HeatmapMode::Jobs), metric: Metric::UsedCpu, grouping, order: SortOrder::Lowest, filter: a, job, table: true };
        let link = PageUrl { heatmap, ..PageRoute::Placement.into() };
        prop_assert_eq!(PageUrl::parse(&link.to_string()), link);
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
