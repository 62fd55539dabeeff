//! The headline of a plan: what its moves achieve, or why there are none.

use itertools::Itertools;
use plimsoll_engine::plan::{Obstacle, PlacementProblem, Proposal, UnmetReason};
use plimsoll_shared::api::Headline;
use plimsoll_shared::domain::{Consent, CoverageState, Goal, Plan, Scope, Status};
use plimsoll_shared::text::{self, count, singular_or_plural};

use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn plan_headline(&self, plan: &Plan, proposal: &Proposal) -> Headline {
        let scope = &plan.objective.scope;
        let other_gaps = self.describe_other_gaps(plan);
        if let Some(answer) = unsafe_fence_headline(proposal).filter(|_| plan.moves.is_empty()) {
            return answer;
        }
        if !self
            .cluster()
            .nodes
            .values()
            .any(|node| node.is_in(&scope) && self.cluster().scheduling_status(node).is_schedulable())
        {
            let detail = self.unavailable_nodes_note(scope).unwrap_or_else(|| "There is no node.".to_owned());
            return Headline::new(Status::Warning, "No node is ready and eligible", detail);
        }
        match (plan.moves.len(), plan.left.first(), plan.unmet.first()) {
            (0, Some(open), _) => {
                let headline = match open.offer.is_empty() {
                    true => format!("Capacity cannot be freed for {} on {}", open.key, open.node),
                    false => format!("Freeing capacity for {} on {} needs your consent", open.key, open.node),
                };
                Headline::new(Status::Bad, headline, &open.why)
            }
            (0, None, Some(unmet)) => {
                let goals = plan.unmet.iter().map(|unmet| super::goal_activity(unmet.goal)).dedup();
                let goals = text::list(goals, usize::MAX);
                let headline = match proposal.capped_goals.is_empty() {
                    true if !unmet.offer.is_empty() => {
                        format!("{} needs your consent", text::capitalised(super::goal_activity(unmet.goal)))
                    }
                    true => format!("No move can help with {goals}"),
                    false => "The limit on moves is too low for any plan".to_owned(),
                };
                Headline::new(Status::Warning, headline, format!("{} {}", unmet.what, unmet.why))
            }
            (0, None, None) => match self
                .unavailable_nodes_note(scope)
                .filter(|_| scope.node.is_some())
                .or(other_gaps)
                .or_else(|| describe_still_blocked(plan))
            {
                Some(sentence) => Headline::new(Status::Warning, "No move would help", sentence),
                None => Headline::new(Status::Good, "Nothing to move", describe_goals_met(plan)),
            },
            (moves, ..) => {
                let subject = if moves == 1 { "One move".to_owned() } else { count(moves, "move") };
                let deeds = achievements(plan, proposal)
                    .into_iter()
                    .map(|(verb, object)| format!("{verb}{} {object}", singular_or_plural(moves, "s", "")));
                let before = plan.before;
                let after = plan.after;
                let coverage = (before.covered != after.covered).then(|| {
                    format!(
                        "Coverage would go from {}/{} to {}/{}.",
                        before.covered, before.expected, after.covered, after.expected
                    )
                });
                let jobs = plan.moves.iter().map(|planned| &planned.key).unique();
                let restarts = (plan.moves.iter().any(|planned| planned.goal != Goal::Coverage) || coverage.is_none())
                    .then(|| {
                        format!(
                            "The plan restarts {} of {}.",
                            singular_or_plural(moves, "an allocation", "allocations"),
                            text::list(jobs, 3)
                        )
                    });
                let unmet = plan.left.first().map(|_| Goal::Coverage).into_iter();
                let unmet = unmet.chain(plan.unmet.iter().map(|unmet| unmet.goal).filter(|goal| *goal != Goal::Pack));
                let short = Some(text::list(unmet.dedup().map(remaining_problem), usize::MAX))
                    .filter(|goals| !goals.is_empty());
                let short = short.map(|goals| format!("Afterwards there would still be {goals}."));
                let dark = plan.moves.iter().filter(|planned| planned.consent.contains(&Consent::Downtime));
                let dark =
                    Some(text::list(dark.map(|planned| &planned.key).unique(), 3)).filter(|jobs| !jobs.is_empty());
                let tone = if dark.is_some() { Status::Warning } else { Status::Neutral };
                let downtime = dark.map(|jobs| format!("It means downtime for {jobs}."));
                let detail = [coverage, restarts, downtime, short, other_gaps].into_iter().flatten().join(" ");
                Headline::new(tone, format!("{subject} {}", text::list(deeds, usize::MAX)), detail)
            }
        }
    }

    /// A sentence on the gaps in scope that the planner did not try to close, because capacity is not their cause.
    fn describe_other_gaps(&self, plan: &Plan) -> Option<String> {
        let is_sought = plan.objective.goals.contains(&Goal::Coverage);
        let taken_up = plan.gaps.iter().filter(|gap| !gap.key.is_hidden()).count() + plan.left.len();
        let gaps = self.count_gaps_in(&plan.objective.scope).saturating_sub(taken_up);
        (is_sought && gaps > 0).then(|| {
            format!("Freeing capacity would not close {}. The coverage page explains why.", count(gaps, "gap"))
        })
    }

    fn count_gaps_in(&self, scope: &Scope) -> usize {
        let jobs =
            self.analysis.system_jobs().filter(|(job, _)| scope.includes_job(&job.key) && self.audience.sees(&job.key));
        let missing = jobs.flat_map(|(_, coverage)| coverage.nodes(CoverageState::Missing).keys());
        let nodes = missing.filter_map(|id| self.cluster().nodes.get(id));
        nodes.filter(|node| scope.includes_node_name(&node.name) && node.is_in(&scope)).count()
    }
}

