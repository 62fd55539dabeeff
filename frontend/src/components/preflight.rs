//! The pre-flight section of a confirmation dialog.

use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::domain::{NodeFence, Preflight, PreflightCheck, Status};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text;
use serde::Serialize;

use super::{error_message, status_icon, status_message};
use crate::api::{self, LatestRequest};

#[derive(Clone, Copy)]
pub struct PreflightState {
    /// The result of the pre-flight, or `None` while it is running.
    result: RwSignal<Option<Result<Preflight, String>>>,
    requests: LatestRequest,
    retry: Trigger,
}

impl PreflightState {
    pub fn new() -> Self {
        Self { result: RwSignal::new(None), requests: LatestRequest::new(), retry: Trigger::new() }
    }

    pub fn has_passed(self) -> bool {
        matches!(&*self.result.read(), Some(Ok(preflight)) if preflight.ready)
    }

    /// The allocations that would be stopped, or `None` until the pre-flight has returned.
    pub fn stops(self) -> Option<Vec<AllocId>> {
        Some(self.result.read().as_ref()?.as_ref().ok()?.stops.clone())
    }

    /// Runs the pre-flight with the URL and the body from `request`, and runs it again whenever one of its signals
    /// changes.
    pub fn run_on_change<T: Serialize + 'static>(self, request: impl Fn() -> Option<(String, T)> + 'static) {
        Effect::new(move || {
            self.retry.track();
            self.requests.discard();
            self.result.set(None);
            if let Some((url, body)) = request() {
                let request = async move { api::post_json(&url, &body).await };
                self.requests.send(request, move |result| self.result.set(Some(result)));
            }
        });
    }

    pub fn report(self) -> AnyView {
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
        .into_any()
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
        {(!touches.is_empty()).then(|| view! { <h3>"What this affects"</h3> })}
        {touches.into_iter().map(|text| view! { <p>{text}</p> }).collect_view()}
        {fences}
    }
}
