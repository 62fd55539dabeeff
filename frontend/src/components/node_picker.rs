//! The nodes that a page acts on, the field that finds more by name or by filter, and the map that toggles them.

use itertools::Itertools;
use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use plimsoll_shared::api::NodeCells;
use plimsoll_shared::chart::{Scene, Selectable};
use plimsoll_shared::domain::MaintenanceKind;
use plimsoll_shared::order::moved_to_front;
use plimsoll_shared::url::{PageRoute, PageUrl};

use super::{
    Card, Heatmap, HeatmapControls, Highlights, MapSize, legend, small_scene, truncated_list, without_node_domain,
};
use crate::live::Live;
use crate::router::{Router, with_base_path};

const MAX_CHIPS: usize = 12;

#[derive(Clone, Copy)]
pub struct Selection {
    router: Router,
    pub names: Memo<Vec<String>>,
}

impl Selection {
    /// The URL may have IDs, lists and a filter, which the server turns into the names in `resolved`. Until it has, the
    /// URL's own text counts.
    pub fn new(resolved: Memo<Option<Vec<String>>>) -> Self {
        let router = Router::current();
        let live = Live::current();
        let names = Memo::new(move |_| match (router.url().route, resolved.get()) {
            (PageRoute::Drain(query), Some(names)) if query.filter.is_some() => names,
            (PageRoute::MaintenancePlan(query), Some(names)) if query.filter.is_some() => names,
            (_, Some(names)) if !live.is_pending.get() => names,
            (PageRoute::Drain(query), _) => query.drain,
            (PageRoute::MaintenancePlan(query), _) => query.node,
            _ => Vec::new(),
        });
        Self { router, names }
    }

    /// The URL that chooses these nodes, and no others.
    pub fn url_with(self, names: Vec<String>, filter: Option<String>) -> PageUrl {
        let mut url = self.router.url();
        match &mut url.route {
            PageRoute::Drain(query) => (query.drain, query.filter) = (names, filter),
            PageRoute::MaintenancePlan(query) => {
                (query.node, query.filter) = (names, filter);
                // Without any parameter, the page would show the maintenance in progress instead.
                query.kind.get_or_insert_with(|| MaintenanceKind::Rolling.into_str().to_owned());
            }
            _ => {}
        }
        url
    }

    /// The URL without these nodes if all of them are chosen, and otherwise with them.
    fn toggled(self, nodes: &[String]) -> PageUrl {
        let chosen = self.names.get();
        let names = match nodes.iter().all(|node| chosen.contains(node)) {
            true => chosen.into_iter().filter(|name| !nodes.contains(name)).collect(),
            false => chosen.into_iter().chain(nodes.iter().cloned()).unique().collect(),
        };
        self.url_with(names, None)
    }

    fn toggle(self, nodes: &[String]) {
        self.router.navigate(self.toggled(nodes));
    }
}

/// A click adds a node or a whole group to the selection, or takes it out.
pub fn selection_map(title: &'static str, cells: Memo<NodeCells>, selection: Selection, size: MapSize) -> AnyView {
    let scene = small_scene(cells, move || Highlights {
        selectable: Selectable::NodesAndGroups,
        ..Highlights::rings(Scene::ids_of(&cells.read(), &selection.names.read()))
    });
    let toggle = move |names: Vec<String>| selection.toggle(&names);
    view! {
        <Card title=title tools=HeatmapControls>
            <Heatmap scene=scene size=size on_select=toggle />
            {legend(scene, Some("chosen"))}
        </Card>
    }
    .into_any()
}

pub fn node_picker(cells: Memo<NodeCells>, selection: Selection) -> AnyView {
    let typed = RwSignal::new(String::new());
    let text = Memo::new(move |_| typed.read().trim().to_lowercase());
    let matches = Memo::new(move |_| {
        let text = text.read();
        let cells = cells.read();
        let names = cells.iter().filter(|_| !text.is_empty()).map(|cell| &cell.name).dedup();
        let matching =
            names.filter(|name| name.to_lowercase().contains(&*text) && !selection.names.read().contains(name));
        moved_to_front(matching.cloned(), |name| name.to_lowercase() == *text)
    });
    let is_filter = move || text.read().contains(['=', '<', '>']);
    let add_first = move |event: SubmitEvent| {
        event.prevent_default();
        if let Some(name) = matches.get().into_iter().next() {
            selection.toggle(&[name]);
            typed.set(String::new());
        } else if is_filter() {
            selection.router.navigate(selection.url_with(Vec::new(), Some(typed.read().trim().to_owned())));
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
        (false, true) if is_filter() => "Press Enter to choose the nodes that match this filter.",
        (false, true) => "No other node matches.",
        (false, false) => "",
    };
    view! {
        <form class="picker" on:submit=add_first>
            <input
                type="search"
                aria-label="Find a node"
                placeholder="Find a node, or filter: pool=gpu"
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
    .into_any()
}
