//! Remembers what Nomad forgets about a gap: when it opened, and which allocations failed there. This affects only
//! how a gap is explained, never the coverage counts.

use std::borrow::Cow;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::{CoverageCause, CoverageVerdict};
use plimsoll_cluster::fit::Reason;
use plimsoll_shared::domain::{CoverageState, MissingSince, ReasonKind};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::time::Timestamp;

/// One entry for each open gap, by job and node.
#[derive(Clone, Debug, Default)]
pub struct GapHistory(OrdMap<JobKey, OrdMap<NodeId, OpenGap>>);

#[derive(Clone, Debug)]
struct OpenGap {
    since: MissingSince,
    /// The failures seen so far, in the form used after Nomad has garbage-collected their allocations.
    failures: Vec<CoverageCause>,
}

impl GapHistory {
    /// Returns the history with the changes from `old` to `new` applied. `was_connected` means that Plimsoll was
    /// connected the entire time between the two revisions, so a new gap opened just now.
    pub fn advance(&self, old: &Analysis, new: &Analysis, now: Timestamp, was_connected: bool) -> Self {
        let no_gaps = OrdMap::new();
        let jobs = new.tracked_jobs().map(|(job, coverage)| {
            let before = old.coverage(&job.key).map_or(&no_gaps, |coverage| coverage.nodes(CoverageState::Missing));
            let mut gaps = self.0.get(&job.key).cloned().unwrap_or_default();
            for change in before.diff(coverage.nodes(CoverageState::Missing)) {
                match change {
                    DiffItem::Remove(node, _) => drop(gaps.remove(node)),
                    DiffItem::Add(node, verdict) | DiffItem::Update { new: (node, verdict), .. } => {
                        let opened =
                            || OpenGap { since: MissingSince { at: now, exact: was_connected }, failures: Vec::new() };
                        gaps.entry(node.clone()).or_insert_with(opened).record_failures(verdict);
                    }
                }
            }
            (job.key.clone(), gaps)
        });
        Self(jobs.collect())
    }

    /// When a gap opened. If Plimsoll missed that, returns the earliest time at which the gap is known to have existed.
    pub fn since(&self, job: &JobKey, node: &NodeId, verdict: &CoverageVerdict) -> Option<MissingSince> {
        let recorded = self.open_gap(job, node).map(|gap| gap.since);
        if recorded.is_some_and(|since| since.exact) {
            return recorded;
        }
        let known_times = [recorded.map(|since| since.at), verdict.missing_at];
        known_times.into_iter().flatten().min().map(|at| MissingSince { at, exact: false })
    }

    /// Adds to a verdict the failures whose allocations Nomad has garbage-collected.
    pub fn with_past_failures<'a>(
        &self,
        job: &JobKey,
        node: &NodeId,
        verdict: &'a CoverageVerdict,
    ) -> Cow<'a, CoverageVerdict> {
        let mut verdict = Cow::Borrowed(verdict);
        for failure in self.open_gap(job, node).iter().flat_map(|gap| &gap.failures) {
            let first = verdict.causes.iter().position(|cause| cause.group == failure.group);
            if let Some(index) = first.filter(|&index| verdict.causes[index].reason.kind() != ReasonKind::Failed) {
                let causes = &mut verdict.to_mut().causes;
                // The failure explains why the group is not placed, so it replaces that reason.
                if causes[index].reason == Reason::NotPlaced {
                    causes[index] = failure.clone();
                } else {
                    causes.insert(index, failure.clone());
                }
                verdict.to_mut().grace_ends = None;
            }
        }
        verdict
    }

    fn open_gap(&self, job: &JobKey, node: &NodeId) -> Option<&OpenGap> {
        self.0.get(job)?.get(node)
    }
}

impl OpenGap {
    /// Records the verdict's failures, and forgets a group's failure once the group has a newer allocation.
    fn record_failures(&mut self, verdict: &CoverageVerdict) {
        self.failures.retain(|failure| verdict.unplaced_groups().any(|group| failure.group.as_deref() == Some(group)));
        for CoverageCause { group, reason } in &verdict.causes {
            if let Reason::Failed { task_failure, .. } = reason {
                self.failures.retain(|failure| failure.group != *group);
                self.failures.push(CoverageCause {
                    group: group.clone(),
                    reason: Reason::Failed { alloc: None, task_failure: task_failure.clone() },
                });
            }
        }
    }
}
