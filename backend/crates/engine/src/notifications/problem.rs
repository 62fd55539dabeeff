//! The lasting problems that a webhook is told of: which are present, and when one is over.

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_cluster::model::{Cluster, Node, NodeStatus};
use plimsoll_shared::ids::JobKey;
use serde::{Deserialize, Serialize};

use crate::events::GapTracker;
use crate::findings::{Outage, service_outages};
use crate::history::event::Event;
use crate::state::RegionState;

/// Nomad lists a dead node for a day. One that went down longer ago than this is no news.
const MAX_NODE_DOWN_AGE: Duration = Duration::from_mins(15);

/// Stored format. Causes come before their effects. A `String` is a node's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    NomadUnreachable,
    SchedulerPaused,
    NodeDown(String),
    LeftoverFence(String),
    LeftoverPin(JobKey),
    ServiceDown(JobKey),
    /// A service that is down has this problem too, so that it has not recovered when one allocation works.
    BelowCount(JobKey),
    Gap(JobKey, String),
}

impl Problem {
    pub fn job(&self) -> Option<&JobKey> {
        match self {
            Self::LeftoverPin(job) | Self::ServiceDown(job) | Self::BelowCount(job) | Self::Gap(job, _) => Some(job),
            _ => None,
        }
    }

    pub fn node(&self) -> Option<&str> {
        match self {
            Self::NodeDown(node) | Self::LeftoverFence(node) | Self::Gap(_, node) => Some(node),
            _ => None,
        }
    }

    /// How long the problem gets to go away by itself.
    pub(super) fn grace_period(&self) -> Duration {
        Duration::from_secs(match self {
            // Longer than the election of a new leader.
            Self::NomadUnreachable => 20,
            // With the quiet period, longer than Nomad's default delay before it restarts a task.
            Self::ServiceDown(_) | Self::BelowCount(_) => 10,
            // Recovery first has to wait for the lock of the crashed run.
            Self::LeftoverFence(_) | Self::LeftoverPin(_) => 20,
            Self::SchedulerPaused | Self::NodeDown(_) | Self::Gap(..) => 0,
        })
    }

    /// A problem that is away for less than this gets no new grace period, so that a crash loop outlasts it.
    pub(super) fn max_absence(&self) -> Duration {
        Duration::from_secs(if matches!(self, Self::ServiceDown(_) | Self::BelowCount(_) | Self::Gap(..)) {
            45
        } else {
            0
        })
    }

    /// How long a message waits for more changes of the same cause.
    pub(super) fn quiet_period(&self) -> Duration {
        // Nodes that fail together miss their heartbeats at different times.
        Duration::from_secs(if matches!(self, Self::NodeDown(_)) { 30 } else { 10 })
    }

    /// Whether a problem that is not present is known to be over.
    pub(super) fn is_over(&self, state: &RegionState, cluster: &Cluster, gaps: &GapTracker) -> bool {
        let is_outage_over = |job, outage: Outage| {
            cluster.jobs.get(job).map_or(cluster.is_complete(), |job| outage.is_over(cluster, job))
        };
        match self {
            Self::NomadUnreachable => true,
            Self::SchedulerPaused => cluster.region_info.scheduler.is_some(),
            Self::NodeDown(name) => cluster.nodes_named(name).is_empty() || has_node_up(cluster, name),
            Self::LeftoverFence(name) => {
                state.journal_read_error.is_none() && cluster.fenced_nodes().all(|node| node.name != *name)
            }
            Self::LeftoverPin(job) => cluster.jobs.get(job).is_none_or(|job| job.pin_marker().is_none()),
            Self::ServiceDown(job) => is_outage_over(job, Outage::Down),
            Self::BelowCount(job) => is_outage_over(job, Outage::Partial),
            Self::Gap(job, node) => gaps.event(job, node).and_then(Event::gap_ended_at).is_some(),
        }
    }
}

pub(super) fn present_problems(state: &RegionState, cluster: &Cluster, gaps: &GapTracker) -> BTreeSet<Problem> {
    let has_just_failed = |node: &Node| {
        let is_recent = node.events.last().is_none_or(|event| state.now.since(event.at) < MAX_NODE_DOWN_AGE);
        // A node that was drained first is meant to go.
        let was_in_service = node.eligible && !cluster.is_in_maintenance(node);
        let is_down = matches!(node.status, NodeStatus::Down | NodeStatus::Disconnected);
        is_down && is_recent && was_in_service && !has_node_up(cluster, &node.name)
    };
    let down = cluster.nodes.values().filter(|node| has_just_failed(node));
    let fenced = cluster.fenced_nodes().filter(|_| state.fence_overdue);

    let mut problems = BTreeSet::from_iter(cluster.is_scheduler_paused().then_some(Problem::SchedulerPaused));
    problems.extend(down.map(|node| Problem::NodeDown(node.name.clone())));
    problems.extend(fenced.map(|node| Problem::LeftoverFence(node.name.clone())));
    problems.extend(state.leftover_pins.iter().cloned().map(Problem::LeftoverPin));
    // Whoever began a maintenance has accepted that these are down until their node returns.
    let on_course = state.unfinished_maintenances().filter(|each| each.pause.is_none() && each.is_driven(state.now));
    let waiting = on_course.flat_map(|each| &each.round).flat_map(|round| &round.waiting_groups);
    let planned: BTreeSet<_> = waiting.map(|(job, _)| job).collect();
    for (job, outage) in service_outages(cluster, state.now).into_iter().filter(|(job, _)| !planned.contains(job)) {
        problems.insert(Problem::BelowCount(job.clone()));
        problems.extend((outage == Outage::Down).then(|| Problem::ServiceDown(job.clone())));
    }
    problems.extend(gaps.open_gaps().map(|(job, node)| Problem::Gap(job.clone(), node.to_owned())));
    problems
}

/// A host that has lost its state registers again under its old name.
fn has_node_up(cluster: &Cluster, name: &str) -> bool {
    cluster.nodes_named(name).iter().any(|node| cluster.scheduling_status(node).is_up())
}
