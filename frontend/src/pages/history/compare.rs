//! The comparison of two moments, `/history/compare`: the nodes and the jobs that differ.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use plimsoll_shared::api::pages::ComparePage;
use plimsoll_shared::api::{Allocated, ChangeReport, JobChange, LinkTarget, NodeChange, NodeFigures};
use plimsoll_shared::text::{self, number};
use plimsoll_shared::time::{Period, Timestamp};
use plimsoll_shared::url::{CompareQuery, PageRoute};

use crate::components::{Card, PageHeader, TimeField, breakable, truncated_list};
use crate::pages::memo_of;
use crate::router::{Router, with_base_path};

const MAX_ROWS: usize = 15;

/// A row of either table.
#[derive(Clone, PartialEq)]
struct Row {
    name: String,
    target: LinkTarget,
    /// The moment at which the node or the job existed, to which its name links.
    at: Timestamp,
    remarks: Vec<String>,
    allocated: [Allocated; 2],
}

pub fn page(data: Memo<Box<ComparePage>>) -> impl IntoView {
    let nodes = memo_of(data, |data| {
        rows(data, |report| report.nodes.iter().map(|node| node_row(node, data.period)).collect())
    });
    let jobs =
        memo_of(data, |data| rows(data, |report| report.jobs.iter().map(|job| job_row(job, data.period)).collect()));
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        {form(memo_of(data, |data| data.period))}
        {table_card("Nodes", nodes, memo_of(data, |data| data.changed_nodes))}
        {table_card("Jobs", jobs, memo_of(data, |data| data.changed_jobs))}
    }
}

fn rows(page: &ComparePage, of_report: impl Fn(&ChangeReport) -> Vec<Row>) -> Vec<Row> {
    page.report.as_ref().map(of_report).unwrap_or_default()
}

fn form(period: Memo<Period>) -> impl IntoView {
    let router = Router::current();
    let from = TimeField::new(move || Some(period.get().from));
    let to = TimeField::new(move || Some(period.get().to));
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        let [from, to] = [from, to].map(|field| field.time().map(Timestamp::rfc3339_millis));
        router.go_to(PageRoute::Compare(CompareQuery { from, to }));
    };
    let map_at = move |label: &'static str, pick: fn(Period) -> Timestamp| {
        let href = move || with_base_path(router.url_of(PageRoute::Placement).with_time(Some(pick(period.get()))));
        view! { <a class="button small" href=href>{label}</a> }
    };
    view! {
        <form class="toolbar history-filters compare-form" on:submit=submit>
            {from.labelled("From")}
            {to.labelled("To")}
            <button class="button small primary">"Compare"</button>
            {map_at("Map before", |period| period.from)}
            {map_at("Map after", |period| period.to)}
        </form>
    }
}

fn node_row(NodeChange { name, before, after, .. }: &NodeChange, period: Period) -> Row {
    let gaps = |figures: &Option<NodeFigures>| figures.map_or(0, |figures| figures.gaps);
    let status = match (before, after) {
        (None, _) => Some("joined".to_owned()),
        (_, None) => Some("removed".to_owned()),
        (Some(old), Some(new)) => {
            (old.status != new.status).then(|| format!("{} → {}", old.status.into_str(), new.status.into_str()))
        }
    };
    let gaps = (gaps(before) != gaps(after)).then(|| format!("{} → {}", gaps(before), text::count(gaps(after), "gap")));
    Row {
        name: name.clone(),
        target: LinkTarget::Node(name.clone()),
        at: if after.is_some() { period.to } else { period.from },
        remarks: status.into_iter().chain(gaps).collect(),
        allocated: [before, after].map(|figures| figures.map(|figures| figures.allocated).unwrap_or_default()),
    }
}

fn job_row(JobChange { key, before, after, moved }: &JobChange, period: Period) -> Row {
    let version = match (before, after) {
        (_, None) => Some("stopped or finished".to_owned()),
        (None, Some(new)) => Some(format!("started, v{}", new.version)),
        (Some(old), Some(new)) => (old.version != new.version).then(|| format!("v{} → v{}", old.version, new.version)),
    };
    Row {
        name: key.to_string(),
        target: LinkTarget::Job(key.clone()),
        at: if after.is_some() { period.to } else { period.from },
        remarks: version.into_iter().chain((*moved > 0).then(|| format!("{} moved", number(*moved as i64)))).collect(),
        allocated: [before, after].map(|figures| figures.map(|figures| figures.allocated).unwrap_or_default()),
    }
}

fn table_card(title: &'static str, rows: Memo<Vec<Row>>, changed: Memo<usize>) -> impl IntoView {
    let note = move || {
        let text = match (rows.read().len(), changed.get()) {
            (shown, all) if shown < all => format!("The largest {shown} of {} changes.", number(all as i64)),
            _ => "The largest change is first.".to_owned(),
        };
        view! { <p class="muted">{text}</p> }
    };
    let table = move |rows: Vec<Row>| {
        view! {
            <table class="changes">
                <thead>
                    <tr>
                        <th>"Name"</th>
                        <th class="number">"Allocations"</th>
                        <th class="number">"Memory, MB"</th>
                        <th class="number optional">"CPU, MHz"</th>
                    </tr>
                </thead>
                <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
            </table>
        }
    };
    view! {
        <Show when=move || !rows.read().is_empty()>
            <Card title=title tools=move || note>
                {truncated_list(rows, MAX_ROWS, table)}
            </Card>
        </Show>
    }
}

fn row(Row { name, target, at, remarks, allocated }: Row) -> impl IntoView {
    let href = with_base_path(Router::current().url_of(target.into()).with_time(Some(at)));
    let cell = |class: &'static str, pick: fn(Allocated) -> i64| {
        let [before, after] = allocated.map(pick);
        let (difference, detail) = match after.saturating_sub(before) {
            0 => (String::new(), number(after)),
            change => {
                let sign = if change > 0 { '+' } else { '−' };
                (
                    format!("{sign}{}", number(change.saturating_abs())),
                    format!("{} → {}", number(before), number(after)),
                )
            }
        };
        view! {
            <td class=class>
                <span class="muted">{detail}</span>
                <b>{difference}</b>
            </td>
        }
    };
    view! {
        <tr>
            <th scope="row">
                <a href=href>{breakable(&name)}</a>
                {remarks.into_iter().map(|remark| view! { " " <span class="tag">{remark}</span> }).collect_view()}
            </th>
            {cell("number", |sums| sums.allocations as i64)}
            {cell("number", |sums| sums.memory)}
            {cell("number optional", |sums| sums.cpu)}
        </tr>
    }
}
