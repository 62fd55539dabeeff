//! The list of system jobs, with a coverage bar for each.

use leptos::prelude::*;
use plimsoll_shared::api::JobCoverage;
use plimsoll_shared::domain::CoverageState;
use plimsoll_shared::url::PageRoute;

use super::{css_percent, status_icon};
use crate::router::Router;

/// If `all_nodes` is true, coverage is shown out of all nodes in the region, not only the expected ones.
pub fn job_list(jobs: &[JobCoverage], all_nodes: bool) -> impl IntoView + use<> {
    let router = Router::current();
    let row = |job: &JobCoverage| {
        let node_count = job.expected + job.unavailable + job.excluded;
        let ratio = if all_nodes { format!("{}/{node_count}", job.covered) } else { job.headline.clone() };
        let excluded = (job.excluded > 0).then(|| format!(" {} excluded.", job.excluded));
        view! {
            <li>
                {status_icon(job.tone)}
                <a href=router.href(PageRoute::JobCoverage(job.key.clone()))>{job.key.to_string()}</a>
                <b>{ratio}</b> {coverage_bar(job, all_nodes)}
                <span class="summary">{job.summary.clone()} {excluded}</span>
            </li>
        }
    };
    view! {
        <ul class="jobs">{jobs.iter().map(row).collect_view()}</ul>
        {jobs.is_empty().then(|| view! { <p class="empty">"No system jobs were found."</p> })}
    }
}

pub fn coverage_bar(job: &JobCoverage, all_nodes: bool) -> impl IntoView + use<> {
    let is_shown =
        |(state, count): &(&str, usize)| *count > 0 && (all_nodes || *state != CoverageState::Excluded.into_str());
    let bars = job.counts_by_state().into_iter().filter(is_shown);
    let total = bars.clone().map(|(_, count)| count as i64).sum();
    let bars = bars.map(|(state, count)| view! { <span class=state style:width=css_percent(count as i64, total) /> });
    view! {
        <span class="coverage-bar" class:incomplete=!job.complete aria-hidden="true">
            {bars.collect_view()}
        </span>
    }
}
