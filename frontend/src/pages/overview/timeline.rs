//! The overview's timeline card: a chart of the last 24 hours, and a list of the events marked on it.

use leptos::ev::{KeyboardEvent, PointerEvent};
use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::api::{Timeline, TimelineMark};
use plimsoll_shared::chart::TimelineChart;
use plimsoll_shared::domain::{TimelineMarkKind, TimelineValues};
use plimsoll_shared::text::count;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageRoute;

use crate::components::{Card, canvas, clock_time, some_of};
use crate::live::Live;
use crate::router::Router;
use crate::theme::Themes;

const MARKS_SHOWN: usize = 4;

/// The card is hidden if there is no history, as when the server shows a snapshot.
pub fn card(timeline: Memo<Timeline>) -> impl IntoView {
    let since = move || {
        let Timeline { began, marked_since, .. } = *timeline.read();
        let marks = marked_since.map(|at| format!(" Events start at {}.", clock_time(at))).unwrap_or_default();
        Some(view! { <p class="muted">{format!("History starts at {}.{marks}", clock_time(began?))}</p> })
    };
    let marks = Memo::new(move |_| timeline.read().marks.iter().rev().cloned().collect::<Vec<_>>());
    let list =
        |marks: Vec<TimelineMark>| view! { <ol class="log marks">{marks.into_iter().map(line).collect_view()}</ol> };
    view! {
        <Show when=move || timeline.read().began.is_some()>
            <Card title="Timeline" tools=move || since>
                {chart(timeline)}
                <p class="keys">
                    {TimelineMarkKind::ALL.map(|kind| view! { <span>{glyph(kind)} {kind.into_str()}</span> })}
                    <span>"Imbalance is the largest difference between a node's load and its pool's average."</span>
                </p>
                <Show when=move || !marks.read().is_empty()>{some_of(marks, MARKS_SHOWN, list)}</Show>
            </Card>
        </Show>
    }
}

fn chart(timeline: Memo<Timeline>) -> impl IntoView {
    let frame = NodeRef::<html::Div>::new();
    let surface = NodeRef::<html::Canvas>::new();
    let live = Live::current();
    let themes = Themes::current();
    let width = canvas::width_of(frame);
    let pointed = RwSignal::new(None);
    let chart = Memo::new(move |_| {
        let zone = -60_000 * js_sys::Date::new_0().get_timezone_offset() as i64;
        TimelineChart { timeline: timeline.get(), now: live.heard_until(), utc_offset: zone, width: width.get() }
    });
    Effect::new(move |_| {
        let chart = chart.read();
        let theme = themes.theme();
        let pointed = pointed.get();
        let area = canvas::area(surface.get().filter(|_| chart.width > 0)?, chart.width, TimelineChart::HEIGHT)?;
        chart.draw(&area, theme, pointed).ok()
    });
    let step = move |event: KeyboardEvent| {
        let times = chart.with(|it| it.timeline.points.iter().map(|point| point.at).collect::<Vec<_>>());
        let here = pointed.get();
        let next = match event.key().as_str() {
            "ArrowLeft" => times.into_iter().rfind(|at| here.is_none_or(|here| *at < here)).or(here),
            "ArrowRight" => times.into_iter().find(|at| here.is_some_and(|here| *at > here)),
            "Escape" => None,
            _ => return,
        };
        event.prevent_default();
        pointed.set(next);
    };
    let label = move || {
        let when = pointed.get().map_or("Now".to_owned(), |at| format!("At {}", clock_time(at)));
        match chart.read().level_at(pointed.get().unwrap_or(Timestamp(i64::MAX))) {
            Some(TimelineValues { imbalance, covered, expected }) => {
                format!(
                    "{when}: imbalance {}, coverage {covered}/{expected}.",
                    count(imbalance as usize, "percentage point")
                )
            }
            None => format!("{when}: unknown."),
        }
    };
    let point = move |event: PointerEvent| pointed.set(Some(chart.read().time_at(event.offset_x())));
    view! {
        <div class="timeline" node_ref=frame>
            <canvas
                node_ref=surface
                role="img"
                tabindex="0"
                aria-label=label
                aria-description="The arrow keys step through the changes."
                style:height=format!("{}px", TimelineChart::HEIGHT)
                on:pointermove=point
                on:pointerdown=point
                on:pointerleave=move |event: PointerEvent| {
                    if event.pointer_type() == "mouse" {
                        pointed.try_set(None);
                    }
                }
                on:blur=move |_| _ = pointed.try_set(None)
                on:keydown=step
            />
        </div>
    }
}

fn line(TimelineMark { at, kind, text, run }: TimelineMark) -> impl IntoView {
    let told = match run {
        Some(id) => view! { <a href=Router::current().href(PageRoute::Run(id))>{text}</a> }.into_any(),
        None => text.into_any(),
    };
    view! {
        <li>
            <time>{clock_time(at)}</time>
            <span>{glyph(kind)} {told}</span>
        </li>
    }
}

fn glyph(kind: TimelineMarkKind) -> impl IntoView {
    let corners: String = kind.outline().iter().map(|(x, y)| format!("{x},{y} ")).collect();
    view! {
        <svg class="glyph" data-kind=kind.into_str() viewBox="-6 -6 12 12" aria-hidden="true">
            <polygon points=corners />
        </svg>
    }
}
