//! Nodes grouped by their reasons. Each group has a title, its first node in detail, and the other nodes by name.

use std::collections::BTreeMap;

use leptos::prelude::*;
use plimsoll_shared::api::{Explanation, ReasonGroup, ReasonGroupOrder};

use super::{node_link, some_of};

/// In a group of up to this many nodes, every node is explained.
const FEW: usize = 3;
/// The number of nodes that each click on the "Explain" button adds.
const STEP: usize = 20;
const CHIPS: usize = 60;

pub fn alike<T, V>(
    nodes: Memo<Vec<T>>,
    sorting: ReasonGroupOrder,
    parts: fn(&T) -> (&str, &[Explanation]),
    in_full: impl Fn(T) -> V + Copy + Send + Sync + 'static,
) -> impl IntoView
where
    T: Clone + Send + Sync + 'static,
    V: IntoView + 'static,
{
    // The number of explained nodes is keyed by the group's labels, so that it survives changes to the nodes.
    let opened = RwSignal::new(BTreeMap::<String, usize>::new());
    let set = move |mut set: ReasonGroup<T>| {
        let title = set.title();
        let usual = if set.nodes.len() <= FEW { FEW } else { 1 };
        let shown = opened.read().get(&set.labels).copied().unwrap_or(usual);
        let rest = set.nodes.split_off(shown.min(set.nodes.len()));
        let open = move |_| opened.write().extend([(set.labels.clone(), shown + STEP)]);
        let likewise = (!rest.is_empty()).then(|| {
            view! {
                <div class="likewise">
                    <span class="muted">"Same for"</span>
                    {chips(rest.iter().map(|node| parts(node).0.to_owned()).collect())}
                    <button class="button small" on:click=open>
                        {if rest.len() <= STEP { "Explain each".to_owned() } else { format!("Explain {STEP} more") }}
                    </button>
                </div>
            }
        });
        view! {
            <section class="alike">
                <h3>{title}</h3>
                {set.nodes.into_iter().map(in_full).collect_view()}
                {likewise}
            </section>
        }
    };
    move || ReasonGroup::group_in_order(sorting, nodes.get(), |node| parts(node).1).into_iter().map(set).collect_view()
}

/// Links to nodes. A long list is truncated, with a "Show all" button.
pub fn chips(names: Vec<String>) -> impl IntoView {
    view! {
        <div class="chips">{some_of(names, CHIPS, |names| names.into_iter().map(node_link).collect_view())}</div>
    }
}
