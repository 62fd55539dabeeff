//! What a heatmap's colours and marks mean, and the links that change what it shows.

use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::chart::{Grouping, Metric, SCALE_SIZE, draw_scale};
use plimsoll_shared::link::Link;
use plimsoll_shared::view::{Cell, Standing};

use super::canvas;
use crate::router::Router;
use crate::theme::Themes;

/// A mark's outline on a 12-pixel square, its meaning, and which cells have it.
type Key = (&'static str, &'static str, fn(&Cell) -> bool);

const KEYS: [Key; 4] = [
    ("M2 6h8", "ineligible", |cell| matches!(cell.standing, Standing::Ineligible | Standing::Fenced)),
    ("m2 4 4 5 4-5", "draining", |cell| cell.standing == Standing::Draining),
    ("m2 2 8 8M2 10l8-8", "out of touch", |cell| !cell.standing.is_up()),
    ("m0 6 6-6M0 12 12 0M6 12l6-6", "may be fuller", |cell| cell.uncertain),
];

/// Marks that no cell has are left out. `ring` says what a ringed cell is.
#[component]
pub fn Legend(#[prop(into)] cells: Signal<Vec<Cell>>, #[prop(optional)] ring: Option<&'static str>) -> impl IntoView {
    let (router, themes, scale) = (Router::current(), Themes::current(), NodeRef::<html::Canvas>::new());
    Effect::new(move |_| {
        let theme = themes.theme();
        draw_scale(&canvas::area(scale.get()?, SCALE_SIZE.0 as i32, SCALE_SIZE.1 as i32)?, theme).ok()
    });
    let present = Memo::new(move |_| cells.with(|cells| KEYS.map(|(_, _, applies)| cells.iter().any(applies))));
    let keys = move || {
        let shown = KEYS.into_iter().zip(present.get()).filter(|(_, present)| *present);
        shown
            .map(|((outline, meaning, _), _)| {
                view! {
                    <li>
                        <svg viewBox="0 0 12 12">
                            <path d=outline />
                        </svg>
                        {meaning}
                    </li>
                }
            })
            .collect_view()
    };
    view! {
        <ul class="legend" aria-label="Legend">
            <li>{move || router.link().metric.label()} " allocated: 0" <canvas node_ref=scale /> "100%"</li>
            <li>
                <i class="flag" />
                "lacks a system job"
            </li>
            {ring
                .map(|meaning| {
                    view! {
                        <li>
                            <i class="ring" />
                            {meaning}
                        </li>
                    }
                })}
            {keys}
        </ul>
    }
}

#[component]
pub fn HeatmapControls() -> impl IntoView {
    let router = Router::current();
    let choice = move |label: &'static str, link: Link| {
        view! {
            <a href=link.to_string() aria-current=(link == router.link()).then_some("true")>
                {label}
            </a>
        }
    };
    view! {
        <div class="controls">
            <div class="segments" role="group" aria-label="Colour by">
                {move || Metric::ALL.map(|metric| choice(metric.label(), Link { metric, ..router.link() }))}
            </div>
            <div class="segments" role="group" aria-label="Group by">
                {move || Grouping::ALL.map(|grouping| choice(grouping.label(), Link { grouping, ..router.link() }))}
            </div>
        </div>
    }
}
