//! From a preview to a run. The plan is frozen when the dialog opens, so that what is confirmed is
//! what was read, whatever the live preview does meanwhile.

use std::collections::BTreeSet;

use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::link::Place;
use plimsoll_shared::names::AllocId;
use plimsoll_shared::view::{Consent, Move, Plan, Role, Started, Tone};
use plimsoll_shared::words;

use super::moves::harms;
use super::preflight::Clearance;
use crate::api;
use crate::live::Live;
use crate::parts::{Dialog, Waypoint, complaint, remark};
use crate::router::Router;
use crate::shell::SignIn;

#[derive(Clone, Copy)]
pub struct Confirmation {
    open: RwSignal<bool>,
    frozen: RwSignal<Option<Plan>>,
    /// The moves that need consent, and have been given it in this dialog.
    accepted: RwSignal<BTreeSet<AllocId>>,
    clearance: Clearance,
    error: RwSignal<Option<String>>,
}

impl Confirmation {
    pub fn new() -> Self {
        Self {
            open: RwSignal::new(false),
            frozen: RwSignal::new(None),
            accepted: RwSignal::default(),
            clearance: Clearance::new(),
            error: RwSignal::new(None),
        }
    }

    /// Unset while the dialog is closed.
    pub fn waypoint(self) -> Option<Waypoint> {
        self.open.get().then(|| if self.clearance.is_given() { Waypoint::Confirm } else { Waypoint::Preflight })
    }

    /// The button that opens the dialog, or why there is none.
    pub fn bar(self, plan: Memo<Option<Plan>>) -> impl IntoView {
        let (live, sign_in) = (Live::current(), SignIn::current());
        let ask = move |_| {
            self.frozen.set(plan.get());
            self.clearance.replaces.set(live.paused_run());
            self.accepted.write().clear();
            self.error.set(None);
            self.open.set(true);
        };
        let role = Memo::new(move |_| live.role());
        let content = move || match role.get() {
            Some(Role::Operator | Role::Guest) => view! {
                <p>"Each copy is stopped before its replacement starts. A pre-flight check comes first."</p>
                <button class="button primary" disabled=move || hindrance(live).is_some() on:click=ask>
                    "Carry it out…"
                </button>
            }
            .into_any(),
            Some(Role::Viewer) => view! {
                <p>"Only an operator can carry this out."</p>
                <button class="button" on:click=move |_| sign_in.ask()>
                    "Sign in to carry it out"
                </button>
            }
            .into_any(),
            _ => view! { <p>"This server is read-only, so nothing can be carried out from here."</p> }.into_any(),
        };
        view! { <div class="remedy">{content}</div> }
    }

    pub fn dialog(self, plan: Memo<Option<Plan>>) -> impl IntoView {
        let (live, router, sending) = (Live::current(), Router::current(), RwSignal::new(false));
        let start = move |_| {
            let (plan, address) = (self.frozen.get(), self.clearance.address(router, "runs"));
            sending.set(true);
            spawn_local(async move {
                match api::exchange(&address, &plan).await {
                    Ok(Started { id }) => router.visit(Place::Run(id)),
                    // The page may have been left meanwhile.
                    Err(why) => drop((self.error.try_set(Some(why)), sending.try_set(false))),
                }
            });
        };
        let moves = move || self.frozen.get().map(|plan| plan.moves).unwrap_or_default();
        let lacks_consent = move || {
            moves().iter().any(|planned| !planned.consent.is_empty() && !self.accepted.read().contains(&planned.alloc))
        };
        let stop = |planned: Move| {
            view! {
                <li>
                    <b>{planned.label()}</b>
                    " on "
                    <span>{planned.from}</span>
                    {harms(&planned.consent)}
                </li>
            }
        };
        let stops = |plan: &Option<Plan>| {
            plan.iter().flat_map(|plan| &plan.moves).map(|m| m.alloc.clone()).collect::<BTreeSet<_>>()
        };
        let hindrance = Memo::new(move |_| hindrance(live).filter(|_| !sending.get()).map(str::to_owned));
        // Churn changes the live plan all the time. Only the pre-flight can tell whether it harms this one.
        let overtaken = Memo::new(move |_| !sending.get() && stops(&self.frozen.read()) != stops(&plan.read()));
        let checked = Memo::new(move |_| self.frozen.get().filter(|_| self.open.get() && hindrance.read().is_none()));
        self.clearance.follow(checked, overtaken);
        let changed = "The preview has changed since. This is still the plan that you read.";
        let is_barred =
            move || sending.get() || hindrance.read().is_some() || !self.clearance.is_given() || lacks_consent();
        view! {
            <Dialog open=self.open title="Confirm the plan">
                <p>"This stops the following, and nothing else. A stop cannot be undone."</p>
                <ul class="stops">{move || moves().into_iter().map(stop).collect_view()}</ul>
                {move || overtaken.get().then(|| remark(Tone::Warning, changed.to_owned()))}
                <Show when=move || { moves().len() > 1 }>{self.clearance.paces()}</Show>
                <Show when=move || hindrance.read().is_none()>{self.clearance.report()}</Show>
                {move || moves().into_iter().filter_map(|planned| self.consent(planned)).collect_view()}
                {complaint(hindrance.into())}
                {complaint(self.error.into())}
                <div class="actions">
                    <button class="button" autofocus on:click=move |_| self.open.set(false)>
                        "Cancel"
                    </button>
                    <button class="button danger" disabled=is_barred on:click=start>
                        {move || format!("Move {}", words::count(moves().len(), "allocation"))}
                    </button>
                </div>
            </Dialog>
        }
    }

    /// A link can carry consent, so it is asked for again here. Downtime takes the job's name.
    fn consent(self, planned: Move) -> Option<impl IntoView> {
        let (caution, job) = (Consent::caution(&planned.consent, &planned.label()), planned.key.job.to_string());
        let decide = move |accepts: bool| {
            let mut accepted = self.accepted.write();
            _ = if accepts { accepted.insert(planned.alloc.clone()) } else { accepted.remove(&planned.alloc) };
        };
        Some(match planned.consent.first()? {
            Consent::Downtime => view! {
                <label class="field">
                    <span>{caution} " To accept that, type " <b>{job.clone()}</b> "."</span>
                    <input autocomplete="off" on:input=move |event| decide(event_target_value(&event).trim() == job) />
                </label>
            }
            .into_any(),
            _ => view! {
                <label class="check">
                    <input type="checkbox" on:change=move |event| decide(event_target_checked(&event)) />
                    <span>{caution} " Move it all the same."</span>
                </label>
            }
            .into_any(),
        })
    }
}

/// A paused run is none: a new plan takes its place.
fn hindrance(live: Live) -> Option<&'static str> {
    live.hindrance().filter(|_| live.is_stale() || live.paused_run().is_none())
}
