//! Percentages, meter bars, and the row of cluster totals.

use leptos::prelude::*;
use plimsoll_shared::api::ClusterTotals;
use plimsoll_shared::domain::Gauge;
use plimsoll_shared::text::{self, number};

/// Formats `part / total` as a CSS percentage.
pub fn css_percent(part: i64, total: i64) -> String {
    format!("{:.2}%", (100.0 * part as f64 / total.max(1) as f64).clamp(0.0, 100.0))
}

/// A bar that turns warm and then hot as it fills, like the map.
pub fn meter(gauge: Gauge) -> impl IntoView {
    view! {
        <span class="meter" class:warm={gauge.share() >= Some(0.75)} class:hot={gauge.share() >= Some(0.9)}>
            <span style:width=css_percent(gauge.used, gauge.of) />
        </span>
    }
}

pub fn percent_label(gauge: Gauge, uncertain: bool) -> String {
    gauge
        .share()
        .map_or("no data".to_owned(), |share| format!("{}{}", if uncertain { "≥ " } else { "" }, text::percent(share)))
}

pub fn totals(ClusterTotals { nodes, schedulable, allocs, cpu, memory, uncertain }: ClusterTotals) -> impl IntoView {
    let stat = |name: &'static str, value: String, note: String, gauge: Option<Gauge>| {
        view! {
            <div>
                <dt>{name}</dt>
                <dd>
                    <b>{value}</b>
                    <span>{note}</span>
                    {gauge.map(meter)}
                </dd>
            </div>
        }
    };
    let resource = |name, gauge: Gauge, per_unit: f64, unit: &str| {
        let [used, of] = [gauge.used, gauge.of].map(|amount| match amount as f64 / per_unit {
            small if small < 10.0 => format!("{small:.1}"),
            large => number(large.round() as i64),
        });
        stat(name, percent_label(gauge, uncertain), format!("{used} of {of} {unit}"), Some(gauge))
    };
    let allocs_note = if uncertain { "visible to this token" } else { "" };
    let unavailable_note = match nodes.saturating_sub(schedulable) {
        0 => String::new(),
        unavailable => format!("({} unavailable)", number(unavailable as i64)),
    };
    view! {
        <dl class="stats">
            {stat("Nodes", number(nodes as i64), unavailable_note, None)}
            {stat("Allocations", number(allocs as i64), allocs_note.to_owned(), None)}
            {resource("Memory allocated", memory, 1_024.0, "GB")} {resource("CPU allocated", cpu, 1_000.0, "GHz")}
        </dl>
    }
}
