//! The cursor round a cell, and the cell's figures beside it.

use leptos::prelude::*;
use plimsoll_shared::chart::{Layout, Metric, Rect};
use plimsoll_shared::view::{Cell, Tone};
use plimsoll_shared::words::{self, number};

use super::{mark, meter, share};

/// As in `heatmap.css`.
const WIDTH: i32 = 264;
/// About the most that it takes, to decide whether it goes above the cell.
const HEIGHT: i32 = 190;

pub fn tooltip(cell: Cell, rect: Rect, layout: &Layout) -> impl IntoView + use<> {
    let px = |length: i32| format!("{length}px");
    let left = (rect.x + (rect.width - WIDTH) / 2).min(layout.width - WIDTH).max(0);
    let above = rect.bottom() + HEIGHT > layout.height && rect.y > HEIGHT / 2;
    let figures = Metric::ALL.map(|metric| {
        let gauge = metric.of(&cell);
        view! {
            <div class="figure">
                <span>{metric.label()} " " <b>{share(gauge, cell.uncertain)}</b></span>
                <span class="muted">{format!("{} of {} {}", number(gauge.used), number(gauge.of), metric.unit())}</span>
                {meter(gauge)}
            </div>
        }
    });
    let lacks = (!cell.lacks.is_empty())
        .then(|| view! { <p class="lacks">{mark(Tone::Bad)} "Lacks " {words::list(&cell.lacks, 3)}</p> });
    view! {
        <div
            class="cursor"
            style:left=px(rect.x)
            style:top=px(rect.y)
            style:width=px(rect.width)
            style:height=px(rect.height)
        />
        <div
            class="tooltip"
            class:above=above
            role="tooltip"
            style:left=px(left)
            style:top=px(if above { rect.y } else { rect.bottom() })
        >
            <h3>{cell.name} " " <span class="tag">{cell.standing.word()}</span></h3>
            <p class="muted">
                {format!("{} · pool {} · {}", cell.datacenter, cell.pool, words::count(cell.allocs, "allocation"))}
            </p>
            {figures}
            {lacks}
        </div>
    }
}
