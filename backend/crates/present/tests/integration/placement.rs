//! Tests the placement page, the node page and search.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, eleven_of_twelve, node, service};
use plimsoll_cluster::model::{
    AllocStatus, AllocatedDevice, Cluster, DeviceInstance, DeviceSet, Job, Node, NodeStatus, Resources,
};
use plimsoll_engine::plan::PlanOptions;
use plimsoll_present::fixtures::region_state;
use plimsoll_present::view;
use plimsoll_shared::api::NodePage;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::chart::{HeatmapQuery, Layout, MapHeight, Metric, Scene};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::url::PageUrl;

use crate::namespace_isolation::viewer_of;
use crate::{page_at, viewer, with_presenter};

fn scene(cluster: &Cluster, query: &str) -> Scene {
    let url = PageUrl::parse(&format!("/placement?{query}"));
    let Page::Placement(page) = page_at(&region_state(cluster.clone()), &url.subscription_key().to_string()) else {
        panic!()
    };
    Scene::new(&page, url.heatmap)
}

fn node_page(cluster: &Cluster, name: &str) -> NodePage {
    with_presenter(&region_state(cluster.clone()), |presenter| presenter.node_page(name))
}

#[test]
fn the_headline_says_when_a_node_is_full_only_by_cpu() {
    let headline = |cpu, memory| {
        let mut cluster = cluster(["a", "b"].map(node));
        let mut job = service("web", 1, memory);
        job.groups[0].tasks[0].cpu = cpu;
        deploy(&mut cluster, job, &["a"]);
        let Page::Placement(page) = page_at(&region_state(cluster), "/placement") else { panic!() };
        page.answer.to_string()
    };
    assert!(headline(3_900, 100).starts_with("a is nearly full. It has little CPU left. In total"));
    assert!(headline(100, 4_000).starts_with("a is nearly full. In total"));
}

