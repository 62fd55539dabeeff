//! Draws a heatmap from its layout. Every node state has a shape or a label as well as a colour.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::layout::GroupHeading;
use super::node_layout::HEADING_HEIGHTS;
use super::painter::{DrawResult, Painter, flag_size, text_colour_on, text_width, truncate_to_width};
use super::scene::free_capacity;
use super::{ColourScale, HeatmapMode, HitTarget, Layout, Rect, Resource, Scene, Theme, treemap};
use crate::api::NodeCell;
use crate::domain::SchedulingStatus;
use crate::ids::{JobKey, NodeId};
use crate::text;

/// Cells that are at least this wide show the node's name.
const MIN_LABELLED_CELL_WIDTH: i32 = 80;

pub struct HeatmapRenderer<'a> {
    pub scene: &'a Scene,
    pub layout: &'a Layout,
    pub theme: Theme,
}

impl HeatmapRenderer<'_> {
    pub fn draw<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> DrawResult<B> {
        self.draw_with(&self.theme.painter(area))
    }

    /// An element that is in the layout but no longer in the scene is left blank.
    pub(super) fn draw_with<B: DrawingBackend>(&self, painter: &Painter<B>) -> DrawResult<B> {
        let Self { scene, layout, .. } = self;
        let cells: HashMap<_, _> = scene.cells.iter().map(|cell| (&cell.id, cell)).collect();
        let rows: HashMap<_, _> = scene.grid.iter().flat_map(|grid| &grid.rows).map(|row| (&row.id, row)).collect();
        let columns: HashSet<_> = scene.grid.iter().flat_map(|grid| &grid.columns).collect();
        let cell_painter = CellPainter { painter, scale: scene.scale() };
        let resource = scene.query.metric.resource();
        let highlighted =
            |job: Option<&JobKey>| scene.highlighted.as_ref().map(|highlighted_job| Some(highlighted_job) == job);
        let blocks = scene.cells.iter().flat_map(|cell| cell.blocks.iter().flatten());
        let job_colours = painter.palette.assign_job_colours(blocks.filter_map(|block| block.job.as_ref()));

        painter.area.fill(&painter.palette.surface)?;
        for heading in &layout.headings {
            let members = heading.members.iter().filter_map(|id| cells.get(id).copied()).collect_vec();
            cell_painter.heading(heading, &members, layout.mode)?;
        }
        let draw_target = |target: &HitTarget, rect: Rect| match target {
            HitTarget::Node(id) => {
                let cell = *cells.get(id)?;
                let highlighted_allocs = scene.highlighted.as_ref().map(|_| cell.highlighted_allocs);
                Some(match layout.mode {
                    HeatmapMode::Nodes => cell_painter.cell(cell, rect, highlighted_allocs),
                    HeatmapMode::Allocations => painter
                        .tile_background(cell, rect, resource)
                        .and_then(|()| cell_painter.tile_header(cell, rect, highlighted_allocs)),
                    HeatmapMode::Jobs => {
                        cell_painter.cell(cell, rect, None).and_then(|()| painter.column_name(cell, rect))
                    }
                })
            }
            HitTarget::Alloc(node, alloc) => {
                let block = cells.get(node)?.block(alloc)?;
                let job = block.job.as_ref();
                Some(painter.alloc_block(block, rect, resource, highlighted(job), job.map(|job| job_colours[job])))
            }
            HitTarget::GridRow(id) => rows.get(id).map(|row| painter.row_name(row, rect, highlighted(Some(&row.job)))),
            HitTarget::GridCell(id, node) => {
                let row = rows.get(id).filter(|_| columns.contains(node))?;
                Some(painter.alloc_count(row.count_on(node), rect, highlighted(Some(&row.job))))
            }
        };
        layout.targets.iter().filter_map(|(target, rect)| draw_target(target, *rect)).try_for_each(|drawn| drawn)?;

        let ringed: HashSet<&NodeId> = scene.ringed.iter().collect();
        let is_ringed = |target: &HitTarget| matches!(target, HitTarget::Node(id) if ringed.contains(id));
        let mut rings = layout.targets.iter().filter(|(target, _)| !ringed.is_empty() && is_ringed(target));
        rings.try_for_each(|(_, rect)| painter.outline(rect.grown(2), painter.palette.accent, 2))
    }
}

pub(super) struct CellPainter<'a, B: DrawingBackend> {
    pub painter: &'a Painter<'a, B>,
    pub scale: ColourScale,
}

