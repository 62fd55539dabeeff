//! The list of all jobs, `/jobs`, with the totals of each namespace.

use leptos::prelude::*;
use plimsoll_shared::api::LinkTarget;
use plimsoll_shared::api::pages::{JobRow, JobTotals, JobsPage, MoveVerdict, NamespaceRow};
use plimsoll_shared::chart::{HeatmapQuery, Resource};
use plimsoll_shared::domain::{Gauge, Reading, Status};
use plimsoll_shared::text::{self, number};
use plimsoll_shared::url::{JobColumn, JobOrder, JobsQuery, PageRoute, PageUrl};

use super::memo_of;
use crate::components::usage::reading_cell;
use crate::components::{
    PageHeader, activity, filter_field, link_to, list_card, meter, select_field, status_icon, status_message,
    truncated_list,
};
use crate::router::{Router, with_base_path};

/// Each column, its heading, and its CSS classes. A `detail` column is hidden on a narrow screen.
const COLUMNS: [(JobColumn, &str, &str); 10] = [
    (JobColumn::Name, "Job", ""),
    (JobColumn::Type, "Type", "detail"),
    (JobColumn::Running, "Running", "number"),
    (JobColumn::Nodes, "Nodes", "number detail"),
    (JobColumn::Zones, "Datacenters", "number detail"),
    (JobColumn::Memory, "MB allocated", "number"),
    (JobColumn::UsedMemory, "MB used", "number"),
    (JobColumn::Cpu, "MHz allocated", "number"),
    (JobColumn::UsedCpu, "MHz used", "number"),
    (JobColumn::Movable, "Can move", ""),
];
const MAX_NAMESPACES: usize = 6;

pub fn page(data: Memo<Box<JobsPage>>) -> impl IntoView {
    let router = Router::current();
    let jobs = memo_of(data, |data| data.jobs.clone());
    let notes = memo_of(data, |data| data.notes.clone());
    let has_activity = memo_of(data, |data| data.activity.is_some());
    let recent_activity = memo_of(data, |data| data.activity.clone().unwrap_or_default());
    let counts = memo_of(data, |data| (data.jobs.len(), data.matches));
    let more = move || {
        let (shown, matches) = counts.get();
        let href =
            href_with(router, move |query| query.limit = Some((shown * 4).min(JobsQuery::MAX_LIMIT).to_string()));
        let link = (shown < JobsQuery::MAX_LIMIT).then(|| view! { <a class="button small" href=href>"Show more"</a> });
        let note = format!("{} of {}. The CSV has all.", number(shown as i64), text::count(matches, "job"));
        (shown < matches).then(|| view! { <p class="scope">{link} {note}</p> })
    };
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        {toolbar(data)}
        {namespace_card(memo_of(data, |data| data.namespaces.clone()))}
        <section class="card" aria-label="Jobs">
            {move || notes.get().into_iter().map(|note| status_message(Status::Unknown, note)).collect_view()}
            <div class="scroll-x" tabindex="0" role="group" aria-label="Every job">
                <table class="job-table">
                    <thead>
                        <tr>{COLUMNS.map(heading)}</tr>
                    </thead>
                    <tbody>{move || jobs.get().into_iter().map(row).collect_view()}</tbody>
                </table>
            </div>
            {more}
        </section>
        <Show when=move || has_activity.get()>{activity(recent_activity)}</Show>
    }
}

/// A token that cannot read nodes gets this page at other URLs too, which have no query.
fn query_of(url: &PageUrl) -> JobsQuery {
    if let PageRoute::Jobs(query) = &url.route { query.clone() } else { JobsQuery::default() }
}

fn url_with(url: PageUrl, change: impl FnOnce(&mut JobsQuery)) -> PageUrl {
    let mut query = query_of(&url);
    change(&mut query);
    PageUrl { route: PageRoute::Jobs(query), ..url }
}

fn href_with(router: Router, change: impl Fn(&mut JobsQuery) + Send + Sync) -> impl Fn() -> String + Send + Sync {
    move || with_base_path(url_with(router.url(), &change))
}

fn toolbar(data: Memo<Box<JobsPage>>) -> impl IntoView {
    let router = Router::current();
    let names = memo_of(data, |data| data.namespace_names.clone());
    let chosen = Memo::new(move |_| query_of(&router.url()).namespace.filter(|name| name != "*"));
    let choose = move |name: String| {
        router.navigate(url_with(router.url(), |query| query.namespace = Some(name).filter(|name| !name.is_empty())));
    };
    let namespaces = move || {
        let names = names.get().into_iter().map(|name| (name.clone(), name));
        std::iter::once((String::new(), "All".to_owned())).chain(names).collect()
    };
    let csv = move || {
        let query = query_of(&router.url());
        let query = JobsQuery { limit: None, sort: query.sort.clone().filter(|_| query.order().is_ok()), ..query };
        router.export_url("jobs.csv", PageRoute::Jobs(query), HeatmapQuery::default())
    };
    view! {
        <div class="toolbar job-tools">
            {select_field("Namespace", namespaces, move || chosen.get().unwrap_or_default(), choose)}
            {filter_field(
                "name, type or problem",
                JobsQuery::MAX_FILTER_LENGTH,
                |url, text| url_with(url, |query| query.filter = Some(text).filter(|text| !text.is_empty())),
            )} <a class="button small" href=csv download>
                "Export CSV"
            </a>
        </div>
    }
}

