//! Draws the heading of a group of nodes: its name, its total, and its spare capacity.

use itertools::Itertools;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::cell::CellPainter;
use super::layout::GroupHeading;
use super::node_layout::HEADING_HEIGHTS;
use super::painter::{DrawResult, text_width, truncate_to_width};
use super::scene::free_capacity;
use super::{HeatmapMode, Rect, Resource};
use crate::api::NodeCell;
use crate::text;

impl<B: DrawingBackend> CellPainter<'_, B> {
    pub(super) fn heading(
        &self,
        GroupHeading { name, area, .. }: &GroupHeading,
        members: &[&NodeCell],
        mode: HeatmapMode,
    ) -> DrawResult<B> {
        let painter = self.painter;
        let muted = painter.palette.muted;
        let font = (12, FontStyle::Normal);
        let (summary, second_line) = if mode == HeatmapMode::Jobs {
            painter.fill(Rect { y: area.bottom() - 4, height: 1, ..*area }, painter.palette.line)?;
            (String::new(), None)
        } else if area.height == HEADING_HEIGHTS[0] {
            (std::iter::once(self.summary(members)).chain(self.spare_capacity(members)).join(" · "), None)
        } else {
            (self.summary(members), self.spare_capacity(members))
        };
        // The name is bold, so it is measured one font size larger than it is drawn.
        let summary_width = if summary.is_empty() { 0 } else { text_width(&summary, 12) + 10 };
        let name = truncate_to_width(name, area.width - summary_width, 14);
        painter.text(&name, (area.x, area.y + 11), (13, FontStyle::Bold), painter.palette.text, HPos::Left)?;
        painter.text(&summary, (area.right(), area.y + 11), font, muted, HPos::Right)?;
        painter.text(&second_line.unwrap_or_default(), (area.x, area.y + 29), font, muted, HPos::Left)
    }

    fn summary(&self, members: &[&NodeCell]) -> String {
        let active = members.iter().copied().filter(|cell| cell.status.keeps_allocs()).collect_vec();
        let count = match text::count(members.len(), "node") {
            all if active.len() == members.len() => all,
            all => format!("{} of {all}", text::number(active.len() as i64)),
        };
        std::iter::once(count).chain(self.scale.total_label(&active)).join(" · ")
    }

    /// What Nomad can still allocate, or on a map of measured use, what the measured hosts do not use.
    fn spare_capacity(&self, members: &[&NodeCell]) -> Option<String> {
        let metric = self.scale.metric;
        if metric.is_measured() {
            let unused = members.iter().filter_map(|cell| Some(metric.gauge(cell)?.free().max(0)));
            let amount = metric.resource().format_amount(unused.reduce(i64::saturating_add)?);
            return Some(format!("{amount} {}", metric.spare_word()));
        }
        let [memory, cpu] =
            [Resource::Memory, Resource::Cpu].map(|resource| resource.format_amount(free_capacity(members, resource)));
        let prefix = if members.iter().any(|cell| cell.uncertain) { "≤ " } else { "" };
        Some(format!("{prefix}{memory} and {cpu} {}", metric.spare_word()))
    }
}
