//! The controls of a run: its buttons, and the card that explains each choice while the run is paused.

use leptos::prelude::*;
use plimsoll_shared::api::{CommandChoice, MoveCounts, Role, RunPage};
use plimsoll_shared::domain::{LogLine, ReplanSummary, RunCommand, Status};
use plimsoll_shared::text::{self, url_encode};
use plimsoll_shared::url::{MoveQuery, PageRoute, PlanQuery};

use crate::api::{self, LatestRequest};
use crate::components::{Card, error_message, progress_message};
use crate::live::Live;
use crate::pages::memo_of;
use crate::router::Router;
use crate::session::SignIn;

type Data = Memo<Box<RunPage>>;

/// All buttons are always shown, in one row and in this order. Otherwise a change in the run's state or in the
/// page's height could move a different button under the pointer.
const BUTTONS: [(RunCommand, &str); 4] = [
    (RunCommand::Pause, "Pause"),
    (RunCommand::Step, "Next move"),
    (RunCommand::Resume, "Resume"),
    (RunCommand::Stop, "Stop the run"),
];

/// The URL of the preview of a new plan that has the same parameters as this run.
pub fn replan_href(data: Data) -> String {
    let run = data.read_untracked();
    let query = PlanQuery::from(&**run);
    let route = match run.report.moves.first().filter(|_| super::is_manual(&run)) {
        Some(step) => {
            let to = step.exact.then(|| step.to.clone());
            PageRoute::Move(step.id.clone(), MoveQuery { to, method: query.method })
        }
        None => PageRoute::Rebalance(query),
    };
    Router::current().href(route)
}

/// The parts of a run that change whenever it acts on a command.
#[derive(Clone, PartialEq)]
struct RunState {
    paused: bool,
    tally: MoveCounts,
    last_line: Option<LogLine>,
}

#[derive(Clone, Copy)]
pub struct RunControls {
    data: Data,
    state: Memo<RunState>,
    requests: LatestRequest,
    sending: RwSignal<bool>,
    /// The run's state when the last accepted command was sent. While the page shows this state, it is out of date.
    last_accepted_in: RwSignal<Option<RunState>>,
    failure: RwSignal<Option<Failure>>,
}

#[derive(Clone)]
struct Failure {
    command: RunCommand,
    sent_in: RunState,
    why: String,
}

impl RunControls {
    pub fn new(data: Data) -> Self {
        let state = memo_of(data, |data| RunState {
            paused: data.report.summary.paused,
            tally: data.report.summary.tally,
            last_line: data.report.log.last().cloned(),
        });
        let controls = Self {
            data,
            state,
            requests: LatestRequest::new(),
            sending: RwSignal::new(false),
            last_accepted_in: RwSignal::new(None),
            failure: RwSignal::new(None),
        };
        // A failed resume or step applies to one pause only. A failed pause or stop is shown while it can be retried.
        let is_outdated = move |Failure { command, sent_in, .. }: &Failure| {
            controls.choice(*command).is_none() || (command.resumes_run() && *sent_in != *state.read())
        };
        Effect::new(move || {
            if controls.failure.get().is_some_and(|failure| is_outdated(&failure)) {
                controls.failure.set(None);
            }
        });
        controls
    }

    fn choice(self, command: RunCommand) -> Option<CommandChoice> {
        self.data.read().report.choices.iter().find(|choice| choice.command == command).cloned()
    }

    pub fn buttons(self) -> impl IntoView {
        let live = Live::current();
        let is_shown = Memo::new(move |_| live.may_act() && self.data.read().report.summary.outcome.is_none());
        view! {
            <Show when=move || is_shown.get()>
                <div class="run-controls">
                    <div role="group" aria-label="Control the run">
                        {BUTTONS.map(|(command, label)| self.button(command, label))}
                    </div>
                    {move || self.sending.get().then(|| progress_message("Waiting for the run to confirm…"))}
                    {error_message(Signal::derive(move || self.failure.get().map(|failure| failure.why)))}
                </div>
            </Show>
        }
    }

