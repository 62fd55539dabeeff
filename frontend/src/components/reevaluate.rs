//! The "Evaluate again" dialog: a preview of what a Nomad evaluation would do, the confirmation, and the result.

use leptos::prelude::*;
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::{
    JobReevaluation, ReevaluationPreview, ReevaluationResult, Scope, Status, SubmittedEvaluation,
};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::url::{PageRoute, PageUrl};

use super::{Dialog, error_message, progress_message, status_icon};
use crate::api::{self, LatestRequest};
use crate::live::Live;
use crate::router::{Router, api_url_for};
use crate::session::SignIn;

#[derive(Clone, Copy)]
pub struct ReevaluateDialog {
    open: RwSignal<bool>,
    stage: RwSignal<Stage>,
    error: RwSignal<Option<String>>,
    requests: LatestRequest,
    /// Builds the dialog. A button sets it, so that the dialog's code is downloaded together with the button's.
    build: RwSignal<Option<BuildDialog>>,
}

type BuildDialog = fn(ReevaluateDialog) -> AnyView;

#[derive(Clone)]
enum Stage {
    Previewing,
    Previewed(ReevaluationPreview),
    Sending(ReevaluationPreview),
    Done(Vec<SubmittedEvaluation>),
    /// No request has been made yet, or the last one failed.
    Idle,
}

impl ReevaluateDialog {
    pub fn new() -> Self {
        Self {
            open: RwSignal::new(false),
            stage: RwSignal::new(Stage::Idle),
            error: RwSignal::new(None),
            requests: LatestRequest::new(),
            build: RwSignal::new(None),
        }
    }

    pub fn current() -> Self {
        expect_context()
    }

    /// The button that opens the dialog, for one job or for every job whose gaps an evaluation could close.
    /// Any user may see the preview.
    pub fn button(self, job: Option<JobKey>, class: &'static str) -> impl IntoView {
        let router = Router::current();
        let label = if job.is_some() { "Evaluate again…" } else { "Evaluate all again…" };
        let scope = job.as_ref().map(Scope::job).unwrap_or_default();
        let preview = move |_| {
            self.build.maybe_update(|build| build.replace(|this| this.dialog().into_any()).is_none());
            // The preview route has the same scope parameters as the rebalance page.
            let page = PageUrl { region: router.url().region, ..PageRoute::Rebalance(scope.clone().into()).into() };
            let url = api_url_for("evaluation", &page);
            self.send_request(Stage::Previewing, async move { api::get(&url).await.map(Stage::Previewed) });
        };
        // An embedded page has no dialog to open.
        (!untrack(|| router.url()).embed).then(|| {
            view! {
                <button class=class disabled=move || self.is_sending() on:click=preview>
                    {label}
                </button>
            }
        })
    }

    pub fn view(self) -> impl IntoView {
        move || self.build.get().map(|build| untrack(|| build(self)))
    }

    fn is_sending(self) -> bool {
        matches!(*self.stage.read(), Stage::Sending(_))
    }

    /// Opens the dialog at the stage `pending`, and moves it to the stage that `request` returns.
    fn send_request(self, pending: Stage, request: impl Future<Output = Result<Stage, String>> + 'static) {
        self.stage.set(pending);
        self.error.set(None);
        self.open.set(true);
        self.requests.send(request, move |result| {
            // Reopen the dialog if the write failed, in case the user closed it while the request was in flight.
            if result.is_err() && untrack(|| self.is_sending()) {
                self.open.set(true);
            }
            self.error.set(result.as_ref().err().cloned());
            self.stage.set(result.unwrap_or(Stage::Idle));
        });
    }

