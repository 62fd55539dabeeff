//! The panel for changing scheduler settings: the diff that the URL asks for, how to apply it, and the result.

use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::{PageLink, Role, SchedulerChangeResult, SchedulerProposal};
use plimsoll_shared::domain::{SchedulerChange, Setting, SettingEdit, Status};
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::remark_list;
use crate::api::{self, LatestRequest};
use crate::components::{Card, command_line, error_message, page_link, status_message};
use crate::live::Live;
use crate::router::Router;
use crate::session::SignIn;

#[derive(Clone, PartialEq)]
enum Stage {
    Proposed,
    Writing,
    Failed(String),
    Done(SchedulerChange),
}

pub fn panel(proposal: Memo<Option<SchedulerProposal>>, rebalance: Memo<Option<PageLink>>) -> impl IntoView {
    let stage = RwSignal::new(Stage::Proposed);
    let error = Signal::derive(move || if let Stage::Failed(why) = stage.get() { Some(why) } else { None });
    let done = Memo::new(move |_| if let Stage::Done(change) = stage.get() { Some(change) } else { None });
    move || match (done.get(), proposal.get()) {
        // The live view shows the change a moment after the response arrives, so the proposal may still be there.
        (Some(change), waiting) if waiting.as_ref().is_none_or(|proposal| proposal.change == change) => {
            result(&change.edits, rebalance.get().filter(|_| waiting.is_none())).into_any()
        }
        (_, Some(proposal)) => proposal_card(proposal, stage, error).into_any(),
        // The proposal can disappear after an error, if someone else made the same change. Keep showing the error.
        (_, None) => error_message(error).into_any(),
    }
}

fn proposal_card(proposal: SchedulerProposal, stage: RwSignal<Stage>, error: Signal<Option<String>>) -> impl IntoView {
    let SchedulerProposal { change, remarks, command: line } = proposal;
    let diff = change.edits.iter().map(|SettingEdit { setting, from, to }| {
        view! {
            <del>{format!("− {}: {from}", setting.nomad_field())}</del>
            <ins>{format!("+ {}: {to}", setting.nomad_field())}</ins>
        }
    });
    let diff = diff.collect_view();
    let cancel = Router::current().href(PageRoute::Scheduler([].into()));
    let apply_controls = line.map(|line| apply_controls(change, line, stage));
    let tools = move || view! { <a href=cancel.clone()>"Discard"</a> };
    view! {
        <Card title="Proposed change" tools=tools>
            <div class="diff">{diff} <span class="muted">"Every other field stays as it is."</span></div>
            {remark_list(remarks)}
            {apply_controls}
            {error_message(error)}
        </Card>
    }
}

/// The button that applies the change, if this user's token may do so. Other users get the Nomad command to run.
fn apply_controls(change: SchedulerChange, line: String, stage: RwSignal<Stage>) -> impl IntoView {
    let live = Live::current();
    let sign_in = SignIn::current();
    let url = Router::current().api_url("scheduler");
    let role = Memo::new(move |_| live.role());
    // The result of the dry run: `None` until it returns, and then the reason why the change would fail, if any.
    let dry_run_result = RwSignal::new(None::<Option<String>>);
    let dry_run_url = Router::current().api_url_with("scheduler", "dry_run=true");
    let change = StoredValue::new(change);
    let disabled_reason = Memo::new(move |_| live.disabled_reason());
    let checks = LatestRequest::new();
    Effect::new(move |_| {
        checks.discard();
        dry_run_result.set(None);
        let url = dry_run_url.clone();
        let change = change.get_value();
        if role.get().is_some_and(Role::may_write) && disabled_reason.get().is_none() {
            checks.send(async move { api::post_json::<SchedulerChangeResult>(&url, &change).await }, move |response| {
                let obstacle = match response {
                    Ok(result) => result.obstacle.map(|why| text::capitalised_sentence(&why)),
                    Err(error) => Some(error),
                };
                dry_run_result.set(Some(obstacle));
            });
        }
    });
    let write = move |_| {
        if stage.get() == Stage::Writing {
            return;
        }
        let url = url.clone();
        let change = change.get_value();
        stage.set(Stage::Writing);
        spawn_local(async move {
            let response = api::post_json::<SchedulerChangeResult>(&url, &change).await;
            stage.try_set(response.map_or_else(Stage::Failed, |_| Stage::Done(change)));
        });
    };
    move || {
        let manual_steps = |why: String| (view! { <p>{why}</p> }, command_line(line.clone()));
        match (role.get(), disabled_reason.get(), dry_run_result.get()) {
            (Some(Role::Viewer), ..) => view! {
                {manual_steps("Run this with a token that has operator write, or sign in to change it here.".into())}
                <div class="controls">
                    <button class="button primary" on:click=move |_| sign_in.open_dialog()>
                        "Sign in to change it"
                    </button>
                </div>
            }
            .into_any(),
            (None | Some(Role::ReadOnly), ..) => {
                manual_steps("This server is read-only. Run this with a token that has operator write.".to_owned())
                    .into_any()
            }
            (_, Some(why), _) => {
                status_message(Status::Warning, format!("{why} Settings cannot be changed right now.")).into_any()
            }
            (_, _, Some(Some(obstacle))) => manual_steps(obstacle).into_any(),
            (_, _, dry_run_result) => view! {
                <div class="controls">
                    <button
                        class="button primary"
                        disabled=move || dry_run_result.is_none() || stage.get() == Stage::Writing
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
    let applied =
        text::list(edits.iter().map(|edit| format!("{} is now {}", edit.setting.label(), edit.to)), usize::MAX);
    let enables_system_preemption =
        |edit: &SettingEdit| edit.setting == Setting::PreemptSystem && edit.to == Setting::on_off(true);
    let (next, link) = if edits.iter().any(|edit| edit.setting == Setting::Algorithm) {
        ("Running allocations stay where they are until you rebalance.", rebalance)
    } else if edits.iter().any(enables_system_preemption) {
        let coverage = PageLink { label: "See the coverage".to_owned(), href: "/coverage".to_owned() };
        ("To use preemption, a system job that does not fit must be evaluated again.", Some(coverage))
    } else {
        ("Running allocations stay where they are.", None)
    };
    let confirmation = format!("{} Nomad has confirmed the change.", text::capitalised_sentence(&applied));
    view! {
        <Card title="Changed">
            <div role="alert">{status_message(Status::Good, confirmation)}</div>
            <div class="remedy">
                <p>{format!("It affects only future placements. {next}")}</p>
                {link.map(|link| page_link(link, "button primary"))}
            </div>
        </Card>
    }
}
