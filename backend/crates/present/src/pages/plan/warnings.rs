//! The warnings and notes of a plan.

use itertools::Itertools;
use plimsoll_cluster::fit::PlacementRequest;
use plimsoll_cluster::model::{Algorithm, Job, JobKind};
use plimsoll_engine::plan::{Obstacle, PlanOptions, PlannedMove, Proposal};
use plimsoll_shared::domain::{Goal, Scope};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::text::{self, singular_or_plural};

use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn plan_warnings(&self, proposal: &Proposal) -> Vec<String> {
        let [before, after] = proposal.metrics;
        let steps = &proposal.moves;
        let blind = "is missing operator read, so Plimsoll cannot tell whether the scheduler is paused. \
                     If it is, a stopped allocation is not replaced.";
        let loose = steps.iter().filter(|step| step.odds.loose).count();
        let worse = after.stacked.saturating_sub(before.stacked) + after.off_spread.saturating_sub(before.off_spread);
        // The plan's metrics cover only the nodes in scope, so count stacking on other nodes separately.
        let beyond_scope =
            steps.iter().filter(|step| step.increases_stacking && proposal.objective.scope.node.is_some()).count();
        let worse = worse.max(beyond_scope);
        let remedy = match proposal.objective.goals.contains(&Goal::Stacking) {
            true => "Freeing capacity has higher priority, and avoiding this would need more moves.",
            false => "Add the “stacking” goal to prevent that.",
        };
        let stays_starved = |node: &&NodeId| {
            proposal
                .after
                .gaps_on(node)
                .any(|(job, verdict)| verdict.is_blocked_by_capacity() && self.audience.sees(&job.key))
        };
        let burdened = steps.iter().map(|step| &step.to).unique().filter(stays_starved);
        let burdened = burdened.map(|node| self.cluster().node_name(node));
        let warnings = [
            self.competing_jobs_warning(proposal),
            Some(text::list(burdened, 4)).filter(|names| !names.is_empty()).map(|names| {
                format!(
                    "The only free capacity is on nodes that are also missing a system job, so those gaps get harder \
                         to close: {names}."
                )
            }),
            (self.cluster().region_info.scheduler.is_none() && !steps.is_empty())
                .then(|| format!("{} {blind}", self.audience.token_name_for_scheduler())),
            (worse > 0).then(|| {
                format!(
                    "{worse} more {} be stacked or violate a spread. {remedy}",
                    singular_or_plural(worse, "allocation would", "allocations would")
                )
            }),
            (loose > 0).then(|| {
                format!(
                    "The destination of {} cannot be controlled exactly. {} on every likely node, but perhaps less \
                     than shown.",
                    text::count(loose, "move"),
                    singular_or_plural(loose, "It helps", "They help")
                )
            }),
        ];
        let against_jobs = steps.iter().filter_map(|step| self.job_preference_warning(step));
        side_effect_warnings(proposal).chain(against_jobs).chain(warnings.into_iter().flatten()).collect()
    }

    fn job_preference_warning(&self, step: &PlannedMove) -> Option<String> {
        let alloc = step.alloc.label();
        let to = self.cluster().node_name(&step.to);
        let faults = [
            step.lowers_affinity.then_some("which is a worse match for its job's affinities"),
            step.is_below_memory_max.then_some("which has less memory than its memory_max"),
        ];
        let faults = faults.into_iter().flatten().join(", and ");
        (!faults.is_empty())
            .then(|| format!("{alloc} would go to {to}, {faults}. Avoiding this would need more moves."))
    }

    /// Warns of other waiting jobs that could take the freed capacity first. Nomad cannot hold it for one job.
    fn competing_jobs_warning(&self, proposal: &Proposal) -> Option<String> {
        let cluster = self.cluster();
        let freed = proposal.moves.iter().map(|step| &step.alloc.node).unique().filter_map(|id| cluster.nodes.get(id));
        let freed = freed.collect_vec();
        let blocked = cluster.evaluations.values().filter(|eval| eval.blocked).filter_map(|e| cluster.jobs.get(&e.key));
        let is_served = |job: &Job| proposal.unblocked.contains(&job.key) && proposal.closed_gaps.is_empty();
        let services = blocked.filter(|job| job.kind != JobKind::System && !is_served(job)).flat_map(|job| {
            let asks = job.active_groups().map(|group| PlacementRequest::new(cluster, job, group)).collect_vec();
            let could_use = freed.iter().filter(move |node| {
                asks.iter().any(|ask| {
                    let reasons = ask.fit(node, self.analysis.load(&node.id));
                    reasons.iter().all(|reason| {
                        (reason.is_fixable_by_moving() && !reason.exceeds_node_capacity()) || reason.is_unknown()
                    })
                })
            });
            could_use.map(move |node| (&job.key, &node.name))
        });
        let unserved = freed.iter().flat_map(|node| {
            let here = || proposal.closed_gaps.iter().filter(|gap| gap.node_id == node.id);
            let is_rival = move |key: &JobKey| here().next().is_some() && here().all(|gap| gap.key != *key);
            let gaps = self
                .analysis
                .gaps_on(&node.id)
                .filter(move |(job, verdict)| verdict.needs_capacity() && is_rival(&job.key));
            gaps.map(|(job, _)| (&job.key, &node.name))
        });
        let (jobs, nodes): (Vec<_>, Vec<_>) = services.chain(unserved).unzip();
        let jobs = jobs.into_iter().map(|key| self.audience.visible_key(key)).unique().collect_vec();
        let verb = singular_or_plural(jobs.len(), "is", "are");
        let nodes = text::list(nodes.into_iter().unique(), 4);
        let race =
            format!("{} {verb} also waiting for capacity, and could take it first on {nodes}.", text::list(&jobs, 4));
        (!jobs.is_empty()).then_some(race)
    }

    /// Names the nodes in scope that a plan ignores, so that a forgotten ineligible node does not look balanced.
    pub(super) fn unavailable_nodes_note(&self, scope: &Scope) -> Option<String> {
        let cluster = self.cluster();
        let nodes = cluster.nodes.values().filter(|node| node.is_in(&scope) && scope.includes_node_name(&node.name));
        let closed =
            nodes.filter(|node| !cluster.scheduling_status(node).is_schedulable()).sorted_by_key(|node| &node.name);
        let closed =
            closed.map(|node| format!("{} ({})", node.name, cluster.scheduling_status(node).into_str())).collect_vec();
        let takes = singular_or_plural(closed.len(), "is", "are");
        (!closed.is_empty()).then(|| format!("{} {takes} left out of the plan.", text::list(&closed, 4)))
    }

    fn headroom_note(&self, proposal: &Proposal) -> String {
        let spares = text::list(proposal.headroom_nodes.iter().map(|id| self.cluster().node_name(id)), 12);
        match (proposal.objective.no_headroom, spares.is_empty()) {
            (true, _) => "No spare capacity is kept in case a node is lost.".to_owned(),
            (false, true) => {
                "The remaining nodes have enough spare capacity to survive losing the largest of them.".to_owned()
            }
            (false, false) => {
                format!(
                    "Keep {spares} running: otherwise the remaining nodes could not survive losing the largest of them."
                )
            }
        }
    }

    pub(super) fn plan_notes(&self, proposal: &Proposal, options: &PlanOptions) -> Vec<String> {
        let algorithm = self.cluster().algorithm_in(&proposal.objective.scope);
        let goals = &proposal.objective.goals;
        let is_about_load = options.goals.is_none() && goals.len() > 1;
        let unknown = format!(
            "{} cannot read the scheduler's algorithm, so the “balance” goal is off unless you choose it.",
            self.audience.token_name_for_scheduler()
        );
        let load = match (algorithm, goals.contains(&Goal::Balance)) {
            (Some(Algorithm::Binpack), false) if is_about_load => Some(
                "The scheduler uses binpack, so uneven load is intended. The “balance” goal is off unless you choose it.",
            ),
            (Some(Algorithm::Binpack), true) => Some(
                "The scheduler uses binpack, which loads nodes unevenly. New allocations will undo the balance over time.",
            ),
            (None, false) if is_about_load => Some(unknown.as_str()),
            _ => None,
        };
        let empty = proposal.empty_nodes.iter().map(|id| self.cluster().node_name(id));
        let notes = [
            (!proposal.empty_nodes.is_empty()).then(|| {
                let names = text::list(empty, 12);
                let them = singular_or_plural(proposal.empty_nodes.len(), "it", "them");
                let when = if proposal.moves.is_empty() { "Even without moves," } else { "Afterwards" };
                format!(
                    "{when} {names} could be shut down. Drain {them} first, or Nomad may place new allocations there."
                )
            }),
            (!(proposal.empty_nodes.is_empty() && proposal.headroom_nodes.is_empty()))
                .then(|| self.headroom_note(proposal)),
            (!proposal.capped_goals.is_empty()).then(|| {
                let cap = text::count(options.max_moves, "move");
                let goals =
                    text::list(proposal.capped_goals.iter().map(|goal| super::goal_activity(*goal)), usize::MAX);
                format!("The plan is limited to {cap}. More moves would help with {goals}.")
            }),
            proposal
                .replan_would_help
                .then(|| "A second plan could gain more, by moving some of these allocations again.".to_owned()),
            load.map(str::to_owned),
            self.unavailable_nodes_note(&proposal.objective.scope).filter(|_| goals.contains(&Goal::Balance)),
        ];
        let last_hosts = proposal.last_feasible_nodes.iter().map(|(node, job)| {
            format!("Keep {} running: none of the other remaining nodes can run {job}.", self.cluster().node_name(node))
        });
        notes.into_iter().flatten().chain(last_hosts).collect()
    }
}

/// Warns of the jobs that rule out some moves, because lifting a fence would harm them.
fn side_effect_warnings(proposal: &Proposal) -> impl Iterator<Item = String> {
    let effects = proposal.pinned.iter().filter_map(|held| match &held.obstacle {
        Obstacle::SideEffect(effect) => Some(effect),
        _ => None,
    });
    effects.unique().map(|effect| {
        let condition = effect.condition();
let advice = effect.advice();
        format!("Some nodes cannot be fenced (made briefly ineligible) until {condition}. When a fence is lifted, {effect}. {advice}")
    })
}
