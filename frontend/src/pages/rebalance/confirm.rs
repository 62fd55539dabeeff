//! The dialog that confirms a plan and starts a run. It copies the plan when it opens, so the user
//! confirms the plan that they read, even if the live preview changes in the meantime.

use std::collections::BTreeSet;

use leptos::prelude::*;
use plimsoll_shared::api::{Role, RunStarted};
use plimsoll_shared::domain::{Consent, Move, Plan, Status};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::moves::risk_tags;
use super::preflight::PreflightState;
use crate::api::{self, LatestRequest};
use crate::components::{Dialog, WizardStep, error_message, progress_message, status_message};
use crate::live::Live;
use crate::router::Router;
use crate::session::SignIn;

#[derive(Clone, Copy)]
pub struct Confirmation {
    open: RwSignal<bool>,
    reviewed_plan: RwSignal<Option<Plan>>,
    /// The allocations for which the user has given consent in this dialog.
    accepted: RwSignal<BTreeSet<AllocId>>,
    preflight: PreflightState,
    sending: RwSignal<bool>,
    error: RwSignal<Option<String>>,
}

/// How the live plan differs from the plan in the dialog. Each change triggers a new pre-flight.
#[derive(Clone, Default, PartialEq)]
struct Changes {
    has_changed: bool,
    /// The moves that have ever disappeared from the live plan. The set only grows, so that a busy cluster
    /// cannot restart the pre-flight forever.
    dropped: BTreeSet<AllocId>,
}

impl Confirmation {
    pub fn new() -> Self {
        Self {
            open: RwSignal::new(false),
            reviewed_plan: RwSignal::new(None),
            accepted: RwSignal::default(),
            preflight: PreflightState::new(),
            sending: RwSignal::new(false),
            error: RwSignal::new(None),
        }
    }

    /// The wizard step that the dialog is at, or `None` if it is closed.
    pub fn wizard_step(self) -> Option<WizardStep> {
        self.open.get().then(|| if self.preflight.has_passed() { WizardStep::Confirm } else { WizardStep::Preflight })
    }

    /// The button that opens the dialog, or the reason why this user cannot apply the plan.
    pub fn apply_bar(self, plan: Memo<Option<Plan>>) -> impl IntoView {
        let live = Live::current();
        let sign_in = SignIn::current();
        let open_dialog = move |_| {
            self.reviewed_plan.set(plan.get());
            self.preflight.replaces.set(live.paused_run());
            self.accepted.write().clear();
            self.error.set(None);
            self.open.set(true);
        };
        let role = Memo::new(move |_| live.role());
        let content = move || match role.get() {
            Some(Role::Operator | Role::Guest) => view! {
                <p>"Each allocation is stopped before its replacement starts. A pre-flight check comes first."</p>
                <button
                    class="button primary"
                    disabled=move || self.sending.get() || disabled_reason(live).is_some()
                    on:click=open_dialog
                >
                    "Apply plan…"
                </button>
            }
            .into_any(),
            Some(Role::Viewer) => view! {
                <p>"Only an operator can apply this plan."</p>
                <button class="button" on:click=move |_| sign_in.open_dialog()>
                    "Sign in to apply"
                </button>
            }
            .into_any(),
            _ => view! { <p>"This server is read-only, so it cannot apply plans."</p> }.into_any(),
        };
        view! { <div class="remedy">{content}</div> }
    }

    pub fn dialog(self, plan: Memo<Option<Plan>>) -> impl IntoView {
        let live = Live::current();
        let sending = self.sending;
        let disabled_reason = Memo::new(move |_| disabled_reason(live).filter(|_| !sending.get()).map(str::to_owned));
        let plan_to_check = Memo::new(move |_| {
            self.reviewed_plan.get().filter(|_| self.open.get() && disabled_reason.read().is_none())
        });
        let changes = self.changes(plan);
        self.preflight.run_on_change(plan_to_check, changes);
        let changed = "The preview has changed since you opened this dialog. The plan below is the one you reviewed.";
        let has_changed = Memo::new(move |_| changes.read().has_changed);
        view! {
            <Dialog open=self.open title="Confirm the plan" footer=move || self.footer(disabled_reason)>
                <p>"Only these allocations will be stopped. A stop cannot be undone."</p>
                {self.stops()}
                {move || has_changed.get().then(|| status_message(Status::Warning, changed.to_owned()))}
                <Show when=move || { self.moves().len() > 1 }>{self.preflight.paces(sending)}</Show>
                <Show when=move || disabled_reason.read().is_none()>{self.preflight.report()}</Show>
            </Dialog>
        }
    }

    fn moves(self) -> Vec<Move> {
        self.reviewed_plan.read().iter().flat_map(|plan| plan.moves.clone()).collect()
    }