impl<B: DrawingBackend> CellPainter<'_, B> {
    fn heading(
        &self,
        GroupHeading { name, area, .. }: &GroupHeading,
        members: &[&NodeCell],
        mode: HeatmapMode,
    ) -> DrawResult<B> {
        let painter = self.painter;
        let muted = self.painter.palette.muted;
        let font = (12, FontStyle::Normal);
        let (summary, free) = if mode == HeatmapMode::Jobs {
            painter.fill(Rect { y: area.bottom() - 4, height: 1, ..*area }, painter.palette.line)?;
            (String::new(), None)
        } else {
            let active = members.iter().copied().filter(|cell| cell.status.keeps_allocs()).collect_vec();
            let count = match text::count(members.len(), "node") {
                all if active.len() == members.len() => all,
                all => format!("{} of {all}", text::number(active.len() as i64)),
            };
            let [memory, cpu] = [Resource::Memory, Resource::Cpu]
                .map(|resource| resource.format_amount(free_capacity(members, resource)));
            let prefix = if members.iter().any(|cell| cell.uncertain) { "≤ " } else { "" };
            let summary = std::iter::once(count).chain(self.scale.total_label(&active)).join(" · ");
            (summary, Some(format!("{prefix}{memory} and {cpu} free")))
        };
        // The free capacity goes on a second line, if the heading has one.
        let (summary, second_line) = match free {
            Some(free) if area.height == HEADING_HEIGHTS[0] => (format!("{summary} · {free}"), None),
            free => (summary, free),
        };
        // The name is bold, so it is measured one font size larger than it is drawn.
        let summary_width = if summary.is_empty() { 0 } else { text_width(&summary, 12) + 10 };
        let name = truncate_to_width(name, area.width - summary_width, 14);
        painter.text(&name, (area.x, area.y + 11), (13, FontStyle::Bold), painter.palette.text, HPos::Left)?;
        painter.text(&summary, (area.right(), area.y + 11), font, muted, HPos::Right)?;
        second_line.map_or(Ok(()), |free| painter.text(&free, (area.x, area.y + 29), font, muted, HPos::Left))
    }

    /// Fills a cell, and returns the text colour to use on it.
    /// `highlighted_allocs` is the node's number of allocations of the highlighted job, if a job is highlighted.
    fn background(
        &self,
        cell: &NodeCell,
        rect: Rect,
        highlighted_allocs: Option<usize>,
    ) -> Result<RGBColor, DrawError<B>> {
        let painter = self.painter;
        let palette = &self.painter.palette;
        let is_empty = rect.width < MIN_LABELLED_CELL_WIDTH && cell.status == SchedulingStatus::Ready;
        let Some(value) = self.scale.value(cell).filter(|_| highlighted_allocs.is_none_or(|count| count == 0)) else {
            return match highlighted_allocs {
                Some(1..) => painter.fill(rect, palette.accent).map(|()| text_colour_on(palette.accent)),
                _ if cell.status.is_up() => painter.no_data_frame(rect, is_empty).map(|()| palette.muted),
                _ => painter.outline(rect, palette.muted, 1).map(|()| palette.muted),
            };
        };
        let fill = palette.scale_colour(&self.scale, self.scale.position(value));
        let fill = if highlighted_allocs.is_some() { palette.faded(fill) } else { fill };
        let text_colour = if highlighted_allocs.is_some() { palette.muted } else { text_colour_on(fill) };
        painter.fill(rect, fill)?;
        if cell.uncertain {
            painter.hatch(rect, text_colour.mix(0.22))?;
        }
        Ok(text_colour)
    }

    pub fn cell(&self, cell: &NodeCell, rect: Rect, highlighted_allocs: Option<usize>) -> DrawResult<B> {
        let painter = self.painter;
        let text_colour = self.background(cell, rect, highlighted_allocs)?;
        let has_labels = rect.width >= MIN_LABELLED_CELL_WIDTH;
        let symbol = match has_labels {
            true => Rect { x: rect.right() - 20, y: rect.bottom() - 22, width: 12, height: 12 },
            false => rect.grown(-rect.height / 5),
        };
        painter.status_symbol(cell.status, symbol, text_colour)?;
        if !cell.missing_jobs.is_empty() {
            painter.missing_job_flag(rect)?;
        }
        let (x, y) = rect.centre();
        let centred = |text: &str, style| painter.text(text, (x, y + 1), (11, style), text_colour, HPos::Center);
        match highlighted_allocs {
            _ if has_labels => self.labels(cell, rect, highlighted_allocs, text_colour),
            _ if cell.status != SchedulingStatus::Ready => Ok(()),
            Some(count @ 1..100) if rect.width >= 15 => centred(&count.to_string(), FontStyle::Bold),
            Some(1..) => painter.fill(Rect { x: x - 1, y: y - 1, width: 2, height: 2 }, text_colour),
            None if rect.width >= 40 && self.scale.value(cell).is_some() => {
                centred(&self.scale.cell_label(cell), FontStyle::Normal)
            }
            _ => Ok(()),
        }
    }

    /// Draws the text of a large cell: the node's name, its value, and a third line if there is space for one.
    fn labels(
        &self,
        cell: &NodeCell,
        rect: Rect,
        highlighted_allocs: Option<usize>,
        text_colour: RGBColor,
    ) -> DrawResult<B> {
        let (padding, name_size, value_size, lines) = match rect.height {
            80.. => (11, 13, 22, [17, 43, 68]),
            60.. => (8, 12, 16, [13, 32, 50]),
            _ => (6, 11, 13, [12, 31, 0]),
        };
        let flag_width = if cell.missing_jobs.is_empty() { 0 } else { flag_size(rect) - padding };
        let symbol_width = if cell.status == SchedulingStatus::Ready { 0 } else { 16 };
        let write = |text: &str, line: usize, font: (i32, FontStyle), reserved_width: i32| {
            let text = truncate_to_width(text, rect.width - 2 * padding - reserved_width, font.0);
            self.painter.text(&text, (rect.x + padding, rect.y + lines[line]), font, text_colour, HPos::Left)
        };
        write(&cell.name, 0, (name_size, FontStyle::Normal), flag_width)?;
        let (value_label, size) = match highlighted_allocs {
            Some(count @ 1..) => (format!("×{}", text::number(count as i64)), value_size),
            _ => (self.scale.cell_label(cell), if self.scale.value(cell).is_some() { value_size } else { name_size }),
        };
        write(&value_label, 1, (size, FontStyle::Bold), if rect.height < 60 { symbol_width } else { 0 })?;

        let resource = self.scale.metric.resource();
        let available_width = rect.width - 2 * padding - symbol_width;
        let detail = match (&cell.missing_jobs[..], cell.status) {
            (_, status) if rect.height < 60 || !status.is_up() => return Ok(()),
            ([only], _) if text_width(&format!("missing {only}"), name_size - 1) <= available_width => {
                format!("missing {only}")
            }
            (missing @ [_, ..], _) => format!("missing {}", text::count(missing.len(), "job")),
            ([], SchedulingStatus::Ready) if cell.uncertain => return Ok(()),
            ([], SchedulingStatus::Ready) if self.scale.metric.is_measured() => {
                format!("{} allocated", resource.gauge(cell).share().map_or("none".to_owned(), text::percent))
            }
            ([], SchedulingStatus::Ready) => {
                format!("{} free", resource.format_amount(resource.gauge(cell).free().max(0)))
            }
            ([], status) => status.into_str().to_owned(),
        };
        write(&detail, 2, (name_size - 1, FontStyle::Normal), symbol_width)
    }

    /// Draws the header of an expanded cell.
    fn tile_header(&self, cell: &NodeCell, tile: Rect, highlighted_allocs: Option<usize>) -> DrawResult<B> {
        let painter = self.painter;
        let rect = treemap::header_rect(tile);
        if self.scale.value(cell).is_none() {
            painter.fill(rect, painter.palette.surface)?;
        }
        let text_colour = self.background(cell, rect, highlighted_allocs)?;
        let mut left = rect.x + 8;
        let mut right = rect.right() - 8;
        let middle = rect.centre().1 + 1;
        if cell.status != SchedulingStatus::Ready {
            painter.status_symbol(cell.status, Rect { x: left, y: middle - 7, width: 12, height: 12 }, text_colour)?;
            left += 19;
        }
        if !cell.missing_jobs.is_empty() {
            painter.missing_job_flag(rect)?;
            right -= flag_size(rect) - 8;
        }
        let value_label = match highlighted_allocs {
            Some(count @ 1..) => format!("×{}", text::number(count as i64)),
            _ if cell.status.is_up() => self.scale.cell_label(cell),
            _ => String::new(),
        };
        let name = truncate_to_width(&cell.name, right - left - text_width(&value_label, 14) - 6, 13);
        painter.text(&name, (left, middle), (13, FontStyle::Normal), text_colour, HPos::Left)?;
        painter.text(&value_label, (right, middle), (13, FontStyle::Bold), text_colour, HPos::Right)
    }
}

type DrawError<B> = plotters::drawing::DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>;
