//! A heatmap, or its table, with what stands round it.

mod controls;
mod legend;
mod surface;
mod table;
mod tooltip;

use leptos::prelude::*;
use plimsoll_shared::api::Cells;
use plimsoll_shared::chart::{Lens, Mode, Scene};
use plimsoll_shared::ids::{JobKey, NodeId};

pub use self::controls::{HeatmapControls, choice, table_switch};
pub use self::legend::legend;
use crate::router::Router;

/// The scene of a map that stands beside other things. Its cells never open.
pub fn plain_scene(cells: Memo<Cells>, marks: impl Fn() -> Marks + Send + Sync + 'static) -> Memo<Scene> {
    let router = Router::current();
    Memo::new(move |_| {
        let (lens, Marks { ringed, picked }) = (Lens { mode: Some(Mode::Nodes), ..router.link().lens }, marks());
        Scene { cells: cells.get(), lens, picked, ringed, ..Scene::default() }
    })
}

#[derive(Default)]
pub struct Marks {
    pub ringed: Vec<NodeId>,
    pub picked: Option<JobKey>,
}

impl Marks {
    pub fn rings(ringed: Vec<NodeId>) -> Self {
        Self { ringed, picked: None }
    }
}

/// The cells are as large as they can be within `height` pixels.
pub fn heatmap(scene: Memo<Scene>, height: i32) -> impl IntoView {
    let is_table = Memo::new(move |_| scene.read().lens.table);
    move || if is_table.get() { table::tables(scene).into_any() } else { surface::surface(scene, height).into_any() }
}
