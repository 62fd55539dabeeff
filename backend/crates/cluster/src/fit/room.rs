//! Whether there is room: ports, devices and cores are handed out task by task, then totals are checked.

use itertools::Itertools;

use super::{Ask, Load, Reason, network};
use crate::model::{Alloc, BoundPort, Dimension, Footprint, HeldDevice, Node, TaskSize};

/// What a group would be given on one node, and what it could not be.
#[derive(Default)]
pub(super) struct Offer {
    pub footprint: Footprint,
    pub ports: Vec<BoundPort>,
    pub bandwidth: Vec<(String, i64)>,
    pub devices: Vec<HeldDevice>,
    pub reasons: Vec<Reason>,
}

impl Ask<'_> {
    /// The pending allocation that Nomad would make on a node, still without ID or name.
    pub fn placed(&self, node: &Node, load: &Load) -> Alloc {
        let Offer { footprint: Footprint { size, cores }, ports, bandwidth, devices, .. } = self.offer(node, load);
        Alloc {
            key: self.job.key.clone(),
            group: self.group.name.clone(),
            node: node.id.clone(),
            job_version: Some(self.job.version),
            wanted: true,
            size,
            cores,
            ports,
            bandwidth,
            devices,
            ..Alloc::default()
        }
    }

    pub(super) fn offer(&self, node: &Node, load: &Load) -> Offer {
        let mut offer = Offer { reasons: network::collision(node, load).into_iter().collect(), ..Offer::default() };
        self.assign_ports(node, load, &mut offer);
        let sizes = self.assign_to_tasks(node, load, &mut offer);
        offer.footprint = Footprint::of(&sizes, self.group.disk, self.release);

        let (needs, allocatable) = (offer.footprint.size, node.allocatable());
        let free = allocatable - load.used();
        let totals = [
            node.max_allocs.filter(|limit| load.allocs().len() >= *limit).map(Reason::MaxAllocs),
            short(Dimension::Cpu, needs.cpu, free.cpu, allocatable.cpu),
            stray_core(node, load),
            short(Dimension::Memory, needs.memory, free.memory, allocatable.memory),
            short(Dimension::Disk, needs.disk, free.disk, allocatable.disk),
        ];
        offer.reasons.extend(totals.into_iter().flatten());
        offer
    }

    /// A task's CPU depends on the node, whose cores have their own speed.
    fn assign_to_tasks(&self, node: &Node, load: &Load, offer: &mut Offer) -> Vec<TaskSize> {
        let needs = self.group.tasks.iter().map(|task| task.cores).fold(0, usize::saturating_add);
        let is_held = |id: &u16| load.allocs().any(|alloc| alloc.cores.contains(id));
        let free = node.cores.iter().filter(|core| needs > 0 && !is_held(&core.id)).collect_vec();
        let count = |cores: usize| i64::try_from(cores).unwrap_or(i64::MAX);
        let mut lack = short(Dimension::Cores, count(needs), count(free.len()), count(node.cores.len()));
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

/// Whether a node's own books are wrong, so that it refuses everything.
pub fn has_clashes(node: &Node, load: &Load) -> bool {
    network::collision(node, load).or_else(|| stray_core(node, load)).is_some()
}

fn short(dimension: Dimension, needs: i64, free: i64, allocatable: i64) -> Option<Reason> {
    (needs > free).then_some(Reason::Short { dimension, needs, free, allocatable })
}

/// A core that an allocation holds and the client has since reserved. Nomad then places nothing on the node.
fn stray_core(node: &Node, load: &Load) -> Option<Reason> {
    let is_stray = |id: &&u16| !node.cores.is_empty() && node.cores.iter().all(|core| core.id != **id);
    load.allocs().find_map(|alloc| {
        alloc.cores.iter().find(is_stray).map(|&core| Reason::CoreCollision { core, holder: alloc.key.clone() })
    })
}
