//! Tests of measured usage. A missing or impossible reading must never be shown or counted as zero.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Node, NodeStatus, Resources};
use plimsoll_cluster::usage::readings::{MeasuredUsage, Probe, Sample};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::view;
use plimsoll_shared::api::NodeDetail;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::chart::{Layout, MapHeight, Scene};
use plimsoll_shared::domain::Reading;
use plimsoll_shared::url::PageUrl;

fn used(cpu: i64, memory: i64) -> Sample {
    Sample::used(MeasuredUsage { cpu: Some(cpu), memory: Some(memory) }, None)
}

/// Builds one host of 6,000 MHz and 4,096 MB, with an allocation of 100 MHz and `memory` MB for each sample.
fn state_with_samples(version: &str, memory: i64, host: Sample, allocs: &[Sample]) -> RegionState {
    let attributes = [("nomad.version".to_owned(), version.to_owned())].into();
    let mut cluster =
        cluster([Node { total: Resources { cpu: 6_000, memory: 4_096, disk: 9_000 }, attributes, ..node("n") }]);
    deploy(&mut cluster, service("web", allocs.len(), memory), &vec!["n"; allocs.len()]);
    let each = allocs.iter().zip(0..).map(|(sample, n)| (Probe::Alloc((&format!("web-{n}")).into()), sample.clone()));
    RegionState { readings: each.chain([(Probe::Host("n".into()), host)]).collect(), ..region_state(cluster) }
}

fn node_detail(state: &RegionState) -> NodeDetail {
    crate::with_presenter(state, |presenter| presenter.node_page("n")).nodes.remove(0)
}

/// Formats the CPU readings of the host, of all allocations together, and of each allocation.
fn cpu_readings_text(state: &RegionState) -> String {
    let NodeDetail { measured, allocations, .. } = node_detail(state);
    let each = allocations.into_iter().map(|row| row.used.unwrap().cpu);
    let format_reading = |reading: Reading| {
        format!("{}{}", reading.display_amount(), reading.why().map(|why| format!(" ({why})")).unwrap_or_default())
    };
    [measured.cpu.host].into_iter().chain(measured.cpu.allocations).chain(each).map(format_reading).join("\n  ")
}

fn heatmap_cell_text(state: &RegionState) -> String {
    let url = "/placement?metric=used_cpu";
    let Page::Placement(page) = crate::page_at(state, url) else { panic!() };
    let scene = Scene::new(&page, PageUrl::parse(url).heatmap);
    scene.scale().cell_label(&scene.cells[0])
}

