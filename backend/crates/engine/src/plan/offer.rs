//! Finds the one decision that would let a plan fix more: `start-first`, risks accepted for the whole plan, or both.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::JobKind;
use plimsoll_shared::domain::{Consent, Method};

use super::explain::unmet::UnmetReason;
use super::obstacle::Obstacle;
use super::options::PlanOptions;
use super::proposal::Proposal;
use super::{goals, rounds};

/// Options that give a better plan, and that plan.
#[derive(Debug)]
pub struct Offer {
    pub method: Method,
    pub accept: BTreeSet<Consent>,
    pub proposal: Proposal,
}

/// Plans again with more consent. It asks for downtime only if that fixes problems that nothing else does.
pub fn best_offer(analysis: &Analysis, options: &PlanOptions, current: &Proposal) -> Option<Offer> {
    if !is_held_back(current) {
        return None;
    }
    let plan_with = |method, accept: BTreeSet<Consent>| {
        let options = PlanOptions { method, accept: accept.clone(), swaps: Vec::new(), ..options.clone() };
        Offer { method, accept, proposal: rounds::plan(analysis, &options) }
    };
    let present = risks_in(analysis, options);
    let with_risks = |risks: &[Consent]| {
        let added = risks.iter().filter(|risk| present.contains(risk));
        plan_with(Method::StartFirst, options.accept.iter().chain(added).copied().collect())
    };
    let is_better = |proposal: &Proposal| match problems_left(proposal).cmp(&problems_left(current)) {
        Ordering::Equal if proposal.moves.is_empty() && current.moves.is_empty() => false,
        Ordering::Equal => proposal.imbalance < current.imbalance,
        ordering => ordering.is_lt(),
    };

    let mut best = with_risks(&[Consent::Overlap, Consent::StaticPort, Consent::Volume]);
    if needs_plan_wide_consent(&best.proposal) {
        let with_downtime = with_risks(&Consent::PLAN_WIDE);
        if problems_left(&with_downtime.proposal) < problems_left(&best.proposal) || !is_better(&best.proposal) {
            best = with_downtime;
        }
    }

    // Ask for no more than the moves need. That can change the plan, so it is made again to get the exact effect.
    let moves = &best.proposal.moves;
    let method = if moves.iter().any(|planned| planned.method == Method::StartFirst) {
        Method::StartFirst
    } else {
        options.method
    };
    let needed = moves.iter().flat_map(|planned| &planned.risks.for_operator).filter(|risk| best.accept.contains(risk));
    let accept: BTreeSet<_> = needed.chain(&options.accept).copied().collect();
    if (method, &accept) != (best.method, &best.accept) {
        let smaller = plan_with(method, accept);
        if problems_left(&smaller.proposal) <= problems_left(&best.proposal) {
            best = smaller;
        }
    }
    is_better(&best.proposal).then_some(best)
}

/// The risks that some move could have. Accepting any other changes no plan, so it need not be tried.
fn risks_in(analysis: &Analysis, options: &PlanOptions) -> BTreeSet<Consent> {
    let options = PlanOptions { method: Method::StopFirst, ..options.clone() };
    let state = goals::search_state(analysis, &options);
    let services = state.groups().filter(|group| state[*group].request.job.kind == JobKind::Service);
    let one_of_each = services.filter_map(|group| state[group].allocs().next());
    one_of_each
        .cartesian_product(Method::ALL)
        .flat_map(|(alloc, method)| state.risks(alloc, method).for_operator)
        .collect()
}

/// Whether the plan leaves a problem that is not just due to its limit on moves, and more might be possible.
fn is_held_back(proposal: &Proposal) -> bool {
    let is_fence_obstacle = |obstacle: &Obstacle| {
        use Obstacle::{
            FenceTooLarge, NeedsConsent, OtherNodeHasStickyDisk, OtherNodeOptedOut, Rollout, SideEffect, StartFirstOnly,
        };
        matches!(
            obstacle,
            FenceTooLarge(_)
                | OtherNodeHasStickyDisk(_)
                | OtherNodeOptedOut(_)
                | Rollout { .. }
                | SideEffect(_)
                | StartFirstOnly
                | NeedsConsent(Consent::StickyNeighbour, _)
        )
    };
    let reasons = proposal
        .unmet
        .iter()
        .map(|unmet| &unmet.reason)
        .filter(|reason| **reason != UnmetReason::OutOfMoves)
        .collect_vec();
    let is_limited_by_fences = proposal.immovable.iter().any(|immovable| is_fence_obstacle(&immovable.obstacle))
        || reasons.iter().any(|reason| match reason {
            UnmetReason::FenceTooSmall => true,
            UnmetReason::Immovable(allocs) => allocs.iter().any(|(_, obstacle)| is_fence_obstacle(obstacle)),
            _ => false,
        });
    !reasons.is_empty()
        && (needs_plan_wide_consent(proposal)
            || (is_limited_by_fences && proposal.objective.method == Method::StopFirst))
}

fn needs_plan_wide_consent(proposal: &Proposal) -> bool {
    let mut obstacles = proposal.immovable.iter().map(|immovable| &immovable.obstacle);
    !proposal.unmet.is_empty()
        && obstacles.any(|obstacle| matches!(obstacle, Obstacle::NeedsConsent(risk, _) if risk.is_plan_wide()))
}

/// The problems of each goal after the plan, in order of priority. Fewer is better.
fn problems_left(proposal: &Proposal) -> (Vec<usize>, Reverse<Option<usize>>) {
    let [_, after] = proposal.metrics;
    (proposal.objective.goals.iter().map(|goal| after.problem_count(*goal)).collect(), Reverse(after.empty_nodes))
}
