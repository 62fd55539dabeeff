//! The warnings of a drain what-if: local data, services on one node, deployments and competing jobs.

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::fit::{PlacementRequest, Reason};
use plimsoll_cluster::model::{Alloc, Group, GroupFeature, Job, VolumeKind};
use plimsoll_engine::plan::{AllocOutcome, DrainForecast};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text;

use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn drain_warnings(&self, named: &BTreeSet<NodeId>, forecast: &DrainForecast) -> Vec<String> {
        let cluster = self.cluster();
        let all = &forecast.allocs;
        let leaving = || all.iter().filter(|entry| entry.outcome != AllocOutcome::Stays);
        let jobs = |applies: &dyn Fn(&Alloc) -> bool| {
            let allocs =
                leaving().map(|entry| &*entry.alloc).filter(|alloc| self.audience.sees(&alloc.key) && applies(alloc));
            allocs.map(|alloc| alloc.key.to_string()).unique().collect_vec()
        };
        let is_rolling = |alloc: &Alloc| {
            let job = cluster.jobs.get(&alloc.key).filter(|job| !cluster.awaits_promotion(job, &alloc.group));
            job.is_some_and(|job| cluster.is_deploying(&job.key) && alloc.job_version != Some(job.version))
        };
        let drained = leaving().filter(|entry| entry.preempted_by.is_none()).map(|entry| &entry.alloc.node);
        let others = drained.filter(|node| !named.contains(node)).map(|id| cluster.node_name(id).to_owned());
        let if_lost = forecast.downtime_if_lost.iter().map(|alloc| self.down_group(alloc, forecast).label);
        let unplaced =
            all.iter().any(|entry| entry.outcome == AllocOutcome::NoNode) && cluster.region_info.scheduler.is_none();
        let lists = [
            (
                "These jobs have local data or mounts that might stay behind on the node",
                jobs(&|alloc| cluster.group_of(alloc).is_some_and(has_local_data)),
            ),
            (
                "These services have no allocation on any other node. They stay up during a drain, but would go down \
                 if the node were lost",
                if_lost.unique().collect(),
            ),
            ("These jobs are being deployed, so their replacements would run the new version", jobs(&is_rolling)),
            ("These nodes are already draining, so their allocations are counted too", others.unique().collect()),
            ("These jobs are already waiting for capacity on the same nodes", self.blocked_on_destinations(forecast)),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let missing_permission = unplaced.then(|| {
            let token = self.audience.token_name_for_scheduler();
            format!("{token} is missing operator read. If preemption is on, Nomad may preempt other jobs to place these allocations.")
        });
        lists
            .map(|(text, names)| format!("{text}: {}.", text::list(names, usize::MAX)))
            .chain(missing_permission)
            .collect()
    }

    /// The blocked jobs that are waiting only for capacity on a node that would receive replacements.
    fn blocked_on_destinations(&self, forecast: &DrainForecast) -> Vec<String> {
        let cluster = self.cluster();
        let destinations = forecast.allocs.iter().filter_map(|entry| match &entry.outcome {
            AllocOutcome::Moves(node) => cluster.nodes.get(node),
            _ => None,
        });
        let destinations = destinations.unique_by(|node| &node.id).collect_vec();
        let competes = |job: &Job, group: &Group| {
            let request = PlacementRequest::new(cluster, job, group);
            let is_capacity = |reason: &Reason| {
                reason.is_fixable_by_moving() && !reason.exceeds_node_capacity() && !reason.is_caused_by_job(&job.key)
            };
            destinations.iter().any(|node| request.fit(node, self.analysis.load(&node.id)).iter().all(is_capacity))
        };
        let waiting = cluster.blocked_jobs().filter(|job| self.audience.sees(&job.key));
        let waiting = waiting.filter(|job| {
            job.active_groups().any(|group| cluster.unplaced_count(job, group) > 0 && competes(job, group))
        });
        waiting.map(|job| job.key.to_string()).collect()
    }
}

fn has_local_data(group: &Group) -> bool {
    group.has(GroupFeature::StickyDisk)
        || group.host_data().is_some()
        || group.volumes.iter().any(|volume| volume.kind == VolumeKind::Host && !volume.read_only)
}