    fn dialog(self) -> impl IntoView {
        let body = move || match self.stage.get() {
            Stage::Previewing => {
                view! { <p class="caution">{status_icon(Status::Busy)} "Checking what an evaluation would do…"</p> }
                    .into_any()
            }
            Stage::Previewed(preview) | Stage::Sending(preview) => view! {
                <p>"Nomad will make each job match its specification, on every node."</p>
                <ul class="stops effects">{preview.jobs.into_iter().map(effects).collect_view()}</ul>
            }
            .into_any(),
            Stage::Done(evaluations) => {
                view! { <ul class="effects">{evaluations.into_iter().map(evaluation_result).collect_view()}</ul> }
                    .into_any()
            }
            Stage::Idle => ().into_any(),
        };
        let preview = Memo::new(move |_| match self.stage.get() {
            Stage::Previewed(preview) | Stage::Sending(preview) => Some(preview),
            _ => None,
        });
        let live = Live::current();
        let disabled_reason = Signal::derive(move || preview.get().and(live.disabled_reason()).map(str::to_owned));
        let footer = move || {
            view! {
                {error_message(disabled_reason)}
                {error_message(self.error.into())}
                <div class="actions">
                    {move || self.is_sending().then(|| progress_message("Waiting for Nomad…"))}
                    <button
                        class="button"
                        autofocus
                        disabled=move || self.is_sending()
                        on:click=move |_| self.open.set(false)
                    >
                        {move || if preview.read().is_some() { "Cancel" } else { "Close" }}
                    </button>
                    {move || preview.get().map(|preview| self.confirmation(preview))}
                </div>
            }
        };
        view! {
            <Dialog open=self.open title="Evaluate again" footer=footer>
                {body}
            </Dialog>
        }
    }

    fn confirmation(self, preview: ReevaluationPreview) -> impl IntoView {
        let live = Live::current();
        let router = Router::current();
        let sign_in = SignIn::current();
        let is_disruptive = preview.jobs.iter().flat_map(|job| &job.effects).any(|effect| effect.kind.is_disruptive());
        let label = format!("Evaluate {}", text::count(preview.jobs.len(), "job"));
        let send = move |_| {
            if self.is_sending() {
                return;
            }
            let url = router.api_url("evaluation");
            let preview = preview.clone();
            self.send_request(Stage::Sending(preview.clone()), async move {
                let ReevaluationResult { evaluations } = api::post_json(&url, &preview).await?;
                Ok(Stage::Done(evaluations))
            });
        };
        match live.role() {
            Some(Role::Operator | Role::Guest) => view! {
                <button
                    class=if is_disruptive { "button danger" } else { "button primary" }
                    disabled=move || self.is_sending() || live.disabled_reason().is_some()
                    on:click=send
                >
                    {label}
                </button>
            }
            .into_any(),
            Some(Role::Viewer) => view! {
                <button class="button primary" on:click=move |_| sign_in.open_dialog()>
                    "Sign in to evaluate"
                </button>
            }
            .into_any(),
            _ => view! { <p class="muted">"This server is read-only."</p> }.into_any(),
        }
    }
}

/// What an evaluation would do to one job. Lists of nodes are never truncated for an effect that stops something.
fn effects(JobReevaluation { key, mut effects, .. }: JobReevaluation) -> impl IntoView {
    effects.sort_by_key(|effect| effect.kind);
    let lines = effects.chunk_by(|a, b| a.kind == b.kind).map(|same| {
        let kind = same[0].kind;
        let (status, max_nodes) = if kind.is_disruptive() { (Status::Warning, usize::MAX) } else { (Status::Good, 8) };
        (status, format!("It {} {}.", kind.phrase(), text::list(same.iter().map(|effect| &effect.node), max_nodes)))
    });
    let no_effect = effects.is_empty().then(|| (Status::Neutral, "It changes nothing.".to_owned()));
    let lines =
        lines.chain(no_effect).map(|(status, text)| view! { <p class="caution">{status_icon(status)} {text}</p> });
    view! {
        <li>
            <b>{key.to_string()}</b>
            {lines.collect_view()}
        </li>
    }
}

fn evaluation_result(SubmittedEvaluation { key, id, status }: SubmittedEvaluation) -> impl IntoView {
    let short_id: String = id.chars().take(8).collect();
    let (icon, outcome) = match status.as_str() {
        "complete" => (Status::Good, "is complete".to_owned()),
        "pending" => (Status::Busy, "is pending".to_owned()),
        other => (Status::Warning, format!("ended as “{other}”")),
    };
    view! {
        <li class="caution">
            {status_icon(icon)}
            <p>"The evaluation " <code>{short_id}</code> {format!(" of {key} {outcome}.")}</p>
        </li>
    }
}
