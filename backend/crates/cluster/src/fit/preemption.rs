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
    pub fn may_evict(&self) -> bool {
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
        let ports = count(ReasonKind::Port);
        let devices = count(ReasonKind::DeviceCount);
        let holders = if ports > 0 { self.port_holders(load) } else { Vec::new() };
        // When Nomad picks a victim, it ignores the port's address and the device's ID.
        let is_toss_up = holders.iter().any(|of_number| of_number.len() > 1)
            || (devices > 0
                && self.device_requests().flat_map(|request| &request.constraints).any(Constraint::targets_device_ids));
        let holders = holders.concat();
        let rest = load.without(|alloc| holders.iter().any(|holder| holder.id == alloc.id));
        let offer = self.assign(node, &rest);
        // Nomad assigns cores after it preempts for devices, but before it preempts for anything else.
        let yields =
            |reason: &Reason| is_freed_by_preemption(reason) || (devices > 0 && reason.kind() == ReasonKind::Cores);
        if let Some(reason) = offer.reasons.into_iter().find(|reason| !yields(reason)) {
            return Some(Preemption::CannotFree(reason));
        }

        let priority = |alloc: &Alloc| self.cluster.job_of(alloc).map(|job| job.priority);
        let lowest = match holders.is_empty() {
            true => self.allocs_of_other_jobs(load).filter_map(priority).min(),
            false => holders.into_iter().filter_map(priority).max(),
        };
        let too_close = lowest.filter(|lowest| lowest.saturating_add(MIN_PRIORITY_DELTA) > self.job.priority);
        let works = self.victims_free_enough(node, load, (devices == 0).then_some(offer.footprint.size.cpu));
        let turns = ports.min(1) + devices + (reasons.len() - ports - devices).min(1);
        Some(match too_close {
            // A higher priority does not help a group that is larger than the node.
            Some(lowest) if !reasons.iter().any(Reason::exceeds_node_capacity) => {
                Preemption::PrioritiesTooClose { lowest }
            }
            None if works && turns == 1 && !is_toss_up => Preemption::WouldWork,
            None if works => Preemption::MayWork,
            _ => Preemption::VictimsTooSmall,
        })
    }

    /// Whether the group fits once every allocation that it may preempt is gone.
    ///
    /// `cpu` is the group's CPU in MHz, if its cores (and so their speed) are assigned before the preemption.
    fn victims_free_enough(&self, node: &Node, load: &Load, cpu: Option<i64>) -> bool {
        let is_victim = |alloc: &Alloc| self.job.can_preempt(alloc, self.cluster);
        let is_cured = |reason: &Reason| match reason {
            // Preempting any one allocation is enough to get below the allocation limit.
            Reason::MaxAllocs(_) | Reason::CoreCollision { .. } => true,
            other => other.kind() == ReasonKind::Cpu,
        };
        let emptied = load.without(is_victim);
        let offer = self.assign(node, &emptied);
        self.allocs_of_other_jobs(load).any(is_victim)
            && cpu.unwrap_or(offer.footprint.size.cpu) <= (node.allocatable() - emptied.allocated()).cpu
            && offer.reasons.iter().all(is_cured)
    }

    fn allocs_of_other_jobs<'l>(&self, load: &'l Load) -> impl Iterator<Item = &'l Alloc> {
        load.allocs().map(|alloc| &**alloc).filter(|alloc| alloc.key != self.job.key)
    }

    /// Returns, for each requested port, the allocations that Nomad could preempt to free it.
    ///
    /// Nomad preempts one holder of each static port number, whichever address it is on.
    pub fn port_holders<'l>(&self, load: &'l Load) -> Vec<Vec<&'l Alloc>> {
        let of_tasks = self.group.tasks.iter().flat_map(|task| &task.network).flat_map(|network| &network.ports);
        let asked = self.group.network.ports.iter().map(|port| (port, false)).chain(of_tasks.map(|port| (port, true)));
        let is_victim = |alloc: &&Alloc| self.job.can_preempt(alloc, self.cluster);
        let holders = asked.map(|(port, of_task)| {
            let holds =
                |alloc: &&Alloc| alloc.ports.iter().any(|held| held.is_static && Some(held.number) == port.number);
            // For a task-level port, Nomad preempts only allocations that also have a task-level network.
            self.allocs_of_other_jobs(load)
                .filter(holds)
                .filter(|alloc| !of_task || !alloc.bandwidth.is_empty())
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
