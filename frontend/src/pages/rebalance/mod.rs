//! The rebalance page, `/rebalance`: the preview of a plan.

mod confirm;
mod consent;
mod controls;
pub mod manual;
pub mod method;
mod moves;
mod offer;
mod pace;
mod swap;
mod tags;
mod unresolved;
mod versions;

use leptos::prelude::*;
use plimsoll_shared::api::pages::PlanPreview;
use plimsoll_shared::api::{NodeCell, NodeCells};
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
    let router = Router::current();
    let confirmation = Confirmation::new(move || method::accepted_risks(&plan_query(router)));
    let step = Memo::new(move |_| {
        confirmation.wizard_step().unwrap_or(if plan.read().is_some() {
            WizardStep::Preview
        } else {
            WizardStep::Goals
        })
    });
    let offered_route = move |offer: &PlanOffer| {
        let query = method::with_risks(&plan_query(router), offer.accept.iter().copied());
        PageRoute::Rebalance(PlanQuery { method: method::method_parameter(offer.method), ..query })
    };
    let has_plan = Memo::new(move |_| plan.read().is_some());
    view! {
        {move || wizard_steps(step.get(), WizardStep::Goals)}
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <section class="card plan-controls" aria-label="Goals">
            {controls::controls(data)}
            <div class="notes">
                {move || notes.get().into_iter().map(|note| status_message(Status::Neutral, note)).collect_view()}
            </div>
        </section>
        {offer::offer_card(memo_of(data, |data| data.plan.as_ref()?.offer.clone()), offered_route)}
        <Show when=move || has_plan.get()>
            {figures(data)}
            {preview(plan, memo_of(data, |data| data.cells.clone()), memo_of(data, |data| data.changed.clone()))}
            {gain(data)}
        </Show>
        {unresolved::unresolved(data, has_plan)}
        {run_list("Recent runs", runs, 5)}
        <Show when=move || has_plan.get()>{confirmation.apply_bar(plan)}</Show>
        // The dialog is outside the `Show`, so that it stays open if the live plan becomes empty.
        {confirmation.dialog(plan)}
    }
}

/// The maps beside the moves. Pointing at a move draws it on both maps.
fn preview(plan: Memo<Option<Plan>>, cells: Memo<NodeCells>, changed: Memo<Vec<NodeCell>>) -> impl IntoView {
    let pointed = RwSignal::new(None::<usize>);
    let arrows = Signal::derive(move || {
        let plan = plan.read();
        let moves = plan.as_ref().map_or(&[][..], |plan| &plan.moves);
        let shown = pointed.get().or((moves.len() == 1).then_some(0)).and_then(|index| moves.get(index));
        Vec::from_iter(shown.map(|planned| (planned.from_id.clone(), planned.to_id.clone())))
    });
    view! {
        <div class="map-first plan">
            {before_after(cells, changed, arrows)} <Card title="Moves">{moves::moves(plan, pointed)}</Card>
        </div>
    }
}

fn plan_query(router: Router) -> PlanQuery {
    if let PageRoute::Rebalance(query) = router.url().route { query } else { PlanQuery::default() }
}

/// This page's URL with different plan parameters. The heatmap parameters are kept.
fn url_for(router: Router, query: PlanQuery) -> PageUrl {
    PageUrl { route: PageRoute::Rebalance(query), ..router.url() }
}

/// The `href` that plans again with `value` added to the parameter `name`. For `max_moves`, the value is replaced.
fn replan_href(router: Router, name: &str, value: &str) -> String {
    let query = plan_query(router);
    let mut values = if name == "max_moves" { Vec::new() } else { query_string::values(&query, name) };
    values.push(value.to_owned());
    with_base_path(url_for(router, query.with(name, &values)))
}

fn replan(label: impl IntoView, class: &'static str, name: &'static str, value: String) -> impl IntoView {
    let router = Router::current();
    view! {
        <a class=class href=move || replan_href(router, name, &value)>
            {label}
        </a>
    }
}

/// The figures that the plan changes.
fn figures(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let changes = memo_of(data, |data| data.plan.as_ref().map(Plan::changed_metrics).unwrap_or_default());
    let figure = |(name, before, after): (&'static str, String, String)| {
        view! {
            <div>
                <dt>{name}</dt>
                <dd>
                    <span>{before}</span>
                    <span class="arrow">"→"</span>
                    <b>{after}</b>
                </dd>
            </div>
        }
    };
    view! {
        <section aria-label="Gain">
            <dl class="figures">{move || changes.get().into_iter().map(figure).collect_view()}</dl>
        </section>
    }
}

fn gain(data: Memo<Box<PlanPreview>>) -> impl IntoView {
    let router = Router::current();
    let curves = memo_of(data, |data| data.curves.clone());
    let has_several_moves = memo_of(data, |data| data.curves.iter().any(|curve| curve.reached.len() > 2));
    let stop_at = move |moves: usize| {
        router.navigate(url_for(router, plan_query(router).with("max_moves", &[moves.to_string()])));
    };
    view! {
        <Show when=move || has_several_moves.get()>
            <Card title="Gain by move" tools=|| view! { <p class="muted">"Click to limit the moves."</p> }>
                {gain_chart(curves, stop_at)}
            </Card>
        </Show>
    }
}
