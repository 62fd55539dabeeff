//! An expanded cell, or tile: a header in the node's colour above a treemap of its allocations. The area of each
//! allocation is proportional to its size. Free capacity is the empty area on the right.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Resource;
use super::layout::{HitTarget, Rect};
use super::painter::{DrawResult, Painter, text_colour_on, truncate_to_width};
use crate::api::{AllocBlock, NodeCell};

pub const GAP: i32 = 1;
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
    let taken = allocated_rect(cell, tile, resource);
    split_area(Rect { width: taken.width + GAP, height: taken.height + GAP, ..taken }, &sizes, &mut rects);
    let inset = |rect: Rect| Rect { width: (rect.width - GAP).max(1), height: (rect.height - GAP).max(1), ..rect };
    ids.into_iter().zip(rects).map(|(id, rect)| (HitTarget::Alloc(cell.id.clone(), id.clone()), inset(rect))).collect()
}

/// Splits `area` into a treemap. The order of `sizes` is kept, so that a job's allocations stay next to each other.
fn split_area(area: Rect, sizes: &[f64], rects: &mut Vec<Rect>) {
    if sizes.len() <= 1 {
        return rects.extend(sizes.iter().map(|_| area));
    }
    let whole: f64 = sizes.iter().sum();
    let sums = sizes[..sizes.len() - 1].iter().scan(0.0, |sum, size| {
        *sum += size;
        Some(*sum / whole)
    });
    let evenest = (1..).zip(sums).min_by(|(_, a), (_, b)| (a - 0.5).abs().total_cmp(&(b - 0.5).abs()));
    let Some((cut, share)) = evenest else { return };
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
        let taken = allocated_rect(cell, tile, resource);
        let rest = Rect { x: taken.right(), width: body.right() - taken.right(), ..body };
        let free = resource.format_amount(resource.gauge(cell).free().max(0));
        let lines = match cell.status.is_schedulable() {
            true if cell.uncertain => [format!("≤ {free}"), "free".to_owned()],
            true => [free, "free".to_owned()],
            false => [cell.status.into_str().to_owned(), String::new()],
        };
        let (x, y) = rest.centre();
        let top = if lines[1].is_empty() { y } else { y - 7 };
        (0..).zip(&lines).filter(|_| rest.width >= 8 + 7 * lines[0].chars().count() as i32).try_for_each(
            |(line, text)| {
                self.text(text, (x, top + 15 * line), (12, FontStyle::Normal), self.palette.muted, HPos::Center)
            },
        )
    }

    /// `highlighted` is `None` if no job is highlighted at all.
    pub(super) fn alloc_block(
        &self,
        block: &AllocBlock,
        rect: Rect,
        resource: Resource,
        lit: Option<bool>,
        tint: Option<RGBColor>,
    ) -> DrawResult<B> {
        let fill = match (lit, tint) {
            (Some(true), _) => self.palette.accent,
            (Some(false), _) | (None, None) => self.palette.line,
            (None, Some(tint)) => tint,
        };
        let ink = if lit == Some(false) { self.palette.muted } else { text_colour_on(fill) };
        self.fill(rect, fill)?;
        if !block.settled {
            self.hatch(rect, ink.mix(0.22))?;
        }
        if rect.width < 34 || rect.height < 14 {
            return Ok(());
        }
        let name = block.job.as_ref().map_or(block.name.as_str(), |job| &job.job);
        let style = if lit == Some(true) { FontStyle::Bold } else { FontStyle::Normal };
        let is_tall = rect.height >= 36;
        let x = rect.x + 4;
        let y = rect.y + (rect.height / 2 + 1).min(11);
        self.text(&truncate_to_width(name, rect.width - 7, 11), (x, y), (11, style), ink, HPos::Left)?;
        let amount = Some(resource.format_amount(resource.allocated_to(block))).filter(|_| is_tall && rect.width >= 54);
        amount.map_or(Ok(()), |amount| self.text(&amount, (x, y + 14), (10, FontStyle::Normal), ink, HPos::Left))
    }
}
