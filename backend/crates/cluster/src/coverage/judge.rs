//! Works out the coverage of one job on one node, from what runs there and what would fit there.

use std::borrow::Cow;

use itertools::Itertools;
use plimsoll_shared::domain::State;
use plimsoll_shared::time::Timestamp;

use super::{Cause, GRACE, Verdict};
use crate::fit::{Ask, Load, Reason};
use crate::model::{Alloc, AllocStatus, Cluster, Job, JobKind, Node, NodeStatus};

/// Checks one system or sysbatch job against one node at a time.
///
/// [`crate::analysis`] checks only the nodes that changed. If this type starts to read anything else from the cluster,
/// add that case to `affects_every_node` there.
pub struct Judge<'a> {
    cluster: &'a Cluster,
    job: &'a Job,
    asks: Vec<Ask<'a>>,
}

/// The status of one task group on one node.
struct Seat<'a> {
    ask: &'a Ask<'a>,
    /// The allocation that covers the node, or else the group's newest allocation there.
    copy: Option<&'a Alloc>,
    covered: bool,
    /// Why a new allocation would not be placed here, even after the current one has stopped.
    unfit: Vec<Reason>,
}

impl<'a> Judge<'a> {
    pub fn new(cluster: &'a Cluster, job: &'a Job) -> Self {
        Self { cluster, job, asks: job.wanted_groups().map(|group| Ask::new(cluster, job, group)).collect() }
    }

    pub fn verdict(&self, node: &Node, load: &Load) -> Verdict {
        let (covered, absent): (Vec<_>, Vec<_>) =
            self.asks.iter().map(|ask| self.seat(ask, node, load)).partition(|seat| seat.covered);
        let (ruled_out, selected): (Vec<_>, Vec<_>) =
            absent.into_iter().partition(|seat| seat.unfit.iter().any(Reason::excludes));
        let standing = self.cluster.standing(node);
        let closed = (!standing.is_open()).then_some(Cause { group: None, reason: Reason::Unavailable(standing) });

        match (selected.is_empty(), covered.is_empty(), closed) {
            (true, false, closed) => self.covered(covered, closed),
            (true, true, _) => Verdict::new(State::Excluded, self.causes(ruled_out, Reason::excludes)),
            (false, _, Some(closed)) => Verdict::new(State::Unavailable, vec![closed]),
            (false, _, None) => self.missing(selected, node),
        }
    }

