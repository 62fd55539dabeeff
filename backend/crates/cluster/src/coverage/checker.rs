//! Works out the coverage of one job on one node, from what runs there and what would fit there.

use std::borrow::Cow;

use itertools::Itertools;
use plimsoll_shared::domain::CoverageState;
use plimsoll_shared::time::Timestamp;

use super::{CoverageCause, CoverageVerdict, STARTUP_GRACE_PERIOD};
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
        let (covered, absent): (Vec<_>, Vec<_>) =
            self.requests.iter().map(|ask| self.check_group(ask, node, load)).partition(|seat| seat.covered);
        let (ruled_out, selected): (Vec<_>, Vec<_>) =
            absent.into_iter().partition(|seat| seat.reasons.iter().any(Reason::is_exclusion));
        let standing = self.cluster.scheduling_status(node);
        let closed = (!standing.is_schedulable())
            .then_some(CoverageCause { group: None, reason: Reason::Unavailable(standing) });

        match (selected.is_empty(), covered.is_empty(), closed) {
            (true, false, closed) => self.covered(covered, closed),
            (true, true, _) => {
                CoverageVerdict::new(CoverageState::Excluded, self.collect_causes(ruled_out, Reason::is_exclusion))
            }
            (false, _, Some(closed)) => CoverageVerdict::new(CoverageState::Unavailable, vec![closed]),
            (false, _, None) => self.missing(selected, node),
        }
    }

    fn check_group<'s>(&'s self, request: &'s PlacementRequest<'a>, node: &Node, load: &Load) -> GroupOnNode<'s> {
        let is_copy = |alloc: &Alloc| alloc.belongs_to(&self.job.key, &request.group.name);
        let copies = || self.cluster.allocs_on(&node.id).map(|alloc| &**alloc).filter(|alloc| is_copy(alloc));
        let newest = copies().max_by_key(|copy| copy.create_index);
        // Allocations on a lost node keep the status "running" until the scheduler updates them.
        let in_touch = !matches!(node.status, NodeStatus::Down | NodeStatus::Disconnected);
        let covering = match self.job.kind {
            JobKind::Sysbatch => {
                newest.filter(|copy| copy.desired_run && copy.status == AllocStatus::Complete && !copy.timed_out)
            }
            _ => copies().filter(|copy| in_touch && copy.is_main_task_running()).max_by_key(|copy| copy.create_index),
        };
        let copy = covering.or(newest);
        // The group's existing allocation must not count against the capacity that it needs.
        let load = match covering.is_some() || copy.is_some_and(Alloc::is_live) {
            true => Cow::Owned(load.without(is_copy)),
            false => Cow::Borrowed(load),
        };
        GroupOnNode { request, alloc: copy, covered: covering.is_some(), reasons: request.fit(node, &load) }
    }

    fn covered(&self, seats: Vec<GroupOnNode>, closed: Option<CoverageCause>) -> CoverageVerdict {
        let versions = seats.iter().filter_map(|seat| seat.alloc?.job_version);
        let outdated_version = versions.min().filter(|version| *version < self.job.version);
        let risks = match self.job.kind {
            JobKind::Sysbatch => Vec::new(),
            _ => closed.into_iter().chain(self.collect_causes(seats, |reason| !reason.is_unknown())).collect(),
        };
        CoverageVerdict { risks, outdated_version, ..CoverageVerdict::new(CoverageState::Covered, Vec::new()) }
    }

    fn missing(&self, seats: Vec<GroupOnNode>, node: &Node) -> CoverageVerdict {
        let appeared = seats.iter().map(|seat| self.grace_start(seat, node)).min().flatten();
        let missing_at = seats.iter().filter_map(|seat| known_missing_at(seat.alloc?)).min();

        let causes = seats.into_iter().flat_map(|seat| {
            let group = &seat.request.group.name;
            self.missing_reasons(seat).into_iter().map(|reason| CoverageCause { group: Some(group.clone()), reason })
        });
        let verdict = CoverageVerdict::new(CoverageState::Missing, causes.collect());
        let is_under_way = |reason: &Reason| match reason {
            Reason::Pending { trouble, .. } => trouble.as_ref().is_none_or(|trouble| trouble.fault.is_none()),
            other => *other == Reason::NotPlaced,
        };
        let grace_ends = appeared.filter(|_| verdict.reasons().all(is_under_way)).map(|at| at + STARTUP_GRACE_PERIOD);
        CoverageVerdict { grace_ends, missing_at, ..verdict }
    }

    /// Returns when the startup grace period began, or `None` if Nomad is not expected to start the group.
    fn grace_start(&self, seat: &GroupOnNode, node: &Node) -> Option<Timestamp> {
        if let Some(copy) = seat.alloc.filter(|copy| copy.is_live()) {
            let restarted = copy.task_failure.as_ref().filter(|trouble| trouble.has_run).map(|trouble| trouble.last.at);
            return restarted.or(copy.created_at);
        }
        // A node update triggers an evaluation of system jobs, but not of sysbatch jobs.
        let changed = node.events.last().filter(|_| self.job.kind == JobKind::System).map(|event| event.at);
        // If that evaluation already placed an allocation, which then stopped, nothing replaces it until the next one.
        let is_spent = |at: &Timestamp| seat.alloc.and_then(|copy| copy.created_at).is_some_and(|placed| placed >= *at);
        changed.max(self.job.submitted_at).filter(|at| !self.cluster.is_scheduler_paused() && !is_spent(at))
    }

    fn missing_reasons(&self, GroupOnNode { request, alloc: copy, mut reasons, .. }: GroupOnNode) -> Vec<Reason> {
        if let Some(copy) = copy {
            let alloc = copy.id.clone();
            let trouble = copy.task_failure.clone();
            match copy.status {
                _ if copy.desired_run && copy.is_main_task_running() => return vec![Reason::Unfinished(alloc)],
                _ if copy.is_live() => return vec![Reason::Pending { alloc, trouble }],
                AllocStatus::Failed => reasons.insert(0, Reason::Failed { alloc: Some(alloc), trouble }),
                _ if copy.timed_out => reasons.insert(0, Reason::TimedOut(alloc)),
                _ => {}
            }
        }
        if reasons.is_empty() {
            reasons.push(request.caveat().map_or(Reason::NotPlaced, Reason::Unknown));
        }
        reasons
    }

    /// Collects the reasons that `keep` accepts. A job-level reason is listed once, not once for each group.
    fn collect_causes(&self, seats: Vec<GroupOnNode>, keep: fn(&Reason) -> bool) -> Vec<CoverageCause> {
        let mut causes = Vec::new();
        for GroupOnNode { request, reasons, .. } in seats {
            for reason in reasons.into_iter().filter(keep) {
                let of_job = match &reason {
                    Reason::Constraint(rule) | Reason::DistinctProperty { rule, .. } => {
                        self.job.constraints.contains(rule)
                    }
                    other => other.is_exclusion(),
                };
                let cause = CoverageCause { group: (!of_job).then(|| request.group.name.clone()), reason };
                if !causes.iter().contains(&cause) {
                    causes.push(cause);
                }
            }
        }
        causes
    }
}

/// Returns a time at which the task was known not to be running: its last fault, or its placement if it never started.
fn known_missing_at(copy: &Alloc) -> Option<Timestamp> {
    let fault = copy.task_failure.as_ref().and_then(|trouble| trouble.fault.as_ref()).map(|fault| fault.at);
    fault.or(copy.created_at.filter(|_| copy.is_live() && copy.task_failure.as_ref().is_some_and(|t| !t.has_run)))
}
