//! The table of a plan's moves, and what they cost. Each move has links that plan again without it.

use std::collections::BTreeSet;

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::domain::{Goal, Method, Move, Plan, Status};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text;

use super::swap::{OpenSwap, undo_link};
use super::tags::{all_risk_tags, method_tag};
use super::versions::temporary_versions;
use super::{replan, replan_href};
use crate::components::{breakable, node_link, show_all_button, status_message};
use crate::pages::memo_of;
use crate::router::Router;

const MAX_MOVES: usize = 40;
/// In a plan with up to this many moves, the details start unfolded.
const MAX_MOVES_UNFOLDED: usize = 3;

/// The state of the table. It is kept outside the rows, which show another move after each change of the plan.
#[derive(Clone, Copy)]
struct MoveTable {
    moves: Memo<Vec<Move>>,
    /// The position of the move that has the pointer or the focus.
    pointed: RwSignal<Option<usize>>,
    /// The moves whose details the user has folded or unfolded.
    toggled: RwSignal<BTreeSet<AllocId>>,
    open_swap: OpenSwap,
}

pub fn moves(plan: Memo<Option<Plan>>, pointed: RwSignal<Option<usize>>) -> impl IntoView {
    let moves = memo_of(plan, |plan| plan.iter().flat_map(|plan| plan.moves.clone()).collect::<Vec<_>>());
    let warnings = memo_of(plan, |plan| plan.iter().flat_map(|plan| plan.warnings.clone()).collect::<Vec<_>>());
    let versions = memo_of(plan, |plan| plan.iter().flat_map(|plan| plan.versions.clone()).collect::<Vec<_>>());
    let cost = memo_of(plan, |plan| plan.as_ref().and_then(Plan::describe_fence_cost));
    let table = MoveTable { moves, pointed, toggled: RwSignal::default(), open_swap: OpenSwap::new() };
    let (limit, show_all) = show_all_button(None, Memo::new(move |_| moves.read().len()), MAX_MOVES);
    // Rows are keyed by position, so that after "Exclude" the focus is on the move that takes the place.
    let positions = move || 0..moves.read().len().min(limit.get());
    view! {
        {move || warnings.get().into_iter().map(|text| status_message(Status::Warning, text)).collect_view()}
        <table class="move-table" on:pointerleave=move |_| _ = pointed.try_set(None)>
            <thead>
                <tr>
                    <th>"Allocation"</th>
                    <th>"From"</th>
                    <th>"To"</th>
                    <td />
                </tr>
            </thead>
            <For each=positions key=|index| *index children=move |index| table.rows(index) />
        </table>
        {show_all}
        {move || shared_pin_note(&moves.read())}
        {move || temporary_versions(versions.get())}
        {move || cost.get().map(|text| status_message(Status::Neutral, text))}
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

impl MoveTable {
    /// A move's row, and the row with its details.
    fn rows(self, index: usize) -> Option<impl IntoView> {
        let router = Router::current();
        let first = self.moves.read_untracked().get(index)?.clone();
        let planned = Memo::new(move |last| self.moves.read().get(index).or(last).unwrap_or(&first).clone());
        let is_unfolded = Memo::new(move |_| {
            (self.moves.read().len() <= MAX_MOVES_UNFOLDED) != self.toggled.read().contains(&planned.read().alloc)
        });
        let toggle = move |_| self.toggled.update(|toggled| *toggled = &*toggled ^ &[planned.get().alloc].into());
        let point = move || _ = self.pointed.try_set(Some(index));
        let can_exclude = memo_of(planned, |planned| planned.goal != Goal::Manual && !planned.key.is_hidden());
        let exclude = move || {
            let Move { key, name, .. } = &*planned.read();
            replan_href(router, "exclude", &format!("{}/{name}", key.namespace))
        };
        Some(view! {
            <tbody on:pointerenter=move |_| point() on:focusin=move |_| point()>
                <tr>
                    <th scope="row">
                        <button class="unfold" aria-expanded=move || is_unfolded.get().to_string() on:click=toggle>
                            {move || breakable(&planned.read().label())}
                        </button>
                        {move || tags(&planned.read())}
                    </th>
                    <td>{move || node_link(planned.get().from)}</td>
                    <td>{move || destination(&planned.read())}</td>
                    <td class="number">
                        <Show when=move || can_exclude.get()>
                            <a href=exclude aria-label=move || format!("Exclude {}", planned.read().label())>
                                "Exclude"
                            </a>
                        </Show>
                    </td>
                </tr>
                <tr class="move-details" hidden=move || !is_unfolded.get()>
                    <td colspan="4">{move || self.details(&planned.read(), index + 1)}</td>
                </tr>
            </tbody>
        })
    }

    fn details(self, planned: &Move, position: usize) -> impl IntoView + use<> {
        // A manual move has nothing to exclude, and its page's headline explains a fallback.
        let is_planners_choice = planned.goal != Goal::Manual;
        let goal = is_planners_choice.then(|| (" ", view! { <span class="tag">{planned.goal.word()}</span> }));
        let fallback = planned.fallback.clone().filter(|_| is_planners_choice);
        let availability = planned.describe_availability().map(|text| format!(" {text}."));
        let fence = (!planned.fence.is_empty())
            .then(|| format!(" Fenced (briefly ineligible): {}.", text::list(&planned.fence, 4)));
        let is_last = position == self.moves.read().len();
        let exclude_job =
            (!planned.key.is_hidden()).then(|| replan("Exclude the job", "", "exclude", planned.key.path()));
        let choices = view! {
            <p class="choices">
                {exclude_job} {(!is_last).then(|| replan("Stop after this", "", "max_moves", position.to_string()))}
                {undo_link(planned)} {self.open_swap.button(planned)}
            </p>
        };
        view! {
            <p>{planned.why.clone()} {goal} {method_tag(planned.method)}</p>
            <p class="muted">
                <code>{planned.alloc.short().to_owned()}</code>
                {format!(" goes to {}.", planned.describe_destination())}
                {availability}
                {fence}
            </p>
            {fallback.map(|why| status_message(Status::Warning, why))}
            {is_planners_choice.then(|| (choices, self.open_swap.alternatives(planned)))}
        }
    }
}

/// What an operator must see without unfolding the move: its risks, and that it does not use the chosen method.
fn tags(planned: &Move) -> impl IntoView + use<> {
    let fallback = planned
        .fallback
        .clone()
        .map(|why| (" ", view! { <span class="tag risk mild" title=why>{Method::StopFirst.word()}</span> }));
    (fallback, all_risk_tags(planned))
}

fn destination(planned: &Move) -> impl IntoView + use<> {
    let others = planned.choices.checked_sub(1).filter(|others| *others > 0 && !planned.exact);
    view! {
        <span title=planned.describe_destination()>
            {node_link(planned.to.clone())}
            <span class="muted">{others.map(|others| format!(" or\u{a0}{others}\u{a0}more"))}</span>
        </span>
    }
}
