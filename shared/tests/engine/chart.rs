use itertools::Itertools;
use plimsoll_shared::chart::{Direction, Grouping, Layout, Metric, Picture, Theme};
use plimsoll_shared::view::{Cell, Gauge, Standing};
use plotters::prelude::{IntoDrawingArea, SVGBackend};
use proptest::prelude::*;

fn cells(count: usize, pools: usize) -> Vec<Cell> {
    let cell = |n: usize| Cell {
        id: (&n.to_string()).into(),
        name: format!("node-{n}"),
        datacenter: "dc1".into(),
        pool: format!("pool-{}", n % pools),
        standing: Standing::Ready,
        cpu: Gauge { used: 1, of: 4 },
        memory: Gauge { used: 1, of: 2 },
        allocs: 1,
        lacks: Vec::new(),
        uncertain: false,
    };
    (0..count).map(cell).collect()
}

fn svg(cells: &[Cell], height: i32) -> String {
    let layout = Layout::new(cells, Grouping::Pool, 800, height);
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, (800, layout.height as u32)).into_drawing_area();
    Picture { cells, layout: &layout, metric: Metric::Memory, theme: Theme::Light, ringed: &[] }.draw(&area).unwrap();
    drop(area);
    svg
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn every_cell_has_a_place_of_its_own_that_a_pointer_and_the_keys_reach(count in 1..200usize, pools in 1..6usize, width in 200..1400) {
        let layout = Layout::new(&cells(count, pools), Grouping::Pool, width, 500);
        let places = layout.places().collect_vec();
        prop_assert_eq!(places.iter().map(|(position, _)| *position).sorted().collect_vec(), (0..count).collect_vec());
        let mut from = None;
        for (position, rect) in places {
            prop_assert!(rect.x >= 0 && rect.right() <= width && rect.bottom() <= layout.height);
            prop_assert_eq!(layout.hit(rect.x, rect.y), Some((position, rect)));
            prop_assert_eq!(layout.hit(rect.right() - 1, rect.bottom() - 1), Some((position, rect)));
            prop_assert_eq!(layout.step(from.replace(rect), Direction::Right), Some(position));
        }
        prop_assert_eq!(layout.hit(-1, 30).or(layout.hit(10, layout.height + 200)), None);
    }
}

#[test]
fn ten_thousand_nodes_fit_one_screen() {
    let layout = Layout::new(&cells(10_000, 3), Grouping::Pool, 1200, 760);
    assert!(layout.height <= 760 && layout.places().count() == 10_000);
}

#[test]
fn no_state_is_told_by_colour_alone_even_in_a_tiny_cell() {
    let variants: [fn(&mut Cell); 6] = [
        |_| {},
        |cell| cell.standing = Standing::Ineligible,
        |cell| cell.standing = Standing::Draining,
        |cell| cell.standing = Standing::Down,
        |cell| cell.lacks = vec!["agent".into()],
        |cell| cell.uncertain = true,
    ];
    let shapes = variants.map(|vary| {
        let mut one = cells(1, 1);
        vary(&mut one[0]);
        svg(&one, 0).split("points=").skip(1).map(|rest| rest.split('/').next().unwrap().to_owned()).collect_vec()
    });
    assert!(shapes.iter().all_unique(), "{shapes:?}");
}

#[test]
fn a_long_name_keeps_both_its_ends() {
    let mut one = cells(1, 1);
    one[0].name = "prod-euwest1-general-purpose-worker-0042".into();
    let drawn = svg(&one, 500);
    assert!(drawn.contains("prod-eu") && drawn.contains("…") && drawn.contains("er-0042"), "{drawn}");
}
