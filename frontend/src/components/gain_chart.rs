//! The chart of a plan's gain. Clicking it sets the maximum number of moves.

use leptos::ev::{MouseEvent, PointerEvent};
use leptos::html;
use leptos::prelude::*;
use plimsoll_shared::chart::GainChart;
use plimsoll_shared::domain::GoalProgress;
use plimsoll_shared::text;

use super::canvas;
use crate::theme::ThemeState;

const HEIGHT: i32 = 210;

pub fn gain_chart(curves: Memo<Vec<GoalProgress>>, on_select: impl Fn(usize) + 'static) -> impl IntoView {
    let container = NodeRef::<html::Div>::new();
    let canvas_ref = NodeRef::<html::Canvas>::new();
    let themes = ThemeState::current();
    let width = canvas::width_of(container);
    let hovered = RwSignal::new(None);
    let chart = Memo::new(move |_| GainChart { curves: curves.get(), width: width.get(), height: HEIGHT });
    Effect::new(move |_| {
        let chart = chart.get();
        let theme = themes.theme();
        let hovered = hovered.get();
        chart
            .draw(&canvas::area(canvas_ref.get().filter(|_| chart.width > 0)?, chart.width, HEIGHT)?, theme, hovered)
            .ok()
    });
    let label = move || {
        let describe_result = |curve: &GoalProgress| {
            format!("{} of {}", text::percent(curve.reached.last().copied().unwrap_or(0.0)), curve.goal)
        };
        let chart = chart.read();
        format!(
            "Progress towards the goals: after {}, {}.",
            text::count(chart.move_count(), "move"),
            text::list(chart.curves.iter().map(describe_result), 5)
        )
    };
    view! {
        <div class="curve" node_ref=container>
            <canvas
                node_ref=canvas_ref
                role="img"
                aria-label=label
                style:height=format!("{HEIGHT}px")
                on:pointermove=move |event: PointerEvent| hovered.set(Some(chart.read().moves_at(event.offset_x())))
                on:pointerleave=move |_| _ = hovered.try_set(None)
                on:click=move |event: MouseEvent| on_select(chart.with(|chart| chart.moves_at(event.offset_x())))
            />
        </div>
    }
}
