//! Tests of the heatmap's layout, drawing and CSV export.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::api::{AllocBlock, LinkTarget, NodeCell};
use plimsoll_shared::chart::MapHeight::{About, Fill};
use plimsoll_shared::chart::{
    Direction, HeatmapAction, HeatmapMode, HeatmapQuery, HeatmapRenderer, HitTarget, Layout, Metric, NodeField, Rect,
    Scene, Selectable, SortOrder, Table, Theme,
};
use plimsoll_shared::domain::SchedulingStatus::{Ineligible, Ready};
use plimsoll_shared::domain::{Gauge, SchedulingStatus};
use plimsoll_shared::ids::JobKey;
use plotters::prelude::{IntoDrawingArea, SVGBackend};
use proptest::prelude::*;

pub fn scene(count: usize, pools: usize) -> Scene {
    let cell = |n: usize| NodeCell {
        id: (&n.to_string()).into(),
        name: format!("node-{n}"),
        datacenter: "dc1".into(),
        pool: format!("pool-{}", n % pools),
        cpu: Gauge { used: 1, of: 4 },
        memory: Gauge { used: n as i64 % 100, of: 100 },
        allocs: 1,
        ..NodeCell::default()
    };
    let query = HeatmapQuery { mode: Some(HeatmapMode::Nodes), ..HeatmapQuery::default() };
    Scene { cells: Arc::new((0..count).map(cell).collect()), query, ..Scene::default() }
}

pub fn edited(mut scene: Scene, edit: impl FnOnce(&mut Vec<NodeCell>)) -> Scene {
    edit(Arc::make_mut(&mut scene.cells));
    scene
}

/// A scene with one expanded node of 10,000 MB, and one allocation for each of `sizes`.
pub fn node_with_allocs(sizes: &[i64]) -> Scene {
    let block = |(n, &memory): (usize, &i64)| {
        let id = (&n.to_string()).into();
        let job = Some(JobKey::new("default", "web"));
        AllocBlock {
            id,
            name: format!("web[{n}]"),
            job,
            status: "running".into(),
            settled: true,
            movable: true,
            cpu: 1,
            memory,
            disk: 1,
            usage: None,
        }
    };
    edited(Scene { query: HeatmapQuery::default(), ..scene(1, 1) }, |cells| {
        cells[0].memory = Gauge { used: sizes.iter().sum(), of: 10_000 };
        cells[0].blocks = Some(sizes.iter().enumerate().map(block).collect());
    })
}

fn svg(scene: &Scene, height: i32) -> String {
    svg_in(Theme::Light, scene, height)
}

pub fn svg_in(theme: Theme, scene: &Scene, height: i32) -> String {
    let layout = Layout::new(scene, 800, About(height));
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (800, layout.height as u32)).into_drawing_area();
    HeatmapRenderer { scene, layout: &layout, theme }.draw(&area).unwrap();
    drop(area);
    svg
}

fn overlap(a: Rect, b: Rect) -> bool {
    a.x < b.right() && b.x < a.right() && a.y < b.bottom() && b.y < a.bottom()
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn every_cell_is_in_bounds_and_reachable_by_pointer_and_keyboard(
        count in 1..200usize,
        pools in 1..70usize,
        width in 200..1400,
    ) {
        let layout = Layout::new(&scene(count, pools), width, About(500));
        prop_assert_eq!(layout.targets().iter().map(|(target, _)| target).unique().count(), count);
        let mut from = None;
        for (target, rect) in layout.targets() {
            prop_assert!(rect.x >= 0 && rect.right() <= width && rect.bottom() <= layout.height);
            prop_assert_eq!(layout.target_at(rect.x, rect.y), Some(target));
            prop_assert_eq!(layout.target_at(rect.right() - 1, rect.bottom() - 1), Some(target));
            prop_assert_eq!(layout.neighbour(from.replace(target), Direction::Right), Some(target));
        }
        prop_assert_eq!(layout.target_at(-1, 30).or(layout.target_at(10, layout.height + 200)), None);
    }

    #[test]
    fn expanded_cell_sizes_each_allocation_by_its_memory(sizes in prop::collection::vec(300..1_000i64, 1..10)) {
        let layout = Layout::new(&node_with_allocs(&sizes), 1_200, About(760));
        let ((_, tile), blocks) = layout.targets().split_first().unwrap();
        prop_assert!(blocks.iter().array_combinations().all(|[(_, a), (_, b)]| !overlap(*a, *b)));
        let (_, all) = Layout::new(&node_with_allocs(&[10_000]), 1_200, About(760)).targets()[1];
        let area = |rect: &Rect| f64::from((rect.width + 1) * (rect.height + 1));
        for ((_, rect), size) in blocks.iter().zip_eq(&sizes) {
            prop_assert!(rect.x > tile.x && rect.right() < tile.right() && rect.bottom() < tile.bottom());
            prop_assert!((area(rect) / area(&all) * 10_000.0 / *size as f64 - 1.0).abs() < 0.2);
        }
    }
}

