//! Remembers what Nomad forgets about a gap: when it opened, and which allocations failed there. This affects only
//! how a gap is explained, never the coverage counts.

use std::borrow::Cow;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::coverage::{Coverage, CoverageCause, CoverageVerdict};
use plimsoll_cluster::fit::Reason;
use plimsoll_cluster::model::{Job, TaskFailure};
use plimsoll_shared::domain::{CoverageState, MissingSince, ReasonKind};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

/// One entry for each open gap, by job and node.
#[derive(Clone, Debug, Default)]
pub struct GapHistory(pub(super) OrdMap<(JobKey, NodeId), OpenGap>);

/// Stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenGap {
    since: MissingSince,
    /// The latest failure of each group.
    failures: Vec<GroupFailure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct GroupFailure {
    group: Option<String>,
    task_failure: Option<Box<TaskFailure>>,
}

impl GapHistory {
    /// Applies the changes from `old` to `new`. `was_connected` means that Plimsoll was connected the entire time
    /// between the two revisions, so a new gap opened just now.
    pub fn advance(&mut self, old: &Analysis, new: &Analysis, now: Timestamp, was_connected: bool) {
        let no_gaps = OrdMap::new();
        let by_key = |(old, _): &(&Job, &Coverage), (new, _): &(&Job, &Coverage)| old.key.cmp(&new.key);
        for pair in old.tracked_jobs().merge_join_by(new.tracked_jobs(), by_key) {
            let job = &pair.into_left().0.key;
            let [before, after] = <[_; 2]>::from(pair.left_and_right())
                .map(|side| side.map_or(&no_gaps, |(_, coverage)| coverage.nodes(CoverageState::Missing)));
            for change in before.diff(after) {
                match change {
                    DiffItem::Remove(node, _) => drop(self.0.remove(&(job.clone(), node.clone()))),
                    DiffItem::Add(node, verdict) | DiffItem::Update { new: (node, verdict), .. } => {
                        let opened =
                            || OpenGap { since: MissingSince { at: now, exact: was_connected }, failures: Vec::new() };
                        self.0.entry((job.clone(), node.clone())).or_insert_with(opened).record_failures(verdict);
                    }
                }
            }
        }
    }

    /// Takes over what an earlier process knew of the gaps that are still open.
    pub fn restore(&mut self, earlier: &Self, analysis: &Analysis) {
        for (key @ (job, node), stored) in &earlier.0 {
            let verdict = analysis.coverage(job).and_then(|coverage| coverage.of_node(node));
            if let Some((gap, verdict)) = self.0.get_mut(key).filter(|gap| stored.since.at < gap.since.at).zip(verdict)
            {
                *gap = stored.clone();
                gap.record_failures(verdict);
            }
        }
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
        for GroupFailure { group, task_failure } in self.open_gap(job, node).iter().flat_map(|gap| &gap.failures) {
            let first = verdict.causes.iter().position(|cause| cause.group == *group);
            if let Some(index) = first.filter(|&index| verdict.causes[index].reason.kind() != ReasonKind::Failed) {
                let reason = Reason::Failed { alloc: None, task_failure: task_failure.clone() };
                let failure = CoverageCause { group: group.clone(), reason };
                let causes = &mut verdict.to_mut().causes;
                // The failure explains why the group is not placed, so it replaces that reason.
                if causes[index].reason == Reason::NotPlaced {
                    causes[index] = failure;
                } else {
                    causes.insert(index, failure);
                }
                verdict.to_mut().grace_ends = None;
            }
        }
        verdict
    }

    fn open_gap(&self, job: &JobKey, node: &NodeId) -> Option<&OpenGap> {
        self.0.get(&(job.clone(), node.clone()))
    }
}

impl OpenGap {
    /// Records the verdict's failures, and forgets a group's failure once the group has a newer allocation.
    fn record_failures(&mut self, verdict: &CoverageVerdict) {
        self.failures.retain(|failure| verdict.unplaced_groups().any(|group| failure.group.as_deref() == Some(group)));
        for CoverageCause { group, reason } in &verdict.causes {
            if let Reason::Failed { task_failure, .. } = reason {
                self.failures.retain(|failure| failure.group != *group);
                self.failures.push(GroupFailure { group: group.clone(), task_failure: task_failure.clone() });
            }
        }
    }
}
