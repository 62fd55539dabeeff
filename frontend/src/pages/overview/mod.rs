//! The overview page, `/`: the cluster's totals and its map, beside the system jobs and the findings.

mod finding;
mod wall;

use leptos::prelude::*;
use plimsoll_shared::api::pages::OverviewPage;
use plimsoll_shared::chart::Scene;

use super::memo_of;
use crate::components::{
    Card, Heatmap, HeatmapControls, Highlights, PageHeader, job_summary, legend, small_scene, totals,
};
use crate::router::Router;

/// More rows than this would push the findings off the first screen.
const MAX_JOBS_WITH_PROBLEMS: usize = 4;

pub fn page(data: Memo<Box<OverviewPage>>) -> AnyView {
    let router = Router::current();
    if untrack(|| router.url()).wall {
        return wall::page(data).into_any();
    }
    let jobs = memo_of(data, |data| data.jobs.clone());
    let cluster_totals = memo_of(data, |data| data.totals.clone());
    let marked = Memo::new(move |_| {
        let id = router.url().finding?;
        let data = data.read();
        let finding = data.diagnosis.findings.iter().find(|finding| finding.id == id)?;
        Some(Scene::ids_of(&data.cells, &finding.nodes))
    });
    let scene = small_scene(memo_of(data, |data| data.cells.clone()), move || {
        let ringed = marked.get().unwrap_or_default();
        Highlights { fades_others: !ringed.is_empty(), ..Highlights::rings(ringed) }
    });
    view! {
        <PageHeader answer=memo_of(data, |data| data.diagnosis.answer.clone()) />
        <div class="overview">
            <div class="stack map-column">
                {move || totals(cluster_totals.get())} <Card title="Placement" tools=HeatmapControls>
                    <Heatmap scene=scene />
                    {legend(scene, Some("in the open finding"))}
                </Card>
            </div>
            <div class="stack">
                <Card title="System jobs">{job_summary(jobs, MAX_JOBS_WITH_PROBLEMS)}</Card>
                {finding::card(data, usize::MAX)}
            </div>
        </div>
    }
    .into_any()
}
