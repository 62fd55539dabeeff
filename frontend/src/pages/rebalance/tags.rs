//! The tags for a move's method and its risks.

use leptos::prelude::*;
use plimsoll_shared::domain::{Consent, Method, Move};

pub fn method_tag(method: Method) -> impl IntoView {
    (" ", view! { <span class="tag">{method.word()}</span> })
}

pub fn risk_tags(risks: &[Consent]) -> impl IntoView + use<> {
    risks.iter().map(|risk| risk_tag(*risk, "")).collect_view()
}

/// Every risk of a move, whether the operator or the job's owner accepts it.
pub fn all_risk_tags(planned: &Move) -> impl IntoView + use<> {
    let of_owner = planned.accepted_by_owner.iter().map(|risk| risk_tag(*risk, ", accepted by its owner"));
    (risk_tags(&planned.consent), of_owner.collect_view())
}

fn risk_tag(risk: Consent, suffix: &'static str) -> impl IntoView {
    let is_mild = risk.is_plan_wide() && risk != Consent::Downtime;
    (" ", view! { <span class="tag risk" class:mild=is_mild>{risk.label()} {suffix}</span> })
}