fn heading((column, label, class): (JobColumn, &'static str, &'static str)) -> impl IntoView {
    let router = Router::current();
    let direction = move |query: &JobsQuery| {
        query.order().ok().flatten().filter(|order| order.column == column).map(|order| order.is_descending)
    };
    // Figures start with the highest, and text with A.
    let href = href_with(router, move |query| {
        let is_descending = direction(query).map_or(class.contains("number"), |is_descending| !is_descending);
        query.sort = Some(JobOrder { column, is_descending }.to_string());
    });
    let sorted = move || direction(&query_of(&router.url())).map(|down| if down { "descending" } else { "ascending" });
    view! {
        <th scope="col" class=class aria-sort=sorted>
            <a href=href>{label}</a>
        </th>
    }
}

fn row(JobRow { key, name, kind, totals, desired, problems, nodes, zones, movable, .. }: JobRow) -> impl IntoView {
    let status = if totals.running == 0 && desired > Some(0) { Status::Bad } else { Status::Warning };
    let problems =
        (!problems.is_empty()).then(|| (" ", view! { <span class="outcome">{status_icon(status)} {problems}</span> }));
    let desired =
        desired.map(|desired| view! { <span class="muted">{format!(" of {}", number(desired as i64))}</span> });
    let movable = movable.map(|movable| {
        let reason = (!movable.reason.is_empty()).then(|| format!(": {}", movable.reason));
        view! {
            <span class:muted=movable.verdict == MoveVerdict::No>{movable.verdict.label()}</span>
            <span class="muted">{reason}</span>
        }
    });
    view! {
        <tr>
            <th scope="row">
                {link_to(LinkTarget::Job(key.clone()), key.to_string())}
                {name.map(|name| (" ", view! { <span class="muted">{name}</span> }))} {problems}
            </th>
            <td class="muted detail">{kind}</td>
            <td class="number">{number(totals.running as i64)} {desired}</td>
            <td class="number detail">{number(nodes as i64)}</td>
            <td class="number detail">{zones.map(|zones| number(zones as i64))}</td>
            {amounts(&totals)}
            <td>{movable}</td>
        </tr>
    }
}

/// The cells for memory and CPU, each allocated and used.
fn amounts(JobTotals { memory, cpu, used, .. }: &JobTotals) -> impl IntoView + use<> {
    [(Resource::Memory, *memory), (Resource::Cpu, *cpu)].map(|(resource, allocated)| {
        let used = reading_cell(used.as_ref().map(|used| resource.used_by(used)));
        (view! { <td class="number">{number(allocated)}</td> }, used)
    })
}

fn namespace_card(rows: Memo<Vec<NamespaceRow>>) -> impl IntoView {
    let router = Router::current();
    let tile = move |NamespaceRow { id, jobs, totals }| {
        let href = with_base_path(url_with(untrack(|| router.url()), |query| query.namespace = Some(id.clone())));
        let amount = |resource: Resource, allocated: i64| {
            let reading = totals.used.as_ref().map(|used| resource.used_by(used));
            let used = reading.and_then(Reading::amount);
            let prefix = if matches!(reading, Some(Reading::AtLeast { .. })) { "≥ " } else { "" };
            let whole = resource.format_amount(allocated);
            let text = match used {
                Some(used) => format!("{prefix}{} used of {whole}", resource.format_amount(used)),
                None => format!("{whole} allocated"),
            };
            view! {
                <p>{text}</p>
                {used.map(|used| meter(Gauge { used, of: allocated }))}
            }
        };
        let counts = format!("{}, {}", text::count(jobs, "job"), text::alloc_count(totals.running));
        view! {
            <li>
                <a href=href>{id.clone()}</a>
                <p class="muted">{counts}</p>
                {amount(Resource::Memory, totals.memory)}
                {amount(Resource::Cpu, totals.cpu)}
            </li>
        }
    };
    let list = move |rows: Vec<NamespaceRow>| {
        let tiles = rows.into_iter().map(tile);
        view! { <ul class="namespaces">{tiles.collect_view()}</ul> }
    };
    list_card(rows, "Totals by namespace", "", move || truncated_list(rows, MAX_NAMESPACES, list))
}