    fn seat<'s>(&'s self, ask: &'s Ask<'a>, node: &Node, load: &Load) -> Seat<'s> {
        let is_copy = |alloc: &Alloc| alloc.is_copy_of(&self.job.key, &ask.group.name);
        let copies = || self.cluster.allocs_on(&node.id).map(|alloc| &**alloc).filter(|alloc| is_copy(alloc));
        let newest = copies().max_by_key(|copy| copy.create_index);
        // Allocations on a lost node keep the status "running" until the scheduler updates them.
        let in_touch = !matches!(node.status, NodeStatus::Down | NodeStatus::Disconnected);
        let covering = match self.job.kind {
            JobKind::Sysbatch => {
                newest.filter(|copy| copy.wanted && copy.status == AllocStatus::Complete && !copy.timed_out)
            }
            _ => copies().filter(|copy| in_touch && copy.is_working()).max_by_key(|copy| copy.create_index),
        };
        let copy = covering.or(newest);
        // The group's existing allocation must not count against the capacity that it needs.
        let load = match covering.is_some() || copy.is_some_and(Alloc::is_live) {
            true => Cow::Owned(load.without(is_copy)),
            false => Cow::Borrowed(load),
        };
        Seat { ask, copy, covered: covering.is_some(), unfit: ask.fit(node, &load) }
    }

    fn covered(&self, seats: Vec<Seat>, closed: Option<Cause>) -> Verdict {
        let versions = seats.iter().filter_map(|seat| seat.copy?.job_version);
        let outdated = versions.min().filter(|version| *version < self.job.version);
        let risks = match self.job.kind {
            JobKind::Sysbatch => Vec::new(),
            _ => closed.into_iter().chain(self.causes(seats, |reason| !reason.is_unknown())).collect(),
        };
        Verdict { risks, outdated, ..Verdict::new(State::Covered, Vec::new()) }
    }

    fn missing(&self, seats: Vec<Seat>, node: &Node) -> Verdict {
        let appeared = seats.iter().map(|seat| self.appeared(seat, node)).min().flatten();
        let missing_at = seats.iter().filter_map(|seat| absent_at(seat.copy?)).min();

        let causes = seats.into_iter().flat_map(|seat| {
            let group = &seat.ask.group.name;
            self.why_absent(seat).into_iter().map(|reason| Cause { group: Some(group.clone()), reason })
        });
        let verdict = Verdict::new(State::Missing, causes.collect());
        let is_under_way = |reason: &Reason| match reason {
            Reason::Pending { trouble, .. } => trouble.as_ref().is_none_or(|trouble| trouble.fault.is_none()),
            other => *other == Reason::NotPlaced,
        };
        let grace_ends = appeared.filter(|_| verdict.reasons().all(is_under_way)).map(|at| at + GRACE);
        Verdict { grace_ends, missing_at, ..verdict }
    }

    /// Returns when the startup grace period began, or `None` if Nomad is not expected to start the group.
    fn appeared(&self, seat: &Seat, node: &Node) -> Option<Timestamp> {
        if let Some(copy) = seat.copy.filter(|copy| copy.is_live()) {
            let restarted = copy.trouble.as_ref().filter(|trouble| trouble.has_run).map(|trouble| trouble.last.at);
            return restarted.or(copy.created_at);
        }
        // A node update triggers an evaluation of system jobs, but not of sysbatch jobs.
        let changed = node.events.last().filter(|_| self.job.kind == JobKind::System).map(|event| event.at);
        // If that evaluation already placed an allocation, which then stopped, nothing replaces it until the next one.
        let is_spent = |at: &Timestamp| seat.copy.and_then(|copy| copy.created_at).is_some_and(|placed| placed >= *at);
        changed.max(self.job.submitted_at).filter(|at| !self.cluster.is_paused() && !is_spent(at))
    }

    fn why_absent(&self, Seat { ask, copy, mut unfit, .. }: Seat) -> Vec<Reason> {
        if let Some(copy) = copy {
            let (alloc, trouble) = (copy.id.clone(), copy.trouble.clone());
            match copy.status {
                _ if copy.wanted && copy.is_working() => return vec![Reason::Unfinished(alloc)],
                _ if copy.is_live() => return vec![Reason::Pending { alloc, trouble }],
                AllocStatus::Failed => unfit.insert(0, Reason::Failed { alloc: Some(alloc), trouble }),
                _ if copy.timed_out => unfit.insert(0, Reason::TimedOut(alloc)),
                _ => {}
            }
        }
        if unfit.is_empty() {
            unfit.push(ask.caveat().map_or(Reason::NotPlaced, Reason::Unknown));
        }
        unfit
    }

    /// Collects the reasons that `keep` accepts. A job-level reason is listed once, not once for each group.
    fn causes(&self, seats: Vec<Seat>, keep: fn(&Reason) -> bool) -> Vec<Cause> {
        let mut causes = Vec::new();
        for Seat { ask, unfit, .. } in seats {
            for reason in unfit.into_iter().filter(keep) {
                let of_job = match &reason {
                    Reason::Constraint(rule) | Reason::DistinctProperty { rule, .. } => {
                        self.job.constraints.contains(rule)
                    }
                    other => other.excludes(),
                };
                let cause = Cause { group: (!of_job).then(|| ask.group.name.clone()), reason };
                if !causes.iter().contains(&cause) {
                    causes.push(cause);
                }
            }
        }
        causes
    }
}

/// Returns a time at which the task was known not to be running: its last fault, or its placement if it never started.
fn absent_at(copy: &Alloc) -> Option<Timestamp> {
    let fault = copy.trouble.as_ref().and_then(|trouble| trouble.fault.as_ref()).map(|fault| fault.at);
    fault.or(copy.created_at.filter(|_| copy.is_live() && copy.trouble.as_ref().is_some_and(|t| !t.has_run)))
}
