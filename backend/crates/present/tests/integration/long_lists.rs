//! Tests that a page sends only the start of a long list, and says how much is left out.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::{Cluster, Job};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::view;
use plimsoll_shared::api::pages::{LongList, Page, View};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::PageUrl;

use crate::viewer;

fn view_at(cluster: &Cluster, link: &str) -> View {
    view(&region_state(cluster.clone()), &viewer(), &PageUrl::parse(link), &PlanOptions::default()).0
}

#[test]
fn a_jobs_page_counts_the_nodes_that_it_leaves_out() {
    let names = (0..130).map(|number| format!("n{number}")).collect_vec();
    let mut cluster = cluster(names.iter().map(|name| node(name)));
    deploy(&mut cluster, service("web", 130, 100), &names);
    let rows = |link| {
        let View { page: Page::Job(page), omitted_rows, .. } = view_at(&cluster, link) else { panic!() };
        let omitted = omitted_rows.into_iter().map(|(list, rows)| (list == LongList::Hosts, rows)).sorted();
        (page.hosts.len(), page.fit.groups[0].nodes.len(), omitted.collect_vec())
    };
    assert_eq!(rows("/jobs/default/web"), (24, 100, vec![(false, 30), (true, 106)]));
    assert_eq!(rows("/jobs/default/web?rows=all"), (130, 130, vec![]));
}

#[test]
fn finished_child_jobs_take_no_place_in_the_highlight_menu() {
    let mut cluster = cluster([node("a")]);
    for number in 0..400 {
        cluster.put_job(Job { parent: Some("backup".into()), ..service(&format!("backup/{number}"), 1, 10) });
    }
    deploy(&mut cluster, service("web", 1, 100), &["a"]);
    let Page::Placement(page) = view_at(&cluster, "/placement").page else { panic!() };
    assert_eq!(page.jobs, [JobKey::new("default", "web")]);
}
