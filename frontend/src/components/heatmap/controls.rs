//! The links that change what a heatmap shows.

use leptos::prelude::*;
use plimsoll_shared::chart::{HeatmapQuery, Metric, NodeField};

use crate::router::{Router, with_base_path};

/// One option of a segmented control. It is a link that changes the heatmap parameters in the URL.
pub fn segment(
    label: &'static str,
    change: impl Fn(&mut HeatmapQuery) + Send + Sync + 'static,
    is_current: impl Fn(&HeatmapQuery) -> bool + Send + Sync + 'static,
) -> impl IntoView {
    let router = Router::current();
    view! {
        <a
            href=move || with_base_path(router.url().with_heatmap(&change))
            aria-current=move || is_current(&router.url().heatmap).then_some("true")
        >
            {label}
        </a>
    }
}

pub fn table_switch() -> impl IntoView {
    let option = |label, table| segment(label, move |query| query.table = table, move |query| query.table == table);
    view! {
        <div class="segments" role="group" aria-label="Show as">
            {[option("Map", false), option("Table", true)]}
        </div>
    }
}

/// The reduced set of controls for a small heatmap.
#[component]
pub fn HeatmapControls() -> impl IntoView {
    let metric = |metric: Metric| {
        segment(metric.label(), move |query| query.metric = metric, move |query| query.metric == metric)
    };
    let field = |(field, _, label): (NodeField, _, _)| {
        let wanted = field.clone();
        segment(label, move |query| query.grouping = wanted.clone(), move |query| query.grouping == field)
    };
    let [pool, datacenter, ..] = NodeField::BUILT_IN;
    view! {
        <div class="controls">
            <div class="segments" role="group" aria-label="Colour by">
                {[Metric::Memory, Metric::Cpu].map(metric)}
            </div>
            <div class="segments" role="group" aria-label="Group by">
                {[pool, datacenter].map(field)}
            </div>
            {table_switch()}
        </div>
    }
}
