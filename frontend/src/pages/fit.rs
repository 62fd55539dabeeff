//! Where one more allocation would fit. This is both a what-if page and a section of the job page.

use leptos::prelude::*;
use plimsoll_shared::api::{FitReport, FitStatus, NodeFit, ReasonGroupOrder};
use plimsoll_shared::text::number;
use plimsoll_shared::url::{FitQuery, PageRoute};

use super::drain::questions;
use super::part;
use crate::components::{Card, Lead, advice, alike, chips, listing, node_link, reasons};
use crate::router::Router;

/// At most this many nodes are listed with the number of allocations that would fit on them.
const COUNTED: usize = 48;

/// The label of each form field, and the default value that its placeholder shows.
const FIELDS: [(&str, &str); 6] = [
    ("CPU (MHz)", "100"),
    ("Memory (MB)", "300"),
    ("Disk (MB)", "300"),
    ("Datacenters", "*"),
    ("Node pool", "default"),
    ("Driver", "any"),
];

pub fn one_more(data: Memo<FitReport>) -> impl IntoView {
    let names = part(data, |data| data.groups.iter().map(|group| group.group.clone()).collect::<Vec<_>>());
    let titled = move |name: String| {
        let group = name.clone();
        let unplaced = move || {
            let unplaced = data.read().groups.iter().find(|fit| fit.group == group)?.unplaced;
            (unplaced > 0)
                .then(|| view! { <span class="tag">{format!("{} not placed", number(unplaced as i64))}</span> })
        };
        view! {
            <div class="heading">
                <h2>"One more allocation of group " {name.clone()}</h2>
                {unplaced}
            </div>
            {outlooks(data, name.clone(), name)}
        }
    };
    move || names.get().into_iter().map(titled).collect_view()
}

pub fn what_if(data: Memo<FitReport>) -> impl IntoView {
    view! {
        <Lead answer=part(data, |data| data.answer.clone()) />
        <Card title="Where would a group of this size fit?" tools=questions>
            {form()}
        </Card>
        {outlooks(data, String::new(), "the group".to_owned())}
    }
}

fn form() -> impl IntoView {
    let router = Router::current();
    let asked = match untrack(|| router.link()).route {
        PageRoute::WhatIf(wish) => wish,
        _ => FitQuery::default(),
    };
    let typed = asked.fields().map(|(name, value)| (name, RwSignal::new(value.unwrap_or_default().to_owned())));
    let ask = move |submit: leptos::ev::SubmitEvent| {
        submit.prevent_default();
        let value = |wanted: &str| typed.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.get());
        router.visit(PageRoute::WhatIf(FitQuery::read(|name| value(name).filter(|value| !value.trim().is_empty()))));
    };
    let fields = FIELDS.into_iter().zip(typed).map(|((label, usual), (name, value))| {
        view! { <label class="field">{label} <input name=name placeholder=usual autocomplete="off" bind:value=value /></label> }
    });
    view! {
        <form class="wish" on:submit=ask>
            {fields.collect_view()}
            <button class="button primary">"Find nodes"</button>
        </form>
    }
}

/// A card for each outcome: fits, exhausted, filtered and so on. `requester` is how sentences refer to the group.
fn outlooks(data: Memo<FitReport>, group: String, asker: String) -> impl IntoView {
    let group = StoredValue::new(group);
    let asker = StoredValue::new(asker);
    let with = move |outlook| {
        Memo::new(move |_| {
            let report = data.read();
            let fit = report.groups.iter().filter(|fit| fit.group == *group.read_value());
            fit.flat_map(|fit| fit.nodes_with(outlook)).cloned().collect::<Vec<_>>()
        })
    };
    let in_full = move |node: NodeFit| {
        view! {
            <div class="gap">
                {reasons(node.reasons.clone(), &node.name, &asker.read_value())}
                {node.preemption.map(|note| view! { <p class="muted">{note.message}</p> })} {advice(&node.reasons)}
            </div>
        }
    };
    let unfit = move |outlook, title, meaning| {
        let nodes = with(outlook);
        listing(nodes, title, meaning, move || {
            alike(nodes, ReasonGroupOrder::FirstSeen, |node| (&node.name, &node.reasons), in_full)
        })
    };
    let fitting = with(FitStatus::Fits);
    view! {
        {listing(fitting, "Fits", "These nodes have enough free capacity now.", move || move || room(fitting.get()))}
        {unfit(FitStatus::Unknown, "Unknown", "Plimsoll could not check every requirement on these nodes.")}
        {unfit(FitStatus::Exhausted, "Exhausted", "These nodes only need more free capacity. The closest fit is first.")}
        {unfit(FitStatus::Filtered, "Filtered", "These nodes fail a requirement, so more capacity would not help.")}
        {unfit(FitStatus::Unavailable, "Unavailable", "Nomad is not placing allocations on these nodes now.")}
        {unfit(FitStatus::Excluded, "Excluded", "The datacenters, node pool or constraints exclude these nodes.")}
    }
}

fn room(nodes: Vec<NodeFit>) -> impl IntoView {
    let counted = nodes.iter().take(COUNTED).map_while(|node| Some((node.name.clone(), node.allocs_that_fit?)));
    let rows: Vec<_> = counted
        .map(|(name, copies)| view! { <li>{node_link(name)} <b>{format!("× {}", number(copies))}</b></li> })
        .collect();
    let rest: Vec<_> = nodes.into_iter().skip(rows.len()).map(|node| node.name).collect();
    ((!rows.is_empty()).then(|| view! { <ul class="copies">{rows}</ul> }), (!rest.is_empty()).then(|| chips(rest)))
}
