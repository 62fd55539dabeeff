//! Checks a node's capacity: assigns ports, devices and cores task by task, then checks CPU, memory and disk.

use itertools::Itertools;

use super::assignment::Assignment;
use super::{Load, PlacementRequest, Reason, network};
use crate::model::{Alloc, Dimension, GroupFootprint, Node, TaskSize};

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
        let mut assignment = Assignment::default();
        assignment.reasons.extend(network::port_collision(node, load));
        self.assign_ports(node, load, &mut assignment);
        let sizes = self.assign_to_tasks(node, load, &mut assignment);
        assignment.footprint = GroupFootprint::of(&sizes, self.group.disk, self.release);

        let needs = assignment.footprint.size;
        let allocatable = node.allocatable();
        let free = allocatable - load.allocated();
        let totals = [
            node.max_allocs.filter(|limit| load.allocs().len() >= *limit).map(Reason::MaxAllocs),
            insufficient(Dimension::Cpu, needs.cpu, free.cpu, allocatable.cpu),
            core_collision(node, load),
            insufficient(Dimension::Memory, needs.memory, free.memory, allocatable.memory),
            insufficient(Dimension::Disk, needs.disk, free.disk, allocatable.disk),
        ];
        assignment.reasons.extend(totals.into_iter().flatten());
        assignment
    }

    /// Assigns each task's network, devices and cores. The sizes depend on the node, because core speeds differ.
    fn assign_to_tasks(&self, node: &Node, load: &Load, assignment: &mut Assignment) -> Vec<TaskSize> {
        let needed_cores = self.group.tasks.iter().map(|task| task.cores).fold(0, usize::saturating_add);
        let is_allocated = |id: &u16| load.allocs().any(|alloc| alloc.cores.contains(id));
        let free_cores = node.cores.iter().filter(|core| needed_cores > 0 && !is_allocated(&core.id)).collect_vec();
        let to_i64 = |cores: usize| i64::try_from(cores).unwrap_or(i64::MAX);
        let mut too_few_cores =
            insufficient(Dimension::Cores, to_i64(needed_cores), to_i64(free_cores.len()), to_i64(node.cores.len()));
        let mut free_cores = free_cores.into_iter();
        let sizes = self.group.tasks.iter().map(|task| {
            if let Some(block) = &task.network {
                network::assign_task_network(block, node, load, assignment);
            }
            for request in &task.devices {
                if let Err(reason) = self.assign_devices(request, node, load, &mut assignment.devices) {
                    assignment.reasons.push(reason);
                }
            }
            let cores = free_cores.by_ref().take(task.cores).collect_vec();
            // The shortage is reported once, at the first task that it affects, to keep Nomad's order of reasons.
            if cores.len() < task.cores {
                assignment.reasons.extend(too_few_cores.take());
            }
            let cpu =
                if task.cores > 0 { cores.iter().map(|core| core.mhz).fold(0, i64::saturating_add) } else { task.cpu };
            TaskSize { phase: task.phase, cpu, memory: task.memory, cores: cores.iter().map(|core| core.id).collect() }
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
    let is_reserved = |id: &&u16| !node.cores.is_empty() && node.cores.iter().all(|core| core.id != **id);
    load.allocs().find_map(|alloc| {
        alloc.cores.iter().find(is_reserved).map(|&core| Reason::CoreCollision { core, holder: alloc.key.clone() })
    })
}
