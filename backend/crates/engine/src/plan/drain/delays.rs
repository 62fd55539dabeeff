//! Finds the allocations that a drain waits for, and the services that go down. A drain waits for batch allocations,
//! and only stops a service allocation while its group has enough healthy ones. At the deadline it stops all the rest.

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, Group, GroupFeature, Job, JobKind};

use super::replacement_version::blocks_rolling_update;
use super::{AllocForecast, AllocOutcome};

/// Why a drain waits for an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrainDelay {
    Batch,
    /// The group's `migrate` block has `max_parallel = 0`.
    NeverMigrates,
    TooFewHealthy {
        healthy: usize,
        needed: usize,
        /// Nomad has not marked some allocation of the group healthy or unhealthy yet.
        is_starting: bool,
    },
    /// An allocation of the same group was stopped earlier, and its replacement has no node.
    SiblingNotReplaced,
    /// The node is disconnected, so it cannot report that the allocation has stopped.
    Disconnected,
    SchedulerPaused,
}

/// Sets each allocation's delay. Returns two lists with one allocation per group: the groups that go down in a drain,
/// and the groups that only go down if the nodes are lost.
pub fn set_delays_and_find_downtime(cluster: &Cluster, forecasts: &mut [AllocForecast]) -> [Vec<Arc<Alloc>>; 2] {
    let mut downtime = Vec::new();
    let mut downtime_if_lost = Vec::new();
    let group_of = |forecast: &AllocForecast| (forecast.alloc.key.clone(), forecast.alloc.group.clone());
    forecasts.sort_by_cached_key(group_of);
    for siblings in forecasts.chunk_by_mut(|a, b| a.alloc.belongs_to(&b.alloc.key, &b.alloc.group)) {
        let first = siblings[0].alloc.clone();
        let Some(job) = cluster.jobs.get(&first.key) else { continue };
        let Some(group) = job.group(&first.group) else { continue };
        let drain = GroupDrain::of(cluster, job, group);
        drain.set_delays(siblings);
        if job.kind != JobKind::Service || drain.working == 0 {
            continue;
        }
        let [at_once, in_total] = drain.working_allocs_stopped(siblings);
        if at_once + drain.stopped_by_update(job, siblings) >= drain.working {
            downtime.push(first);
        } else if in_total >= drain.working {
            downtime_if_lost.push(first);
        }
    }
    [downtime, downtime_if_lost]
}

struct GroupDrain<'a> {
    cluster: &'a Cluster,
    /// How many allocations of the group the drain may have stopped at the same time.
    max_stopped: usize,
    /// Why the drain cannot stop any allocation of the group before the deadline.
    delay: Option<DrainDelay>,
    working: usize,
}

impl<'a> GroupDrain<'a> {
    fn of(cluster: &'a Cluster, job: &Job, group: &Group) -> Self {
        let live = || cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.is_live());
        // A drain counts an unhealthy allocation like a healthy one. One that is already migrating is soon replaced.
        let healthy = live().filter(|alloc| alloc.healthy.is_some()).count();
        let needed = group.count.saturating_add(1).saturating_sub(group.max_parallel());
        let max_stopped = match group.has(GroupFeature::CsiPlugin) {
            true => usize::MAX,
            false => healthy.saturating_add(group.max_parallel()).saturating_sub(group.count),
        };
        let delay = match max_stopped {
            _ if job.kind != JobKind::Service => Some(DrainDelay::Batch),
            _ if cluster.is_scheduler_paused() => Some(DrainDelay::SchedulerPaused),
            0 if group.max_parallel() == 0 => Some(DrainDelay::NeverMigrates),
            0 => Some(DrainDelay::TooFewHealthy {
                healthy,
                needed,
                is_starting: live().any(|alloc| alloc.healthy.is_none()),
            }),
            _ => None,
        };
        Self { cluster, max_stopped, delay, working: live().filter(|alloc| serves_traffic(alloc)).count() }
    }

    fn is_drained(&self, alloc: &Alloc) -> bool {
        self.cluster.nodes.get(&alloc.node).is_some_and(|node| node.draining)
    }

    fn set_delays(&self, siblings: &mut [AllocForecast]) {
        let is_lost =
            |forecast: &AllocForecast| forecast.outcome.is_loss() && forecast.outcome != AllocOutcome::CanaryDropped;
        let (drained, preempted): (Vec<_>, Vec<_>) =
            siblings.iter_mut().partition(|forecast| self.is_drained(&forecast.alloc));
        let mut lost = preempted.into_iter().filter(|forecast| is_lost(forecast)).count();
        for drained_alloc in drained.into_iter().sorted_by_key(|forecast| is_lost(forecast)) {
            drained_alloc.delay = match drained_alloc.alloc.status {
                AllocStatus::Unknown => Some(DrainDelay::Disconnected),
                _ if drained_alloc.alloc.migrating => None,
                _ => self.delay.or((lost >= self.max_stopped).then_some(DrainDelay::SiblingNotReplaced)),
            };
            lost += usize::from(is_lost(drained_alloc));
        }
    }

    /// Returns how many working allocations are stopped at the same time at most, and how many in total.
    fn working_allocs_stopped(&self, siblings: &[AllocForecast]) -> [usize; 2] {
        let working = siblings
            .iter()
            .filter(|forecast| serves_traffic(&forecast.alloc) && forecast.outcome != AllocOutcome::Stays);
        // `max_parallel` does not limit the allocations that are preempted, or stopped at the deadline.
        let (gradual, forced): (Vec<_>, Vec<_>) =
            working.partition(|forecast| self.is_drained(&forecast.alloc) && forecast.delay.is_none());
        [gradual.len().min(self.max_stopped) + forced.len(), gradual.len() + forced.len()]
    }

    /// How many more working allocations a rolling update stops, once those that it is waiting for have left.
    fn stopped_by_update(&self, job: &Job, siblings: &[AllocForecast]) -> usize {
        let is_new = |alloc: &Alloc| alloc.job_version == Some(job.version);
        let leaving = siblings.iter().filter(|forecast| forecast.outcome != AllocOutcome::Stays);
        let awaited = leaving.map(|forecast| &forecast.alloc).filter(|alloc| is_new(alloc));
        let awaited = awaited.filter(|alloc| blocks_rolling_update(self.cluster, job, alloc)).count();
        let group = self.cluster.allocs_of_group(&job.key, &siblings[0].alloc.group);
        awaited.min(group.filter(|alloc| alloc.is_live() && serves_traffic(alloc) && !is_new(alloc)).count())
    }
}

/// A canary may get no traffic until it is promoted.
fn serves_traffic(alloc: &Alloc) -> bool {
    alloc.is_main_task_running() && !alloc.canary
}
