//! The placement page, `/placement`: the large heatmap with all of its controls.

mod toolbar;

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::api::PlacementPage;
use plimsoll_shared::chart::{HeatmapMode, HeatmapQuery, Scene};
use plimsoll_shared::domain::{Reading, Status, UsageMismatchKind};
use plimsoll_shared::text;

use super::part;
use crate::components::{
    Card, Lead, activity, choice, heatmap, legend, listing, node_link, remark, some_of, table_switch, totals,
};
use crate::router::Router;

const HEIGHT: i32 = 760;
/// The height in pixels that an embedded page needs for everything except the map.
const AROUND: i32 = 210;

pub fn page(data: Memo<Box<PlacementPage>>) -> impl IntoView {
    let router = Router::current();
    let scene = Memo::new(move |_| Scene::new(&data.read(), router.link().heatmap));
    let unknown = part(data, |data| data.unknown_job.clone());
    let unknown_job =
        move || unknown.get().map(|job| remark(Status::Unknown, format!("There is no job {job} to highlight.")));
    let lead = view! { <Lead answer=part(data, |data| data.answer.clone()) /> };
    if untrack(|| router.link()).embed {
        let height =
            window().inner_height().ok().and_then(|height| height.as_f64()).map_or(HEIGHT, |it| it as i32 - AROUND);
        let map = view! {
            <section class="card" aria-label="Placement">
                {unknown_job}
                {measuring(scene)}
                {heatmap(scene, height)}
                {legend(scene, None)}
            </section>
        };
        return (lead, map).into_any();
    }
    let figures = part(data, |data| data.totals.clone());
    view! {
        {lead}
        {move || totals(figures.get())}
        <Card title="Placement" tools=move || views(scene)>
            {toolbar::toolbar(data)}
            {unknown_job}
            {measuring(scene)}
            {heatmap(scene, HEIGHT)}
            {legend(scene, None)}
        </Card>
        {UsageMismatchKind::ALL.map(|kind| contrasts(scene, kind))}
        {activity(part(data, |data| data.activity.clone()))}
    }
    .into_any()
}

fn views(scene: Memo<Scene>) -> impl IntoView {
    let router = Router::current();
    let shown = Memo::new(move |_| scene.read().filtered_cells().len());
    let mode = move |&mode: &HeatmapMode| {
        let is_current = move |lens: &HeatmapQuery| match lens.mode {
            None if !lens.table => lens.mode_for(shown.get()) == mode,
            asked => asked.unwrap_or_default() == mode,
        };
        choice(mode.label(), move |lens| lens.mode = Some(mode), is_current)
    };
    view! {
        <div class="controls">
            <div class="segments" role="group" aria-label="View">
                {HeatmapMode::ALL.iter().map(mode).collect_view()}
            </div>
            {table_switch()}
            <a class="button small" href=move || router.export("heatmap.svg") target="_blank">
                "SVG"
            </a>
        </div>
    }
}

/// The status of usage polling: how many clients have not responded yet, or the most common reason for missing data.
fn measuring(scene: Memo<Scene>) -> impl IntoView {
    let told = Memo::new(move |_| {
        let scene = scene.read();
        let resource = Some(scene.query.metric).filter(|metric| metric.is_measured())?.resource();
        let shown = scene.filtered_cells();
        let hosts = shown.iter().filter(|cell| cell.status.is_up());
        let hosts = hosts
            .map(|cell| cell.usage.as_ref().map_or(&Reading::Awaited, |it| &resource.measured(it).host))
            .collect_vec();
        let awaited = hosts.iter().filter(|reading| ***reading == Reading::Awaited).count();
        let lacking = hosts.iter().filter_map(|reading| reading.why()).collect_vec();
        let commonest = lacking.iter().counts().into_iter().max_by_key(|(why, count)| (*count, *why));
        match commonest {
            _ if awaited > 0 => Some((Status::Busy, format!("Waiting for {}.", text::count(awaited, "client")))),
            Some((why, count)) => {
                let most = if count < lacking.len() { format!("For {count}: ") } else { String::new() };
                Some((
                    Status::Unknown,
                    format!("No usable measurement for {}. {most}{why}", text::count(lacking.len(), "node")),
                ))
            }
            None => Some((Status::Neutral, "Measured use of each host, as a percentage of its total.".to_owned())),
        }
    });
    move || told.get().map(|(tone, text)| remark(tone, text))
}

fn contrasts(scene: Memo<Scene>, kind: UsageMismatchKind) -> impl IntoView {
    let nodes = Memo::new(move |_| {
        let scene = scene.read();
        let shown = if scene.query.metric.is_measured() { scene.filtered_cells() } else { Vec::new() };
        let found = shown.into_iter().flat_map(|cell| {
            let all = cell.usage.iter().flat_map(|usage| &usage.contrasts);
            all.filter(|it| it.kind == kind).map(|it| (cell.name.clone(), it.message.clone()))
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
    let meaning = match kind {
        UsageMismatchKind::UsedAboveAllocated => {
            "Nomad will place more here. Look for tasks that request too little, or processes outside Nomad."
        }
        UsageMismatchKind::UsedBelowAllocated => {
            "Nomad can place little more here. These nodes' jobs may request more than they need."
        }
    };
    listing(nodes, kind.label(), meaning, move || some_of(nodes, 10, list))
}
