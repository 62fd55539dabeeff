//! The timeline's card: a chart that chooses the moment which the page shows, and a list of the events marked on it.

use leptos::ev::{KeyboardEvent, PointerEvent, SubmitEvent};
use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::api::{Timeline, TimelineMark};
use plimsoll_shared::chart::TimelineChart;
use plimsoll_shared::domain::{TimelineMarkKind, TimelineRange, TimelineValues};
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::text::count;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{PageRoute, PageUrl};
use strum::VariantArray;

use crate::components::{TimeField, canvas, clock_time, truncated_list};
use crate::live::Live;
use crate::router::{Router, with_base_path};
use crate::theme::ThemeState;

const MAX_MARKS: usize = 4;
/// A finger that moves sideways by fewer pixels than this may be scrolling the page.
const MIN_DRAG_DISTANCE: i32 = 4;

pub fn card() -> impl IntoView {
    let live = Live::current();
    let received = live.part(ViewRevision::timeline);
    let is_shown = Memo::new(move |_| received.read().is_some());
    move || is_shown.get().then(|| untrack(|| shown_card(live, received)))
}

fn shown_card(live: Live, received: Memo<Option<Timeline>>) -> impl IntoView {
    let timeline = Memo::new(move |last| received.get().or_else(|| last.cloned()).unwrap_or_default());
    let since = move || {
        let Timeline { began, marked_since, .. } = *timeline.read();
        let marks = marked_since.map(|at| format!(" Marks start at {}.", clock_time(at))).unwrap_or_default();
        Some(format!("History starts at {}.{marks}", clock_time(began?)))
    };
    let marks = Memo::new(move |_| timeline.read().marks.iter().rev().cloned().collect::<Vec<_>>());
    let list =
        |marks: Vec<TimelineMark>| view! { <ol class="log marks">{marks.into_iter().map(line).collect_view()}</ol> };
    // The history's page lists every event itself.
    let lists_marks = !matches!(Router::current().url().route, PageRoute::History(_));
    view! {
        <section class="card timeline-card" aria-label="Timeline">
            <header>
                <h2>"Timeline"</h2>
                <p class="muted">{since}</p>
                <div class="controls">{time_form(live)} {ranges()}</div>
            </header>
            {chart(timeline)}
            <Show when=move || !live.is_past()>
                <p class="keys">
                    {TimelineMarkKind::VARIANTS.iter().copied().map(legend_entry).collect_view()}
                    <span>
                        "Click or drag to see an earlier moment. Imbalance is the largest difference between a node's "
                        "load and its pool's average."
                    </span>
                </p>
                <Show when=move || lists_marks && !marks.read().is_empty()>{truncated_list(marks, MAX_MARKS, list)}</Show>
            </Show>
        </section>
    }
}

fn ranges() -> impl IntoView {
    let router = Router::current();
    let option = move |&range: &TimelineRange| {
        view! {
            <a
                href=move || with_base_path(PageUrl { range, ..router.url() })
                aria-current=move || (router.url().range == range).then_some("true")
            >
                {range.to_string()}
            </a>
        }
    };
    view! {
        <div class="segments" role="group" aria-label="Range">
            {TimelineRange::VARIANTS.iter().map(option).collect_view()}
        </div>
    }
}

fn time_form(live: Live) -> impl IntoView {
    let router = Router::current();
    let field = TimeField::new(move || live.past.get());
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        router.navigate(router.url().with_time(field.time().filter(|at| *at <= live.server_time())));
    };
    view! {
        <form class="time-form" on:submit=submit>
            {field.input("Time")}
            <button class="button small">"Go"</button>
        </form>
    }
}

/// Changes the page's moment as fast as the server answers, and skips the moments that were asked for meanwhile.
#[derive(Clone, Copy)]
struct Cursor {
    /// The moment that was last chosen. `None` is the present.
    at: RwSignal<Option<Timestamp>>,
    is_unsent: RwSignal<bool>,
    /// Whether the next change continues a drag, and so gets no entry in the browser's history.
    is_continued: StoredValue<bool>,
}

impl Cursor {
    fn new(live: Live, router: Router) -> Self {
        let cursor =
            Self { at: RwSignal::new(None), is_unsent: RwSignal::new(false), is_continued: StoredValue::new(false) };
        Effect::new(move || {
            if !live.is_pending.get() && cursor.is_unsent.get() {
                let url = untrack(|| router.url()).with_time(cursor.at.get_untracked());
                if cursor.is_continued.get_value() {
                    router.replace(url);
                } else {
                    router.navigate(url);
                }
                cursor.is_continued.set_value(true);
                cursor.is_unsent.set(false);
            }
        });
        Effect::new(move || {
            let shown = live.past.get();
            let is_chosen_here =
                untrack(|| cursor.is_unsent.get() || router.url().at == cursor.at.get().map(Timestamp::rfc3339_millis));
            if !is_chosen_here {
                cursor.at.set(shown);
            }
        });
        cursor
    }

