//! Times in the user's time zone, and logs with a time on each line.

use leptos::prelude::*;
use plimsoll_shared::domain::LogLine;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use super::layout::FoldedCard;

/// Formats a time in the user's time zone, and names the zone. The date is omitted if it is today.
pub fn clock_time(at: Timestamp) -> String {
    let day =
        |date: &js_sys::Date| format!("{}-{:02}-{:02} ", date.get_full_year(), date.get_month() + 1, date.get_date());
    let date = js_sys::Date::new(&(at.0 as f64).into());
    let prefix = Some(day(&date)).filter(|date| *date != day(&js_sys::Date::new_0())).unwrap_or_default();
    let zone = text::utc_offset(-date.get_timezone_offset() as i64);
    format!("{prefix}{:02}:{:02}:{:02}\u{a0}{zone}", date.get_hours(), date.get_minutes(), date.get_seconds())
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

pub fn folded_log(lines: Memo<Vec<LogLine>>) -> impl IntoView {
    view! {
        <FoldedCard title="Log" note=Signal::derive(move || text::count(lines.read().len(), "line"))>
            <div class="scroll" tabindex="0" role="group" aria-label="The lines of the log">
                {move || log(lines.get())}
            </div>
        </FoldedCard>
    }
}
