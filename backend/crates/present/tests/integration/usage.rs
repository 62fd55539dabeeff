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
use plimsoll_shared::chart::Scene;
use plimsoll_shared::domain::Reading;
use plimsoll_shared::url::PageUrl;

fn used(cpu: i64, memory: i64) -> Sample {
    Sample::Used { used: MeasuredUsage { cpu: Some(cpu), memory: Some(memory) }, memory_total: None }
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

fn node_detail(situation: &RegionState) -> NodeDetail {
    crate::with_presenter(situation, |presenter| presenter.node_page("n")).nodes.remove(0)
}

/// Formats the CPU readings of the host, of all allocations together, and of each allocation.
fn cpu_readings_text(situation: &RegionState) -> String {
    let NodeDetail { measured, allocations, .. } = node_detail(situation);
    let each = allocations.into_iter().map(|row| row.used.unwrap().cpu);
    let say = |reading: Reading| {
        format!("{}{}", reading.display_amount(), reading.why().map(|why| format!(" ({why})")).unwrap_or_default())
    };
    [measured.cpu.host].into_iter().chain(measured.cpu.allocations).chain(each).map(say).join("\n  ")
}

fn heatmap_cell_text(situation: &RegionState) -> String {
    let address = "/placement?metric=used_cpu";
    let Page::Placement(page) = crate::page_at(situation, address) else { panic!() };
    let scene = Scene::new(&page, PageUrl::parse(address).heatmap);
    scene.scale().cell_label(&scene.cells[0])
}

#[test]
fn an_impossible_reading_is_shown_as_reported_and_counts_towards_nothing() {
    let situation = state_with_samples("1.11.3", 256, used(3_121, 900), &[used(22_368, 10), used(2_900, 10)]);
    insta::assert_snapshot!(cpu_readings_text(&situation), @r"
    3,121
      ≥ 2,900 (The CPU total leaves out 1 suspect reading.)
      22,368 (22,368 MHz is more than the host's 6,000 MHz; the host reports 3,121 in use.)
      2,900
    ");
    assert_eq!(heatmap_cell_text(&situation), "52%");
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
    let blank = |repeated| [Sample::AllZero { repeated }];
    let cases = [
        state_with_samples("1.10.2", 256, used(100, 900), &blank(true)),
        state_with_samples("1.10.2", 256, used(100, 900), &blank(false)),
        state_with_samples("1.9.7", 256, used(100, 900), &blank(true)),
        state_with_samples("1.11.3", 256, Sample::Failed("the client does not answer".into()), &[]),
    ];
    insta::assert_snapshot!(cases.iter().map(cpu_readings_text).join("\n"));
    assert_eq!(heatmap_cell_text(&cases[3]), "no data");
}

#[test]
fn a_large_difference_between_allocated_and_used_is_reported() {
    let contrasts = |memory, host| {
        let all = node_detail(&state_with_samples("1.11.3", memory, host, &[used(1, 1)])).measured.contrasts;
        all.iter().map(|it| format!("{}: {}", it.kind.label(), it.message)).join(" ")
    };
    assert_eq!(
        contrasts(4_000, used(100, 400)),
        "Full on paper, idle in fact: 98% of its memory is allocated, and the host uses 10%."
    );
    assert_eq!(
        contrasts(2_000, used(5_700, 400)),
        "Roomy on paper, busy in fact: 2% of its CPU is allocated, and the host uses 95%."
    );
    assert_eq!([contrasts(4_000, used(100, 2_000)), contrasts(100, used(60_000, 100))], ["", ""]);
}

#[test]
fn only_what_a_page_shows_is_polled() {
    let nodes = (0..30).map(|number| node(&format!("n{number:02}")));
    let mut cluster = cluster(nodes.chain([Node { status: NodeStatus::Down, ..node("down") }]));
    deploy(&mut cluster, service("web", 3, 1), &["n00", "n00", "n01"]);
    let readings = [("n00", used(1, 1)), ("n01", Sample::Failed("frozen".into()))];
    let readings = readings.into_iter().map(|(id, sample)| (Probe::Host(id.into()), sample)).collect();
    let situation = RegionState { readings, ..region_state(cluster) };
    let polled =
        |address| view(&situation, &crate::viewer(), &PageUrl::parse(address), &PlanOptions::default()).1.len();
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
    assert_eq!(cases.map(|(address, _)| (address, polled(address))), cases);
}
