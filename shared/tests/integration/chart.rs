//! Tests of the heatmap's layout, drawing, filter and CSV export.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::api::{Block, Cell};
use plimsoll_shared::chart::{
    Direction, Field, Layout, Lens, Metric, Mode, Order, Picture, Piece, Rect, Scene, Table, Theme,
};
use plimsoll_shared::domain::{Gauge, Standing};
use plimsoll_shared::ids::JobKey;
use plotters::prelude::{IntoDrawingArea, SVGBackend};
use proptest::prelude::*;

fn scene(count: usize, pools: usize) -> Scene {
    let cell = |n: usize| Cell {
        id: (&n.to_string()).into(),
        name: format!("node-{n}"),
        datacenter: "dc1".into(),
        pool: format!("pool-{}", n % pools),
        cpu: Gauge { used: 1, of: 4 },
        memory: Gauge { used: n as i64 % 100, of: 100 },
        allocs: 1,
        ..Cell::default()
    };
    let lens = Lens { mode: Some(Mode::Nodes), ..Lens::default() };
    Scene { cells: Arc::new((0..count).map(cell).collect()), lens, ..Scene::default() }
}

fn edited(mut scene: Scene, edit: impl FnOnce(&mut Vec<Cell>)) -> Scene {
    edit(Arc::make_mut(&mut scene.cells));
    scene
}

/// A scene with one expanded node of 10,000 MB, and one allocation for each of `sizes`.
fn holding(sizes: &[i64]) -> Scene {
    let block = |(n, &memory): (usize, &i64)| {
        let (id, job) = ((&n.to_string()).into(), Some(JobKey::new("default", "web")));
        Block { id, name: format!("web[{n}]"), job, status: "running".into(), settled: true, cpu: 1, memory, disk: 1 }
    };
    edited(Scene { lens: Lens::default(), ..scene(1, 1) }, |cells| {
        cells[0].memory = Gauge { used: sizes.iter().sum(), of: 10_000 };
        cells[0].blocks = Some(sizes.iter().enumerate().map(block).collect());
    })
}

fn svg(scene: &Scene, height: i32) -> String {
    let layout = Layout::new(scene, 800, height);
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (800, layout.height as u32)).into_drawing_area();
    Picture { scene, layout: &layout, theme: Theme::Light }.draw(&area).unwrap();
    drop(area);
    svg
}

fn overlap(a: Rect, b: Rect) -> bool {
    a.x < b.right() && b.x < a.right() && a.y < b.bottom() && b.y < a.bottom()
}

fn shown(scene: &Scene, filter: &str) -> String {
    let scene = Scene { lens: Lens { filter: filter.into(), ..Lens::default() }, ..scene.clone() };
    scene.shown().iter().map(|cell| cell.id.as_str()).join(" ")
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn every_cell_has_a_place_of_its_own_that_a_pointer_and_the_keys_reach(count in 1..200usize, pools in 1..70usize, width in 200..1400) {
        let layout = Layout::new(&scene(count, pools), width, 500);
        prop_assert_eq!(layout.pieces().iter().map(|(piece, _)| piece).unique().count(), count);
        let mut from = None;
        for (piece, rect) in layout.pieces() {
            prop_assert!(rect.x >= 0 && rect.right() <= width && rect.bottom() <= layout.height);
            prop_assert_eq!(layout.hit(rect.x, rect.y), Some(piece));
            prop_assert_eq!(layout.hit(rect.right() - 1, rect.bottom() - 1), Some(piece));
            prop_assert_eq!(layout.step(from.replace(piece), Direction::Right), Some(piece));
        }
        prop_assert_eq!(layout.hit(-1, 30).or(layout.hit(10, layout.height + 200)), None);
    }

    #[test]
    fn an_open_cell_gives_each_allocation_its_share_of_the_area(sizes in prop::collection::vec(300..1_000i64, 1..10)) {
        let layout = Layout::new(&holding(&sizes), 1_200, 760);
        let ((_, tile), blocks) = layout.pieces().split_first().unwrap();
        prop_assert!(blocks.iter().array_combinations().all(|[(_, a), (_, b)]| !overlap(*a, *b)));
        let (_, all) = Layout::new(&holding(&[10_000]), 1_200, 760).pieces()[1];
        let area = |rect: &Rect| f64::from((rect.width + 1) * (rect.height + 1));
        for ((_, rect), size) in blocks.iter().zip_eq(&sizes) {
            prop_assert!(rect.x > tile.x && rect.right() < tile.right() && rect.bottom() < tile.bottom());
            prop_assert!((area(rect) / area(&all) * 10_000.0 / *size as f64 - 1.0).abs() < 0.2);
        }
    }
}

#[test]
fn ten_thousand_nodes_fit_one_screen() {
    let layout = Layout::new(&scene(10_000, 3), 1200, 760);
    assert!(layout.height <= 760 && layout.nodes() == 10_000);
}

