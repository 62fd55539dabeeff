//! The list of a plan's moves, and what they cost. Each move has links that plan again without it.

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::domain::{Goal, Move, Plan, Status};
use plimsoll_shared::text;

use super::replan;
use super::swap::{OpenSwap, undo_link};
use super::tags::{all_risk_tags, method_tag};
use super::versions::temporary_versions;
use crate::components::{node_link, status_message, truncated_list};

const MAX_MOVES: usize = 40;

pub fn moves(plan: Memo<Option<Plan>>) -> impl IntoView {
    let moves = Memo::new(move |_| plan.get().map(|plan| plan.moves).unwrap_or_default());
    let warnings = Memo::new(move |_| plan.get().map(|plan| plan.warnings).unwrap_or_default());
    let versions = Memo::new(move |_| plan.get().map(|plan| plan.versions).unwrap_or_default());
    let open_swap = OpenSwap::new();
    let list = move || {
        let move_count = moves.read().len();
        truncated_list(moves.get(), MAX_MOVES, move |moves| {
            let rows = moves
                .iter()
                .zip(1..)
                .map(|(planned, position)| row(planned, (position < move_count).then_some(position), open_swap));
            view! {
                <ol class="moves" data-keep-scroll="">
                    {rows.collect_view()}
                </ol>
            }
        })
    };
    let cost = Memo::new(move |_| plan.read().as_ref().and_then(Plan::describe_fence_cost));
    view! {
        {list}
        {move || shared_pin_note(&moves.read())}
        {move || temporary_versions(versions.get())}
        {move || cost.get().map(|text| status_message(Status::Neutral, text))}
        {move || warnings.get().into_iter().map(|text| status_message(Status::Warning, text)).collect_view()}
    }
}

/// Says that a group's moves with the same pin may exchange their destinations.
pub fn shared_pin_note(moves: &[Move]) -> Option<impl IntoView + use<>> {
    let pinned = moves.iter().filter(|planned| planned.pin.is_some());
    let sharing = pinned.duplicates_by(|planned| (planned.pin, planned.name.rsplit_once('[').map(|(group, _)| group)));
    let jobs = text::list(sharing.map(|planned| &planned.key).unique(), 4);
    let note = format!("Allocations of {jobs} move together. Nomad chooses which goes to which of their nodes.");
    (!jobs.is_empty()).then(|| status_message(Status::Neutral, note))
}

/// `position` is the move's number, starting at 1. It is `None` for the last move, which has no "Stop after" link.
fn row(planned: &Move, position: Option<usize>, open_swap: OpenSwap) -> impl IntoView + use<> {
    // The operator has picked a manual move, so there is nothing to exclude. Its page's headline explains a fallback.
    let is_planners_choice = planned.goal != Goal::Manual;
    let goal = is_planners_choice.then(|| (" ", view! { <span class="tag">{planned.goal.word()}</span> }));
    let fallback = planned.fallback.clone().filter(|_| is_planners_choice);
    let fence =
        (!planned.fence.is_empty()).then(|| format!("Fenced (briefly ineligible): {}.", text::list(&planned.fence, 4)));
    let availability = planned.describe_availability().map(|text| view! { <span class="aside muted">{text}</span> });
    view! {
        <li>
            <h3>
                {planned.label()} " " <code>{planned.alloc.short().to_owned()}</code> {goal}
                {method_tag(planned.method)} {all_risk_tags(planned)}
            </h3>
            <p class="route">
                {node_link(planned.from.clone())} <span class="arrow" aria-label="to">
                    "→"
                </span> <span>{planned.describe_destination()}</span> " " {availability}
            </p>
            <p>{planned.why.clone()} " " <span class="muted">{fence}</span></p>
            {fallback.map(|why| status_message(Status::Warning, why))}
            {is_planners_choice.then(|| (choices(planned, position, open_swap), open_swap.alternatives(planned)))}
        </li>
    }
}

fn choices(planned: &Move, position: Option<usize>, open_swap: OpenSwap) -> impl IntoView + use<> {
    let key = &planned.key;
    let exclude =
        |text: &'static str, name: &str| replan(text, "", "exclude", vec![format!("{}/{name}", key.namespace)]);
    let exclude_links = (!key.is_hidden())
        .then(|| (exclude("Exclude this allocation", &planned.name), exclude("Exclude the job", &key.job)));
    view! {
        <p class="choices">
            {exclude_links}
            {position.map(|position| replan("Stop after this", "", "max_moves", vec![position.to_string()]))}
            {undo_link(planned)}
            {open_swap.button(planned)}
        </p>
    }
}
