//! The banners at the top of every page: connection problems, stale or incomplete data, and a rebalance in progress.

use leptos::prelude::*;
use plimsoll_shared::api::pages::Notice;
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageRoute;

use super::SignIn;
use crate::components::{mark, tone_class};
use crate::live::{Line, Live};
use crate::router::Router;

#[component]
pub fn Banners() -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let age = move |at: Timestamp| text::format_duration(live.now.get().since(at));

    let lost = move || {
        let Line::Lost(since) = live.line.get() else { return None };
        let text = format!("Its last response was {} ago. This page keeps trying to reconnect.", age(since));
        Some(banner(Status::Bad, "Plimsoll's server is not responding.".to_owned(), text))
    };
    let feed = Memo::new(move |_| live.frame.get().map(|frame| frame.sync_status).unwrap_or_default());
    let source = move || {
        let (tone, title, text) = match feed.get() {
            SyncStatus::Connecting | SyncStatus::Streaming => return None,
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
            SyncStatus::Demo => (
                Status::Neutral,
                "This is a demo.".to_owned(),
                "The cluster is a recording, and moves run on a simulator.".to_owned(),
            ),
        };
        Some(banner(tone, title, text))
    };
    let notices = Memo::new(move |_| live.frame.get().map(|frame| frame.notices).unwrap_or_default());
    let notice = |Notice { tone, title, text, commands, .. }| {
        let commands = (!commands.is_empty()).then(|| view! { <pre>{commands.join("\n")}</pre> });
        banner(tone, title, (text, commands))
    };
    let running = move || {
        let place = PageRoute::Run(live.frame.get()?.running?);
        let follow = view! { <a href=router.href(place.clone())>"View the run"</a> };
        let (tone, title) = if live.frame.get()?.stalled {
            (Status::Warning, "A rebalance has stalled.")
        } else if live.frame.get()?.paused {
            (Status::Warning, "A rebalance is paused and waiting for an operator.")
        } else {
            (Status::Busy, "A rebalance is running.")
        };
        (router.link().route != place).then(|| banner(tone, title.to_owned(), follow))
    };
    let sign_out_error = SignIn::current().sign_out_error;
    let sign_out = move || {
        let cause = view! { <span role="alert">{sign_out_error.get()?}</span> };
        Some(banner(Status::Bad, "Sign-out did not complete.".to_owned(), cause))
    };
    view! {
        <aside class="banners" aria-label="Notices">
            {sign_out}
            {lost}
            {source}
            {move || notices.get().into_iter().map(notice).collect_view()}
            {running}
        </aside>
    }
}

fn banner(tone: Status, title: String, rest: impl IntoView) -> impl IntoView {
    view! {
        <div class=format!(
            "banner {}",
            tone_class(tone),
        )>
            {mark(tone)} <div>
                <strong>{title}</strong>
                " "
                {rest}
            </div>
        </div>
    }
}
