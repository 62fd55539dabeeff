//! The banners at the top of every page: a past moment, connection problems, stale or incomplete data,
//! and a rebalance in progress.

use leptos::prelude::*;
use plimsoll_shared::api::pages::Notice;
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageRoute;

use crate::components::{clock_time, command_line, status_class, status_icon};
use crate::live::{Live, Transport};
use crate::router::{Router, with_base_path};
use crate::session::SignIn;

#[component]
pub fn Banners() -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let age = move |at: Timestamp| text::format_duration(live.now.get().since(at));

    let lost = move || {
        let Transport::Lost(since) = live.transport.get() else { return None };
        let text = format!("Its last response was {} ago. This page keeps trying to reconnect.", age(since));
        Some(banner(Status::Bad, "Plimsoll's server is not responding.".to_owned(), text))
    };
    let sync_status = Memo::new(move |_| live.chrome.get().map(|chrome| chrome.sync_status).unwrap_or_default());
    let data_source = move || {
        let (status, title, text) = match sync_status.get() {
            SyncStatus::Connecting | SyncStatus::Streaming | SyncStatus::Past { .. } => return None,
            SyncStatus::Polling { why } => {
                (Status::Neutral, "Polling Nomad.".to_owned(), format!("{why} Changes can take longer to show."))
            }
            SyncStatus::Unreachable { since, cause } => {
                let title = since.map_or("Cannot read from Nomad.".to_owned(), |since| {
                    format!("Cannot read from Nomad. This data is {} old.", age(since))
                });
                (Status::Bad, title, text::capitalised_sentence(&cause))
            }
            SyncStatus::Snapshot { taken_at } => (
                Status::Neutral,
                format!("This is a snapshot, taken {} ago.", age(taken_at)),
                "It is not live, and nothing can be changed.".to_owned(),
            ),
            SyncStatus::Demo => (Status::Neutral, "This is a demo.".to_owned(), "The cluster is simulated.".to_owned()),
        };
        Some(banner(status, title, text))
    };
    let past = move || {
        let at = live.past.get()?;
        Some(view! {
            <div class="banner past-banner">
                <div>
                    <strong>{format!("This is the past: {}.", clock_time(at))}</strong>
                    " "
                    <span>{move || format!("That is {} ago. Nothing can be changed here.", age(at))}</span>
                </div>
                <a class="button small" href=move || with_base_path(router.url().with_time(None))>
                    "Back to the present"
                </a>
            </div>
        })
    };
    let notices = Memo::new(move |_| live.chrome.get().map(|chrome| chrome.notices).unwrap_or_default());
    let notice = |Notice { tone: status, title, text, commands, .. }| {
        let commands = (!commands.is_empty()).then(|| command_line(commands.join("\n")));
        banner(status, title, (text, commands))
    };
    let running = move || {
        let route = PageRoute::Run(live.chrome.get()?.running?);
        let link = view! { <a href=router.href(route.clone())>"View the run"</a> };
        let (status, title) = if live.chrome.get()?.stalled {
            (Status::Warning, "A rebalance has stalled.")
        } else if live.chrome.get()?.paused {
            (Status::Warning, "A rebalance is paused and waiting for an operator.")
        } else {
            (Status::Busy, "A rebalance is running.")
        };
        (router.url().route != route).then(|| banner(status, title.to_owned(), link))
    };
    let sign_out_error = SignIn::current().sign_out_error;
    let sign_out = move || {
        let cause = view! { <span role="alert">{sign_out_error.get()?}</span> };
        Some(banner(Status::Bad, "Sign-out did not complete.".to_owned(), cause))
    };
    view! {
        <aside class="banners" aria-label="Notices">
            {past}
            {sign_out}
            {lost}
            {data_source}
            {move || notices.get().into_iter().map(notice).collect_view()}
            {running}
        </aside>
    }
}

fn banner(status: Status, title: String, rest: impl IntoView) -> impl IntoView {
    view! {
        <div class=format!("banner {}", status_class(status))>
            {status_icon(status)} <div>
                <strong>{title}</strong>
                " "
                {rest}
            </div>
        </div>
    }
}
