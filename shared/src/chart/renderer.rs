//! Draws a heatmap from its layout. Every node state has a shape or a label as well as a colour.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::cell::{CellPainter, Emphasis};
use super::namespaces::NamespaceColours;
use super::node_labels::NodeLabels;
use super::painter::{DrawResult, Painter};
use super::{HeatmapMode, HitTarget, Layout, NodeFilter, Rect, Scene, Theme};
use crate::api::{AllocBlock, NodeCell};
use crate::ids::{JobKey, NodeId};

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
        let ringed: HashSet<&NodeId> = scene.ringed.iter().collect();
        let groups = layout
            .headings
            .iter()
            .map(|heading| (heading, heading.members.iter().filter_map(|id| cells.get(id).copied()).collect_vec()));
        let groups = groups.collect_vec();
        let drawn = groups.iter().flat_map(|(_, members)| members).copied().collect_vec();
        let labels = NodeLabels::new(drawn.iter().map(|cell| cell.name.as_str()).collect());
        let cell_painter = CellPainter { painter, scale: scene.scale(), labels };
        let namespaces = NamespaceColours::new(&drawn);
        let filter = NodeFilter::parse(&scene.query.filter);

        let is_highlighted = |job: Option<&JobKey>| scene.highlighted.as_ref().map(|chosen| Some(chosen) == job);
        let node_emphasis = |cell: &NodeCell| match cell.highlighted_allocs {
            count @ 1.. if scene.highlighted.is_some() => Emphasis::Highlighted(count),
            _ if scene.highlighted.is_some() || (scene.fades_others && !ringed.contains(&cell.id)) => Emphasis::Faded,
            _ => Emphasis::Normal,
        };
        let alloc_emphasis = |block: &AllocBlock| match is_highlighted(block.job.as_ref()) {
            Some(true) => Emphasis::Highlighted(1),
            None if filter.asks_for_job(block.job.as_ref()) => Emphasis::Normal,
            _ => Emphasis::Faded,
        };

        painter.area.fill(&painter.palette.surface)?;
        for (heading, members) in &groups {
            cell_painter.heading(heading, members, layout.mode)?;
        }
        let draw_target = |target: &HitTarget, rect: Rect| match target {
            HitTarget::Group(_) => None,
            HitTarget::Node(id) => {
                let cell = *cells.get(id)?;
                let drawn = match layout.mode {
                    HeatmapMode::Nodes => cell_painter.cell(cell, rect, node_emphasis(cell)),
                    HeatmapMode::Allocations => cell_painter.tile(cell, rect, node_emphasis(cell)),
                    HeatmapMode::Jobs => cell_painter.column_head(cell, rect),
                };
                let stage = cell.maintenance.filter(|_| layout.mode == HeatmapMode::Nodes);
                Some(drawn.and_then(|()| stage.map_or(Ok(()), |stage| painter.maintenance_bar(stage, rect))))
            }
            HitTarget::Alloc(node, alloc) => {
                let block = cells.get(node)?.block(alloc)?;
                Some(cell_painter.alloc_block(block, rect, alloc_emphasis(block), namespaces.of(block)))
            }
            HitTarget::GridRow(id) => {
                rows.get(id).map(|row| painter.row_name(row, rect, is_highlighted(Some(&row.job))))
            }
            HitTarget::GridCell(id, node) => {
                let row = rows.get(id).filter(|_| columns.contains(node))?;
                Some(painter.alloc_count(row.count_on(node), rect, is_highlighted(Some(&row.job))))
            }
        };
        layout.targets.iter().filter_map(|(target, rect)| draw_target(target, *rect)).try_for_each(|drawn| drawn)?;

        let is_ringed = |target: &HitTarget| matches!(target, HitTarget::Node(id) if ringed.contains(id));
        let mut rings = layout.targets.iter().filter(|(target, _)| !ringed.is_empty() && is_ringed(target));
        let width = if layout.gap >= 4 { 2 } else { 1 };
        // A highlighted job is blue too.
        let colour = if scene.highlighted.is_some() { painter.palette.text } else { painter.palette.accent };
        rings.try_for_each(|(_, rect)| painter.outline(rect.grown(width), colour, width as u32))
    }
}
