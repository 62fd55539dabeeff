//! The coverage page, `/coverage`: all system jobs, the matrix of jobs and nodes, blocked jobs and sysbatch jobs.

use leptos::prelude::*;
use plimsoll_shared::api::pages::CoveragePage;
use plimsoll_shared::api::{BlockedJob, JobCoverage};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text;
use plimsoll_shared::url::{PageRoute, PageUrl};

use super::part;
use crate::components::{Card, Evaluator, Lead, copy_markdown, job_list, listing, mark, matrix};
use crate::router::{Router, address};

pub fn page(data: Memo<CoveragePage>) -> impl IntoView {
    let router = Router::current();
    let jobs = part(data, |data| data.jobs.clone());
    let sysbatch = part(data, |data| data.sysbatch.clone());
    let blocked = part(data, |data| data.blocked.clone());
    let grid = part(data, |data| data.matrix.clone());
    let evaluable = part(data, |data| data.jobs.iter().any(|job| job.evaluable));
    let tools = move || {
        view! {
            <div class="controls">
                {move || evaluable.get().then(|| Evaluator::current().button(None, "button small primary"))}
                {copy_markdown(move || worth_telling([jobs.get(), sysbatch.get()].concat()))} {scope_switch()}
            </div>
        }
    };
    let list = move |jobs: Memo<Vec<JobCoverage>>| move || move || job_list(&jobs.read(), router.link().all_nodes);
    let waiting = move || view! { <ul class="jobs">{move || blocked.get().into_iter().map(waits).collect_view()}</ul> };
    view! {
        <Lead answer=part(data, |data| data.answer.clone()) />
        <Card title="System jobs" tools=tools>
            {list(jobs)()}
        </Card>
        <Show when=move || !grid.read().rows.is_empty() && !grid.read().columns.is_empty()>
            <Card title="Jobs on nodes" tools=|| view! { <p class="muted">"Nodes with problems are on the left."</p> }>
                {move || matrix(grid.get())}
            </Card>
        </Show>
        {listing(blocked, "Blocked jobs", "Service and batch jobs that are waiting for capacity.", waiting)}
        {listing(sysbatch, "Sysbatch jobs", "A node is covered once its allocation has completed.", list(sysbatch))}
    }
}

/// The jobs to put in a report: the unhealthy ones, or all jobs if all are healthy.
fn worth_telling(mut jobs: Vec<JobCoverage>) -> Vec<JobCoverage> {
    if jobs.iter().any(|job| job.tone != Status::Good) {
        jobs.retain(|job| job.tone != Status::Good);
    }
    jobs
}

fn waits(BlockedJob { key, unplaced, .. }: BlockedJob) -> impl IntoView {
    let state = match unplaced {
        0 => "update blocked".to_owned(),
        _ => format!("{} not placed", text::number(unplaced as i64)),
    };
    view! {
        <li>
            {mark(Status::Bad)} <a href=Router::current().href(PageRoute::Job(key.clone()))>{key.to_string()}</a>
            <b>{state}</b>
        </li>
    }
}

pub fn scope_switch() -> impl IntoView {
    let router = Router::current();
    let choice = move |label: &'static str, all_nodes: bool| {
        let href = move || address(PageUrl { all_nodes, ..router.link() });
        view! {
            <a href=href aria-current=move || (router.link().all_nodes == all_nodes).then_some("true")>
                {label}
            </a>
        }
    };
    view! {
        <div class="segments" role="group" aria-label="Count">
            {choice("Expected nodes", false)}
            {choice("All nodes", true)}
        </div>
    }
}
