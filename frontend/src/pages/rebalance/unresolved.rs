//! What a plan does not fix: gaps that stay open, unmet goals, and groups that cannot be moved.

use leptos::prelude::*;
use plimsoll_shared::api::pages::PlanPreview;
use plimsoll_shared::domain::{GapLeftOpen, OfferedMove, PinnedGroup, Plan, UnmetGoalReport};
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::moves::harms;
use super::replan;
use crate::components::{listing, node_link, some_of};
use crate::pages::part;
use crate::router::Router;

const SHOWN: usize = 6;
const CHIPS: usize = 24;

pub fn remainder(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let left = part(data, |data| data.plan.iter().flat_map(|plan| plan.left.clone()).collect::<Vec<_>>());
    let unmet = part(data, |data| data.plan.iter().flat_map(|plan| plan.unmet.clone()).collect::<Vec<_>>());
    let pinned = part(data, |data| {
        let reasons = data.plan.iter().flat_map(Plan::pinned_by_reason);
        reasons
            .map(|(why, groups)| (why.to_owned(), groups.into_iter().cloned().collect::<Vec<_>>()))
            .collect::<Vec<_>>()
    });
    view! {
        {listing(left, "Gaps that stay open", "", move || move || rows(left.get(), SHOWN, left_open))}
        {listing(unmet, "Unmet goals", "", move || move || rows(unmet.get(), SHOWN, undone))}
        {listing(pinned, "Not moved", "No goal moves these groups.", move || move || rows(pinned.get(), usize::MAX, alone))}
    }
}

fn rows<T: Clone + Send + Sync + 'static, V: IntoView + 'static>(
    all: Vec<T>,
    most: usize,
    row: fn(T) -> V,
) -> impl IntoView {
    some_of(all, most, move |shown| view! { <div class="rows">{shown.into_iter().map(row).collect_view()}</div> })
}

fn left_open(GapLeftOpen { key, node, why, staying, offer }: GapLeftOpen) -> impl IntoView {
    let staying = (staying.len() > 1).then(|| staying.into_iter().map(|line| view! { <li>{line}</li> }).collect_view());
    view! {
        <div class="gap">
            <h3>
                <a href=Router::current().href(PageRoute::JobCoverage(key.clone()))>{key.to_string()}</a>
                " on "
                {node_link(node)}
            </h3>
            <p>{why}</p>
            <ul class="staying">{staying}</ul>
            {offers(offer)}
        </div>
    }
}

fn undone(UnmetGoalReport { goal, what, why, offer }: UnmetGoalReport) -> impl IntoView {
    view! {
        <div class="gap">
            <p>{what} " " <span class="tag">{goal.word()}</span></p>
            <p class="muted">{why}</p>
            {offers(offer)}
        </div>
    }
}

fn alone((why, groups): (String, Vec<PinnedGroup>)) -> impl IntoView {
    let chip = |PinnedGroup { key, group, allocs: copies, .. }: PinnedGroup| {
        let name = if *key.job == group { key.to_string() } else { format!("{key}.{group}") };
        let copies =
            (copies > 1).then(|| view! { <span class="muted">{format!(" × {}", text::number(copies as i64))}</span> });
        view! { <a href=Router::current().href(PageRoute::Job(key))>{name} {copies}</a> }
    };
    let waiting: Vec<_> = groups.iter().flat_map(|group| group.offer.clone()).collect();
    let consent = (!waiting.is_empty()).then(|| {
        view! {
            <details>
                <summary>"Allow one to move"</summary>
                {offers(waiting)}
            </details>
        }
    });
    view! {
        <div class="gap">
            <p>{format!("Each {why}.")}</p>
            <div class="chips">{some_of(groups, CHIPS, move |shown| shown.into_iter().map(chip).collect_view())}</div>
            {consent}
        </div>
    }
}

/// The buttons that allow a risky move. Each gives consent for one allocation.
fn offers(all: Vec<OfferedMove>) -> Option<impl IntoView> {
    let offer = |OfferedMove { allow, label, consent }| {
        replan((format!("Allow {label} to move"), harms(&consent)), "button small", "allow", vec![allow])
    };
    (!all.is_empty()).then(|| {
        view! { <div class="offers">{some_of(all, SHOWN, move |shown| shown.into_iter().map(offer).collect_view())}</div> }
    })
}
