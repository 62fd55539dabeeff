//! The side panel of the node that is selected on the map: its gaps, its load, its allocations and its actions.

use leptos::ev;
use leptos::prelude::*;
use plimsoll_shared::api::{NodeDetail, NodeGap};
use plimsoll_shared::domain::Status;
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::url::{PageRoute, PageUrl};
use wasm_split_helpers::wasm_split;

use crate::components::{close_button, gap_summary, nomad_link, status_icon, without_node_domain};
use crate::lazy::Loaded;
use crate::live::Live;
use crate::pages::memo_of;
use crate::pages::node::{NodeActions, alloc_table, load_bars};
use crate::router::Router;

#[wasm_split(pages, fallible)]
pub fn load() -> Loaded {
    Ok(|()| panel().into_any())
}

fn panel() -> impl IntoView {
    let selected = Live::current().part(ViewRevision::selected_node);
    let router = Router::current();
    let answer = memo_of(selected, |page| Some(page.as_ref()?.answer.clone()));
    let node = memo_of(selected, |page| page.as_ref()?.nodes.first().cloned());
    let gaps = memo_of(node, |node| node.iter().flat_map(|node| node.gaps.clone()).collect::<Vec<_>>());
    let links = memo_of(node, |node| node.as_ref().map(|NodeDetail { cell, ui, .. }| (cell.name.clone(), ui.clone())));
    let node_actions = memo_of(node, |node| node.as_ref().map(NodeActions::of));
    let close = move || router.navigate(PageUrl { node: None, ..router.url() });
    let escape = window_event_listener(ev::keydown, move |event| {
        if event.code() == "Escape" && document().query_selector("dialog[open]").ok().flatten().is_none() {
            close();
        }
    });
    on_cleanup(move || escape.remove());

    let title = move || answer.get().map_or("Loading…".to_owned(), |answer| without_node_domain(&answer.headline));
    let actions = move |(name, ui): (String, String)| {
        view! {
            <div class="controls">
                <a class="button small" href=router.href(PageRoute::Node(name))>
                    "Open the node"
                </a>
                {move || node_actions.get().map(NodeActions::buttons)}
                {nomad_link(ui, "button small")}
            </div>
        }
    };
    let gap =
        |NodeGap { job, coverage }| (view! { <h3>{format!("{job} is missing")}</h3> }, gap_summary(&job, coverage));
    view! {
        <section class="card panel" aria-label="Selected node">
            <header>
                <h2>{move || status_icon(answer.get().map_or(Status::Busy, |answer| answer.tone))} {title}</h2>
                {close_button("Close the panel", close)}
            </header>
            {move || links.get().map(actions)}
            {move || answer.get().filter(|_| node.read().is_none()).map(|answer| view! { <p>{answer.detail}</p> })}
            {move || gaps.get().into_iter().map(gap).collect_view()}
            {move || node.read().as_ref().map(|node| (load_bars(node), alloc_table(node)))}
        </section>
    }
}
