//! The list of a run's moves, each with its planned destination, its actual destination and its progress.

use std::cmp::Ordering;

use leptos::prelude::*;
use plimsoll_shared::api::MoveProgress;
use plimsoll_shared::domain::{FenceCost, PlacementOutcome, Stage, Status};
use plimsoll_shared::text::{self, url_encode};

use crate::components::{mark, node_link, nomad_link, remark};

/// The number of waiting moves to show before the "Show all" button.
const AHEAD: usize = 40;
const STEPS: [(Stage, &str); 3] =
    [(Stage::Checking, "Check and fence"), (Stage::Moving, "Stop and place"), (Stage::Starting, "Become healthy")];

pub fn list(moves: Memo<Vec<MoveProgress>>) -> impl IntoView {
    let wants_all = RwSignal::new(false);
    let shown = Memo::new(move |_| {
        let moves = moves.read();
        let begun = moves.iter().rposition(|step| step.stage != Stage::Waiting).unwrap_or(0);
        if wants_all.get() { moves.len() } else { moves.len().min(begun + AHEAD) }
    });
    let row_at = move |place: usize| {
        let step = Memo::new(move |_| moves.read().get(place).cloned());
        view! { <li>{move || step.get().map(row)}</li> }
    };
    view! {
        <ol class="moves">
            <For each=move || 0..shown.get() key=|place| *place children=row_at />
        </ol>
        <Show when=move || { moves.read().len() > shown.get() }>
            <button class="button small more" on:click=move |_| wants_all.set(true)>
                {move || format!("Show all {}", text::number(moves.read().len() as i64))}
            </button>
        </Show>
    }
}

fn row(step: MoveProgress) -> impl IntoView {
    let state = state(&step);
    let MoveProgress {
        id,
        label,
        from,
        previewed,
        placed_on: landed,
        placement: landing,
        replacement,
        exact,
        stage,
        ..
    } = step;
    let outward = replacement.filter(|_| matches!(stage, Stage::Starting | Stage::Failed));
    let outward = outward.map(|new| nomad_link(format!("/ui/allocations/{}", url_encode(new.as_str())), "aside"));
    let says_more = !(exact && landing == Some(PlacementOutcome::Previewed));
    let verdict = landing.map(|landing| {
        view! { " " <span class="tag" class:harm=landing == PlacementOutcome::Bad>{landing.description()}</span> }
    });
    let (destination, preview) = match landed {
        Some(node) => {
            (node_link(node).into_any(), says_more.then(|| view! { <p class="muted">"Previewed: " {previewed}</p> }))
        }
        None => (view! { <span>{previewed}</span> }.into_any(), None),
    };
    view! {
        <h3>{label} " " <code>{id.short().to_owned()}</code></h3>
        <p class="route">
            {node_link(from)} <span class="arrow" aria-label="to">
                "→"
            </span> {destination} {verdict} {outward}
        </p>
        {preview}
        {state}
    }
}

fn state(step: &MoveProgress) -> AnyView {
    let MoveProgress { stage, abandoned, .. } = *step;
    let why = |lead: &str| text::sentence(&format!("{lead}: {}", step.remark.as_deref().unwrap_or("the log says why")));
    let waypoint = |(at, name): (Stage, &'static str)| {
        let tone = match stage.cmp(&at) {
            Ordering::Greater => Some(Status::Good),
            Ordering::Equal => Some(if abandoned { Status::Warning } else { Status::Busy }),
            Ordering::Less => None,
        };
        view! { <li class:ahead=tone.is_none()>{tone.map(mark)} {name}</li> }
    };
    match stage {
        Stage::Healthy => remark(Status::Good, cost(step)).into_any(),
        Stage::Skipped => remark(Status::Neutral, why("Skipped")).into_any(),
        Stage::Superseded => remark(Status::Neutral, why("Stopped, but no longer tracked")).into_any(),
        Stage::Failed => remark(Status::Bad, why("Failed")).into_any(),
        Stage::Waiting | Stage::Checking if abandoned => view! { <p class="muted">"Not moved."</p> }.into_any(),
        _ => view! { <ol class="steps">{STEPS.map(waypoint)}</ol> }.into_any(),
    }
}

fn cost(step: &MoveProgress) -> String {
    let healthy = step.millis_to_healthy.map(|millis| format!(" {} after the stop", text::format_millis(millis)));
    let fence = step.fence.map(|FenceCost { nodes, millis }| {
        format!(
            " {} {} fenced for {}.",
            text::count(nodes, "node"),
            text::singular_or_plural(nodes, "was", "were"),
            text::format_millis(millis)
        )
    });
    format!("Healthy{}.{}", healthy.unwrap_or_default(), fence.unwrap_or_default())
}
