//! CPU, cores, memory, disk and the count of allocations.

use super::{Load, Reason, network};
use crate::model::{Alloc, Core, Dimension, Group, Job, Node, Resources, TaskSize};

/// What a group would take of one node. It depends on the node, whose cores have their own speed.
pub struct Demand {
    pub size: Resources,
    pub cores: Vec<u16>,
}

pub fn demand(group: &Group, node: &Node, load: &Load) -> Demand {
    let mut free = free_cores(node, load);
    let mut cores = Vec::new();
    let tasks = group.tasks.iter().map(|task| {
        let pinned = task.cores > 0;
        let given = free.by_ref().take(task.cores).inspect(|core| cores.push(core.id));
        let cpu = if pinned { given.map(|core| core.mhz).fold(0, i64::saturating_add) } else { task.cpu };
        TaskSize { phase: task.phase, cpu, memory: task.memory, pinned }
    });
    Demand { size: Resources::of_group(tasks, group.disk), cores }
}

pub(super) fn exhausted(group: &Group, node: &Node, load: &Load) -> impl Iterator<Item = Reason> {
    let short = |dimension, needs, free, allocatable| {
        (needs > free).then_some(Reason::Short { dimension, needs, free, allocatable })
    };
    let cores = group.tasks.iter().map(|task| task.cores as i64).fold(0, i64::saturating_add);
    let free_cores = if cores > 0 { free_cores(node, load).count() as i64 } else { 0 };
    let (needs, allocatable) = (demand(group, node, load).size, node.allocatable());
    let free = allocatable - load.used();
    [
        short(Dimension::Cores, cores, free_cores, node.cores.len() as i64),
        node.max_allocs.filter(|limit| load.allocs().len() >= *limit).map(Reason::MaxAllocs),
        short(Dimension::Cpu, needs.cpu, free.cpu, allocatable.cpu),
        short(Dimension::Memory, needs.memory, free.memory, allocatable.memory),
        short(Dimension::Disk, needs.disk, free.disk, allocatable.disk),
    ]
    .into_iter()
    .flatten()
}

fn free_cores<'a>(node: &'a Node, load: &'a Load) -> impl Iterator<Item = &'a Core> {
    node.cores.iter().filter(|core| !load.allocs().any(|alloc| alloc.cores.contains(&core.id)))
}

impl Alloc {
    /// The pending allocation that Nomad would make for a group on a node, still without ID or name.
    pub fn placed(job: &Job, group: &Group, node: &Node, load: &Load) -> Self {
        let Demand { size, cores } = demand(group, node, load);
        Self {
            key: job.key.clone(),
            group: group.name.clone(),
            node: node.id.clone(),
            job_version: Some(job.version),
            wanted: true,
            size,
            cores,
            ports: network::bind(group, node, load),
            ..Self::default()
        }
    }
}
