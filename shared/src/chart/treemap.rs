//! An expanded cell, or tile: a header in the node's colour above a treemap of its allocations. The area of each
//! allocation is proportional to its size, or to its use. Spare capacity is the empty area on the right.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Metric;
use super::cell::{CellPainter, Emphasis};
use super::layout::{ALLOC_GAP, HitTarget, Rect};
use super::painter::{DrawResult, flag_size, text_colour_on, text_width, truncate_to_width};
use crate::api::{AllocBlock, NodeCell};
use crate::domain::SchedulingStatus;
use crate::ids::AllocId;

const HEADER_HEIGHT: i32 = 28;
const PADDING: i32 = 4;
/// The preferred ratio of a block's width to its height. Wide blocks fit their labels better.
const TARGET_ASPECT_RATIO: f64 = 2.2;

fn body_rect(tile: Rect) -> Rect {
    Rect { y: tile.y + HEADER_HEIGHT, height: tile.height - HEADER_HEIGHT, ..tile }.grown(-PADDING)
}

/// The part of the tile's body that is allocated, or used.
fn filled_rect(cell: &NodeCell, tile: Rect, metric: Metric) -> Rect {
    let body = body_rect(tile);
    let gauge = metric.resource_gauge(cell).unwrap_or_default();
    let share = gauge.share().unwrap_or(f64::from(gauge.used > 0)).clamp(0.0, 1.0);
    Rect { width: (f64::from(body.width) * share).ceil() as i32, ..body }
}

pub fn alloc_blocks(cell: &NodeCell, tile: Rect, metric: Metric) -> Vec<(HitTarget, Rect)> {
    let (ids, rects) = areas(cell, tile, metric);
    let inset =
        |rect: Rect| Rect { width: (rect.width - ALLOC_GAP).max(1), height: (rect.height - ALLOC_GAP).max(1), ..rect };
    ids.into_iter().zip(rects).map(|(id, rect)| (HitTarget::Alloc(cell.id.clone(), id.clone()), inset(rect))).collect()
}

/// The allocations and their areas. If the host uses more than its allocations do, one more area follows for that.
fn areas(cell: &NodeCell, tile: Rect, metric: Metric) -> (Vec<&AllocId>, Vec<Rect>) {
    let Some(gauge) = metric.resource_gauge(cell) else { return (Vec::new(), Vec::new()) };
    let sized = cell.blocks.iter().flatten().filter_map(|block| Some((&block.id, metric.amount_of(block)? as f64)));
    let (ids, mut sizes): (Vec<_>, Vec<_>) = sized.filter(|(_, size)| *size > 0.0).unzip();
    let rest = gauge.used as f64 - sizes.iter().sum::<f64>();
    sizes.extend((metric.is_measured() && rest > 0.0).then_some(rest));
    let mut rects = Vec::new();
    let filled = filled_rect(cell, tile, metric);
    split_area(
        Rect { width: filled.width + ALLOC_GAP, height: filled.height + ALLOC_GAP, ..filled },
        &sizes,
        &mut rects,
    );
    (ids, rects)
}

/// Splits `area` into a treemap. The order of `sizes` is kept, so that a job's allocations stay next to each other.
fn split_area(area: Rect, sizes: &[f64], rects: &mut Vec<Rect>) {
    if sizes.len() <= 1 {
        return rects.extend(sizes.iter().map(|_| area));
    }
    let total: f64 = sizes.iter().sum();
    let running_shares = sizes[..sizes.len() - 1].iter().scan(0.0, |sum, size| {
        *sum += size;
        Some(*sum / total)
    });
    // Split the list where its two parts are closest in size.
    let best_split = (1..).zip(running_shares).min_by(|(_, a), (_, b)| (a - 0.5).abs().total_cmp(&(b - 0.5).abs()));
    let Some((cut, share)) = best_split else { return };
    let part = |length: i32| (f64::from(length) * share).round() as i32;
    let (first, second) = if f64::from(area.width) > TARGET_ASPECT_RATIO * f64::from(area.height) {
        let width = part(area.width);
        (Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area })
    } else {
        let height = part(area.height);
        (Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area })
    };
    split_area(first, &sizes[..cut], rects);
    split_area(second, &sizes[cut..], rects);
}

