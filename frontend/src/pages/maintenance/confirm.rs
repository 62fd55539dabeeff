//! The dialog that confirms a maintenance and starts it. It copies the preview when it opens, so the user confirms the
//! nodes and the risks that they have read. A URL can contain consent, so the dialog asks again.

use leptos::prelude::*;
use plimsoll_shared::api::{ConsentNeed, ConsentSubject, MaintenancePreview, Role, RunStarted};
use plimsoll_shared::domain::{MaintenanceKind, MaintenanceOptions, MaintenanceRequest};
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use crate::api::{self, LatestRequest};
use crate::components::{Dialog, PreflightState, consent_field, error_message, progress_message};
use crate::live::Live;
use crate::router::Router;
use crate::session::SignIn;

#[derive(Clone, Copy)]
pub struct Confirmation {
    preview: Memo<Option<MaintenancePreview>>,
    open: RwSignal<bool>,
    reviewed: RwSignal<Option<MaintenancePreview>>,
    /// The consents that the user has not confirmed in this dialog yet.
    unconfirmed: RwSignal<Vec<ConsentSubject>>,
    reason: RwSignal<String>,
    preflight: PreflightState,
    sending: RwSignal<bool>,
    error: RwSignal<Option<String>>,
}

impl Confirmation {
    pub fn new(preview: Memo<Option<MaintenancePreview>>) -> Self {
        let router = Router::current();
        let open = RwSignal::new(false);
        // After Back, the page previews other nodes, with other consent.
        let route = Memo::new(move |_| router.url().route);
        Effect::watch(move || route.track(), move |(), _, _| open.set(false), false);
        Self {
            preview,
            open,
            reviewed: RwSignal::new(None),
            unconfirmed: RwSignal::default(),
            reason: RwSignal::default(),
            preflight: PreflightState::new(),
            sending: RwSignal::new(false),
            error: RwSignal::new(None),
        }
    }

    pub fn start_bar(self) -> impl IntoView {
        let (live, sign_in) = (Live::current(), SignIn::current());
        let state = Memo::new(move |_| {
            self.preview.read().as_ref().map(|preview| (preview.request.options.kind, preview.ready))
        });
        let open_dialog = move |_| {
            let Some(preview) = self.preview.get().filter(|_| live.role().is_some_and(Role::may_write)) else {
                return sign_in.open_dialog();
            };
            self.unconfirmed.set(given(&preview).map(|need| need.subject.clone()).collect());
            self.reason.set(preview.request.options.reason.clone());
            self.reviewed.set(Some(preview));
            self.error.set(None);
            self.open.set(true);
        };
        move || {
            let (kind, is_ready) = state.get()?;
            let note = match kind {
                _ if !live.may_act() => "This server is read-only, so it cannot drain nodes.",
                _ if !is_ready => "To start, first settle what is marked above.",
                MaintenanceKind::Drain => "The nodes stay ineligible until you return them to service.",
                MaintenanceKind::Rolling => "Each drained node waits until you say that it is done.",
            };
            Some(view! {
                <section class="remedy apply-bar" aria-label="Start">
                    <p>{note}</p>
                    <button
                        class="button primary"
                        hidden=move || !live.may_act()
                        disabled=move || !is_ready || live.is_pending.get() || live.is_stale()
                        on:click=open_dialog
                    >
                        {format!("Start the {}…", kind.noun())}
                    </button>
                </section>
            })
        }
    }

    /// The reviewed request, without any consent that the dialog does not ask for.
    fn request(self) -> Option<MaintenanceRequest> {
        let preview = self.reviewed.get()?;
        let mut request = preview.request.clone();
        let MaintenanceOptions { accept, allow, .. } = &mut request.options;
        (*accept, *allow) = Default::default();
        for need in given(&preview) {
            match &need.subject {
                ConsentSubject::Accept(risk) => _ = accept.insert(*risk),
                ConsentSubject::Allow(job) => allow.push(job.clone()),
            }
        }
        Some(request)
    }