#[test]
fn ten_thousand_nodes_fit_one_screen() {
    let layout = Layout::new(&scene(10_000, 3), 1200, About(760));
    assert!(layout.height <= 760 && layout.node_count() == 10_000);
}

#[test]
fn map_height_is_bounded_when_every_node_has_its_own_group() {
    let layout = Layout::new(&scene(10_000, 10_000), 1200, About(760));
    assert!(layout.height < 5_000 && layout.node_count() == 10_000, "{}", layout.height);
}

#[test]
fn update_in_place_moves_no_cell_and_appends_new_nodes() {
    let mut before = scene(30, 2);
    before.query.order = SortOrder::Highest;
    let after = edited(before.clone(), |cells| {
        cells[0].memory.used = 99;
        cells[7].id = "new".into();
    });
    let old = Layout::new(&before, 900, About(500));
    let updated = old.update_in_place(&after, None);
    let rearranged = Layout::new(&after, 900, About(500));
    assert_eq!(updated.targets()[..30], *old.targets());
    assert!(updated.rect_of(&HitTarget::Node("new".into())).unwrap().y > old.height);
    assert_eq!(rearranged.targets()[0].0, HitTarget::Node("0".into()));

    let old = Layout::new(&node_with_allocs(&[900, 500]), 900, About(500));
    let after = node_with_allocs(&[100, 500]);
    assert_eq!(old.update_in_place(&after, Some(&"0".into())), old);
    assert_eq!(old.update_in_place(&after, None), Layout::new(&after, 900, About(500)));
}

#[test]
fn every_node_state_has_its_own_shape_even_in_a_tiny_cell() {
    let variants: [fn(&mut NodeCell); 7] = [
        |_| {},
        |cell| cell.status = SchedulingStatus::Ineligible,
        |cell| cell.status = SchedulingStatus::Draining,
        |cell| cell.status = SchedulingStatus::Down,
        |cell| cell.missing_jobs = vec!["agent".into()],
        |cell| cell.uncertain = true,
        |cell| cell.memory.of = 0,
    ];
    let colours = regex::Regex::new(r"#\w{6}|(?s)<text.*?</text>").unwrap();
    let shapes = variants
        .map(|vary| colours.replace_all(&svg(&edited(scene(1, 1), |cells| vary(&mut cells[0])), 0), "").into_owned());
    assert!(shapes.iter().all_unique(), "{shapes:?}");
}

#[test]
fn long_name_is_truncated_in_the_middle() {
    let drawn =
        svg(&edited(scene(1, 1), |cells| cells[0].name = "prod-euwest1-general-purpose-worker-0042".into()), 500);
    assert!(drawn.contains("prod-eu") && drawn.contains("…") && drawn.contains("er-0042"), "{drawn}");
}

#[test]
fn free_capacity_excludes_draining_and_overcommitted_nodes() {
    let scene = edited(scene(3, 1), |cells| {
        cells[1].status = SchedulingStatus::Draining;
        cells[2].memory.used = 150;
    });
    assert!(svg(&scene, 500).contains("2 of 3 nodes · 75% · 100 MB and 6 MHz free"), "{}", svg(&scene, 500));
}

