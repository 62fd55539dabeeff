//! Approves a plan for a run. A plan arrives from a file or a browser, so nothing in it is trusted and all of it is
//! checked.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, NotPlannable};
use plimsoll_shared::domain::{Method, Move, Plan, PlanMetrics, TemporaryVersions};
use plimsoll_shared::ids::{AllocId, NodeId};

use super::blocker::{BlockReason, BlockerCause, MoveBlocker, OnBlocked};
use super::recheck::{MoveCheck, cluster_after, validate_all};
use crate::plan::metrics::measure;
use crate::plan::options::{MoveLimits, PlanOptions};

/// A plan that is valid for the cluster as it is now. A run can only be started from this type.
#[derive(Debug)]
pub struct Approved {
    plan: Plan,
    /// The check of each move, up to the lookahead limit.
    checks: Vec<MoveCheck>,
    /// The metrics of the cluster now. They are measured again, not read from the plan.
    pub before: PlanMetrics,
}

/// Why a plan is not approved.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PlanRejection {
    #[error(
        "the plan has format {0}, and this release reads up to {current}; use the release that made it, or plan again",
        current = Plan::FORMAT
    )]
    Format(u32),
    #[error("the plan is for the region {planned}, but this region is {actual}; set NOMAD_REGION, or plan again")]
    Region { planned: String, actual: String },
    #[error("the plan was made for another cluster: none of its nodes exists here; check NOMAD_ADDR")]
    OtherCluster,
    #[error("the plan has no moves")]
    Empty,
    #[error("the plan has been edited: {0}; plan again")]
    Invalid(String),
    #[error("{0}")]
    NotShared(String),
    /// None of the plan's moves can be made any more.
    #[error("the cluster has changed since the plan was made: {0}; plan again")]
    Stale(String),
    #[error("nothing can be moved now: {0}")]
    NotPlannable(#[from] NotPlannable),
}

impl Approved {
    pub fn check(mut plan: Plan, analysis: &Analysis, limits: &MoveLimits) -> Result<Self, PlanRejection> {
        let cluster = analysis.cluster();
        if !(1..=Plan::FORMAT).contains(&plan.format) {
            return Err(PlanRejection::Format(plan.format));
        }
        if plan.region != cluster.region_info.region {
            return Err(PlanRejection::Region { planned: plan.region, actual: cluster.region_info.region.clone() });
        }
        if plan.moves.is_empty() {
            return Err(PlanRejection::Empty);
        }
        if !plan
            .moves
            .iter()
            .flat_map(|planned| [&planned.from_id, &planned.to_id])
            .any(|id| cluster.nodes.contains_key(id))
        {
            return Err(PlanRejection::OtherCluster);
        }
        cluster.check_plannable()?;
        check_consistency(&plan, cluster).map_err(PlanRejection::Invalid)?;

        plan.max_fence = plan.max_fence.min(limits.max_fence);
        let limits = MoveLimits { max_fence: plan.max_fence, ..limits.clone() };
        let (checks, _) = validate_all(analysis, &plan.moves, &plan.objective, &limits);
        let mut blockers = checks.iter().filter_map(|check| check.as_ref().err());
        if let Some(forbidden) = blockers.clone().find(|blocker| blocker.cause == BlockerCause::Forbidden) {
            return Err(match &forbidden.reason {
                reason @ BlockReason::PathNotShared { .. } => PlanRejection::NotShared(reason.to_string()),
                reason => PlanRejection::Invalid(reason.to_string()),
            });
        }
        if blockers.clone().filter(|blocker| is_permanent(blocker)).count() == plan.moves.len() {
            return Err(PlanRejection::Stale(
                blockers.next().map(|blocker| blocker.reason.to_string()).unwrap_or_default(),
            ));
        }
        Ok(Self { before: measure(analysis, &plan.objective), plan, checks })
    }

    /// Returns the plan without the `declined` moves, and without the moves and gaps that depend on them.
    pub fn without(self, declined: &[AllocId], analysis: &Analysis, limits: &MoveLimits) -> Plan {
        let mut plan = self.plan;
        plan.moves.retain(|planned| !declined.contains(&planned.alloc));
        loop {
            let (checks, open) = validate_all(analysis, &plan.moves, &plan.objective, limits);
            let Some(dropped) = checks.iter().position(|check| check.as_ref().is_err_and(is_permanent)) else {
                plan.gaps.retain(|gap| !open.contains(&(gap.key.clone(), gap.node_id.clone())));
                plan.before = self.before;
                plan.versions = TemporaryVersions::of(&plan.moves);
                plan.after = cluster_after(analysis, &plan.moves, &plan.objective, limits)
                    .map_or(plan.after, |after| measure(&after, &plan.objective));
                return plan;
            };
            plan.moves.remove(dropped);
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Each move with the result of its check. Moves past the lookahead limit have none.
    pub fn moves(&self) -> impl Iterator<Item = (&Move, Option<&MoveCheck>)> + Clone {
        self.plan.moves.iter().enumerate().map(|(index, planned)| (planned, self.checks.get(index)))
    }
}

/// Whether the move must be dropped, because nobody can clear what blocks it.
fn is_permanent(blocker: &MoveBlocker) -> bool {
    blocker.cause == BlockerCause::Stale || blocker.action == OnBlocked::Skip
}

/// Looks for anything that the planner would never have written. The error is a clause that describes it.
fn check_consistency(plan: &Plan, cluster: &Cluster) -> Result<(), String> {
    let is_misnamed = |id: &NodeId, name: &str| cluster.nodes.get(id).is_some_and(|node| node.name != name);
    if let Some(twice) = plan.moves.iter().duplicates_by(|planned| &planned.alloc).next() {
        return Err(format!("it moves {} twice", twice.label()));
    }
    if !PlanOptions::TOLERANCE_RANGE.contains(&plan.objective.tolerance) {
        return Err(format!("its tolerance is {} percentage points", plan.objective.tolerance));
    }
    if plan.max_fence == 0 {
        return Err("its max_fence is 0".to_owned());
    }
    for planned in &plan.moves {
        let Move { alloc, key, name, from, from_id, to, to_id, goal, .. } = planned;
        let label = planned.label();
        // The operator approves by name and node, but the run stops by ID. Both must mean the same allocation.
        let is_another = cluster
            .alloc(alloc)
            .is_some_and(|actual| (&actual.key, &actual.name, &actual.node) != (key, name, from_id));
        if is_another || is_misnamed(from_id, from) {
            return Err(format!("allocation {} is not {label} on {from}", alloc.short()));
        }
        if to_id == from_id || is_misnamed(to_id, to) {
            return Err(format!("{to} is not the planned destination of {label}"));
        }
        if ![planned.chance, planned.chance_of_to].iter().all(|chance| (0.0..=1.0).contains(chance)) {
            return Err(format!("the chance of moving {label} is not between 0 and 1"));
        }
        let has_a_pin = planned.pin.is_some() && planned.exact && plan.objective.method == Method::StartFirst;
        if has_a_pin != (planned.method == Method::StartFirst) {
            return Err(format!("the method of moving {label} is not the one that was planned"));
        }
        if !plan.objective.goals.contains(goal) || (goal.closes_gaps() && plan.gaps.is_empty()) {
            return Err(format!("moving {label} serves none of its goals"));
        }
    }
    match plan.gaps.iter().find(|gap| gap.groups.is_empty() || is_misnamed(&gap.node_id, &gap.node)) {
        Some(gap) => Err(format!("the gap of {} on {} is not the one that was planned", gap.key, gap.node)),
        None => Ok(()),
    }
}