#[test]
fn a_value_for_each_node_does_not_make_the_map_endless() {
    let layout = Layout::new(&scene(10_000, 10_000), 1200, 760);
    assert!(layout.height < 5_000 && layout.nodes() == 10_000, "{}", layout.height);
}

#[test]
fn nothing_moves_under_the_pointer_and_a_new_node_still_shows() {
    let mut before = scene(30, 2);
    before.lens.order = Order::Highest;
    let after = edited(before.clone(), |cells| {
        cells[0].memory.used = 99;
        cells[7].id = "new".into();
    });
    let old = Layout::new(&before, 900, 500);
    let (held, free) = (old.held(&after, None), Layout::new(&after, 900, 500));
    assert_eq!(held.pieces()[..30], *old.pieces());
    assert!(held.place(&Piece::Node("new".into())).unwrap().y > old.height);
    assert_eq!(free.pieces()[0].0, Piece::Node("0".into()));

    let (old, after) = (Layout::new(&holding(&[900, 500]), 900, 500), holding(&[100, 500]));
    assert_eq!(old.held(&after, Some(&"0".into())), old);
    assert_eq!(old.held(&after, None), Layout::new(&after, 900, 500));
}

#[test]
fn no_state_is_told_by_colour_alone_even_in_a_tiny_cell() {
    let variants: [fn(&mut Cell); 7] = [
        |_| {},
        |cell| cell.standing = Standing::Ineligible,
        |cell| cell.standing = Standing::Draining,
        |cell| cell.standing = Standing::Down,
        |cell| cell.lacks = vec!["agent".into()],
        |cell| cell.uncertain = true,
        |cell| cell.memory.of = 0,
    ];
    let colours = regex::Regex::new(r"#\w{6}|(?s)<text.*?</text>").unwrap();
    let shapes = variants
        .map(|vary| colours.replace_all(&svg(&edited(scene(1, 1), |cells| vary(&mut cells[0])), 0), "").into_owned());
    assert!(shapes.iter().all_unique(), "{shapes:?}");
}

#[test]
fn a_long_name_keeps_both_its_ends() {
    let drawn =
        svg(&edited(scene(1, 1), |cells| cells[0].name = "prod-euwest1-general-purpose-worker-0042".into()), 500);
    assert!(drawn.contains("prod-eu") && drawn.contains("…") && drawn.contains("er-0042"), "{drawn}");
}

#[test]
fn a_groups_free_room_leaves_out_what_nomad_cannot_use() {
    let scene = edited(scene(3, 1), |cells| {
        cells[1].standing = Standing::Draining;
        cells[2].memory.used = 150;
    });
    assert!(svg(&scene, 500).contains("2 of 3 nodes · 75% · 100 MB and 6 MHz free"), "{}", svg(&scene, 500));
}

#[test]
fn a_filter_takes_words_fields_and_bounds() {
    let scene = edited(scene(12, 3), |cells| {
        (cells[4].name, cells[5].standing) = ("Big Ü box".into(), Standing::Draining);
        (cells[6].lacks, cells[7].tags) = (vec!["ops/agent".into()], [("meta.rack".into(), "r 1".into())].into());
    });
    let cases = [
        ("node-1", "1 10 11"),
        ("ü BIG", "4"),
        ("\"ü big\"", ""),
        ("pool=pool-1 -big", "1 7 10"),
        ("pool!=pool-0,pool-1", "2 5 8 11"),
        ("status=draining", "5"),
        ("lacks=ops/agent", "6"),
        ("${meta.rack}=\"r 1\"", "7"),
        ("memory>8% memory<11", "9 10"),
        ("memory>=10 allocs<=1", "10 11"),
        ("\"pool=pool-1\"", ""),
        ("memory>NaN", ""),
    ];
    assert_eq!(cases.map(|(filter, _)| (filter, shown(&scene, filter))), cases.map(|(it, ids)| (it, ids.to_owned())));

    let mistaken = Scene { lens: Lens { filter: "rack=r1".into(), ..Lens::default() }, ..scene };
    assert_eq!(
        mistaken.remark(0).unwrap(),
        "No node matches the filter. There is no field rack. For a meta key, write meta.rack=r1."
    );
}

#[test]
fn names_stay_text_in_a_spreadsheet_and_no_data_is_not_zero() {
    let names =
        ["=cmd|' /c calc'!A1", " @x", "007", "1e5", "10.0.0.1", "true", "a,\"b\"\n節", "7up", "MAR-01", "maria"];
    let mut scene = edited(scene(names.len(), 1), |cells| {
        cells.iter_mut().zip(names).for_each(|(cell, name)| cell.name = name.into());
    });
    (scene.lens.metric, scene.lens.grouping) = (Metric::UsedCpu, Field::Nothing);
    let csv = Table::of(&scene).csv();
    assert!(csv.starts_with('\u{feff}') && csv.ends_with("\r\n"));
    insta::assert_snapshot!(csv.replace(['\r', '\u{feff}'], ""));
}
