//! Pieces that several pages share.

mod activity;
mod alike;
pub mod canvas;
mod comparison;
mod copy;
mod curve;
mod dialog;
mod evaluator;
mod gap;
mod heatmap;
mod jobs;
mod matrix;
mod reasons;
mod runs;
pub mod usage;

use leptos::prelude::*;
use plimsoll_shared::link::{Link, Place};
use plimsoll_shared::names::JobKey;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::view::{Answer, Destination, Gauge, LogLine, Shortcut, Tone, Totals};
use plimsoll_shared::words::{self, number};

pub use self::activity::{activity, sentence};
pub use self::alike::{alike, chips};
pub use self::comparison::comparison;
use self::copy::copy_link;
pub use self::copy::{command, copy_button, copy_markdown};
pub use self::curve::curve;
pub use self::dialog::{Dialog, complaint};
pub use self::evaluator::Evaluator;
pub use self::gap::{gap, gap_in_full};
pub use self::heatmap::{HeatmapControls, Marks, choice, heatmap, legend, plain_scene, table_switch};
pub use self::jobs::{coverage_bar, job_list};
pub use self::matrix::matrix;
pub use self::reasons::{advice, nomad_link, reasons};
pub use self::runs::{Waypoint, run_list, waypoints};
use crate::router::{Router, address};

pub fn tone_class(tone: Tone) -> &'static str {
    match tone {
        Tone::Bad => "bad",
        Tone::Unknown => "unknown",
        Tone::Warning => "warning",
        Tone::Busy => "busy",
        Tone::Good => "good",
        Tone::Neutral => "neutral",
    }
}

/// A tone as a shape and a colour.
pub fn mark(tone: Tone) -> impl IntoView {
    const DISC: &str = "M8 0a8 8 0 1 0 0 16A8 8 0 0 0 8 0z";
    let (outline, sign, word) = match tone {
        Tone::Bad => ("M4.7 0h6.6L16 4.7v6.6L11.3 16H4.7L0 11.3V4.7z", "M8 4.2v4.3M8 11.6v.1", "problem"),
        Tone::Warning => {
            ("M7.1 1.2a1 1 0 0 1 1.8 0l7 12.6a1 1 0 0 1-.9 1.5H1a1 1 0 0 1-.9-1.5z", "M8 5.8v3.7M8 12.4v.1", "warning")
        }
        Tone::Unknown => (DISC, "M5.9 6.1a2.1 2.1 0 1 1 3.2 1.8C8.4 8.3 8 8.7 8 9.3M8 12v.1", "unknown"),
        Tone::Busy => (DISC, "M8 3.8A4.2 4.2 0 1 1 3.8 8", "under way"),
        Tone::Good => (DISC, "m4.7 8.3 2.3 2.3 4.3-4.9", "good"),
        Tone::Neutral => (DISC, "M8 7.5v4.2M8 4.5v.1", "note"),
    };
    view! {
        <svg class=format!("mark {}", tone_class(tone)) viewBox="0 0 16 16" role="img" aria-label=word>
            <path d=outline />
            <path class="sign" d=sign />
        </svg>
    }
}

#[component]
pub fn Lead(#[prop(into)] answer: Signal<Answer>) -> impl IntoView {
    view! { <div class="page-top">{headline(answer)} {copy_link()}</div> }
}

/// The page's answer, which is also the tab's title.
pub fn headline(answer: Signal<Answer>) -> impl IntoView {
    let answer = Memo::new(move |_| answer.get());
    Effect::new(move || document().set_title(&format!("{} · Plimsoll", answer.read().headline)));
    view! {
        <div class="lead">
            {move || mark(answer.read().tone)} <div>
                <h1>{move || answer.read().headline.clone()}</h1>
                <p>{move || answer.read().detail.clone()}</p>
            </div>
        </div>
    }
}

/// A titled panel, with `tools` at the end of its heading.
#[component]
pub fn Card(#[prop(into)] title: String, #[prop(optional, into)] tools: ViewFn, children: Children) -> impl IntoView {
    view! {
        <section class="card" aria-label=title.clone()>
            <header>
                <h2>{title.clone()}</h2>
                {tools.run()}
            </header>
            {children()}
        </section>
    }
}

/// A card that is there only while it has nodes, with a line on what they have in common.
pub fn listing<T: Send + Sync + 'static, V: IntoView + 'static>(
    nodes: Memo<Vec<T>>,
    title: &'static str,
    meaning: &'static str,
    rows: impl Fn() -> V + Copy + Send + Sync + 'static,
) -> impl IntoView {
    view! {
        <Show when=move || !nodes.read().is_empty()>
            <Card title=title tools=move || view! { <p class="muted">{meaning}</p> }>
                {rows()}
            </Card>
        </Show>
    }
}

pub fn node_link(name: String) -> impl IntoView {
    link_to(Destination::Node(name.clone()), name)
}

/// Work that is out of sight has no page.
pub fn link_to(destination: Destination, text: String) -> impl IntoView {
    let has_page = !matches!(&destination, Destination::Job(key) if key.is_unseen());
    view! { <a href=has_page.then(|| Router::current().href(destination.into()))>{text}</a> }
}

