//! The headline of a plan: what its moves achieve, or why there are none.

use itertools::Itertools;
use plimsoll_engine::plan::{Obstacle, PlacementProblem, Proposal, UnmetReason};
use plimsoll_shared::api::Headline;
use plimsoll_shared::domain::{CoverageState, Goal, Method, Move, Plan, Scope, Status};
use plimsoll_shared::text::{self, count, singular_or_plural};

use super::costs::describe_costs;
use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn plan_headline(&self, plan: &Plan, proposal: &Proposal) -> Headline {
        let scope = &plan.objective.scope;
        let other_gaps = self.describe_other_gaps(plan);
        if plan.moves.is_empty()
            && let Some(headline) = unsafe_fence_headline(proposal)
        {
            return headline;
        }
        let mut nodes_in_scope = self.cluster().nodes.values().filter(|node| node.is_in(scope));
        if !nodes_in_scope.any(|node| self.cluster().scheduling_status(node).is_schedulable()) {
            let detail = self.unavailable_nodes_note(scope).unwrap_or_else(|| "There is no node.".to_owned());
            return Headline::new(Status::Warning, "No node is ready and eligible", detail);
        }
        match (plan.moves.len(), plan.left.first(), plan.unmet.first()) {
            (0, Some(open), _) => {
                let headline = match open.offer.is_empty() && plan.offer.is_none() {
                    true => format!("Capacity cannot be freed for {} on {}", open.key, open.node),
                    false => format!("Freeing capacity for {} on {} needs your consent", open.key, open.node),
                };
                Headline::new(Status::Bad, headline, &open.why)
            }
            (0, None, Some(unmet)) => {
                let goals = plan.unmet.iter().map(|unmet| super::goal_activity(unmet.goal)).dedup();
                let goals = text::list(goals, usize::MAX);
                let headline = match proposal.capped_goals.is_empty() {
                    true if !unmet.offer.is_empty() || plan.offer.is_some() => {
                        format!("{} needs your consent", text::capitalised(super::goal_activity(unmet.goal)))
                    }
                    true => format!("No move can help with {goals}"),
                    false => "The limit on moves is too low for any plan".to_owned(),
                };
                Headline::new(Status::Warning, headline, format!("{} {}", unmet.what, unmet.why))
            }
            (0, None, None) => {
                let node_is_unavailable = self.unavailable_nodes_note(scope).filter(|_| scope.node.is_some());
                match node_is_unavailable.or(other_gaps).or_else(|| describe_still_blocked(plan)) {
                    Some(sentence) => Headline::new(Status::Warning, "No move would help", sentence),
                    None => Headline::new(Status::Good, "Nothing to move", describe_goals_met(plan)),
                }
            }
            _ => headline_for_moves(plan, proposal, other_gaps),
        }
    }

    /// A sentence on the gaps in scope that the planner did not try to close, because capacity is not their cause.
    fn describe_other_gaps(&self, plan: &Plan) -> Option<String> {
        let has_coverage_goal = plan.objective.goals.contains(&Goal::Coverage);
        let attempted = plan.gaps.iter().filter(|gap| !gap.key.is_hidden()).count() + plan.left.len();
        let gaps = self.count_gaps_in(&plan.objective.scope).saturating_sub(attempted);
        (has_coverage_goal && gaps > 0).then(|| {
            format!(
                "{} would stay open, because more free capacity would not help. The coverage page explains why.",
                count(gaps, "gap")
            )
        })
    }

    fn count_gaps_in(&self, scope: &Scope) -> usize {
        let jobs =
            self.analysis.system_jobs().filter(|(job, _)| scope.includes_job(&job.key) && self.audience.sees(&job.key));
        let missing = jobs.flat_map(|(_, coverage)| coverage.nodes(CoverageState::Missing).keys());
        let nodes = missing.filter_map(|id| self.cluster().nodes.get(id));
        nodes.filter(|node| scope.includes_node_name(&node.name) && node.is_in(scope)).count()
    }
}

/// The headline for a plan that has moves: what they achieve, what they cost, and what is left.
fn headline_for_moves(plan: &Plan, proposal: &Proposal, other_gaps: Option<String>) -> Headline {
    let Plan { before, after, moves, .. } = plan;
    let subject = if moves.len() == 1 { "One move".to_owned() } else { count(moves.len(), "move") };
    let verb_ending = singular_or_plural(moves.len(), "s", "");
    let results =
        achievements(plan, proposal).into_iter().map(|(verb, object)| format!("{verb}{verb_ending} {object}"));
    let headline = format!("{subject} {}", text::list(results, usize::MAX));

    let mut detail = Vec::new();
    let changes_coverage = before.covered != after.covered;
    if changes_coverage {
        detail.push(format!(
            "Coverage would go from {}/{} to {}/{}.",
            before.covered, before.expected, after.covered, after.expected
        ));
    }
    if !changes_coverage || moves.iter().any(|planned| !planned.goal.closes_gaps()) {
        let allocs = singular_or_plural(moves.len(), "an allocation", "allocations");
        let jobs = text::list(moves.iter().map(|planned| &planned.key).unique(), 3);
        detail.push(format!("The plan restarts {allocs} of {jobs}."));
    }
    let costs = describe_costs(moves);
    let is_costly = !costs.is_empty();
    if !plan.uses(Method::StopFirst) {
        detail.push("Each replacement is healthy before its old allocation stops.".to_owned());
    }
    detail.extend(costs);
    let unmet_coverage = plan.left.first().map(|_| Goal::Coverage);
    let unmet_goals = unmet_coverage.into_iter().chain(plan.unmet.iter().map(|unmet| unmet.goal));
    let remaining = text::list(unmet_goals.filter_map(remaining_problem).dedup(), usize::MAX);
    if !remaining.is_empty() {
        detail.push(format!("Afterwards there would still be {remaining}."));
    }
    detail.extend(other_gaps);

    let status = if is_costly { Status::Warning } else { Status::Neutral };
    Headline::new(status, headline, detail.join(" "))
}

