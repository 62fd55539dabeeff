//! One missing node: every reason, who holds its room, and the remedy.

use leptos::prelude::*;
use plimsoll_shared::link::{Place, Scope};
use plimsoll_shared::names::JobKey;
use plimsoll_shared::view::{Explanation, NodeCoverage, Remedy, Room};
use plimsoll_shared::words::{self, number};

use super::{node_link, percent_of};
use crate::router::Router;

pub fn gap(job: &JobKey, node: NodeCoverage) -> impl IntoView + use<> {
    let review = Router::current().href(Place::Rebalance(Scope::gap(job, &node.name)));
    let remedy = node.remedy.map(|Remedy { moves, message }| {
        let (class, label) = match moves {
            None => ("button", "Look for a move"),
            Some(0) => ("button", "See why"),
            Some(moves) => ("button primary", words::agree(moves, "Review the move", "Review the moves")),
        };
        view! {
            <div class="remedy">
                <p>{message}</p>
                <a class=class href=review>
                    {label}
                </a>
            </div>
        }
    });
    let several_groups = node.reasons.windows(2).any(|pair| pair[0].group != pair[1].group);
    let reasons = node.reasons.into_iter().map(|reason| explanation(reason, &node.name, several_groups, job));
    view! {
        <div class="gap">
            <ul class="reasons">{reasons.collect_view()}</ul>
            {node
                .fenced
                .then(|| {
                    view! { <p class="muted">"A run has fenced this node for a moment. It is judged as eligible."</p> }
                })}
            {remedy}
        </div>
    }
}

fn explanation(reason: Explanation, node: &str, name_group: bool, job: &JobKey) -> impl IntoView + use<> {
    let (link, rest) = match reason.message.strip_prefix(node) {
        Some(rest) => (Some(node_link(node.to_owned())), rest.to_owned()),
        None => (None, reason.message),
    };
    let group = reason.group.filter(|_| name_group).map(|group| {
        view! {
            " "
            <span class="tag">"group " {group}</span>
        }
    });
    view! {
        <li>
            <p>{link} {rest} {group}</p>
            {reason.room.map(|room| load_line(room, job))}
        </li>
    }
}

/// What holds the resource, and then what the job needs, against the line that the node cannot go past.
fn load_line(Room { unit, allocatable, needs, holders }: Room, job: &JobKey) -> impl IntoView + use<> {
    let whole = holders.iter().map(|holder| holder.amount).fold(needs, i64::saturating_add).max(allocatable);
    let held = (1..).zip(holders).map(|(shade, holder)| (format!("held-{shade}"), holder.name, holder.amount));
    let parts: Vec<_> = held.chain([("needed".to_owned(), format!("{job} needs"), needs)]).collect();
    let bars = parts
        .iter()
        .map(|(class, _, amount)| view! { <span class=class.clone() style:width=percent_of(*amount, whole) /> });
    let keys = parts.iter().map(|(class, name, amount)| {
        view! {
            <span>
                <i class=class.clone() />
                {format!("{name} {}", number(*amount))}
            </span>
        }
    });
    view! {
        <div class="load-line" aria-hidden="true">
            <div class="bars">{bars.collect_view()} <b class="limit" style:left=percent_of(allocatable, whole) /></div>
            <div class="keys">
                {keys.collect_view()} <span>
                    <i class="limit" />
                    {format!("limit {} {unit}", number(allocatable))}
                </span>
            </div>
        </div>
    }
}
