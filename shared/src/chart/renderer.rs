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
    pub(super) fn draw_with<B: DrawingBackend>(&self, pen: &Painter<B>) -> DrawResult<B> {
        let Self { scene, layout, .. } = self;
        let cells: HashMap<_, _> = scene.cells.iter().map(|cell| (&cell.id, cell)).collect();
        let rows: HashMap<_, _> = scene.grid.iter().flat_map(|grid| &grid.rows).map(|row| (&row.id, row)).collect();
        let columns: HashSet<_> = scene.grid.iter().flat_map(|grid| &grid.columns).collect();
        let painter = CellPainter { painter: pen, scale: scene.scale() };
        let resource = scene.query.metric.resource();
        let lit = |job: Option<&JobKey>| scene.highlighted.as_ref().map(|picked| Some(picked) == job);
        let blocks = scene.cells.iter().flat_map(|cell| cell.blocks.iter().flatten());
        let tints = pen.palette.assign_job_colours(blocks.filter_map(|block| block.job.as_ref()));

        pen.area.fill(&pen.palette.surface)?;
        for heading in &layout.headings {
            let members = heading.members.iter().filter_map(|id| cells.get(id).copied()).collect_vec();
            painter.heading(heading, &members, layout.mode)?;
        }
        let piece = |piece: &HitTarget, rect: Rect| match piece {
            HitTarget::Node(id) => {
                let cell = *cells.get(id)?;
                let copies = scene.highlighted.as_ref().map(|_| cell.highlighted_allocs);
                Some(match layout.mode {
                    HeatmapMode::Nodes => painter.cell(cell, rect, copies),
                    HeatmapMode::Allocations => {
                        pen.tile_background(cell, rect, resource).and_then(|()| painter.tile_header(cell, rect, copies))
                    }
                    HeatmapMode::Jobs => painter.cell(cell, rect, None).and_then(|()| pen.column_name(cell, rect)),
                })
            }
            HitTarget::Alloc(node, alloc) => {
                let block = cells.get(node)?.block(alloc)?;
                let job = block.job.as_ref();
                Some(pen.alloc_block(block, rect, resource, lit(job), job.map(|job| tints[job])))
            }
            HitTarget::GridRow(id) => rows.get(id).map(|row| pen.row_name(row, rect, lit(Some(&row.job)))),
            HitTarget::GridCell(id, node) => {
                let row = rows.get(id).filter(|_| columns.contains(node))?;
                Some(pen.alloc_count(row.count_on(node), rect, lit(Some(&row.job))))
            }
        };
        layout.targets.iter().filter_map(|(what, rect)| piece(what, *rect)).try_for_each(|drawn| drawn)?;

        let ringed: HashSet<&NodeId> = scene.ringed.iter().collect();
        let is_ringed = |piece: &HitTarget| matches!(piece, HitTarget::Node(id) if ringed.contains(id));
        let mut rings = layout.targets.iter().filter(|(piece, _)| !ringed.is_empty() && is_ringed(piece));
        rings.try_for_each(|(_, rect)| pen.outline(rect.grown(2), pen.palette.accent, 2))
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
        let pen = self.painter;
        let muted = self.painter.palette.muted;
        let font = (12, FontStyle::Normal);
        let (figures, free) = if mode == HeatmapMode::Jobs {
            pen.fill(Rect { y: area.bottom() - 4, height: 1, ..*area }, pen.palette.line)?;
            (String::new(), None)
        } else {
            let in_service = members.iter().copied().filter(|cell| cell.status.keeps_allocs()).collect_vec();
            let count = match text::count(members.len(), "node") {
                all if in_service.len() == members.len() => all,
                all => format!("{} of {all}", text::number(in_service.len() as i64)),
            };
            let [memory, cpu] =
                [Resource::Memory, Resource::Cpu].map(|it| it.format_amount(free_capacity(members, it)));
            let ceiling = if members.iter().any(|cell| cell.uncertain) { "≤ " } else { "" };
            let figures = std::iter::once(count).chain(self.scale.total_label(&in_service)).join(" · ");
            (figures, Some(format!("{ceiling}{memory} and {cpu} free")))
        };
        let (figures, below) = match free {
            Some(free) if area.height == HEADING_HEIGHTS[0] => (format!("{figures} · {free}"), None),
            free => (figures, free),
        };
        // The name is bold, so it is measured one font size larger than it is drawn.
        let name = truncate_to_width(
            name,
            area.width - text_width(&figures, 12) - if figures.is_empty() { 0 } else { 10 },
            14,
        );
        pen.text(&name, (area.x, area.y + 11), (13, FontStyle::Bold), pen.palette.text, HPos::Left)?;
        pen.text(&figures, (area.right(), area.y + 11), font, muted, HPos::Right)?;
        below.map_or(Ok(()), |free| pen.text(&free, (area.x, area.y + 29), font, muted, HPos::Left))
    }

    /// Fills a cell, and returns the text colour to use on it.
    /// `highlighted_allocs` is the node's number of allocations of the highlighted job, if a job is highlighted.
    fn background(&self, cell: &NodeCell, rect: Rect, copies: Option<usize>) -> Result<RGBColor, DrawError<B>> {
        let pen = self.painter;
        let palette = &self.painter.palette;
        let is_bare = rect.width < MIN_LABELLED_CELL_WIDTH && cell.status == SchedulingStatus::Ready;
        let Some(value) = self.scale.value(cell).filter(|_| copies.is_none_or(|copies| copies == 0)) else {
            return match copies {
                Some(1..) => pen.fill(rect, palette.accent).map(|()| text_colour_on(palette.accent)),
                _ if cell.status.is_up() => pen.no_data_frame(rect, is_bare).map(|()| palette.muted),
                _ => pen.outline(rect, palette.muted, 1).map(|()| palette.muted),
            };
        };
        let fill = palette.scale_colour(&self.scale, self.scale.position(value));
        let fill = if copies.is_some() { palette.faded(fill) } else { fill };
        let ink = if copies.is_some() { palette.muted } else { text_colour_on(fill) };
        pen.fill(rect, fill)?;
        if cell.uncertain {
            pen.hatch(rect, ink.mix(0.22))?;
        }
        Ok(ink)
    }

    pub fn cell(&self, cell: &NodeCell, rect: Rect, copies: Option<usize>) -> DrawResult<B> {
        let pen = self.painter;
        let ink = self.background(cell, rect, copies)?;
        let named = rect.width >= MIN_LABELLED_CELL_WIDTH;
        let symbol = match named {
            true => Rect { x: rect.right() - 20, y: rect.bottom() - 22, width: 12, height: 12 },
            false => rect.grown(-rect.height / 5),
        };
        pen.status_symbol(cell.status, symbol, ink)?;
        if !cell.missing_jobs.is_empty() {
            pen.missing_job_flag(rect)?;
        }
        let (x, y) = rect.centre();
        let centred = |text: &str, style| pen.text(text, (x, y + 1), (11, style), ink, HPos::Center);
        match copies {
            _ if named => self.labels(cell, rect, copies, ink),
            _ if cell.status != SchedulingStatus::Ready => Ok(()),
            Some(copies @ 1..100) if rect.width >= 15 => centred(&copies.to_string(), FontStyle::Bold),
            Some(1..) => pen.fill(Rect { x: x - 1, y: y - 1, width: 2, height: 2 }, ink),
            None if rect.width >= 40 && self.scale.value(cell).is_some() => {
                centred(&self.scale.cell_label(cell), FontStyle::Normal)
            }
            _ => Ok(()),
        }
    }

    fn labels(&self, cell: &NodeCell, rect: Rect, copies: Option<usize>, ink: RGBColor) -> DrawResult<B> {
        let (pad, name_size, figure_size, lines) = match rect.height {
            80.. => (11, 13, 22, [17, 43, 68]),
            60.. => (8, 12, 16, [13, 32, 50]),
            _ => (6, 11, 13, [12, 31, 0]),
        };
        let flag = if cell.missing_jobs.is_empty() { 0 } else { flag_size(rect) - pad };
        let symbol = if cell.status == SchedulingStatus::Ready { 0 } else { 16 };
        let write = |text: &str, line: usize, font: (i32, FontStyle), taken: i32| {
            let text = truncate_to_width(text, rect.width - 2 * pad - taken, font.0);
            self.painter.text(&text, (rect.x + pad, rect.y + lines[line]), font, ink, HPos::Left)
        };
        write(&cell.name, 0, (name_size, FontStyle::Normal), flag)?;
        let (figure, size) = match copies {
            Some(copies @ 1..) => (format!("×{}", text::number(copies as i64)), figure_size),
            _ => (self.scale.cell_label(cell), if self.scale.value(cell).is_some() { figure_size } else { name_size }),
        };
        write(&figure, 1, (size, FontStyle::Bold), if rect.height < 60 { symbol } else { 0 })?;

        let resource = self.scale.metric.resource();
        let room = rect.width - 2 * pad - symbol;
        let remark = match (&cell.missing_jobs[..], cell.status) {
            (_, standing) if rect.height < 60 || !standing.is_up() => return Ok(()),
            ([only], _) if text_width(&format!("missing {only}"), name_size - 1) <= room => format!("missing {only}"),
            (lacks @ [_, ..], _) => format!("missing {}", text::count(lacks.len(), "job")),
            ([], SchedulingStatus::Ready) if cell.uncertain => return Ok(()),
            ([], SchedulingStatus::Ready) if self.scale.metric.is_measured() => {
                format!("{} allocated", resource.gauge(cell).share().map_or("none".to_owned(), text::percent))
            }
            ([], SchedulingStatus::Ready) => {
                format!("{} free", resource.format_amount(resource.gauge(cell).free().max(0)))
            }
            ([], standing) => standing.into_str().to_owned(),
        };
        write(&remark, 2, (name_size - 1, FontStyle::Normal), symbol)
    }

    /// Draws the header of an expanded cell.
    fn tile_header(&self, cell: &NodeCell, tile: Rect, copies: Option<usize>) -> DrawResult<B> {
        let pen = self.painter;
        let rect = treemap::header_rect(tile);
        if self.scale.value(cell).is_none() {
            pen.fill(rect, pen.palette.surface)?;
        }
        let ink = self.background(cell, rect, copies)?;
        let mut left = rect.x + 8;
        let mut right = rect.right() - 8;
        let middle = rect.centre().1 + 1;
        if cell.status != SchedulingStatus::Ready {
            pen.status_symbol(cell.status, Rect { x: left, y: middle - 7, width: 12, height: 12 }, ink)?;
            left += 19;
        }
        if !cell.missing_jobs.is_empty() {
            pen.missing_job_flag(rect)?;
            right -= flag_size(rect) - 8;
        }
        let figure = match copies {
            Some(copies @ 1..) => format!("×{}", text::number(copies as i64)),
            _ if cell.status.is_up() => self.scale.cell_label(cell),
            _ => String::new(),
        };
        let name = truncate_to_width(&cell.name, right - left - text_width(&figure, 14) - 6, 13);
        pen.text(&name, (left, middle), (13, FontStyle::Normal), ink, HPos::Left)?;
        pen.text(&figure, (right, middle), (13, FontStyle::Bold), ink, HPos::Right)
    }
}

type DrawError<B> = plotters::drawing::DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>;
