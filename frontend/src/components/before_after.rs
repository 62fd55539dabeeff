//! Two heatmaps side by side: the cluster now, and after a plan.

use std::collections::HashMap;

use leptos::prelude::*;
use plimsoll_shared::api::{NodeCell, NodeCells};
use plimsoll_shared::ids::NodeId;

use super::{Arrows, Card, Heatmap, HeatmapControls, Highlights, MapSize, legend, small_scene};

/// `changed` has the new values of only the cells that would change.
pub fn before_after(
    before: Memo<NodeCells>,
    changed: Memo<Vec<NodeCell>>,
    arrows: Signal<Vec<(NodeId, NodeId)>>,
) -> impl IntoView {
    let rings = move || Highlights::rings(changed.read().iter().map(|cell| cell.id.clone()).collect());
    let both = Memo::new(move |_| NodeCells::new([&before.read()[..], &changed.read()[..]].concat()));
    let side = move |title: &'static str, cells: Memo<NodeCells>| {
        view! {
            <section aria-label=title>
                <h3>{title}</h3>
                <Heatmap scene=small_scene(cells, rings) size=MapSize::AboveBar arrows=Arrows::new(arrows) />
            </section>
        }
    };
    view! {
        <Card title="Placement" tools=HeatmapControls>
            <div class="before-after">{side("Before", before)} {side("After", with_changes(before, changed))}</div>
            {legend(small_scene(both, rings), Some("would change"))}
        </Card>
    }
}

/// The cells, with those in `changed` replaced or added.
pub fn with_changes(cells: Memo<NodeCells>, changed: Memo<Vec<NodeCell>>) -> Memo<NodeCells> {
    Memo::new(move |_| {
        let changed = changed.read();
        let mut unused: HashMap<_, _> = changed.iter().map(|cell| (&cell.id, cell)).collect();
        let mut all: Vec<_> = cells.read().iter().map(|cell| unused.remove(&cell.id).unwrap_or(cell).clone()).collect();
        all.extend(changed.iter().filter(|cell| unused.contains_key(&cell.id)).cloned());
        NodeCells::new(all)
    })
}
