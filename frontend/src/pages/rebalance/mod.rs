//! The rebalance page, `/rebalance`: the preview of a plan.

mod confirm;
mod consent;
mod controls;
pub mod manual;
mod method;
mod moves;
mod offer;
mod preflight;
mod swap;
mod tags;
mod unresolved;
mod versions;

use leptos::prelude::*;
use plimsoll_shared::api::pages::PlanPreview;
use plimsoll_shared::domain::{Plan, PlanOffer, Status};
use plimsoll_shared::query_string;
use plimsoll_shared::url::{PageRoute, PageUrl, PlanQuery};

use self::confirm::Confirmation;
use super::memo_of;
use crate::components::{
    Card, PageHeader, WizardStep, before_after, gain_chart, run_list, status_message, wizard_steps,
};
use crate::router::{Router, with_base_path};

pub fn page(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let plan = memo_of(data, |data| data.plan.clone().filter(|plan| !plan.moves.is_empty()));
    let notes = memo_of(data, |data| data.plan.iter().flat_map(|plan| plan.notes.clone()).collect::<Vec<_>>());
    let runs = memo_of(data, |data| data.runs.clone());
    let confirmation = Confirmation::new(method::accepted_risks(&plan_query()));
    let step = Memo::new(move |_| {
        confirmation.wizard_step().unwrap_or(if plan.read().is_some() {
            WizardStep::Preview
        } else {
            WizardStep::Goals
        })
    });
    let query = plan_query();
    let offered_route = move |offer: &PlanOffer| {
        let query = method::with_risks(&query, offer.accept.iter().copied());
        PageRoute::Rebalance(PlanQuery { method: method::method_parameter(offer.method), ..query })
    };
    view! {
        {move || wizard_steps(step.get(), WizardStep::Goals)}
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        {offer::offer_card(memo_of(data, |data| data.plan.as_ref()?.offer.clone()), offered_route)}
        <Card title="Goals">
            {controls::controls(data)}
            {move || notes.get().into_iter().map(|note| status_message(Status::Neutral, note)).collect_view()}
        </Card>
        <Show when=move || plan.read().is_some()>
            {gain(data)}
            <Card title="Moves">{moves::moves(plan)} {confirmation.apply_bar(plan)}</Card>
            {before_after(memo_of(data, |data| data.cells.clone()), memo_of(data, |data| data.changed.clone()))}
        </Show>
        // The dialog is outside the `Show`, so that it stays open if the live plan becomes empty.
        {confirmation.dialog(plan)}
        {unresolved::unresolved(data)}
        {run_list("Recent runs", runs, 5)}
    }
}

/// The plan parameters in the URL. They are read untracked, because the page is rebuilt when they change.
fn plan_query() -> PlanQuery {
    let route = untrack(|| Router::current().url()).route;
    if let PageRoute::Rebalance(query) = route { query } else { PlanQuery::default() }
}

/// This page's URL with different plan parameters. The heatmap parameters are kept.
fn url_for(router: Router, query: PlanQuery) -> PageUrl {
    PageUrl { route: PageRoute::Rebalance(query), ..router.url() }
}

/// A link that plans again with `values` added to the parameter `name`. For `max_moves`, the value is replaced.
fn replan(label: impl IntoView, class: &'static str, name: &str, values: Vec<String>) -> impl IntoView {
    let query = plan_query();
    let kept = if name == "max_moves" { Vec::new() } else { query_string::values(&query, name) };
    plan_link(label, class, query.with(name, &[kept, values].concat()))
}

fn plan_link(label: impl IntoView, class: &'static str, query: PlanQuery) -> impl IntoView {
    let router = Router::current();
    view! {
        <a class=class href=move || with_base_path(url_for(router, query.clone()))>
            {label}
        </a>
    }
}

fn gain(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let changes = memo_of(data, |data| data.plan.as_ref().map(Plan::changed_metrics).unwrap_or_default());
    let curves = memo_of(data, |data| data.curves.clone());
    let has_several_moves = memo_of(data, |data| data.curves.iter().any(|curve| curve.reached.len() > 2));
    let router = Router::current();
    let query = StoredValue::new(plan_query());
    let stop_at = move |moves: usize| {
        router.navigate(url_for(router, query.read_value().with("max_moves", &[moves.to_string()])));
    };
    let metric_change = |(name, before, after): (&'static str, String, String)| {
        view! {
            <div>
                <dt>{name}</dt>
                <dd>
                    <span>{before}</span>
                    <span class="arrow" aria-label="becomes">
                        "→"
                    </span>
                    <b>{after}</b>
                </dd>
            </div>
        }
    };
    let hint = move || {
        has_several_moves.get().then(|| view! { <p class="muted">"Click the chart to limit the number of moves."</p> })
    };
    view! {
        <Card title="Gain" tools=move || hint>
            <div class="gain">
                <dl class="figures">{move || changes.get().into_iter().map(metric_change).collect_view()}</dl>
                <Show when=move || has_several_moves.get()>{gain_chart(curves, stop_at)}</Show>
            </div>
        </Card>
    }
}
