//! The pre-flight section of the confirmation dialog, and the choice of pace for the run.

use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::domain::{NodeFence, Pace, Plan, Preflight, PreflightCheck, Status};
use plimsoll_shared::ids::{AllocId, RunId};
use plimsoll_shared::text::{self, url_encode};

use crate::api::{self, Latest};
use crate::components::{complaint, mark, remark};
use crate::router::Router;

const PACES: [(&str, &str, Pace); 3] = [
    ("One at a time", "Each move waits until the previous one is healthy", Pace { parallel: 1, step: false }),
    ("Step by step", "Pauses after each move", Pace { parallel: 1, step: true }),
    ("Parallel", "Up to four jobs at the same time", Pace { parallel: 4, step: false }),
];

#[derive(Clone, Copy)]
pub struct Clearance {
    pace: RwSignal<Pace>,
    /// The paused run that the new run would replace.
    pub replaces: RwSignal<Option<RunId>>,
    /// The result of the pre-flight, or `None` while it is running.
    result: RwSignal<Option<Result<Preflight, String>>>,
    requests: Latest,
    again: Trigger,
}

impl Clearance {
    pub fn new() -> Self {
        Self {
            pace: RwSignal::default(),
            replaces: RwSignal::new(None),
            result: RwSignal::new(None),
            requests: Latest::new(),
            again: Trigger::new(),
        }
    }

    pub fn is_given(self) -> bool {
        matches!(&*self.result.read(), Some(Ok(preflight)) if preflight.ready)
    }

    /// The allocations that would be stopped, or `None` until the pre-flight has returned.
    pub fn stops(self) -> Option<Vec<AllocId>> {
        Some(self.result.read().as_ref()?.as_ref().ok()?.stops.clone())
    }

    /// The URL of an API route that accepts a plan, with the chosen pace as its parameters.
    pub fn address(self, router: Router, route: &str) -> String {
        let Pace { parallel, step } = self.pace.get();
        let replaces = self.replaces.get().map(|id| format!("&replaces={}", url_encode(id.as_str())));
        router.api_with(route, &format!("parallel={parallel}&step={step}{}", replaces.unwrap_or_default()))
    }

    /// Runs the pre-flight for `plan`, and runs it again whenever `plan`, the pace or `changes` changes.
    pub fn follow(self, wanted: Memo<Option<Plan>>, doubt: Memo<impl Send + Sync + 'static>) {
        let router = Router::current();
        Effect::new(move || {
            self.again.track();
            doubt.track();
            let address = self.address(router, "preflight");
            self.requests.discard();
            self.result.set(None);
            if let Some(plan) = wanted.get() {
                let request = async move { api::exchange(&address, &plan).await };
                self.requests.ask(request, move |result| self.result.set(Some(result)));
            }
        });
    }

    pub fn paces(self, disabled: RwSignal<bool>) -> impl IntoView {
        let option = move |(name, meaning, pace): (&'static str, &'static str, Pace)| {
            view! {
                <label>
                    <input
                        type="radio"
                        name="pace"
                        disabled=disabled
                        prop:checked=move || self.pace.get() == pace
                        on:change=move |_| self.pace.set(pace)
                    />
                    <b>{name}</b>
                    <span>{meaning}</span>
                </label>
            }
        };
        view! {
            <div class="goals paces" role="radiogroup" aria-label="Pace">
                {PACES.map(option)}
            </div>
        }
    }

    pub fn report(self) -> impl IntoView {
        let body = move || match self.result.get() {
            None => remark(Status::Busy, "Checking the plan against the current cluster state…".to_owned()).into_any(),
            Some(Err(why)) => complaint(Signal::stored(Some(why))).into_any(),
            Some(Ok(preflight)) => findings(preflight).into_any(),
        };
        let has_failed = move || self.result.read().is_some() && !self.is_given();
        let has_warning = move || match &*self.result.read() {
            Some(Ok(preflight)) => preflight.checks.iter().any(|check| check.tone == Status::Warning),
            _ => false,
        };
        // Scroll the dialog to this section if there is a failure or a warning, so that the user does not miss it.
        let section = NodeRef::<html::Section>::new();
        Effect::new(move || {
            if let Some(section) = section.get().filter(|_| has_failed() || has_warning()) {
                request_animation_frame(move || section.scroll_into_view_with_bool(true));
            }
        });
        view! {
            <section node_ref=section class="preflight" aria-label="Pre-flight" aria-live="polite">
                <h3>"Pre-flight"</h3>
                {body}
                <Show when=has_failed>
                    <button class="button small" on:click=move |_| self.again.notify()>
                        "Check again"
                    </button>
                </Show>
            </section>
        }
    }
}

/// The pre-flight's results. Problems come first, and the checks that passed are collapsed.
fn findings(Preflight { mut checks, fences, touches, .. }: Preflight) -> impl IntoView {
    checks.sort_by_key(|check| check.tone);
    let (passed, remarks): (Vec<_>, Vec<_>) = checks.into_iter().partition(|check| check.tone == Status::Good);
    let lines =
        |checks: Vec<PreflightCheck>| checks.into_iter().map(|check| remark(check.tone, check.text)).collect_view();
    let fence = |NodeFence { node, times, millis }| {
        view! { <li>{format!("{node}: {}, about {} in total", text::count(times, "time"), text::format_millis(millis))}</li> }
    };
    let passes = text::count(passed.len(), "check");
    let nodes = text::count(fences.len(), "node");
    view! {
        {lines(remarks)}
        <details>
            <summary>{passes} " passed" {mark(Status::Good)}</summary>
            {lines(passed)}
        </details>
        <h3>"What this affects"</h3>
        {touches.into_iter().map(|text| view! { <p>{text}</p> }).collect_view()}
        <details>
            <summary>{nodes} " to be fenced"</summary>
            <ul class="stops">{fences.into_iter().map(fence).collect_view()}</ul>
        </details>
    }
}
