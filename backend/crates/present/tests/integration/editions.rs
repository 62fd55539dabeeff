//! Tests of live updates, from the server's view cache through patches to the browser's copy of the view.

use std::time::Duration;

use plimsoll_cluster::fixtures::random::{change, start};
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Cluster, Node};
use plimsoll_engine::plan::Options;
use plimsoll_engine::state::Situation;
use plimsoll_present::fixtures::situation;
use plimsoll_present::{Audience, Recall, view, view_again};
use plimsoll_shared::api::FindingKind;
use plimsoll_shared::api::pages::{Page, View};
use plimsoll_shared::domain::Feed;
use plimsoll_shared::live::patch::Mismatch;
use plimsoll_shared::live::{Edition, Update};
use plimsoll_shared::url::Link;
use proptest::prelude::*;

use crate::viewer;

const PAGES: [&str; 9] = [
    "/",
    "/placement",
    "/placement?group=meta.rack&job=j1&filter=n1",
    "/placement?view=jobs&metric=distance",
    "/jobs/default/j1",
    "/coverage",
    "/nodes/n1",
    "/what-if?drain=n1",
    "/scheduler",
];

struct Server {
    link: Link,
    situation: Situation,
    recall: Recall,
}

impl Server {
    fn new(address: &str, cluster: Cluster) -> Self {
        Self { link: Link::parse(address), situation: situation(cluster), recall: Recall::default() }
    }

    fn after(&mut self, millis: u64, change: impl FnOnce(&mut Cluster)) -> View {
        let mut cluster = self.situation.analysis.as_ref().unwrap().cluster().clone();
        change(&mut cluster);
        self.situation.now = self.situation.now + Duration::from_millis(millis);
        self.situation.advance(cluster, self.situation.now, true);
        self.view_for(&viewer())
    }

    fn view_for(&mut self, audience: &Audience) -> View {
        view_again(&mut self.recall, &self.situation, audience, &self.link, &Options::default()).0
    }

    fn afresh(&self, audience: &Audience) -> View {
        view(&self.situation, audience, &self.link, &Options::default()).0
    }
}

fn sent(update: &Update) -> Update {
    serde_json::from_str(&serde_json::to_string(update).unwrap()).unwrap()
}

fn thousand_nodes() -> Cluster {
    cluster((0..1000).map(|n| node(&format!("node-{n}"))))
}

proptest! {
    #![proptest_config(plimsoll_cluster::fixtures::seeded(4))]

    #[test]
    fn a_browser_that_takes_each_patch_has_the_view_that_a_fresh_start_gives(
        past in prop::collection::vec(change(), 40),
        bursts in prop::collection::vec(prop::collection::vec(change(), 1..5), 8),
    ) {
        for address in PAGES {
            let mut server = Server::new(address, start());
            let mut edition = Edition::default().next(server.after(0, |it| past.iter().for_each(|change| change.apply(it))));
            let mut browser = Edition::default();
            browser.take(sent(&edition.whole("build"))).unwrap();
            for burst in &bursts {
                let next = edition.next(server.after(100, |it| burst.iter().for_each(|change| change.apply(it))));
                if let Some(update) = next.since(&edition) {
                    browser.take(sent(&update)).unwrap();
                    edition = next;
                }
                prop_assert_eq!(browser.view(), Some(server.afresh(&viewer())));
            }
        }
    }
}

#[test]
fn a_renamed_node_takes_its_new_place_and_another_audience_starts_afresh() {
    let mut server = Server::new("/placement", plimsoll_cluster::fixtures::eleven_of_twelve());
    server.after(0, |_| ());
    let renamed = server.after(1, |it| it.put_node(Node { name: "zebra".into(), ..node("node-01") }));
    assert_eq!(renamed, server.afresh(&viewer()));
    let narrow = Audience { namespaces: Some(["shop".to_owned()].into()), ..viewer() };
    assert_eq!(server.view_for(&narrow), server.afresh(&narrow));
}

#[test]
fn among_a_thousand_nodes_a_stack_is_held_over_until_the_recall_is_renewed_when_due() {
    let is_stacked = |view: View| match view.page {
        Page::Overview(page) => page.diagnosis.findings.iter().any(|it| it.kind == FindingKind::Stacking),
        other => panic!("{other:?}"),
    };
    let mut server = Server::new("/", thousand_nodes());
    assert!(!is_stacked(server.after(0, |_| ())));
    let due = server.situation.now + Duration::from_secs(2);
    assert!(!is_stacked(server.after(100, |it| deploy(it, service("web", 4, 64), &["node-5"; 4]))));
    assert_eq!(server.recall.due(), Some(due));
    server.recall = Recall::afresh(&server.situation, &viewer(), &server.link, &Options::default());
    assert!(is_stacked(server.after(1, |_| ())));
    assert!(server.recall.due() > Some(due + Duration::from_secs(50)));

    // Nothing that was cached before an outage is used after it.
    server.situation.feed = Feed::Away { since: None, cause: String::new() };
    server.view_for(&viewer());
    server.situation.feed = Feed::Streaming;
    assert!(!is_stacked(server.after(1, |it| *it = thousand_nodes())));
}

#[test]
fn one_allocation_among_a_thousand_nodes_is_a_small_patch_that_fits_only_its_own_edition() {
    let mut server = Server::new("/placement", thousand_nodes());
    let first = Edition::default().next(server.after(0, |_| ()));
    let second = first.next(server.after(1, |it| deploy(it, service("web", 1, 512), &["node-500"])));
    let update = second.since(&first).unwrap();
    let [patch, whole] = [&update, &second.whole("")].map(|update| serde_json::to_string(update).unwrap());
    assert!(patch.contains("node-500") && patch.len() * 100 < whole.len(), "{patch}");
    assert_eq!(second.since(&second), None);

    let mut small = Edition::default().next(Server::new("/placement", start()).after(0, |_| ()));
    assert_eq!([small.take(update.clone()), second.clone().take(update)], [Err(Mismatch), Err(Mismatch)]);
}
