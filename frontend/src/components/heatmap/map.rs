//! The interactive map. The cells are drawn on a canvas. The cursor and the tooltip are HTML elements above it,
//! so moving the pointer does not redraw the canvas.

use leptos::ev::{KeyboardEvent, MouseEvent, PointerEvent};
use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::chart::{
    Direction, HeatmapAction, HeatmapMode, HeatmapQuery, HeatmapRenderer, HitTarget, Layout, MapHeight, Scene,
};
use plimsoll_shared::text;

use super::MapSize;
use super::arrows::Arrows;
use super::picked::picked_bar;
use super::tooltip::tooltip;
use crate::components::canvas;
use crate::router::Router;
use crate::theme::ThemeState;

/// On a low screen, a map is this high, and the page scrolls.
const MIN_HEIGHT: i32 = 380;
const LEGEND_HEIGHT: i32 = 56;
const BAR_HEIGHT: i32 = 60;

pub fn interactive_map(
    scene: Memo<Scene>,
    size: MapSize,
    on_select: Option<Callback<Vec<String>>>,
    arrows: Option<Arrows>,
) -> impl IntoView {
    let router = Router::current();
    let themes = ThemeState::current();
    let container = NodeRef::<html::Div>::new();
    let canvas_ref = NodeRef::<html::Canvas>::new();
    let space = available_space(container, size);
    let cursor = RwSignal::new(None::<HitTarget>);
    // Unlike the cursor, this does not follow the pointer, and it stays when the map loses the focus.
    let picked = RwSignal::new(None::<HitTarget>);
    let has_cursor = Memo::new(move |_| cursor.read().is_some());

    let arranged = Memo::new(move |last: Option<&(Layout, (HeatmapQuery, String))>| {
        let scene = scene.read();
        let (width, height) = space.get();
        // While the user points at the map, cluster changes must not move cells. A change of the heatmap
        // parameters, and the server's response to it, still cause a new layout.
        let layout_inputs = (HeatmapQuery { job: None, ..scene.query.clone() }, scene.layout_key.clone());
        let frozen =
            last.filter(|(layout, inputs)| has_cursor.get() && layout.width == width && *inputs == layout_inputs);
        let layout = match frozen {
            Some((layout, _)) => {
                layout.update_in_place(&scene, cursor.read_untracked().as_ref().and_then(HitTarget::node))
            }
            None => Layout::new(&scene, width, height),
        };
        has_cursor.track();
        (layout, layout_inputs)
    });
    // Read `scene` before `arranged`. In Leptos, an effect that reads a memo and then that memo's own source
    // misses any change of the source that leaves the memo equal. Here the colours would stop updating.
    // The fix is to read the source first, or to combine both in one memo.
    Effect::new(move |_| {
        let scene = &*scene.read();
        let (layout, _) = &*arranged.read();
        let area = canvas::area(canvas_ref.get().filter(|_| layout.width > 0)?, layout.width, layout.height)?;
        HeatmapRenderer { scene, layout, theme: themes.theme() }.draw(&area).ok()
    });

    let target_under =
        move |event: &MouseEvent| arranged.read().0.target_at(event.offset_x(), event.offset_y()).cloned();
    let move_cursor = move |target: Option<HitTarget>| {
        if *cursor.read() != target {
            cursor.set(target);
        }
    };
    let action = move || HeatmapAction::for_target(cursor.read().as_ref()?, &scene.read(), &arranged.read().0);
    let activate = move || match action() {
        Some(HeatmapAction::Select(names)) => on_select.into_iter().for_each(|select| select.run(names.clone())),
        Some(HeatmapAction::Open(page)) => router.go_to(page.into()),
        Some(HeatmapAction::Highlight(job)) => router.change_heatmap(|query| query.job = Some(job.path())),
        None => {}
    };
    let hover = move |event: PointerEvent| {
        if event.pointer_type() != "touch" {
            move_cursor(target_under(&event));
        }
    };
    let leave = move |event: PointerEvent| {
        if event.pointer_type() != "touch" {
            cursor.try_set(None);
        }
    };
    // A touch screen has no hover, so the first tap shows the tooltip and the second tap acts as a click.
    // Selecting needs no such care, because it does not leave the page.
    let click = move |event: MouseEvent| {
        picked.set(target_under(&event));
        let was_pointed_at = cursor.get() == target_under(&event);
        move_cursor(target_under(&event));
        if was_pointed_at || matches!(action(), Some(HeatmapAction::Select(_))) {
            activate();
        }
    };
    let key = move |event: KeyboardEvent| {
        match (event.key().as_str(), cursor.get()) {
            _ if event.alt_key() || event.ctrl_key() || event.meta_key() => return,
            ("Enter" | " ", Some(_)) => activate(),
            ("Escape", Some(_)) => move_cursor(None),
            ("Escape", None) => router.change_heatmap(|query| query.job = None),
            (key, from) => {
                let Some(direction) = arrow_direction(key) else { return };
                let next = arranged.read().0.neighbour(from.as_ref(), direction).cloned();
                move_cursor(next.or(from));
                request_animation_frame(move || {
                    _ = container.try_get_untracked().flatten().and_then(|element| reveal_cursor(&element));
                });
            }
        }
        picked.try_set(cursor.try_get().flatten());
        event.prevent_default();
    };

    let cursor_view = move || {
        let scene = &*scene.read();
        let (layout, _) = &*arranged.read();
        let target = cursor.get()?;
        tooltip(&target, layout.rect_of(&target)?, layout, scene)
    };
    let note = Memo::new(move |_| scene.with(|scene| scene.omission_note(arranged.read().0.node_count())));
    view! {
        <div class="heatmap" node_ref=container>
            <canvas
                node_ref=canvas_ref
                tabindex="0"
                role="application"
                aria-label=move || accessible_label(&arranged.read().0, on_select.is_some())
                class:pointing=has_cursor
                style:height=move || format!("{}px", arranged.read().0.height)
                on:pointermove=hover
                on:pointerleave=leave
                on:click=click
                on:keydown=key
                on:blur=move |_| drop(cursor.try_set(None))
            />
            <svg class="arrows" aria-hidden="true">
                {move || arrows.as_ref().map(|arrows| arrows.draw(&arranged.read().0))}
            </svg>
            <div aria-live="polite">{cursor_view}</div>
            <p class="remark" class:empty=move || arranged.read().0.node_count() == 0 aria-live="polite">
                {note}
            </p>
            {picked_bar(picked, scene)}
        </div>
    }
}

