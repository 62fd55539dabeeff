//! Small clusters for tests.

use std::collections::BTreeMap;

use crate::analysis::Analysis;
use crate::fit::{Ask, Load};
use crate::link::Scope;
use crate::model::*;
use crate::names::{JobKey, NodeId};
use crate::plan::Options;
use crate::present::{Audience, Presenter, Redaction, Situation};
use crate::view::{Feed, Plan, Role};

/// A ready node with 4,000 MHz on two cores, 4,096 MB and a healthy Docker. Its ID is its name.
pub fn node(name: &str) -> Node {
    Node {
        id: name.into(),
        name: name.to_owned(),
        datacenter: "dc1".to_owned(),
        pool: "default".to_owned(),
        class: String::new(),
        status: NodeStatus::Ready,
        eligible: true,
        draining: false,
        attributes: BTreeMap::new(),
        meta: BTreeMap::new(),
        drivers: [("docker".to_owned(), Driver { detected: true, healthy: true, message: String::new() })].into(),
        total: Resources { cpu: 4000, memory: 4096, disk: 100_000 },
        reserved: Resources::default(),
        cores: vec![Core { id: 0, mhz: 2000 }, Core { id: 1, mhz: 2000 }],
        max_allocs: None,
        network_modes: vec!["host".to_owned()],
        addresses: vec![Address {
            alias: "default".to_owned(),
            ip: "127.0.0.1".to_owned(),
            reserved_ports: Vec::new(),
        }],
        dynamic_ports: 20_000..=32_000,
        interfaces: Vec::new(),
        host_volumes: BTreeMap::new(),
        csi_plugins: BTreeMap::new(),
        devices: Vec::new(),
        events: Vec::new(),
    }
}

/// `name` may be led by a namespace and a slash. The job has one group of one task, with 100 MHz.
pub fn service(name: &str, count: usize, memory: i64) -> Job {
    let (namespace, name) = name.split_once('/').unwrap_or((JobKey::DEFAULT_NAMESPACE, name));
    let task = Task { name: name.to_owned(), driver: "docker".to_owned(), cpu: 100, memory, ..Task::default() };
    let group = Group { name: name.to_owned(), count, tasks: vec![task], disk: 300, ..Group::default() };
    Job {
        key: JobKey::new(namespace, name),
        kind: JobKind::Service,
        version: 0,
        priority: 50,
        stopped: false,
        datacenters: vec!["*".to_owned()],
        pool: "default".to_owned(),
        constraints: Vec::new(),
        groups: vec![Group { healthy_deadline_seconds: 300, ..group }],
        meta: BTreeMap::new(),
        submitted_at: None,
        launches: false,
        parent: None,
    }
}

pub fn system(name: &str, memory: i64) -> Job {
    Job { kind: JobKind::System, ..service(name, 1, memory) }
}

pub fn cluster(nodes: impl IntoIterator<Item = Node>) -> Cluster {
    let facts = Facts { region: "global".to_owned(), scheduler: Some(Scheduler::default()), ..Facts::default() };
    let mut cluster = Cluster::new(facts);
    nodes.into_iter().for_each(|node| cluster.put_node(node));
    cluster
}

/// Registers a job, with a healthy copy of its first group on each of `nodes`. Their IDs are the
/// job's name and a number from zero: `cache-0`.
pub fn deploy(cluster: &mut Cluster, job: Job, nodes: &[impl AsRef<str>]) {
    for (index, name) in nodes.iter().enumerate() {
        let (node, group) = (&cluster.nodes[&NodeId::from(name)], &job.groups[0]);
        cluster.put_alloc(Alloc {
            id: (&format!("{}-{index}", job.key.job)).into(),
            name: format!("{}.{}[{index}]", job.key.job, group.name),
            status: AllocStatus::Running,
            healthy: Some(true),
            create_index: 1,
            ..Ask::new(cluster, &job, group).placed(node, &Load::of(cluster.allocs_on(&node.id)))
        });
    }
    cluster.put_job(job);
}

/// Three copies of `shop/cache` fill node-12, and `autoscaler` runs on the other eleven.
pub fn eleven_of_twelve() -> Cluster {
    let names: Vec<_> = (1..=12).map(|number| format!("node-{number:02}")).collect();
    let mut cluster = cluster(names.iter().map(|name| node(name)));
    deploy(&mut cluster, service("shop/cache", 3, 1332), &["node-12"; 3]);
    deploy(&mut cluster, system("autoscaler", 256), &names[..11]);
    cluster
}

pub fn situation(cluster: Cluster) -> Situation {
    Situation { analysis: Some(Analysis::new(cluster)), feed: Feed::Streaming, ..Situation::default() }
}

/// The plan for all gaps, if one is offered.
pub fn plan(cluster: &Cluster, options: &Options) -> Option<Plan> {
    let (situation, audience) =
        (situation(cluster.clone()), Audience::everything(Role::Operator, Redaction::default()));
    Some(Presenter::new(&situation, &audience, options)?.plan(&Scope::default()).ok()?.0)
}