/// In the region as this page's address names it.
pub fn shortcut(Shortcut { label, href }: Shortcut, class: &'static str) -> impl IntoView {
    view! {
        <a class=class href=Router::current().href(Link::parse(&href).place)>
            {label}
        </a>
    }
}

/// To the heatmap, with a job lit up.
pub fn map_link(job: &JobKey) -> impl IntoView + use<> {
    let map = untrack(|| Router::current().link()).to(Place::Placement).with(|lens| lens.job = Some(job.path()));
    view! {
        <a class="button small" href=address(map)>
            "On the map"
        </a>
    }
}

/// Names, each with its value.
pub fn facts(pairs: impl IntoIterator<Item = (impl IntoView + 'static, impl IntoView + 'static)>) -> AnyView {
    let pairs = pairs.into_iter().map(|(name, value)| {
        view! {
            <dt>{name}</dt>
            <dd>{value}</dd>
        }
        .into_any()
    });
    view! { <dl class="facts">{pairs.collect_view()}</dl> }.into_any()
}

/// A sentence that stands out by its mark.
pub fn remark(tone: Tone, text: String) -> impl IntoView {
    view! { <p class="caution">{mark(tone)} <span>{text}</span></p> }
}

/// The first `most` rows, until all are asked for.
pub fn some_of<T, V>(
    rows: impl Into<Signal<Vec<T>>>,
    most: usize,
    list: impl Fn(Vec<T>) -> V + Send + Sync + 'static,
) -> AnyView
where
    T: Clone + Send + Sync + 'static,
    V: IntoView + 'static,
{
    let (rows, most) = (rows.into(), RwSignal::new(most));
    let all = Memo::new(move |_| rows.read().len());
    view! {
        {move || list(rows.read().iter().take(most.get()).cloned().collect())}
        <Show when=move || { all.get() > most.get() }>
            <button class="button small more" on:click=move |_| most.set(usize::MAX)>
                {move || format!("Show all {}", number(all.get() as i64))}
            </button>
        </Show>
    }
    .into_any()
}

/// A CSS length.
pub fn percent_of(part: i64, whole: i64) -> String {
    format!("{:.2}%", (100.0 * part as f64 / whole.max(1) as f64).clamp(0.0, 100.0))
}

pub fn meter(gauge: Gauge) -> impl IntoView {
    view! {
        <span class="meter">
            <span style:width=percent_of(gauge.used, gauge.of) />
        </span>
    }
}

pub fn share(gauge: Gauge, uncertain: bool) -> String {
    gauge
        .share()
        .map_or("no data".to_owned(), |share| format!("{}{}", if uncertain { "≥ " } else { "" }, words::percent(share)))
}

pub fn totals(Totals { nodes, open, allocs, cpu, memory, uncertain }: Totals) -> impl IntoView {
    let stat = |name: &'static str, figure: String, remark: String, gauge: Option<Gauge>| {
        view! {
            <div>
                <dt>{name}</dt>
                <dd>
                    <b>{figure}</b>
                    <span>{remark}</span>
                    {gauge.map(meter)}
                </dd>
            </div>
        }
    };
    let resource = |name, gauge: Gauge, per_unit: f64, unit: &str| {
        let [used, of] = [gauge.used, gauge.of].map(|amount| match amount as f64 / per_unit {
            few if few < 10.0 => format!("{few:.1}"),
            many => number(many.round() as i64),
        });
        stat(name, share(gauge, uncertain), format!("{used} of {of} {unit}"), Some(gauge))
    };
    let standing = match nodes.saturating_sub(open) {
        0 => String::new(),
        closed => format!("({} out of service)", number(closed as i64)),
    };
    view! {
        <dl class="stats">
            {stat("Nodes", number(nodes as i64), standing, None)}
            {stat("Allocations", number(allocs as i64), (if uncertain { "in sight" } else { "" }).to_owned(), None)}
            {resource("Memory allocated", memory, 1_024.0, "GB")} {resource("CPU allocated", cpu, 1_000.0, "GHz")}
        </dl>
    }
}

/// In the reader's time zone. The date is left out if it is today's.
pub fn clock_time(at: Timestamp) -> String {
    let day =
        |date: &js_sys::Date| format!("{}-{:02}-{:02} ", date.get_full_year(), date.get_month() + 1, date.get_date());
    let date = js_sys::Date::new(&(at.0 as f64).into());
    let prefix = Some(day(&date)).filter(|then| *then != day(&js_sys::Date::new_0())).unwrap_or_default();
    format!("{prefix}{:02}:{:02}:{:02}", date.get_hours(), date.get_minutes(), date.get_seconds())
}

pub fn log(lines: Vec<LogLine>) -> impl IntoView {
    let line = |LogLine { at, text }| {
        view! {
            <li>
                <time>{clock_time(at)}</time>
                <span>{text}</span>
            </li>
        }
    };
    view! { <ol class="log">{lines.into_iter().map(line).collect_view()}</ol> }
}
