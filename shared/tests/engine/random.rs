//! Random small clusters, and random changes to them.

use std::sync::Arc;

use plimsoll_shared::fit::{Ask, Constraint, Load};
use plimsoll_shared::fixtures::{node, service, system};
use plimsoll_shared::model::*;
use plimsoll_shared::names::{JobKey, NodeId};
use proptest::prelude::*;
use proptest::sample::select;

/// More than one node of the persistent maps holds, so that their sharing is put to the test.
const NODES: usize = 90;
const JOBS: usize = 4;
const ALLOCS: usize = 60;

#[derive(Clone, Debug)]
pub enum Change {
    PutNode(usize, NodeStatus, bool, i64),
    RemoveNode(usize),
    PutJob(usize, bool, bool, i64),
    RemoveJob(usize),
    PutAlloc(usize, usize, usize, AllocStatus),
    RemoveAlloc(usize),
    See(Sight),
    Claim(usize),
}

pub fn change() -> impl Strategy<Value = Change> {
    let status = select(vec![NodeStatus::Ready, NodeStatus::Ready, NodeStatus::Down]);
    let state = select(vec![AllocStatus::Running, AllocStatus::Running, AllocStatus::Pending, AllocStatus::Failed]);
    let memory = || select(vec![512, 2048, 4096]);
    prop_oneof![
        8 => (0..NODES, status, prop::bool::weighted(0.8), memory()).prop_map(|(n, s, e, m)| Change::PutNode(n, s, e, m)),
        1 => (0..NODES).prop_map(Change::RemoveNode),
        2 => (0..JOBS, any::<bool>(), prop::bool::weighted(0.2), memory()).prop_map(|(j, k, s, m)| Change::PutJob(j, k, s, m)),
        1 => (0..JOBS).prop_map(Change::RemoveJob),
        12 => (0..ALLOCS, 0..JOBS, 0..NODES, state).prop_map(|(a, j, n, s)| Change::PutAlloc(a, j, n, s)),
        3 => (0..ALLOCS).prop_map(Change::RemoveAlloc),
        1 => (0..ALLOCS).prop_map(Change::Claim),
        1 => select(vec![Sight::Whole, Sight::Whole, Sight::Partial]).prop_map(Change::See),
    ]
}

pub fn start() -> Cluster {
    plimsoll_shared::fixtures::cluster((0..NODES).map(|n| node(&format!("n{n}"))))
}

impl Change {
    pub fn apply(&self, cluster: &mut Cluster) {
        match *self {
            Self::PutNode(n, status, eligible, memory) => {
                let mut node = Node { status, eligible, ..node(&format!("n{n}")) };
                node.total.memory = memory;
                node.meta.insert("rack".into(), ((n + usize::from(eligible)) % 7).to_string());
                node.csi_plugins
                    .insert("ebs".into(), CsiPlugin { healthy: true, max_volumes: 1, ..CsiPlugin::default() });
                cluster.put_node(node);
            }
            Self::RemoveNode(n) => drop(cluster.nodes.remove(&NodeId::from(&format!("n{n}")))),
            Self::PutJob(j, is_system, stopped, memory) => {
                let kind = if is_system { JobKind::System } else { JobKind::Service };
                let mut job = Job { kind, stopped, ..system(&format!("j{j}"), memory) };
                // The verdicts of these depend on other nodes too.
                job.constraints.extend((j == 1).then(|| Constraint::new("${meta.rack}", "distinct_property", "")));
                let disk = VolumeRequest { kind: VolumeKind::Csi, source: "disk".into(), ..VolumeRequest::default() };
                job.groups[0].volumes.extend((j > 1 && memory > 512).then_some(disk));
                cluster.put_job(job);
            }
            Self::RemoveJob(j) => drop(cluster.jobs.remove(&JobKey::new("default", &format!("j{j}")))),
            Self::PutAlloc(a, j, n, status) => {
                let job = service(&format!("j{j}"), 1, 1500);
                let placed = Ask::new(cluster, &job, &job.groups[0]).placed(&node(&format!("n{n}")), Load::EMPTY);
                cluster.put_alloc(Alloc { id: (&format!("a{a}")).into(), status, create_index: a as u64, ..placed });
            }
            Self::RemoveAlloc(a) => cluster.remove_alloc(&(&format!("a{a}")).into()),
            Self::Claim(a) => {
                let (access, writers) = (vec!["single-node-writer".into()], vec![(&format!("a{a}")).into()]);
                let disk = CsiVolume {
                    plugin: "ebs".into(),
                    schedulable: true,
                    claimed: true,
                    access,
                    writers,
                    ..CsiVolume::default()
                };
                Arc::make_mut(&mut cluster.volumes).csi =
                    Some([("default".into(), [("disk".into(), Some(disk))].into())].into());
            }
            Self::See(sight) => Arc::make_mut(&mut cluster.facts).sight = sight,
        }
    }
}
