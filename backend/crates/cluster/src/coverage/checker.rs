//! Works out the coverage of one job on one node, from what runs there and what would fit there.

use std::borrow::Cow;

use itertools::Itertools;
use plimsoll_shared::domain::CoverageState;
use plimsoll_shared::time::Timestamp;

use super::{CoverageCause, CoverageVerdict, MAINTENANCE_GRACE_PERIOD, STARTUP_GRACE_PERIOD};
use crate::fit::{Load, PlacementRequest, Reason};
use crate::model::{Alloc, AllocStatus, Cluster, Job, JobKind, Node, NodeStatus};

/// Checks one system or sysbatch job against one node at a time.
///
/// [`crate::analysis`] checks only the nodes that changed. If this type starts to read anything else from the cluster,
/// add that case to `affects_every_node` there.
pub struct CoverageChecker<'a> {
    cluster: &'a Cluster,
    job: &'a Job,
    requests: Vec<PlacementRequest<'a>>,
}

/// The status of one task group on one node.
struct GroupOnNode<'a> {
    request: &'a PlacementRequest<'a>,
    /// The allocation that covers the node, or else the group's newest allocation there.
    alloc: Option<&'a Alloc>,
    covered: bool,
    /// Why a new allocation would not be placed here, even after the current one has stopped.
    reasons: Vec<Reason>,
}

impl<'a> CoverageChecker<'a> {
    pub fn new(cluster: &'a Cluster, job: &'a Job) -> Self {
        Self {
            cluster,
            job,
            requests: job.active_groups().map(|group| PlacementRequest::new(cluster, job, group)).collect(),
        }
    }

    pub fn check_node(&self, node: &Node, load: &Load) -> CoverageVerdict {
        let groups = self.requests.iter().map(|request| self.check_group(request, node, load));
        let (covered, absent): (Vec<_>, Vec<_>) = groups.partition(|group| group.covered);
        let (excluded, missing): (Vec<_>, Vec<_>) =
            absent.into_iter().partition(|group| group.reasons.iter().any(Reason::is_exclusion));
        let status = self.cluster.scheduling_status(node);
        let unavailable =
            (!status.is_schedulable()).then_some(CoverageCause { group: None, reason: Reason::Unavailable(status) });

        if !missing.is_empty() {
            match unavailable {
                Some(cause) => CoverageVerdict::new(CoverageState::Unavailable, vec![cause]),
                None => self.missing_verdict(missing, node),
            }
        } else if covered.is_empty() {
            CoverageVerdict::new(CoverageState::Excluded, self.collect_causes(excluded, Reason::is_exclusion))
        } else {
            self.covered_verdict(covered, unavailable.filter(|_| !self.cluster.is_in_maintenance(node)))
        }
    }

