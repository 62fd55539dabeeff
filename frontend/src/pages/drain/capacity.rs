//! The what-if's questions about capacity: losing a zone, and adding nodes.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use plimsoll_shared::api::NodeCells;
use plimsoll_shared::url::{DrainQuery, PageRoute, PageUrl};

use crate::components::{Card, Selection, truncated_list, url_value};
use crate::router::{Router, with_base_path};

const MAX_ZONES: usize = 8;

/// Each zone is the filter that chooses its nodes.
pub fn zones(zones: Memo<Vec<String>>, selection: Selection) -> impl IntoView {
    let chip = move |filter: String| {
        let name = filter.split_once('=').map_or("", |(_, value)| value.trim_matches('"')).to_owned();
        let title = filter.clone();
        let href = move || with_base_path(selection.url_with(Vec::new(), Some(filter.clone())));
        view! { <a title=title href=href>{name}</a> }
    };
    view! {
        <Show when=move || !zones.read().is_empty()>
            <div class="chips" role="group" aria-label="Lose a zone">
                <span class="muted">"Lose a zone:"</span>
                {truncated_list(zones, MAX_ZONES, move |zones| zones.into_iter().map(chip).collect_view())}
            </div>
        </Show>
    }
}

pub fn added_nodes(cells: Memo<NodeCells>) -> impl IntoView {
    let router = Router::current();
    let query = move || if let PageRoute::Drain(query) = router.url().route { query } else { DrainQuery::default() };
    let add = url_value(move || query().add.unwrap_or_default());
    let like = url_value(move || query().like.unwrap_or_default());
    let url_with =
        move |add, like| PageUrl { route: PageRoute::Drain(DrainQuery { add, like, ..query() }), ..router.url() };
    let on_submit = move |event: SubmitEvent| {
        event.prevent_default();
        let typed = |field: RwSignal<String>| Some(field.read().trim().to_owned()).filter(|text| !text.is_empty());
        router.navigate(url_with(typed(add), typed(like)));
    };
    let clear =
        move || move || query().like.map(|_| view! { <a href=with_base_path(url_with(None, None))>"Add none"</a> });
    let suggestions = move || {
        let (cells, typed) = (cells.read(), like.read());
        let names = cells.iter().filter(|cell| cell.status.is_up() && cell.name.contains(typed.trim())).take(20);
        names.map(|cell| view! { <option value=cell.name.clone() /> }).collect_view()
    };
    view! {
        <Card title="If nodes are added" tools=clear>
            <form class="query-form" on:submit=on_submit>
                <label class="field">
                    "How many"
                    <input inputmode="numeric" placeholder="1" autocomplete="off" bind:value=add />
                </label>
                <label class="field">
                    "Like the node"
                    <input list="node-names" required autocomplete="off" bind:value=like />
                </label>
                <datalist id="node-names">{suggestions}</datalist>
                <button class="button">"Add"</button>
            </form>
        </Card>
    }
}
