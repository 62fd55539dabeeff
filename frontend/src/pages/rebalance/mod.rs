//! The rebalance page, `/rebalance`: the preview of a plan.

mod confirm;
mod controls;
mod moves;
mod preflight;
mod unresolved;

use leptos::prelude::*;
use plimsoll_shared::api::pages::PlanPreview;
use plimsoll_shared::domain::{Plan, Status};
use plimsoll_shared::url::{PageRoute, PageUrl, PlanQuery};

use self::confirm::Confirmation;
use super::part;
use crate::components::{Card, Lead, Waypoint, comparison, curve, remark, run_list, waypoints};
use crate::router::{Router, address};

pub fn page(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let plan = part(data, |data| data.plan.clone().filter(|plan| !plan.moves.is_empty()));
    let notes = part(data, |data| data.plan.iter().flat_map(|plan| plan.notes.clone()).collect::<Vec<_>>());
    let runs = part(data, |data| data.runs.clone());
    let confirmation = Confirmation::new();
    let here = Memo::new(move |_| {
        confirmation.waypoint().unwrap_or(if plan.read().is_some() { Waypoint::Preview } else { Waypoint::Goals })
    });
    view! {
        {move || waypoints(here.get())}
        <Lead answer=part(data, |data| data.answer.clone()) />
        <Card title="Goals">
            {controls::controls(data)}
            {move || notes.get().into_iter().map(|note| remark(Status::Neutral, note)).collect_view()}
        </Card>
        <Show when=move || plan.read().is_some()>
            {gain(data)}
            <Card title="Moves">{moves::moves(plan)} {confirmation.bar(plan)}</Card>
            {comparison(part(data, |data| data.cells.clone()), part(data, |data| data.changed.clone()))}
        </Show>
        // The dialog is outside the `Show`, so that it stays open if the live plan becomes empty.
        {confirmation.dialog(plan)}
        {unresolved::remainder(data)}
        {run_list("Recent runs", runs, 5)}
    }
}

/// The plan parameters in the URL. They are read untracked, because the page is rebuilt when they change.
fn request() -> PlanQuery {
    match untrack(|| Router::current().link()).route {
        PageRoute::Rebalance(request) => request,
        _ => PlanQuery::default(),
    }
}

/// This page's URL with different plan parameters. The heatmap parameters are kept.
fn link(router: Router, request: PlanQuery) -> PageUrl {
    PageUrl { route: PageRoute::Rebalance(request), ..router.link() }
}

/// A link that plans again with `values` added to the parameter `name`. For `max_moves`, the value is replaced.
fn replan(label: impl IntoView, class: &'static str, name: &str, values: Vec<String>) -> impl IntoView {
    let router = Router::current();
    let request = request();
    let kept = request.parameters().filter(|(own, _)| *own == name && name != "max_moves");
    let request = request.with(name, &kept.map(|(_, value)| value.to_owned()).chain(values).collect::<Vec<_>>());
    view! {
        <a class=class href=move || address(link(router, request.clone()))>
            {label}
        </a>
    }
}

fn gain(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let changes = part(data, |data| data.plan.as_ref().map(Plan::changed_metrics).unwrap_or_default());
    let curves = part(data, |data| data.curves.clone());
    let has_a_shape = part(data, |data| data.curves.iter().any(|curve| curve.reached.len() > 2));
    let router = Router::current();
    let request = StoredValue::new(request());
    let stop_at =
        move |moves: usize| router.go(link(router, request.read_value().with("max_moves", &[moves.to_string()])));
    let figure = |(name, was, is): (&'static str, String, String)| {
        view! {
            <div>
                <dt>{name}</dt>
                <dd>
                    <span>{was}</span>
                    <span class="arrow" aria-label="becomes">
                        "→"
                    </span>
                    <b>{is}</b>
                </dd>
            </div>
        }
    };
    let hint = move || {
        has_a_shape.get().then(|| view! { <p class="muted">"Click the chart to limit the number of moves."</p> })
    };
    view! {
        <Card title="Gain" tools=move || hint>
            <div class="gain">
                <dl class="figures">{move || changes.get().into_iter().map(figure).collect_view()}</dl>
                <Show when=move || has_a_shape.get()>{curve(curves, stop_at)}</Show>
            </div>
        </Card>
    }
}
