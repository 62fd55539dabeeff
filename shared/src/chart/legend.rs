//! The legend of a heatmap. A page renders it as HTML with small canvases; an SVG export draws it below the map.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::layout::MARGIN;
use super::painter::{DrawResult, Painter, text_width, truncate_to_width};
use super::{ColourScale, HeatmapMode, HeatmapRenderer, Rect, Scene, Theme};
use crate::api::NodeCell;
use crate::domain::SchedulingStatus;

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
    NoData,
    LowerBound,
    StartingOrStopping,
    Highlighted,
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
        let any = |test: &dyn Fn(&NodeCell) -> bool| shown.iter().any(|cell| test(cell));
        let standing = |standing: SchedulingStatus, meaning: &str, test: fn(SchedulingStatus) -> bool| {
            any(&|cell| test(cell.status)).then(|| (Swatch::NodeStatus(standing), meaning.to_owned()))
        };
        let when = |applies: bool, key: Swatch, meaning: &str| applies.then(|| (key, meaning.to_owned()));
        let without = shown.iter().find(|cell| cell.status.is_up() && scale.value(cell).is_none());
        let is_unsettled = |cell: &NodeCell| cell.blocks.iter().flatten().any(|block| !block.settled);
        let marks = [
            when(mode == HeatmapMode::Jobs, Swatch::AllocCount(1), "one allocation"),
            when(mode == HeatmapMode::Jobs, Swatch::AllocCount(2), "stacked allocations"),
            scene.highlighted.as_ref().map(|job| (Swatch::Highlighted, job.to_string())),
            when(any(&|cell| !cell.missing_jobs.is_empty()), Swatch::MissingJob, "missing a system job"),
            ring.map(|meaning| (Swatch::Ring, meaning.to_owned())),
            standing(SchedulingStatus::Ineligible, "ineligible", |it| {
                matches!(it, SchedulingStatus::Ineligible | SchedulingStatus::Fenced)
            }),
            standing(SchedulingStatus::Draining, "draining", |it| it == SchedulingStatus::Draining),
            standing(SchedulingStatus::Down, "down or disconnected", |it| !it.is_up()),
            without.map(|cell| (Swatch::NoData, scale.metric.no_value_reason(cell).replace("suspect", "no data"))),
            when(any(&|cell| cell.uncertain), Swatch::LowerBound, "may be fuller"),
            when(
                mode == HeatmapMode::Allocations && any(&is_unsettled),
                Swatch::StartingOrStopping,
                "starting or stopping",
            ),
        ];
        let [low, high] = scale.range_labels();
        let ramp = (
            format!("{}: {low}", scale.metric.description()),
            Swatch::Scale { faded: scene.highlighted.is_some() && mode != HeatmapMode::Jobs },
            high,
        );
        let marks = marks.into_iter().flatten().map(|(key, meaning)| (String::new(), key, meaning));
        Self { entries: std::iter::once(ramp).chain(marks).collect() }
    }

    /// The position of each entry when the entries wrap in lines of `width` pixels.
    fn entry_positions(&self, width: i32) -> impl Iterator<Item = (i32, i32)> {
        self.entries.iter().scan((MARGIN, LINE_HEIGHT / 2), move |(x, y), (before, key, after)| {
            let needs = text_width(before, 12) + key.size().0 + text_width(after, 12) + 12;
            if *x > MARGIN && *x + needs > width {
                *x = MARGIN;
                *y = *y + LINE_HEIGHT;
            }
            Some((std::mem::replace(x, *x + needs + ENTRY_GAP), *y))
        })
    }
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

    fn draw_at<B: DrawingBackend>(self, pen: &Painter<B>, (x, y): (i32, i32), scale: &ColourScale) -> DrawResult<B> {
        let rect = Rect { x, y, width: SWATCH_SIZE, height: SWATCH_SIZE };
        let palette = &pen.palette;
        let plain = || pen.fill(rect, palette.line);
        match self {
            Self::Scale { faded } => (0..GRADIENT_WIDTH).step_by(4).try_for_each(|along| {
                let colour = palette.scale_colour(scale, f64::from(along) / f64::from(GRADIENT_WIDTH - 4));
                let colour = if faded { palette.faded(colour) } else { colour };
                pen.fill(Rect { x: x + along, y: y + 2, width: 4, height: SWATCH_SIZE - 4 }, colour)
            }),
            Self::MissingJob => plain().and_then(|()| pen.missing_job_flag(rect)),
            Self::NodeStatus(standing) => {
                if standing.is_up() { plain() } else { pen.outline(rect.grown(-1), palette.muted, 1) }?;
                pen.status_symbol(standing, rect.grown(-3), palette.text)
            }
            Self::NoData => pen.no_data_frame(rect, true),
            Self::LowerBound | Self::StartingOrStopping => {
                plain().and_then(|()| pen.hatch(rect, palette.text.mix(0.6)))
            }
            Self::Highlighted => pen.fill(rect, palette.accent),
            Self::Ring => pen.outline(rect.grown(-1), palette.accent, 2),
            Self::AllocCount(copies) => pen.alloc_count(copies, rect, None),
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
        let pen = Painter { font_scale: SVG_FONT_SCALE, ..self.theme.painter(area) };
        let legend = Legend::new(self.scene, None);
        let write = |text: &str, at, side| pen.text(text, at, (12, FontStyle::Normal), pen.palette.muted, side);
        let scale = self.scene.scale();
        let width = self.layout.width;
        self.draw_with(&pen)?;
        for ((before, key, after), (x, y)) in legend.entries.iter().zip(legend.entry_positions(width)) {
            let y = self.layout.height + 8 + y;
            let before = truncate_to_width(before, width - x - key.size().0 - text_width(after, 12) - 12, 12);
            let swatch = if before.is_empty() { x } else { x + text_width(&before, 12) + 6 };
            write(&before, (swatch - 6, y), HPos::Right)?;
            key.draw_at(&pen, (swatch, y - SWATCH_SIZE / 2), &scale)?;
            write(
                &truncate_to_width(after, width - swatch - key.size().0, 12),
                (swatch + key.size().0 + 6, y),
                HPos::Left,
            )?;
        }
        (0..).zip(caption.iter().rev()).try_for_each(|(line, text)| {
            let y = self.height_with_legend(caption) - LINE_HEIGHT / 2 - line * LINE_HEIGHT;
            write(&truncate_to_width(text, width - 2 * MARGIN, 12), (MARGIN, y), HPos::Left)
        })
    }
}
