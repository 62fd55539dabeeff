//! The chart of a plan's gain. Clicking it sets the maximum number of moves.

use leptos::ev::{MouseEvent, PointerEvent};
use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::chart::GainChart;
use plimsoll_shared::domain::GoalProgress;
use plimsoll_shared::text;

use super::canvas;
use crate::theme::Themes;

const HEIGHT: i32 = 210;

pub fn curve(curves: Memo<Vec<GoalProgress>>, choose: impl Fn(usize) + 'static) -> impl IntoView {
    let frame = NodeRef::<html::Div>::new();
    let surface = NodeRef::<html::Canvas>::new();
    let themes = Themes::current();
    let width = canvas::width_of(frame);
    let pointed = RwSignal::new(None);
    let chart = Memo::new(move |_| GainChart { curves: curves.get(), width: width.get(), height: HEIGHT });
    Effect::new(move |_| {
        let chart = chart.get();
        let theme = themes.theme();
        let pointed = pointed.get();
        chart.draw(&canvas::area(surface.get().filter(|_| chart.width > 0)?, chart.width, HEIGHT)?, theme, pointed).ok()
    });
    let label = move || {
        let end = |curve: &GoalProgress| {
            format!("{} of {}", text::percent(curve.reached.last().copied().unwrap_or(0.0)), curve.goal)
        };
        let chart = chart.read();
        format!(
            "Progress towards the goals: after {}, {}.",
            text::count(chart.move_count(), "move"),
            text::list(chart.curves.iter().map(end), 5)
        )
    };
    view! {
        <div class="curve" node_ref=frame>
            <canvas
                node_ref=surface
                role="img"
                aria-label=label
                style:height=format!("{HEIGHT}px")
                on:pointermove=move |event: PointerEvent| pointed.set(Some(chart.read().moves_at(event.offset_x())))
                on:pointerleave=move |_| _ = pointed.try_set(None)
                on:click=move |event: MouseEvent| choose(chart.with(|chart| chart.moves_at(event.offset_x())))
            />
        </div>
    }
}
