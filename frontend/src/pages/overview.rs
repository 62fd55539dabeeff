//! `/`

use leptos::prelude::*;
use plimsoll_shared::link::Place;
use plimsoll_shared::view::{JobCoverage, Overview};
use plimsoll_shared::words;

use super::part;
use crate::parts::{Card, HeatmapControls, Lead, Marks, gap, heatmap, job_list, legend, mark, plain_scene, totals};
use crate::router::Router;

pub fn page(data: Memo<Overview>) -> impl IntoView {
    let (jobs, figures) = (part(data, |data| data.jobs.clone()), part(data, |data| data.totals.clone()));
    let gaps = move || {
        let with_gaps: Vec<_> = jobs.get().into_iter().filter(|job| job.missing() > 0).collect();
        // The page's own headline names the job if there is only one.
        let titled = with_gaps.len() > 1;
        with_gaps.into_iter().map(|job| gaps_of(job, titled)).collect_view()
    };
    let scene = plain_scene(part(data, |data| data.cells.clone()), Marks::default);
    view! {
        <Lead answer=part(data, |data| data.answer.clone()) />
        <div class="gaps">{gaps}</div>
        {move || totals(figures.get())}
        <div class="columns">
            <Card title="Placement" tools=HeatmapControls>
                {heatmap(scene, 560)}
                {legend(scene, None)}
            </Card>
            <Card title="System jobs">{move || job_list(&jobs.read(), false)}</Card>
        </div>
    }
}

fn gaps_of(job: JobCoverage, titled: bool) -> impl IntoView {
    let page = Router::current().href(Place::JobCoverage(job.key.clone()));
    let unlisted = job.missing().saturating_sub(job.listed().len());
    let more = (unlisted > 0)
        .then(|| view! { <a href=page.clone()>{format!("First of {}", words::count(job.missing(), "node"))}</a> });
    let title = view! { <h2>{mark(job.tone)} <a href=page>{job.key.to_string()}</a> " " {job.headline.clone()}</h2> };
    view! {
        <section class="card" aria-label=format!("Gaps of {}", job.key)>
            {(titled || unlisted > 0).then(|| view! { <header>{title} {more}</header> })}
            {job.listed().iter().map(|node| gap(&job.key, node.clone())).collect_view()}
        </section>
    }
}
