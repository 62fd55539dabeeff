//! The placement page, `/placement`: the large heatmap with all of its controls, and a side panel for one node.

mod panel;
mod toolbar;
mod usage;

use leptos::prelude::*;
use plimsoll_shared::api::PlacementPage;
use plimsoll_shared::chart::{Scene, Selectable};
use plimsoll_shared::domain::Status;
use plimsoll_shared::url::PageUrl;

use super::memo_of;
use crate::components::{Heatmap, PageHeader, activity, legend, status_message, totals};
use crate::lazy::{lazy, nothing};
use crate::router::Router;

pub fn page(data: Memo<Box<PlacementPage>>) -> impl IntoView {
    let router = Router::current();
    let is_embedded = untrack(|| router.url()).embed;
    let scene = Memo::new(move |_| {
        let PageUrl { heatmap, node, .. } = router.url();
        let data = data.read();
        Scene {
            ringed: if node.is_some() { Scene::ids_of(&data.cells, node.as_slice()) } else { Vec::new() },
            selectable: if is_embedded { Selectable::Nothing } else { Selectable::Nodes },
            ..Scene::new(&data, heatmap)
        }
    });
    let select = move |names: Vec<String>| router.navigate(PageUrl { node: names.into_iter().next(), ..router.url() });
    let unknown = memo_of(data, |data| data.unknown_job.clone());
    let unknown_job = move || {
        unknown.get().map(|job| status_message(Status::Unknown, format!("There is no job {job} to highlight.")))
    };
    let is_measured = Memo::new(move |_| scene.read().query.metric.is_measured());
    let header = view! { <PageHeader answer=memo_of(data, |data| data.answer.clone()) /> };
    let map = view! {
        <section class="card" aria-label="Placement">
            {unknown_job}
            <Heatmap scene=scene on_select=select />
            {legend(scene, None)}
            <Show when=move || is_measured.get()>{lazy(usage::load_polling_status, scene, nothing)}</Show>
        </section>
    };
    if is_embedded {
        return (header, map).into_any();
    }
    let cluster_totals = memo_of(data, |data| data.totals.clone());
    let has_panel = Memo::new(move |_| router.url().node.is_some());
    // The side column is always there, so that no cell moves when the panel opens.
    view! {
        {header}
        {toolbar::toolbar(data, scene)}
        <div class="placement">
            <div class="stack">
                {map} <Show when=move || is_measured.get()>{lazy(usage::load_mismatches, scene, nothing)}</Show>
            </div>
            <Show when=move || has_panel.get()>{lazy(panel::load, (), nothing)}</Show>
            <div class="stack side" class:covered-by-panel=has_panel>
                {move || totals(cluster_totals.get())}
                {activity(memo_of(data, |data| data.activity.clone()))}
            </div>
        </div>
    }
    .into_any()
}