    pub fn dialog(self) -> impl IntoView {
        let router = Router::current();
        self.preflight.run_on_change(move || {
            Some((router.api_url("maintenance-preflight"), self.request().filter(|_| self.open.get())?))
        });
        view! {
            <Dialog open=self.open title="Confirm and start" footer=move || self.footer()>
                {move || self.reviewed.read().as_ref().map(summary)}
                <label class="field">
                    "Reason, for the pages and for Nomad's drain meta"
                    <input autocomplete="off" maxlength=MaintenanceOptions::MAX_REASON_LENGTH bind:value=self.reason />
                </label>
                {self.preflight.report()}
            </Dialog>
        }
    }

    fn footer(self) -> impl IntoView {
        let (live, router, requests, sending) =
            (Live::current(), Router::current(), LatestRequest::new(), self.sending);
        let is_disabled = move || {
            sending.get() || live.is_stale() || !self.preflight.has_passed() || !self.unconfirmed.read().is_empty()
        };
        let start = move |_| {
            let Some(mut request) = self.request().filter(|_| !is_disabled()) else { return };
            self.reason.read().trim().clone_into(&mut request.options.reason);
            let url = router.api_url("maintenance");
            sending.set(true);
            requests.send(async move { api::post_json(&url, &request).await }, move |response| match response {
                Ok(RunStarted { id }) => router.go_to(PageRoute::Maintenance(id)),
                Err(why) => {
                    self.error.set(Some(why));
                    sending.set(false);
                    self.open.set(true);
                }
            });
        };
        let field = move |need: ConsentNeed| {
            let word = need.grave.then(|| need.subject.parameter().1.to_owned());
            consent_field(need.warning, word, " Accept that.", sending, move |accepts| {
                let mut unconfirmed = self.unconfirmed.write();
                unconfirmed.retain(|subject| *subject != need.subject);
                unconfirmed.extend((!accepts).then(|| need.subject.clone()));
            })
        };
        // The fields are recreated each time the dialog opens, so that they never show earlier input.
        let fields = move || {
            let needs: Vec<_> = self.reviewed.read().iter().flat_map(given).cloned().collect();
            self.open.get().then(|| needs.into_iter().map(field).collect_view())
        };
        let label = move || {
            let MaintenanceRequest { nodes, options, .. } = self.request()?;
            let turns = if options.kind == MaintenanceKind::Rolling && nodes.len() > 1 { " in turn" } else { "" };
            Some(format!("Drain {}{turns}", text::count(nodes.len(), "node")))
        };
        view! {
            <div class="consents">{fields}</div>
            {error_message(self.error.into())}
            <div class="actions">
                {move || sending.get().then(|| progress_message("Starting…"))}
                <button class="button" autofocus disabled=sending on:click=move |_| self.open.set(false)>"Cancel"</button>
                <button class="button danger" disabled=is_disabled on:click=start>{label}</button>
            </div>
        }
    }
}

fn given(preview: &MaintenancePreview) -> impl Iterator<Item = &ConsentNeed> {
    preview.consents.iter().filter(|need| need.given)
}

fn summary(MaintenancePreview { request, effects, .. }: &MaintenancePreview) -> impl IntoView + use<> {
    let how = match request.options.kind {
        MaintenanceKind::Drain => "These nodes are emptied together, and stay ineligible. A stop cannot be undone.",
        MaintenanceKind::Rolling => {
            "These nodes are emptied in turn. Each one's moves are planned when its turn comes, within this consent."
        }
    };
    let effects = effects.iter().map(|(effect, allocs)| format!("{}: {allocs}. ", text::capitalised(effect.label())));
    view! {
        <p>{how}</p>
        <p class="stops">{text::list(request.nodes.iter().map(|node| &node.name), usize::MAX)}</p>
        <p>{effects.collect::<String>()}</p>
    }
}
