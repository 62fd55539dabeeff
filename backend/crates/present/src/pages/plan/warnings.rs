//! The warnings and notes of a plan.

use itertools::Itertools;
use plimsoll_cluster::fit::PlacementRequest;
use plimsoll_cluster::model::{Algorithm, GroupFeature, Job, JobKind};
use plimsoll_engine::plan::{Obstacle, PlanOptions, PlannedMove, Proposal};
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::{Goal, Method, Scope};
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::text::{self, singular_or_plural};

use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn plan_warnings(&self, proposal: &Proposal) -> Vec<String> {
        let [before, after] = proposal.metrics;
        let moves = &proposal.moves;
        let missing_permission = "is missing operator read, so Plimsoll cannot tell whether the scheduler is paused. \
                     If it is, a stopped allocation is not replaced.";
        let loose = moves.iter().filter(|planned| planned.odds.loose).count();
        let newly_stacked =
            after.stacked.saturating_sub(before.stacked) + after.off_spread.saturating_sub(before.off_spread);
        // The plan's metrics cover only the nodes in scope, so count stacking on other nodes separately.
        let beyond_scope = moves
            .iter()
            .filter(|planned| planned.increases_stacking && proposal.objective.scope.node.is_some())
            .count();
        let newly_stacked = newly_stacked.max(beyond_scope);
        let remedy = match proposal.objective.goals.contains(&Goal::Stacking) {
            true => "Freeing capacity has higher priority, and avoiding this would need more moves.",
            false => "Add the “stacking” goal to prevent that.",
        };
        let keeps_a_gap = |node: &&NodeId| {
            proposal
                .after
                .gaps_on(node)
                .any(|(job, verdict)| verdict.is_blocked_by_capacity() && self.audience.sees(&job.key))
        };
        let destinations_with_gaps = moves.iter().map(|planned| &planned.to).unique().filter(keeps_a_gap);
        let destinations_with_gaps = destinations_with_gaps.map(|node| self.cluster().node_name(node));
        let overlapping =
            moves.iter().filter(|planned| planned.method == Method::StartFirst).map(|planned| &planned.alloc);
        let with_shared_path = overlapping
            .filter(|alloc| self.cluster().group_of(alloc).is_some_and(|group| group.has(GroupFeature::SharedPath)));
        let with_shared_path = text::list(with_shared_path.map(|alloc| &alloc.key).unique(), 4);
        let warnings = [
            (!with_shared_path.is_empty()).then(|| {
                format!("For a moment, an old and a new allocation of {with_shared_path} both write to a shared path.")
            }),
            (!proposal.failed_swaps.is_empty()).then(|| {
                let number = proposal.failed_swaps.len();
                format!(
                    "{} not made: the plan no longer has that move, or would gain less.",
                    singular_or_plural(number, "One swap was", &format!("{number} swaps were"))
                )
            }),
            self.competing_jobs_warning(proposal),
            Some(text::list(destinations_with_gaps, 4)).filter(|names| !names.is_empty()).map(|names| {
                format!(
                    "The only free capacity is on nodes that are also missing a system job, so those gaps get harder \
                         to close: {names}."
                )
            }),
            (self.cluster().region_info.scheduler.is_none() && !moves.is_empty())
                .then(|| format!("{} {missing_permission}", self.audience.token_name_for_scheduler())),
            (newly_stacked > 0).then(|| {
                format!(
                    "{newly_stacked} more {} be stacked or violate a spread. {remedy}",
                    singular_or_plural(newly_stacked, "allocation would", "allocations would")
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
        let preference_warnings = moves.iter().filter_map(|planned| self.job_preference_warning(planned));
        side_effect_warnings(proposal).chain(preference_warnings).chain(warnings.into_iter().flatten()).collect()
    }

    fn job_preference_warning(&self, planned: &PlannedMove) -> Option<String> {
        let alloc = planned.alloc.label();
        let to = self.cluster().node_name(&planned.to);
        let problems = [
            planned.lowers_affinity.then_some("which is a worse match for its job's affinities"),
            planned.is_below_memory_max.then_some("which has less memory than its memory_max"),
        ];
        let problems = problems.into_iter().flatten().join(", and ");
        (!problems.is_empty())
            .then(|| format!("{alloc} would go to {to}, {problems}. Avoiding this would need more moves."))
    }

    /// Warns of other waiting jobs that could take the freed capacity first. Nomad cannot hold it for one job.
    fn competing_jobs_warning(&self, proposal: &Proposal) -> Option<String> {
        let cluster = self.cluster();
        let freed =
            proposal.moves.iter().map(|planned| &planned.alloc.node).unique().filter_map(|id| cluster.nodes.get(id));
        let freed = freed.collect_vec();
        let blocked = cluster.jobs_with_blocked_evaluations();
        let gets_the_capacity = |job: &Job| proposal.unblocked.contains(&job.key) && proposal.closed_gaps.is_empty();
        let services = blocked.filter(|job| job.kind != JobKind::System && !gets_the_capacity(job)).flat_map(|job| {
            let requests = job.active_groups().map(|group| PlacementRequest::new(cluster, job, group)).collect_vec();
            let could_use = freed.iter().filter(move |node| {
                requests.iter().any(|request| {
                    let reasons = request.fit(node, self.analysis.load(&node.id));
                    reasons.iter().all(|reason| {
                        (reason.is_fixable_by_moving() && !reason.exceeds_node_capacity()) || reason.is_unknown()
                    })
                })
            });
            could_use.map(move |node| (&job.key, &node.name))
        });
        let system_jobs = freed.iter().flat_map(|node| {
            let here = || proposal.closed_gaps.iter().filter(|gap| gap.node_id == node.id);
            let competes = move |key: &JobKey| here().next().is_some() && here().all(|gap| gap.key != *key);
            let gaps = self
                .analysis
                .gaps_on(&node.id)
                .filter(move |(job, verdict)| verdict.needs_capacity() && competes(&job.key));
            gaps.map(|(job, _)| (&job.key, &node.name))
        });
        let (jobs, nodes): (Vec<_>, Vec<_>) = services.chain(system_jobs).unzip();
        let jobs = jobs.into_iter().map(|key| self.audience.visible_key(key)).unique().collect_vec();
        let verb = singular_or_plural(jobs.len(), "is", "are");
        let nodes = text::list(nodes.into_iter().unique(), 4);
        let warning = format!(
            "{} {verb} blocked, and may take the capacity that this plan frees on {nodes}.",
            text::list(&jobs, 4)
        );
        (!jobs.is_empty()).then_some(warning)
    }

    /// Names the nodes in scope that a plan ignores, so that a forgotten ineligible node does not look balanced.
    pub(super) fn unavailable_nodes_note(&self, scope: &Scope) -> Option<String> {
        let cluster = self.cluster();
        let nodes = cluster.nodes.values().filter(|node| node.is_in(scope) && scope.includes_node_name(&node.name));
        let unavailable =
            nodes.filter(|node| !cluster.scheduling_status(node).is_schedulable()).sorted_by_key(|node| &node.name);
        let unavailable = unavailable
            .map(|node| format!("{} ({})", node.name, cluster.scheduling_status(node).into_str()))
            .collect_vec();
        let verb = singular_or_plural(unavailable.len(), "is", "are");
        (!unavailable.is_empty()).then(|| format!("{} {verb} left out of the plan.", text::list(&unavailable, 4)))
    }

    fn headroom_note(&self, proposal: &Proposal) -> String {
        let kept_on = text::list(proposal.headroom_nodes.iter().map(|id| self.cluster().node_name(id)), 12);
        match (proposal.objective.no_headroom, kept_on.is_empty()) {
            (true, _) => "No spare capacity is kept in case a node is lost.".to_owned(),
            (false, true) => {
                "The remaining nodes have enough spare capacity to survive losing the largest of them.".to_owned()
            }
            (false, false) => {
                format!(
                    "Keep {kept_on} running: otherwise the remaining nodes could not survive losing the largest of \
                     them."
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
                "The scheduler uses binpack, so uneven load is intended. The “balance” goal is off unless you choose \
                 it.",
            ),
            (Some(Algorithm::Binpack), true) => Some(
                "The scheduler uses binpack, which loads nodes unevenly. New allocations will undo the balance over \
                 time.",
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
                let limit = text::count(options.max_moves, "move");
                let goals =
                    text::list(proposal.capped_goals.iter().map(|goal| super::goal_activity(*goal)), usize::MAX);
                let advice = match self.audience.role {
                    _ if options.max_moves < options.max_moves_limit => "",
                    Role::Viewer => " For a longer plan, sign in as an operator, or run plimsoll plan.",
                    _ => " For a longer plan, run plimsoll plan.",
                };
                format!("The plan is limited to {limit}. More moves would help with {goals}.{advice}")
            }),
            proposal
                .replan_would_help
                .then(|| "A second plan could gain more, by moving some of these allocations again.".to_owned()),
            load.map(str::to_owned),
            self.unavailable_nodes_note(&proposal.objective.scope).filter(|_| goals.contains(&Goal::Balance)),
        ];
        let last_feasible_nodes = proposal.last_feasible_nodes.iter().map(|(node, job)| {
            format!("Keep {} running: none of the other remaining nodes can run {job}.", self.cluster().node_name(node))
        });
        notes.into_iter().flatten().chain(last_feasible_nodes).collect()
    }
}

/// Warns of the jobs that rule out some moves, because lifting a fence would harm them.
fn side_effect_warnings(proposal: &Proposal) -> impl Iterator<Item = String> {
    let effects = proposal.immovable.iter().filter_map(|immovable| match &immovable.obstacle {
        Obstacle::SideEffect(effect) => Some(effect),
        _ => None,
    });
    effects.unique().map(|effect| {
        let condition = effect.condition();
let advice = effect.advice();
        format!("Some nodes cannot be fenced (made briefly ineligible) until {condition}. When a fence is lifted, {effect}. {advice}")
    })
}
