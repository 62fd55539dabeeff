//! Tests of the volume rules that `e2e/bench/differential.bench.ts` cannot compare with a real Nomad, because its
//! clients are simulated.

use std::sync::Arc;

use plimsoll_cluster::fit::{HostVolumeFault, Load, PlacementRequest, Reason};
use plimsoll_cluster::fixtures::{cluster, deploy, node, service};
use plimsoll_cluster::model::*;
use plimsoll_shared::ids::NodeId;

/// Builds two nodes that each have a dynamic volume named `data`. The volume's ID is the node's name.
fn with_dynamic_volumes(access: &str) -> Cluster {
    let offering = |name: &str| {
        let volume = HostVolume { read_only: false, id: Some(name.to_owned()) };
        Node { host_volumes: [("data".to_owned(), volume)].into(), ..node(name) }
    };
    let mut cluster = cluster(["a", "b"].map(offering));
    let volume = |name: &str| {
        let capabilities = vec![VolumeModes { access: access.into(), attachment: "file-system".into() }];
        (
            name.to_owned(),
            DynamicVolume { namespace: "default".into(), node: name.into(), state: "ready".into(), capabilities },
        )
    };
    cluster.volumes = Arc::new(Volumes { dynamic: ["a", "b"].map(volume).into(), claims: Some(Vec::new()), csi: None });
    cluster
}

fn job_with_volume(name: &str, request: VolumeRequest) -> Job {
    let mut job = service(name, 2, 1);
    job.groups[0].volumes.push(VolumeRequest { source: "data".into(), ..request });
    job
}

fn last_reason(cluster: &Cluster, job: &Job, node: &str) -> Option<Reason> {
    let node = &cluster.nodes[&NodeId::from(node)];
    PlacementRequest::new(cluster, job, &job.groups[0]).fit(node, &Load::of(cluster.allocs_on(&node.id))).pop()
}

fn host_volume_reason(fault: HostVolumeFault) -> Option<Reason> {
    Some(Reason::HostVolume { source: "data".into(), fault })
}

#[test]
fn a_dynamic_volume_must_be_ready_and_visible_to_the_token() {
    let mut cluster = with_dynamic_volumes("single-node-writer");
    let job = job_with_volume("db", VolumeRequest::default());
    assert_eq!(last_reason(&cluster, &job, "a"), None);
    let volumes = &mut Arc::make_mut(&mut cluster.volumes).dynamic;
    volumes.get_mut("a").unwrap().state = "pending".into();
    volumes.remove("b");
    assert_eq!(last_reason(&cluster, &job, "a"), host_volume_reason(HostVolumeFault::NotReady("pending".into())));
    assert!(last_reason(&cluster, &job, "b").unwrap().is_unknown());
}

#[test]
fn a_csi_volume_is_unknown_while_the_list_cannot_be_read() {
    let job = job_with_volume("db", VolumeRequest { kind: VolumeKind::Csi, ..VolumeRequest::default() });
    assert!(last_reason(&cluster([node("a")]), &job, "a").unwrap().is_unknown());
}

#[test]
fn a_per_alloc_volume_uses_the_first_free_index() {
    let mut cluster = cluster([node("a")]);
    let job = job_with_volume("db", VolumeRequest { per_alloc: true, ..VolumeRequest::default() });
    deploy(&mut cluster, job.clone(), &["a"]);
    assert_eq!(
        last_reason(&cluster, &job, "a"),
        Some(Reason::HostVolume { source: "data[1]".into(), fault: HostVolumeFault::Absent })
    );
}

#[test]
fn a_sticky_claim_applies_only_while_its_allocation_awaits_a_replacement() {
    let mut cluster = with_dynamic_volumes("single-node-writer");
    let job = job_with_volume("db", VolumeRequest { sticky: true, ..VolumeRequest::default() });
    deploy(&mut cluster, job.clone(), &["a"]);
    let claim = StickyClaim { key: job.key.clone(), group: "db".into(), alloc: "db-0".into(), volume: "a".into() };
    Arc::make_mut(&mut cluster.volumes).claims = Some(vec![claim]);
    assert_eq!(last_reason(&cluster, &job, "b"), None);
    cluster.edit_alloc(&"db-0".into(), |alloc| alloc.desired_run = false);
    assert_eq!(
        (last_reason(&cluster, &job, "a"), last_reason(&cluster, &job, "b")),
        (None, host_volume_reason(HostVolumeFault::ClaimedOn("a".into())))
    );
}
