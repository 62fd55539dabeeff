//! Remembers what Nomad forgets about a gap: when it opened, and which allocations failed there. This affects only
//! how a gap is explained, never the coverage counts.

use std::borrow::Cow;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::{Cause, Verdict};
use plimsoll_cluster::fit::Reason;
use plimsoll_shared::domain::{ReasonKind, Since, State};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::time::Timestamp;

/// One entry for each open gap, by job and node.
#[derive(Clone, Debug, Default)]
pub struct History(OrdMap<JobKey, OrdMap<NodeId, Absence>>);

#[derive(Clone, Debug)]
struct Absence {
    since: Since,
    /// The failures seen so far, in the form used after Nomad has garbage-collected their allocations.
    failures: Vec<Cause>,
}

impl History {
    /// Returns the history with the changes from `old` to `new` applied. `watched` means that Plimsoll was connected
    /// the entire time between the two revisions, so a new gap opened just now.
    pub fn advance(&self, old: &Analysis, new: &Analysis, now: Timestamp, watched: bool) -> Self {
        let none = OrdMap::new();
        let jobs = new.tracked().map(|(job, coverage)| {
            let before = old.coverage(&job.key).map_or(&none, |coverage| coverage.nodes(State::Missing));
            let mut gaps = self.0.get(&job.key).cloned().unwrap_or_default();
            for change in before.diff(coverage.nodes(State::Missing)) {
                match change {
                    DiffItem::Remove(node, _) => drop(gaps.remove(node)),
                    DiffItem::Add(node, verdict) | DiffItem::Update { new: (node, verdict), .. } => {
                        let opened = || Absence { since: Since { at: now, exact: watched }, failures: Vec::new() };
                        gaps.entry(node.clone()).or_insert_with(opened).note(verdict);
                    }
                }
            }
            (job.key.clone(), gaps)
        });
        Self(jobs.collect())
    }

    /// When a gap opened. If Plimsoll did not see it open, returns the earliest time at which it is known to have existed.
    pub fn since(&self, job: &JobKey, node: &NodeId, verdict: &Verdict) -> Option<Since> {
        match self.absence(job, node).map(|absence| absence.since) {
            Some(seen) if seen.exact => Some(seen),
            seen => seen
                .map(|seen| seen.at)
                .into_iter()
                .chain(verdict.missing_at)
                .min()
                .map(|at| Since { at, exact: false }),
        }
    }

    /// Adds to a verdict the failures whose allocations Nomad has garbage-collected.
    pub fn recall<'a>(&self, job: &JobKey, node: &NodeId, verdict: &'a Verdict) -> Cow<'a, Verdict> {
        let mut verdict = Cow::Borrowed(verdict);
        for failure in self.absence(job, node).iter().flat_map(|absence| &absence.failures) {
            let first = verdict.causes.iter().position(|cause| cause.group == failure.group);
            if let Some(place) = first.filter(|&place| verdict.causes[place].reason.kind() != ReasonKind::Failed) {
                let verdict = verdict.to_mut();
                let replaced = usize::from(verdict.causes[place].reason == Reason::NotPlaced);
                verdict.causes.splice(place..place + replaced, [failure.clone()]);
                verdict.grace_ends = None;
            }
        }
        verdict
    }

    fn absence(&self, job: &JobKey, node: &NodeId) -> Option<&Absence> {
        self.0.get(job)?.get(node)
    }
}

impl Absence {
    /// Records the verdict's failures, and forgets a group's failure once the group has a newer allocation.
    fn note(&mut self, verdict: &Verdict) {
        self.failures.retain(|failure| verdict.unplaced_groups().any(|group| failure.group.as_deref() == Some(group)));
        for Cause { group, reason } in &verdict.causes {
            if let Reason::Failed { trouble, .. } = reason {
                self.failures.retain(|failure| failure.group != *group);
                self.failures.push(Cause {
                    group: group.clone(),
                    reason: Reason::Failed { alloc: None, trouble: trouble.clone() },
                });
            }
        }
    }
}
