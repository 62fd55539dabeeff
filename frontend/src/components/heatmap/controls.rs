//! The links that change what a heatmap shows.

use leptos::prelude::*;
use plimsoll_shared::chart::{HeatmapQuery, Metric, NodeField};

use crate::router::{Router, address};

/// One option of a segmented control. It is a link that changes the heatmap parameters in the URL.
pub fn choice(
    label: &'static str,
    change: impl Fn(&mut HeatmapQuery) + Send + Sync + 'static,
    is_current: impl Fn(&HeatmapQuery) -> bool + Send + Sync + 'static,
) -> impl IntoView {
    let router = Router::current();
    view! {
        <a
            href=move || address(router.link().with_heatmap(&change))
            aria-current=move || is_current(&router.link().heatmap).then_some("true")
        >
            {label}
        </a>
    }
}

pub fn table_switch() -> impl IntoView {
    let side = |label, table| choice(label, move |lens| lens.table = table, move |lens| lens.table == table);
    view! {
        <div class="segments" role="group" aria-label="Show as">
            {[side("Map", false), side("Table", true)]}
        </div>
    }
}

/// The reduced set of controls for a small heatmap.
#[component]
pub fn HeatmapControls() -> impl IntoView {
    let metric = |it: Metric| choice(it.label(), move |lens| lens.metric = it, move |lens| lens.metric == it);
    let field = |(field, _, label): (NodeField, _, _)| {
        let wanted = field.clone();
        choice(label, move |lens| lens.grouping = wanted.clone(), move |lens| lens.grouping == field)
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
