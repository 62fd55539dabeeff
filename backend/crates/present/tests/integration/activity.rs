//! Tests the activity feed of placements, stops and drains.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Node, NodeEvent, NodeEventKind};
use plimsoll_engine::history::activity::{KEPT, Log};
use plimsoll_engine::state::Situation;
use plimsoll_present::fixtures::situation;
use plimsoll_shared::api::Activity;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::time::Timestamp;

struct Story {
    cluster: Cluster,
    log: Log,
    now: i64,
}

impl Story {
    fn start() -> Self {
        let mut cluster = cluster(["a", "b", "c"].map(node));
        deploy(&mut cluster, service("web", 2, 100), &["a", "c"]);
        cluster.edit_alloc(&"web-0".into(), |alloc| alloc.created_at = Some(Timestamp(5)));
        Self { log: Log::default().advance(&Cluster::default(), &cluster, Timestamp(10), false), cluster, now: 10 }
    }

    fn then(&mut self, watched: bool, change: impl FnOnce(&mut Cluster)) {
        let old = self.cluster.clone();
        change(&mut self.cluster);
        self.now += 1;
        self.log = self.log.advance(&old, &self.cluster, Timestamp(self.now), watched);
    }

    fn page(&self, address: &str) -> Page {
        crate::page_at(&Situation { activity: self.log.clone(), ..situation(self.cluster.clone()) }, address)
    }
}

fn told(activity: &Activity) -> String {
    let lines = activity.happenings.iter().rev().map(|it| {
        let outcome = it.outcome.as_ref().map(|(_, text)| format!(" [{text}]")).unwrap_or_default();
        let (by, sentence) = (if it.exact { "" } else { "by " }, it.sentence.iter().map(|span| &span.text).join(""));
        format!("{by}{} {}: {sentence}{outcome}", it.at.0, it.kind.word())
    });
    lines.format("\n").to_string()
}

#[test]
fn drained_work_is_seen_to_come_up_elsewhere_even_once_its_node_has_gone() {
    let mut story = Story::start();
    story.then(true, |cluster| {
        let event = NodeEvent {
            index: 1,
            at: Timestamp(3),
            kind: NodeEventKind::Drain,
            message: "Node drain strategy set".into(),
        };
        cluster.put_node(Node { draining: true, events: vec![event], ..node("a") });
        cluster.put_alloc(Alloc {
            id: "again".into(),
            node: "b".into(),
            ..Alloc::clone(cluster.alloc(&"web-0".into()).unwrap())
        });
        cluster.edit_alloc(&"web-0".into(), |alloc| (alloc.wanted, alloc.next) = (false, Some("again".into())));
    });
    story.then(true, |cluster| cluster.edit_alloc(&"web-0".into(), |alloc| alloc.status = AllocStatus::Complete));
    story.then(false, |cluster| {
        cluster.edit_alloc(&"web-1".into(), |alloc| (alloc.wanted, alloc.preempted_by) = (false, Some("again".into())));
    });
    let Page::Placement(all) = story.page("/placement") else { panic!() };
    insta::assert_snapshot!(told(&all.activity), @r"
    5 placed: web.web[0] on a [stopped]
    11 drain: a started draining
    11 stopped: web.web[0] on a [running on b]
    11 placed: web.web[0] on b, replacing the allocation on a [running]
    by 13 preempted: web.web[1] on c, to free capacity for web.web[0]
    ");

    story.then(true, |cluster| drop(cluster.nodes.remove(&node("a").id)));
    let Page::Node(gone) = story.page("/nodes/a") else { panic!() };
    assert_eq!(gone.answer.headline, "a has left the cluster");
    let told = told(&gone.activity);
    assert!(
        told.contains("[running on b]")
            && told.ends_with("14 removed: a was removed from the cluster")
            && !told.contains("on c")
    );
}

#[test]
fn the_log_keeps_the_latest_and_no_more() {
    let mut story = Story::start();
    for round in 0..3 {
        story.then(true, |cluster| {
            deploy(cluster, service(&format!("burst-{round}"), KEPT, 0), &vec!["b"; KEPT * 2 / 3]);
        });
    }
    let times = story.log.entries().map(|entry| entry.at.0).dedup().collect_vec();
    assert_eq!((story.log.entries().count(), times), (KEPT, vec![13, 12]));
    let Page::Placement(all) = story.page("/placement") else { panic!() };
    assert!(told(&all.activity).starts_with("12 placed: At least 334 allocations of burst-1 on b"));
}

#[test]
fn a_burst_is_one_line() {
    let mut story = Story::start();
    story.then(true, |cluster| {
        deploy(cluster, service("agent", 5, 1), &["a", "b", "c", "c", "c"]);
        cluster.edit_alloc(&"agent-1".into(), |alloc| alloc.status = AllocStatus::Pending);
    });
    story.then(true, |cluster| (0..9).for_each(|number| cluster.put_node(node(&format!("n{number}")))));
    let Page::Placement(all) = story.page("/placement") else { panic!() };
    insta::assert_snapshot!(told(&all.activity), @r"
    5 placed: web.web[0] on a [running]
    11 placed: 5 allocations of agent on a, b and c [1 pending, 4 running]
    12 joined: n0, n1, n2 and 6 more
    ");
}

#[test]
fn work_that_is_lost_after_its_node_has_gone_still_names_the_node() {
    let mut story = Story::start();
    story.then(true, |cluster| cluster.put_node(Node { name: "charlie".into(), ..node("c") }));
    story.then(true, |cluster| drop(cluster.nodes.remove(&node("c").id)));
    story.then(true, |cluster| cluster.edit_alloc(&"web-1".into(), |alloc| alloc.status = AllocStatus::Lost));
    let Page::Node(gone) = story.page("/nodes/charlie") else { panic!() };
    assert!(told(&gone.activity).ends_with("13 lost: web.web[1] on charlie"), "{}", told(&gone.activity));
}
