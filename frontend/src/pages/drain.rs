//! The what-if page for node loss, `/what-if?drain=…`: what happens if some nodes are drained or go down.

use leptos::prelude::*;
use plimsoll_shared::api::pages::DrainPage;
use plimsoll_shared::api::{DisplacedAlloc, DownGroup, LinkTarget};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::number;
use plimsoll_shared::url::{FitQuery, PageRoute, PageUrl};

use super::memo_of;
use crate::components::{
    Card, PageHeader, before_after, link_to, list_card, node_link, status_message, truncated_list,
};
use crate::router::{Router, with_base_path};

const MAX_CHIPS: usize = 60;
const MAX_ROWS: usize = 30;

pub fn page(data: Memo<Box<DrainPage>>) -> impl IntoView {
    let rows = |keep: fn(&DisplacedAlloc) -> bool| {
        Memo::new(move |_| {
            let data = data.read();
            data.report
                .iter()
                .flat_map(|report| &report.allocations)
                .filter(|row| keep(row))
                .cloned()
                .collect::<Vec<_>>()
        })
    };
    let lost = rows(|row| row.outcome.is_loss());
    let at_risk = rows(|row| !row.outcome.is_loss() && !row.remarks().is_empty());
    let placed = rows(|row| row.to.is_some());
    let stay_down = memo_of(data, |data| down_groups(data, true));
    let go_down = memo_of(data, |data| down_groups(data, false));
    let warnings =
        memo_of(data, |data| data.report.iter().flat_map(|report| report.warnings.clone()).collect::<Vec<_>>());
    let alloc_list = |allocs: Memo<Vec<_>>| move || move || truncated_list(allocs.get(), MAX_ROWS, with_remarks);
    let service_list = |groups: Memo<Vec<_>>| move || move || services(groups.get());
    let destinations = move || move || truncated_list(placed.get(), MAX_ROWS, table);
    let has_report = memo_of(data, |data| data.report.is_some());
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <Card title="If these nodes are drained or lost" tools=what_if_switch>
            {picker(data)}
            {move || warnings.get().into_iter().map(|text| status_message(Status::Warning, text)).collect_view()}
        </Card>
        {list_card(lost, "Lost allocations", "", alloc_list(lost))}
        {list_card(at_risk, "Delayed or at risk", "", alloc_list(at_risk))}
        {list_card(stay_down, "Services that stay down", "Nothing replaces them.", service_list(stay_down))}
        {list_card(go_down, "Services that go down", "Each is down until a replacement runs.", service_list(go_down))}
        {list_card(placed, "Where the allocations would fit", "Nomad may pick other nodes.", destinations)}
        <Show when=move || has_report.get()>
            {before_after(memo_of(data, |data| data.cells.clone()), memo_of(data, |data| data.changed.clone()))}
        </Show>
    }
}

/// The switch between the two what-if pages.
pub fn what_if_switch() -> impl IntoView {
    let router = Router::current();
    let is_drain = move || matches!(router.url().route, PageRoute::Drain(_));
    view! {
        <div class="segments" role="group" aria-label="Question">
            <a href=router.href(PageRoute::Drain(Vec::new())) aria-current=move || is_drain().then_some("true")>
                "Drain nodes"
            </a>
            <a
                href=router.href(PageRoute::WhatIf(FitQuery::default()))
                aria-current=move || (!is_drain()).then_some("true")
            >
                "Add a job"
            </a>
        </div>
    }
}

fn picker(data: Memo<Box<DrainPage>>) -> impl IntoView {
    let router = Router::current();
    let filter = RwSignal::new(String::new());
    let requested = if let PageRoute::Drain(nodes) = untrack(|| router.url()).route { nodes } else { Vec::new() };
    let resolved = memo_of(data, |data| data.report.as_ref().map(|report| report.nodes.clone()));
    let chosen = Memo::new(move |_| resolved.get().unwrap_or_else(|| requested.clone()));
    let names = memo_of(data, |data| data.cells.iter().map(|cell| cell.name.clone()).collect::<Vec<_>>());
    let toggled = move |name: &String| {
        let mut nodes = chosen.get();
        match nodes.iter().position(|node| node == name) {
            Some(index) => drop(nodes.remove(index)),
            None => nodes.push(name.clone()),
        }
        PageUrl { route: PageRoute::Drain(nodes), ..router.url() }
    };
    let others = Memo::new(move |_| {
        let mut names = names.get();
        let filter = filter.read().trim().to_lowercase();
        names.dedup();
        names.retain(|name| name.to_lowercase().contains(&filter) && !chosen.read().contains(name));
        names
    });
    let add_first = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        let first =
            others.with(|names| names.iter().find(|name| **name == filter.read().trim()).or(names.first()).cloned());
        if let Some(name) = first {
            router.navigate(toggled(&name));
        }
    };
    let selected_chip = move |name: String| {
        view! {
            <a class="selected" href=with_base_path(toggled(&name)) aria-label=format!("Keep {name}")>
                {name.clone()}
                " ×"
            </a>
        }
    };
    let unselected_chip = move |name: String| view! { <a href=with_base_path(toggled(&name))>{name.clone()}</a> };
    let unselected_chips = move |names: Vec<String>| names.into_iter().map(unselected_chip).collect_view();
    view! {
        <form class="picker" on:submit=add_first>
            <input
                type="search"
                aria-label="Find a node"
                placeholder="Find a node"
                autocomplete="off"
                bind:value=filter
            />
            <div class="chips">{move || chosen.get().into_iter().map(selected_chip).collect_view()}</div>
        </form>
        <div class="chips" role="group" aria-label="Nodes to add">
            {move || truncated_list(others.get(), MAX_CHIPS, unselected_chips)}
            <Show when=move || others.read().is_empty()>
                <span class="muted">"No other node matches."</span>
            </Show>
        </div>
    }
}

fn down_groups(page: &DrainPage, stays_down: bool) -> Vec<DownGroup> {
    let groups = page.report.iter().flat_map(|report| &report.downtime);
    groups.filter(|group| group.stays_down == stays_down).cloned().collect()
}

fn services(groups: Vec<DownGroup>) -> impl IntoView {
    let links = groups.into_iter().map(|group| link_to(LinkTarget::Job(group.key), group.label));
    view! { <div class="chips">{links.collect_view()}</div> }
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
                <th scope="row">{row.label()}</th>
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
