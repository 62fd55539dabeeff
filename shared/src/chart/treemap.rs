//! An expanded cell, or tile: a header in the node's colour above a treemap of its allocations. The area of each
//! allocation is proportional to its size. Free capacity is the empty area on the right.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Resource;
use super::layout::{ALLOC_GAP, HitTarget, Rect};
use super::painter::{DrawResult, Painter, text_colour_on, truncate_to_width};
use crate::api::{AllocBlock, NodeCell};

const HEADER_HEIGHT: i32 = 28;
const PADDING: i32 = 4;
/// The preferred ratio of a block's width to its height. Wide blocks fit their labels better.
const TARGET_ASPECT_RATIO: f64 = 2.2;

pub fn header_rect(tile: Rect) -> Rect {
    Rect { height: HEADER_HEIGHT, ..tile }
}

fn body_rect(tile: Rect) -> Rect {
    Rect { y: tile.y + HEADER_HEIGHT, height: tile.height - HEADER_HEIGHT, ..tile }.grown(-PADDING)
}

/// The part of the tile's body that the allocations fill.
fn allocated_rect(cell: &NodeCell, tile: Rect, resource: Resource) -> Rect {
    let body = body_rect(tile);
    let gauge = resource.gauge(cell);
    let share = gauge.share().unwrap_or(f64::from(gauge.used > 0)).clamp(0.0, 1.0);
    Rect { width: (f64::from(body.width) * share).ceil() as i32, ..body }
}

pub fn alloc_blocks(cell: &NodeCell, tile: Rect, resource: Resource) -> Vec<(HitTarget, Rect)> {
    let blocks = cell.blocks.iter().flatten().filter(|block| resource.allocated_to(block) > 0);
    let (ids, sizes): (Vec<_>, Vec<_>) = blocks.map(|block| (&block.id, resource.allocated_to(block) as f64)).unzip();
    let mut rects = Vec::new();
    let allocated = allocated_rect(cell, tile, resource);
    split_area(
        Rect { width: allocated.width + ALLOC_GAP, height: allocated.height + ALLOC_GAP, ..allocated },
        &sizes,
        &mut rects,
    );
    let inset =
        |rect: Rect| Rect { width: (rect.width - ALLOC_GAP).max(1), height: (rect.height - ALLOC_GAP).max(1), ..rect };
    ids.into_iter().zip(rects).map(|(id, rect)| (HitTarget::Alloc(cell.id.clone(), id.clone()), inset(rect))).collect()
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

impl<B: DrawingBackend> Painter<'_, B> {
    /// Draws a tile's background and the label for its free capacity.
    pub(super) fn tile_background(&self, cell: &NodeCell, tile: Rect, resource: Resource) -> DrawResult<B> {
        self.fill(tile, self.palette.well)?;
        let body = body_rect(tile);
        let allocated = allocated_rect(cell, tile, resource);
        let free_rect = Rect { x: allocated.right(), width: body.right() - allocated.right(), ..body };
        let free = resource.format_amount(resource.gauge(cell).free().max(0));
        let lines = match cell.status.is_schedulable() {
            true if cell.uncertain => [format!("≤ {free}"), "free".to_owned()],
            true => [free, "free".to_owned()],
            false => [cell.status.into_str().to_owned(), String::new()],
        };
        let (x, y) = free_rect.centre();
        let top = if lines[1].is_empty() { y } else { y - 7 };
        let label_width = 8 + 7 * lines[0].chars().count() as i32;
        if free_rect.width >= label_width {
            for (line, text) in (0..).zip(&lines) {
                self.text(text, (x, top + 15 * line), (12, FontStyle::Normal), self.palette.muted, HPos::Center)?;
            }
        }
        Ok(())
    }

    /// `highlighted` is `None` if no job is highlighted at all.
    pub(super) fn alloc_block(
        &self,
        block: &AllocBlock,
        rect: Rect,
        resource: Resource,
        highlighted: Option<bool>,
        job_colour: Option<RGBColor>,
    ) -> DrawResult<B> {
        let fill = match (highlighted, job_colour) {
            (Some(true), _) => self.palette.accent,
            (Some(false), _) | (None, None) => self.palette.line,
            (None, Some(job_colour)) => job_colour,
        };
        let text_colour = if highlighted == Some(false) { self.palette.muted } else { text_colour_on(fill) };
        self.fill(rect, fill)?;
        if !block.settled {
            self.hatch(rect, text_colour.mix(0.22))?;
        }
        if rect.width < 34 || rect.height < 14 {
            return Ok(());
        }
        let name = block.job.as_ref().map_or(block.name.as_str(), |job| &job.job);
        let style = if highlighted == Some(true) { FontStyle::Bold } else { FontStyle::Normal };
        let is_tall = rect.height >= 36;
        let x = rect.x + 4;
        let y = rect.y + (rect.height / 2 + 1).min(11);
        self.text(&truncate_to_width(name, rect.width - 7, 11), (x, y), (11, style), text_colour, HPos::Left)?;
        if is_tall && rect.width >= 54 {
            let amount = resource.format_amount(resource.allocated_to(block));
            self.text(&amount, (x, y + 14), (10, FontStyle::Normal), text_colour, HPos::Left)?;
        }
        Ok(())
    }
}
