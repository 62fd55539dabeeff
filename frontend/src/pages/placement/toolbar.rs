//! The controls of the large heatmap. They have no state of their own: each reads and writes the URL.

use leptos::prelude::*;
use plimsoll_shared::api::PlacementPage;
use plimsoll_shared::chart::{HeatmapMode, HeatmapQuery, Metric, NodeField, Scene, SortOrder, Theme};
use plimsoll_shared::domain::MaintenanceKind;
use plimsoll_shared::url::{MaintenanceQuery, PageRoute};

use super::super::memo_of;
use crate::components::{Choice, filter_field, heatmap_export_url, segment, select_field, table_switch};
use crate::live::Live;
use crate::router::{Router, with_parameters};
use crate::theme::ThemeState;

pub fn toolbar(data: Memo<Box<PlacementPage>>, scene: Memo<Scene>) -> impl IntoView {
    let router = Router::current();
    let query = Memo::new(move |_| router.url().heatmap);
    let tags = memo_of(data, |data| data.tags.clone());
    let jobs = memo_of(data, |data| data.jobs.clone());
    let highlighted_job = memo_of(data, |data| data.highlighted_job.clone());
    let pair = |key: &str, label: &str| (key.to_owned(), label.to_owned());

    let metrics = move || Metric::ALL.iter().map(|choice| pair(choice.key(), choice.label())).collect();
    let orders = move || SortOrder::ALL.iter().map(|choice| pair(choice.key(), choice.label())).collect();
    let fields = move || {
        let built_in = NodeField::BUILT_IN.into_iter().map(|(_, key, label)| pair(key, label));
        built_in.chain(tags.read().iter().map(|key| pair(key, key))).collect()
    };
    let all_jobs = move || {
        let named = jobs.read().iter().map(|job| (job.path(), job.to_string())).collect::<Vec<_>>();
        std::iter::once(pair("", "No job")).chain(named).collect()
    };
    let job = move || {
        let requested = query.read().job.clone().unwrap_or_default();
        highlighted_job.get().filter(|job| job.matches_name(&job.job, &requested)).map_or(requested, |job| job.path())
    };
    // On a phone the controls are folded, so that the map is on the first screen.
    let is_unfolded = RwSignal::new(false);
    view! {
        <div class="toolbar" class:folded=move || !is_unfolded.get()>
            {modes(scene)}
            <button
                class="button small unfold"
                aria-expanded=move || is_unfolded.get().to_string()
                on:click=move |_| is_unfolded.update(|is_unfolded| *is_unfolded = !*is_unfolded)
            >
                "Options"
            </button>
            {select(
                "Colour by",
                metrics,
                move || query.read().metric.key().to_owned(),
                |query, key| {
                    query.metric = Metric::parse(key).unwrap_or_default();
                },
            )}
            {select(
                "Group by",
                fields,
                move || query.read().grouping.key().to_owned(),
                |query, key| {
                    query.grouping = NodeField::parse(key).unwrap_or_default();
                },
            )}
            {select(
                "Sort by",
                orders,
                move || query.read().order.key().to_owned(),
                |query, key| {
                    query.order = SortOrder::parse(key).unwrap_or_default();
                },
            )} {select("Highlight", all_jobs, job, |query, key| query.job = (!key.is_empty()).then(|| key.to_owned()))}
            {filter_field(
                "name, job=web, memory>90",
                HeatmapQuery::MAX_FILTER_LENGTH,
                |url, text| url.with_heatmap(|query| query.filter = text),
            )} <div class="controls">{table_switch()} {svg_link(scene)} {drain_link(query)}</div>
        </div>
    }
}

fn modes(scene: Memo<Scene>) -> impl IntoView {
    let shown = Memo::new(move |_| scene.read().filtered_cells().len());
    let mode = move |&mode: &HeatmapMode| {
        let is_current = move |query: &HeatmapQuery| match query.mode {
            None if !query.table => query.mode_for(shown.get()) == mode,
            requested => requested.unwrap_or_default() == mode,
        };
        segment(mode.label(), move |query| query.mode = Some(mode), is_current)
    };
    view! {
        <div class="segments" role="group" aria-label="View">
            {HeatmapMode::ALL.iter().map(mode).collect_view()}
        </div>
    }
}

/// Previews a drain of the nodes that the filter leaves on the map.
fn drain_link(query: Memo<HeatmapQuery>) -> impl IntoView {
    let router = Router::current();
    let live = Live::current();
    move || {
        let filter =
            Some(query.read().filter.trim().to_owned()).filter(|filter| !filter.is_empty() && !live.is_past())?;
        let drain =
            MaintenanceQuery { filter: Some(filter), ..MaintenanceQuery::of(MaintenanceKind::Drain, Vec::new()) };
        Some(view! { <a class="button small" href=router.href(PageRoute::MaintenancePlan(drain))>"Drain these…"</a> })
    }
}

fn svg_link(scene: Memo<Scene>) -> impl IntoView {
    let router = Router::current();
    let themes = ThemeState::current();
    let href = move || {
        let url = heatmap_export_url(router, "heatmap.svg", &scene.read());
        if themes.theme() == Theme::Dark { with_parameters(url, "theme=dark") } else { url }
    };
    view! {
        <a class="button small" href=href target="_blank">
            "SVG"
        </a>
    }
}

/// A drop-down list that sets one of the heatmap's parameters.
fn select(
    label: &'static str,
    choices: impl Fn() -> Vec<Choice> + Send + Sync + 'static,
    current: impl Fn() -> String + Send + Sync + 'static,
    choose: fn(&mut HeatmapQuery, &str),
) -> impl IntoView {
    let router = Router::current();
    select_field(label, choices, current, move |key| router.change_heatmap(|query| choose(query, &key)))
}
