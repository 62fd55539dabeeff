//! Detects what a run's fences and evaluations have done to the jobs that it does not move.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::targeting_reasons;
use plimsoll_cluster::model::{Alloc, Cluster, Job, JobKind, NodeEventKind};
use plimsoll_cluster::periodic::can_run_on;
use plimsoll_shared::ids::NodeId;

use plimsoll_shared::time::Timestamp;

use super::{JobOnNodes, Reason, Remark, Run, Sample};

use crate::plan::MoveLimits;

/// A job launched up to this long before a fence may still have been evaluated during the fence.
const MAX_EVALUATION_LAG: Duration = Duration::from_secs(5);
const MAX_NAMES: usize = 6;

#[derive(Clone, Debug, Default)]
pub(super) struct OtherJobs {
    /// The cluster before the last fence or evaluation, and the nodes affected. The next read is compared with it.
    baseline: Option<(Analysis, Vec<NodeId>)>,
    /// When each node's fence was set and lifted, by Nomad's clock.
    fenced: imbl::Vector<(NodeId, [Timestamp; 2])>,
    harms: Vec<Remark>,
}

impl OtherJobs {
    pub fn set_baseline(&mut self, analysis: Analysis, nodes: Vec<NodeId>) {
        self.baseline = Some((analysis, nodes));
    }

    pub fn baseline(&self) -> Option<&Analysis> {
        self.baseline.as_ref().map(|(analysis, _)| analysis)
    }
}

impl Run {
    /// Finds any system allocations that Nomad stopped because of the last fence or evaluation.
    pub(super) fn check_other_jobs(&mut self, analysis: &Analysis, now: Timestamp) -> Option<Reason> {
        let (before, nodes) = self.transient.other_jobs.baseline.take()?;
        let earlier = before.cluster();
        let cluster = analysis.cluster();
        let times = self.fence_times(cluster, now);
        let lifted_at = times.iter().map(|(_, [_, until])| *until).max();
        self.transient.other_jobs.fenced.extend(times);

        let nodes = nodes.iter().filter_map(|id| earlier.nodes.get(id)).collect_vec();
        let evaluated =
            before.system_jobs().filter(|(job, _)| nodes.iter().any(|node| targeting_reasons(job, node).is_empty()));
        let losses = evaluated.filter_map(|(old, _)| {
            let job = cluster.jobs.get(&old.key).filter(|job| !job.stopped)?;
            // The run is not responsible for the effects of a job update submitted after the lift.
            if job.version != old.version && job.submitted_at > lifted_at {
                return None;
            }
            let ran = earlier.allocs_of(&job.key).filter(|alloc| alloc.is_running());
            let lost = ran.filter(|alloc| was_stopped_by_an_evaluation(alloc, earlier, cluster));
            let lost = lost.filter(|alloc| job.version == old.version || !runs_on(cluster, job, &alloc.node));
            let nodes =
                Sample::of(lost.map(|alloc| cluster.node_name(&alloc.node).to_owned()).sorted().dedup(), MAX_NAMES);
            (!nodes.is_empty()).then(|| JobOnNodes { job: job.key.clone(), nodes })
        });
        let losses = Sample::of(losses, MAX_NAMES);
        if losses.is_empty() {
            return None;
        }
        self.transient.other_jobs.harms.push(Remark::OthersStopped { losses: losses.clone() });
        Some(Reason::OthersStopped { losses })
    }

    /// Returns each harm that the run did to other jobs, and clears the record of them.
    pub(super) fn take_harms_to_other_jobs(&mut self, analysis: &Analysis, now: Timestamp) -> Vec<Remark> {
        let cluster = analysis.cluster();
        self.check_other_jobs(analysis, now);
        let OtherJobs { mut fenced, harms, .. } = std::mem::take(&mut self.transient.other_jobs);
        // Add the last fence explicitly: it is the only one that a recovered run knows about.
        fenced.extend(self.fence_times(cluster, now));
        let launches = cluster.jobs.values().filter(|job| job.kind == JobKind::Sysbatch && job.has_coverage());
        let skips = launches.filter(|job| !cluster.has_pending_evaluation(&job.key)).filter_map(|job| {
            let at = job.submitted_at?;
            let during = fenced.iter().filter(|(_, [from, until])| *from <= at + MAX_EVALUATION_LAG && at <= *until);
            let nodes =
                during.filter_map(|(id, _)| cluster.nodes.get(id)).filter(|node| can_run_on(cluster, job, node));
            let has_run = |alloc: &Alloc| alloc.key == job.key && alloc.job_version == Some(job.version);
            let skipped = nodes.filter(|node| !cluster.allocs_on(&node.id).any(|alloc| has_run(alloc)));
            let nodes =
                Sample::of(skipped.map(|node| node.name.clone()).sorted().dedup(), MoveLimits::MAX_FENCE_LIMIT.into());
            (!nodes.is_empty()).then(|| Remark::LaunchSkipped { launch: JobOnNodes { job: job.key.clone(), nodes } })
        });
        harms.into_iter().chain(skips).collect()
    }

    /// When each node of the latest fence was made ineligible and eligible again, according to its events.
    fn fence_times(&self, cluster: &Cluster, now: Timestamp) -> Vec<(NodeId, [Timestamp; 2])> {
        let times = self.fence.iter().filter_map(|fenced| {
            let write_index = fenced.write.index()?;
            let mut events =
                cluster.nodes.get(&fenced.node)?.events.iter().skip_while(|event| event.index < write_index);
            let from = events.next().filter(|event| event.index == write_index)?.at;
            let until = events.find(|event| event.kind == NodeEventKind::Eligible).map_or(now, |event| event.at);
            Some((fenced.node.clone(), [from, until]))
        });
        times.collect()
    }
}

/// Whether the allocation was stopped by something other than a drain, a lost node, an operator, or preemption by a
/// new or changed job.
fn was_stopped_by_an_evaluation(alloc: &Alloc, earlier: &Cluster, cluster: &Cluster) -> bool {
    let Some(stopped) = cluster.alloc(&alloc.id).filter(|alloc| !alloc.desired_run && !alloc.migrating) else {
        return false;
    };
    let preemptor = stopped.preempted_by.as_ref().and_then(|id| cluster.alloc(id));
    preemptor.is_none_or(|preemptor| earlier.jobs.get(&preemptor.key) == cluster.jobs.get(&preemptor.key))
        && cluster.nodes.get(&alloc.node).is_some_and(|node| cluster.scheduling_status(node).keeps_allocs())
}

fn runs_on(cluster: &Cluster, job: &Job, node: &NodeId) -> bool {
    cluster.allocs_on(node).any(|alloc| alloc.key == job.key && alloc.is_live())
}