    /// Compares the two plans. The live plan changes often, and only a pre-flight can say whether a change matters.
    fn changes(self, live_plan: Memo<Option<Plan>>) -> Memo<Changes> {
        let stops = |plan: &Option<Plan>| {
            plan.iter().flat_map(|plan| &plan.moves).map(|planned| planned.alloc.clone()).collect::<BTreeSet<_>>()
        };
        Memo::new(move |last: Option<&Changes>| {
            let reviewed = stops(&self.reviewed_plan.read());
            let live = stops(&live_plan.read());
            let last = last.cloned().unwrap_or_default();
            match (self.open.get(), self.sending.get()) {
                (false, _) => Changes::default(),
                // The run itself changes the live plan.
                (true, true) => last,
                (true, false) => {
                    Changes { has_changed: reviewed != live, dropped: &last.dropped | &(&reviewed - &live) }
                }
            }
        })
    }

    fn stops(self) -> impl IntoView {
        let list = move || {
            let stops = self.preflight.stops().map(BTreeSet::from_iter);
            let stop = |planned: Move| {
                let is_stale = stops.as_ref().is_some_and(|stops| !stops.contains(&planned.alloc));
                view! {
                    <li class:muted=is_stale>
                        <b>{planned.label()}</b>
                        " on "
                        <span>{planned.from}</span>
                        {risk_tags(&planned.consent)}
                        {is_stale.then(|| (" ", view! { <span class="tag">"out of date, will be skipped"</span> }))}
                    </li>
                }
            };
            self.moves().into_iter().map(stop).collect_view()
        };
        view! { <ul class="stops">{list}</ul> }
    }

    fn footer(self, disabled_reason: Memo<Option<String>>) -> impl IntoView {
        let router = Router::current();
        let requests = LatestRequest::new();
        let sending = self.sending;
        let required = move || self.moves().iter().filter(|planned| !planned.consent.is_empty()).count();
        let given = move || self.accepted.read().len();
        let is_consent_missing = move || given() < required();
        let is_disabled = move || {
            sending.get() || disabled_reason.read().is_some() || !self.preflight.has_passed() || is_consent_missing()
        };
        let start = move |_| {
            if is_disabled() {
                return;
            }
            let plan = self.reviewed_plan.get();
            let url = self.preflight.url(router, "runs");
            sending.set(true);
            self.error.set(None);
            requests.send(async move { api::post_json(&url, &plan).await }, move |response| match response {
                Ok(RunStarted { id }) => router.go_to(PageRoute::Run(id)),
                Err(why) => {
                    self.error.set(Some(why));
                    sending.set(false);
                    // The user may have closed the dialog with Escape while the request was in flight.
                    self.open.set(true);
                }
            });
        };
        let count = move || self.preflight.stops().map_or_else(|| self.moves().len(), |stops| stops.len());
        // The consent fields are recreated each time the dialog opens, so that they never show earlier input.
        let open_count = Memo::new(move |last: Option<&usize>| {
            self.reviewed_plan.track();
            last.map_or(0, |last| last + 1)
        });
        let fields = move || {
            let moves = self.moves().into_iter().filter(|planned| !planned.consent.is_empty());
            moves.map(|planned| (open_count.get(), planned)).collect::<Vec<_>>()
        };
        view! {
            <Show when=move || { required() > 1 }>
                <p class="consents-given">{move || format!("Consent: {} of {} given", given(), required())}</p>
            </Show>
            <div class="consents">
                <For
                    each=fields
                    key=|(open_count, planned)| (*open_count, planned.alloc.clone())
                    children=move |(_, planned)| self.consent(planned)
                />
            </div>
            {error_message(disabled_reason.into())}
            {error_message(self.error.into())}
            <div class="actions">
                {move || sending.get().then(|| progress_message("Starting the run…"))}
                <button class="button" autofocus disabled=sending on:click=move |_| self.open.set(false)>
                    "Cancel"
                </button>
                <button class="button danger" disabled=is_disabled on:click=start>
                    {move || format!("Move {}", text::count(count(), "allocation"))}
                </button>
            </div>
        }
    }

    /// The consent field for one move. A URL can contain consent, so the dialog asks again.
    /// To accept downtime, the user must type the job's name.
    fn consent(self, planned: Move) -> Option<impl IntoView> {
        let warning = planned.consent_warning(&planned.label());
        let job = planned.key.job.to_string();
        let set_consent = move |accepts: bool| {
            let mut accepted = self.accepted.write();
            _ = if accepts { accepted.insert(planned.alloc.clone()) } else { accepted.remove(&planned.alloc) };
        };
        Some(match planned.consent.first()? {
            Consent::Downtime => view! {
                <label class="field">
                    <span>{warning} " To accept that, type " <b>{job.clone()}</b> "."</span>
                    <input
                        autocomplete="off"
                        autocapitalize="off"
                        spellcheck="false"
                        disabled=self.sending
                        on:input=move |event| set_consent(event_target_value(&event).trim() == job)
                    />
                </label>
            }
            .into_any(),
            _ => view! {
                <label class="check">
                    <input
                        type="checkbox"
                        disabled=self.sending
                        on:change=move |event| set_consent(event_target_checked(&event))
                    />
                    <span>{warning} " Move it anyway."</span>
                </label>
            }
            .into_any(),
        })
    }
}

/// Why a plan cannot be applied now. A paused run does not prevent it, because the new run replaces the paused one.
fn disabled_reason(live: Live) -> Option<&'static str> {
    live.disabled_reason().filter(|_| live.is_stale() || live.paused_run().is_none())
}
