//! Nodes with like reasons, under one title: the first in full, and the rest by name.

use std::collections::BTreeMap;

use leptos::prelude::*;
use plimsoll_shared::api::{Alike, Explanation, Sorting};

use super::{node_link, some_of};

/// A set of up to this many is shown in full.
const FEW: usize = 3;
/// How many more are shown at each press.
const STEP: usize = 20;
const CHIPS: usize = 60;

pub fn alike<T, V>(
    nodes: Memo<Vec<T>>,
    sorting: Sorting,
    parts: fn(&T) -> (&str, &[Explanation]),
    in_full: impl Fn(T) -> V + Copy + Send + Sync + 'static,
) -> impl IntoView
where
    T: Clone + Send + Sync + 'static,
    V: IntoView + 'static,
{
    // By the set's labels, so that what was opened stays open as the nodes change.
    let opened = RwSignal::new(BTreeMap::<String, usize>::new());
    let set = move |mut set: Alike<T>| {
        let title = set.title();
        let usual = if set.nodes.len() <= FEW { FEW } else { 1 };
        let shown = opened.read().get(&set.labels).copied().unwrap_or(usual);
        let rest = set.nodes.split_off(shown.min(set.nodes.len()));
        let open = move |_| opened.write().extend([(set.labels.clone(), shown + STEP)]);
        let likewise = (!rest.is_empty()).then(|| {
            view! {
                <div class="likewise">
                    <span class="muted">"Likewise"</span>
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
    move || Alike::group_in(sorting, nodes.get(), |node| parts(node).1).into_iter().map(set).collect_view()
}

/// Links to nodes. Of very many, the first, until all are asked for.
pub fn chips(names: Vec<String>) -> impl IntoView {
    view! {
        <div class="chips">{some_of(names, CHIPS, |names| names.into_iter().map(node_link).collect_view())}</div>
    }
}
