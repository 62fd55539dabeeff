//! The cluster as it is, beside what it would be.

use std::collections::HashMap;

use leptos::prelude::*;
use plimsoll_shared::view::Cell;

use super::{Card, Heatmap, HeatmapControls, Legend};

/// `changed` has the cells that would differ.
pub fn comparison(before: Memo<Vec<Cell>>, changed: Memo<Vec<Cell>>) -> impl IntoView {
    let after = Memo::new(move |_| {
        let mut changed: HashMap<_, _> = changed.get().into_iter().map(|cell| (cell.id.clone(), cell)).collect();
        before.get().into_iter().map(|cell| changed.remove(&cell.id).unwrap_or(cell)).collect::<Vec<_>>()
    });
    let ringed = Memo::new(move |_| changed.read().iter().map(|cell| cell.id.clone()).collect::<Vec<_>>());
    let both = Memo::new(move |_| [before.get(), changed.get()].concat());
    let side = move |title: &'static str, cells: Memo<Vec<Cell>>| {
        view! {
            <section aria-label=title>
                <h3>{title}</h3>
                <Heatmap cells=cells height=420 ringed=ringed />
            </section>
        }
    };
    view! {
        <Card title="Placement" tools=HeatmapControls>
            <div class="pair">{side("Before", before)} {side("After", after)}</div>
            <Legend cells=both ring="changes" />
        </Card>
    }
}
