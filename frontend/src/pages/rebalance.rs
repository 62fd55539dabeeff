//! `/rebalance`: the preview of a plan.

use leptos::prelude::*;
use plimsoll_shared::link::{Place, Scope};
use plimsoll_shared::view::{Cell, LeftOpen, Move, Plan, Preview, RunSummary, Tone};
use plimsoll_shared::words;

use super::confirm::Confirmation;
use super::part;
use crate::parts::{Card, Heatmap, HeatmapControls, Lead, Legend, clock_time, mark, node_link};
use crate::router::Router;

pub fn page(data: Memo<Box<Preview>>) -> impl IntoView {
    let plan = part(data, |data| data.plan.clone().filter(|plan| !plan.moves.is_empty()));
    let left = part(data, |data| data.plan.iter().flat_map(|plan| plan.left.clone()).collect::<Vec<_>>());
    let (scope, runs) = (part(data, |data| data.scope.clone()), part(data, |data| data.runs.clone()));
    let confirmation = Confirmation::new();
    view! {
        <Lead answer=part(data, |data| data.answer.clone()) />
        {move || narrowed_to(scope.get())}
        <Show when=move || plan.read().is_some()>
            <Card title="Moves">{move || plan.get().map(moves)} {confirmation.bar(plan)}</Card>
            {before_and_after(data)}
        </Show>
        // Outside the card, so that an open dialog outlives a plan that the cluster has overtaken.
        {confirmation.dialog(plan)}
        <Show when=move || !left.read().is_empty()>
            <Card title="Gaps that stay open">
                <div class="rows">{move || left.get().into_iter().map(left_open).collect_view()}</div>
            </Card>
        </Show>
        <Show when=move || !runs.read().is_empty()>
            <Card title="Recent runs">
                <ul class="runs">{move || runs.get().into_iter().map(past_run).collect_view()}</ul>
            </Card>
        </Show>
    }
}

fn narrowed_to(Scope { namespace, job, node }: Scope) -> Option<impl IntoView> {
    let parts = [("job", job), ("namespace", namespace), ("node", node)];
    let tags: Vec<_> = parts
        .into_iter()
        .filter_map(|(name, value)| Some(view! { <span class="tag">{name} " " <b>{value?}</b></span> }))
        .collect();
    let all = Router::current().href(Place::Rebalance(Scope::default()));
    (!tags.is_empty()).then(|| view! { <p class="scope">"Only for" {tags} <a href=all>"Plan for every gap"</a></p> })
}

fn moves(plan: Plan) -> impl IntoView {
    let row = |planned: Move| {
        let (label, destination) = (planned.label(), planned.destination());
        let fence = format!(
            "{} {} ineligible for a moment, while Nomad decides.",
            words::list(&planned.fence, 6),
            words::agree(planned.fence.len(), "is", "are")
        );
        view! {
            <li>
                <h3>{label} " " <code>{planned.alloc.short().to_owned()}</code></h3>
                <p class="route">
                    {node_link(planned.from)} <span class="arrow" aria-label="to">
                        "→"
                    </span> <span>{destination}</span>
                </p>
                <p class="muted">{planned.why} " " {fence}</p>
            </li>
        }
    };
    let warning = |text| view! { <p class="caution">{mark(Tone::Warning)} <span>{text}</span></p> };
    view! {
        <ol class="moves">{plan.moves.into_iter().map(row).collect_view()}</ol>
        {plan.warnings.into_iter().map(warning).collect_view()}
    }
}

fn before_and_after(data: Memo<Box<Preview>>) -> impl IntoView {
    let before = part(data, |data| data.cells.clone());
    let after = part(data, |data| {
        let then = |cell: &Cell| data.changed.iter().find(|changed| changed.id == cell.id).unwrap_or(cell).clone();
        data.cells.iter().map(then).collect::<Vec<_>>()
    });
    let ringed = part(data, |data| data.changed.iter().map(|cell| cell.id.clone()).collect::<Vec<_>>());
    let figures = part(data, |data| data.plan.as_ref().map(|plan| [plan.before, plan.after]).unwrap_or_default());
    let side = move |title: &'static str, cells: Memo<Vec<Cell>>, which: usize| {
        let coverage = move || format!("coverage {}/{}", figures.get()[which].covered, figures.get()[which].expected);
        view! {
            <section aria-label=title>
                <h3>{title} " " <span class="tag">{coverage}</span></h3>
                <Heatmap cells=cells height=420 ringed=ringed />
            </section>
        }
    };
    view! {
        <Card title="Placement" tools=HeatmapControls>
            <div class="pair">{side("Before", before, 0)} {side("After", after, 1)}</div>
            <Legend cells=before ring="changes" />
        </Card>
    }
}

fn left_open(LeftOpen { key, node, why, staying }: LeftOpen) -> impl IntoView {
    view! {
        <div class="gap">
            <h3>
                <a href=Router::current().href(Place::JobCoverage(key.clone()))>{key.to_string()}</a>
                " on "
                {node_link(node)}
            </h3>
            <p>{why}</p>
            <ul class="staying">
                {(staying.len() > 1).then(|| staying.into_iter().map(|line| view! { <li>{line}</li> }).collect_view())}
            </ul>
        </div>
    }
}

fn past_run(RunSummary { id, answer, owner, started_at, .. }: RunSummary) -> impl IntoView {
    view! {
        <li>
            {mark(answer.tone)} <a href=Router::current().href(Place::Run(id))>{answer.headline}</a>
            <span class="muted">{format!("{}, by {owner}", clock_time(started_at))}</span>
        </li>
    }
}
