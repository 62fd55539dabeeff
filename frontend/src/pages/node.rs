//! The node page, `/nodes/{name}`: missing system jobs, capacity, measured use, allocations, drivers and events.

use leptos::prelude::*;
use plimsoll_shared::api::{AllocRow, DriverRow, LinkTarget, NodeDetail, NodeGap, NodePage, ResourceBreakdown};
use plimsoll_shared::chart::HeatmapMode;
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::{self, number};
use plimsoll_shared::url::{PageRoute, PageUrl};

use super::part;
use crate::components::usage::{LABELS, causes, figures, reading};
use crate::components::{
    Card, Lead, activity, chips, facts, gap, link_to, listing, log, mark, meter, nomad_link, remark, share,
};
use crate::router::{self, Router};

pub fn page(data: Memo<NodePage>) -> impl IntoView {
    let similar = part(data, |data| data.similar.clone());
    let has_namesakes = part(data, |data| data.nodes.len() > 1);
    let section = move |first: NodeDetail| {
        let detail = Memo::new(move |last: Option<&NodeDetail>| {
            let now = data.read().nodes.iter().find(|node| node.cell.id == first.cell.id).cloned();
            now.unwrap_or_else(|| last.unwrap_or(&first).clone())
        });
        let heading =
            part(detail, |it| format!("{} {}, {}", it.cell.name, it.cell.id.short(), it.cell.status.into_str()));
        (
            move || {
                has_namesakes.get().then(|| {
                    view! {
                        <div class="heading">
                            <h2>{heading}</h2>
                        </div>
                    }
                })
            },
            node(detail),
        )
    };
    let feed = part(data, |data| data.activity.clone());
    view! {
        <Lead answer=part(data, |data| data.answer.clone()) />
        {listing(similar, "Nodes with a similar name", "Or press / to search.", move || move || chips(similar.get()))}
        <For each=move || data.get().nodes key=|node| node.cell.id.clone() children=section />
        <Show when=move || {
            !data.read().nodes.is_empty() || !data.read().activity.events.is_empty()
        }>{activity(feed)}</Show>
    }
}

/// Measurements arrive every few seconds, so each card subscribes only to the data that it shows.
fn node(detail: Memo<NodeDetail>) -> impl IntoView {
    let gaps = part(detail, |it| it.gaps.clone());
    let budgets = part(detail, |it| (it.budgets.clone(), it.cell.uncertain));
    let drivers = part(detail, |it| it.drivers.clone());
    let events = part(detail, |it| it.events.clone());
    let meta = part(detail, |it| it.meta.clone());
    let ui = part(detail, |it| it.ui.clone());
    let about = part(detail, |NodeDetail { cell, address, version, .. }| {
        let [status, id] = [cell.status.into_str(), cell.id.as_str()].map(str::to_owned);
        let [datacenter, pool, class] = [&cell.datacenter, &cell.pool, &cell.class].map(String::clone);
        let names = ["Status", "Datacenter", "Pool", "Class", "Address", "Nomad", "ID"];
        let pairs = names.into_iter().zip([status, datacenter, pool, class, address.clone(), version.clone(), id]);
        pairs.filter(|(_, value)| !value.is_empty()).collect::<Vec<_>>()
    });
    let inside = PageUrl::from(PageRoute::Placement).with_heatmap(|lens| {
        lens.mode = Some(HeatmapMode::Allocations);
        lens.filter = detail.read_untracked().cell.id.short().to_owned();
    });
    let inside = router::address(PageUrl { region: untrack(|| Router::current().link()).region, ..inside });
    let driver = |DriverRow { name, healthy, message }| {
        view! {
            <li>
                {mark(if healthy { Status::Good } else { Status::Bad })} <b>{name}</b> <span class="muted">{message}</span>
            </li>
        }
    };
    let pair = |(key, value): (String, String)| {
        view! {
            <li>
                <span class="muted">{key} " = "</span>
                {value}
            </li>
        }
    };
    view! {
        <div class="gaps">{move || gaps.get().into_iter().map(lacked).collect_view()}</div>
        <div class="columns">
            <div class="stack">
                <Card title="Capacity">{move || room(budgets.get())}</Card>
                <Card title="Measured use">{move || measured(&detail.read())}</Card>
                <Card
                    title="Allocations"
                    tools=move || {
                        view! {
                            <a class="button small" href=inside.clone()>
                                "Show on map"
                            </a>
                        }
                    }
                >
                    {move || held(&detail.read().allocations)}
                </Card>
            </div>
            <div class="stack">
                <Card title="About" tools=move || move || nomad_link(ui.get(), "button small")>
                    {move || facts(about.get())}
                </Card>
                <Card title="Drivers">
                    <ul class="drivers">{move || drivers.get().into_iter().map(driver).collect_view()}</ul>
                </Card>
                <Card title="Recent events">{move || log(events.get())}</Card>
                <Show when=move || !meta.read().is_empty()>
                    <Card title="Meta">
                        <ul class="meta">{move || meta.get().into_iter().map(pair).collect_view()}</ul>
                    </Card>
                </Show>
            </div>
        </div>
    }
}

