//! Buttons that copy text to the clipboard.

use std::time::Duration;

use gloo_timers::future::sleep;
use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::JobCoverage;
use plimsoll_shared::api::markdown::{self, ReportContext};
use wasm_bindgen::JsCast;
use web_sys::{HtmlDocument, HtmlTextAreaElement};

use crate::live::Live;
use crate::router::{Router, absolute_url};

const CONFIRMATION_DURATION: Duration = Duration::from_secs(2);

pub fn copy_button(label: &'static str, text: impl Fn() -> String + 'static) -> impl IntoView {
    let shown = RwSignal::new(label);
    let copy = move |_| {
        let text = text();
        spawn_local(async move {
            shown.try_set(if write(&text).await { "Copied" } else { "Not copied" });
            sleep(CONFIRMATION_DURATION).await;
            shown.try_set(label);
        });
    };
    view! {
        <button class="button small" aria-live="polite" on:click=copy>
            {shown}
        </button>
    }
}

/// Copies the page's URL, which holds all of the page's state.
pub fn copy_link() -> impl IntoView {
    copy_button("Copy link", || window().location().href().unwrap_or_default())
}

/// Copies a link that will always show this page as it is now.
pub fn pin_link() -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let has_history = move || live.chrome.read().as_ref().is_some_and(|chrome| chrome.has_history);
    let is_offered = move || has_history() && router.url().has_past() && router.url().at.is_none() && !live.is_stale();
    let link = move || absolute_url(untrack(|| router.url()).with_time(Some(live.server_time())));
    view! {
        <Show when=is_offered>
            {copy_button("Pin moment", link).attr("title", "Copy a link that always shows this page as it is now")}
        </Show>
    }
}

/// One command on each line of the text, and a button that copies them all.
pub fn command_line(line: String) -> impl IntoView {
    // Each word gets its own span, so that the browser does not break a line after the dash of a flag.
    let command = |(index, command): (usize, &str)| {
        let words = command.split(' ').map(|word| (view! { <span>{word.to_owned()}</span> }, " "));
        ((index > 0).then(|| view! { <br /> }), words.collect_view())
    };
    let words = line.lines().enumerate().map(command).collect_view();
    view! {
        <div class="command">
            <code>{words}</code>
            {copy_button("Copy", move || line.clone())}
        </div>
    }
}

/// Copies a coverage report for an incident channel, with a link to this page.
pub fn copy_markdown(jobs: impl Fn() -> Vec<JobCoverage> + 'static) -> impl IntoView {
    let live = Live::current();
    copy_button("Copy as Markdown", move || {
        let now = live.page_time();
        let url = window().location().href().ok();
        let stale = live.is_stale();
        let region = live.chrome.get().map(|chrome| chrome.region).unwrap_or_default();
        let time_label: String = js_sys::Date::new(&(now.0 as f64).into()).to_utc_string().into();
        let jobs: Vec<_> =
            jobs().into_iter().map(|job| JobCoverage { complete: job.complete && !stale, ..job }).collect();
        markdown::markdown(&jobs, &ReportContext { region: &region, now, time_label: &time_label, url: url.as_deref() })
    })
}

/// Writes to the clipboard. The Clipboard API is not available over plain HTTP, which many dashboards use,
/// so this falls back to copying a selection.
async fn write(text: &str) -> bool {
    let is_written = async || window().navigator().clipboard().write_text(text).await.is_ok();
    (window().is_secure_context() && is_written().await) || write_by_selection(text) == Some(true)
}

fn write_by_selection(text: &str) -> Option<bool> {
    let area: HtmlTextAreaElement = document().create_element("textarea").ok()?.unchecked_into();
    area.set_class_name("invisible");
    area.set_value(text);
    document().body()?.append_child(&area).ok()?;
    area.select();
    let copied = document().unchecked_into::<HtmlDocument>().exec_command("copy").ok();
    area.remove();
    copied
}
