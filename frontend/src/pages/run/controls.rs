//! The controls of a run: its buttons, and the card that explains each choice while the run is paused.

use leptos::prelude::*;
use plimsoll_shared::api::{CommandChoice, MoveCounts, Role, RunPage};
use plimsoll_shared::domain::{LogLine, ReplanSummary, RunCommand, Status};
use plimsoll_shared::text::{self, url_encode};
use plimsoll_shared::url::PageRoute;

use crate::api::{self, Latest};
use crate::components::{Card, complaint, progress};
use crate::live::Live;
use crate::pages::part;
use crate::router::Router;
use crate::shell::SignIn;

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
pub fn sequel_href(data: Data) -> String {
    Router::current().href(PageRoute::Rebalance((&**data.read_untracked()).into()))
}

/// The parts of a run that change whenever it acts on a command.
#[derive(Clone, PartialEq)]
struct RunState {
    paused: bool,
    tally: MoveCounts,
    last_line: Option<LogLine>,
}

#[derive(Clone, Copy)]
pub struct Orders {
    data: Data,
    state: Memo<RunState>,
    requests: Latest,
    sending: RwSignal<bool>,
    /// The run's state when the last accepted command was sent. While the page shows this state, it is out of date.
    accepted_in: RwSignal<Option<RunState>>,
    failure: RwSignal<Option<Failure>>,
}

#[derive(Clone)]
struct Failure {
    order: RunCommand,
    given_in: RunState,
    why: String,
}

impl Orders {
    pub fn new(data: Data) -> Self {
        let state = part(data, |data| RunState {
            paused: data.report.summary.paused,
            tally: data.report.summary.tally,
            last_line: data.report.log.last().cloned(),
        });
        let (sending, accepted_in, failure) = Default::default();
        let orders = Self { data, state, requests: Latest::new(), sending, accepted_in, failure };
        // A failed resume or step applies to one pause only. A failed pause or stop is shown while it can be retried.
        let is_outdated = move |Failure { order, given_in, .. }: &Failure| {
            orders.choice(*order).is_none() || (order.resumes_run() && *given_in != *state.read())
        };
        Effect::new(move || {
            if orders.failure.get().is_some_and(|failure| is_outdated(&failure)) {
                orders.failure.set(None);
            }
        });
        orders
    }

    fn choice(self, order: RunCommand) -> Option<CommandChoice> {
        self.data.read().report.choices.iter().find(|choice| choice.command == order).cloned()
    }

    pub fn buttons(self) -> impl IntoView {
        let live = Live::current();
        let is_shown = Memo::new(move |_| {
            let may_act = live.role().is_some_and(|role| role.may_write() || role == Role::Viewer);
            may_act && self.data.read().report.summary.outcome.is_none()
        });
        view! {
            <Show when=move || is_shown.get()>
                <div class="orders">
                    <div role="group" aria-label="Control the run">
                        {BUTTONS.map(|(order, label)| self.button(order, label))}
                    </div>
                    {move || self.sending.get().then(|| progress("Waiting for the run to confirm…"))}
                    {complaint(Signal::derive(move || self.failure.get().map(|failure| failure.why)))}
                </div>
            </Show>
        }
    }

    fn button(self, order: RunCommand, label: &'static str) -> impl IntoView {
        let live = Live::current();
        let router = Router::current();
        let choice = Memo::new(move |_| self.choice(order));
        let is_barred = move || {
            let is_behind = live.is_stale() || self.accepted_in.read().as_ref() == Some(&*self.state.read());
            // Pausing and stopping are always safe, even if the page is out of date. Continuing is not.
            let is_blind = order.resumes_run() && is_behind;
            self.sending.get() || choice.read().is_none() || !live.role().is_some_and(Role::may_write) || is_blind
        };
        // After a failure, no button is emphasised, because continuing may be the wrong choice.
        let is_usual = move || {
            let report = &self.data.read().report;
            let is_first = report.choices.first().is_some_and(|first| first.command == order);
            is_first && report.summary.paused && report.summary.answer.tone != Status::Bad
        };
        let send = move |_| {
            if !is_barred() {
                self.send(router, order);
            }
        };
        view! {
            <button
                class="button"
                class:primary=is_usual
                title=move || choice.get().map(|choice| choice.effect)
                disabled=is_barred
                on:click=send
            >
                {move || choice.get().map_or_else(|| label.to_owned(), |choice| choice.label)}
            </button>
        }
    }

    fn send(self, router: Router, order: RunCommand) {
        let address = router.api(&format!("runs/{}/{order}", url_encode(self.data.read().report.summary.id.as_str())));
        let given_in = self.state.get();
        self.sending.set(true);
        self.failure.set(None);
        self.requests.ask(async move { api::post(&address, &()).await }, move |answer| {
            match answer {
                Ok(_) => self.accepted_in.set(Some(given_in)),
                Err(why) => self.failure.set(Some(Failure { order, given_in, why })),
            }
            self.sending.set(false);
        });
    }
}

/// The card for a paused run: what each button would do, and the new plan that is offered after a failure.
pub fn decision(data: Data) -> impl IntoView {
    let live = Live::current();
    let sign_in = SignIn::current();
    let choices = part(data, |data| {
        let choices = &data.report.choices;
        BUTTONS
            .iter()
            .filter_map(|(order, _)| choices.iter().find(|it| it.command == *order).cloned())
            .collect::<Vec<_>>()
    });
    let paused = part(data, |data| data.report.summary.paused);
    let proposal = part(data, |data| data.report.proposal.clone());
    let choice = |CommandChoice { label, effect, .. }| view! { <li><b>{label}</b> <p>{effect}</p></li> };
    let tools = move || {
        view! {
            <Show when=move || live.role() == Some(Role::Viewer)>
                <button class="button small" on:click=move |_| sign_in.ask()>
                    "Sign in to decide"
                </button>
            </Show>
        }
    };
    view! {
        <Show when=move || paused.get()>
            <Card title="What now?" tools=tools>
                <ul class="helm">
                    {move || choices.get().into_iter().map(choice).collect_view()}
                    {move || proposal.get().map(|sequel| outline(sequel, sequel_href(data)))}
                </ul>
            </Card>
        </Show>
    }
}

fn outline(ReplanSummary { moves, first_moves: opening }: ReplanSummary, href: String) -> impl IntoView {
    let text = match moves {
        0 => "A new plan, made when the run paused, has no moves. The preview explains why.".to_owned(),
        _ => format!("A new plan, made when the run paused, has {} for you to approve.", text::count(moves, "move")),
    };
    let rest = moves.checked_sub(opening.len()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more"));
    view! {
        <li>
            <a class="button" href=href>
                "Review a new plan"
            </a>
            <div>
                <p>{text}</p>
                <ul class="staying">
                    {opening.into_iter().chain(rest).map(|step| view! { <li>{step}</li> }).collect_view()}
                </ul>
            </div>
        </li>
    }
}
