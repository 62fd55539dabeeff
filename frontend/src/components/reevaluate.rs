//! The "Evaluate again" dialog: a preview of what a Nomad evaluation would do, the confirmation, and the result.

use leptos::prelude::*;
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::{
    JobReevaluation, ReevaluationPreview, ReevaluationResult, Scope, Status, SubmittedEvaluation,
};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::url::{PageRoute, PageUrl};

use super::{Dialog, complaint, mark, progress};
use crate::api::{self, Latest};
use crate::live::Live;
use crate::router::{Router, api_address};
use crate::shell::SignIn;

#[derive(Clone, Copy)]
pub struct Evaluator {
    open: RwSignal<bool>,
    stage: RwSignal<Stage>,
    error: RwSignal<Option<String>>,
    requests: Latest,
}

#[derive(Clone)]
enum Stage {
    Previewing,
    Previewed(ReevaluationPreview),
    Sending(ReevaluationPreview),
    Done(Vec<SubmittedEvaluation>),
    Refused,
}

impl Evaluator {
    pub fn new() -> Self {
        let (open, error) = Default::default();
        Self { open, stage: RwSignal::new(Stage::Refused), error, requests: Latest::new() }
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
            // The preview route has the same scope parameters as the rebalance page.
            let link =
                PageUrl { route: PageRoute::Rebalance(scope.clone().into()), ..router.link().subscription_key() };
            let address = api_address("evaluation", &link);
            self.step(Stage::Previewing, async move { api::get(&address).await.map(Stage::Previewed) });
        };
        // An embedded page has no dialog to open.
        (!untrack(|| router.link()).embed).then(|| {
            view! {
                <button class=class disabled=move || self.is_sending() on:click=preview>
                    {label}
                </button>
            }
        })
    }

    fn is_sending(self) -> bool {
        matches!(*self.stage.read(), Stage::Sending(_))
    }

    fn step(self, meanwhile: Stage, work: impl Future<Output = Result<Stage, String>> + 'static) {
        self.stage.set(meanwhile);
        self.error.set(None);
        self.open.set(true);
        self.requests.ask(work, move |result| {
            // Reopen the dialog if the write failed, in case the user closed it while the request was in flight.
            if result.is_err() && untrack(|| self.is_sending()) {
                self.open.set(true);
            }
            self.error.set(result.as_ref().err().cloned());
            self.stage.set(result.unwrap_or(Stage::Refused));
        });
    }

    pub fn dialog(self) -> impl IntoView {
        let body = move || match self.stage.get() {
            Stage::Previewing => {
                view! { <p class="caution">{mark(Status::Busy)} "Checking what an evaluation would do…"</p> }.into_any()
            }
            Stage::Previewed(preview) | Stage::Sending(preview) => view! {
                <p>"Nomad will make each job match its specification, on every node."</p>
                <ul class="stops effects">{preview.jobs.into_iter().map(effects).collect_view()}</ul>
            }
            .into_any(),
            Stage::Done(receipts) => {
                view! { <ul class="effects">{receipts.into_iter().map(receipt).collect_view()}</ul> }.into_any()
            }
            Stage::Refused => ().into_any(),
        };
        let preview = Memo::new(move |_| match self.stage.get() {
            Stage::Previewed(preview) | Stage::Sending(preview) => Some(preview),
            _ => None,
        });
        let live = Live::current();
        let hindrance = Signal::derive(move || preview.get().and(live.hindrance()).map(str::to_owned));
        let footer = move || {
            view! {
                {complaint(hindrance)}
                {complaint(self.error.into())}
                <div class="actions">
                    {move || self.is_sending().then(|| progress("Waiting for Nomad…"))}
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
        let harms = preview.jobs.iter().flat_map(|job| &job.effects).any(|effect| effect.kind.is_disruptive());
        let label = format!("Evaluate {}", text::count(preview.jobs.len(), "job"));
        let send = move |_| {
            if self.is_sending() {
                return;
            }
            let address = router.api("evaluation");
            let preview = preview.clone();
            self.step(Stage::Sending(preview.clone()), async move {
                let ReevaluationResult { evaluations } = api::exchange(&address, &preview).await?;
                Ok(Stage::Done(evaluations))
            });
        };
        match live.role() {
            Some(Role::Operator | Role::Guest) => view! {
                <button
                    class=if harms { "button danger" } else { "button primary" }
                    disabled=move || self.is_sending() || live.hindrance().is_some()
                    on:click=send
                >
                    {label}
                </button>
            }
            .into_any(),
            Some(Role::Viewer) => view! {
                <button class="button primary" on:click=move |_| sign_in.ask()>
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
        let (tone, most) = if kind.is_disruptive() { (Status::Warning, usize::MAX) } else { (Status::Good, 8) };
        (tone, format!("It {} {}.", kind.phrase(), text::list(same.iter().map(|effect| &effect.node), most)))
    });
    let nothing = effects.is_empty().then(|| (Status::Neutral, "It changes nothing.".to_owned()));
    let lines = lines.chain(nothing).map(|(tone, text)| view! { <p class="caution">{mark(tone)} {text}</p> });
    view! {
        <li>
            <b>{key.to_string()}</b>
            {lines.collect_view()}
        </li>
    }
}

fn receipt(SubmittedEvaluation { key, id, status }: SubmittedEvaluation) -> impl IntoView {
    let (tone, outcome) = match status.as_str() {
        "complete" => (Status::Good, "is complete".to_owned()),
        "pending" => (Status::Busy, "is pending".to_owned()),
        other => (Status::Warning, format!("ended as “{other}”")),
    };
    view! {
        <li class="caution">
            {mark(tone)}
            <p>"The evaluation " <code>{id.chars().take(8).collect::<String>()}</code> {format!(" of {key} {outcome}.")}</p>
        </li>
    }
}
