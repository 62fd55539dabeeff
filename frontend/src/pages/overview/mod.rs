//! The overview page, `/`: findings, cluster totals, the timeline, a small heatmap and the system jobs.

mod finding;
mod timeline;

use leptos::prelude::*;
use plimsoll_shared::api::pages::OverviewPage;
use plimsoll_shared::domain::Status;

use super::memo_of;
use crate::components::{
    Card, HeatmapControls, Highlights, PageHeader, heatmap, job_list, legend, small_scene, status_message, totals,
};

pub fn page(data: Memo<Box<OverviewPage>>) -> impl IntoView {
    let jobs = memo_of(data, |data| data.jobs.clone());
    let cluster_totals = memo_of(data, |data| data.totals.clone());
    let unchecked = memo_of(data, |data| data.diagnosis.unchecked.clone());
    let scene = small_scene(memo_of(data, |data| data.cells.clone()), Highlights::default);
    view! {
        <PageHeader answer=memo_of(data, |data| data.diagnosis.answer.clone()) />
        {finding::list(memo_of(data, |data| data.diagnosis.findings.clone()))}
        {move || unchecked.get().into_iter().map(|note| status_message(Status::Unknown, note)).collect_view()}
        {move || totals(cluster_totals.get())}
        <div class="columns">
            <div class="stack">
                {timeline::card(memo_of(data, |data| data.timeline.clone()))}
                <Card title="Placement" tools=HeatmapControls>
                    {heatmap(scene, 560)}
                    {legend(scene, None)}
                </Card>
            </div>
            <Card title="System jobs">{move || job_list(&jobs.read(), false)}</Card>
        </div>
    }
}
