//! `/what-if`, and part of a job's page: where one more copy would fit.

use leptos::prelude::*;
use plimsoll_shared::api::{Candidate, FitReport, Outlook, Sorting};
use plimsoll_shared::text::number;
use plimsoll_shared::url::{Place, Wish};

use super::drain::questions;
use super::part;
use crate::components::{Card, Lead, advice, alike, chips, listing, node_link, reasons};
use crate::router::Router;

/// How many of the nodes that fit get a row, with their number of copies.
const COUNTED: usize = 48;

/// Each field's label, and what it stands for while it is empty.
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
                <h2>"One more copy of the group " {name.clone()}</h2>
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
    let asked = match untrack(|| router.link()).place {
        Place::WhatIf(wish) => wish,
        _ => Wish::default(),
    };
    let typed = asked.fields().map(|(name, value)| (name, RwSignal::new(value.unwrap_or_default().to_owned())));
    let ask = move |submit: leptos::ev::SubmitEvent| {
        submit.prevent_default();
        let value = |wanted: &str| typed.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.get());
        router.visit(Place::WhatIf(Wish::read(|name| value(name).filter(|value| !value.trim().is_empty()))));
    };
    let fields = FIELDS.into_iter().zip(typed).map(|((label, usual), (name, value))| {
        view! { <label class="field">{label} <input name=name placeholder=usual autocomplete="off" bind:value=value /></label> }
    });
    view! {
        <form class="wish" on:submit=ask>
            {fields.collect_view()}
            <button class="button primary">"Find room"</button>
        </form>
    }
}

/// A card for each outlook. `asker` names the group in a sentence.
fn outlooks(data: Memo<FitReport>, group: String, asker: String) -> impl IntoView {
    let (group, asker) = (StoredValue::new(group), StoredValue::new(asker));
    let with = move |outlook| {
        Memo::new(move |_| {
            let report = data.read();
            let fit = report.groups.iter().filter(|fit| fit.group == *group.read_value());
            fit.flat_map(|fit| fit.with(outlook)).cloned().collect::<Vec<_>>()
        })
    };
    let in_full = move |node: Candidate| {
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
            alike(nodes, Sorting::AsRanked, |node| (&node.name, &node.reasons), in_full)
        })
    };
    let fitting = with(Outlook::Fits);
    view! {
        {listing(fitting, "Fits", "There is room here now.", move || move || room(fitting.get()))}
        {unfit(Outlook::Unknown, "Unknown", "Something here could not be judged.")}
        {unfit(Outlook::Exhausted, "Exhausted", "These lack only room. The closest comes first.")}
        {unfit(Outlook::Filtered, "Filtered", "These lack something that room would not make up for.")}
        {unfit(Outlook::Unavailable, "Unavailable", "Nomad places nothing here now.")}
        {unfit(Outlook::Excluded, "Excluded", "Datacenters, pool or constraints rule these out.")}
    }
}

fn room(nodes: Vec<Candidate>) -> impl IntoView {
    let counted = nodes.iter().take(COUNTED).map_while(|node| Some((node.name.clone(), node.copies?)));
    let rows: Vec<_> = counted
        .map(|(name, copies)| view! { <li>{node_link(name)} <b>{format!("× {}", number(copies))}</b></li> })
        .collect();
    let rest: Vec<_> = nodes.into_iter().skip(rows.len()).map(|node| node.name).collect();
    ((!rows.is_empty()).then(|| view! { <ul class="copies">{rows}</ul> }), (!rest.is_empty()).then(|| chips(rest)))
}
