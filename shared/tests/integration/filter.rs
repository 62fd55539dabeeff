//! Tests of the heatmap's filter.

use itertools::Itertools;
use plimsoll_shared::chart::{HeatmapMode, HeatmapQuery, NodeFilter, Scene};
use plimsoll_shared::domain::SchedulingStatus;
use plimsoll_shared::text::url_encode;

use crate::chart::{edited, scene};

fn filtered(scene: &Scene, filter: &str) -> Scene {
    Scene { query: HeatmapQuery { filter: filter.into(), ..HeatmapQuery::default() }, ..scene.clone() }
}

fn filtered_ids(scene: &Scene, filter: &str) -> String {
    filtered(scene, filter).filtered_cells().iter().map(|cell| cell.id.as_str()).join(" ")
}

#[test]
fn filter_supports_text_fields_and_comparisons() {
    let scene = edited(scene(12, 3), |cells| {
        cells[4].name = "Big Ü box".into();
        cells[8].name = "web-8.example.com".into();
        cells[5].status = SchedulingStatus::Draining;
        cells[6].missing_jobs = vec!["ops/agent".into()];
        cells[7].tags = [("meta.rack".into(), "r 1".into())].into();
    });
    let cases = [
        ("node-1", "1 10 11"),
        ("ü BIG", "4"),
        ("\"ü big\"", ""),
        ("pool=pool-1 -big", "1 7 10"),
        ("pool!=pool-0,pool-1", "2 5 8 11"),
        ("status=draining", "5"),
        ("lacks=ops/agent", "6"),
        ("lacks=agent", "6"),
        ("lacks=shop/agent", ""),
        ("${meta.rack}=\"r 1\"", "7"),
        ("memory>8% memory<11", "9 10"),
        ("memory>=10 allocs<=1", "10 11"),
        ("\"pool=pool-1\"", ""),
        ("memory>NaN", ""),
        ("name=node-1", "1"),
        ("NAME=NODE-1, node-2", "1 2"),
        ("name=web-8", "8"),
        ("memory=10", "10"),
        ("memory != 0 memory < 3", "1 2"),
        ("memory > 9 pool = pool-2", "11"),
        ("Memory >=11", "11"),
        ("datacenter=DC1 node-11", "11"),
        ("class= node-11", "11"),
    ];
    assert_eq!(
        cases.map(|(filter, _)| (filter, filtered_ids(&scene, filter))),
        cases.map(|(filter, ids)| (filter, ids.to_owned()))
    );

    let invalid = Scene { query: HeatmapQuery { filter: "rack=r1".into(), ..HeatmapQuery::default() }, ..scene };
    assert_eq!(
        invalid.omission_note(0).unwrap(),
        "No node matches the filter. There is no field rack. For a meta key, write meta.rack=r1."
    );
}

#[test]
fn a_negated_term_that_is_probably_mistyped_gets_a_warning() {
    let warnings = ["-rack=r1", "-meta.rak=r1", "pool!=pol-1", "-used_cpu>5", "-pool=pool-1", "-zebra"]
        .map(|filter| filtered(&scene(4, 2), filter).warning().unwrap_or("none".into()));
    insta::assert_snapshot!(warnings.join("\n"), @r"
    There is no field rack. For a meta key, write meta.rack=r1.
    -meta.rak=r1 excludes no node.
    pool!=pol-1 excludes no node.
    The filter cannot use used_cpu. Colour the map by it, and sort by the highest first.
    none
    none
    ");
}

#[test]
fn every_filter_has_a_valid_form_that_selects_the_same_nodes() {
    let scene = scene(4, 2);
    for filter in ["-rack=r1", "rack = r1", "memory>x node", "-memory>x pool=pool-1", "-\"a b\"=c", "=", "memory >"] {
        let valid = NodeFilter::parse(filter).to_valid_text();
        assert!(HeatmapQuery::validate(&format!("filter={}", url_encode(&valid))).is_ok(), "{valid}");
        assert_eq!(filtered_ids(&scene, &valid), filtered_ids(&scene, filter), "{filter}");
    }
}

#[test]
fn asking_for_the_allocations_of_too_many_nodes_gets_a_warning() {
    let warning = |nodes| {
        let mut scene = scene(nodes, 1);
        scene.query.mode = Some(HeatmapMode::Allocations);
        scene.warning()
    };
    assert_eq!(warning(120), None);
    assert!(warning(121).unwrap().starts_with("121 nodes are too many to show their allocations."));
}
