//! Predicts whether preemption would free enough capacity on an exhausted node.

use itertools::Itertools;
use plimsoll_shared::domain::ReasonKind;

use super::{Load, PlacementRequest, Reason};
use crate::model::{Alloc, Cluster, Constraint, Dimension, Job, Node};

/// A job can preempt only allocations whose priority is lower by at least this much.
pub const MIN_PRIORITY_DELTA: i64 = 10;

/// What Nomad would do if preemption were enabled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Preemption {
    /// Preemption cannot free the resource that this reason names.
    CannotFree(Reason),
    /// The job's priority is too low. It would have to exceed `lowest` by [`MIN_PRIORITY_DELTA`].
    PrioritiesTooClose {
        lowest: i64,
    },
    /// Preempting every allocation that may be preempted would not free enough.
    VictimsTooSmall,
    /// Enough can be preempted, but Nomad picks victims separately for ports, each device, and the other resources,
    /// so it may pick the wrong ones.
    MayWork,
    WouldWork,
}

impl Preemption {
    pub fn may_preempt(&self) -> bool {
        matches!(self, Self::MayWork | Self::WouldWork)
    }
}

impl Job {
    pub fn can_preempt(&self, other: &Alloc, cluster: &Cluster) -> bool {
        cluster.job_of(other).is_some_and(|job| job.priority <= self.priority.saturating_sub(MIN_PRIORITY_DELTA))
    }
}

impl PlacementRequest<'_> {
    /// Predicts the outcome of preemption. Returns `None` unless exhausted resources are the only known obstacle.
    pub fn preemption(&self, node: &Node, load: &Load) -> Option<Preemption> {
        let reasons = self.fit(node, load).into_iter().filter(|reason| !reason.is_unknown()).collect_vec();
        if reasons.is_empty() || !reasons.iter().all(Reason::is_exhausted_resource) {
            return None;
        }
        // Nomad rejects a node with a port collision before it looks for victims.
        if let Some(collision) = reasons.iter().find(|reason| matches!(reason, Reason::PortCollision { .. })) {
            return Some(Preemption::CannotFree(collision.clone()));
        }
        let count = |kind| reasons.iter().filter(|reason| reason.kind() == kind).count();
        let port_reasons = count(ReasonKind::Port);
        let device_reasons = count(ReasonKind::DeviceCount);
        let other_reasons = reasons.len() - port_reasons - device_reasons;
        let preempts_for_devices = device_reasons > 0;

        let holders = if port_reasons > 0 { self.port_holders(load) } else { Vec::new() };
        // When Nomad picks a victim, it ignores the port's address and the device's ID.
        let may_pick_wrong_victim = holders.iter().any(|of_one_port| of_one_port.len() > 1)
            || (preempts_for_devices
                && self.device_requests().flat_map(|request| &request.constraints).any(Constraint::targets_device_ids));
        let holders = holders.concat();
        let without_holders = load.without(|alloc| holders.iter().any(|holder| holder.id == alloc.id));
        let assignment = self.assign(node, &without_holders);
        // Nomad assigns cores after it preempts for devices, but before it preempts for anything else.
        let can_be_freed = |reason: &Reason| {
            is_freed_by_preemption(reason) || (preempts_for_devices && reason.kind() == ReasonKind::Cores)
        };
        if let Some(reason) = assignment.reasons.into_iter().find(|reason| !can_be_freed(reason)) {
            return Some(Preemption::CannotFree(reason));
        }

        // All port holders must be preempted, so the highest of their priorities counts. If there are none, the job
        // only has to outrank the allocation with the lowest priority.
        let priority = |alloc: &Alloc| self.cluster.job_of(alloc).map(|job| job.priority);
        let priority_to_beat = if holders.is_empty() {
            self.allocs_of_other_jobs(load).filter_map(priority).min()
        } else {
            holders.into_iter().filter_map(priority).max()
        };
        let too_close = priority_to_beat.filter(|other| other.saturating_add(MIN_PRIORITY_DELTA) > self.job.priority);
        let fixed_cpu = (!preempts_for_devices).then_some(assignment.footprint.size.cpu);
        let frees_enough = self.victims_free_enough(node, load, fixed_cpu);
        // Nomad picks victims once for ports, once for each device, and once for all other resources.
        let rounds = port_reasons.min(1) + device_reasons + other_reasons.min(1);
        Some(match too_close {
            // A higher priority does not help a group that is larger than the node.
            Some(lowest) if !reasons.iter().any(Reason::exceeds_node_capacity) => {
                Preemption::PrioritiesTooClose { lowest }
            }
            None if frees_enough && rounds == 1 && !may_pick_wrong_victim => Preemption::WouldWork,
            None if frees_enough => Preemption::MayWork,
            _ => Preemption::VictimsTooSmall,
        })
    }

    /// Whether the group fits once every allocation that it may preempt is gone.
    ///
    /// `cpu` is the group's CPU in MHz, if its cores (and so their speed) are assigned before the preemption.
    fn victims_free_enough(&self, node: &Node, load: &Load, cpu: Option<i64>) -> bool {
        let is_victim = |alloc: &Alloc| self.job.can_preempt(alloc, self.cluster);
        let is_resolved = |reason: &Reason| match reason {
            // Preempting any one allocation is enough to get below the allocation limit.
            Reason::MaxAllocs(_) | Reason::CoreCollision { .. } => true,
            // CPU is checked separately below.
            other => other.kind() == ReasonKind::Cpu,
        };
        let without_victims = load.without(is_victim);
        let assignment = self.assign(node, &without_victims);
        self.allocs_of_other_jobs(load).any(is_victim)
            && cpu.unwrap_or(assignment.footprint.size.cpu) <= (node.allocatable() - without_victims.allocated()).cpu
            && assignment.reasons.iter().all(is_resolved)
    }

    fn allocs_of_other_jobs<'l>(&self, load: &'l Load) -> impl Iterator<Item = &'l Alloc> {
        load.allocs().map(|alloc| &**alloc).filter(|alloc| alloc.key != self.job.key)
    }

    /// Returns, for each requested port, the allocations that Nomad could preempt to free it.
    ///
    /// Nomad preempts one holder of each static port number, whichever address it is on.
    pub fn port_holders<'l>(&self, load: &'l Load) -> Vec<Vec<&'l Alloc>> {
        let task_ports = self.group.tasks.iter().flat_map(|task| &task.network).flat_map(|network| &network.ports);
        let requested =
            self.group.network.ports.iter().map(|port| (port, false)).chain(task_ports.map(|port| (port, true)));
        let is_victim = |alloc: &&Alloc| self.job.can_preempt(alloc, self.cluster);
        let holders = requested.map(|(port, is_task_level)| {
            let holds_port =
                |alloc: &&Alloc| alloc.ports.iter().any(|held| held.is_static && Some(held.number) == port.number);
            // For a task-level port, Nomad preempts only allocations that also have a task-level network.
            self.allocs_of_other_jobs(load)
                .filter(holds_port)
                .filter(|alloc| !is_task_level || !alloc.bandwidth.is_empty())
                .max_set_by_key(is_victim)
        });
        holders.collect()
    }
}

fn is_freed_by_preemption(reason: &Reason) -> bool {
    match reason {
        Reason::Insufficient { dimension, .. } => *dimension != Dimension::Cores,
        other => matches!(
            other,
            Reason::MaxAllocs(_) | Reason::DeviceCount { .. } | Reason::Bandwidth { .. } | Reason::CoreCollision { .. }
        ),
    }
}
