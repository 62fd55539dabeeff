//! The feed of recent placements, stops, preemptions and drains.

use leptos::prelude::*;
use plimsoll_shared::api::{Activity, ActivityEvent, TextSpan};

use super::{Card, clock_time, link_to, status_icon, truncated_list};
use crate::live::Live;

const MAX_EVENTS: usize = 8;

pub fn activity(activity: Memo<Activity>) -> impl IntoView {
    let live = Live::current();
    let since = move || {
        let since = clock_time(activity.read().watched_since?);
        let text = match live.is_past() {
            true => "Stops are not listed for a past moment.".to_owned(),
            false => format!("The list of stops starts at {since}."),
        };
        Some(view! { <p class="muted">{text}</p> })
    };
    let events = Memo::new(move |_| activity.read().events.clone());
    let list = |events: Vec<ActivityEvent>| {
        let empty_note = events.is_empty().then(|| view! { <p class="empty">"No recent activity."</p> });
        (view! { <ol class="activity">{events.into_iter().map(line).collect_view()}</ol> }, empty_note)
    };
    view! {
        <Card title="Recent activity" tools=move || since>
            {truncated_list(events, MAX_EVENTS, list)}
        </Card>
    }
}

fn line(ActivityEvent { at, exact, kind, sentence: spans, outcome, .. }: ActivityEvent) -> impl IntoView {
    view! {
        <li>
            <time>{if exact { "" } else { "by " }} {clock_time(at)}</time>
            <span class="tag" data-kind=kind.into_str()>
                {kind.into_str()}
            </span>
            <span class="description">{sentence(spans)}</span>
            {outcome.map(|(status, text)| view! { <span class="outcome">{status_icon(status)} {text}</span> })}
        </li>
    }
}

/// Renders a sentence from the server, with its links, and with its times in the user's time zone.
pub fn sentence(spans: Vec<TextSpan>) -> impl IntoView {
    let span = |TextSpan { text, to, at }| match (to, at) {
        (Some(to), _) => link_to(to, text).into_any(),
        (_, Some(at)) => view! { <time title=text>{clock_time(at)}</time> }.into_any(),
        (None, None) => super::without_node_domain(&text).into_any(),
    };
    spans.into_iter().map(span).collect_view()
}
