//! Components that the rebalance page and the run page share: the wizard steps and the list of runs.

use leptos::prelude::*;
use plimsoll_shared::api::RunSummary;
use plimsoll_shared::url::PageRoute;

use super::{Card, clock_time, status_icon};
use crate::router::Router;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WizardStep {
    Goals,
    Preview,
    Preflight,
    Confirm,
    Watch,
    Result,
}

/// The steps of a rebalance from `first` on, with the current one marked. The move of one allocation has no goals.
pub fn wizard_steps(current: WizardStep, first: WizardStep) -> impl IntoView {
    let all = [
        (WizardStep::Goals, "Goals"),
        (WizardStep::Preview, "Preview"),
        (WizardStep::Preflight, "Pre-flight"),
        (WizardStep::Confirm, "Confirm"),
        (WizardStep::Watch, "Watch"),
        (WizardStep::Result, "Result"),
    ];
    let item = |(step, name): (WizardStep, &'static str)| {
        view! { <li aria-current=(step == current).then_some("step")>{name}</li> }
    };
    view! {
        <ol class="wizard-steps" aria-label="The steps of a rebalance">
            {all.into_iter().filter(|(step, _)| *step >= first).map(item).collect_view()}
        </ol>
    }
}

/// A card with the newest `limit` runs. It is hidden if there are none.
pub fn run_list(title: &'static str, runs: Memo<Vec<RunSummary>>, limit: usize) -> impl IntoView {
    let router = Router::current();
    let row = move |RunSummary { id, answer, owner, started_at, tally, .. }| {
        let details = format!("{tally} · {} · {owner}", clock_time(started_at));
        view! {
            <li>
                {status_icon(answer.tone)} <div>
                    <a href=router.href(PageRoute::Run(id))>{answer.headline}</a>
                    <span class="muted">{details}</span>
                </div>
            </li>
        }
    };
    let all = move || {
        move || (runs.read().len() > limit).then(|| view! { <a href=router.href(PageRoute::Runs)>"All runs"</a> })
    };
    view! {
        <Show when=move || !runs.read().is_empty()>
            <Card title=title tools=all>
                <ul class="runs">{move || runs.get().into_iter().take(limit).map(row).collect_view()}</ul>
            </Card>
        </Show>
    }
}
