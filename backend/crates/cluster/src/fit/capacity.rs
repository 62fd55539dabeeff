//! Checks a node's capacity: assigns ports, devices and cores task by task, then checks CPU, memory and disk.

use itertools::Itertools;

use super::{Load, PlacementRequest, Reason, network};
use crate::model::{Alloc, AllocatedDevice, BoundPort, Dimension, GroupFootprint, Node, TaskSize};

/// The resources that a group would be assigned on one node, and the reasons for any that it would not get.
#[derive(Default)]
pub(super) struct Assignment {
    pub footprint: GroupFootprint,
    pub ports: Vec<BoundPort>,
    pub bandwidth: Vec<(String, i64)>,
    pub devices: Vec<AllocatedDevice>,
    pub reasons: Vec<Reason>,
}

impl PlacementRequest<'_> {
    /// Builds the pending allocation that Nomad would create on the node. It has no ID or name yet.
    pub fn new_alloc(&self, node: &Node, load: &Load) -> Alloc {
        let Assignment { footprint: GroupFootprint { size, cores }, ports, bandwidth, devices, .. } =
            self.assign(node, load);
        Alloc {
            key: self.job.key.clone(),
            group: self.group.name.clone(),
            node: node.id.clone(),
            job_version: Some(self.job.version),
            desired_run: true,
            size,
            cores,
            ports,
            bandwidth,
            devices,
            ..Alloc::default()
        }
    }

    pub(super) fn assign(&self, node: &Node, load: &Load) -> Assignment {
        let mut offer =
            Assignment { reasons: network::port_collision(node, load).into_iter().collect(), ..Assignment::default() };
        self.assign_ports(node, load, &mut offer);
        let sizes = self.assign_to_tasks(node, load, &mut offer);
        offer.footprint = GroupFootprint::of(&sizes, self.group.disk, self.release);

        let needs = offer.footprint.size;
        let allocatable = node.allocatable();
        let free = allocatable - load.allocated();
        let totals = [
            node.max_allocs.filter(|limit| load.allocs().len() >= *limit).map(Reason::MaxAllocs),
            insufficient(Dimension::Cpu, needs.cpu, free.cpu, allocatable.cpu),
            core_collision(node, load),
            insufficient(Dimension::Memory, needs.memory, free.memory, allocatable.memory),
            insufficient(Dimension::Disk, needs.disk, free.disk, allocatable.disk),
        ];
        offer.reasons.extend(totals.into_iter().flatten());
        offer
    }

    /// Assigns each task's network, devices and cores. The sizes depend on the node, because core speeds differ.
    fn assign_to_tasks(&self, node: &Node, load: &Load, offer: &mut Assignment) -> Vec<TaskSize> {
        let needs = self.group.tasks.iter().map(|task| task.cores).fold(0, usize::saturating_add);
        let is_held = |id: &u16| load.allocs().any(|alloc| alloc.cores.contains(id));
        let free = node.cores.iter().filter(|core| needs > 0 && !is_held(&core.id)).collect_vec();
        let count = |cores: usize| i64::try_from(cores).unwrap_or(i64::MAX);
        let mut lack = insufficient(Dimension::Cores, count(needs), count(free.len()), count(node.cores.len()));
        let mut free = free.into_iter();
        let sizes = self.group.tasks.iter().map(|task| {
            if let Some(block) = &task.network {
                network::assign_task_network(block, node, load, offer);
            }
            for request in &task.devices {
                offer.reasons.extend(self.assign_devices(request, node, load, &mut offer.devices).err());
            }
            let given = free.by_ref().take(task.cores).collect_vec();
            offer.reasons.extend(lack.take_if(|_| given.len() < task.cores));
            let cpu =
                if task.cores > 0 { given.iter().map(|core| core.mhz).fold(0, i64::saturating_add) } else { task.cpu };
            TaskSize { phase: task.phase, cpu, memory: task.memory, cores: given.iter().map(|core| core.id).collect() }
        });
        sizes.collect()
    }
}

/// Whether the node has a port or core collision, in which case Nomad places nothing on it.
pub fn has_collisions(node: &Node, load: &Load) -> bool {
    network::port_collision(node, load).or_else(|| core_collision(node, load)).is_some()
}

fn insufficient(dimension: Dimension, needs: i64, free: i64, allocatable: i64) -> Option<Reason> {
    (needs > free).then_some(Reason::Insufficient { dimension, needs, free, allocatable })
}

/// Finds an allocated core that the client has since reserved. Nomad places nothing on such a node.
fn core_collision(node: &Node, load: &Load) -> Option<Reason> {
    let is_stray = |id: &&u16| !node.cores.is_empty() && node.cores.iter().all(|core| core.id != **id);
    load.allocs().find_map(|alloc| {
        alloc.cores.iter().find(is_stray).map(|&core| Reason::CoreCollision { core, holder: alloc.key.clone() })
    })
}
