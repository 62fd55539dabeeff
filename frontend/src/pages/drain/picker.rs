//! The nodes that the what-if drains, and the field that finds more by name.

use itertools::Itertools;
use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use plimsoll_shared::api::pages::DrainPage;
use plimsoll_shared::order::moved_to_front;
use plimsoll_shared::url::{PageRoute, PageUrl};

use crate::components::{truncated_list, without_node_domain};
use crate::live::Live;
use crate::pages::memo_of;
use crate::router::{Router, with_base_path};

const MAX_CHIPS: usize = 12;

#[derive(Clone, Copy)]
pub struct Selection {
    router: Router,
    pub names: Memo<Vec<String>>,
}

impl Selection {
    /// The URL may have IDs and lists, which the server turns into names. Until it has, the URL's own text counts.
    pub fn new(data: Memo<Box<DrainPage>>) -> Self {
        let router = Router::current();
        let live = Live::current();
        let resolved = memo_of(data, |data| data.report.as_ref().map(|report| report.nodes.clone()));
        let names = Memo::new(move |_| match (router.url().route, resolved.get()) {
            (_, Some(names)) if !live.is_pending.get() => names,
            (PageRoute::Drain(requested), _) => requested,
            _ => Vec::new(),
        });
        Self { router, names }
    }

    /// The URL without these nodes if all of them are chosen, and otherwise with them.
    fn toggled(self, nodes: &[String]) -> PageUrl {
        let chosen = self.names.get();
        let names = match nodes.iter().all(|node| chosen.contains(node)) {
            true => chosen.into_iter().filter(|name| !nodes.contains(name)).collect(),
            false => chosen.into_iter().chain(nodes.iter().cloned()).unique().collect(),
        };
        PageUrl { route: PageRoute::Drain(names), ..self.router.url() }
    }

    pub fn toggle(self, nodes: &[String]) {
        self.router.navigate(self.toggled(nodes));
    }
}

pub fn picker(data: Memo<Box<DrainPage>>, selection: Selection) -> impl IntoView {
    let typed = RwSignal::new(String::new());
    let text = Memo::new(move |_| typed.read().trim().to_lowercase());
    let matches = Memo::new(move |_| {
        let text = text.read();
        let data = data.read();
        let names = data.cells.iter().filter(|_| !text.is_empty()).map(|cell| &cell.name).dedup();
        let matching =
            names.filter(|name| name.to_lowercase().contains(&*text) && !selection.names.read().contains(name));
        moved_to_front(matching.cloned(), |name| name.to_lowercase() == *text)
    });
    let add_first = move |event: SubmitEvent| {
        event.prevent_default();
        if let Some(name) = matches.get().into_iter().next() {
            selection.toggle(&[name]);
            typed.set(String::new());
        }
    };
    let href = move |name: &String| with_base_path(selection.toggled(std::slice::from_ref(name)));
    let chosen_chips = move |names: Vec<String>| {
        let chip = |name: &String| {
            view! {
                <a class="selected" href=href(name) aria-label=format!("Keep {name}")>
                    {format!("{} ×", without_node_domain(name))}
                </a>
            }
        };
        names.iter().map(chip).collect_view()
    };
    let match_chips = move |names: Vec<String>| {
        names.iter().map(|name| view! { <a href=href(name)>{without_node_domain(name)}</a> }).collect_view()
    };
    let clear = move || {
        let href = with_base_path(selection.toggled(&selection.names.read()));
        (selection.names.read().len() > 1).then(|| view! { <a href=href>"Clear"</a> })
    };
    let hint = move || match (text.read().is_empty(), matches.read().is_empty()) {
        (true, _) => "Click a node on the map, or a heading for its whole group.",
        (false, true) => "No other node matches.",
        (false, false) => "",
    };
    view! {
        <form class="picker" on:submit=add_first>
            <input
                type="search"
                aria-label="Find a node"
                placeholder="Find a node"
                autocomplete="off"
                bind:value=typed
            />
        </form>
        <div class="chips" role="group" aria-label="Nodes to add">
            {truncated_list(matches, MAX_CHIPS, match_chips)}
            <span class="muted">{hint}</span>
        </div>
        <div class="chips" role="group" aria-label="Chosen nodes">
            {truncated_list(selection.names, MAX_CHIPS, chosen_chips)}
            {clear}
        </div>
    }
}