    fn button(self, command: RunCommand, label: &'static str) -> impl IntoView {
        let live = Live::current();
        let router = Router::current();
        let choice = Memo::new(move |_| self.choice(command));
        let is_disabled = move || {
            let is_behind = live.is_stale() || self.last_accepted_in.read().as_ref() == Some(&*self.state.read());
            // Pausing and stopping are always safe, even if the page is out of date. Continuing is not.
            let is_unsafe = command.resumes_run() && is_behind;
            self.sending.get() || choice.read().is_none() || !live.role().is_some_and(Role::may_write) || is_unsafe
        };
        // After a failure, no button is emphasised, because continuing may be the wrong choice.
        let is_recommended = move || {
            let report = &self.data.read().report;
            let is_first = report.choices.first().is_some_and(|first| first.command == command);
            is_first && report.summary.paused && report.summary.answer.tone != Status::Bad
        };
        let send = move |_| {
            if !is_disabled() {
                self.send(router, command);
            }
        };
        view! {
            <button
                class="button"
                class:primary=is_recommended
                title=move || choice.get().map(|choice| choice.effect)
                disabled=is_disabled
                on:click=send
            >
                {move || choice.get().map_or_else(|| label.to_owned(), |choice| choice.label)}
            </button>
        }
    }

    fn send(self, router: Router, command: RunCommand) {
        let url =
            router.api_url(&format!("runs/{}/{command}", url_encode(self.data.read().report.summary.id.as_str())));
        let sent_in = self.state.get();
        self.sending.set(true);
        self.failure.set(None);
        self.requests.send(async move { api::post(&url, &()).await }, move |response| {
            match response {
                Ok(_) => self.last_accepted_in.set(Some(sent_in)),
                Err(why) => self.failure.set(Some(Failure { command, sent_in, why })),
            }
            self.sending.set(false);
        });
    }
}

/// The card for a paused run: what each button would do, and the new plan that is offered after a failure.
pub fn paused_card(data: Data) -> impl IntoView {
    let live = Live::current();
    let sign_in = SignIn::current();
    let choices = memo_of(data, |data| {
        let choices = &data.report.choices;
        BUTTONS
            .iter()
            .filter_map(|(command, _)| choices.iter().find(|choice| choice.command == *command).cloned())
            .collect::<Vec<_>>()
    });
    let paused = memo_of(data, |data| data.report.summary.paused);
    let proposal = memo_of(data, |data| data.report.proposal.clone());
    let choice = |CommandChoice { label, effect, .. }| view! { <li><b>{label}</b> <p>{effect}</p></li> };
    let tools = move || {
        view! {
            <Show when=move || live.role() == Some(Role::Viewer)>
                <button class="button small" on:click=move |_| sign_in.open_dialog()>
                    "Sign in to decide"
                </button>
            </Show>
        }
    };
    view! {
        <Show when=move || paused.get()>
            <Card title="What now?" tools=tools>
                <ul class="run-choices">
                    {move || choices.get().into_iter().map(choice).collect_view()}
                    {move || proposal.get().map(|replan| replan_summary(replan, replan_href(data)))}
                </ul>
            </Card>
        </Show>
    }
}

fn replan_summary(ReplanSummary { moves, first_moves }: ReplanSummary, href: String) -> impl IntoView {
    let text = match moves {
        0 => "A new plan, made when the run paused, has no moves. The preview explains why.".to_owned(),
        _ => format!("A new plan, made when the run paused, has {} for you to approve.", text::count(moves, "move")),
    };
    let rest = moves.checked_sub(first_moves.len()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more"));
    view! {
        <li>
            <a class="button" href=href>
                "Review a new plan"
            </a>
            <div>
                <p>{text}</p>
                <ul class="sub-items">
                    {first_moves.into_iter().chain(rest).map(|step| view! { <li>{step}</li> }).collect_view()}
                </ul>
            </div>
        </li>
    }
}
