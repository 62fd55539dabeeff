//! Lists of system jobs: each job's count, and why it is missing from nodes.

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::api::JobCoverage;
use plimsoll_shared::api::pages::{CoverageRow, GapLine};
use plimsoll_shared::domain::{CoverageState, Scope, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::{ReevaluateDialog, breakable, css_percent, node_link, status_icon, truncated_list, without_node_domain};
use crate::live::Live;
use crate::router::Router;

const MAX_COMPLETE_JOBS: usize = 12;

/// A row for each job, with a bar. If `all_nodes` is true, coverage is out of all nodes, not only the expected ones.
pub fn job_list(rows: &[CoverageRow], all_nodes: bool) -> impl IntoView + use<> {
    let previous = std::iter::once(None).chain(rows.iter().map(Some));
    let items = rows.iter().zip(previous).map(|(row, previous)| {
        let is_repeated = previous.is_some_and(|previous| has_same_remark(previous, row));
        job_row(row, all_nodes, Some(coverage_bar(&row.job, all_nodes).into_any()), is_repeated)
    });
    view! {
        <ul class="jobs">{items.collect_view()}</ul>
        {rows.is_empty().then(|| view! { <p class="empty">"No system jobs were found."</p> })}
    }
}

/// The short form: a row for each of the first `limit` jobs with a problem, and only a count for the others.
pub fn job_summary(rows: Memo<Vec<CoverageRow>>, limit: usize) -> impl IntoView {
    let is_complete = |row: &CoverageRow| row.job.tone == Status::Good;
    let complete_jobs = Memo::new(move |_| rows.get().into_iter().filter(is_complete).collect::<Vec<_>>());
    // One node that is down gives every job the same remark. Such jobs share a row.
    let groups = Memo::new(move |_| {
        let others = rows.get().into_iter().filter(|row| !is_complete(row)).collect_vec();
        others.chunk_by(has_same_remark).map(<[_]>::to_vec).collect::<Vec<_>>()
    });
    let problems = |groups: Vec<Vec<CoverageRow>>| {
        let item = |group: &Vec<CoverageRow>| match &group[..] {
            [only] => job_row(only, false, None, false).into_any(),
            several => shared_row(several).into_any(),
        };
        view! { <ul class="jobs brief">{groups.iter().map(item).collect_view()}</ul> }
    };
    let complete = |rows: Vec<CoverageRow>| {
        let item = |CoverageRow { job, .. }| {
            view! { <li>{status_icon(job.tone)} {job_link(&job.key)} <b>{job.headline}</b></li> }
        };
        view! { <ul class="complete-jobs">{rows.into_iter().map(item).collect_view()}</ul> }
    };
    view! {
        {truncated_list(groups, limit, problems)}
        {truncated_list(complete_jobs, MAX_COMPLETE_JOBS, complete)}
        {move || rows.read().is_empty().then(|| view! { <p class="muted">"No system jobs were found."</p> })}
    }
}

fn has_same_remark(a: &CoverageRow, b: &CoverageRow) -> bool {
    a.gaps.is_empty() && b.gaps.is_empty() && a.job.summary == b.job.summary
}

fn shared_row(rows: &[CoverageRow]) -> Option<impl IntoView + use<>> {
    let first = &rows.first()?.job;
    let count = |CoverageRow { job, .. }: &CoverageRow| {
        view! { <span>{job_link(&job.key)} " " <b>{format!("{}/{}", job.covered, job.expected)}</b></span> }
    };
    Some(view! {
        <li>
            {status_icon(first.tone)} <p class="count">{rows.iter().map(count).collect_view()}</p>
            <div class="why">{remark(first)}</div>
        </li>
    })
}

fn remark(job: &JobCoverage) -> impl IntoView + use<> {
    view! { <p class="muted" title=job.summary.clone()>{without_node_domain(&job.summary)}</p> }
}

fn job_link(key: &JobKey) -> impl IntoView + use<> {
    view! { <a href=Router::current().href(PageRoute::JobCoverage(key.clone()))>{breakable(&key.to_string())}</a> }
}

fn job_row(
    CoverageRow { job, gaps, .. }: &CoverageRow,
    all_nodes: bool,
    bar: Option<AnyView>,
    is_remark_repeated: bool,
) -> impl IntoView + use<> {
    let node_count = job.expected + job.unavailable + job.excluded;
    let ratio = if all_nodes { format!("{}/{node_count}", job.covered) } else { job.headline.clone() };
    let lines = gaps.iter().map(|gap| gap_line(&job.key, gap.clone()));
    let summary = (gaps.is_empty() && !is_remark_repeated).then(|| remark(job));
    view! {
        <li>
            {status_icon(job.tone)} <p class="count">{job_link(&job.key)} " " <b>{ratio}</b></p> {bar}
            <div class="why">{lines.collect_view()} {summary}</div>
        </li>
    }
}

fn gap_line(job: &JobKey, GapLine { kind, node, reason, others, remedy, evaluable }: GapLine) -> impl IntoView + use<> {
    let router = Router::current();
    let link = |route, label: &'static str| {
        view! {
            <a class="button small" href=router.href(route)>
                {label}
            </a>
        }
        .into_any()
    };
    let action = match remedy {
        Some(remedy) => link(PageRoute::Rebalance(Scope::gap(job, &node).into()), remedy.link_label()),
        None if evaluable => ReevaluateDialog::current().button(Some(job.clone()), "button small").into_any(),
        None if Live::current().is_past() => link(PageRoute::JobCoverage(job.clone()), "See why"),
        None => link(PageRoute::JobCoverage(job.clone()), "See what to do"),
    };
    let others = (others > 0).then(|| format!(" +{}", text::count(others, "node").replace(' ', "\u{a0}")));
    view! {
        <div class="gap-line">
            <p>
                <span class="tag" data-gap=kind.label() title=kind.meaning()>
                    {kind.label()}
                </span>
                " "
                {node_link(node)}
                {reason}
                <span class="muted">{others}</span>
            </p>
            {action}
        </div>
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
