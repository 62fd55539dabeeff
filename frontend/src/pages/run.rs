//! `/rebalance/runs/{id}`

use std::time::Duration;

use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::link::encode;
use plimsoll_shared::view::{MoveProgress, Role, RunPage, RunSummary, Stage, Tone};
use plimsoll_shared::words;

use super::part;
use crate::api;
use crate::live::Live;
use crate::parts::{
    Card, Heatmap, HeatmapControls, Lead, Legend, clock_time, complaint, job_list, log, mark, node_link,
};
use crate::router::Router;

const STEPS: [(Stage, &str); 3] =
    [(Stage::Checking, "Check and fence"), (Stage::Moving, "Stop and place"), (Stage::Starting, "Become healthy")];

pub fn page(data: Memo<RunPage>) -> impl IntoView {
    let (summary, moves) = (part(data, |data| data.summary.clone()), part(data, |data| data.moves.clone()));
    let (jobs, lines) = (part(data, |data| data.jobs.clone()), part(data, |data| data.log.clone()));
    let cells = part(data, |data| data.cells.clone());
    let ringed = part(data, |data| {
        data.moves
            .iter()
            .flat_map(|step| [Some(step.from_id.clone()), step.landed_id.clone()])
            .flatten()
            .collect::<Vec<_>>()
    });
    view! {
        <Lead answer=part(data, |data| data.summary.answer.clone()) />
        <div class="columns">
            <div class="stack">
                <Card title="Moves">
                    <ol class="moves">{move || moves.get().into_iter().map(progress).collect_view()}</ol>
                    {footer(summary)}
                </Card>
                <Card title="Placement now" tools=HeatmapControls>
                    <Heatmap cells=cells height=420 ringed=ringed />
                    <Legend cells=cells ring="touched by this run" />
                </Card>
            </div>
            <div class="stack">
                <Card title="Coverage now">{move || job_list(&jobs.read(), false)}</Card>
                <Card title="Log">{move || log(lines.get())}</Card>
            </div>
        </div>
    }
}

fn progress(MoveProgress { label, from, previewed, landed, stage, abandoned, .. }: MoveProgress) -> impl IntoView {
    let step = move |(at, name): (Stage, &'static str)| {
        let tone = match stage.cmp(&at) {
            std::cmp::Ordering::Greater => Some(Tone::Good),
            std::cmp::Ordering::Equal => Some(if abandoned { Tone::Warning } else { Tone::Busy }),
            std::cmp::Ordering::Less => None,
        };
        view! { <li class:ahead=tone.is_none()>{tone.map(mark)} {name}</li> }
    };
    let steps = match stage {
        Stage::Skipped => view! { <p class="muted">"Skipped; the log says why."</p> }.into_any(),
        Stage::Waiting if abandoned => view! { <p class="muted">"Not made."</p> }.into_any(),
        _ => view! { <ol class="steps">{STEPS.map(step)}</ol> }.into_any(),
    };
    let destination = match landed {
        Some(node) => view! {
            {node_link(node)}
            <span class="muted">"previewed: " {previewed}</span>
        }
        .into_any(),
        None => view! { <span>{previewed}</span> }.into_any(),
    };
    view! {
        <li>
            <h3>{label}</h3>
            <p class="route">
                {node_link(from)} <span class="arrow" aria-label="to">
                    "→"
                </span> {destination}
            </p>
            {steps}
        </li>
    }
}

/// Who started the run and when, and the button that stops it.
fn footer(summary: Memo<RunSummary>) -> impl IntoView {
    let (live, router, error) = (Live::current(), Router::current(), RwSignal::new(None));
    let stop = move |_| {
        let address = router.api(&format!("runs/{}/stop", encode(summary.read().id.as_str())));
        spawn_local(async move { drop(error.try_set(api::post(&address, &()).await.err())) });
    };
    let origin = move || {
        let RunSummary { owner, started_at, ended_at, .. } = summary.get();
        let took = ended_at
            .map(|end| format!(" It took {}.", words::span(end.since(started_at).max(Duration::from_secs(1)))))
            .unwrap_or_default();
        format!("Started at {} by {owner}.{took}", clock_time(started_at))
    };
    view! {
        <div class="remedy">
            <p>{origin}</p>
            <Show when=move || summary.read().outcome.is_none() && live.role().is_some_and(Role::may_write)>
                <button class="button" on:click=stop>
                    "Stop the run"
                </button>
            </Show>
        </div>
        {complaint(error.into())}
    }
}
