//! Percentages, meter bars, and the row of cluster totals.

use leptos::prelude::*;
use plimsoll_shared::api::ClusterTotals;
use plimsoll_shared::domain::Gauge;
use plimsoll_shared::text::{self, number};

/// Formats `part / total` as a CSS percentage.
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
        .map_or("no data".to_owned(), |share| format!("{}{}", if uncertain { "≥ " } else { "" }, text::percent(share)))
}

pub fn totals(
    ClusterTotals { nodes, schedulable: open, allocs, cpu, memory, uncertain }: ClusterTotals,
) -> impl IntoView {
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
        closed => format!("({} unavailable)", number(closed as i64)),
    };
    view! {
        <dl class="stats">
            {stat("Nodes", number(nodes as i64), standing, None)}
            {stat("Allocations", number(allocs as i64), (if uncertain { "visible to this token" } else { "" }).to_owned(), None)}
            {resource("Memory allocated", memory, 1_024.0, "GB")} {resource("CPU allocated", cpu, 1_000.0, "GHz")}
        </dl>
    }
}
