//! Nodes grouped by their reasons. Each group has a title, its first node in detail, and the other nodes by name.

use std::collections::BTreeMap;

use leptos::prelude::*;
use plimsoll_shared::api::{Explanation, ReasonGroup, ReasonGroupOrder};

use super::{node_link, truncated_list};

/// In a group of up to this many nodes, every node is explained.
const MAX_FULLY_EXPLAINED: usize = 3;
/// The number of nodes that each click on the "Explain" button adds.
const EXPLAIN_BATCH_SIZE: usize = 20;
const MAX_CHIPS: usize = 60;

pub fn reason_groups<T, V>(
    nodes: Memo<Vec<T>>,
    order: ReasonGroupOrder,
    name_and_reasons: fn(&T) -> (&str, &[Explanation]),
    details: impl Fn(T) -> V + Copy + Send + Sync + 'static,
) -> impl IntoView
where
    T: Clone + Send + Sync + 'static,
    V: IntoView + 'static,
{
    // The number of explained nodes is keyed by the group's labels, so that it survives changes to the nodes.
    let explained_counts = RwSignal::new(BTreeMap::<String, usize>::new());
    let group = move |mut group: ReasonGroup<T>| {
        let title = group.title();
        let default_count = if group.nodes.len() <= MAX_FULLY_EXPLAINED { MAX_FULLY_EXPLAINED } else { 1 };
        let shown = explained_counts.read().get(&group.labels).copied().unwrap_or(default_count);
        let rest = group.nodes.split_off(shown.min(group.nodes.len()));
        let explain_more =
            move |_| explained_counts.write().extend([(group.labels.clone(), shown + EXPLAIN_BATCH_SIZE)]);
        let others = (!rest.is_empty()).then(|| {
            let label = match rest.len() {
                ..=EXPLAIN_BATCH_SIZE => "Explain each".to_owned(),
                _ => format!("Explain {EXPLAIN_BATCH_SIZE} more"),
            };
            view! {
                <div class="same-reason">
                    <span class="muted">"Same for"</span>
                    {node_chips(rest.iter().map(|node| name_and_reasons(node).0.to_owned()).collect())}
                    <button class="button small" on:click=explain_more>
                        {label}
                    </button>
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
    let links = |names: Vec<String>| names.into_iter().map(node_link).collect_view();
    view! { <div class="chips">{truncated_list(names, MAX_CHIPS, links)}</div> }
}
