//! The legend of a heatmap. The code that draws the cells also draws its swatches.

use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::chart::{ColourScale, Legend, Metric, Scene, Swatch};

use crate::components::canvas;
use crate::theme::ThemeState;

/// `ring` is the label for cells with a ring.
pub fn legend(scene: Memo<Scene>, ring: Option<&'static str>) -> impl IntoView {
    let entries = Memo::new(move |_| {
        let scene = scene.read();
        let ring = ring.filter(|_| !scene.ringed.is_empty());
        let entries = Legend::new(&scene, ring).entries.into_iter().filter(|_| !scene.query.table);
        entries.map(|entry| (entry, scene.query.metric)).collect::<Vec<_>>()
    });
    view! {
        <ul class="legend" aria-label="Legend" hidden=move || entries.read().is_empty()>
            <For each=move || entries.get() key=Clone::clone let(((before, sample, after), metric))>
                <li>{before} {swatch(sample, metric)} {after}</li>
            </For>
        </ul>
    }
}

fn swatch(sample: Swatch, metric: Metric) -> impl IntoView {
    let themes = ThemeState::current();
    let canvas_ref = NodeRef::<html::Canvas>::new();
    let (width, height) = sample.size();
    Effect::new(move |_| {
        let theme = themes.theme();
        sample.draw(&canvas::area(canvas_ref.get()?, width, height)?, &ColourScale::new(metric, &[]), theme).ok()
    });
    view! {
        <canvas
            node_ref=canvas_ref
            aria-hidden="true"
            style:width=format!("{width}px")
            style:height=format!("{height}px")
        />
    }
}
