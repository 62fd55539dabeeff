//! The list of a run's moves, each with its planned destination, its actual destination and its progress.

use std::cmp::Ordering;

use leptos::prelude::*;
use plimsoll_shared::api::MoveProgress;
use plimsoll_shared::domain::{FenceCost, PlacementOutcome, Stage, Status};
use plimsoll_shared::text::{self, url_encode};

use crate::components::{node_link, nomad_link, status_icon, status_message};

/// The number of waiting moves to show before the "Show all" button.
const MAX_WAITING_MOVES: usize = 40;
const STEPS: [(Stage, &str); 3] =
    [(Stage::Checking, "Check and fence"), (Stage::Moving, "Stop and place"), (Stage::Starting, "Become healthy")];

pub fn list(moves: Memo<Vec<MoveProgress>>) -> impl IntoView {
    let show_all = RwSignal::new(false);
    let shown = Memo::new(move |_| {
        let moves = moves.read();
        let last_started = moves.iter().rposition(|step| step.stage != Stage::Waiting).unwrap_or(0);
        if show_all.get() { moves.len() } else { moves.len().min(last_started + MAX_WAITING_MOVES) }
    });
    let row_at = move |index: usize| {
        let step = Memo::new(move |_| moves.read().get(index).cloned());
        view! { <li>{move || step.get().map(row)}</li> }
    };
    view! {
        <ol class="moves">
            <For each=move || 0..shown.get() key=|index| *index children=row_at />
        </ol>
        <Show when=move || { moves.read().len() > shown.get() }>
            <button class="button small more" on:click=move |_| show_all.set(true)>
                {move || format!("Show all {}", text::number(moves.read().len() as i64))}
            </button>
        </Show>
    }
}

fn row(step: MoveProgress) -> impl IntoView {
    let state = state(&step);
    let MoveProgress { id, label, from, previewed, placed_on, placement, replacement, exact, stage, .. } = step;
    let nomad_page = replacement.filter(|_| matches!(stage, Stage::Starting | Stage::Failed));
    let nomad_page = nomad_page.map(|new| nomad_link(format!("/ui/allocations/{}", url_encode(new.as_str())), "aside"));
    let show_preview = !(exact && placement == Some(PlacementOutcome::Previewed));
    let outcome_tag = placement.map(|placement| {
        view! { " " <span class="tag" class:risk=placement == PlacementOutcome::Bad>{placement.description()}</span> }
    });
    let (destination, preview) = match placed_on {
        Some(node) => {
            (node_link(node).into_any(), show_preview.then(|| view! { <p class="muted">"Previewed: " {previewed}</p> }))
        }
        None => (view! { <span>{previewed}</span> }.into_any(), None),
    };
    view! {
        <h3>{label} " " <code>{id.short().to_owned()}</code></h3>
        <p class="route">
            {node_link(from)} <span class="arrow" aria-label="to">
                "→"
            </span> {destination} {outcome_tag} {nomad_page}
        </p>
        {preview}
        {state}
    }
}

fn state(step: &MoveProgress) -> AnyView {
    let MoveProgress { stage, abandoned, .. } = *step;
    let why = |prefix: &str| text::sentence(&format!("{prefix}: {}", step.remark.as_deref().unwrap_or("see the log")));
    let step_item = |(at, name): (Stage, &'static str)| {
        let status = match stage.cmp(&at) {
            Ordering::Greater => Some(Status::Good),
            Ordering::Equal => Some(if abandoned { Status::Warning } else { Status::Busy }),
            Ordering::Less => None,
        };
        view! { <li class:ahead=status.is_none()>{status.map(status_icon)} {name}</li> }
    };
    match stage {
        Stage::Healthy => status_message(Status::Good, describe_cost(step)).into_any(),
        Stage::Skipped => status_message(Status::Neutral, why("Skipped")).into_any(),
        Stage::Superseded => status_message(Status::Neutral, why("Stopped, but no longer tracked")).into_any(),
        Stage::Failed => status_message(Status::Bad, why("Failed")).into_any(),
        Stage::Waiting | Stage::Checking if abandoned => view! { <p class="muted">"Not moved."</p> }.into_any(),
        _ => view! { <ol class="steps">{STEPS.map(step_item)}</ol> }.into_any(),
    }
}

fn describe_cost(step: &MoveProgress) -> String {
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