fn describe_still_blocked(plan: &Plan) -> Option<String> {
    let waiting = plan.before.blocked.filter(|waiting| *waiting > 0)?;
    Some(format!("Blocked services are waiting for {}. The overview explains why.", count(waiting, "allocation")))
}

/// The headline for a plan that has no moves because a fence would harm some other job.
fn unsafe_fence_headline(proposal: &Proposal) -> Option<Headline> {
    let mut obstacles = proposal.unmet.iter().flat_map(|shortcoming| match &shortcoming.reason {
        UnmetReason::Immovable(all) => all.iter().map(|(_, obstacle)| (&shortcoming.problem, obstacle)).collect(),
        _ => Vec::new(),
    });
    obstacles.find_map(|(trouble, obstacle)| {
        let tone = if matches!(trouble, PlacementProblem::Gap(..)) { Status::Bad } else { Status::Warning };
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
        Some(Headline::new(tone, headline, detail))
    })
}

/// What is left when a plan does not fully meet a goal. Follows "there would still be".
fn remaining_problem(goal: Goal) -> &'static str {
    match goal {
        Goal::Coverage => "missing system allocations",
        Goal::Unblock => "blocked allocations",
        Goal::Stacking => "stacked allocations",
        Goal::Drift => "drifted allocations",
        Goal::Balance => "uneven load",
        Goal::Pack => "nodes that are not empty",
    }
}

/// A verb and its object for each goal that has moves. Every verb must form its third person by adding "s".
fn achievements(plan: &Plan, proposal: &Proposal) -> Vec<(&'static str, String)> {
    let before = plan.before;
    let after = plan.after;
    let copies = |amount: usize, kind: &str| {
        format!("{} {kind} {}", text::number(amount as i64), singular_or_plural(amount, "allocation", "allocations"))
    };
    let goals = plan.moves.iter().map(|planned| planned.goal).sorted().dedup().collect_vec();
    let deed = |goal: &Goal| match goal {
        Goal::Coverage => match &plan.gaps[..] {
            [gap] => ("free", format!("capacity for {} on {}", gap.key, gap.node)),
            gaps => ("free", format!("capacity for {}", count(gaps.len(), "missing system allocation"))),
        },
        Goal::Unblock => ("free", format!("capacity for {}", text::list(&proposal.unblocked, 3))),
        Goal::Stacking => match before.stacked.saturating_sub(after.stacked) {
            0 if after.off_spread < before.off_spread => ("restore", "a job's spread".to_owned()),
            0 => ("spread", "stacked allocations".to_owned()),
            parted => ("spread", copies(parted, "stacked")),
        },
        Goal::Drift => ("relocate", copies(before.drifted.saturating_sub(after.drifted).max(1), "drifted")),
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
    };
    goals.iter().map(deed).collect()
}

fn describe_goals_met(plan: &Plan) -> String {
    let clauses = plan.objective.goals.iter().map(|goal| match goal {
        Goal::Coverage => "no system job is waiting for capacity".to_owned(),
        Goal::Unblock => "no service is blocked".to_owned(),
        Goal::Stacking => "no group is stacked on a node".to_owned(),
        Goal::Drift => "every constraint is met".to_owned(),
        Goal::Balance => {
            format!("every eligible node is within {}% of the average of comparable nodes", plan.objective.tolerance)
        }
        Goal::Pack => "no more nodes can be emptied".to_owned(),
    });
    let here = if plan.objective.scope == Scope::default() { "" } else { "in this scope, " };
    text::capitalised_sentence(&format!("{here}{}", text::list(clauses, usize::MAX)))
}
