//! The heatmap: a canvas for the cells, and elements above it for the cursor and its tooltip, so
//! that pointing redraws nothing.

use leptos::ev::{KeyboardEvent, MouseEvent, PointerEvent};
use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::chart::{Direction, Layout, Picture};
use plimsoll_shared::link::Place;
use plimsoll_shared::names::NodeId;
use plimsoll_shared::view::Cell;
use plimsoll_shared::words;

use super::canvas;
use super::tooltip::tooltip;
use crate::router::Router;
use crate::theme::Themes;

#[component]
pub fn Heatmap(
    #[prop(into)] cells: Signal<Vec<Cell>>,
    /// The cells are as large as they can be within this many pixels.
    height: i32,
    #[prop(optional, into)] ringed: Signal<Vec<NodeId>>,
) -> impl IntoView {
    let (router, themes) = (Router::current(), Themes::current());
    let (frame, surface) = (NodeRef::<html::Div>::new(), NodeRef::<html::Canvas>::new());
    let width = canvas::width_of(frame);
    let layout = Memo::new(move |_| Layout::new(&cells.read(), router.link().grouping, width.get(), height));
    // One memo for all that is drawn: an effect that reads `layout` and then `cells`, which `layout`
    // reads too, is not woken when only the cells change.
    let scene = Memo::new(move |_| (layout.get(), cells.get(), ringed.get(), router.link().metric, themes.theme()));
    Effect::new(move |_| {
        let (layout, cells, ringed, metric, theme) = &*scene.read();
        let area = canvas::area(surface.get().filter(|_| layout.width > 0)?, layout.width, layout.height)?;
        Picture { cells, layout, metric: *metric, theme: *theme, ringed }.draw(&area).ok()
    });

    // By ID, so that it stays with its node when others come and go.
    let cursor = RwSignal::new(None::<NodeId>);
    let pointed = Memo::new(move |_| {
        let id = cursor.get()?;
        let position = cells.read().iter().position(|cell| cell.id == id)?;
        let (_, rect) = layout.read().places().find(|(placed, _)| *placed == position)?;
        Some((cells.read().get(position)?.clone(), rect))
    });
    let id_at = move |position: usize| cells.read().get(position).map(|cell| cell.id.clone());
    let under =
        move |event: &MouseEvent| layout.read().hit(event.offset_x(), event.offset_y()).and_then(|(at, _)| id_at(at));
    let open = move || pointed.get().into_iter().for_each(|(cell, _)| router.visit(Place::Node(cell.name)));

    let hover = move |event: PointerEvent| {
        if event.pointer_type() != "touch" && cursor.get() != under(&event) {
            cursor.set(under(&event));
        }
    };
    let leave = move |event: PointerEvent| {
        if event.pointer_type() != "touch" {
            cursor.set(None);
        }
    };
    // A finger cannot hover, so its first tap shows the tooltip and its second opens the node.
    let click = move |event: MouseEvent| if cursor.get() == under(&event) { open() } else { cursor.set(under(&event)) };
    let key = move |event: KeyboardEvent| {
        let from = pointed.get().map(|(_, rect)| rect);
        match (event.key().as_str(), from) {
            ("Enter", Some(_)) => open(),
            ("Escape", Some(_)) => cursor.set(None),
            (key, _) => {
                let Some(direction) = direction(key) else { return };
                cursor.set(layout.read().step(from, direction).and_then(id_at).or(cursor.get()));
            }
        }
        event.prevent_default();
    };

    let label = move || {
        format!(
            "Heatmap of {}. Arrow keys move between them, and Enter opens one.",
            words::count(cells.read().len(), "node")
        )
    };
    view! {
        <div class="heatmap" node_ref=frame>
            <canvas
                node_ref=surface
                tabindex="0"
                role="application"
                aria-label=label
                class:pointing=move || cursor.read().is_some()
                style:height=move || format!("{}px", layout.read().height)
                on:pointermove=hover
                on:pointerleave=leave
                on:click=click
                on:keydown=key
                on:blur=move |_| drop(cursor.try_set(None))
            />
            <div aria-live="polite">
                {move || layout.with(|layout| pointed.get().map(|(cell, rect)| tooltip(cell, rect, layout)))}
            </div>
            {move || cells.read().is_empty().then(|| view! { <p class="empty">"There are no client nodes."</p> })}
        </div>
    }
}

fn direction(key: &str) -> Option<Direction> {
    Some(match key {
        "ArrowLeft" => Direction::Left,
        "ArrowRight" => Direction::Right,
        "ArrowUp" => Direction::Up,
        "ArrowDown" => Direction::Down,
        _ => return None,
    })
}
