//! The panel for changing scheduler settings: the diff that the URL asks for, how to apply it, and the result.

use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::{PageLink, Role, SchedulerChangeResult, SchedulerProposal};
use plimsoll_shared::domain::{SchedulerChange, Setting, SettingEdit, Status};
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::said;
use crate::api::{self, Latest};
use crate::components::{Card, command, complaint, remark, shortcut};
use crate::live::Live;
use crate::router::Router;
use crate::shell::SignIn;

#[derive(Clone, PartialEq)]
enum Stage {
    Offered,
    Writing,
    Refused(String),
    Done(SchedulerChange),
}

pub fn panel(proposal: Memo<Option<SchedulerProposal>>, rebalance: Memo<Option<PageLink>>) -> impl IntoView {
    let stage = RwSignal::new(Stage::Offered);
    let refusal = Signal::derive(move || if let Stage::Refused(why) = stage.get() { Some(why) } else { None });
    let done = Memo::new(move |_| if let Stage::Done(change) = stage.get() { Some(change) } else { None });
    move || match (done.get(), proposal.get()) {
        // The live view shows the change a moment after the response arrives, so the proposal may still be there.
        (Some(change), waiting) if waiting.as_ref().is_none_or(|it| it.change == change) => {
            result(&change.edits, rebalance.get().filter(|_| waiting.is_none())).into_any()
        }
        (_, Some(proposal)) => offer(proposal, stage, refusal).into_any(),
        // The proposal can disappear after an error, if someone else made the same change. Keep showing the error.
        (_, None) => complaint(refusal).into_any(),
    }
}

fn offer(proposal: SchedulerProposal, stage: RwSignal<Stage>, refusal: Signal<Option<String>>) -> impl IntoView {
    let SchedulerProposal { change, remarks, command: line } = proposal;
    let diff = change.edits.iter().map(|SettingEdit { setting, from, to }| {
        view! {
            <del>{format!("− {}: {from}", setting.nomad_field())}</del>
            <ins>{format!("+ {}: {to}", setting.nomad_field())}</ins>
        }
    });
    let diff = diff.collect_view();
    let cancel = Router::current().href(PageRoute::Scheduler([].into()));
    let means = line.map(|line| means(change, line, stage));
    let tools = move || view! { <a href=cancel.clone()>"Discard"</a> };
    view! {
        <Card title="Proposed change" tools=tools>
            <div class="diff">{diff} <span class="muted">"Every other field stays as it is."</span></div>
            {said(remarks)}
            {means}
            {complaint(refusal)}
        </Card>
    }
}

/// The button that applies the change, if this user's token may do so. Other users get the Nomad command to run.
fn means(change: SchedulerChange, line: String, stage: RwSignal<Stage>) -> impl IntoView {
    let live = Live::current();
    let sign_in = SignIn::current();
    let address = Router::current().api("scheduler");
    let role = Memo::new(move |_| live.role());
    let checked = RwSignal::new(None::<Option<String>>);
    let dry_run = Router::current().api_with("scheduler", "dry_run=true");
    let change = StoredValue::new(change);
    let hindrance = Memo::new(move |_| live.hindrance());
    let checks = Latest::new();
    Effect::new(move |_| {
        checks.discard();
        checked.set(None);
        let address = dry_run.clone();
        let change = change.get_value();
        if role.get().is_some_and(Role::may_write) && hindrance.get().is_none() {
            checks.ask(async move { api::exchange::<SchedulerChangeResult>(&address, &change).await }, move |answer| {
                checked
                    .set(Some(answer.map_or_else(Some, |it| it.obstacle.map(|why| text::capitalised_sentence(&why)))));
            });
        }
    });
    let write = move |_| {
        if stage.get() == Stage::Writing {
            return;
        }
        let address = address.clone();
        let change = change.get_value();
        stage.set(Stage::Writing);
        spawn_local(async move {
            let answer = api::exchange::<SchedulerChangeResult>(&address, &change).await;
            stage.try_set(answer.map_or_else(Stage::Refused, |_| Stage::Done(change)));
        });
    };
    move || {
        let by_hand = |why: String| (view! { <p>{why}</p> }, command(line.clone()));
        match (role.get(), hindrance.get(), checked.get()) {
            (Some(Role::Viewer), ..) => view! {
                {by_hand("Run this with a token that has operator write, or sign in to change it here.".to_owned())}
                <div class="controls">
                    <button class="button primary" on:click=move |_| sign_in.ask()>
                        "Sign in to change it"
                    </button>
                </div>
            }
            .into_any(),
            (None | Some(Role::ReadOnly), ..) => {
                by_hand("This server is read-only. Run this with a token that has operator write.".to_owned())
                    .into_any()
            }
            (_, Some(why), _) => {
                remark(Status::Warning, format!("{why} Settings cannot be changed right now.")).into_any()
            }
            (_, _, Some(Some(obstacle))) => by_hand(obstacle).into_any(),
            (_, _, checked) => view! {
                <div class="controls">
                    <button
                        class="button primary"
                        disabled=move || checked.is_none() || stage.get() == Stage::Writing
                        on:click=write.clone()
                    >
                        "Apply this change"
                    </button>
                </div>
            }
            .into_any(),
        }
    }
}

fn result(edits: &[SettingEdit], rebalance: Option<PageLink>) -> impl IntoView + use<> {
    let taken = text::list(edits.iter().map(|edit| format!("{} is now {}", edit.setting.label(), edit.to)), usize::MAX);
    let lets_system_jobs_in =
        |edit: &SettingEdit| edit.setting == Setting::PreemptSystem && edit.to == Setting::on_off(true);
    let (next, link) = if edits.iter().any(|edit| edit.setting == Setting::Algorithm) {
        ("Running allocations stay where they are until you rebalance.", rebalance)
    } else if edits.iter().any(lets_system_jobs_in) {
        let coverage = PageLink { label: "See the coverage".to_owned(), href: "/coverage".to_owned() };
        ("To use preemption, a system job that does not fit must be evaluated again.", Some(coverage))
    } else {
        ("Running allocations stay where they are.", None)
    };
    view! {
        <Card title="Changed">
            <div role="alert">{remark(Status::Good, format!("{} Nomad has confirmed the change.", text::capitalised_sentence(&taken)))}</div>
            <div class="remedy">
                <p>{format!("It affects only future placements. {next}")}</p>
                {link.map(|link| shortcut(link, "button primary"))}
            </div>
        </Card>
    }
}
