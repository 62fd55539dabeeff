//! Draws moves as arrows above the canvas, so that pointing at a move does not redraw the map.

use std::sync::Arc;

use leptos::prelude::*;
use plimsoll_shared::chart::{HitTarget, Layout, Rect};
use plimsoll_shared::ids::NodeId;

const HEAD_LENGTH: f64 = 12.0;
/// How far an arrow curves away from a straight line, as a fraction of its length.
const BEND: f64 = 0.2;

/// The moves to draw on a map. It holds a function, so that a map without arrows does not need their code.
#[derive(Clone)]
pub struct Arrows(Arc<dyn Fn(&Layout) -> AnyView + Send + Sync>);

impl Arrows {
    /// Each move is drawn from its source to its target.
    pub fn new(moves: impl Into<Signal<Vec<(NodeId, NodeId)>>>) -> Self {
        let moves = moves.into();
        Self(Arc::new(move |layout| {
            let rect = |id: &NodeId| layout.rect_of(&HitTarget::Node(id.clone()));
            let moves = moves.read();
            let between_nodes = moves.iter().filter(|(from, to)| from != to);
            between_nodes.filter_map(|(from, to)| Some(arrow(rect(from)?, rect(to)?))).collect_view().into_any()
        }))
    }

    pub(super) fn draw(&self, layout: &Layout) -> AnyView {
        self.0(layout)
    }
}

fn arrow(from: Rect, to: Rect) -> impl IntoView {
    // The right part of a cell has the least text.
    let anchor = |rect: Rect| (f64::from(rect.x) + 0.72 * f64::from(rect.width), f64::from(rect.centre().1));
    let (from_x, from_y) = anchor(from);
    let (to_x, to_y) = anchor(to);
    let bend_x = (from_x + to_x) / 2.0 + BEND * (to_y - from_y);
    let bend_y = (from_y + to_y) / 2.0 - BEND * (to_x - from_x);
    let angle = (to_y - bend_y).atan2(to_x - bend_x);
    let barb = |turn: f64| {
        format!("{:.1} {:.1}", to_x - HEAD_LENGTH * (angle + turn).cos(), to_y - HEAD_LENGTH * (angle + turn).sin())
    };
    let tip = format!("{to_x:.1} {to_y:.1}");
    let path = format!("M{from_x:.1} {from_y:.1}Q{bend_x:.1} {bend_y:.1} {tip}M{}L{tip} {}", barb(0.5), barb(-0.5));
    let outline = |Rect { x, y, width, height }: Rect| view! { <rect x=x y=y width=width height=height /> };
    view! {
        <g>
            {[from, to].map(outline)} <path class="halo" d=path.clone() /> <path d=path />
            <circle cx=from_x cy=from_y r="4" />
        </g>
    }
}
