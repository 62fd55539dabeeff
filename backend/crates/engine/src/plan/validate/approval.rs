//! Approves a plan for a run. A plan arrives from a file or a browser, so nothing in it is trusted and all of it is
//! checked.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, Unsound};
use plimsoll_shared::domain::{Figures, Goal, Move, Plan};
use plimsoll_shared::ids::{AllocId, NodeId};

use super::recheck::{Verdict, foresee, landed};
use crate::plan::{Cause, Course, Hitch, Limits, Options, survey};

/// A plan that is valid for the cluster as it is now. A run can only be started from this type.
#[derive(Debug)]
pub struct Approved {
    plan: Plan,
    /// The check of each move, up to the lookahead limit.
    verdicts: Vec<Verdict>,
    /// The metrics of the cluster now. They are measured again, not read from the plan.
    pub before: Figures,
}

/// Why a plan is not approved.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error(
        "the plan has format {0}, and this release reads format {current}; use the release that made it, or plan again",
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
    Nonsense(String),
    /// None of the plan's moves can be made any more.
    #[error("the cluster has changed since the plan was made: {0}; plan again")]
    Stale(String),
    #[error("nothing can be moved now: {0}")]
    Unsound(#[from] Unsound),
}

impl Approved {
    pub fn check(mut plan: Plan, analysis: &Analysis, limits: &Limits) -> Result<Self, Rejection> {
        let cluster = analysis.cluster();
        if plan.format != Plan::FORMAT {
            return Err(Rejection::Format(plan.format));
        }
        if plan.region != cluster.facts.region {
            return Err(Rejection::Region { planned: plan.region, actual: cluster.facts.region.clone() });
        }
        if plan.moves.is_empty() {
            return Err(Rejection::Empty);
        }
        if !plan.moves.iter().flat_map(|m| [&m.from_id, &m.to_id]).any(|id| cluster.nodes.contains_key(id)) {
            return Err(Rejection::OtherCluster);
        }
        cluster.soundness()?;
        makes_sense(&plan, cluster).map_err(Rejection::Nonsense)?;

        plan.max_fence = plan.max_fence.min(limits.max_fence);
        let limits = Limits { max_fence: plan.max_fence, ..limits.clone() };
        let (verdicts, _) = foresee(analysis, &plan.moves, &plan.aims, &limits);
        let mut hitches = verdicts.iter().filter_map(|verdict| verdict.as_ref().err());
        if let Some(forbidden) = hitches.clone().find(|hitch| hitch.cause == Cause::Forbidden) {
            return Err(Rejection::Nonsense(forbidden.why.clone()));
        }
        if hitches.clone().filter(|hitch| drops_its_move(hitch)).count() == plan.moves.len() {
            return Err(Rejection::Stale(hitches.next().map(|hitch| hitch.why.clone()).unwrap_or_default()));
        }
        Ok(Self { before: survey(analysis, &plan.aims), plan, verdicts })
    }

    /// Returns the plan without the `declined` moves, and without the moves and gaps that depend on them.
    pub fn without(self, declined: &[AllocId], analysis: &Analysis, limits: &Limits) -> Plan {
        let mut plan = self.plan;
        plan.moves.retain(|planned| !declined.contains(&planned.alloc));
        loop {
            let (verdicts, open) = foresee(analysis, &plan.moves, &plan.aims, limits);
            let Some(lost) = verdicts.iter().position(|verdict| verdict.as_ref().is_err_and(drops_its_move)) else {
                plan.gaps.retain(|gap| !open.contains(&(gap.key.clone(), gap.node_id.clone())));
                plan.before = self.before;
                plan.after =
                    landed(analysis, &plan.moves, &plan.aims, limits).map_or(plan.after, |it| survey(&it, &plan.aims));
                return plan;
            };
            plan.moves.remove(lost);
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Each move with the result of its check. Moves past the lookahead limit have none.
    pub fn moves(&self) -> impl Iterator<Item = (&Move, Option<&Verdict>)> + Clone {
        self.plan.moves.iter().enumerate().map(|(place, planned)| (planned, self.verdicts.get(place)))
    }
}

/// Whether the move must be dropped, because nobody can clear what blocks it.
fn drops_its_move(hitch: &Hitch) -> bool {
    hitch.cause == Cause::Stale || hitch.course == Course::Skip
}

/// Looks for anything that the planner would never have written. The error is a clause that describes it.
fn makes_sense(plan: &Plan, cluster: &Cluster) -> Result<(), String> {
    let is_misnamed = |id: &NodeId, name: &str| cluster.nodes.get(id).is_some_and(|node| node.name != name);
    if let Some(twice) = plan.moves.iter().duplicates_by(|planned| &planned.alloc).next() {
        return Err(format!("it moves {} twice", twice.label()));
    }
    if !Options::TOLERANCES.contains(&plan.aims.tolerance) {
        return Err(format!("its tolerance is {} percentage points", plan.aims.tolerance));
    }
    if plan.max_fence == 0 {
        return Err("its max_fence is 0".to_owned());
    }
    for planned in &plan.moves {
        let Move { alloc, key, name, from, from_id, to, to_id, goal, .. } = planned;
        let label = planned.label();
        // The operator approves by name and node, but the run stops by ID. Both must mean the same allocation.
        let is_another = cluster.alloc(alloc).is_some_and(|it| (&it.key, &it.name, &it.node) != (key, name, from_id));
        if is_another || is_misnamed(from_id, from) {
            return Err(format!("allocation {} is not {label} on {from}", alloc.short()));
        }
        if to_id == from_id || is_misnamed(to_id, to) {
            return Err(format!("{to} is not the planned destination of {label}"));
        }
        if ![planned.chance, planned.chance_of_to].iter().all(|chance| (0.0..=1.0).contains(chance)) {
            return Err(format!("the chance of moving {label} is not between 0 and 1"));
        }
        if !plan.aims.goals.contains(goal) || (*goal == Goal::Coverage && plan.gaps.is_empty()) {
            return Err(format!("moving {label} serves none of its goals"));
        }
    }
    let edited = plan.gaps.iter().find(|gap| gap.groups.is_empty() || is_misnamed(&gap.node_id, &gap.node));
    edited.map_or(Ok(()), |gap| Err(format!("the gap of {} on {} is not the one that was planned", gap.key, gap.node)))
}
