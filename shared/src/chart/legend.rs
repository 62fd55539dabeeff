//! The legend of a heatmap. A page renders it as HTML with small canvases; an SVG export draws it below the map.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::layout::MARGIN;
use super::namespaces::NamespaceColours;
use super::painter::{DrawResult, Painter, text_width, truncate_to_width};
use super::{ColourScale, HeatmapMode, HeatmapRenderer, Rect, Scene, Theme};
use crate::api::NodeCell;
use crate::domain::{MaintenanceStage, SchedulingStatus};

const SWATCH_SIZE: i32 = 14;
const GRADIENT_WIDTH: i32 = 120;
const LINE_HEIGHT: i32 = 22;
const ENTRY_GAP: i32 = 20;
/// The plotters SVG back end divides every font size by this factor.
const SVG_FONT_SCALE: f64 = 1.24;

/// The sample of a colour or a symbol in a legend entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Swatch {
    /// The colour gradient. Like the cells, it is faded while a job is highlighted.
    Scale {
        faded: bool,
    },
    MissingJob,
    NodeStatus(SchedulingStatus),
    Maintenance(MaintenanceStage),
    NoData,
    LowerBound,
    StartingOrStopping,
    /// A node with this many allocations of the highlighted job.
    Highlighted(usize),
    /// An allocation, with the index of its namespace's colour.
    Namespace(Option<usize>),
    /// The part of a host's use that is not shown as an allocation.
    OtherUse,
    Ring,
    AllocCount(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Legend {
    /// For each entry: the text before the swatch, the swatch, and the text after it.
    pub entries: Vec<(String, Swatch, String)>,
}

impl Legend {
    /// Lists only the symbols that appear on the map. `ring` is the label for cells with a ring.
    pub fn new(scene: &Scene, ring: Option<&str>) -> Self {
        let scale = scene.scale();
        let shown = scene.filtered_cells();
        let mode = scene.query.mode_for(shown.len());
        let any_cell = |test: &dyn Fn(&NodeCell) -> bool| shown.iter().any(|cell| test(cell));
        let status_entry = |status: SchedulingStatus, label: &str, test: fn(SchedulingStatus) -> bool| {
            any_cell(&|cell| test(cell.status)).then(|| (Swatch::NodeStatus(status), label.to_owned()))
        };
        let entry_if = |applies: bool, swatch: Swatch, label: &str| applies.then(|| (swatch, label.to_owned()));
        let stage_entry = |stage: MaintenanceStage| {
            let is_shown = mode == HeatmapMode::Nodes && any_cell(&|cell| cell.maintenance == Some(stage));
            entry_if(is_shown, Swatch::Maintenance(stage), stage.label())
        };
        let node_without_value = shown.iter().find(|cell| cell.status.is_up() && scale.value(cell).is_none());
        let is_unsettled = |cell: &NodeCell| cell.blocks.iter().flatten().any(|block| !block.settled);
        let symbols = [
            entry_if(mode == HeatmapMode::Jobs, Swatch::AllocCount(1), "one allocation"),
            entry_if(mode == HeatmapMode::Jobs, Swatch::AllocCount(2), "stacked allocations"),
            scene.highlighted.as_ref().map(|job| (Swatch::Highlighted(1), job.to_string())),
            entry_if(
                mode != HeatmapMode::Jobs && any_cell(&|cell| cell.highlighted_allocs > 1),
                Swatch::Highlighted(2),
                "several on one node",
            ),
            entry_if(mode == HeatmapMode::Allocations && scale.metric.is_measured(), Swatch::OtherUse, "other use"),
            entry_if(any_cell(&|cell| !cell.missing_jobs.is_empty()), Swatch::MissingJob, "missing a system job"),
            ring.map(|label| (Swatch::Ring, label.to_owned())),
            status_entry(SchedulingStatus::Ineligible, "ineligible", |status| {
                matches!(status, SchedulingStatus::Ineligible | SchedulingStatus::Fenced)
            }),
            status_entry(SchedulingStatus::Draining, "draining", |status| status == SchedulingStatus::Draining),
            status_entry(SchedulingStatus::Down, "down or disconnected", |status| !status.is_up()),
            stage_entry(MaintenanceStage::Waiting),
            stage_entry(MaintenanceStage::InProgress),
            stage_entry(MaintenanceStage::Done),
            node_without_value
                .map(|cell| (Swatch::NoData, scale.metric.no_value_reason(cell).replace("suspect", "no data"))),
            entry_if(any_cell(&|cell| cell.uncertain), Swatch::LowerBound, "may be fuller"),
            entry_if(
                mode == HeatmapMode::Allocations && any_cell(&is_unsettled),
                Swatch::StartingOrStopping,
                "starting or stopping",
            ),
        ];
        let [low, high] = scale.range_labels();
        let gradient = (
            format!("{}: {low}", scale.metric.description()),
            Swatch::Scale { faded: scene.highlighted.is_some() && mode != HeatmapMode::Jobs },
            high,
        );
        let is_by_namespace = mode == HeatmapMode::Allocations && scene.highlighted.is_none();
        let namespaces = if is_by_namespace { namespace_entries(&shown) } else { Vec::new() };
        let symbols = namespaces
            .into_iter()
            .chain(symbols.into_iter().flatten())
            .map(|(swatch, label)| (String::new(), swatch, label));
        Self { entries: std::iter::once(gradient).chain(symbols).collect() }
    }

    /// The position of each entry when the entries wrap in lines of `width` pixels.
    fn entry_positions(&self, width: i32) -> impl Iterator<Item = (i32, i32)> {
        self.entries.iter().scan((MARGIN, LINE_HEIGHT / 2), move |(x, y), (before, swatch, after)| {
            let entry_width = text_width(before, 12) + swatch.size().0 + text_width(after, 12) + 12;
            if *x > MARGIN && *x + entry_width > width {
                *x = MARGIN;
                *y += LINE_HEIGHT;
            }
            let position = (*x, *y);
            *x += entry_width + ENTRY_GAP;
            Some(position)
        })
    }
}

fn namespace_entries(cells: &[&NodeCell]) -> Vec<(Swatch, String)> {
    let colours = NamespaceColours::new(cells);
    let has_others =
        cells.iter().flat_map(|cell| cell.blocks.iter().flatten()).any(|block| colours.of(block).is_none());
    let named = colours.iter().map(|(name, colour)| (Swatch::Namespace(Some(colour)), name.to_owned()));
    named.chain(has_others.then(|| (Swatch::Namespace(None), "other namespaces".to_owned()))).collect()
}

impl Swatch {
    pub fn size(self) -> (i32, i32) {
        (if matches!(self, Self::Scale { .. }) { GRADIENT_WIDTH } else { SWATCH_SIZE }, SWATCH_SIZE)
    }

    pub fn draw<B: DrawingBackend>(
        self,
        area: &DrawingArea<B, Shift>,
        scale: &ColourScale,
        theme: Theme,
    ) -> DrawResult<B> {
        self.draw_at(&theme.painter(area), (0, 0), scale)
    }

    fn draw_at<B: DrawingBackend>(
        self,
        painter: &Painter<B>,
        (x, y): (i32, i32),
        scale: &ColourScale,
    ) -> DrawResult<B> {
        let rect = Rect { x, y, width: SWATCH_SIZE, height: SWATCH_SIZE };
        let palette = &painter.palette;
        let fill_background = || painter.fill(rect, palette.line);
        match self {
            Self::Scale { faded } => (0..GRADIENT_WIDTH).step_by(4).try_for_each(|position| {
                let colour = palette.scale_colour(scale, f64::from(position) / f64::from(GRADIENT_WIDTH - 4));
                let colour = if faded { palette.faded(colour) } else { colour };
                painter.fill(Rect { x: x + position, y: y + 2, width: 4, height: SWATCH_SIZE - 4 }, colour)
            }),
            Self::MissingJob => fill_background().and_then(|()| painter.missing_job_flag(rect)),
            Self::NodeStatus(status) => {
                if status.is_up() {
                    fill_background()?;
                } else {
                    painter.outline(rect.grown(-1), palette.muted, 1)?;
                }
                painter.status_symbol(status, rect.grown(-3), palette.text)
            }
            Self::Maintenance(stage) => {
                painter.maintenance_bar(stage, Rect { y: y - 5, height: SWATCH_SIZE + 1, ..rect })
            }
            Self::NoData => painter.no_data_frame(rect, true),
            Self::LowerBound | Self::StartingOrStopping => {
                fill_background().and_then(|()| painter.hatch(rect, palette.text.mix(0.6)))
            }
            Self::Highlighted(allocs) => painter.fill(rect, palette.highlight_colour(allocs)),
            Self::Namespace(index) => painter.fill(rect, palette.namespace_colour(index)),
            Self::OtherUse => painter.fill(rect, palette.other_use_colour()),
            Self::Ring => painter.outline(rect.grown(-1), palette.accent, 2),
            Self::AllocCount(count) => painter.alloc_count(count, rect, None),
        }
    }
}

/// Draws a standalone image: the map, its legend and a caption.
impl HeatmapRenderer<'_> {
    pub fn height_with_legend(&self, caption: &[String]) -> i32 {
        let last = Legend::new(self.scene, None).entry_positions(self.layout.width).last();
        self.layout.height + last.map_or(0, |(_, y)| y) + LINE_HEIGHT * (1 + caption.len() as i32)
    }

    /// Font sizes assume the SVG back end. The lines of `caption` go below the legend.
    pub fn draw_with_legend<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        caption: &[String],
    ) -> DrawResult<B> {
        let painter = Painter { font_scale: SVG_FONT_SCALE, ..self.theme.painter(area) };
        let legend = Legend::new(self.scene, None);
        let write =
            |text: &str, at, align| painter.text(text, at, (12, FontStyle::Normal), painter.palette.muted, align);
        let scale = self.scene.scale();
        let width = self.layout.width;
        self.draw_with(&painter)?;
        for ((before, swatch, after), (x, y)) in legend.entries.iter().zip(legend.entry_positions(width)) {
            let y = self.layout.height + 8 + y;
            let before = truncate_to_width(before, width - x - swatch.size().0 - text_width(after, 12) - 12, 12);
            let swatch_x = if before.is_empty() { x } else { x + text_width(&before, 12) + 6 };
            write(&before, (swatch_x - 6, y), HPos::Right)?;
            swatch.draw_at(&painter, (swatch_x, y - SWATCH_SIZE / 2), &scale)?;
            write(
                &truncate_to_width(after, width - swatch_x - swatch.size().0, 12),
                (swatch_x + swatch.size().0 + 6, y),
                HPos::Left,
            )?;
        }
        (0..).zip(caption.iter().rev()).try_for_each(|(line, text)| {
            let y = self.height_with_legend(caption) - LINE_HEIGHT / 2 - line * LINE_HEIGHT;
            write(&truncate_to_width(text, width - 2 * MARGIN, 12), (MARGIN, y), HPos::Left)
        })
    }
}
