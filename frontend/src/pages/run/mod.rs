//! The run page, `/rebalance/runs/{id}`, and the list of runs, `/rebalance/runs`.

mod controls;
mod moves;

use std::time::Duration;

use leptos::prelude::*;
use plimsoll_shared::api::{Headline, RunList, RunPage, RunSummary};
use plimsoll_shared::domain::{Gauge, Status};
use plimsoll_shared::text;
use plimsoll_shared::url::{PageRoute, PlanQuery};

use super::part;
use crate::components::{
    Card, HeatmapControls, Lead, Marks, Waypoint, clock_time, heatmap, job_list, legend, log, meter, plain_scene,
    run_list, waypoints,
};
use crate::router::Router;

pub fn page(data: Memo<Box<RunPage>>) -> impl IntoView {
    let summary = part(data, |data| data.report.summary.clone());
    let jobs = part(data, |data| data.jobs.clone());
    let lines = part(data, |data| data.report.log.clone());
    let cells = part(data, |data| data.cells.clone());
    let ringed = part(data, |data| {
        let landed =
            data.report.moves.iter().filter_map(|step| Some([step.from_id.clone(), step.placed_on_id.clone()?]));
        landed.flatten().collect::<Vec<_>>()
    });
    let here =
        part(data, |data| if data.report.summary.outcome.is_some() { Waypoint::Result } else { Waypoint::Watch });
    let scene = plain_scene(cells, move || Marks::rings(ringed.get()));
    view! {
        {move || waypoints(here.get())}
        {controls::Orders::new(data).buttons()}
        <Lead answer=part(data, |data| data.report.summary.answer.clone()) />
        {controls::decision(data)}
        <div class="columns">
            <div class="stack">
                {figures(data)} <Card title="Moves">
                    {move || progress(&summary.read())}
                    {moves::list(part(data, |data| data.report.moves.clone()))}
                </Card> <Card title="Placement now" tools=HeatmapControls>
                    {heatmap(scene, 420)}
                    {legend(scene, Some("changed by this run"))}
                </Card>
            </div>
            <div class="stack">
                <Show when=move || !jobs.read().is_empty()>
                    <Card title="Coverage now">{move || job_list(&jobs.read(), false)}</Card>
                </Show>
                <Card title="Log">
                    <div class="scroll" tabindex="0">
                        {move || log(lines.get())}
                    </div>
                </Card>
            </div>
        </div>
    }
}

/// Who started the run and when, and a progress bar until it ends.
fn progress(RunSummary { owner, started_at, ended_at, tally, .. }: &RunSummary) -> impl IntoView + use<> {
    let took = ended_at
        .map(|end| format!(" It took {}.", text::format_duration(end.since(*started_at).max(Duration::from_secs(1)))));
    let gauge = Gauge { used: tally.finished() as i64, of: tally.all as i64 };
    view! {
        <p class="muted">{format!("Started at {} by {owner}.", clock_time(*started_at))} {took}</p>
        {ended_at.is_none().then(|| meter(gauge))}
    }
}

fn figures(data: Memo<Box<RunPage>>) -> impl IntoView {
    let rows = part(data, |data| data.report.summary.outcome.map(|_| data.report.figures()).unwrap_or_default());
    let row = |(name, was, meant, is): (&'static str, String, String, Option<String>)| {
        view! {
            <tr>
                <th scope="row">{name}</th>
                <td class="number">{was}</td>
                <td class="number">{meant}</td>
                <td class="number">
                    <b>{is.unwrap_or_else(|| "unknown".to_owned())}</b>
                </td>
            </tr>
        }
    };
    let again = move || view! { <a href=controls::sequel_href(data)>"Plan again"</a> };
    view! {
        <Show when=move || !rows.read().is_empty()>
            <Card title="Result" tools=again>
                <table class="result">
                    <thead>
                        <tr>
                            <td />
                            {["Before", "Previewed", "After"].map(|name| view! { <th class="number">{name}</th> })}
                        </tr>
                    </thead>
                    <tbody>{move || rows.get().into_iter().map(row).collect_view()}</tbody>
                </table>
            </Card>
        </Show>
    }
}

pub fn history(data: Memo<RunList>) -> impl IntoView {
    let answer = part(data, |RunList { runs }| match runs.len() {
        0 => Headline::new(Status::Neutral, "No runs yet", "A run appears here as soon as a plan is applied."),
        all => Headline::new(Status::Neutral, format!("{} on record", text::count(all, "run")), "The newest is first."),
    });
    let href = Router::current().href(PageRoute::Rebalance(PlanQuery::default()));
    view! {
        <Lead answer=answer />
        {run_list("Runs", part(data, |data| data.runs.clone()), usize::MAX)}
        <p>
            <a href=href>"Preview a plan"</a>
        </p>
    }
}
