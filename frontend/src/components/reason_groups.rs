//! Nodes grouped by their reasons. Each group has a title, its first node in detail, and the other nodes by name.

use std::collections::BTreeMap;

use leptos::prelude::*;
use plimsoll_shared::api::pages::LongList;
use plimsoll_shared::api::{Explanation, ReasonGroup, ReasonGroupOrder};

use super::{long_list, node_link};
use crate::live::Live;

/// In a group of up to this many nodes, every node is explained.
const MAX_FULLY_EXPLAINED: usize = 3;
/// The number of nodes that each click on the "Explain" button adds.
const EXPLAIN_BATCH_SIZE: usize = 20;
const MAX_CHIPS: usize = 60;

/// `list_of` names the list of the group with these labels, if the server shortens it.
pub fn reason_groups<T, V>(
    nodes: Memo<Vec<T>>,
    order: ReasonGroupOrder,
    name_and_reasons: fn(&T) -> (&str, &[Explanation]),
    list_of: impl Fn(&str) -> Option<LongList> + Copy + Send + Sync + 'static,
    details: impl Fn(T) -> V + Copy + Send + Sync + 'static,
) -> impl IntoView
where
    T: Clone + Send + Sync + 'static,
    V: IntoView + 'static,
{
    // A memo, so that the groups are not drawn again for every other change of the view.
    let omitted = Live::current().part(|view| Some(view.omitted_rows()));
    // The number of explained nodes is keyed by the group's labels, so that it survives changes to the nodes.
    let explained_counts = RwSignal::new(BTreeMap::<String, usize>::new());
    let group = move |mut group: ReasonGroup<T>| {
        let list = list_of(&group.labels);
        let omitted = omitted.read();
        let omitted =
            omitted.iter().flatten().find(|(other, _)| Some(other) == list.as_ref()).map_or(0, |(_, rows)| *rows);
        let title = group.title_with(omitted);
        let default_count = if group.nodes.len() <= MAX_FULLY_EXPLAINED { MAX_FULLY_EXPLAINED } else { 1 };
        let shown = explained_counts.read().get(&group.labels).copied().unwrap_or(default_count);
        let rest = group.nodes.split_off(shown.min(group.nodes.len()));
        let explain_more =
            move |_| explained_counts.write().extend([(group.labels.clone(), shown + EXPLAIN_BATCH_SIZE)]);
        let others = (rest.len() + omitted > 0).then(|| {
            let label = match rest.len() + omitted {
                ..=EXPLAIN_BATCH_SIZE => "Explain each".to_owned(),
                _ => format!("Explain {EXPLAIN_BATCH_SIZE} more"),
            };
            let button = (!rest.is_empty())
                .then(|| view! { <button class="button small" on:click=explain_more>{label}</button> });
            view! {
                <div class="same-reason">
                    <span class="muted">"Same for"</span>
                    {long_node_chips(list, rest.iter().map(|node| name_and_reasons(node).0.to_owned()).collect())}
                    {button}
                </div>
            }
        });
        view! {
            <section class="reason-group">
                <h3>{title}</h3>
                {group.nodes.into_iter().map(details).collect_view()}
                {others}
            </section>
        }
    };
    move || {
        ReasonGroup::group_in_order(order, nodes.get(), |node| name_and_reasons(node).1)
            .into_iter()
            .map(group)
            .collect_view()
    }
}

/// Links to nodes. A long list is truncated, with a "Show all" button.
pub fn node_chips(names: Vec<String>) -> impl IntoView {
    long_node_chips(None, names)
}

pub fn long_node_chips(list: Option<LongList>, names: Vec<String>) -> impl IntoView {
    let links = |names: Vec<String>| names.into_iter().map(node_link).collect_view();
    view! { <div class="chips">{long_list(list, names, MAX_CHIPS, links)}</div> }
}
