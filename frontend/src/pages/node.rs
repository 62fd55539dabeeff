//! `/nodes/{name}`

use leptos::prelude::*;
use plimsoll_shared::link::Place;
use plimsoll_shared::view::{AllocRow, Budget, DriverRow, NodeDetail, NodeGap, NodePage, Tone};
use plimsoll_shared::words::{self, number};

use super::part;
use crate::parts::{Card, Lead, gap, log, mark, meter, share};
use crate::router::Router;

pub fn page(data: Memo<NodePage>) -> impl IntoView {
    view! {
        <Lead answer=part(data, |data| data.answer.clone()) />
        {move || data.get().nodes.into_iter().map(node).collect_view()}
    }
}

fn node(NodeDetail { cell, class, budgets, gaps, allocations, drivers, meta, events }: NodeDetail) -> impl IntoView {
    let facts = [
        ("Status", cell.standing.word().to_owned()),
        ("Datacenter", cell.datacenter),
        ("Pool", cell.pool),
        ("Class", class),
        ("ID", cell.id.to_string()),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let facts = facts
        .map(|(name, value)| {
            view! {
                <dt>{name}</dt>
                <dd>{value}</dd>
            }
        })
        .collect_view();
    let meta = (!meta.is_empty()).then(|| {
        let pairs = meta.into_iter().map(|(key, value)| {
            view! {
                <li>
                    <span class="muted">{key} " = "</span>
                    {value}
                </li>
            }
        });
        view! {
            <Card title="Meta">
                <ul class="meta">{pairs.collect_view()}</ul>
            </Card>
        }
    });
    let driver = |DriverRow { name, healthy, message }| {
        view! {
            <li>
                {mark(if healthy { Tone::Good } else { Tone::Bad })} <b>{name}</b> <span class="muted">{message}</span>
            </li>
        }
    };
    view! {
        <div class="gaps">{gaps.into_iter().map(lacked).collect_view()}</div>
        <div class="columns">
            <div class="stack">
                <Card title="Room">{room(budgets, cell.uncertain)}</Card>
                <Card title="Allocations">{held(allocations)}</Card>
            </div>
            <div class="stack">
                <Card title="About">
                    <dl class="facts">{facts}</dl>
                </Card>
                <Card title="Drivers">
                    <ul class="drivers">{drivers.into_iter().map(driver).collect_view()}</ul>
                </Card>
                <Card title="Recent events">{log(events)}</Card>
                {meta}
            </div>
        </div>
    }
}

fn lacked(NodeGap { job, coverage }: NodeGap) -> impl IntoView {
    view! {
        <section class="card" aria-label=format!("Gap of {job}")>
            <header>
                <h2>
                    {mark(Tone::Bad)}
                    <a href=Router::current().href(Place::JobCoverage(job.clone()))>{job.to_string()}</a> " is missing"
                </h2>
            </header>
            {gap(&job, coverage)}
        </section>
    }
}

fn room(budgets: Vec<Budget>, uncertain: bool) -> impl IntoView {
    let row = |Budget { name, unit, total, reserved, gauge }| {
        view! {
            <tr>
                <th scope="row">{words::capitalised(&name)} " " <span class="muted">{unit}</span></th>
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

fn held(allocations: Vec<AllocRow>) -> impl IntoView {
    if allocations.is_empty() {
        return view! { <p class="empty">"Nothing holds room here."</p> }.into_any();
    }
    let row = |AllocRow { id, name, kind, status, cpu, memory }| {
        view! {
            <tr>
                <th scope="row">{name}</th>
                <td class="optional">
                    <code>{id.short().to_owned()}</code>
                </td>
                <td class="optional">{kind}</td>
                <td>{status}</td>
                <td class="number">{number(memory)}</td>
                <td class="number">{number(cpu)}</td>
            </tr>
        }
    };
    view! {
        <table>
            <thead>
                <tr>
                    <th>"Name"</th>
                    <th class="optional">"ID"</th>
                    <th class="optional">"Type"</th>
                    <th>"Status"</th>
                    <th class="number">"MB"</th>
                    <th class="number">"MHz"</th>
                </tr>
            </thead>
            <tbody>{allocations.into_iter().map(row).collect_view()}</tbody>
        </table>
    }
    .into_any()
}
