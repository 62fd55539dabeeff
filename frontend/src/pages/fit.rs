//! Where one more allocation would fit. This is both a what-if page and a section of the job page.

use leptos::prelude::*;
use plimsoll_shared::api::pages::LongList;
use plimsoll_shared::api::{FitReport, FitStatus, NodeFit, ReasonGroupOrder};
use plimsoll_shared::query_string;
use plimsoll_shared::text::number;
use plimsoll_shared::url::{FitQuery, PageRoute};

use super::drain::what_if_switch;
use super::memo_of;
use crate::components::{
    Card, PageHeader, advice, list_card, long_node_chips, node_link, reason_groups, reasons, url_value,
};
use crate::router::Router;

/// At most this many nodes are listed with the number of allocations that would fit on them.
const MAX_COUNTED_NODES: usize = 48;

/// Each form field's parameter, its label, and Nomad's default, which the placeholder shows.
const FIELDS: [(&str, &str, &str); 6] = [
    ("cpu", "CPU (MHz)", "100"),
    ("memory", "Memory (MB)", "300"),
    ("disk", "Disk (MB)", "300"),
    ("datacenter", "Datacenters", "*"),
    ("pool", "Node pool", "default"),
    ("driver", "Driver", "any"),
];

/// The section of the job page that shows, for each task group, where one more allocation would fit.
pub fn one_more(data: Memo<FitReport>) -> impl IntoView {
    let names = memo_of(data, |data| data.groups.iter().map(|group| group.group.clone()).collect::<Vec<_>>());
    let group_section = move |name: String| {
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
            {fit_cards(data, name.clone(), name)}
        }
    };
    move || names.get().into_iter().map(group_section).collect_view()
}

pub fn what_if(data: Memo<FitReport>) -> impl IntoView {
    view! {
        <PageHeader answer=memo_of(data, |data| data.answer.clone()) />
        <Card title="Where would a group of this size fit?" tools=what_if_switch>
            {form()}
        </Card>
        {fit_cards(data, String::new(), "the group".to_owned())}
    }
}

fn form() -> impl IntoView {
    let router = Router::current();
    let query = move || if let PageRoute::WhatIf(query) = router.url().route { query } else { FitQuery::default() };
    let inputs = FIELDS.map(|(name, ..)| {
        url_value(move || query_string::values(&query(), name).into_iter().next().unwrap_or_default())
    });
    let on_submit = move |event: leptos::ev::SubmitEvent| {
        event.prevent_default();
        let pairs = FIELDS.into_iter().zip(inputs).map(|((name, ..), input)| (name.to_owned(), input.get()));
        let query = query_string::from_pairs(pairs.filter(|(_, value)| !value.trim().is_empty()));
        router.go_to(PageRoute::WhatIf(query));
    };
    let fields = FIELDS.into_iter().zip(inputs).map(|((name, label, default), value)| {
        view! {
            <label class="field">
                {label} <input name=name placeholder=default autocomplete="off" bind:value=value />
            </label>
        }
    });
    view! {
        <form class="query-form" on:submit=on_submit>
            {fields.collect_view()}
            <button class="button primary">"Find nodes"</button>
        </form>
    }
}

/// A card for each outcome: fits, exhausted, filtered and so on. `requester` is how sentences refer to the group.
pub fn fit_cards(data: Memo<FitReport>, group: String, requester: String) -> impl IntoView {
    let group = StoredValue::new(group);
    let requester = StoredValue::new(requester);
    let nodes_with = move |status| {
        Memo::new(move |_| {
            let report = data.read();
            let fit = report.groups.iter().filter(|fit| fit.group == *group.read_value());
            fit.flat_map(|fit| fit.nodes_with(status)).cloned().collect::<Vec<_>>()
        })
    };
    let details = move |node: NodeFit| {
        view! {
            <div class="gap">
                {reasons(node.reasons.clone(), &node.name, &requester.read_value())}
                {node.preemption.map(|note| view! { <p class="muted">{note.message}</p> })} {advice(&node.reasons)}
            </div>
        }
    };
    let list =
        move |status, labels: &str| Some(LongList::Fit { group: group.get_value(), status, labels: labels.to_owned() });
    let reason_card = move |status, title, subtitle| {
        let nodes = nodes_with(status);
        list_card(nodes, title, subtitle, move || {
            reason_groups(
                nodes,
                ReasonGroupOrder::FirstSeen,
                |node| (&node.name, &node.reasons),
                move |labels| list(status, labels),
                details,
            )
        })
    };
    let fitting = nodes_with(FitStatus::Fits);
    let fitting_list = move || move || fitting_nodes(list(FitStatus::Fits, ""), fitting.get());
    view! {
        {list_card(fitting, "Fits", "These nodes have enough free capacity now.", fitting_list)}
        {reason_card(FitStatus::Unknown, "Unknown", "Plimsoll could not check every requirement on these nodes.")}
        {reason_card(
            FitStatus::Exhausted,
            "Exhausted",
            "These nodes have too little capacity. The closest fit is first.",
        )}
        {reason_card(
            FitStatus::Filtered,
            "Filtered",
            "These nodes fail a requirement, so more capacity would not help.",
        )}
        {reason_card(FitStatus::Unavailable, "Unavailable", "Nomad is not placing allocations on these nodes now.")}
        {reason_card(FitStatus::Excluded, "Excluded", "The datacenters, node pool or constraints exclude these nodes.")}
    }
}

fn fitting_nodes(list: Option<LongList>, nodes: Vec<NodeFit>) -> impl IntoView {
    let counted =
        nodes.iter().take(MAX_COUNTED_NODES).map_while(|node| Some((node.name.clone(), node.allocs_that_fit?)));
    let rows: Vec<_> = counted
        .map(|(name, allocs)| view! { <li>{node_link(name)} <b>{format!("× {}", number(allocs))}</b></li> })
        .collect();
    let rest: Vec<_> = nodes.into_iter().skip(rows.len()).map(|node| node.name).collect();
    (
        (!rows.is_empty()).then(|| view! { <ul class="fit-counts">{rows}</ul> }),
        (!rest.is_empty()).then(|| long_node_chips(list, rest)),
    )
}
