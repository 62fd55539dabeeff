//! What preemption does about a node that has no room.

use itertools::Itertools;
use plimsoll_shared::domain::ReasonKind;

use super::{Ask, Load, Reason};
use crate::model::{Alloc, Cluster, Constraint, Dimension, Job, Node};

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
    /// There are victims enough, but Nomad evicts for ports, each device and totals in turn, and may pick badly.
    MayWork,
    WouldWork,
}

impl Preemption {
    pub fn may_evict(&self) -> bool {
        matches!(self, Self::MayWork | Self::WouldWork)
    }
}

impl Job {
    pub fn outranks(&self, other: &Alloc, cluster: &Cluster) -> bool {
        cluster.job_of(other).is_some_and(|job| job.priority <= self.priority.saturating_sub(PRIORITY_GAP))
    }
}

impl Ask<'_> {
    /// `None` unless the node lacks nothing but room, as far as can be told.
    pub fn preemption(&self, node: &Node, load: &Load) -> Option<Preemption> {
        let reasons = self.fit(node, load).into_iter().filter(|reason| !reason.is_unknown()).collect_vec();
        if reasons.is_empty() || !reasons.iter().all(Reason::is_lack_of_room) {
            return None;
        }
        // Nomad gives up on such a node before it looks for victims.
        if let Some(collision) = reasons.iter().find(|reason| matches!(reason, Reason::PortCollision { .. })) {
            return Some(Preemption::CannotFree(collision.clone()));
        }
        let count = |kind| reasons.iter().filter(|reason| reason.kind() == kind).count();
        let (ports, devices) = (count(ReasonKind::Port), count(ReasonKind::DeviceCount));
        let holders = if ports > 0 { self.port_holders(load) } else { Vec::new() };
        // Nomad's choice of a victim heeds neither the address of a port nor the ID of a device.
        let is_toss_up = holders.iter().any(|of_number| of_number.len() > 1)
            || (devices > 0
                && self.device_requests().flat_map(|request| &request.constraints).any(Constraint::names_instances));
        let holders = holders.concat();
        let rest = load.without(|alloc| holders.iter().any(|holder| holder.id == alloc.id));
        let offer = self.offer(node, &rest);
        // Cores are picked after devices are freed, and before anything else is.
        let yields =
            |reason: &Reason| yields_to_eviction(reason) || (devices > 0 && reason.kind() == ReasonKind::Cores);
        if let Some(reason) = offer.reasons.into_iter().find(|reason| !yields(reason)) {
            return Some(Preemption::CannotFree(reason));
        }

        let priority = |alloc: &Alloc| self.cluster.job_of(alloc).map(|job| job.priority);
        let lowest = match holders.is_empty() {
            true => self.others(load).filter_map(priority).min(),
            false => holders.into_iter().filter_map(priority).max(),
        };
        let too_close = lowest.filter(|lowest| lowest.saturating_add(PRIORITY_GAP) > self.job.priority);
        let works = self.victims_suffice(node, load, (devices == 0).then_some(offer.footprint.size.cpu));
        let turns = ports.min(1) + devices + (reasons.len() - ports - devices).min(1);
        Some(match too_close {
            // No priority helps a group that is larger than the node.
            Some(lowest) if !reasons.iter().any(Reason::is_oversize) => Preemption::PrioritiesTooClose { lowest },
            None if works && turns == 1 && !is_toss_up => Preemption::WouldWork,
            None if works => Preemption::MayWork,
            _ => Preemption::VictimsTooSmall,
        })
    }

    /// `cpu` is set where the group's cores, and so their speed, are fixed before the victims go.
    fn victims_suffice(&self, node: &Node, load: &Load, cpu: Option<i64>) -> bool {
        let is_victim = |alloc: &Alloc| self.job.outranks(alloc, self.cluster);
        let is_cured = |reason: &Reason| match reason {
            // Any one victim makes way for the count of allocations.
            Reason::MaxAllocs(_) | Reason::CoreCollision { .. } => true,
            other => other.kind() == ReasonKind::Cpu,
        };
        let emptied = load.without(is_victim);
        let offer = self.offer(node, &emptied);
        self.others(load).any(is_victim)
            && cpu.unwrap_or(offer.footprint.size.cpu) <= (node.allocatable() - emptied.used()).cpu
            && offer.reasons.iter().all(is_cured)
    }

    fn others<'l>(&self, load: &'l Load) -> impl Iterator<Item = &'l Alloc> {
        load.allocs().map(|alloc| &**alloc).filter(|alloc| alloc.key != self.job.key)
    }

    /// For want of a port, Nomad evicts one holder of each static number, on whichever address. These are its choices.
    pub fn port_holders<'l>(&self, load: &'l Load) -> Vec<Vec<&'l Alloc>> {
        let of_tasks = self.group.tasks.iter().flat_map(|task| &task.network).flat_map(|network| &network.ports);
        let asked = self.group.network.ports.iter().map(|port| (port, false)).chain(of_tasks.map(|port| (port, true)));
        let is_victim = |alloc: &&Alloc| self.job.outranks(alloc, self.cluster);
        let holders = asked.map(|(port, of_task)| {
            let holds = |alloc: &&Alloc| alloc.ports.iter().any(|held| held.fixed && Some(held.number) == port.number);
            // For a task's port, only another task makes way.
            self.others(load)
                .filter(holds)
                .filter(|alloc| !of_task || !alloc.bandwidth.is_empty())
                .max_set_by_key(is_victim)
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
