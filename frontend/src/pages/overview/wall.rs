//! The overview for a screen that nobody operates, `/?embed=1&wall=1`. It fills the screen, and does not scroll.

use leptos::prelude::*;
use plimsoll_shared::api::pages::OverviewPage;
use plimsoll_shared::chart::Scene;

use super::finding;
use crate::components::{Card, Heatmap, MapSize, PageHeader, job_summary, legend, totals};
use crate::pages::memo_of;
use crate::router::Router;

const MAX_JOBS_WITH_PROBLEMS: usize = 4;
const MAX_FINDINGS: usize = 8;

pub fn page(data: Memo<Box<OverviewPage>>) -> impl IntoView {
    let router = Router::current();
    let jobs = memo_of(data, |data| data.jobs.clone());
    let cluster_totals = memo_of(data, |data| data.totals.clone());
    let scene = Memo::new(move |_| {
        let OverviewPage { cells, highlighted_job, .. } = &**data.read();
        let query = router.url().heatmap;
        Scene { cells: cells.clone(), highlighted: highlighted_job.clone(), query, ..Scene::default() }
    });
    view! {
        <PageHeader answer=memo_of(data, |data| data.diagnosis.answer.clone()) />
        {move || totals(cluster_totals.get())}
        <section class="card wall-map" aria-label="Placement">
            <Heatmap scene=scene size=MapSize::Container />
            {legend(scene, None)}
        </section>
        <div class="stack">
            <Card title="System jobs">{job_summary(jobs, MAX_JOBS_WITH_PROBLEMS)}</Card>
            {finding::card(data, MAX_FINDINGS)}
        </div>
    }
}
