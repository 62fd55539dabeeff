//! The placement page, `/placement`: the large heatmap with all of its controls.

mod toolbar;

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::api::PlacementPage;
use plimsoll_shared::chart::{HeatmapMode, HeatmapQuery, Scene};
use plimsoll_shared::domain::{Reading, Status, UsageMismatchKind};
use plimsoll_shared::text;
use strum::VariantArray;

use super::memo_of;
use crate::components::{
    Card, PageHeader, activity, heatmap, legend, list_card, node_link, segment, status_message, table_switch, totals,
    truncated_list,
};
use crate::router::Router;

const HEIGHT: i32 = 760;
/// The height in pixels that an embedded page needs for everything except the map.
const EMBED_CHROME_HEIGHT: i32 = 210;

pub fn page(data: Memo<Box<PlacementPage>>) -> impl IntoView {
    let router = Router::current();
    let scene = Memo::new(move |_| Scene::new(&data.read(), router.url().heatmap));
    let unknown = memo_of(data, |data| data.unknown_job.clone());
    let unknown_job = move || {
        unknown.get().map(|job| status_message(Status::Unknown, format!("There is no job {job} to highlight.")))
    };
    let header = view! { <PageHeader answer=memo_of(data, |data| data.answer.clone()) /> };
    if untrack(|| router.url()).embed {
        let height = window()
            .inner_height()
            .ok()
            .and_then(|height| height.as_f64())
            .map_or(HEIGHT, |height| height as i32 - EMBED_CHROME_HEIGHT);
        let map = view! {
            <section class="card" aria-label="Placement">
                {unknown_job}
                {polling_status(scene)}
                {heatmap(scene, height)}
                {legend(scene, None)}
            </section>
        };
        return (header, map).into_any();
    }
    let cluster_totals = memo_of(data, |data| data.totals.clone());
    view! {
        {header}
        {move || totals(cluster_totals.get())}
        <Card title="Placement" tools=move || view_controls(scene)>
            {toolbar::toolbar(data)}
            {unknown_job}
            {polling_status(scene)}
            {heatmap(scene, HEIGHT)}
            {legend(scene, None)}
        </Card>
        {UsageMismatchKind::VARIANTS.iter().map(|kind| usage_mismatches(scene, *kind)).collect_view()}
        {activity(memo_of(data, |data| data.activity.clone()))}
    }
    .into_any()
}

fn view_controls(scene: Memo<Scene>) -> impl IntoView {
    let router = Router::current();
    let shown = Memo::new(move |_| scene.read().filtered_cells().len());
    let mode = move |&mode: &HeatmapMode| {
        let is_current = move |query: &HeatmapQuery| match query.mode {
            None if !query.table => query.mode_for(shown.get()) == mode,
            requested => requested.unwrap_or_default() == mode,
        };
        segment(mode.label(), move |query| query.mode = Some(mode), is_current)
    };
    view! {
        <div class="controls">
            <div class="segments" role="group" aria-label="View">
                {HeatmapMode::ALL.iter().map(mode).collect_view()}
            </div>
            {table_switch()}
            <a class="button small" href=move || router.export_url("heatmap.svg") target="_blank">
                "SVG"
            </a>
        </div>
    }
}

/// The status of usage polling: how many clients have not responded yet, or the most common reason for missing data.
fn polling_status(scene: Memo<Scene>) -> impl IntoView {
    let message = Memo::new(move |_| {
        let scene = scene.read();
        let resource = Some(scene.query.metric).filter(|metric| metric.is_measured())?.resource();
        let shown = scene.filtered_cells();
        let hosts = shown.iter().filter(|cell| cell.status.is_up());
        let hosts = hosts
            .map(|cell| cell.usage.as_ref().map_or(&Reading::Awaited, |usage| &resource.measured(usage).host))
            .collect_vec();
        let awaited = hosts.iter().filter(|reading| ***reading == Reading::Awaited).count();
        let problems = hosts.iter().filter_map(|reading| reading.why()).collect_vec();
        let most_common = problems.iter().counts().into_iter().max_by_key(|(why, count)| (*count, *why));
        match most_common {
            _ if awaited > 0 => Some((Status::Busy, format!("Waiting for {}.", text::count(awaited, "client")))),
            Some((why, count)) => {
                let prefix = if count < problems.len() { format!("For {count}: ") } else { String::new() };
                Some((
                    Status::Unknown,
                    format!("No usable measurement for {}. {prefix}{why}", text::count(problems.len(), "node")),
                ))
            }
            None => Some((Status::Neutral, "Measured use of each host, as a percentage of its total.".to_owned())),
        }
    });
    move || message.get().map(|(status, text)| status_message(status, text))
}

fn usage_mismatches(scene: Memo<Scene>, kind: UsageMismatchKind) -> impl IntoView {
    let nodes = Memo::new(move |_| {
        let scene = scene.read();
        let shown = if scene.query.metric.is_measured() { scene.filtered_cells() } else { Vec::new() };
        let found = shown.into_iter().flat_map(|cell| {
            let all = cell.usage.iter().flat_map(|usage| &usage.contrasts);
            all.filter(|mismatch| mismatch.kind == kind).map(|mismatch| (cell.name.clone(), mismatch.message.clone()))
        });
        found.collect::<Vec<_>>()
    });
    let row = |(name, message): (String, String)| {
        view! {
            <li>
                <span>{node_link(name)} ": " {message}</span>
            </li>
        }
    };
    let list = move |nodes: Vec<_>| view! { <ul class="log">{nodes.into_iter().map(row).collect_view()}</ul> };
    let subtitle = match kind {
        UsageMismatchKind::UsedAboveAllocated => {
            "Nomad will place more here. Look for tasks that request too little, or processes outside Nomad."
        }
        UsageMismatchKind::UsedBelowAllocated => {
            "Nomad can place little more here. These nodes' jobs may request more than they need."
        }
    };
    list_card(nodes, kind.label(), subtitle, move || truncated_list(nodes, 10, list))
}