/// The map's width and height. The screen is measured only when the width changes, so that cells keep their size when
/// a banner appears, or when a phone hides its address bar.
fn available_space(container: NodeRef<html::Div>, size: MapSize) -> Memo<(i32, MapHeight)> {
    let measured = canvas::size_of(container);
    Memo::new(move |last: Option<&(i32, MapHeight)>| {
        let (width, height) = measured.get();
        let rest_of_screen = || {
            let top = container.get_untracked()?.get_bounding_client_rect().top() + window().scroll_y().ok()?;
            let below = LEGEND_HEIGHT + if size == MapSize::AboveBar { BAR_HEIGHT } else { 0 };
            Some((window().inner_height().ok()?.as_f64()? - top) as i32 - below)
        };
        match last {
            _ if size == MapSize::Container => (width, MapHeight::Fill(height)),
            Some(last) if last.0 == width => *last,
            _ => (width, MapHeight::About(rest_of_screen().unwrap_or(0).max(MIN_HEIGHT))),
        }
    })
}

fn accessible_label(layout: &Layout, selects: bool) -> String {
    let nodes = text::count(layout.node_count(), "node");
    let description = match layout.mode {
        HeatmapMode::Nodes => format!("Heatmap of {nodes}"),
        HeatmapMode::Allocations => format!("Heatmap of {nodes}, with their allocations"),
        HeatmapMode::Jobs => format!("Heatmap of jobs on {nodes}"),
    };
    format!("{description}. Arrow keys move between them, and Enter {} one.", if selects { "selects" } else { "opens" })
}

/// Scrolls the page until the cursor is visible. The arrow keys move the cursor here, so they do not scroll.
fn reveal_cursor(container: &web_sys::Element) -> Option<()> {
    // This leaves space for the bar of the picked allocation.
    const MARGIN: f64 = 72.0;
    let cursor = container.query_selector(".cursor").ok()??.get_bounding_client_rect();
    let below = cursor.bottom() + MARGIN - window().inner_height().ok()?.as_f64()?;
    window().scroll_by_with_x_and_y(0.0, (cursor.top() - MARGIN).min(below.max(0.0)));
    Some(())
}

fn arrow_direction(key: &str) -> Option<Direction> {
    Some(match key {
        "ArrowLeft" => Direction::Left,
        "ArrowRight" => Direction::Right,
        "ArrowUp" => Direction::Up,
        "ArrowDown" => Direction::Down,
        _ => return None,
    })
}
