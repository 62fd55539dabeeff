//! Estimates a run's impact: the allocations it would stop, the nodes it would fence, and how long it would take.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::side_effects::EvaluationCounter;
use plimsoll_shared::domain::{NodeFence, Pace, fence_cost};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text;

use crate::plan::{Approved, BlockerCause};
use crate::run::SCHEDULER_TIMEOUT;

/// A fence lasts this long, plus [`FENCE_MILLIS_PER_NODE`] for each of its nodes. Both were measured with one server.
const FENCE_BASE_MILLIS: u64 = 100;
const FENCE_MILLIS_PER_NODE: u64 = 6;
/// A rough estimate of the time to shut down one allocation and start its replacement.
const ESTIMATED_RESTART_TIME: Duration = Duration::from_secs(10);

pub struct RunImpact {
    pub stops: Vec<AllocId>,
    jobs: BTreeSet<String>,
    pub fences: Vec<NodeFence>,
    largest_fence: usize,
    evaluations: usize,
    max_fence: usize,
    pace: Pace,
    pub typical_duration: Duration,
    /// The duration if every replacement needs its full `healthy_deadline`.
    pub max_duration: Duration,
}

impl RunImpact {
    pub fn of(approved: &Approved, analysis: &Analysis, pace: Pace) -> Self {
        let cluster = analysis.cluster();
        let mut counter = EvaluationCounter::new(analysis);
        // For each node, how often it is fenced and for how many milliseconds in total.
        let mut fences = BTreeMap::<&str, (usize, u64)>::new();
        // For each job, the typical and the maximum duration of its moves.
        let mut jobs = BTreeMap::<_, [Duration; 2]>::new();
        let mut stops = Vec::new();
        let mut largest_fence = 0;
        let mut evaluations = 0;
        for (planned, check_result) in approved.moves() {
            let fence = match check_result {
                Some(Ok(validated)) => {
                    evaluations = counter.of_move(&validated.fence).saturating_add(evaluations);
                    validated.fence.iter().map(|id| cluster.node_name(id)).collect_vec()
                }
                Some(Err(blocker)) if blocker.cause == BlockerCause::Stale => continue,
                _ => {
                    evaluations = evaluations.saturating_add(planned.evaluations);
                    planned.fence.iter().map(String::as_str).collect()
                }
            };
            for node in &fence {
                let (times, millis) = fences.entry(node).or_default();
                *times += 1;
                *millis += FENCE_BASE_MILLIS + FENCE_MILLIS_PER_NODE * fence.len() as u64;
            }
            let group = cluster.alloc(&planned.alloc).and_then(|alloc| cluster.group_of(alloc));
            let waits = group.map_or([0; 2], |group| {
                let health = [group.min_healthy_seconds, group.healthy_deadline_seconds];
                health.map(|seconds| seconds.saturating_add(group.shutdown_delay_seconds))
            });
            for (total, wait) in jobs.entry(planned.key.to_string()).or_default().iter_mut().zip(waits) {
                *total = total.saturating_add(ESTIMATED_RESTART_TIME).saturating_add(Duration::from_secs(wait));
            }
            stops.push(planned.alloc.clone());
            largest_fence = largest_fence.max(fence.len());
        }
        // Moves of one job never overlap, so the run takes at least as long as its slowest job.
        let [typical_duration, max_duration] = [0, 1].map(|case| {
            let each = || jobs.values().map(|totals| totals[case]);
            let if_parallel = each().fold(Duration::ZERO, Duration::saturating_add) / pace.parallel.max(1) as u32;
            each().fold(if_parallel, Duration::max)
        });
        let fences = fences.into_iter().map(|(node, (times, millis))| NodeFence { node: node.into(), times, millis });
        Self {
            stops,
            jobs: jobs.into_keys().collect(),
            fences: fences.sorted_by_key(|fence| Reverse(fence.millis)).collect(),
            largest_fence,
            evaluations,
            max_fence: approved.plan().max_fence,
            pace,
            typical_duration,
            max_duration,
        }
    }

    pub fn describe(&self) -> Vec<String> {
        let pace = match self.pace {
            Pace { step: true, .. } => "pausing after the first".to_owned(),
            Pace { parallel: 2.., .. } if self.jobs.len() > 1 => format!("up to {} jobs at a time", self.pace.parallel),
            _ if self.stops.len() > 1 => "one at a time".to_owned(),
            _ => "and waits for its replacement".to_owned(),
        };
        let stops = format!("{} of {}", text::count(self.stops.len(), "allocation"), text::list(&self.jobs, 4));
        let [typical, longest] = [self.typical_duration, self.max_duration].map(text::format_duration);
        let names = text::list(self.fences.iter().map(|fence| &fence.node), 4);
        let each = text::format_millis(FENCE_BASE_MILLIS + FENCE_MILLIS_PER_NODE * self.largest_fence as u64);
        let cost = fence_cost(self.fences.iter().map(|fence| fence.times).sum(), self.evaluations);
        let is_shared = self.pace.parallel > 1 && self.jobs.len() > 1 && self.largest_fence > 1;
        vec![
            format!(
                "The run stops {stops}, {pace}. That takes about {typical}, or up to {longest} if replacements are \
                 slow to become healthy."
            ),
            format!(
                "It fences {names} for about {each} per move, or up to {} longer if \
                 Nomad's scheduler is slow. A fenced node is ineligible. Each fence is chosen again just before its move, and covers at most {}.",
                text::format_duration(SCHEDULER_TIMEOUT),
                text::count(self.max_fence, "node")
            ),
            if is_shared { format!("{cost} These numbers are lower if moves share a fence.") } else { cost },
        ]
    }
}
