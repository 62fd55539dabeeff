//! Tests of measured usage. A missing or impossible reading must never be shown or counted as zero.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Node, NodeStatus, Resources};
use plimsoll_cluster::usage::readings::{Probe, Sample, Used};
use plimsoll_engine::plan::Options;
use plimsoll_engine::state::Situation;
use plimsoll_present::fixtures::situation;
use plimsoll_present::view;
use plimsoll_shared::api::NodeDetail;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::chart::Scene;
use plimsoll_shared::domain::Reading;
use plimsoll_shared::url::Link;

fn used(cpu: i64, memory: i64) -> Sample {
    Sample::Used { used: Used { cpu: Some(cpu), memory: Some(memory) }, memory_total: None }
}

/// Builds one host of 6,000 MHz and 4,096 MB, with an allocation of 100 MHz and `memory` MB for each sample.
fn measured(version: &str, memory: i64, host: Sample, allocs: &[Sample]) -> Situation {
    let attributes = [("nomad.version".to_owned(), version.to_owned())].into();
    let mut cluster =
        cluster([Node { total: Resources { cpu: 6_000, memory: 4_096, disk: 9_000 }, attributes, ..node("n") }]);
    deploy(&mut cluster, service("web", allocs.len(), memory), &vec!["n"; allocs.len()]);
    let each = allocs.iter().zip(0..).map(|(sample, n)| (Probe::Alloc((&format!("web-{n}")).into()), sample.clone()));
    Situation { readings: each.chain([(Probe::Host("n".into()), host)]).collect(), ..situation(cluster) }
}

fn detail(situation: &Situation) -> NodeDetail {
    crate::present(situation, |presenter| presenter.node_page("n")).nodes.remove(0)
}

/// Formats the CPU readings of the host, of all allocations together, and of each allocation.
fn told(situation: &Situation) -> String {
    let NodeDetail { measured, allocations, .. } = detail(situation);
    let each = allocations.into_iter().map(|row| row.used.unwrap().cpu);
    let say = |reading: Reading| {
        format!("{}{}", reading.figure(), reading.why().map(|why| format!(" ({why})")).unwrap_or_default())
    };
    [measured.cpu.host].into_iter().chain(measured.cpu.allocations).chain(each).map(say).join("\n  ")
}

fn colour(situation: &Situation) -> String {
    let address = "/placement?metric=used_cpu";
    let Page::Placement(page) = crate::page_at(situation, address) else { panic!() };
    let scene = Scene::of(&page, Link::parse(address).lens);
    scene.scale().figure(&scene.cells[0])
}

#[test]
fn an_impossible_reading_is_shown_as_reported_and_counts_towards_nothing() {
    let situation = measured("1.11.3", 256, used(3_121, 900), &[used(22_368, 10), used(2_900, 10)]);
    insta::assert_snapshot!(told(&situation), @r"
    3,121
      ≥ 2,900 (The CPU total leaves out 1 suspect reading.)
      22,368 (22,368 MHz is more than the host's 6,000 MHz; the host reports 3,121 in use.)
      2,900
    ");
    assert_eq!(colour(&situation), "52%");
    assert_eq!(colour(&measured("1.11.3", 256, used(60_000, 900), &[])), "suspect");
}

#[test]
fn readings_that_are_possible_each_and_impossible_together_make_a_suspect_total() {
    let total = |each| detail(&measured("1.11.3", 1, used(6_100, 9), &vec![used(each, 4_000); 3])).measured;
    assert_eq!(total(2_500).cpu.allocations, Some(Reading::Measured { amount: 7_500 }));
    assert!(total(4_500).cpu.allocations.unwrap().is_suspect());
    assert_eq!(total(4_500).memory.allocations, Some(Reading::Measured { amount: 12_000 }));
}

#[test]
fn what_is_not_known_says_why() {
    let blank = |again| [Sample::Blank { again }];
    let cases = [
        measured("1.10.2", 256, used(100, 900), &blank(true)),
        measured("1.10.2", 256, used(100, 900), &blank(false)),
        measured("1.9.7", 256, used(100, 900), &blank(true)),
        measured("1.11.3", 256, Sample::Failed("the client does not answer".into()), &[]),
    ];
    insta::assert_snapshot!(cases.iter().map(told).join("\n"));
    assert_eq!(colour(&cases[3]), "no data");
}

#[test]
fn paper_and_fact_are_pointed_out_where_they_lie_far_apart() {
    let contrasts = |memory, host| {
        let all = detail(&measured("1.11.3", memory, host, &[used(1, 1)])).measured.contrasts;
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
fn only_what_is_looked_at_is_polled() {
    let nodes = (0..30).map(|number| node(&format!("n{number:02}")));
    let mut cluster = cluster(nodes.chain([Node { status: NodeStatus::Down, ..node("down") }]));
    deploy(&mut cluster, service("web", 3, 1), &["n00", "n00", "n01"]);
    let readings = [("n00", used(1, 1)), ("n01", Sample::Failed("frozen".into()))];
    let readings = readings.into_iter().map(|(id, sample)| (Probe::Host(id.into()), sample)).collect();
    let situation = Situation { readings, ..situation(cluster) };
    let polled = |address| view(&situation, &crate::viewer(), &Link::parse(address), &Options::default()).1.len();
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