#[test]
fn csv_escapes_names_and_leaves_unknown_values_empty() {
    let names =
        ["=cmd|' /c calc'!A1", " @x", "007", "1e5", "10.0.0.1", "true", "a,\"b\"\n節", "7up", "MAR-01", "maria"];
    let mut scene = edited(scene(names.len(), 1), |cells| {
        cells.iter_mut().zip(names).for_each(|(cell, name)| cell.name = name.into());
    });
    scene.query.metric = Metric::UsedCpu;
    scene.query.grouping = NodeField::Nothing;
    let csv = Table::new(&scene).to_csv();
    assert!(csv.starts_with('\u{feff}') && csv.ends_with("\r\n"));
    insta::assert_snapshot!(csv.replace(['\r', '\u{feff}'], ""));
}

#[test]
fn first_click_on_an_allocation_highlights_its_job_and_the_second_opens_it() {
    let web = JobKey::new("default", "web");
    let alloc = HitTarget::Alloc("0".into(), "0".into());
    let mut scene = node_with_allocs(&[500]);
    assert_eq!(
        HeatmapAction::for_target(&alloc, &scene, &Layout::default()),
        Some(HeatmapAction::Highlight(web.clone()))
    );

    scene.highlighted = Some(web);
    assert_eq!(
        HeatmapAction::for_target(&alloc, &scene, &Layout::default()),
        Some(HeatmapAction::Open(LinkTarget::Alloc("0".into())))
    );

    let hidden = edited(scene, |cells| cells[0].blocks.as_mut().unwrap()[0].job = None);
    assert_eq!(HeatmapAction::for_target(&alloc, &hidden, &Layout::default()), None);
}

#[test]
fn csv_keeps_its_released_headings_where_the_page_has_other_labels() {
    let mut scene = edited(scene(1, 1), |cells| cells[0].uncertain = true);
    scene.query.metric = Metric::Distance;
    scene.highlighted = Some(JobKey::new("default", "web"));
    let csv = Table::new(&scene).to_csv();
    for heading in ["Points from the peers' mean", "Copies of web", "Lacks", "Figures"] {
        assert!(csv.contains(&format!(",\"{heading}\"")), "{heading} is not in {csv}");
    }

    scene.query.mode = Some(HeatmapMode::Jobs);
    assert!(Table::new(&scene).to_csv().contains(r#""Job","Group","Node","Copies""#));
}

#[test]
fn a_map_fills_the_height_of_a_wall_and_never_exceeds_it() {
    for (nodes, pools) in [(12, 1), (40, 3), (200, 5), (1_000, 3), (10_000, 3)] {
        let layout = Layout::new(&scene(nodes, pools), 1_220, Fill(860));
        assert!((560..=860).contains(&layout.height), "{nodes} nodes: {}", layout.height);
    }
}

#[test]
fn a_heading_selects_its_whole_group_only_where_groups_can_be_selected() {
    let action_at_first_heading = |selectable| {
        let scene = Scene { selectable, ..scene(5, 2) };
        let layout = Layout::new(&scene, 400, About(500));
        HeatmapAction::for_target(layout.target_at(20, 10)?, &scene, &layout)
    };
    let names = ["node-0", "node-2", "node-4"].map(String::from).into();
    assert_eq!(action_at_first_heading(Selectable::NodesAndGroups), Some(HeatmapAction::Select(names)));
    assert_eq!(action_at_first_heading(Selectable::Nodes), None);
}

#[test]
fn a_stack_differs_from_one_allocation_at_every_size_and_on_an_ineligible_node() {
    let colours = regex::Regex::new(r"#\w{6}").unwrap();
    for (nodes, status) in [1, 60, 200, 1_000, 6_000].into_iter().cartesian_product([Ready, Ineligible]) {
        let shapes = |allocs| {
            let scene = Scene { highlighted: Some(JobKey::new("default", "web")), ..scene(nodes, 1) };
            let scene =
                edited(scene, |cells| cells[0] = NodeCell { status, highlighted_allocs: allocs, ..cells[0].clone() });
            colours.replace_all(&svg(&scene, 500), "").into_owned()
        };
        assert!(shapes(1) != shapes(3), "{nodes} nodes, {status:?}");
    }
}

#[test]
fn no_two_columns_of_a_table_have_the_same_heading() {
    for metric in Metric::ALL {
        let mut scene = scene(2, 1);
        scene.query.metric = *metric;
        for table in [Table::new(&scene), Table::of_groups(&scene)] {
            assert!(table.columns.iter().map(|column| &column.label).all_unique(), "{:?}", table.columns);
        }
    }
}
