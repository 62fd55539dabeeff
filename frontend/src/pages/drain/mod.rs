//! The what-if page for nodes, `/what-if?drain=…`: what happens if some nodes are drained, go down or are added.

mod capacity;

use std::mem::discriminant;

use leptos::prelude::*;
use plimsoll_shared::api::pages::{DrainPage, LongList};
use plimsoll_shared::api::{DisplacedAlloc, DownGroup, LinkTarget};
use plimsoll_shared::domain::{MaintenanceKind, Status};
use plimsoll_shared::text::number;
use plimsoll_shared::url::{DrainQuery, FitQuery, MaintenanceQuery, PageRoute};

use super::memo_of;
use crate::components::{
    Card, MapSize, PageHeader, Selection, breakable, link_to, list_card, long_list, node_link, node_picker,
    selection_map, status_message, truncated_list, with_changes,
};
use crate::live::Live;
use crate::router::Router;

const MAX_ROWS: usize = 30;

pub fn page(data: Memo<Box<DrainPage>>) -> impl IntoView {
    let rows = |list: LongList| {
        Memo::new(move |_| {
            let data = data.read();
            data.report
                .iter()
                .flat_map(|report| &report.allocations)
                .filter(|row| LongList::of_displaced(row).any(|own| own == list))
                .cloned()
                .collect::<Vec<_>>()
        })
    };
    let lost = rows(LongList::LostAllocs);
    let at_risk = rows(LongList::AllocsAtRisk);
    let placed = rows(LongList::PlacedAllocs);
    let stay_down = memo_of(data, |data| down_groups(data, true));
    let go_down = memo_of(data, |data| down_groups(data, false));
    let warnings =
        memo_of(data, |data| data.report.iter().flat_map(|report| report.warnings.clone()).collect::<Vec<_>>());
    let warnings = move || warnings.get().into_iter().map(|text| status_message(Status::Warning, text)).collect_view();
    let lost_list = move || long_list(LongList::LostAllocs, lost, MAX_ROWS, with_remarks);
    let at_risk_list = move || long_list(LongList::AllocsAtRisk, at_risk, MAX_ROWS, with_remarks);
    let service_list = |groups: Memo<Vec<_>>| move || move || services(groups.get());
    let destinations = move || long_list(LongList::PlacedAllocs, placed, MAX_ROWS, table);
    let selection = Selection::new(memo_of(data, |data| data.report.as_ref().map(|report| report.nodes.clone())));
    let cells = memo_of(data, |data| data.cells.clone());
    let after = with_changes(cells, memo_of(data, |data| data.changed.clone()));
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <div class="map-first what-if">
            {selection_map("Placement afterwards", after, selection, MapSize::RestOfScreen)}
            <div class="stack">
                <Card title="If these nodes are drained or lost" tools=what_if_switch>
                    {node_picker(cells, selection)}
                    {capacity::zones(memo_of(data, |data| data.zones.clone()), selection)}
                    {warnings}
                    {drain_link(selection)}
                </Card>
                {list_card(lost, "Lost allocations", "", lost_list)}
                {list_card(at_risk, "Delayed or at risk", "", at_risk_list)}
                {list_card(stay_down, "Services that stay down", "Nothing replaces them.", service_list(stay_down))}
                {list_card(
                    go_down,
                    "Services that go down",
                    "Each is down until a replacement runs.",
                    service_list(go_down),
                )}
                {list_card(placed, "Where the allocations would fit", "Nomad may pick other nodes.", destinations)}
                {capacity::added_nodes(cells)}
            </div>
        </div>
    }
}

/// The switch between the what-if pages.
pub fn what_if_switch() -> impl IntoView {
    let router = Router::current();
    let option = move |label, route: PageRoute| {
        let kind = discriminant(&route);
        view! {
            <a href=router.href(route) aria-current=move || (discriminant(&router.url().route) == kind).then_some("true")>
                {label}
            </a>
        }
    };
    view! {
        <div class="segments" role="group" aria-label="Question">
            {option("Drain nodes", PageRoute::Drain(DrainQuery::default()))}
            {option("Add a job", PageRoute::WhatIf(FitQuery::default()))}
            {option("Job file", PageRoute::JobFile)}
        </div>
    }
}

/// Leads from the answer to the preview of a real drain.
fn drain_link(selection: Selection) -> impl IntoView {
    let router = Router::current();
    let live = Live::current();
    move || {
        let names = Some(selection.names.get()).filter(|names| !names.is_empty() && !live.is_past())?;
        let href = router.href(PageRoute::MaintenancePlan(MaintenanceQuery::of(MaintenanceKind::Drain, names)));
        Some(view! { <div class="controls"><a class="button small" href=href>"Drain…"</a></div> })
    }
}

fn down_groups(page: &DrainPage, stays_down: bool) -> Vec<DownGroup> {
    let groups = page.report.iter().flat_map(|report| &report.downtime);
    groups.filter(|group| group.stays_down == stays_down).cloned().collect()
}

fn services(groups: Vec<DownGroup>) -> impl IntoView {
    let link = |group: DownGroup| link_to(LinkTarget::Job(group.key), group.label);
    let links = truncated_list(groups, MAX_ROWS, move |shown| shown.into_iter().map(link).collect_view());
    view! { <div class="chips">{links}</div> }
}

fn with_remarks(rows: Vec<DisplacedAlloc>) -> impl IntoView {
    let row = |row: DisplacedAlloc| {
        let remarks = row.remarks().join(" ");
        view! {
            <div class="gap">
                <h3>
                    {link_to(LinkTarget::Job(row.key.clone()), row.label())}
                    " on "
                    {node_link(row.from)}
                </h3>
                <p>{remarks}</p>
            </div>
        }
    };
    view! { <div class="rows">{rows.into_iter().map(row).collect_view()}</div> }
}

fn table(rows: Vec<DisplacedAlloc>) -> impl IntoView {
    let row = |row: DisplacedAlloc| {
        view! {
            <tr>
                <th scope="row">{breakable(&row.label())}</th>
                <td class="number wide">{number(row.memory)}</td>
                <td class="number wide">{number(row.cpu)}</td>
                <td>{node_link(row.from)}</td>
                <td>{row.to.map(node_link)}</td>
            </tr>
        }
    };
    view! {
        <table class="displaced">
            <thead>
                <tr>
                    <th>"Allocation"</th>
                    <th class="number wide">"MB"</th>
                    <th class="number wide">"MHz"</th>
                    <th>"From"</th>
                    <th>"To"</th>
                </tr>
            </thead>
            <tbody>{rows.into_iter().map(row).collect_view()}</tbody>
        </table>
    }
}