#[test]
fn an_impossible_reading_is_shown_as_reported_and_counts_towards_nothing() {
    let state = state_with_samples("1.11.3", 256, used(3_121, 900), &[used(22_368, 10), used(2_900, 10)]);
    insta::assert_snapshot!(cpu_readings_text(&state), @r"
    3,121
      ≥ 2,900 (The CPU total leaves out 1 suspect reading.)
      2,900
      22,368 (22,368 MHz is more than the host's 6,000 MHz; the host reports 3,121 in use.)
    ");
    assert_eq!(heatmap_cell_text(&state), "52%");
    assert_eq!(heatmap_cell_text(&state_with_samples("1.11.3", 256, used(60_000, 900), &[])), "suspect");
}

#[test]
fn plausible_readings_with_an_impossible_sum_make_a_suspect_total() {
    let total =
        |each| node_detail(&state_with_samples("1.11.3", 1, used(6_100, 9), &vec![used(each, 4_000); 3])).measured;
    assert_eq!(total(2_500).cpu.allocations, Some(Reading::Measured { amount: 7_500 }));
    assert!(total(4_500).cpu.allocations.unwrap().is_suspect());
    assert_eq!(total(4_500).memory.allocations, Some(Reading::Measured { amount: 12_000 }));
}

#[test]
fn a_missing_reading_has_a_reason() {
    let all_zero = |repeated| [Sample::AllZero { repeated }];
    let cases = [
        state_with_samples("1.10.2", 256, used(100, 900), &all_zero(true)),
        state_with_samples("1.10.2", 256, used(100, 900), &all_zero(false)),
        state_with_samples("1.9.7", 256, used(100, 900), &all_zero(true)),
        state_with_samples("1.11.3", 256, Sample::Failed("the client does not answer".into()), &[]),
    ];
    insta::assert_snapshot!(cases.iter().map(cpu_readings_text).join("\n"));
    assert_eq!(heatmap_cell_text(&cases[3]), "no data");
}

#[test]
fn a_large_difference_between_allocated_and_used_is_reported() {
    let mismatches = |memory, host| {
        let all = node_detail(&state_with_samples("1.11.3", memory, host, &[used(1, 1)])).measured.contrasts;
        all.iter().map(|mismatch| format!("{}: {}", mismatch.kind.label(), mismatch.message)).join(" ")
    };
    assert_eq!(
        mismatches(4_000, used(100, 400)),
        "High allocation, low usage: 98% of its memory is allocated, and the host uses 10%."
    );
    assert_eq!(
        mismatches(2_000, used(5_700, 400)),
        "Low allocation, high usage: 2% of its CPU is allocated, and the host uses 95%."
    );
    assert_eq!([mismatches(4_000, used(100, 2_000)), mismatches(100, used(60_000, 100))], ["", ""]);
}

#[test]
fn only_what_a_page_shows_is_polled() {
    let nodes = (0..30).map(|number| node(&format!("n{number:02}")));
    let mut cluster = cluster(nodes.chain([Node { status: NodeStatus::Down, ..node("down") }]));
    deploy(&mut cluster, service("web", 3, 1), &["n00", "n00", "n01"]);
    let readings = [("n00", used(1, 1)), ("n01", Sample::Failed("frozen".into()))];
    let readings = readings.into_iter().map(|(id, sample)| (Probe::Host(id.into()), sample)).collect();
    let state = RegionState { readings, ..region_state(cluster) };
    let polled = |url| view(&state, &crate::viewer(), &PageUrl::parse(url), &PlanOptions::default()).1.len();
    let cases = [
        ("/placement", 0),
        ("/coverage?metric=used_cpu", 0),
        ("/", 33),
        ("/placement?metric=used_cpu", 30),
        ("/placement?metric=used_cpu&filter=n0", 10 + 2),
        ("/nodes/n00", 1 + 2),
        ("/nodes/n01", 1),
        ("/nodes/down", 0),
        ("/allocations/web-0", 3),
    ];
    assert_eq!(cases.map(|(url, _)| (url, polled(url))), cases);
}

#[test]
fn on_a_map_of_measured_use_the_allocation_that_uses_the_most_is_the_largest() {
    let mut state = state_with_samples("1.11.3", 256, used(5_990, 900), &[used(20, 10), used(5_000, 10)]);
    state.analysis =
        state.analysis.map(|old| old.edit(|cluster| cluster.edit_alloc(&"web-0".into(), |idle| idle.size.cpu = 3_000)));
    let areas = |url: &str| {
        let Page::Placement(page) = crate::page_at(&state, url) else { panic!() };
        let layout = Layout::new(&Scene::new(&page, PageUrl::parse(url).heatmap), 800, MapHeight::About(600));
        (page.answer.headline, layout.targets()[1..].iter().map(|(_, rect)| rect.width * rect.height).collect_vec())
    };
    let (_, allocated) = areas("/placement?metric=cpu");
    let (headline, measured) = areas("/placement?metric=used_cpu");
    assert!(allocated[0] > 10 * allocated[1] && measured[1] > 10 * measured[0], "{allocated:?} {measured:?}");
    assert_eq!(headline, "n uses 99% of its CPU");
    assert_eq!(node_detail(&state).allocations.iter().map(|row| row.block.id.as_str()).join(" "), "web-1 web-0");
}
