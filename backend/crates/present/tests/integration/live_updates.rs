//! Tests of live updates, from the server's view cache through patches to the view in the browser.

use std::time::Duration;

use plimsoll_cluster::fixtures::random::{any_change, initial_cluster};
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Cluster, Node};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::{Audience, ViewCache, view, view_with_cache};
use plimsoll_shared::api::FindingKind;
use plimsoll_shared::api::pages::{Page, View};
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::live::patch::PatchMismatch;
use plimsoll_shared::live::{ViewRevision, ViewUpdate};
use plimsoll_shared::url::PageUrl;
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
    url: PageUrl,
    state: RegionState,
    cache: ViewCache,
}

impl Server {
    fn new(url: &str, cluster: Cluster) -> Self {
        Self { url: PageUrl::parse(url), state: region_state(cluster), cache: ViewCache::default() }
    }

    fn view_after(&mut self, millis: u64, change: impl FnOnce(&mut Cluster)) -> View {
        let mut cluster = self.state.analysis.as_ref().unwrap().cluster().clone();
        change(&mut cluster);
        self.state.now = self.state.now + Duration::from_millis(millis);
        self.state.advance(cluster, self.state.now, true);
        self.view_for(&viewer())
    }

    fn view_for(&mut self, audience: &Audience) -> View {
        view_with_cache(&mut self.cache, &self.state, audience, &self.url, &PlanOptions::default()).0
    }

    fn uncached_view(&self, audience: &Audience) -> View {
        view(&self.state, audience, &self.url, &PlanOptions::default()).0
    }
}

fn json_round_trip(update: &ViewUpdate) -> ViewUpdate {
    serde_json::from_str(&serde_json::to_string(update).unwrap()).unwrap()
}

fn thousand_nodes() -> Cluster {
    cluster((0..1000).map(|n| node(&format!("node-{n}"))))
}

proptest! {
    #![proptest_config(plimsoll_cluster::fixtures::seeded(4))]

    #[test]
    fn applying_every_patch_gives_the_same_view_as_a_full_render(
        past in prop::collection::vec(any_change(), 40),
        bursts in prop::collection::vec(prop::collection::vec(any_change(), 1..5), 8),
    ) {
        for url in PAGES {
            let mut server = Server::new(url, initial_cluster());
            let first = server.view_after(0, |cluster| past.iter().for_each(|change| change.apply(cluster)));
            let mut revision = ViewRevision::default().next(first);
            let mut browser = ViewRevision::default();
            browser.apply(json_round_trip(&revision.full_update("build"))).unwrap();
            for burst in &bursts {
                let view = server.view_after(100, |cluster| burst.iter().for_each(|change| change.apply(cluster)));
                let next = revision.next(view);
                if let Some(update) = next.diff_from(&revision) {
                    browser.apply(json_round_trip(&update)).unwrap();
                    revision = next;
                }
                prop_assert_eq!(browser.view(), Some(server.uncached_view(&viewer())));
            }
        }
    }
}

#[test]
fn cached_view_is_correct_after_a_node_rename_or_an_audience_change() {
    let mut server = Server::new("/placement", plimsoll_cluster::fixtures::eleven_of_twelve());
    server.view_after(0, |_| ());
    let renamed = server.view_after(1, |cluster| cluster.put_node(Node { name: "zebra".into(), ..node("node-01") }));
    assert_eq!(renamed, server.uncached_view(&viewer()));
    let limited = Audience { namespaces: Some(["shop".to_owned()].into()), ..viewer() };
    assert_eq!(server.view_for(&limited), server.uncached_view(&limited));
}

#[test]
fn large_cluster_reports_new_stacking_only_after_the_cache_is_refreshed() {
    let is_stacked = |view: View| match view.page {
        Page::Overview(page) => page.diagnosis.findings.iter().any(|finding| finding.kind == FindingKind::Stacking),
        other => panic!("{other:?}"),
    };
    let mut server = Server::new("/", thousand_nodes());
    assert!(!is_stacked(server.view_after(0, |_| ())));
    let due = server.state.now + Duration::from_secs(2);
    assert!(!is_stacked(server.view_after(100, |cluster| deploy(cluster, service("web", 4, 64), &["node-5"; 4]))));
    assert_eq!(server.cache.refresh_at(), Some(due));
    server.cache = ViewCache::rebuild(&server.state, &viewer(), &server.url, &PlanOptions::default());
    assert!(is_stacked(server.view_after(1, |_| ())));
    assert!(server.cache.refresh_at() > Some(due + Duration::from_secs(50)));

    // Nothing that was cached before an outage is used after it.
    server.state.sync_status = SyncStatus::Unreachable { since: None, cause: String::new() };
    server.view_for(&viewer());
    server.state.sync_status = SyncStatus::Streaming;
    assert!(!is_stacked(server.view_after(1, |cluster| *cluster = thousand_nodes())));
}

#[test]
fn one_new_allocation_is_a_small_patch_that_applies_only_to_the_previous_revision() {
    let mut server = Server::new("/placement", thousand_nodes());
    let first = ViewRevision::default().next(server.view_after(0, |_| ()));
    let second = first.next(server.view_after(1, |cluster| deploy(cluster, service("web", 1, 512), &["node-500"])));
    let update = second.diff_from(&first).unwrap();
    let [patch, full] = [&update, &second.full_update("")].map(|update| serde_json::to_string(update).unwrap());
    assert!(patch.contains("node-500") && patch.len() * 100 < full.len(), "{patch}");
    assert_eq!(second.diff_from(&second), None);

    let mut small = ViewRevision::default().next(Server::new("/placement", initial_cluster()).view_after(0, |_| ()));
    assert_eq!([small.apply(update.clone()), second.clone().apply(update)], [Err(PatchMismatch), Err(PatchMismatch)]);
}
