//! The reasons why a job does not fit on a node: a sentence for each, a capacity bar, and advice.

use leptos::prelude::*;
use plimsoll_shared::api::{Advice, Explanation, ResourceShortage};
use plimsoll_shared::text::number;

use super::clipboard::command_line;
use super::{css_percent, node_link};
use crate::live::Live;

/// `requester` is the name of the job or group that needs the capacity.
pub fn reasons(reasons: Vec<Explanation>, node: &str, requester: &str) -> impl IntoView + use<> {
    let several_groups = reasons.windows(2).any(|pair| pair[0].group != pair[1].group);
    let items = reasons.into_iter().map(|reason| explanation(reason, node, several_groups, requester));
    view! { <ul class="reasons">{items.collect_view()}</ul> }
}

fn explanation(reason: Explanation, node: &str, show_group: bool, requester: &str) -> impl IntoView + use<> {
    let (link, rest) = match reason.message.strip_prefix(node) {
        Some(rest) => (Some(node_link(node.to_owned())), rest.to_owned()),
        None => (None, reason.message),
    };
    let group = reason.group.filter(|_| show_group).map(|group| {
        view! {
            " "
            <span class="tag">"group " {group}</span>
        }
    });
    view! {
        <li>
            <p>{link} {rest} {group}</p>
            {reason.shortage.map(|shortage| capacity_bar(shortage, requester))}
        </li>
    }
}

/// A stacked bar of what is allocated and what the job needs, with a line at the node's capacity.
fn capacity_bar(
    ResourceShortage { unit, allocatable, needs, holders }: ResourceShortage,
    requester: &str,
) -> impl IntoView + use<> {
    let total = holders.iter().map(|holder| holder.amount).fold(needs, i64::saturating_add).max(allocatable);
    let allocated = (1..).zip(holders).map(|(shade, holder)| (format!("held-{shade}"), holder.name, holder.amount));
    let parts: Vec<_> = allocated.chain([("needed".to_owned(), format!("{requester} needs"), needs)]).collect();
    let bars = parts
        .iter()
        .map(|(class, _, amount)| view! { <span class=class.clone() style:width=css_percent(*amount, total) /> });
    let legend = parts.iter().map(|(class, name, amount)| {
        view! {
            <span>
                <i class=class.clone() />
                {format!("{name} {}", number(*amount))}
            </span>
        }
    });
    view! {
        <div class="capacity-bar" aria-hidden="true">
            <div class="bars">{bars.collect_view()} <b class="limit" style:left=css_percent(allocatable, total) /></div>
            <div class="keys">
                {legend.collect_view()} <span>
                    <i class="limit" />
                    {format!("limit {} {unit}", number(allocatable))}
                </span>
            </div>
        </div>
    }
}

pub fn advice(reasons: &[Explanation]) -> impl IntoView + use<> {
    let reasons = if Live::current().is_past() { &[] } else { reasons };
    let items = plimsoll_shared::api::merge_advice(reasons).into_iter().map(|Advice { text, command: line, ui }| {
        view! {
            <div class="advice">
                <p>{text} " " {nomad_link(ui, "")}</p>
                {command_line(line)}
            </div>
        }
    });
    items.collect_view()
}

/// A link to Nomad's own UI. It is hidden if the server does not know that UI's URL.
pub fn nomad_link(path: String, class: &'static str) -> impl IntoView {
    let live = Live::current();
    let base = Memo::new(move |_| live.chrome.read().as_ref()?.nomad_ui.clone());
    move || {
        base.get().map(|base| {
            view! {
                <a class=format!("external {class}") href=base + &path target="_blank" rel="noreferrer">
                    "Open in Nomad"
                </a>
            }
        })
    }
}
