//! Tests the activity feed of placements, stops and drains.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Node, NodeEvent, NodeEventKind};
use plimsoll_engine::history::activity::{ActivityLog, MAX_ENTRIES};
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::api::Activity;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::time::Timestamp;

/// A cluster together with the activity log of its changes.
struct ObservedCluster {
    cluster: Cluster,
    log: ActivityLog,
    now: i64,
}

impl ObservedCluster {
    fn start() -> Self {
        let mut cluster = cluster(["a", "b", "c"].map(node));
        deploy(&mut cluster, service("web", 2, 100), &["a", "c"]);
        cluster.edit_alloc(&"web-0".into(), |alloc| alloc.created_at = Some(Timestamp(5)));
        Self {
            log: ActivityLog::default().advance(&Cluster::default(), &cluster, Timestamp(10), false),
            cluster,
            now: 10,
        }
    }

    /// Applies a change. `watched` means that Plimsoll was connected when it happened.
    fn change(&mut self, watched: bool, change: impl FnOnce(&mut Cluster)) {
        let old = self.cluster.clone();
        change(&mut self.cluster);
        self.now += 1;
        self.log = self.log.advance(&old, &self.cluster, Timestamp(self.now), watched);
    }

    fn page(&self, url: &str) -> Page {
        crate::page_at(&RegionState { activity: self.log.clone(), ..region_state(self.cluster.clone()) }, url)
    }
}

fn render(activity: &Activity) -> String {
    let lines = activity.events.iter().rev().map(|event| {
        let outcome = event.outcome.as_ref().map(|(_, text)| format!(" [{text}]")).unwrap_or_default();
        let by = if event.exact { "" } else { "by " };
        let sentence = event.sentence.iter().map(|span| &span.text).join("");
        format!("{by}{} {}: {sentence}{outcome}", event.at.0, event.kind.into_str())
    });
    lines.format("\n").to_string()
}

#[test]
fn a_drained_allocation_links_to_its_replacement_even_after_its_node_is_removed() {
    let mut observed = ObservedCluster::start();
    observed.change(true, |cluster| {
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
        cluster.edit_alloc(&"web-0".into(), |alloc| {
            alloc.desired_run = false;
            alloc.next = Some("again".into());
        });
    });
    observed.change(true, |cluster| cluster.edit_alloc(&"web-0".into(), |alloc| alloc.status = AllocStatus::Complete));
    observed.change(false, |cluster| {
        cluster.edit_alloc(&"web-1".into(), |alloc| {
            alloc.desired_run = false;
            alloc.preempted_by = Some("again".into());
        });
    });
    let Page::Placement(all) = observed.page("/placement") else { panic!() };
    insta::assert_snapshot!(render(&all.activity), @r"
    5 placed: web.web[0] on a [stopped]
    11 drain: a started draining
    11 stopped: web.web[0] on a [running on b]
    11 placed: web.web[0] on b, replacing the allocation on a [running]
    by 13 preempted: web.web[1] on c, to free capacity for web.web[0]
    ");

    observed.change(true, |cluster| drop(cluster.nodes.remove(&node("a").id)));
    let Page::Node(gone) = observed.page("/nodes/a") else { panic!() };
    assert_eq!(gone.answer.headline, "a has left the cluster");
    let rendered = render(&gone.activity);
    assert!(
        rendered.contains("[running on b]")
            && rendered.ends_with("14 removed: a was removed from the cluster")
            && !rendered.contains("on c")
    );
}

#[test]
fn the_log_keeps_only_the_latest_entries() {
    let mut observed = ObservedCluster::start();
    for round in 0..3 {
        observed.change(true, |cluster| {
            deploy(cluster, service(&format!("burst-{round}"), MAX_ENTRIES, 0), &vec!["b"; MAX_ENTRIES * 2 / 3]);
        });
    }
    let times = observed.log.entries().map(|entry| entry.at.0).dedup().collect_vec();
    assert_eq!((observed.log.entries().count(), times), (MAX_ENTRIES, vec![13, 12]));
    let Page::Placement(all) = observed.page("/placement") else { panic!() };
    assert!(render(&all.activity).starts_with("12 placed: At least 334 allocations of burst-1 on b"));
}

#[test]
fn similar_events_in_a_row_are_merged_into_one_line() {
    let mut observed = ObservedCluster::start();
    observed.change(true, |cluster| {
        deploy(cluster, service("agent", 5, 1), &["a", "b", "c", "c", "c"]);
        cluster.edit_alloc(&"agent-1".into(), |alloc| alloc.status = AllocStatus::Pending);
    });
    observed.change(true, |cluster| (0..9).for_each(|number| cluster.put_node(node(&format!("n{number}")))));
    let Page::Placement(all) = observed.page("/placement") else { panic!() };
    insta::assert_snapshot!(render(&all.activity), @r"
    5 placed: web.web[0] on a [running]
    11 placed: 5 allocations of agent on a, b and c [1 pending, 4 running]
    12 joined: n0, n1, n2 and 6 more
    ");
}

#[test]
fn an_allocation_lost_after_its_node_was_removed_still_names_the_node() {
    let mut observed = ObservedCluster::start();
    observed.change(true, |cluster| cluster.put_node(Node { name: "charlie".into(), ..node("c") }));
    observed.change(true, |cluster| drop(cluster.nodes.remove(&node("c").id)));
    observed.change(true, |cluster| cluster.edit_alloc(&"web-1".into(), |alloc| alloc.status = AllocStatus::Lost));
    let Page::Node(gone) = observed.page("/nodes/charlie") else { panic!() };
    assert!(render(&gone.activity).ends_with("13 lost: web.web[1] on charlie"), "{}", render(&gone.activity));
}
