//! Components that the rebalance page and the run page share: the wizard steps and the list of runs.

use leptos::prelude::*;
use plimsoll_shared::api::RunSummary;
use plimsoll_shared::url::PageRoute;

use super::{Card, clock_time, mark};
use crate::router::Router;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waypoint {
    Goals,
    Preview,
    Preflight,
    Confirm,
    Watch,
    Result,
}

/// The steps of a rebalance, with the current one marked.
pub fn waypoints(here: Waypoint) -> impl IntoView {
    let all = [
        (Waypoint::Goals, "Goals"),
        (Waypoint::Preview, "Preview"),
        (Waypoint::Preflight, "Pre-flight"),
        (Waypoint::Confirm, "Confirm"),
        (Waypoint::Watch, "Watch"),
        (Waypoint::Result, "Result"),
    ];
    let item = |(waypoint, name): (Waypoint, &'static str)| {
        view! { <li aria-current=(waypoint == here).then_some("step")>{name}</li> }
    };
    view! {
        <ol class="waypoints" aria-label="The steps of a rebalance">
            {all.map(item)}
        </ol>
    }
}

/// A card with the newest `limit` runs. It is hidden if there are none.
pub fn run_list(title: &'static str, runs: Memo<Vec<RunSummary>>, most: usize) -> impl IntoView {
    let router = Router::current();
    let row = move |RunSummary { id, answer, owner, started_at, tally, .. }| {
        let remark = format!("{tally} · {} · {owner}", clock_time(started_at));
        view! {
            <li>
                {mark(answer.tone)} <div>
                    <a href=router.href(PageRoute::Run(id))>{answer.headline}</a>
                    <span class="muted">{remark}</span>
                </div>
            </li>
        }
    };
    let all = move || {
        move || (runs.read().len() > most).then(|| view! { <a href=router.href(PageRoute::Runs)>"All runs"</a> })
    };
    view! {
        <Show when=move || !runs.read().is_empty()>
            <Card title=title tools=all>
                <ul class="runs">{move || runs.get().into_iter().take(most).map(row).collect_view()}</ul>
            </Card>
        </Show>
    }
}
