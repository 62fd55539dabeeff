//! The cursor around an element of a heatmap, and the tooltip with its values.

use leptos::prelude::*;
use plimsoll_shared::api::{AllocBlock, JobGridRow, NodeCell, NodeUsage};
use plimsoll_shared::chart::{HitTarget, Layout, Metric, Rect, Resource, Scene};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::{self, number};
use plimsoll_shared::url::PageRoute;

use super::map::Action;
use crate::components::usage::{LABELS, figures};
use crate::components::{mark, meter, share};

/// The tooltip's width in pixels. It must match `heatmap.css`.
const WIDTH: i32 = 280;
/// An estimate of the tooltip's maximum height, used to decide whether it goes above the cell.
const HEIGHT: i32 = 190;

/// Returns `None` if the element is no longer in the scene.
pub fn tooltip(piece: &HitTarget, rect: Rect, layout: &Layout, scene: &Scene) -> Option<impl IntoView + use<>> {
    // While the layout is frozen under the pointer, it can have a column that the server no longer sends.
    let has_column = |node| scene.grid.iter().any(|grid| grid.columns.contains(node));
    let content = match piece {
        HitTarget::Node(id) => of_node(scene.cell(id)?, scene).into_any(),
        HitTarget::Alloc(node, id) => {
            scene.cell(node).and_then(|cell| Some(of_block(cell.block(id)?, cell)))?.into_any()
        }
        HitTarget::GridRow(id) => of_row(scene.row(id)?, None).into_any(),
        HitTarget::GridCell(id, node) => {
            of_row(scene.row(id)?, scene.cell(node).filter(|_| has_column(node))).into_any()
        }
    };
    let hint = match Action::of(piece, scene) {
        Some(Action::Pick(_)) => Some("Select to highlight this job on all nodes."),
        Some(Action::Open(PageRoute::Alloc(_))) => Some("Select to see why Nomad placed it here."),
        Some(Action::Open(PageRoute::Job(_))) => Some("Select to open the job."),
        _ => None,
    };
    let px = |length: i32| format!("{length}px");
    let left = (rect.x + (rect.width - WIDTH) / 2).min(layout.width - WIDTH).max(0);
    let above = rect.bottom() + HEIGHT > layout.height && rect.y > HEIGHT / 2;
    Some(view! {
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
            {content}
            {hint.map(|hint| view! { <p class="hint">{hint}</p> })}
        </div>
    })
}

fn of_node(cell: &NodeCell, scene: &Scene) -> impl IntoView + use<> {
    let metric = scene.query.metric;
    let has_disk = matches!(metric, Metric::Disk | Metric::Fullest);
    let gauges = Resource::ALL.into_iter().filter(|it| *it != Resource::Disk || has_disk).map(|resource| {
        let gauge = resource.gauge(cell);
        view! {
            <div class="figure">
                <span>{resource.label()} " " <b>{share(gauge, cell.uncertain)}</b></span>
                <span class="muted">
                    {format!("{} of {} {}", number(gauge.used), number(gauge.of), resource.unit())}
                </span>
                {meter(gauge)}
            </div>
        }
    });
    let coloured =
        (!metric.is_always_listed()).then(|| pair(metric.description().to_owned(), scene.scale().cell_label(cell)));
    let copies =
        scene.highlighted.as_ref().map(|job| pair(job.to_string(), text::alloc_count(cell.highlighted_allocs)));
    let measured = cell.usage.as_deref().filter(|_| metric.is_measured()).map(|usage| of_use(usage, metric.resource()));
    let lacks = (!cell.missing_jobs.is_empty())
        .then(|| view! { <p class="lacks">{mark(Status::Bad)} "Missing " {text::list(&cell.missing_jobs, 3)}</p> });
    view! {
        <h3>{cell.name.clone()} " " <span class="tag">{cell.status.into_str()}</span></h3>
        <p class="muted">
            {format!("{} · pool {} · {}", cell.datacenter, cell.pool, text::count(cell.allocs, "allocation"))}
        </p>
        {copies}
        {coloured}
        {measured}
        {gauges.collect_view()}
        {lacks}
    }
}

fn of_use(usage: &NodeUsage, resource: Resource) -> impl IntoView + use<> {
    let measured = resource.measured(usage);
    let rows = LABELS.into_iter().zip(figures(measured)).filter_map(|(label, reading)| {
        let reading = reading?;
        let unit = if reading.amount().is_some() { resource.unit() } else { "" };
        let doubt = if reading.is_suspect() { ", suspect" } else { "" };
        Some(pair(label.to_owned(), format!("{} {unit}{doubt}", reading.display_amount())))
    });
    let remarks = measured.host.why().into_iter().chain(usage.contrasts.iter().map(|contrast| contrast.kind.label()));
    (rows.collect_view(), remarks.map(|text| view! { <p class="muted">{text.to_owned()}</p> }).collect_view())
}

fn of_block(block: &AllocBlock, cell: &NodeCell) -> impl IntoView + use<> {
    let sizes = Resource::ALL
        .map(|it| pair(it.label().to_owned(), format!("{} {}", number(it.allocated_to(block)), it.unit())));
    view! {
        <h3>{block.name.clone()} " " <span class="tag">{block.status.clone()}</span></h3>
        <p class="muted">"on " {cell.name.clone()}</p>
        {sizes}
    }
}

fn of_row(row: &JobGridRow, cell: Option<&NodeCell>) -> impl IntoView + use<> {
    let here = cell.map(|cell| pair(format!("On {}", cell.name), text::alloc_count(row.count_on(&cell.id))));
    let nodes = text::count(row.total - row.stacked, "node");
    view! {
        <h3>{row.label.clone()}</h3>
        {here}
        {pair("Total".to_owned(), format!("{} on {nodes}", text::alloc_count(row.total)))}
    }
}

fn pair(name: String, figure: String) -> impl IntoView {
    view! {
        <div class="figure">
            <span>{name} " "</span>
            <b>{figure}</b>
        </div>
    }
}