fn lacked(NodeGap { job, coverage }: NodeGap) -> impl IntoView {
    view! {
        <section class="card" aria-label=format!("Gap of {job}")>
            <header>
                <h2>
                    {mark(Status::Bad)}
                    <a href=Router::current().href(PageRoute::JobCoverage(job.clone()))>{job.to_string()}</a> " is missing"
                </h2>
            </header>
            {gap(&job, coverage)}
        </section>
    }
}

fn room((budgets, uncertain): (Vec<ResourceBreakdown>, bool)) -> impl IntoView {
    let row = |ResourceBreakdown { name, unit, total, reserved, gauge }| {
        view! {
            <tr>
                <th scope="row">{text::capitalised(&name)} " " <span class="muted">{unit}</span></th>
                {[total, reserved, gauge.used, gauge.free()]
                    .map(|amount| view! { <td class="number">{number(amount)}</td> })}
                <td class="gauge optional">{meter(gauge)} <span>{share(gauge, uncertain)}</span></td>
            </tr>
        }
    };
    view! {
        <table class="budgets">
            <thead>
                <tr>
                    <td />
                    {["Total", "Reserved", "Allocated", "Free"].map(|name| view! { <th class="number">{name}</th> })}
                    <td class="optional" />
                </tr>
            </thead>
            <tbody>{budgets.into_iter().map(row).collect_view()}</tbody>
        </table>
    }
}

fn measured(NodeDetail { measured, allocations, .. }: &NodeDetail) -> impl IntoView + use<> {
    let memory = figures(&measured.memory);
    let cpu = figures(&measured.cpu);
    let rows = LABELS.into_iter().zip(memory.iter().zip(&cpu)).map(|(label, (memory, cpu))| {
        view! {
            <tr>
                <th scope="row">{label}</th>
                {reading(memory.as_ref())}
                {reading(cpu.as_ref())}
            </tr>
        }
    });
    let names = ["", "The total for all allocations", "The host's measurement"];
    let totals = [&memory, &cpu].into_iter().flat_map(|all| names.into_iter().zip(all));
    let each = allocations.iter().filter_map(|row| Some((row.block.name.as_str(), row.used.as_ref()?)));
    let each = each.flat_map(|(name, used)| [(name, &used.memory), (name, &used.cpu)]);
    let causes = causes(each.chain(totals.filter_map(|(name, reading)| Some((name, reading.as_ref()?)))));
    let contrasts =
        measured.contrasts.iter().map(|it| remark(Status::Warning, format!("{}: {}", it.kind.label(), it.message)));
    view! {
        <table>
            <thead>
                <tr>
                    <td />
                    <th class="number">"Memory MB"</th>
                    <th class="number">"CPU MHz"</th>
                </tr>
            </thead>
            <tbody>
                {rows.collect_view()} <tr class="muted">
                    <th scope="row">"Host total"</th>
                    {[&measured.memory, &measured.cpu]
                        .map(|it| view! { <td class="number">{number(it.capacity)}</td> })}
                </tr>
            </tbody>
        </table>
        {contrasts.collect_view()}
        {causes}
    }
}

fn held(allocations: &[AllocRow]) -> AnyView {
    if allocations.is_empty() {
        return view! { <p class="empty">"No allocations on this node."</p> }.into_any();
    }
    let is_measured =
        allocations.iter().flat_map(|row| &row.used).any(|it| it.cpu.amount().or(it.memory.amount()).is_some());
    let row = |AllocRow { block, kind, used }: &AllocRow| {
        let name = match block.job {
            Some(_) => link_to(LinkTarget::Alloc(block.id.clone()), block.name.clone()).into_any(),
            None => block.name.clone().into_any(),
        };
        view! {
            <tr>
                <th scope="row">{name}</th>
                <td class="optional">{kind.clone()}</td>
                <td>{block.status.clone()}</td>
                <td class="number">{number(block.memory)}</td>
                {is_measured.then(|| reading(used.as_ref().map(|used| &used.memory)))}
                <td class="number">{number(block.cpu)}</td>
                {is_measured.then(|| reading(used.as_ref().map(|used| &used.cpu)))}
            </tr>
        }
    };
    let unit = |unit: &'static str| {
        let used = is_measured.then(|| view! { <th class="number">{unit} " used"</th> });
        (view! { <th class="number">{unit}</th> }, used)
    };
    view! {
        <div class="sideways" tabindex="0" role="group" aria-label="The resources of each allocation">
            <table>
                <thead>
                    <tr>
                        <th>"Name"</th>
                        <th class="optional">"Type"</th>
                        <th>"Status"</th>
                        {unit("MB")}
                        {unit("MHz")}
                    </tr>
                </thead>
                <tbody>{allocations.iter().map(row).collect_view()}</tbody>
            </table>
        </div>
    }
    .into_any()
}
