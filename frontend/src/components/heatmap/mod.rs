//! The heatmap component: the map or its table view, with the legend and the controls.

mod arrows;
mod controls;
mod legend;
mod map;
mod picked;
mod table;
mod tooltip;

use leptos::prelude::*;
use plimsoll_shared::api::NodeCells;
use plimsoll_shared::chart::{HeatmapMode, HeatmapQuery, NodeFilter, Scene, Selectable};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::url::PageRoute;
use wasm_split_helpers::wasm_split;

pub use self::arrows::Arrows;
pub use self::controls::{HeatmapControls, segment, table_switch};
pub use self::legend::legend;
use super::status_message;
use crate::lazy::{Loaded, lazy, nothing};
use crate::router::Router;

/// The scene for a small heatmap, as on the overview. Its cells are never expanded into allocations.
pub fn small_scene(cells: Memo<NodeCells>, highlights: impl Fn() -> Highlights + Send + Sync + 'static) -> Memo<Scene> {
    let router = Router::current();
    Memo::new(move |_| {
        let query = HeatmapQuery { mode: Some(HeatmapMode::Nodes), ..router.url().heatmap };
        let Highlights { ringed, fades_others, job, selectable } = highlights();
        Scene { cells: cells.get(), query, highlighted: job, ringed, fades_others, selectable, ..Scene::default() }
    })
}

/// What a small heatmap draws attention to, and what can be selected on it.
#[derive(Default)]
pub struct Highlights {
    pub ringed: Vec<NodeId>,
    pub fades_others: bool,
    pub job: Option<JobKey>,
    pub selectable: Selectable,
}

impl Highlights {
    pub fn rings(ringed: Vec<NodeId>) -> Self {
        Self { ringed, ..Self::default() }
    }
}

/// How high a map may be.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum MapSize {
    /// It ends on the first screen, with space for its legend.
    #[default]
    RestOfScreen,
    /// It also leaves space for a bar at the bottom of the screen.
    AboveBar,
    /// It fills an element whose height the style sheet sets.
    Container,
}

/// Renders the map or its table view.
#[component]
pub fn Heatmap(
    scene: Memo<Scene>,
    #[prop(optional)] size: MapSize,
    /// Receives the names of the nodes that a click selects. See [`Scene::selectable`].
    #[prop(optional, into)]
    on_select: Option<Callback<Vec<String>>>,
    #[prop(optional)] arrows: Option<Arrows>,
) -> impl IntoView {
    let is_table = Memo::new(move |_| scene.read().query.table);
    let warning = Memo::new(move |_| scene.read().warning());
    (
        move || warning.get().map(|text| status_message(Status::Warning, text)),
        move || match is_table.get() {
            true => lazy(load_tables, scene, nothing),
            false => map::interactive_map(scene, size, on_select, arrows.clone()).into_any(),
        },
    )
}

#[wasm_split(pages, fallible)]
fn load_tables() -> Loaded<Memo<Scene>> {
    Ok(|scene| table::tables(scene).into_any())
}

/// The URL of a file that shows what the scene shows. A file refuses values that a page only warns about.
pub fn heatmap_export_url(router: Router, file: &str, scene: &Scene) -> String {
    let query = HeatmapQuery {
        filter: NodeFilter::parse(&scene.query.filter).to_valid_text(),
        job: scene.highlighted.as_ref().map(JobKey::path),
        table: false,
        ..scene.query.clone()
    };
    router.export_url(file, PageRoute::Placement, query)
}
