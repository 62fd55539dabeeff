//! The interactive map. The cells are drawn on a canvas. The cursor and the tooltip are HTML elements above it,
//! so moving the pointer does not redraw the canvas.

use leptos::ev::{KeyboardEvent, MouseEvent, PointerEvent};
use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::chart::{Direction, HeatmapMode, HeatmapQuery, HeatmapRenderer, HitTarget, Layout, Scene};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::url::PageRoute;

use super::tooltip::tooltip;
use crate::components::canvas;
use crate::router::Router;
use crate::theme::Themes;

pub fn surface(scene: Memo<Scene>, height: i32) -> impl IntoView {
    let router = Router::current();
    let themes = Themes::current();
    let frame = NodeRef::<html::Div>::new();
    let surface = NodeRef::<html::Canvas>::new();
    let width = canvas::width_of(frame);
    let cursor = RwSignal::new(None::<HitTarget>);
    let is_held = Memo::new(move |_| cursor.read().is_some());

    let arranged = Memo::new(move |last: Option<&(Layout, (HeatmapQuery, String))>| {
        let scene = scene.read();
        let width = width.get();
        // While the user points at the map, cluster changes must not move cells. A change of the heatmap
        // parameters, and the server's response to it, still cause a new layout.
        let lens = (HeatmapQuery { job: None, ..scene.query.clone() }, scene.basis.clone());
        let layout = match last.filter(|(layout, then)| is_held.get() && layout.width == width && *then == lens) {
            Some((layout, _)) => {
                layout.update_in_place(&scene, cursor.read_untracked().as_ref().and_then(HitTarget::node))
            }
            None => Layout::new(&scene, width, height),
        };
        is_held.track();
        (layout, lens)
    });
    // Read `scene` before `arranged`. In Leptos, an effect that reads a memo and then that memo's own source
    // misses any change of the source that leaves the memo equal. Here the colours would stop updating.
    Effect::new(move |_| {
        let scene = &*scene.read();
        let (layout, _) = &*arranged.read();
        let area = canvas::area(surface.get().filter(|_| layout.width > 0)?, layout.width, layout.height)?;
        HeatmapRenderer { scene, layout, theme: themes.theme() }.draw(&area).ok()
    });

    let under = move |event: &MouseEvent| arranged.read().0.target_at(event.offset_x(), event.offset_y()).cloned();
    let point = move |piece: Option<HitTarget>| {
        if *cursor.read() != piece {
            cursor.set(piece);
        }
    };
    let press = move || {
        let action = cursor.read().as_ref().and_then(|piece| Action::of(piece, &scene.read()));
        match action {
            Some(Action::Open(place)) => router.visit(place),
            Some(Action::Pick(job)) => router.look(|lens| lens.job = Some(job.path())),
            None => {}
        }
    };
    let hover = move |event: PointerEvent| {
        if event.pointer_type() != "touch" {
            point(under(&event));
        }
    };
    let leave = move |event: PointerEvent| {
        if event.pointer_type() != "touch" {
            cursor.try_set(None);
        }
    };
    // A touch screen has no hover, so the first tap shows the tooltip and the second tap acts as a click.
    let click = move |event: MouseEvent| if cursor.get() == under(&event) { press() } else { point(under(&event)) };
    let key = move |event: KeyboardEvent| {
        match (event.key().as_str(), cursor.get()) {
            _ if event.alt_key() || event.ctrl_key() || event.meta_key() => return,
            ("Enter" | " ", Some(_)) => press(),
            ("Escape", Some(_)) => point(None),
            ("Escape", None) => router.look(|lens| lens.job = None),
            (key, from) => {
                let Some(direction) = direction(key) else { return };
                let next = arranged.read().0.neighbour(from.as_ref(), direction).cloned();
                point(next.or(from));
                request_animation_frame(move || {
                    _ = frame.try_get_untracked().flatten().and_then(|it| reveal_cursor(&it));
                });
            }
        }
        event.prevent_default();
    };

    let pointed = move || {
        let scene = &*scene.read();
        let (layout, _) = &*arranged.read();
        let piece = cursor.get()?;
        tooltip(&piece, layout.rect_of(&piece)?, layout, scene)
    };
    let remark = Memo::new(move |_| scene.with(|scene| scene.omission_note(arranged.read().0.node_count())));
    view! {
        <div class="heatmap" node_ref=frame>
            <canvas
                node_ref=surface
                tabindex="0"
                role="application"
                aria-label=move || label(&arranged.read().0)
                class:pointing=is_held
                style:height=move || format!("{}px", arranged.read().0.height)
                on:pointermove=hover
                on:pointerleave=leave
                on:click=click
                on:keydown=key
                on:blur=move |_| drop(cursor.try_set(None))
            />
            <div aria-live="polite">{pointed}</div>
            <p class="remark" class:empty=move || arranged.read().0.node_count() == 0 aria-live="polite">
                {remark}
            </p>
        </div>
    }
}

/// What a click or Enter does on an element of the map.
pub enum Action {
    Open(PageRoute),
    Pick(JobKey),
}

impl Action {
    /// The first click on an allocation or a grid row highlights its job, and the second opens its page.
    pub fn of(piece: &HitTarget, scene: &Scene) -> Option<Self> {
        let (job, place) = match piece {
            HitTarget::Node(id) => return Some(Self::Open(PageRoute::Node(scene.cell(id)?.name.clone()))),
            HitTarget::Alloc(node, id) => (scene.cell(node)?.block(id)?.job.clone()?, PageRoute::Alloc(id.clone())),
            HitTarget::GridRow(id) | HitTarget::GridCell(id, _) => {
                let job = &scene.row(id)?.job;
                (job.clone(), PageRoute::Job(job.clone()))
            }
        };
        Some(if scene.highlighted.as_ref() == Some(&job) { Self::Open(place) } else { Self::Pick(job) })
    }
}

fn label(layout: &Layout) -> String {
    let nodes = text::count(layout.node_count(), "node");
    let what = match layout.mode {
        HeatmapMode::Nodes => format!("Heatmap of {nodes}"),
        HeatmapMode::Allocations => format!("Heatmap of {nodes}, with their allocations"),
        HeatmapMode::Jobs => format!("Heatmap of jobs on {nodes}"),
    };
    format!("{what}. Arrow keys move between them, and Enter opens one.")
}

/// Scrolls the page until the cursor is visible. The arrow keys move the cursor here, so they do not scroll.
fn reveal_cursor(frame: &web_sys::Element) -> Option<()> {
    const CLEARANCE: f64 = 48.0;
    let cursor = frame.query_selector(".cursor").ok()??.get_bounding_client_rect();
    let below = cursor.bottom() + CLEARANCE - window().inner_height().ok()?.as_f64()?;
    window().scroll_by_with_x_and_y(0.0, (cursor.top() - CLEARANCE).min(below.max(0.0)));
    Some(())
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
