//! The list of a plan's moves. Each move has links that plan again without it.

use leptos::prelude::*;
use plimsoll_shared::domain::{Consent, Move, Plan, Status};
use plimsoll_shared::text;

use super::replan;
use crate::components::{node_link, status_message, truncated_list};

const MAX_MOVES: usize = 40;

pub fn moves(plan: Memo<Option<Plan>>) -> impl IntoView {
    let moves = Memo::new(move |_| plan.get().map(|plan| plan.moves).unwrap_or_default());
    let warnings = Memo::new(move |_| plan.get().map(|plan| plan.warnings).unwrap_or_default());
    let list = move || {
        let move_count = moves.read().len();
        truncated_list(moves.get(), MAX_MOVES, move |moves| {
            let rows = moves
                .into_iter()
                .zip(1..)
                .map(|(planned, position)| row(planned, (position < move_count).then_some(position)));
            view! { <ol class="moves">{rows.collect_view()}</ol> }
        })
    };
    let cost = Memo::new(move |_| plan.read().as_ref().and_then(Plan::describe_fence_cost));
    let cost = move || cost.get().map(|text| status_message(Status::Neutral, text));
    (list, cost, move || warnings.get().into_iter().map(|text| status_message(Status::Warning, text)).collect_view())
}

/// `position` is the move's number, starting at 1. It is `None` for the last move, which has no "Stop after" link.
fn row(planned: Move, position: Option<usize>) -> impl IntoView {
    let label = planned.label();
    let destination = planned.describe_destination();
    let key = &planned.key;
    let fence = format!(
        "{} {} fenced (briefly ineligible) while Nomad places the replacement.",
        text::list(&planned.fence, 4),
        text::singular_or_plural(planned.fence.len(), "is", "are")
    );
    let exclude =
        |text: &'static str, name: &str| replan(text, "", "exclude", vec![format!("{}/{name}", key.namespace)]);
    let exclude_links = (!key.is_hidden())
        .then(|| (exclude("Exclude this allocation", &planned.name), exclude("Exclude the job", &key.job)));
    view! {
        <li>
            <h3>
                {label} " " <code>{planned.alloc.short().to_owned()}</code> " "
                <span class="tag">{planned.goal.word()}</span> {risk_tags(&planned.consent)}
            </h3>
            <p class="route">
                {node_link(planned.from.clone())} <span class="arrow" aria-label="to">
                    "→"
                </span> <span>{destination}</span>
            </p>
            <p>{planned.why.clone()} " " <span class="muted">{fence}</span></p>
            <p class="choices">
                {exclude_links}
                {position.map(|position| replan("Stop after this", "", "max_moves", vec![position.to_string()]))}
            </p>
        </li>
    }
}

pub fn risk_tags(consent: &[Consent]) -> impl IntoView + use<> {
    consent.iter().map(|risk| view! { " " <span class="tag risk">{risk.label()}</span> }).collect_view()
}
