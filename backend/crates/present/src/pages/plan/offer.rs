//! Words the one decision that would let a plan fix more: what to choose, what it achieves, and what it costs.

use itertools::Itertools;
use plimsoll_engine::plan::{Offer, PlanOptions, Proposal, best_offer};
use plimsoll_shared::domain::{Consent, Goal, Method, Plan, PlanMetrics, PlanOffer};
use plimsoll_shared::text::{self, count};

use super::costs::describe_risk;
use crate::Presenter;

impl Presenter<'_> {
    /// A viewer who sees only some namespaces gets no offer, because it would describe the risks of other jobs.
    pub(super) fn plan_offer(&self, current: &Proposal, options: &PlanOptions) -> Option<PlanOffer> {
        let Offer { method, accept, proposal } =
            self.audience.sees_all().then(|| best_offer(self.analysis, options, current))??;
        let plan = proposal.to_plan(self.analysis);
        let added = accept.difference(&options.accept).copied().collect_vec();
        let [_, without_offer] = current.metrics;
        let summary = format!(
            "{}: {}, {}",
            decision(method != options.method, &added),
            count(plan.moves.len(), "move"),
            effect(&plan, without_offer)
        );
        Some(offer_for(&plan, summary, accept.into_iter().collect()))
    }
}

pub(super) fn offer_for(plan: &Plan, summary: String, accept: Vec<Consent>) -> PlanOffer {
    let method = plan.objective.method;
    let flags = [
        (method != Method::default()).then(|| format!("--method {method}")),
        (!accept.is_empty()).then(|| format!("--accept {}", accept.iter().join(","))),
    ];
    PlanOffer {
        summary,
        costs: costs(plan),
        method,
        accept,
        flags: flags.into_iter().flatten().join(" "),
        moves: plan.moves.len(),
        after: plan.after,
    }
}

/// Downtime is always named. The other risks are named only if they are the whole decision.
fn decision(changes_method: bool, added: &[Consent]) -> String {
    match (changes_method, added.contains(&Consent::Downtime)) {
        (true, true) => "Start replacements first, and accept downtime where that is not possible".to_owned(),
        (true, false) => "Start replacements first".to_owned(),
        (false, _) => format!("Accept {}", text::list(added.iter().map(|risk| plural_label(*risk)), usize::MAX)),
    }
}

fn plural_label(risk: Consent) -> &'static str {
    match risk {
        Consent::StaticPort => "static ports",
        Consent::Volume => "volumes",
        other => other.label(),
    }
}

/// What the offered plan does better than the current one.
fn effect(plan: &Plan, current: PlanMetrics) -> String {
    let after = plan.after;
    let describe = |goal: &Goal| {
        let left = after.problem_count(*goal);
        let fixed = plan.before.problem_count(*goal).saturating_sub(left);
        let (all, noun, verb) = match goal {
            Goal::Pack => {
                return (after.empty_nodes > current.empty_nodes)
                    .then(|| format!("{} empty", count(after.empty_nodes.unwrap_or(0), "node")));
            }
            Goal::Manual | Goal::Drain => return None,
            Goal::Coverage => ("every gap closed", "gap", "closed"),
            Goal::Unblock => ("no service blocked", "allocation", "unblocked"),
            Goal::Stacking => ("nothing stacked", "stacked allocation", "spread"),
            Goal::Drift => ("no drift", "drifted allocation", "fixed"),
            Goal::Balance => ("all nodes in range", "more node", "in range"),
        };
        (left < current.problem_count(*goal))
            .then(|| if left == 0 { all.to_owned() } else { format!("{} {verb}", count(fixed, noun)) })
    };
    let effects = plan.objective.goals.iter().filter_map(describe).join(", ");
    match plan.before.deviation.zip(after.deviation) {
        _ if !effects.is_empty() => effects,
        Some((before, after)) if after < before => format!("imbalance down from {before:.0} to {after:.0} points"),
        _ => "a more even load".to_owned(),
    }
}

fn costs(plan: &Plan) -> Vec<String> {
    let versions = (!plan.versions.is_empty()).then(|| {
        format!(
            "It registers temporary versions of {}, so the token needs submit-job.",
            count(plan.versions.len(), "job")
        )
    });
    let risks = [Consent::LocalMounts].into_iter().chain(Consent::PLAN_WIDE);
    risks.filter_map(|risk| describe_risk(&plan.moves, risk)).chain(versions).collect()
}