    fn check_group<'s>(&'s self, request: &'s PlacementRequest<'a>, node: &Node, load: &Load) -> GroupOnNode<'s> {
        let is_in_group = |alloc: &Alloc| alloc.belongs_to(&self.job.key, &request.group.name);
        let own =
            self.cluster.allocs_on(&node.id).map(|alloc| &**alloc).filter(|alloc| is_in_group(alloc)).collect_vec();
        let allocs = || own.iter().copied();
        let newest = allocs().max_by_key(|alloc| alloc.create_index);
        let covering = match self.job.kind {
            JobKind::Sysbatch => {
                newest.filter(|alloc| alloc.desired_run && alloc.status == AllocStatus::Complete && !alloc.timed_out)
            }
            // Allocations on a lost node keep the status "running" until the scheduler updates them.
            _ if matches!(node.status, NodeStatus::Down | NodeStatus::Disconnected) => None,
            _ => allocs().filter(|alloc| alloc.is_main_task_running()).max_by_key(|alloc| alloc.create_index),
        };
        let alloc = covering.or(newest);
        // The group's existing allocation must not count against the capacity that it needs.
        let load = if covering.is_some() || alloc.is_some_and(Alloc::is_live) {
            Cow::Owned(load.without(is_in_group))
        } else {
            Cow::Borrowed(load)
        };
        GroupOnNode { request, alloc, covered: covering.is_some(), reasons: request.fit(node, &load) }
    }

    fn covered_verdict(&self, groups: Vec<GroupOnNode>, unavailable: Option<CoverageCause>) -> CoverageVerdict {
        let versions = groups.iter().filter_map(|group| group.alloc?.job_version);
        let outdated_version = versions.min().filter(|version| *version < self.job.version);
        let risks = match self.job.kind {
            JobKind::Sysbatch => Vec::new(),
            _ => unavailable.into_iter().chain(self.collect_causes(groups, |reason| !reason.is_unknown())).collect(),
        };
        CoverageVerdict { risks, outdated_version, ..CoverageVerdict::new(CoverageState::Covered, Vec::new()) }
    }

    fn missing_verdict(&self, groups: Vec<GroupOnNode>, node: &Node) -> CoverageVerdict {
        // `None` sorts first, so there is no grace period if any group has none.
        let grace_start = groups.iter().map(|group| self.grace_start(group, node)).min().flatten();
        let missing_at = groups.iter().filter_map(|group| known_missing_at(group.alloc?)).min();

        let causes = groups.into_iter().flat_map(|group| {
            let name = &group.request.group.name;
            missing_reasons(group).into_iter().map(|reason| CoverageCause { group: Some(name.clone()), reason })
        });
        let verdict = CoverageVerdict::new(CoverageState::Missing, causes.collect());
        let is_normal_start = |reason: &Reason| match reason {
            Reason::Pending { task_failure, .. } => task_failure.as_ref().is_none_or(|failure| failure.fault.is_none()),
            other => *other == Reason::NotPlaced,
        };
        let grace = if self.cluster.is_in_maintenance(node) { MAINTENANCE_GRACE_PERIOD } else { STARTUP_GRACE_PERIOD };
        let grace_ends = grace_start.filter(|_| verdict.reasons().all(is_normal_start)).map(|start| start + grace);
        CoverageVerdict { grace_ends, missing_at, ..verdict }
    }

    /// Returns when the startup grace period began, or `None` if Nomad is not expected to start the group.
    fn grace_start(&self, group: &GroupOnNode, node: &Node) -> Option<Timestamp> {
        if let Some(alloc) = group.alloc.filter(|alloc| alloc.is_live()) {
            let restart = alloc.task_failure.as_ref().filter(|failure| failure.has_run);
            return restart.map(|failure| failure.last.at).or(alloc.created_at);
        }
        // A node update triggers an evaluation of system jobs, but not of sysbatch jobs.
        let node_updated_at = node.events.last().filter(|_| self.job.kind == JobKind::System).map(|event| event.at);
        let evaluated_at = node_updated_at.max(self.job.submitted_at)?;
        // If that evaluation already placed an allocation, which then stopped, nothing replaces it until the next one.
        let already_placed = group.alloc.and_then(|alloc| alloc.created_at).is_some_and(|at| at >= evaluated_at);
        (!self.cluster.is_scheduler_paused() && !already_placed).then_some(evaluated_at)
    }

    /// Collects the reasons that `keep` accepts. A job-level reason is listed once, not once for each group.
    fn collect_causes(&self, groups: Vec<GroupOnNode>, keep: fn(&Reason) -> bool) -> Vec<CoverageCause> {
        let mut causes = Vec::new();
        for GroupOnNode { request, reasons, .. } in groups {
            for reason in reasons.into_iter().filter(keep) {
                let is_job_level = match &reason {
                    Reason::Constraint(rule) | Reason::DistinctProperty { rule, .. } => {
                        self.job.constraints.contains(rule)
                    }
                    other => other.is_exclusion(),
                };
                let cause = CoverageCause { group: (!is_job_level).then(|| request.group.name.clone()), reason };
                if !causes.iter().contains(&cause) {
                    causes.push(cause);
                }
            }
        }
        causes
    }
}

/// Lists why a group that should run on the node does not. The list is never empty.
fn missing_reasons(GroupOnNode { request, alloc, mut reasons, .. }: GroupOnNode) -> Vec<Reason> {
    if let Some(alloc) = alloc {
        let id = alloc.id.clone();
        let task_failure = alloc.task_failure.clone();
        if alloc.desired_run && alloc.is_main_task_running() {
            return vec![Reason::Unfinished(id)];
        }
        if alloc.is_live() {
            return vec![Reason::Pending { alloc: id, task_failure }];
        }
        if alloc.status == AllocStatus::Failed {
            reasons.insert(0, Reason::Failed { alloc: Some(id), task_failure });
        } else if alloc.timed_out {
            reasons.insert(0, Reason::TimedOut(id));
        }
    }
    if reasons.is_empty() {
        reasons.push(request.caveat().map_or(Reason::NotPlaced, Reason::Unknown));
    }
    reasons
}

/// Returns a time at which the task was known not to be running: its last fault, or its placement if it never started.
fn known_missing_at(alloc: &Alloc) -> Option<Timestamp> {
    let failure = alloc.task_failure.as_ref()?;
    match &failure.fault {
        Some(fault) => Some(fault.at),
        None if alloc.is_live() && !failure.has_run => alloc.created_at,
        None => None,
    }
}