impl<B: DrawingBackend> CellPainter<'_, B> {
    /// Draws a tile without its allocations.
    pub(super) fn tile(&self, cell: &NodeCell, tile: Rect, emphasis: Emphasis) -> DrawResult<B> {
        let painter = self.painter;
        let metric = self.scale.metric;
        let filled = filled_rect(cell, tile, metric);
        painter.fill(tile, painter.palette.well)?;
        if metric.is_measured() {
            self.other_use(cell, tile)?;
        }
        let spare = Rect { x: filled.right(), width: body_rect(tile).right() - filled.right(), ..filled };
        self.spare_label(cell, spare)?;
        self.tile_header(cell, Rect { height: HEADER_HEIGHT, ..tile }, emphasis)
    }

    fn other_use(&self, cell: &NodeCell, tile: Rect) -> DrawResult<B> {
        const LABEL: &str = "other use";
        let (ids, rects) = areas(cell, tile, self.scale.metric);
        let Some(area) = rects.get(ids.len()) else { return Ok(()) };
        let rect = Rect { width: area.width - ALLOC_GAP, height: area.height - ALLOC_GAP, ..*area };
        let fill = self.painter.palette.other_use_colour();
        self.painter.fill(rect, fill)?;
        let label = if rect.height >= 14 && text_width(LABEL, 12) + 4 <= rect.width { LABEL } else { "" };
        self.painter.text(label, rect.centre(), (12, FontStyle::Normal), text_colour_on(fill), HPos::Center)
    }

    fn spare_label(&self, cell: &NodeCell, rect: Rect) -> DrawResult<B> {
        let metric = self.scale.metric;
        let lines = match metric.resource_gauge(cell) {
            Some(gauge) if metric.is_measured() || cell.status.is_schedulable() => {
                let prefix = if cell.uncertain && !metric.is_measured() { "≤ " } else { "" };
                let amount = metric.resource().format_amount(gauge.free().max(0));
                vec![format!("{prefix}{amount}"), metric.spare_word().to_owned()]
            }
            _ if cell.status.is_schedulable() => Vec::new(),
            _ => vec![cell.status.into_str().to_owned()],
        };
        if lines.iter().any(|line| text_width(line, 12) + 4 > rect.width) {
            return Ok(());
        }
        let (x, y) = rect.centre();
        let top = y - 7 * (lines.len() as i32 - 1);
        let colour = self.painter.palette.muted;
        (0..).zip(&lines).try_for_each(|(line, text)| {
            self.painter.text(text, (x, top + 15 * line), (12, FontStyle::Normal), colour, HPos::Center)
        })
    }

    fn tile_header(&self, cell: &NodeCell, rect: Rect, emphasis: Emphasis) -> DrawResult<B> {
        let painter = self.painter;
        if self.scale.value(cell).is_none() {
            painter.fill(rect, painter.palette.surface)?;
        }
        let text_colour = self.background(cell, rect, emphasis, false)?;
        let mut left = rect.x + 8;
        let mut right = rect.right() - 8;
        let middle = rect.centre().1 + 1;
        if cell.status != SchedulingStatus::Ready {
            painter.status_symbol(cell.status, Rect { x: left, y: middle - 7, width: 12, height: 12 }, text_colour)?;
            left += 19;
        }
        if !cell.missing_jobs.is_empty() {
            painter.missing_job_flag(rect)?;
            right -= flag_size(rect) - 4;
        }
        let has_value = cell.status.is_up() || matches!(emphasis, Emphasis::Highlighted(_));
        let value = if has_value { self.value_label(cell, emphasis) } else { String::new() };
        let name = self.labels.fit(&cell.name, right - left - text_width(&value, 14) - 4, 12);
        painter.text(&name, (left, middle), (12, FontStyle::Normal), text_colour, HPos::Left)?;
        painter.text(&value, (right, middle), (13, FontStyle::Bold), text_colour, HPos::Right)
    }

    /// `namespace` is the index of the colour of the allocation's namespace, if it has one.
    pub(super) fn alloc_block(
        &self,
        block: &AllocBlock,
        rect: Rect,
        emphasis: Emphasis,
        namespace: Option<usize>,
    ) -> DrawResult<B> {
        let painter = self.painter;
        let palette = &painter.palette;
        let fill = match emphasis {
            Emphasis::Highlighted(_) => palette.highlight_colour(1),
            Emphasis::Faded => palette.faded(palette.namespace_colour(namespace)),
            Emphasis::Normal => palette.namespace_colour(namespace),
        };
        let text_colour = if emphasis == Emphasis::Faded { palette.faded_text() } else { text_colour_on(fill) };
        painter.fill(rect, fill)?;
        if !block.settled {
            painter.hatch(rect, text_colour.mix(0.22))?;
        }
        if rect.height < 14 {
            return Ok(());
        }
        let name = block.job.as_ref().map_or(block.name.as_str(), |job| &job.job);
        let style = if matches!(emphasis, Emphasis::Highlighted(_)) { FontStyle::Bold } else { FontStyle::Normal };
        let x = rect.x + 4;
        let y = rect.y + (rect.height / 2 + 1).min(11);
        painter.text(&truncate_to_width(name, rect.width - 7, 11), (x, y), (11, style), text_colour, HPos::Left)?;
        let metric = self.scale.metric;
        let amount = metric.amount_of(block).filter(|_| rect.height >= 36 && rect.width >= 54);
        let amount = amount.map(|amount| metric.resource().format_amount(amount)).unwrap_or_default();
        painter.text(&amount, (x, y + 14), (10, FontStyle::Normal), text_colour, HPos::Left)
    }
}
