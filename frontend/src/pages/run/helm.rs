//! What an operator can tell a run: two buttons while it goes, and the choices when it has paused.

use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::link::{Place, encode};
use plimsoll_shared::view::{Choice, Role, RunPage, Sequel, Tone};
use plimsoll_shared::words;

use crate::api;
use crate::live::Live;
use crate::pages::part;
use crate::parts::{Card, complaint};
use crate::router::Router;
use crate::shell::SignIn;

type Data = Memo<Box<RunPage>>;

/// The preview of a new plan with the run's aims.
pub fn sequel_href(data: Data) -> String {
    Router::current().href(Place::Rebalance(data.read_untracked().report.aims.clone().into()))
}

pub fn buttons(data: Data) -> impl IntoView {
    let (live, error) = (Live::current(), RwSignal::new(None));
    let choices = part(data, |data| Some(data.report.choices.clone()).filter(|_| !data.report.summary.paused));
    let row =
        move || choices.get().into_iter().flatten().map(|it| button(data, &it, "button small", error)).collect_view();
    view! {
        <Show when=move || live.role().is_some_and(Role::may_write)>
            <div class="actions">{complaint(error.into())} {row}</div>
        </Show>
    }
}

pub fn decision(data: Data) -> impl IntoView {
    let (live, sign_in, error) = (Live::current(), SignIn::current(), RwSignal::new(None));
    let choices = part(data, |data| data.report.choices.clone());
    let (paused, proposal) =
        (part(data, |data| data.report.summary.paused), part(data, |data| data.report.proposal.clone()));
    let choice = move |(place, choice): (usize, Choice)| {
        // After trouble, going on is not the obvious thing to do.
        let is_usual = place == 0 && data.read_untracked().report.summary.answer.tone != Tone::Bad;
        let class = if is_usual { "button primary" } else { "button" };
        view! { <li>{button(data, &choice, class, error)} <p>{choice.effect}</p></li> }
    };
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
                    {move || choices.get().into_iter().enumerate().map(choice).collect_view()}
                    {move || proposal.get().map(|sequel| outline(sequel, sequel_href(data)))}
                </ul>
                {complaint(error.into())}
            </Card>
        </Show>
    }
}

fn outline(Sequel { moves, opening }: Sequel, href: String) -> impl IntoView {
    let text = match moves {
        0 => "Planned afresh at this pause, there was nothing to move. The preview says why.".to_owned(),
        _ => format!("Planned afresh at this pause: {}, for you to approve.", words::count(moves, "move")),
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

fn button(data: Data, choice: &Choice, class: &'static str, error: RwSignal<Option<String>>) -> impl IntoView + use<> {
    let (live, router, order) = (Live::current(), Router::current(), choice.order);
    let send = move |_| {
        let address = router.api(&format!("runs/{}/{order}", encode(data.read().report.summary.id.as_str())));
        spawn_local(async move { drop(error.try_set(api::post(&address, &()).await.err())) });
    };
    // Holding back is always safe, even on a picture that is out of date.
    let is_blind = move || order.goes_on() && live.is_stale();
    let is_barred = move || !live.role().is_some_and(Role::may_write) || is_blind();
    view! {
        <button class=class title=choice.effect.clone() disabled=is_barred on:click=send>
            {choice.label.clone()}
        </button>
    }
}
