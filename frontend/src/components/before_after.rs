//! Two heatmaps side by side: the cluster now, and after a plan or a what-if.

use std::collections::HashMap;

use leptos::prelude::*;
use plimsoll_shared::api::{NodeCell, NodeCells};

use super::{Card, HeatmapControls, Highlights, heatmap, legend, small_scene};

/// `changed` has the new values of only the cells that would change.
pub fn before_after(before: Memo<NodeCells>, changed: Memo<Vec<NodeCell>>) -> impl IntoView {
    let after = Memo::new(move |_| {
        let mut changed: HashMap<_, _> = changed.get().into_iter().map(|cell| (cell.id.clone(), cell)).collect();
        NodeCells::new(
            before.read().iter().map(|cell| changed.remove(&cell.id).unwrap_or_else(|| cell.clone())).collect(),
        )
    });
    let rings = move || Highlights::rings(changed.read().iter().map(|cell| cell.id.clone()).collect());
    let both = Memo::new(move |_| NodeCells::new([&before.read()[..], &changed.read()[..]].concat()));
    let side = move |title: &'static str, cells: Memo<NodeCells>| {
        view! {
            <section aria-label=title>
                <h3>{title}</h3>
                {heatmap(small_scene(cells, rings), 420)}
            </section>
        }
    };
    view! {
        <Card title="Placement" tools=HeatmapControls>
            <div class="pair">{side("Before", before)} {side("After", after)}</div>
            {legend(small_scene(both, Highlights::default), Some("would change"))}
        </Card>
    }
}