    fn choose(self, at: Option<Timestamp>) {
        if self.at.get_untracked() != at {
            self.at.set(at);
            self.is_unsent.set(true);
        }
    }
}

fn chart(timeline: Memo<Timeline>) -> impl IntoView {
    let container = NodeRef::<html::Div>::new();
    let canvas_ref = NodeRef::<html::Canvas>::new();
    let live = Live::current();
    let themes = ThemeState::current();
    let cursor = Cursor::new(live, Router::current());
    let width = canvas::width_of(container);
    let hovered = RwSignal::new(None);
    // Where a drag began, and whether it has moved. The chart holds still until it ends.
    let drag = RwSignal::new(None::<(i32, bool)>);
    let chart = Memo::new(move |last: Option<&TimelineChart>| match last.filter(|_| drag.read().is_some()) {
        Some(last) => TimelineChart { selected: cursor.at.get(), ..last.clone() },
        None => TimelineChart {
            timeline: timeline.get(),
            now: live.last_known_time(),
            selected: cursor.at.get(),
            utc_offset: -60_000 * js_sys::Date::new_0().get_timezone_offset() as i64,
            width: width.get(),
        },
    });
    Effect::new(move |_| {
        let chart = chart.read();
        let theme = themes.theme();
        let hovered = hovered.get();
        let area = canvas::area(canvas_ref.get().filter(|_| chart.width > 0)?, chart.width, TimelineChart::HEIGHT)?;
        chart.draw(&area, theme, hovered).ok()
    });

    let on_key = move |event: KeyboardEvent| {
        let mut times = chart.read().changes().into_iter();
        let current = cursor.at.get();
        let next = match event.key().as_str() {
            "ArrowLeft" => times.rfind(|at| current.is_none_or(|current| *at < current)).or(current),
            "ArrowRight" => times.find(|at| current.is_some_and(|current| *at > current)),
            "Home" => times.next(),
            "End" | "Escape" => None,
            _ => return,
        };
        event.prevent_default();
        cursor.is_continued.set_value(current.is_some() && next.is_some());
        hovered.set(None);
        cursor.choose(next);
    };
    let choose_at = move |x: i32| match chart.with(|chart| (chart.is_present_at(x), chart.moment_at(x))) {
        (true, _) => cursor.choose(None),
        (false, Some(at)) => cursor.choose(Some(at)),
        (false, None) => {}
    };
    let on_down = move |event: PointerEvent| {
        if let Some(canvas) = canvas_ref.get().filter(|_| event.button() == 0) {
            _ = canvas.set_pointer_capture(event.pointer_id());
            cursor.is_continued.set_value(false);
            drag.set(Some((event.offset_x(), false)));
        }
    };
    let on_move = move |event: PointerEvent| match drag.get() {
        Some((start, has_moved)) if has_moved || (event.offset_x() - start).abs() >= MIN_DRAG_DISTANCE => {
            drag.set(Some((start, true)));
            hovered.set(None);
            choose_at(event.offset_x());
        }
        Some(_) => {}
        None => hovered.set(Some(chart.read().time_at(event.offset_x()))),
    };
    let on_up = move |event: PointerEvent| {
        if drag.get().is_some() {
            hovered.set(None);
            choose_at(event.offset_x());
            drag.set(None);
        }
    };
    let label = move || {
        let when = cursor.at.get().map_or("Now".to_owned(), |at| format!("At {}", clock_time(at)));
        match chart.read().values_at(cursor.at.get().unwrap_or(Timestamp(i64::MAX))) {
            Some(TimelineValues { imbalance, covered, expected }) => {
                let imbalance = count(imbalance as usize, "percentage point");
                format!("{when}: imbalance {imbalance}, coverage {covered}/{expected}.")
            }
            None => format!("{when}: unknown."),
        }
    };
    view! {
        <div class="timeline" node_ref=container>
            <canvas
                node_ref=canvas_ref
                role="img"
                tabindex="0"
                aria-label=label
                aria-description="The arrow keys show the page at each change. Escape returns to the present."
                style:height=format!("{}px", TimelineChart::HEIGHT)
                on:pointerdown=on_down
                on:pointermove=on_move
                on:pointerup=on_up
                on:pointercancel=move |_| _ = drag.try_set(None)
                on:pointerleave=move |_| _ = hovered.try_set(None)
                on:keydown=on_key
            />
        </div>
    }
}

fn line(TimelineMark { at, kind, text, run, gap }: TimelineMark) -> impl IntoView {
    let router = Router::current();
    let description = match run.map(PageRoute::Run).or(gap.map(PageRoute::from)) {
        Some(route) => view! { <a href=router.href(route)>{text}</a> }.into_any(),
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
