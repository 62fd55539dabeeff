//! What a plan does not fix: gaps that stay open, unmet goals, and groups that cannot be moved.

use leptos::prelude::*;
use plimsoll_shared::api::pages::PlanPreview;
use plimsoll_shared::domain::{GapLeftOpen, OfferedMove, PinnedGroup, Plan, UnmetGoalReport};
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::moves::risk_tags;
use super::replan;
use crate::components::{list_card, node_link, truncated_list};
use crate::pages::memo_of;
use crate::router::Router;

const MAX_ROWS: usize = 6;
const MAX_CHIPS: usize = 24;

pub fn unresolved(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let left = memo_of(data, |data| data.plan.iter().flat_map(|plan| plan.left.clone()).collect::<Vec<_>>());
    let unmet = memo_of(data, |data| data.plan.iter().flat_map(|plan| plan.unmet.clone()).collect::<Vec<_>>());
    let pinned = memo_of(data, |data| {
        let reasons = data.plan.iter().flat_map(Plan::pinned_by_reason);
        reasons
            .map(|(why, groups)| (why.to_owned(), groups.into_iter().cloned().collect::<Vec<_>>()))
            .collect::<Vec<_>>()
    });
    let pinned_rows = move || move || rows(pinned.get(), usize::MAX, pinned_groups);
    view! {
        {list_card(left, "Gaps that stay open", "", move || move || rows(left.get(), MAX_ROWS, open_gap))}
        {list_card(unmet, "Unmet goals", "", move || move || rows(unmet.get(), MAX_ROWS, unmet_goal))}
        {list_card(pinned, "Not moved", "No goal moves these groups.", pinned_rows)}
    }
}

fn rows<T: Clone + Send + Sync + 'static, V: IntoView + 'static>(
    all: Vec<T>,
    limit: usize,
    row: fn(T) -> V,
) -> impl IntoView {
    truncated_list(
        all,
        limit,
        move |shown| view! { <div class="rows">{shown.into_iter().map(row).collect_view()}</div> },
    )
}

fn open_gap(GapLeftOpen { key, node, why, staying, offer }: GapLeftOpen) -> impl IntoView {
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
            {offers(offer)}
        </div>
    }
}

fn unmet_goal(UnmetGoalReport { goal, what, why, offer }: UnmetGoalReport) -> impl IntoView {
    view! {
        <div class="gap">
            <p>{what} " " <span class="tag">{goal.word()}</span></p>
            <p class="muted">{why}</p>
            {offers(offer)}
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
    let consent = (!offered.is_empty()).then(|| {
        view! {
            <details>
                <summary>"Allow one to move"</summary>
                {offers(offered)}
            </details>
        }
    });
    view! {
        <div class="gap">
            <p>{format!("Each {why}.")}</p>
            <div class="chips">
                {truncated_list(groups, MAX_CHIPS, move |shown| shown.into_iter().map(chip).collect_view())}
            </div>
            {consent}
        </div>
    }
}

/// The buttons that allow a risky move. Each gives consent for one allocation.
fn offers(all: Vec<OfferedMove>) -> Option<impl IntoView> {
    let offer = |OfferedMove { allow, label, consent }| {
        replan((format!("Allow {label} to move"), risk_tags(&consent)), "button small", "allow", vec![allow])
    };
    (!all.is_empty()).then(|| {
        let buttons = truncated_list(all, MAX_ROWS, move |shown| shown.into_iter().map(offer).collect_view());
        view! { <div class="offers">{buttons}</div> }
    })
}
