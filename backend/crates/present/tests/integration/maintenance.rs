//! Tests the preview of a drain: the effect on each allocation, the consent that it needs, and the choice of nodes.

use itertools::Itertools;
use plimsoll_cluster::fixtures::{cluster, deploy, node, service, system};
use plimsoll_cluster::model::{Cluster, GroupFeature, HostVolume, Job, JobKind, Node, NodeStatus, VolumeRequest};
use plimsoll_present::fixtures::region_state;
use plimsoll_shared::api::{Headline, MaintenancePreview};
use plimsoll_shared::domain::DrainEffect;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::query_string;

use crate::job_builders::{edit_job, with_group};
use crate::with_presenter;

fn try_preview(cluster: &Cluster, query: &str) -> Result<MaintenancePreview, Headline> {
    with_presenter(&region_state(cluster.clone()), |presenter| {
        presenter.maintenance_preview_for(&query_string::parse(query))
    })
}

fn preview(cluster: &Cluster, query: &str) -> MaintenancePreview {
    try_preview(cluster, &format!("kind=drain&{query}")).unwrap()
}

fn describe(preview: &MaintenancePreview) -> String {
    let allocs = preview.allocations.iter().map(|row| {
        let holds = if row.holds_back { ", holds the node back" } else { "" };
        format!("  {}: {}{holds}. {}", row.name, row.effect.label(), row.remark).trim_end().to_owned()
    });
    let consents = preview.consents.iter().map(|need| {
        let (flag, value) = need.subject.parameter();
        format!("  [{}] {flag} {value}: {}", if need.given { "x" } else { " " }, need.warning)
    });
    [format!("{} (ready: {})", preview.answer, preview.ready)].into_iter().chain(allocs).chain(consents).join("\n")
}

/// The node `a` runs one of each kind of allocation.
fn untidy() -> Cluster {
    let with_volume = Node { host_volumes: [("data".to_owned(), HostVolume::default())].into(), ..node("a") };
    let mut cluster = cluster([with_volume, node("b"), node("c")]);
    let volume = VolumeRequest { source: "data".to_owned(), ..VolumeRequest::default() };
    deploy(&mut cluster, system("agent", 100), &["a", "b", "c"]);
    deploy(&mut cluster, service("web", 2, 100), &["a", "b"]);
    deploy(&mut cluster, service("single", 1, 100), &["a"]);
    deploy(&mut cluster, with_group(service("db", 1, 100), |group| group.volumes = vec![volume]), &["a"]);
    for (name, feature) in [("cache", GroupFeature::StickyDisk), ("wiki", GroupFeature::HostPath)] {
        deploy(&mut cluster, with_group(service(name, 1, 100), |group| group.features = [feature].into()), &["a"]);
    }
    deploy(&mut cluster, Job { kind: JobKind::Batch, ..service("report", 1, 100) }, &["a"]);
    cluster
}

#[test]
fn each_allocation_has_its_effect_and_the_consent_that_it_needs() {
    let queries = [
        "node=a",
        "node=a&method=start-first",
        "node=a&method=start-first&accept=overlap&allow=db",
        "node=a&method=start-first&accept=overlap,downtime",
        "node=a&method=start-first&accept=overlap,downtime&allow=cache&allow=wiki",
    ];
    insta::assert_snapshot!(
        queries.map(|query| format!("{query}\n{}", describe(&preview(&untidy(), query)))).join("\n\n")
    );
}

#[test]
fn no_consent_for_every_allocation_leaves_data_behind_or_a_service_without_capacity() {
    let mut cluster = untidy();
    deploy(&mut cluster, service("large", 1, 3_000), &["a"]);
    deploy(&mut cluster, service("filler", 2, 2_000), &["b", "c"]);
    for method in ["stop-first", "start-first"] {
        let preview = preview(&cluster, &format!("node=a&method={method}&accept=overlap,downtime,static_port,volume"));
        let holding = preview.allocations.iter().filter(|row| row.holds_back).map(|row| row.key.to_string());
        assert_eq!((preview.ready, holding.sorted().join(" ")), (false, "cache large wiki".to_owned()), "{method}");
    }
}

#[test]
fn a_sticky_disk_that_its_owner_calls_expendable_needs_no_consent() {
    let mut cluster = untidy();
    edit_job(&mut cluster, JobKey::new("default", "cache"), |job| {
        job.meta.insert("plimsoll.sticky_disk".into(), "expendable".into());
    });
    assert!(preview(&cluster, "node=a&method=start-first&accept=overlap,downtime&allow=wiki").ready);
}

#[test]
fn a_warning_says_everything_before_its_consent_is_given() {
    for kind in ["drain", "rolling"] {
        let warnings = |consent| {
            let preview = try_preview(&untidy(), &format!("kind={kind}&node=a{consent}")).unwrap();
            preview.consents.into_iter().map(|need| need.warning).collect_vec()
        };
        assert_eq!(warnings(""), warnings("&accept=downtime&allow=cache&allow=wiki"));
    }
}

#[test]
fn a_destination_neither_stacks_a_group_nor_takes_what_a_missing_system_job_needs() {
    let mut cluster = cluster(["a", "has-sibling", "has-gap", "fuller"].map(node));
    deploy(&mut cluster, service("web", 2, 1_000), &["a", "has-sibling"]);
    deploy(&mut cluster, service("filler", 1, 1_050), &["fuller"]);
    deploy(&mut cluster, service("other", 1, 1_500), &["has-gap"]);
    deploy(&mut cluster, system("agent", 2_000), &["a", "has-sibling", "fuller"]);
    let row = preview(&cluster, "node=a&method=start-first").allocations.remove(0);
    assert_eq!((row.effect, row.to.as_deref(), row.exact), (DrainEffect::NoDowntime, Some("fuller"), true));
}

#[test]
fn a_filter_chooses_the_nodes_that_are_up_one_zone_after_another() {
    let in_zone = |name: &str, zone: &str| Node { meta: [("zone".to_owned(), zone.to_owned())].into(), ..node(name) };
    let gone = Node { status: NodeStatus::Down, ..in_zone("n4", "x") };
    let cluster = cluster([in_zone("n1", "x"), in_zone("n2", "y"), in_zone("n10", "x"), in_zone("n3", "x"), gone]);
    let names = |query| preview(&cluster, query).request.nodes.into_iter().map(|node| node.name).join(" ");
    assert_eq!(names("where=dc%3Ddc1"), "n1 n3 n10 n2");
    assert_eq!(names("where=meta.zone%3Dy&node=n1"), "n1 n2");
}

#[test]
fn a_mistake_in_a_link_gets_its_cause() {
    let queries = [
        "",
        "node=nope",
        "where=dc%3Dmars",
        "where=%20",
        "where=colour%3Dred",
        "node=a&kind=reboot",
        "node=a&accept=local_mounts",
        "node=a&deadline=soon",
        "node=a&parallel=0",
        "node=a&method=fast",
    ];
    insta::assert_snapshot!(
        queries.map(|query| format!("{query}: {}", try_preview(&untidy(), query).unwrap_err())).join("\n")
    );
}
