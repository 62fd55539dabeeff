//! The findings about drift: allocations that no longer meet their job's constraints, affinities or spreads.

use itertools::Itertools;
use plimsoll_cluster::coverage::CoverageCause;
use plimsoll_cluster::fit::{PlacementRequest, Reason};
use plimsoll_cluster::model::Alloc;
use plimsoll_engine::plan::{DriftedAlloc, OffSpread};
use plimsoll_shared::api::{Finding, FindingKind, Sentence, Severity};
use plimsoll_shared::domain::{Goal, ReasonKind};
use plimsoll_shared::text::{alloc_count, count};

use super::describe_cases;
use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn constraint_drift_finding(&self, allocs: &[DriftedAlloc]) -> Option<Finding> {
        let title = match allocs {
            [only] => format!("{} no longer meets its constraints", only.alloc.label()),
            _ => format!("{} no longer meet their constraints", count(allocs.len(), "allocation")),
        };
        let describe = |alloc: &Alloc| {
            format!(
                " runs on a node where Nomad would no longer place it. {}",
                self.violated_constraint(alloc).unwrap_or_default()
            )
        };
        let remedy = "Move each allocation to a node that meets its constraints, or fix the node.";
        Some(Finding {
            consequence: "Nomad checks constraints only at placement, so the constraint stays violated until the \
                          job's next update."
                .to_owned(),
            ..self.drift_finding(allocs, "constraints", title, remedy, describe)?
        })
    }

    pub(super) fn affinity_drift_finding(&self, allocs: &[DriftedAlloc]) -> Option<Finding> {
        let title = match allocs.iter().map(|drifted| &drifted.alloc.key).all_equal_value() {
            Ok(job) => format!("{job} is not on the nodes that it prefers"),
            Err(_) => format!("{} are not on the nodes that their jobs prefer", count(allocs.len(), "allocation")),
        };
        let describe = |alloc: &Alloc| {
            format!(" could run on a node that its job prefers. {}", self.missed_affinity(alloc).unwrap_or_default())
        };
        Some(Finding {
            consequence:
                "Nomad applies an affinity only at placement, and moves nothing when a better node becomes free."
                    .to_owned(),
            ..self.drift_finding(
                allocs,
                "affinity",
                title,
                "Move each allocation to a node that its job prefers.",
                describe,
            )?
        })
    }

    /// Builds a drift finding. `describe` returns the rest of a sentence that starts with an allocation's name.
    fn drift_finding(
        &self,
        allocs: &[DriftedAlloc],
        subject: &str,
        title: String,
        remedy: &str,
        describe: impl Fn(&Alloc) -> String,
    ) -> Option<Finding> {
        let (first, others) = allocs.split_first()?;
        let describe =
            |DriftedAlloc { alloc, .. }: &DriftedAlloc| Sentence::from(self.alloc_span(alloc)).and(describe(alloc));
        let jobs = allocs.iter().map(|drifted| (&drifted.alloc.key, drifted.permanent_obstacle.as_ref())).collect_vec();
        Some(Finding {
            jobs: allocs.iter().map(|drifted| drifted.alloc.key.clone()).collect(),
            nodes: allocs.iter().map(|drifted| self.cluster().node_name(&drifted.alloc.node).to_owned()).collect(),
            evidence: describe_cases(others, "allocation", describe),
            remedy: self.rebalance_remedy(remedy, Goal::Drift, &jobs),
            ..Finding::new(FindingKind::Drift, subject, Severity::Warning, title, describe(first))
        })
    }

    /// A sentence on the affinity that counts most against an allocation's node.
    pub(crate) fn missed_affinity(&self, alloc: &Alloc) -> Option<String> {
        let group = self.cluster().group_of(alloc)?;
        let node = self.cluster().nodes.get(&alloc.node)?;
        let against =
            group.affinities.iter().filter(|affinity| affinity.rule.matches(node) == Some(affinity.weight < 0));
        let affinity = against.max_by_key(|affinity| affinity.weight.unsigned_abs())?;
        let rule = self.visible_constraint(&affinity.rule);
        Some(match affinity.weight {
            ..0 => format!("{} meets the negative affinity {rule}.", node.name),
            _ => format!("{} does not meet the affinity {rule}.", node.name),
        })
    }

    /// A sentence on why Nomad would no longer place an allocation on its node.
    pub(crate) fn violated_constraint(&self, alloc: &Alloc) -> Option<String> {
        let job = self.cluster().job_of(alloc)?;
        let node = self.cluster().nodes.get(&alloc.node)?;
        let request = PlacementRequest::replacing(self.cluster(), job, job.group(&alloc.group)?, Some(&alloc.id));
        let reasons = request.fit(node, &self.analysis.load(&node.id).without(|other| other.id == alloc.id));
        let is_rule = |reason: &Reason| reason.is_exclusion() || reason.kind() == ReasonKind::ImpliedConstraint;
        let cause = CoverageCause { group: Some(alloc.group.clone()), reason: reasons.into_iter().find(is_rule)? };
        Some(self.explain_cause(job, &cause, node, false).message)
    }

    pub(super) fn spread_drift_finding(&self, groups: &[OffSpread]) -> Option<Finding> {
        let (first, others) = groups.split_first()?;
        let describe = |OffSpread { job, group, attribute, misplaced, total, .. }: &OffSpread| {
            let rest = format!(
                " does not meet its spread over {attribute}: {misplaced} of its {} would have to move.",
                alloc_count(*total)
            );
            Sentence::default().and_all(self.group_spans(job, group)).and(rest)
        };
        let title = match others.len() {
            0 => format!("{} does not meet its spread", first.job),
            _ => format!("{} do not meet their spread", count(groups.len(), "group")),
        };
        let jobs =
            groups.iter().map(|off_spread| (&off_spread.job, off_spread.permanent_obstacle.as_ref())).collect_vec();
        Some(Finding {
            jobs: groups.iter().map(|off_spread| off_spread.job.clone()).collect(),
            evidence: describe_cases(others, "group", describe),
            consequence:
                "One outage can take down more of the job than its spread allows. Nomad applies a spread only \
                          at placement."
                    .to_owned(),
            remedy: self.rebalance_remedy("Move allocations until the spread is met.", Goal::Stacking, &jobs),
            ..Finding::new(FindingKind::Drift, "spread", Severity::Warning, title, describe(first))
        })
    }
}
