//! What a plan does not fix: gaps that stay open, unmet goals, and groups that cannot be moved.

use leptos::prelude::*;
use plimsoll_shared::api::pages::{LongList, PlanPreview};
use plimsoll_shared::domain::{Consent, GapLeftOpen, OfferedMove, PinnedGroup, Plan, Status, UnmetGoalReport};
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::replan;
use super::tags::risk_tags;
use crate::components::{FoldedCard, long_list, node_link, status_message, truncated_list};
use crate::live::Live;
use crate::pages::memo_of;
use crate::router::Router;

const MAX_ROWS: usize = 6;
const MAX_CHIPS: usize = 24;

/// The cards are folded while there are moves to look at.
pub fn unresolved(data: Memo<Box<PlanPreview>>, has_moves: Memo<bool>) -> impl IntoView {
    let left = memo_of(data, |data| data.plan.iter().flat_map(|plan| plan.left.clone()).collect::<Vec<_>>());
    let unmet = memo_of(data, |data| data.plan.iter().flat_map(|plan| plan.unmet.clone()).collect::<Vec<_>>());
    let pinned = memo_of(data, |data| {
        let reasons = data.plan.iter().flat_map(Plan::pinned_by_reason);
        reasons
            .map(|(why, groups)| (why.to_owned(), groups.into_iter().cloned().collect::<Vec<_>>()))
            .collect::<Vec<_>>()
    });
    let live = Live::current();
    let gap_count = move || left.read().len() + live.omitted_from(|list| *list == LongList::GapsLeftOpen);
    let unmet_count = move || unmet.read().len() + live.omitted_from(|list| *list == LongList::UnmetGoals);
    let pinned_count = move || {
        let received: usize = pinned.read().iter().map(|(_, groups)| groups.len()).sum();
        received + live.omitted_from(|list| matches!(list, LongList::Immovable(_)))
    };
    let pinned_rows = move || move || rows(None, pinned.get(), usize::MAX, pinned_groups);
    // The offers for single allocations are collapsed, so that they do not compete with an offer for the whole plan.
    let has_offer = memo_of(data, |data| data.plan.as_ref().is_some_and(|plan| plan.offer.is_some()));
    let gap_rows = move || {
        move || rows(Some(LongList::GapsLeftOpen), left.get(), MAX_ROWS, move |gap| open_gap(gap, has_offer.get()))
    };
    let unmet_rows = move || {
        move || rows(Some(LongList::UnmetGoals), unmet.get(), MAX_ROWS, move |goal| unmet_goal(goal, has_offer.get()))
    };
    view! {
        {card("Gaps that stay open", "gap", gap_count, has_moves, gap_rows)}
        {card("Unmet goals", "problem", unmet_count, has_moves, unmet_rows)}
        {card("Not moved", "group", pinned_count, has_moves, pinned_rows)}
    }
}

fn card<V: IntoView + 'static>(
    title: &'static str,
    noun: &'static str,
    count: impl Fn() -> usize + Copy + Send + Sync + 'static,
    is_folded: Memo<bool>,
    content: impl Fn() -> V + Copy + Send + Sync + 'static,
) -> impl IntoView {
    let note = Signal::derive(move || text::count(count(), noun));
    view! {
        <Show when=move || { count() > 0 }>
            <FoldedCard title=title note=note open=Signal::derive(move || !is_folded.get())>
                {content()}
            </FoldedCard>
        </Show>
    }
}

fn rows<T: Clone + Send + Sync + 'static, V: IntoView + 'static>(
    list: Option<LongList>,
    all: Vec<T>,
    limit: usize,
    row: impl Fn(T) -> V + Copy + Send + Sync + 'static,
) -> impl IntoView {
    long_list(
        list,
        all,
        limit,
        move |shown| view! { <div class="rows">{shown.into_iter().map(row).collect_view()}</div> },
    )
}

fn open_gap(GapLeftOpen { key, node, why, staying, offer }: GapLeftOpen, has_plan_offer: bool) -> impl IntoView {
    let staying = (staying.len() > 1).then(|| staying.into_iter().map(|line| view! { <li>{line}</li> }).collect_view());
    view! {
        <div class="gap">
            <h3>
                <a href=Router::current().href(PageRoute::JobCoverage(key.clone()))>{key.to_string()}</a>
                " on "
                {node_link(node)}
            </h3>
            <p>{why}</p>
            <ul class="sub-items">{staying}</ul>
            {offers(offer, has_plan_offer)}
        </div>
    }
}

fn unmet_goal(UnmetGoalReport { goal, what, why, offer }: UnmetGoalReport, has_plan_offer: bool) -> impl IntoView {
    view! {
        <div class="gap">
            <p>{what} " " <span class="tag">{goal.word()}</span></p>
            <p class="muted">{why}</p>
            {offers(offer, has_plan_offer)}
        </div>
    }
}

fn pinned_groups((why, groups): (String, Vec<PinnedGroup>)) -> impl IntoView {
    let chip = |PinnedGroup { key, group, allocs, .. }: PinnedGroup| {
        let name = if *key.job == group { key.to_string() } else { format!("{key}.{group}") };
        let allocs =
            (allocs > 1).then(|| view! { <span class="muted">{format!(" × {}", text::number(allocs as i64))}</span> });
        view! { <a href=Router::current().href(PageRoute::Job(key))>{name} {allocs}</a> }
    };
    let offered: Vec<_> = groups.iter().flat_map(|group| group.offer.clone()).collect();
    let list = LongList::Immovable(why.clone());
    let chips = long_list(list, groups, MAX_CHIPS, move |shown| shown.into_iter().map(chip).collect_view());
    view! {
        <div class="gap">
            <p>{format!("Each {why}.")}</p>
            <div class="chips">
                {chips}
            </div>
            {offers(offered, true)}
        </div>
    }
}

/// The buttons that allow a risky move. Each gives consent for one allocation.
fn offers(all: Vec<OfferedMove>, is_collapsed: bool) -> Option<AnyView> {
    if all.is_empty() {
        return None;
    }
    let (with_data, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|offer| offer.consent.contains(&Consent::LocalMounts));
    let buttons = (buttons(others, "offers", allow_button), buttons(with_data, "data-offers", leave_data_button));
    Some(if is_collapsed {
        view! {
            <details>
                <summary>"Allow one to move"</summary>
                {buttons}
            </details>
        }
        .into_any()
    } else {
        buttons.into_any()
    })
}

fn buttons(all: Vec<OfferedMove>, class: &'static str, button: fn(OfferedMove) -> AnyView) -> Option<impl IntoView> {
    (!all.is_empty()).then(|| {
        let buttons = truncated_list(all, MAX_ROWS, move |shown| shown.into_iter().map(button).collect_view());
        view! { <div class=class>{buttons}</div> }
    })
}

fn allow_button(OfferedMove { allow, label, consent, .. }: OfferedMove) -> AnyView {
    replan((format!("Allow {label} to move"), risk_tags(&consent)), "button small", "allow", allow).into_any()
}

/// A move that leaves data behind has a row of its own, with a sentence that says so.
fn leave_data_button(OfferedMove { allow, label, consent, data }: OfferedMove) -> AnyView {
    view! {
        <div class="remedy">
            {status_message(Status::Bad, Consent::warning(&consent, data, &label))}
            {replan(format!("Allow {label} to move without its data"), "button small", "allow", allow)}
        </div>
    }
    .into_any()
}
