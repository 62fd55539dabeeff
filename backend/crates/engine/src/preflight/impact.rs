//! Estimates a run's impact: the allocations it would stop, the nodes it would fence, the jobs it would pin, and
//! how long it would take.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::side_effects::EvaluationCounter;
use plimsoll_shared::domain::{Method, Move, NodeFence, Pace, TemporaryVersions, fence_cost};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text;

use crate::plan::{Approved, BlockerCause, Validated};
use crate::run::SCHEDULER_TIMEOUT;

/// A fence lasts this long, plus [`FENCE_MILLIS_PER_NODE`] for each of its nodes. Both were measured with one server.
const FENCE_BASE_MILLIS: u64 = 100;
const FENCE_MILLIS_PER_NODE: u64 = 6;
/// A rough estimate of the time to shut down one allocation and start its replacement.
const ESTIMATED_RESTART_TIME: Duration = Duration::from_secs(10);

/// The most jobs whose new versions get a sentence each.
const MAX_LISTED_JOBS: usize = 6;

pub struct RunImpact {
    pub stops: Vec<AllocId>,
    jobs: BTreeSet<String>,
    pub fences: Vec<NodeFence>,
    pub versions: Vec<TemporaryVersions>,
    start_first_moves: usize,
    has_shared_pin: bool,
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
        let mut pinned_moves = Vec::<&Move>::new();
        for (planned, check_result) in approved.moves() {
            let fence = match check_result {
                Some(Ok(Validated::StopFirst(validated))) => {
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
            let shares_pin = planned.pin.is_some() && pinned_moves.last().is_some_and(|last| last.pin == planned.pin);
            let durations = if shares_pin { [Duration::ZERO; 2] } else { durations_of(planned, cluster) };
            for (total, duration) in jobs.entry(planned.key.to_string()).or_default().iter_mut().zip(durations) {
                *total = total.saturating_add(duration);
            }
            pinned_moves.extend(Some(planned).filter(|planned| planned.method == Method::StartFirst));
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
            start_first_moves: pinned_moves.len(),
            has_shared_pin: !pinned_moves.iter().map(|planned| planned.pin).all_unique(),
            versions: TemporaryVersions::of(pinned_moves),
            largest_fence,
            evaluations,
            max_fence: approved.plan().max_fence,
            pace,
            typical_duration,
            max_duration,
        }
    }

    pub fn describe(&self) -> Vec<String> {
        let fences = (self.start_first_moves < self.stops.len()).then(|| self.describe_fences());
        let pins = (self.start_first_moves > 0).then(|| self.describe_pins());
        [self.describe_moves()]
            .into_iter()
            .chain(pins.into_iter().flatten())
            .chain(fences.into_iter().flatten())
            .collect()
    }

    fn describe_moves(&self) -> String {
        let pace = match self.pace {
            Pace { step: true, .. } if self.has_shared_pin => ", pausing after the first job".to_owned(),
            Pace { step: true, .. } => ", pausing after the first".to_owned(),
            Pace { parallel: 2.., .. } if self.jobs.len() > 1 => {
                format!(", up to {} jobs at a time", self.pace.parallel)
            }
            _ if self.has_shared_pin && self.jobs.len() > 1 => ", one job at a time".to_owned(),
            _ if self.has_shared_pin => String::new(),
            _ if self.stops.len() > 1 => ", one at a time".to_owned(),
            _ if self.start_first_moves > 0 => String::new(),
            _ => ", and waits for its replacement".to_owned(),
        };
        let verb = if self.start_first_moves > 0 { "moves" } else { "stops" };
        let allocs = format!("{} of {}", text::count(self.stops.len(), "allocation"), text::list(&self.jobs, 4));
        let [typical, longest] = [self.typical_duration, self.max_duration].map(text::format_duration);
        format!(
            "The run {verb} {allocs}{pace}. That takes about {typical}, or up to {longest} if replacements are slow to \
             become healthy."
        )
    }

    fn describe_pins(&self) -> Vec<String> {
        let moves = if self.start_first_moves == self.stops.len() {
            "each move".to_owned()
        } else {
            text::count(self.start_first_moves, "move")
        };
        let how = format!(
            "For {moves}, it pins the job: it registers a temporary version that starts the replacement as a canary. \
             The old allocation stops only once that is healthy, and the job is then restored. A deployment by \
             somebody else ends the move."
        );
        let (listed, others) = self.versions.split_at(self.versions.len().min(MAX_LISTED_JOBS));
        let others = (!others.is_empty()).then(|| {
            format!(
                "New versions are also added to {}.",
                text::list(others.iter().map(|job| &job.key), MAX_LISTED_JOBS)
            )
        });
        [how].into_iter().chain(listed.iter().map(TemporaryVersions::describe)).chain(others).collect()
    }

    fn describe_fences(&self) -> [String; 2] {
        let names = text::list(self.fences.iter().map(|fence| &fence.node), 4);
        let each = text::format_millis(FENCE_BASE_MILLIS + FENCE_MILLIS_PER_NODE * self.largest_fence as u64);
        let cost = fence_cost(self.fences.iter().map(|fence| fence.times).sum(), self.evaluations);
        let is_shared = self.pace.parallel > 1 && self.jobs.len() > 1 && self.largest_fence > 1;
        [
            format!(
                "It fences {names} for about {each} per move, or up to {} longer if \
                 Nomad's scheduler is slow. A fenced node is ineligible. Each fence is chosen again just before its \
                 move, and covers at most {}.",
                text::format_duration(SCHEDULER_TIMEOUT),
                text::count(self.max_fence, "node")
            ),
            if is_shared { format!("{cost} These numbers are lower if moves share a fence.") } else { cost },
        ]
    }
}

/// How long a move typically takes, and how long it takes if every wait for health runs to its deadline.
fn durations_of(planned: &Move, cluster: &Cluster) -> [Duration; 2] {
    let Some(group) = cluster.alloc(&planned.alloc).and_then(|alloc| cluster.group_of(alloc)) else {
        return [ESTIMATED_RESTART_TIME; 2];
    };
    let health = match group.update.filter(|_| planned.method == Method::StartFirst) {
        // Nomad judges the allocations' health once for the pin, and again for the restore.
        Some(update) => {
            [update.min_healthy_seconds, update.healthy_deadline_seconds].map(|seconds| seconds.saturating_mul(2))
        }
        None => [group.min_healthy_seconds, group.healthy_deadline_seconds],
    };
    health.map(|seconds| {
        ESTIMATED_RESTART_TIME.saturating_add(Duration::from_secs(seconds.saturating_add(group.shutdown_delay_seconds)))
    })
}