#[test]
fn each_metric_has_its_figure_or_says_why_not() {
    let instances =
        [("a", true), ("b", true), ("c", false)].map(|(id, healthy)| DeviceInstance { id: id.into(), healthy });
    let gpus = vec![DeviceSet { instances: instances.into(), ..DeviceSet::default() }];
    let reserved = Resources { cpu: 0, memory: 96, disk: 99_000 };
    let mut cluster = cluster([
        Node { devices: gpus, reserved, ..node("a") },
        node("b"),
        Node { pool: "alone".into(), ..node("c") },
        Node { status: NodeStatus::Down, ..node("d") },
    ]);
    deploy(&mut cluster, service("web", 3, 1_000), &["a", "a", "b"]);
    cluster.edit_alloc(&"web-0".into(), |alloc| {
        alloc.memory_max = Some(4_000);
        alloc.devices = vec![AllocatedDevice { set: String::new(), id: "a".into() }];
    });
    cluster.edit_alloc(&"web-2".into(), |alloc| alloc.memory_max = Some(-1));
    let figures = Metric::ALL.iter().map(|metric| {
        let scene = scene(&cluster, &format!("metric={}", metric.key()));
        format!("{}: {}", metric.key(), scene.cells.iter().map(|cell| scene.scale().cell_label(cell)).join(", "))
    });
    insta::assert_snapshot!(figures.format("\n"), @r"
    memory: 50%, 24%, 0%, down
    cpu: 5%, 3%, 0%, down
    disk: 60%, 1%, 0%, down
    fullest: 60%, 24%, 0%, down
    memory_max: 125%, 100%, 0%, down
    devices: 50%, no devices, no devices, down
    allocs: 2, 1, 0, down
    missing: 0, 0, 0, down
    distance: +13, −13, not compared, down
    used_memory: no data, no data, no data, down
    used_cpu: no data, no data, no data, down
    ");
}

#[test]
fn allocations_are_shown_for_few_nodes_and_a_highlighted_job_is_counted_on_all() {
    let many = (0..HeatmapQuery::MAX_NODES_AUTO_EXPANDED).map(|number| node(&format!("spare-{number}")));
    let mut cluster = cluster(many.chain([node("full")]));
    deploy(&mut cluster, service("shop/a/b", 2, 100), &["full", "full"]);
    let expanded = |query| scene(&cluster, query).cells.iter().filter(|cell| cell.blocks.is_some()).count();
    assert_eq!(
        [expanded(""), expanded("filter=spare"), expanded("filter=full"), expanded("view=inside")],
        [0, HeatmapQuery::MAX_NODES_AUTO_EXPANDED, 1, HeatmapQuery::MAX_NODES_AUTO_EXPANDED + 1]
    );
    let highlighted = |query| scene(&cluster, query).cells[0].highlighted_allocs;
    assert_eq!([highlighted("job=shop/a/b"), highlighted("job=a/b"), highlighted("job=b")], [2, 2, 0]);
}

#[test]
fn the_grid_shows_stacked_groups_first_even_in_a_large_cluster() {
    let names = (0..200).map(|number| format!("n{number:03}")).collect_vec();
    let mut cluster = cluster(names.iter().map(|name| node(name)));
    (0..100)
        .for_each(|number| deploy(&mut cluster, service(&format!("even-{number}"), 2, 1), &names[number..number + 2]));
    deploy(&mut cluster, service("z-stacked", 4, 1), &["n199", "n199", "n199", "n198"]);
    let scene = scene(&cluster, "view=jobs");
    let grid = scene.grid.as_ref().unwrap();
    let first = &grid.rows[0];
    assert_eq!((&*first.label, first.total, first.stacked, first.count_on(&grid.columns[0])), ("z-stacked", 4, 2, 3));
    let phone = Layout::new(&scene, 320, MapHeight::About(600));
    assert!(phone.targets().iter().all(|(_, rect)| rect.right() <= 320));
    let remark = format!(
        "Showing the 60 of 101 groups and {} of 200 nodes with the most stacking. Filter to see others.",
        phone.node_count()
    );
    assert_eq!(scene.omission_note(phone.node_count()), Some(remark));
    let highlighted = self::scene(&cluster, "view=jobs&job=even-7").omission_note(9).unwrap();
    assert!(highlighted.contains("9 of 200 nodes: first those of even-7, then the most stacked"), "{highlighted}");
}

#[test]
fn a_redacted_value_cannot_be_guessed_with_a_filter() {
    let meta = [("api_token", "hunter2"), ("rack", "r1")].map(|(key, value)| (key.to_owned(), value.to_owned()));
    let cluster = cluster([Node { meta: meta.into(), ..node("n") }]);
    let passes = |filter| scene(&cluster, &format!("filter={filter}")).filtered_cells().len();
    assert_eq!([passes("meta.rack=r1"), passes("meta.api_token=hunter2")], [1, 0]);
}

#[test]
fn nodes_with_the_same_name_are_distinguished_and_a_mistyped_name_gets_suggestions() {
    let mut cluster = eleven_of_twelve();
    cluster.put_node(Node { id: "0123abcd-old".into(), status: NodeStatus::Down, ..node("node-01") });
    let page = node_page(&cluster, "node-01");
    assert_eq!(page.nodes.iter().map(|node| node.cell.id.as_str()).collect_vec(), ["node-01", "0123abcd-old"]);
    assert!(
        page.answer
            .detail
            .ends_with("one of 2 with this name. A replaced node stays listed until Nomad garbage-collects it.")
    );
    let down = node_page(&cluster, "0123abcd").answer.to_string();
    assert!(down.starts_with("node-01 · down. Its client has stopped sending heartbeats"), "{down}");
    assert_eq!(node_page(&cluster, "Node12").similar[0], "node-12");
    assert!(node_page(&cluster, "zebra").similar.is_empty());
}

#[test]
fn a_search_puts_the_best_match_first() {
    let mut cluster = eleven_of_twelve();
    cluster.put_node(Node { id: "5eed0000-1".into(), ..node("cache-host") });
    let found = |input: &str| {
        let hits = with_presenter(&region_state(cluster.clone()), |presenter| presenter.search(input));
        format!("{input:?}: {} of {}", hits.hits.iter().take(3).map(|hit| &hit.name).join(", "), hits.matches)
    };
    insta::assert_snapshot!(["CACHE", "node-1", "5eed", "shop [2]", "autoscaler-3", " ", ".*"].map(found).join("\n"), @r#"
    "CACHE": shop/cache, cache-host, shop/cache.cache[0] of 5
    "node-1": node-10, node-11, node-12 of 3
    "5eed": cache-host of 1
    "shop [2]": shop/cache.cache[2] of 1
    "autoscaler-3": autoscaler.autoscaler[3] of 1
    " ":  of 0
    ".*":  of 0
    "#);
}

#[test]
fn a_search_finds_a_jobs_name_its_path_in_the_default_namespace_and_a_finished_batch_job() {
    let mut cluster = cluster([node("n")]);
    deploy(&mut cluster, Job { name: Some("Customer Portal".into()), ..service("web", 1, 100) }, &["n"]);
    deploy(&mut cluster, service("backup", 1, 100), &["n"]);
    cluster.edit_alloc(&"backup-0".into(), |alloc| alloc.status = AllocStatus::Complete);
    cluster.jobs.remove(&JobKey::new("default", "backup"));
    let best = |input: &str| {
        let results = with_presenter(&region_state(cluster.clone()), |presenter| presenter.search(input));
        results.hits.first().map_or("nothing".to_owned(), |hit| format!("{} ({})", hit.name, hit.detail))
    };
    let web = "web (Customer Portal · service)";
    assert_eq!(
        ["portal", "default/web", "backup", "default"].map(best),
        [web, web, "backup (batch · finished)", "nothing"]
    );
}

#[test]
fn nodes_sort_by_the_numbers_in_their_names() {
    let cluster = cluster(["node-10", "node-2", "node-1"].map(node));
    assert_eq!(scene(&cluster, "").cells.iter().map(|cell| &cell.name).join(" "), "node-1 node-2 node-10");
}

#[test]
fn the_filter_finds_the_nodes_of_a_job_or_a_namespace_but_not_of_a_hidden_one() {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    deploy(&mut cluster, service("shop/cart", 2, 100), &["a", "b"]);
    deploy(&mut cluster, service("web", 2, 100), &["b", "c"]);
    let nodes = |filter: &str| {
        scene(&cluster, &format!("filter={filter}")).filtered_cells().iter().map(|cell| &cell.name).join("")
    };
    let filters =
        ["job=cart", "job=default/web", "namespace=shop job=web", "-namespace=shop", "job=cart,web", "job=car"];
    assert_eq!(filters.map(nodes), ["ab", "bc", "b", "c", "abc", ""]);
    let grid = scene(&cluster, "view=jobs&filter=namespace=shop").grid.unwrap();
    assert_eq!(grid.rows.iter().map(|row| &row.label).join(" "), "shop/cart");

    let url = PageUrl::parse("/placement?filter=namespace=shop");
    let (view, _) = view(&region_state(cluster), &viewer_of(&["default"]), &url, &PlanOptions::default());
    let Page::Placement(page) = view.page else { panic!() };
    assert!(Scene::new(&page, url.heatmap).filtered_cells().is_empty());
}

#[test]
fn links_leave_out_a_domain_only_if_every_node_has_it() {
    let domain = |names: [&str; 2]| {
        let state = region_state(cluster(names.map(node)));
        view(&state, &viewer(), &PageUrl::default(), &PlanOptions::default()).0.chrome.node_domain
    };
    assert_eq!(domain(["a.eu.example", "b.eu.example"]).as_deref(), Some(".eu.example"));
    assert_eq!(
        [["a.eu.example", "a.us.example"], ["a.example", "a"], ["web.1", "db.1"]].map(domain),
        [None, None, None]
    );
}
