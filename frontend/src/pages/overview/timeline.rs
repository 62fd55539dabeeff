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
use strum::VariantArray;

use crate::components::{Card, canvas, clock_time, truncated_list};
use crate::live::Live;
use crate::router::Router;
use crate::theme::ThemeState;

const MAX_MARKS: usize = 4;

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
                    {TimelineMarkKind::VARIANTS.iter().copied().map(legend_entry).collect_view()}
                    <span>
                        "Imbalance is the largest difference between a node's load and its pool's average, "
                        "in percentage points."
                    </span>
                </p>
                <Show when=move || !marks.read().is_empty()>{truncated_list(marks, MAX_MARKS, list)}</Show>
            </Card>
        </Show>
    }
}

fn chart(timeline: Memo<Timeline>) -> impl IntoView {
    let container = NodeRef::<html::Div>::new();
    let canvas_ref = NodeRef::<html::Canvas>::new();
    let live = Live::current();
    let themes = ThemeState::current();
    let width = canvas::width_of(container);
    let hovered = RwSignal::new(None);
    let chart = Memo::new(move |_| {
        let utc_offset = -60_000 * js_sys::Date::new_0().get_timezone_offset() as i64;
        TimelineChart { timeline: timeline.get(), now: live.last_known_time(), utc_offset, width: width.get() }
    });
    Effect::new(move |_| {
        let chart = chart.read();
        let theme = themes.theme();
        let hovered = hovered.get();
        let area = canvas::area(canvas_ref.get().filter(|_| chart.width > 0)?, chart.width, TimelineChart::HEIGHT)?;
        chart.draw(&area, theme, hovered).ok()
    });
    let on_key = move |event: KeyboardEvent| {
        let times = chart.with(|chart| chart.timeline.points.iter().map(|point| point.at).collect::<Vec<_>>());
        let current = hovered.get();
        let next = match event.key().as_str() {
            "ArrowLeft" => times.into_iter().rfind(|at| current.is_none_or(|current| *at < current)).or(current),
            "ArrowRight" => times.into_iter().find(|at| current.is_some_and(|current| *at > current)),
            "Escape" => None,
            _ => return,
        };
        event.prevent_default();
        hovered.set(next);
    };
    let label = move || {
        let when = hovered.get().map_or("Now".to_owned(), |at| format!("At {}", clock_time(at)));
        match chart.read().values_at(hovered.get().unwrap_or(Timestamp(i64::MAX))) {
            Some(TimelineValues { imbalance, covered, expected }) => {
                format!(
                    "{when}: imbalance {}, coverage {covered}/{expected}.",
                    count(imbalance as usize, "percentage point")
                )
            }
            None => format!("{when}: unknown."),
        }
    };
    let on_pointer = move |event: PointerEvent| hovered.set(Some(chart.read().time_at(event.offset_x())));
    view! {
        <div class="timeline" node_ref=container>
            <canvas
                node_ref=canvas_ref
                role="img"
                tabindex="0"
                aria-label=label
                aria-description="The arrow keys step through the changes."
                style:height=format!("{}px", TimelineChart::HEIGHT)
                on:pointermove=on_pointer
                on:pointerdown=on_pointer
                on:pointerleave=move |event: PointerEvent| {
                    if event.pointer_type() == "mouse" {
                        hovered.try_set(None);
                    }
                }
                on:blur=move |_| _ = hovered.try_set(None)
                on:keydown=on_key
            />
        </div>
    }
}

fn line(TimelineMark { at, kind, text, run }: TimelineMark) -> impl IntoView {
    let description = match run {
        Some(id) => view! { <a href=Router::current().href(PageRoute::Run(id))>{text}</a> }.into_any(),
        None => text.into_any(),
    };
    view! {
        <li>
            <time>{clock_time(at)}</time>
            <span>{mark_icon(kind)} {description}</span>
        </li>
    }
}

fn legend_entry(kind: TimelineMarkKind) -> impl IntoView {
    view! { <span>{mark_icon(kind)} {kind.into_str()}</span> }
}

fn mark_icon(kind: TimelineMarkKind) -> impl IntoView {
    let corners: String = kind.outline().iter().map(|(x, y)| format!("{x},{y} ")).collect();
    view! {
        <svg class="glyph" data-kind=kind.into_str() viewBox="-6 -6 12 12" aria-hidden="true">
            <polygon points=corners />
        </svg>
    }
}
