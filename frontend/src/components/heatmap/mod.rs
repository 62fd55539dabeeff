//! The heatmap component: the map or its table view, with the legend and the controls.

mod controls;
mod legend;
mod map;
mod picked;
mod table;
mod tooltip;

use leptos::prelude::*;
use plimsoll_shared::api::NodeCells;
use plimsoll_shared::chart::{HeatmapMode, HeatmapQuery, Scene};
use plimsoll_shared::ids::{JobKey, NodeId};

pub use self::controls::{HeatmapControls, segment, table_switch};
pub use self::legend::legend;
use crate::router::Router;

/// The scene for a small heatmap, as on the overview. Its cells are never expanded into allocations.
pub fn small_scene(cells: Memo<NodeCells>, highlights: impl Fn() -> Highlights + Send + Sync + 'static) -> Memo<Scene> {
    let router = Router::current();
    Memo::new(move |_| {
        let query = HeatmapQuery { mode: Some(HeatmapMode::Nodes), ..router.url().heatmap };
        let Highlights { ringed, job } = highlights();
        Scene { cells: cells.get(), query, highlighted: job, ringed, ..Scene::default() }
    })
}

/// The nodes and the job that a small heatmap draws attention to.
#[derive(Default)]
pub struct Highlights {
    pub ringed: Vec<NodeId>,
    pub job: Option<JobKey>,
}

impl Highlights {
    pub fn rings(ringed: Vec<NodeId>) -> Self {
        Self { ringed, job: None }
    }
}

/// Renders the map or its table view. The map uses the largest cells that fit in `height` pixels.
pub fn heatmap(scene: Memo<Scene>, height: i32) -> impl IntoView {
    let is_table = Memo::new(move |_| scene.read().query.table);
    move || {
        if is_table.get() { table::tables(scene).into_any() } else { map::interactive_map(scene, height).into_any() }
    }
}