fn describe_still_blocked(plan: &Plan) -> Option<String> {
    let waiting = plan.before.blocked.filter(|waiting| *waiting > 0)?;
    Some(format!("Blocked services are waiting for {}. The overview explains why.", count(waiting, "allocation")))
}

/// The headline for a plan that has no moves because a fence would harm some other job.
fn unsafe_fence_headline(proposal: &Proposal) -> Option<Headline> {
    let mut obstacles = proposal.unmet.iter().flat_map(|unmet| match &unmet.reason {
        UnmetReason::Immovable(all) => all.iter().map(|(_, obstacle)| (&unmet.problem, obstacle)).collect(),
        _ => Vec::new(),
    });
    obstacles.find_map(|(problem, obstacle)| {
        let status = if matches!(problem, PlacementProblem::Gap(..)) { Status::Bad } else { Status::Warning };
        let (headline, detail) = match obstacle {
            Obstacle::SideEffect(effect) => (
                format!("No move can be made until {}", effect.condition()),
                format!(
                    "{} A move ends by making its fenced nodes eligible again, and then {effect}.",
                    effect.advice()
                ),
            ),
            Obstacle::OtherNodeHasStickyDisk(node) if proposal.objective.exact => (
                "No exact move can be made".to_owned(),
                format!(
                    "The move would have to fence {node}, which holds a sticky disk. Plan again without exact moves."
                ),
            ),
            _ => return None,
        };
        Some(Headline::new(status, headline, detail))
    })
}

/// What is left when a plan does not fully meet a goal. Follows "there would still be".
fn remaining_problem(goal: Goal) -> Option<&'static str> {
    match goal {
        Goal::Coverage => Some("missing system allocations"),
        Goal::Unblock => Some("blocked allocations"),
        Goal::Stacking => Some("stacked allocations"),
        Goal::Drift => Some("drifted allocations"),
        Goal::Balance => Some("uneven load"),
        // Some nodes always stay in use, so that is not worth a mention.
        Goal::Pack | Goal::Manual | Goal::Drain => None,
    }
}

/// A verb and its object for each goal that has moves. Every verb must form its third person by adding "s".
fn achievements(plan: &Plan, proposal: &Proposal) -> Vec<(&'static str, String)> {
    let before = plan.before;
    let after = plan.after;
    let allocs = |amount: usize, kind: &str| {
        format!("{} {kind} {}", text::number(amount as i64), singular_or_plural(amount, "allocation", "allocations"))
    };
    let goals = plan.moves.iter().map(|planned| planned.goal).sorted().dedup().collect_vec();
    let achievement = |goal: &Goal| match goal {
        Goal::Coverage => match &plan.gaps[..] {
            [gap] => ("free", format!("up capacity for {} on {}", gap.key, gap.node)),
            gaps => ("free", format!("up capacity for {}", count(gaps.len(), "missing system allocation"))),
        },
        Goal::Unblock => ("free", format!("up capacity for {}", text::list(&proposal.unblocked, 3))),
        Goal::Stacking => match before.stacked.saturating_sub(after.stacked) {
            0 if after.off_spread < before.off_spread => ("restore", "a job's spread".to_owned()),
            0 => ("spread", "stacked allocations".to_owned()),
            separated => ("spread", allocs(separated, "stacked")),
        },
        Goal::Drift => ("relocate", allocs(before.drifted.saturating_sub(after.drifted).max(1), "drifted")),
        Goal::Balance => {
            match before.outside_tolerance.zip(after.outside_tolerance).map_or(0, |(was, is)| was.saturating_sub(is)) {
                0 => ("even", "out the load".to_owned()),
                nodes => ("bring", format!("{} within {}% of average", count(nodes, "node"), plan.objective.tolerance)),
            }
        }
        Goal::Pack => {
            let cleared = plan.moves.iter().map(|planned| &planned.from).filter(|node| plan.empty.contains(node));
            ("clear", count(cleared.unique().count(), "node"))
        }
        Goal::Manual | Goal::Drain => ("relocate", text::list(plan.moves.iter().map(Move::label), 3)),
    };
    goals.iter().map(achievement).collect()
}

fn describe_goals_met(plan: &Plan) -> String {
    let clauses = plan.objective.goals.iter().map(|goal| match goal {
        Goal::Coverage => "no system job is waiting for capacity".to_owned(),
        Goal::Unblock => "no service is blocked".to_owned(),
        Goal::Stacking => "no node runs more than its share of a group".to_owned(),
        Goal::Drift => "every constraint is met".to_owned(),
        Goal::Balance => {
            format!("every eligible node is within {}% of the average of comparable nodes", plan.objective.tolerance)
        }
        Goal::Pack => "no more nodes can be emptied".to_owned(),
        Goal::Manual | Goal::Drain => "no allocation was picked".to_owned(),
    });
    let here = if plan.objective.scope == Scope::default() { "" } else { "in this scope, " };
    text::capitalised_sentence(&format!("{here}{}", text::list(clauses, usize::MAX)))
}
