//! The run page, `/rebalance/runs/{id}`, and the list of runs, `/rebalance/runs`.

mod controls;
mod moves;

use std::time::Duration;

use leptos::prelude::*;
use plimsoll_shared::api::pages::CoverageRow;
use plimsoll_shared::api::{Headline, RunList, RunPage, RunSummary};
use plimsoll_shared::domain::{Goal, Stage, Status};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text;
use plimsoll_shared::url::{PageRoute, PlanQuery};

use super::memo_of;
use crate::components::{
    Arrows, Card, Heatmap, HeatmapControls, Highlights, PageHeader, WizardStep, clock_time, folded_log, job_list,
    legend, run_list, small_scene, status_message, wizard_steps,
};
use crate::live::Live;
use crate::router::Router;

pub fn page(data: Memo<Box<RunPage>>) -> impl IntoView {
    let summary = memo_of(data, |data| data.report.summary.clone());
    let jobs =
        memo_of(data, |data| data.jobs.iter().map(|job| CoverageRow::new(job.clone(), Vec::new())).collect::<Vec<_>>());
    let in_flight = memo_of(data, |data| moves_in_flight(data));
    let cells = memo_of(data, |data| data.cells.clone());
    let ringed = memo_of(data, |data| {
        let touched_nodes =
            data.report.moves.iter().filter_map(|step| Some([step.from_id.clone(), step.placed_on_id.clone()?]));
        touched_nodes.flatten().collect::<Vec<_>>()
    });
    let step =
        memo_of(
            data,
            |data| if data.report.summary.outcome.is_some() { WizardStep::Result } else { WizardStep::Watch },
        );
    let first_step = if is_manual(&data.read_untracked()) { WizardStep::Preview } else { WizardStep::Goals };
    let scene = small_scene(cells, move || Highlights::rings(ringed.get()));
    view! {
        {move || wizard_steps(step.get(), first_step)}
        {controls::RunControls::new(data).buttons()}
        <PageHeader answer=memo_of(data, |data| data.report.summary.answer.clone()) />
        {controls::paused_card(data)}
        <div class="map-first">
            <Card title="Placement now" tools=HeatmapControls>
                <Heatmap scene=scene arrows=Arrows::new(in_flight) />
                {legend(scene, Some("changed by this run"))}
            </Card>
            <div class="stack">
                {result_card(data)} <Card title="Moves" tools=move || manual_move_link(data)>
                    {move || progress(&summary.read())}
                    {moves::list(memo_of(data, |data| data.report.moves.clone()))}
                </Card> <Show when=move || !jobs.read().is_empty()>
                    <Card title="Coverage now">{move || job_list(&jobs.read(), false)}</Card>
                </Show> {log_card(data)}
            </div>
        </div>
    }
}

fn log_card(data: Memo<Box<RunPage>>) -> impl IntoView {
    const WITHHELD: &str = "The log is hidden, because it may name jobs that your token cannot read.";
    let lines = memo_of(data, |data| data.report.log.clone());
    let is_withheld = memo_of(data, |data| data.log_withheld);
    view! {
        <Show when=move || !is_withheld.get() fallback=|| status_message(Status::Neutral, WITHHELD.to_owned())>
            {folded_log(lines)}
        </Show>
    }
}

/// The source and the target of each move that has a replacement which is not healthy yet.
fn moves_in_flight(run: &RunPage) -> Vec<(NodeId, NodeId)> {
    let begun = run.report.moves.iter().filter(|step| matches!(step.stage, Stage::Moving | Stage::Starting));
    begun
        .filter(|step| !step.abandoned)
        .filter_map(|step| Some((step.from_id.clone(), step.placed_on_id.clone()?)))
        .collect()
}

/// Whether the run moves one allocation that an operator has picked.
fn is_manual(run: &RunPage) -> bool {
    run.report.objective.goals.contains(&Goal::Manual)
}

/// Where to go after a manual move: to the new allocation, or back to the preview if there is none.
fn manual_move_link(data: Memo<Box<RunPage>>) -> impl IntoView {
    let router = Router::current();
    let live = Live::current();
    let replacement = memo_of(data, |data| {
        let step = data.report.moves.first().filter(|_| is_manual(data) && data.report.summary.outcome.is_some())?;
        Some(step.replacement.clone().filter(|_| step.stage != Stage::Skipped))
    });
    move || {
        let (href, label) = match replacement.get()? {
            Some(new) => (router.href(PageRoute::Alloc(new)), "Open the new allocation"),
            None if live.is_past() => return None,
            None => (controls::replan_href(data), "Plan again"),
        };
        Some(view! { <a href=href>{label}</a> })
    }
}

/// Who started the run and when, and a progress bar until it ends.
fn progress(RunSummary { owner, started_at, ended_at, tally, .. }: &RunSummary) -> impl IntoView + use<> {
    let took = ended_at
        .map(|end| format!(" It took {}.", text::format_duration(end.since(*started_at).max(Duration::from_secs(1)))));
    let bar = || view! { <progress aria-label="Finished moves" max=tally.all value=tally.finished() /> };
    view! {
        <p class="muted">{format!("Started at {} by {owner}.", clock_time(*started_at))} {took}</p>
        {ended_at.is_none().then(bar)}
    }
}

fn result_card(data: Memo<Box<RunPage>>) -> impl IntoView {
    let rows = memo_of(data, |data| data.report.summary.outcome.map(|_| data.report.figures()).unwrap_or_default());
    let row = |(name, before, previewed, after): (&'static str, String, String, Option<String>)| {
        view! {
            <tr>
                <th scope="row">{name}</th>
                <td class="number">{before}</td>
                <td class="number">{previewed}</td>
                <td class="number">
                    <b>{after.unwrap_or_else(|| "unknown".to_owned())}</b>
                </td>
            </tr>
        }
    };
    let live = Live::current();
    let replan_link = move || {
        let is_offered = !is_manual(&data.read_untracked()) && !live.is_past();
        is_offered.then(|| view! { <a href=controls::replan_href(data)>"Plan again"</a> })
    };
    view! {
        <Show when=move || !rows.read().is_empty()>
            <Card title="Result" tools=replan_link>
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
    let answer = memo_of(data, |RunList { runs }| match runs.len() {
        0 => Headline::new(Status::Neutral, "No runs yet", "A run appears here as soon as a plan is applied."),
        all => Headline::new(Status::Neutral, format!("{} on record", text::count(all, "run")), "The newest is first."),
    });
    let href = Router::current().href(PageRoute::Rebalance(PlanQuery::default()));
    view! {
        <PageHeader answer=answer />
        {run_list("Runs", memo_of(data, |data| data.runs.clone()), usize::MAX)}
        <p>
            <a href=href>"Preview a plan"</a>
        </p>
    }
}
