//! The list of a run's moves, each with its planned destination, its actual destination and its progress.

use std::cmp::Ordering;

use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::api::{MoveProgress, PinActivity};
use plimsoll_shared::domain::{FenceCost, Method, PlacementOutcome, Stage, Status};
use plimsoll_shared::text::{self, url_encode};
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use crate::components::{node_link, nomad_link, status_icon, status_message};

/// The number of waiting moves to show before the "Show all" button.
const MAX_WAITING_MOVES: usize = 40;
const STOP_FIRST_STEPS: [(Stage, &str); 3] =
    [(Stage::Checking, "Check and fence"), (Stage::Moving, "Stop and place"), (Stage::Starting, "Become healthy")];
const START_FIRST_STEPS: [&str; 5] =
    ["Check", "Pin the job", "Start the replacement", "Stop the old allocation", "Restore the job"];

pub fn list(moves: Memo<Vec<MoveProgress>>) -> impl IntoView {
    let show_all = RwSignal::new(false);
    let current = Memo::new(move |_| moves.read().iter().rposition(|step| step.stage != Stage::Waiting).unwrap_or(0));
    let shown = Memo::new(move |_| {
        let all = moves.read().len();
        if show_all.get() { all } else { all.min(current.get() + MAX_WAITING_MOVES) }
    });
    let row_at = move |index: usize| {
        let step = Memo::new(move |_| moves.read().get(index).cloned());
        view! { <li>{move || step.get().map(row)}</li> }
    };
    // The list scrolls by itself, and follows the run unless the user is pointing at it.
    let list = NodeRef::<html::Ol>::new();
    Effect::new(move |_| {
        let current = current.get();
        let list = list.get().filter(|list| !list.matches(":hover, :focus-within").unwrap_or(false))?;
        let row: HtmlElement = list.children().item(current.saturating_sub(1) as u32)?.dyn_into().ok()?;
        list.set_scroll_top(row.offset_top());
        Some(())
    });
    view! {
        <ol class="moves" node_ref=list tabindex="0">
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
    let MoveProgress { id, label, from, previewed, placed_on, placement, replacement, exact, stage, method, .. } = step;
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
        <h3>{label} " " <code>{id.short().to_owned()}</code> " " <span class="tag">{method.word()}</span></h3>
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
    let MoveProgress { stage, abandoned, method, .. } = *step;
    let why = |prefix: &str| text::sentence(&format!("{prefix}: {}", step.remark.as_deref().unwrap_or("see the log")));
    let (status, message) = match (stage, method) {
        (Stage::Healthy, Method::StopFirst) => (Status::Good, describe_cost(step)),
        (Stage::Healthy, Method::StartFirst) => (Status::Good, "Healthy before the old allocation stopped.".to_owned()),
        (Stage::Skipped, _) => (Status::Neutral, why("Skipped")),
        (Stage::Superseded, Method::StopFirst) => (Status::Neutral, why("Stopped, but no longer tracked")),
        (Stage::Superseded, Method::StartFirst) => (Status::Neutral, why("No longer tracked")),
        (Stage::Failed, _) => (Status::Bad, why("Failed")),
        (Stage::Waiting | Stage::Checking, _) if abandoned => {
            return view! { <p class="muted">"Not moved."</p> }.into_any();
        }
        (Stage::Waiting, _) if step.activity.is_none() => return ().into_any(),
        (_, Method::StopFirst) => {
            let current = STOP_FIRST_STEPS.iter().position(|(at, _)| *at == stage);
            return steps(&STOP_FIRST_STEPS.map(|(_, name)| name), current, abandoned);
        }
        (_, Method::StartFirst) if abandoned => {
            (Status::Warning, "The run ended before this move finished.".to_owned())
        }
        (_, Method::StartFirst) => return start_first_steps(step),
    };
    status_message(status, message).into_any()
}

fn start_first_steps(step: &MoveProgress) -> AnyView {
    let current = match step.activity {
        None => (step.stage == Stage::Checking).then_some(0),
        Some(PinActivity::Pinning) => Some(1),
        Some(PinActivity::Starting) => Some(2),
        Some(PinActivity::Stopping) => Some(3),
        Some(PinActivity::Restoring) => Some(4),
        Some(PinActivity::Undoing) => return status_message(Status::Busy, "Undoing…".to_owned()).into_any(),
    };
    steps(&START_FIRST_STEPS, current, false)
}

/// `current` is `None` if the move has not begun.
fn steps(names: &[&'static str], current: Option<usize>, abandoned: bool) -> AnyView {
    let item = |(index, name): (usize, &&'static str)| {
        let status = match current.cmp(&Some(index)) {
            Ordering::Greater => Some(Status::Good),
            Ordering::Equal => Some(if abandoned { Status::Warning } else { Status::Busy }),
            Ordering::Less => None,
        };
        let aria_current = (current == Some(index)).then_some("step");
        view! { <li class:ahead=status.is_none() aria-current=aria_current>{status.map(status_icon)} {*name}</li> }
    };
    view! { <ol class="steps">{names.iter().enumerate().map(item).collect_view()}</ol> }.into_any()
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
