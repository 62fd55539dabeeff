//! The dialog that confirms a plan and starts a run. It copies the plan when it opens, so the user
//! confirms the plan that they read, even if the live preview changes in the meantime.

use std::collections::BTreeSet;

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::api::{Role, RunStarted};
use plimsoll_shared::domain::{Consent, Method, Move, Plan, Status};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::consent::ConsentRequest;
use super::moves::shared_pin_note;
use super::pace::RunOptions;
use super::tags::{all_risk_tags, method_tag};
use crate::api::{self, LatestRequest};
use crate::components::{Dialog, PreflightState, WizardStep, error_message, progress_message, status_message};
use crate::live::Live;
use crate::router::Router;
use crate::session::SignIn;

#[derive(Clone, Copy)]
pub struct Confirmation {
    open: RwSignal<bool>,
    reviewed_plan: RwSignal<Option<Plan>>,
    consent_requests: Memo<Vec<ConsentRequest>>,
    /// The subjects of the consent requests that the user has accepted in this dialog.
    accepted: RwSignal<BTreeSet<Option<AllocId>>>,
    preflight: PreflightState,
    options: RunOptions,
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
    /// The risks in `plan_wide` are confirmed once for the whole plan. Any other is confirmed for each allocation.
    pub fn new(plan_wide: impl Fn() -> BTreeSet<Consent> + Send + Sync + 'static) -> Self {
        let router = Router::current();
        let open = RwSignal::new(false);
        // After Back, the page previews another plan, with other consent.
        let route = Memo::new(move |_| router.url().route);
        Effect::watch(move || route.track(), move |(), _, _| open.set(false), false);
        let reviewed_plan = RwSignal::new(None::<Plan>);
        let consent_requests = Memo::new(move |_| {
            reviewed_plan.read().as_ref().map(|plan| ConsentRequest::all(&plan.moves, &plan_wide())).unwrap_or_default()
        });
        Self {
            open,
            reviewed_plan,
            consent_requests,
            accepted: RwSignal::default(),
            preflight: PreflightState::new(),
            options: RunOptions::default(),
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
            self.options.replaces.set(live.paused_run());
            self.accepted.write().clear();
            self.error.set(None);
            self.open.set(true);
        };
        let role = Memo::new(move |_| live.role());
        let methods = Memo::new(move |_| Methods::of(plan.read().as_ref()));
        let content = move || match role.get() {
            Some(Role::Operator | Role::Guest) => view! {
                <p>{move || methods.get().describe_order()} " A pre-flight check comes first."</p>
                <button
                    class="button primary"
                    disabled=move || self.sending.get() || live.is_pending.get() || disabled_reason(live).is_some()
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
        view! { <section class="remedy apply-bar" aria-label="Apply">{content}</section> }
    }

    pub fn dialog(self, plan: Memo<Option<Plan>>) -> impl IntoView {
        let live = Live::current();
        let sending = self.sending;
        let disabled_reason = Memo::new(move |_| disabled_reason(live).filter(|_| !sending.get()).map(str::to_owned));
        let plan_to_check = Memo::new(move |_| {
            self.reviewed_plan.get().filter(|_| self.open.get() && disabled_reason.read().is_none())
        });
        let changes = self.changes(plan);
        let router = Router::current();
        self.preflight.run_on_change(move || {
            changes.track();
            Some((self.options.url(router, "preflight"), plan_to_check.get()?))
        });
        let changed = "The preview has changed since you opened this dialog. The plan below is the one you reviewed.";
        let has_changed = Memo::new(move |_| changes.read().has_changed);
        let methods = Memo::new(move |_| Methods::of(self.reviewed_plan.read().as_ref()));
        let paces = move || {
            let moves = self.moves();
            let has_shared_pin = !moves.iter().filter_map(|planned| planned.pin).all_unique();
            (moves.len() > 1).then(|| self.options.paces(has_shared_pin, sending))
        };
        view! {
            <Dialog open=self.open title="Confirm the plan" footer=move || self.footer(disabled_reason)>
                <p>{move || methods.get().describe_undoing()}</p>
                {self.stops(methods)}
                {move || shared_pin_note(&self.moves())}
                {move || has_changed.get().then(|| status_message(Status::Warning, changed.to_owned()))}
                {paces}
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

    fn stops(self, methods: Memo<Methods>) -> impl IntoView {
        let list = move || {
            let stops = self.preflight.stops().map(BTreeSet::from_iter);
            let stop = |planned: Move| {
                let is_stale = stops.as_ref().is_some_and(|stops| !stops.contains(&planned.alloc));
                let destination = planned.exact.then(|| (" to ", view! { <span>{planned.to.clone()}</span> }));
                view! {
                    <li class:muted=is_stale>
                        <b>{planned.label()}</b>
                        {if planned.exact { " from " } else { " on " }}
                        <span>{planned.from.clone()}</span>
                        {destination}
                        {(methods.get() == Methods::Both).then(|| method_tag(planned.method))}
                        {all_risk_tags(&planned)}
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
        let required = move || self.consent_requests.read().len();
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
            let url = self.options.url(router, "runs");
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
            let open_count = open_count.get();
            self.consent_requests.get().into_iter().map(|request| (open_count, request)).collect::<Vec<_>>()
        };
        view! {
            <Show when=move || { required() > 1 }>
                <p class="consents-given">{move || format!("Consent: {} of {} given", given(), required())}</p>
            </Show>
            <div class="consents">
                <For
                    each=fields
                    key=|(open_count, request)| (*open_count, request.subject.clone())
                    children=move |(_, request)| request.field(self.accepted, sending)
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
}

/// Why a plan cannot be applied now. A paused run does not prevent it, because the new run replaces the paused one.
fn disabled_reason(live: Live) -> Option<&'static str> {
    live.disabled_reason().filter(|_| live.is_stale() || live.paused_run().is_none())
}

/// Which methods a plan's moves use. Sentences about the plan must be true for each of them.
#[derive(Clone, Copy, PartialEq)]
enum Methods {
    Only(Method),
    Both,
}

impl Methods {
    fn of(plan: Option<&Plan>) -> Self {
        match Method::ALL.map(|method| plan.is_some_and(|plan| plan.uses(method))) {
            [true, true] => Self::Both,
            [false, true] => Self::Only(Method::StartFirst),
            [_, false] => Self::Only(Method::StopFirst),
        }
    }

    fn describe_order(self) -> &'static str {
        match self {
            Self::Only(Method::StopFirst) => "Each allocation is stopped before its replacement starts.",
            Self::Only(Method::StartFirst) => "Each allocation is stopped only after its replacement is healthy.",
            Self::Both => "Each stop-first move stops its allocation before the replacement starts.",
        }
    }

    fn describe_undoing(self) -> &'static str {
        match self {
            Self::Only(Method::StopFirst) => "Only these allocations will be stopped. A stop cannot be undone.",
            Self::Only(Method::StartFirst) => {
                "Only these allocations will be moved. Stopping the run undoes a move, until its old allocation stops."
            }
            Self::Both => {
                "Only these allocations will be moved. A stop-first move cannot be undone. Stopping the run undoes a \
                 start-first move, until its old allocation stops."
            }
        }
    }
}
