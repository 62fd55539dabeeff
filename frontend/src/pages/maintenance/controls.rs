//! The buttons that control a maintenance, and the dialog for the choices that cannot be taken back.

use leptos::prelude::*;
use plimsoll_shared::api::{MaintenanceChoice, MaintenanceNode, MaintenanceReport, Role};
use plimsoll_shared::domain::MaintenanceCommand;
use plimsoll_shared::text::url_encode;

use crate::api::{self, LatestRequest};
use crate::components::{Card, Dialog, error_message};
use crate::live::Live;
use crate::pages::memo_of;
use crate::router::Router;
use crate::session::SignIn;

#[derive(Clone, Copy)]
pub struct Controls {
    report: Memo<MaintenanceReport>,
    live: Live,
    router: Router,
    sign_in: SignIn,
    requests: LatestRequest,
    sending: RwSignal<bool>,
    error: RwSignal<Option<String>>,
}

impl Controls {
    pub fn new(report: Memo<MaintenanceReport>) -> Self {
        Self {
            report,
            live: Live::current(),
            router: Router::current(),
            sign_in: SignIn::current(),
            requests: LatestRequest::new(),
            sending: RwSignal::new(false),
            error: RwSignal::new(None),
        }
    }

    pub fn error(self) -> impl IntoView {
        error_message(self.error.into())
    }

    pub fn done_button(self, node: &MaintenanceNode) -> AnyView {
        let command = MaintenanceCommand::Done { node: node.id.to_string() };
        let label = format!("This node is done: {}", node.name);
        view! {
            <button
                class="button small primary"
                aria-label=label
                hidden=move || !self.live.may_act()
                disabled=move || self.sending.get() || self.live.is_stale()
                on:click=move |_| self.as_operator(|| self.send(command.clone()))
            >
                "This node is done"
            </button>
        }
        .into_any()
    }

    pub fn choices(self) -> impl IntoView {
        let choices = memo_of(self.report, |report| report.choices.clone());
        let (open, chosen) = (RwSignal::new(false), RwSignal::new(None::<MaintenanceChoice>));
        let button = move |choice: MaintenanceChoice| {
            let plain_resume = MaintenanceCommand::Resume { accept: Vec::new(), allow: Vec::new() };
            let asks_first = ![MaintenanceCommand::Pause, plain_resume].contains(&choice.command);
            // Pausing and stopping are safe even if the page is out of date. Going on is not.
            let is_always_safe = matches!(choice.command, MaintenanceCommand::Pause | MaintenanceCommand::Stop);
            let (label, effect) =
                (format!("{}{}", choice.label, if asks_first { "…" } else { "" }), choice.effect.clone());
            let choose = move |_| {
                self.as_operator(|| {
                    chosen.set(Some(choice.clone()));
                    if asks_first { open.set(true) } else { self.send(choice.command.clone()) }
                });
            };
            view! {
                <li>
                    <button
                        class="button small"
                        disabled=move || self.sending.get() || (!is_always_safe && self.live.is_stale())
                        on:click=choose
                    >
                        {label}
                    </button>
                    <p class="muted">{effect}</p>
                </li>
            }
        };
        let is_offered = move || chosen.read().as_ref().is_some_and(|choice| choices.read().contains(choice));
        let confirm = move |_| {
            open.set(false);
            chosen.get().into_iter().for_each(|choice| self.send(choice.command));
        };
        view! {
            <Show when=move || self.live.may_act() && !choices.read().is_empty()>
                <Card title="Controls">
                    <ul class="run-choices">{move || choices.get().into_iter().map(button).collect_view()}</ul>
                </Card>
            </Show>
            <Dialog open=open title="Confirm the choice">
                <p>{move || chosen.get().map(|choice| choice.effect)}</p>
                <div class="actions">
                    <button class="button" autofocus on:click=move |_| open.set(false)>"Cancel"</button>
                    <button class="button danger" disabled=move || !is_offered() on:click=confirm>
                        {move || chosen.get().map(|choice| choice.label)}
                    </button>
                </div>
            </Dialog>
        }
    }

    fn as_operator(self, act: impl FnOnce()) {
        if self.live.role().is_some_and(Role::may_write) { act() } else { self.sign_in.open_dialog() }
    }

    fn send(self, command: MaintenanceCommand) {
        let url = self.router.api_url(&format!("maintenance/{}", url_encode(self.report.read().id.as_str())));
        self.sending.set(true);
        self.requests.send(async move { api::post(&url, &command).await }, move |response| {
            self.error.set(response.err());
            self.sending.set(false);
        });
    }
}
