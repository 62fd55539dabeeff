//! The coverage page, `/coverage`: all system jobs, the matrix of jobs and nodes, blocked jobs and sysbatch jobs.

use leptos::prelude::*;
use plimsoll_shared::api::markdown::jobs_to_report;
use plimsoll_shared::api::pages::{CoveragePage, CoverageRow};
use plimsoll_shared::api::{BlockedJob, LinkTarget};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text;
use plimsoll_shared::url::PageUrl;

use super::memo_of;
use crate::components::{
    Card, PageHeader, ReevaluateDialog, copy_markdown, job_list, link_to, list_card, matrix, status_icon,
};
use crate::router::{Router, with_base_path};

pub fn page(data: Memo<CoveragePage>) -> impl IntoView {
    let router = Router::current();
    let jobs = memo_of(data, |data| data.jobs.clone());
    let sysbatch = memo_of(data, |data| data.sysbatch.clone());
    let blocked = memo_of(data, |data| data.blocked.clone());
    let grid = memo_of(data, |data| data.matrix.clone());
    let evaluable = memo_of(data, |data| data.jobs.iter().any(|row| row.job.evaluable));
    let report = move || jobs_to_report(jobs.get().into_iter().chain(sysbatch.get()).map(|row| row.job).collect());
    let tools = move || {
        view! {
            <div class="controls">
                {move || evaluable.get().then(|| ReevaluateDialog::current().button(None, "button small primary"))}
                {copy_markdown(report)} {scope_switch()}
            </div>
        }
    };
    let list = move |jobs: Memo<Vec<CoverageRow>>| move || move || job_list(&jobs.read(), router.url().all_nodes);
    let blocked_list =
        move || view! { <ul class="jobs">{move || blocked.get().into_iter().map(blocked_job_row).collect_view()}</ul> };
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <Card title="System jobs" tools=tools>
            {list(jobs)()}
        </Card>
        <Show when=move || !grid.read().rows.is_empty() && !grid.read().columns.is_empty()>
            <Card title="Jobs on nodes" tools=|| view! { <p class="muted">"Nodes with problems are on the left."</p> }>
                {move || matrix(grid.get())}
            </Card>
        </Show>
        {list_card(blocked, "Blocked jobs", "Service and batch jobs that are waiting for capacity.", blocked_list)}
        {list_card(sysbatch, "Sysbatch jobs", "A node is covered once its allocation has completed.", list(sysbatch))}
    }
}

fn blocked_job_row(BlockedJob { key, unplaced, .. }: BlockedJob) -> impl IntoView {
    let state = match unplaced {
        0 => "update blocked".to_owned(),
        _ => format!("{} not placed", text::number(unplaced as i64)),
    };
    view! {
        <li>
            {status_icon(Status::Bad)}
            <p class="count">{link_to(LinkTarget::Job(key.clone()), key.to_string())} " " <b>{state}</b></p>
        </li>
    }
}

/// The switch between counting only the expected nodes and counting all nodes.
pub fn scope_switch() -> impl IntoView {
    let router = Router::current();
    let choice = move |label: &'static str, all_nodes: bool| {
        let href = move || with_base_path(PageUrl { all_nodes, ..router.url() });
        view! {
            <a href=href aria-current=move || (router.url().all_nodes == all_nodes).then_some("true")>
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
