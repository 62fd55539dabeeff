//! The overview page, `/`: findings, cluster totals, the timeline, a small heatmap and the system jobs.

mod finding;
mod timeline;

use leptos::prelude::*;
use plimsoll_shared::api::pages::OverviewPage;
use plimsoll_shared::domain::Status;

use super::part;
use crate::components::{Card, HeatmapControls, Lead, Marks, heatmap, job_list, legend, plain_scene, remark, totals};

pub fn page(data: Memo<Box<OverviewPage>>) -> impl IntoView {
    let jobs = part(data, |data| data.jobs.clone());
    let figures = part(data, |data| data.totals.clone());
    let unchecked = part(data, |data| data.diagnosis.unchecked.clone());
    let scene = plain_scene(part(data, |data| data.cells.clone()), Marks::default);
    view! {
        <Lead answer=part(data, |data| data.diagnosis.answer.clone()) />
        {finding::list(part(data, |data| data.diagnosis.findings.clone()))}
        {move || unchecked.get().into_iter().map(|note| remark(Status::Unknown, note)).collect_view()}
        {move || totals(figures.get())}
        <div class="columns">
            <div class="stack">
                {timeline::card(part(data, |data| data.timeline.clone()))}
                <Card title="Placement" tools=HeatmapControls>
                    {heatmap(scene, 560)}
                    {legend(scene, None)}
                </Card>
            </div>
            <Card title="System jobs">{move || job_list(&jobs.read(), false)}</Card>
        </div>
    }
}
