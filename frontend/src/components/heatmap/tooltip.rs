//! The cursor around an element of a heatmap, and the tooltip with its values.

use leptos::prelude::*;
use plimsoll_shared::api::{AllocBlock, JobGridRow, LinkTarget, NodeCell, NodeUsage};
use plimsoll_shared::chart::{HeatmapAction, HitTarget, Layout, Metric, Rect, Resource, Scene};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::{self, number};

use crate::components::usage::{READING_LABELS, readings};
use crate::components::{meter, percent_label, status_icon};

/// The tooltip's width in pixels. It must match `heatmap.css`.
const WIDTH: i32 = 280;
/// An estimate of the tooltip's maximum height, used to decide whether it goes above the cell.
const HEIGHT: i32 = 190;

/// Returns `None` if the element is no longer in the scene.
pub fn tooltip(target: &HitTarget, rect: Rect, layout: &Layout, scene: &Scene) -> Option<impl IntoView + use<>> {
    // While the layout is frozen under the pointer, it can have a column that the server no longer sends.
    let has_column = |node| scene.grid.iter().any(|grid| grid.columns.contains(node));
    let content = match target {
        HitTarget::Group(name) => view! { <h2>{name.clone()}</h2> }.into_any(),
        HitTarget::Node(id) => node_details(scene.cell(id)?, scene).into_any(),
        HitTarget::Alloc(node, id) => {
            scene.cell(node).and_then(|cell| Some(alloc_details(cell.block(id)?, cell)))?.into_any()
        }
        HitTarget::GridRow(id) => grid_row_details(scene.row(id)?, None).into_any(),
        HitTarget::GridCell(id, node) => {
            grid_row_details(scene.row(id)?, scene.cell(node).filter(|_| has_column(node))).into_any()
        }
    };
    let hint = match HeatmapAction::for_target(target, scene, layout) {
        Some(HeatmapAction::Select(_)) if target.node().is_none() => Some("Select to choose all of its nodes."),
        Some(HeatmapAction::Highlight(_)) => Some("Select to highlight this job on all nodes."),
        Some(HeatmapAction::Open(LinkTarget::Alloc(_))) => Some("Select to see why Nomad placed it here."),
        Some(HeatmapAction::Open(LinkTarget::Job(_))) => Some("Select to open the job."),
        Some(HeatmapAction::Open(LinkTarget::Node(_)) | HeatmapAction::Select(_)) | None => None,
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

fn node_details(cell: &NodeCell, scene: &Scene) -> impl IntoView + use<> {
    let metric = scene.query.metric;
    let has_disk = matches!(metric, Metric::Disk | Metric::Fullest);
    // The details of measured use have the allocated amount, and say so.
    let resources = Resource::ALL.into_iter().filter(|_| !metric.is_measured());
    let gauges = resources.filter(|resource| *resource != Resource::Disk || has_disk).map(|resource| {
        let gauge = resource.gauge(cell);
        view! {
            <div class="figure">
                <span>{resource.label()} " " <b>{percent_label(gauge, cell.uncertain)}</b></span>
                <span class="muted">
                    {format!("{} of {} {}", number(gauge.used), number(gauge.of), resource.unit())}
                </span>
                {meter(gauge)}
            </div>
        }
    });
    let metric_value = (!metric.is_always_listed())
        .then(|| labelled_value(metric.description().to_owned(), scene.scale().cell_label(cell)));
    let allocs = scene
        .highlighted
        .as_ref()
        .map(|job| labelled_value(job.to_string(), text::alloc_count(cell.highlighted_allocs)));
    let measured =
        cell.usage.as_deref().filter(|_| metric.is_measured()).map(|usage| usage_details(usage, metric.resource()));
    let stage = cell.maintenance.map(|stage| (" ", view! { <span class="tag">{stage.label()}</span> }));
    let missing_jobs = (!cell.missing_jobs.is_empty()).then(|| {
        let jobs = text::list(&cell.missing_jobs, 3);
        view! { <p class="missing-jobs">{status_icon(Status::Bad)} "Missing " {jobs}</p> }
    });
    view! {
        <h2>{cell.name.clone()} " " <span class="tag">{cell.status.into_str()}</span> {stage}</h2>
        <p class="muted">
            {format!("{} · pool {} · {}", cell.datacenter, cell.pool, text::count(cell.allocs, "allocation"))}
        </p>
        {allocs}
        {metric_value}
        {measured}
        {gauges.collect_view()}
        {missing_jobs}
    }
}

fn usage_details(usage: &NodeUsage, resource: Resource) -> impl IntoView + use<> {
    let measured = resource.measured(usage);
    let rows = READING_LABELS.into_iter().zip(readings(measured)).filter_map(|(label, reading)| {
        let reading = reading?;
        let unit = if reading.amount().is_some() { resource.unit() } else { "" };
        let suspect_note = if reading.is_suspect() { ", suspect" } else { "" };
        Some(labelled_value(label.to_owned(), format!("{} {unit}{suspect_note}", reading.display_amount())))
    });
    let remarks = measured.host.why().into_iter().chain(usage.contrasts.iter().map(|contrast| contrast.kind.label()));
    (rows.collect_view(), remarks.map(|text| view! { <p class="muted">{text.to_owned()}</p> }).collect_view())
}

fn alloc_details(block: &AllocBlock, cell: &NodeCell) -> impl IntoView + use<> {
    let sizes = Resource::ALL.map(|resource| {
        let allocated = format!("{} {}", number(resource.allocated_to(block)), resource.unit());
        let value = match block.usage.as_deref().filter(|_| resource != Resource::Disk) {
            Some(usage) => format!("{} used, {allocated} allocated", resource.used_by(usage).display_amount()),
            None => allocated,
        };
        labelled_value(resource.label().to_owned(), value)
    });
    view! {
        <h2>{block.name.clone()} " " <span class="tag">{block.status.clone()}</span></h2>
        <p class="muted">"on " {cell.name.clone()}</p>
        {sizes}
    }
}

fn grid_row_details(row: &JobGridRow, cell: Option<&NodeCell>) -> impl IntoView + use<> {
    let here = cell.map(|cell| labelled_value(format!("On {}", cell.name), text::alloc_count(row.count_on(&cell.id))));
    let nodes = text::count(row.total - row.stacked, "node");
    view! {
        <h2>{row.label.clone()}</h2>
        {here}
        {labelled_value("Total".to_owned(), format!("{} on {nodes}", text::alloc_count(row.total)))}
    }
}

fn labelled_value(name: String, value: String) -> impl IntoView {
    view! {
        <div class="figure">
            <span>{name} " "</span>
            <b>{value}</b>
        </div>
    }
}
