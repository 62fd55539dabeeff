//! Lists of the history's events, and the history on a job's or a node's page.

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::api::pages::{EventRow, GapSpan, SubjectHistory};
use plimsoll_shared::api::{Event, PageLink, TextSpan};
use plimsoll_shared::domain::Status;
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::text::{self, format_duration};
use plimsoll_shared::time::{Period, Timestamp};
use plimsoll_shared::url::PageRoute;

use super::{Card, breakable, clock_time, css_percent, page_link, sentence, status_icon, truncated_list};
use crate::live::Live;
use crate::router::{Router, with_base_path};

const MAX_EVENTS: usize = 6;
const MAX_LANES: usize = 5;

/// One line of a list of events.
pub struct EventLine {
    pub at: Timestamp,
    pub exact: bool,
    pub tone: Status,
    pub spans: Vec<TextSpan>,
    pub links: Vec<PageLink>,
}

impl From<EventRow> for EventLine {
    fn from(EventRow { event: Event { at, exact, tone, spans, link, .. }, similar, .. }: EventRow) -> Self {
        Self { at, exact, tone, spans, links: similar.into_iter().chain(link).collect() }
    }
}

/// Each time links to the page `then`, as it was at that time.
pub fn event_list(lines: Vec<impl Into<EventLine>>, then: PageRoute) -> AnyView {
    let url = untrack(|| Router::current().url()).with_route(then);
    let line = |EventLine { at, exact, tone, spans, links }| {
        view! {
            <li>
                <a class="when" href=with_base_path(url.with_time(Some(at))) title="See it as it was then">
                    <time>{if exact { "" } else { "by " }} {clock_time(at)}</time>
                </a>
                {status_icon(tone)}
                <p>{sentence(spans)}</p>
                <span class="links">{links.into_iter().map(|link| page_link(link, "")).collect_view()}</span>
            </li>
        }
    };
    view! { <ol class="events">{lines.into_iter().map(Into::into).map(line).collect_view()}</ol> }.into_any()
}

/// The card below a job's or a node's page. A name that never existed has no events, and gets no card.
pub fn subject_history() -> impl IntoView {
    let history = Live::current().part(ViewRevision::history);
    let router = Router::current();
    let is_shown = Memo::new(move |_| history.read().as_ref().is_some_and(|history| !history.rows.is_empty()));
    let rows = Memo::new(move |_| history.read().as_ref().map(|history| history.rows.clone()).unwrap_or_default());
    let all_events = move || Some(page_link(history.read().as_ref()?.all_events.clone(), "button small"));
    let list = move |rows| event_list(rows, untrack(|| router.url()).route);
    view! {
        <Show when=move || is_shown.get() && !router.url().embed>
            <Card title="History" tools=move || all_events>
                {move || history.get().filter(|history| !history.gaps.is_empty()).map(gap_strip)}
                {truncated_list(rows, MAX_EVENTS, list)}
            </Card>
        </Show>
    }
}

/// A lane for each node that the job was missing from, or for each job that the node was missing.
fn gap_strip(SubjectHistory { from, unknown, gaps, .. }: SubjectHistory) -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let is_of_node = matches!(untrack(|| router.url()).route, PageRoute::Node(_));
    let name_of = |span: &GapSpan| if is_of_node { span.gap.key.to_string() } else { span.gap.node.clone() };
    let latest_first = gaps.iter().rev().map(name_of).unique().collect_vec();
    let share = move |at: Timestamp, start: Timestamp| {
        let now = live.page_time();
        css_percent(at.min(now).millis_since(start.max(from)) as i64, now.millis_since(from) as i64)
    };
    let hatch = move |&Period { from: start, to }: &Period| {
        view! { <i style:left=move || share(start, from) style:width=move || share(to, start) /> }
    };
    let bar = move |GapSpan { gap, closed_at }: GapSpan| {
        let start = gap.opened_at;
        let length =
            closed_at.map_or("still open".to_owned(), |at| format!("for {}", format_duration(at.since(start))));
        let label = format!("{} missing from {} at {}, {length}", gap.key, gap.node, clock_time(start));
        view! {
            <a
                href=router.href(gap.into())
                title=label.clone()
                aria-label=label
                style=("--start", move || share(start, from))
                style:width=move || share(closed_at.unwrap_or(Timestamp(i64::MAX)), start)
            />
        }
    };
    let lane = |name: &String| {
        let spans = gaps.iter().filter(|span| name_of(span) == *name).cloned();
        view! {
            <span class="name">{breakable(name)}</span>
            <div class="lane">{unknown.iter().map(hatch).collect_view()} {spans.map(bar).collect_view()}</div>
        }
    };
    let others = latest_first.len().checked_sub(MAX_LANES).filter(|others| *others > 0);
    let others =
        others.map(|others| format!("and {}", text::count(others, if is_of_node { "more job" } else { "more node" })));
    view! {
        <div class="gap-strip" role="group" aria-label="Gaps">
            <h3>{text::count(gaps.len(), "gap")}</h3>
            {latest_first.iter().take(MAX_LANES).map(lane).collect_view()}
            <span class="name muted">{others}</span>
            <p class="axis">
                <span>{clock_time(from)}</span>
                <span>{move || live.past.get().map_or("now".to_owned(), clock_time)}</span>
            </p>
        </div>
    }
}
