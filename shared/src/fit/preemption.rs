//! What preemption does about a node that has no room.

use itertools::Itertools;

use super::{Ask, Load, Reason};
use crate::model::{Alloc, Cluster, Dimension, Job, Node};
use crate::view::ReasonKind;

/// How much lower than the job's a victim's priority must be.
pub const PRIORITY_GAP: i64 = 10;

/// What Nomad would do if preemption were on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Preemption {
    /// No eviction frees what this reason is about.
    CannotFree(Reason),
    /// `lowest` is the least priority that the job would have to outrank.
    PrioritiesTooClose {
        lowest: i64,
    },
    VictimsTooSmall,
    WouldWork,
}

impl Job {
    pub fn outranks(&self, other: &Alloc, cluster: &Cluster) -> bool {
        cluster.jobs.get(&other.key).is_some_and(|job| job.priority <= self.priority.saturating_sub(PRIORITY_GAP))
    }
}

impl Ask<'_> {
    /// `None` unless the node lacks nothing but room, as far as can be told.
    pub fn preemption(&self, node: &Node, load: &Load) -> Option<Preemption> {
        let reasons = self.fit(node, load).into_iter().filter(|reason| !reason.is_unknown()).collect_vec();
        if reasons.is_empty() || !reasons.iter().all(Reason::is_lack_of_room) {
            return None;
        }
        let is_victim = |alloc: &Alloc| self.job.outranks(alloc, self.cluster);
        let others = || load.allocs().map(|alloc| &**alloc).filter(|alloc| alloc.key != self.job.key);

        let lacks_port = reasons.iter().any(|reason| reason.kind() == ReasonKind::Port);
        let holders = if lacks_port { self.port_holders(load) } else { Vec::new() };
        let rest = load.without(|alloc| holders.iter().any(|holder| holder.id == alloc.id));
        if let Some(reason) = self.offer(node, &rest).reasons.into_iter().find(|reason| !yields_to_eviction(reason)) {
            return Some(Preemption::CannotFree(reason));
        }

        let priority = |alloc: &Alloc| self.cluster.jobs.get(&alloc.key).map(|job| job.priority);
        let lowest = match holders.is_empty() {
            true => others().filter_map(priority).min(),
            false => holders.into_iter().filter_map(priority).max(),
        };
        if let Some(lowest) = lowest.filter(|lowest| lowest.saturating_add(PRIORITY_GAP) > self.job.priority) {
            return Some(Preemption::PrioritiesTooClose { lowest });
        }
        // Any one victim makes way for the count of allocations.
        let cured = |reason: &Reason| matches!(reason, Reason::MaxAllocs(_) | Reason::CoreCollision { .. });
        let works = others().any(is_victim) && self.offer(node, &load.without(is_victim)).reasons.iter().all(cured);
        Some(if works { Preemption::WouldWork } else { Preemption::VictimsTooSmall })
    }

    /// What Nomad would evict for want of a port: a holder of each static number, on whichever address.
    fn port_holders<'l>(&self, load: &'l Load) -> Vec<&'l Alloc> {
        let of_tasks = self.group.tasks.iter().flat_map(|task| &task.network).flat_map(|network| &network.ports);
        let asked = self.group.network.ports.iter().map(|port| (port, false)).chain(of_tasks.map(|port| (port, true)));
        let is_victim = |alloc: &&Alloc| self.job.outranks(alloc, self.cluster);
        let holders = asked.filter_map(|(port, of_task)| {
            let holds = |alloc: &&Alloc| alloc.ports.iter().any(|held| held.fixed && Some(held.number) == port.number);
            // For a task's port, only another task makes way.
            let others = load.allocs().map(|alloc| &**alloc).filter(|alloc| alloc.key != self.job.key);
            others.filter(holds).filter(|alloc| !of_task || !alloc.bandwidth.is_empty()).max_by_key(is_victim)
        });
        holders.collect()
    }
}

fn yields_to_eviction(reason: &Reason) -> bool {
    match reason {
        Reason::Short { dimension, .. } => *dimension != Dimension::Cores,
        other => matches!(
            other,
            Reason::MaxAllocs(_) | Reason::DeviceCount { .. } | Reason::Bandwidth { .. } | Reason::CoreCollision { .. }
        ),
    }
}
