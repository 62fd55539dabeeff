//! The pre-flight section of the confirmation dialog, and the choice of pace for the run.

use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::domain::{NodeFence, Pace, Plan, Preflight, PreflightCheck, Status};
use plimsoll_shared::ids::{AllocId, RunId};
use plimsoll_shared::text::{self, url_encode};

use crate::api::{self, LatestRequest};
use crate::components::{error_message, status_icon, status_message};
use crate::router::Router;

/// Each pace with its name and description. Start-first moves that share a pin are made together at any pace.
fn pace_choices(has_shared_pin: bool) -> [(&'static str, &'static str, Pace); 3] {
    let [in_turn, stepwise] = if has_shared_pin {
        ["One job after another. A job's moves may go together", "Pauses after each job"]
    } else {
        ["Each move waits until the previous one is healthy", "Pauses after each move"]
    };
    [
        ("One at a time", in_turn, Pace { parallel: 1, step: false }),
        ("Step by step", stepwise, Pace { parallel: 1, step: true }),
        ("Parallel", "Up to four jobs at the same time", Pace { parallel: 4, step: false }),
    ]
}

/// The inputs and the latest result of the pre-flight.
#[derive(Clone, Copy)]
pub struct PreflightState {
    pace: RwSignal<Pace>,
    /// The paused run that the new run would replace.
    pub replaces: RwSignal<Option<RunId>>,
    /// The result of the pre-flight, or `None` while it is running.
    result: RwSignal<Option<Result<Preflight, String>>>,
    requests: LatestRequest,
    retry: Trigger,
}

impl PreflightState {
    pub fn new() -> Self {
        Self {
            pace: RwSignal::default(),
            replaces: RwSignal::new(None),
            result: RwSignal::new(None),
            requests: LatestRequest::new(),
            retry: Trigger::new(),
        }
    }

    pub fn has_passed(self) -> bool {
        matches!(&*self.result.read(), Some(Ok(preflight)) if preflight.ready)
    }

    /// The allocations that would be stopped, or `None` until the pre-flight has returned.
    pub fn stops(self) -> Option<Vec<AllocId>> {
        Some(self.result.read().as_ref()?.as_ref().ok()?.stops.clone())
    }

    /// The URL of an API route that accepts a plan, with the chosen pace as its parameters.
    pub fn url(self, router: Router, route: &str) -> String {
        let Pace { parallel, step } = self.pace.get();
        let replaces = self.replaces.get().map(|id| format!("&replaces={}", url_encode(id.as_str())));
        router.api_url_with(route, &format!("parallel={parallel}&step={step}{}", replaces.unwrap_or_default()))
    }

    /// Runs the pre-flight for `plan`, and runs it again whenever `plan`, the pace or `changes` changes.
    pub fn run_on_change(self, plan: Memo<Option<Plan>>, changes: Memo<impl Send + Sync + 'static>) {
        let router = Router::current();
        Effect::new(move || {
            self.retry.track();
            changes.track();
            let url = self.url(router, "preflight");
            self.requests.discard();
            self.result.set(None);
            if let Some(plan) = plan.get() {
                let request = async move { api::post_json(&url, &plan).await };
                self.requests.send(request, move |result| self.result.set(Some(result)));
            }
        });
    }

    pub fn paces(self, has_shared_pin: bool, disabled: RwSignal<bool>) -> impl IntoView {
        let option = move |(name, description, pace): (&'static str, &'static str, Pace)| {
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
                    <span>{description}</span>
                </label>
            }
        };
        view! {
            <div class="goals paces" role="radiogroup" aria-label="Pace">
                {pace_choices(has_shared_pin).map(option)}
            </div>
        }
    }

    pub fn report(self) -> impl IntoView {
        let body = move || match self.result.get() {
            None => status_message(Status::Busy, "Checking the plan against the current cluster state…".to_owned())
                .into_any(),
            Some(Err(why)) => error_message(Signal::stored(Some(why))).into_any(),
            Some(Ok(preflight)) => results(preflight).into_any(),
        };
        let has_failed = move || self.result.read().is_some() && !self.has_passed();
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
                    <button class="button small" on:click=move |_| self.retry.notify()>
                        "Check again"
                    </button>
                </Show>
            </section>
        }
    }
}

/// The pre-flight's results. Problems come first, and the checks that passed are collapsed.
fn results(Preflight { mut checks, fences, touches, .. }: Preflight) -> impl IntoView {
    checks.sort_by_key(|check| check.tone);
    let (passed, problems): (Vec<_>, Vec<_>) = checks.into_iter().partition(|check| check.tone == Status::Good);
    let lines = |checks: Vec<PreflightCheck>| {
        checks.into_iter().map(|check| status_message(check.tone, check.text)).collect_view()
    };
    let fence = |NodeFence { node, times, millis }| {
        let line = format!("{node}: {}, about {} in total", text::count(times, "time"), text::format_millis(millis));
        view! { <li>{line}</li> }
    };
    let passes = text::count(passed.len(), "check");
    let fences = (!fences.is_empty()).then(|| {
        let nodes = text::count(fences.len(), "node");
        view! {
            <details>
                <summary>{nodes} " to be fenced"</summary>
                <ul class="stops">{fences.into_iter().map(fence).collect_view()}</ul>
            </details>
        }
    });
    view! {
        {lines(problems)}
        <details>
            <summary>{passes} " passed" {status_icon(Status::Good)}</summary>
            {lines(passed)}
        </details>
        <h3>"What this affects"</h3>
        {touches.into_iter().map(|text| view! { <p>{text}</p> }).collect_view()}
        {fences}
    }
}
