//! Draws one node as a cell. The larger the cell, the more text it has.

use plotters::drawing::DrawingAreaErrorKind;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::node_labels::NodeLabels;
use super::painter::{DrawResult, Painter, flag_size, text_colour_on, text_width};
use super::{ColourScale, Rect};
use crate::api::NodeCell;
use crate::domain::SchedulingStatus;
use crate::text;

/// Cells that are at least this wide and this high show the node's name.
const MIN_LABELLED_CELL_SIZE: (i32, i32) = (68, 36);
const SYMBOL_SIZE: i32 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Emphasis {
    Normal,
    /// Something else is highlighted.
    Faded,
    /// The number of allocations of the highlighted job.
    Highlighted(usize),
}

pub(super) struct CellPainter<'a, B: DrawingBackend> {
    pub painter: &'a Painter<'a, B>,
    pub scale: ColourScale,
    pub labels: NodeLabels<'a>,
}

impl<B: DrawingBackend> CellPainter<'_, B> {
    pub fn cell(&self, cell: &NodeCell, rect: Rect, emphasis: Emphasis) -> DrawResult<B> {
        let is_labelled = rect.width >= MIN_LABELLED_CELL_SIZE.0 && rect.height >= MIN_LABELLED_CELL_SIZE.1;
        let text_colour =
            self.background(cell, rect, emphasis, !is_labelled && cell.status == SchedulingStatus::Ready)?;
        if !cell.missing_jobs.is_empty() {
            self.painter.missing_job_flag(rect)?;
        }
        match rect.height {
            _ if !is_labelled => self.small_content(cell, rect, emphasis, text_colour),
            ..60 => self.two_lines(cell, rect, emphasis, text_colour),
            _ => self.three_lines(cell, rect, emphasis, text_colour),
        }
    }

    /// Fills a cell, and returns the text colour to use on it. `is_empty` means that nothing else will be drawn on it.
    pub fn background(
        &self,
        cell: &NodeCell,
        rect: Rect,
        emphasis: Emphasis,
        is_empty: bool,
    ) -> Result<RGBColor, DrawingAreaErrorKind<B::ErrorType>> {
        let painter = self.painter;
        let palette = &painter.palette;
        let colour = self.scale.value(cell).map(|value| palette.scale_colour(&self.scale, self.scale.position(value)));
        let fill = match (emphasis, colour) {
            (Emphasis::Highlighted(allocs), _) => palette.highlight_colour(allocs),
            (Emphasis::Normal, Some(colour)) => colour,
            (Emphasis::Faded, Some(colour)) => palette.faded(colour),
            (_, None) if cell.status.is_up() => return painter.no_data_frame(rect, is_empty).map(|()| palette.muted),
            (_, None) => return painter.outline(rect, palette.muted, 1).map(|()| palette.muted),
        };
        let text_colour = if emphasis == Emphasis::Faded { palette.faded_text() } else { text_colour_on(fill) };
        painter.fill(rect, fill)?;
        if cell.uncertain {
            painter.hatch(rect, text_colour.mix(0.22))?;
        }
        Ok(text_colour)
    }

    /// The cell's value, or its count of the highlighted job.
    pub fn value_label(&self, cell: &NodeCell, emphasis: Emphasis) -> String {
        match emphasis {
            Emphasis::Highlighted(allocs) => format!("×{}", text::number(allocs as i64)),
            Emphasis::Normal | Emphasis::Faded => self.scale.cell_label(cell),
        }
    }

    fn small_content(&self, cell: &NodeCell, rect: Rect, emphasis: Emphasis, colour: RGBColor) -> DrawResult<B> {
        let painter = self.painter;
        let (x, y) = rect.centre();
        match emphasis {
            Emphasis::Highlighted(allocs @ ..100) if rect.width >= 15 => {
                let side = rect.height / 4;
                painter.status_symbol(cell.status, Rect { width: side, height: side, ..rect.grown(-1) }, colour)?;
                painter.text(&allocs.to_string(), (x, y + 1), (11, FontStyle::Bold), colour, HPos::Center)
            }
            // There is no space for a number, so a stack differs from one allocation by its shape too.
            Emphasis::Highlighted(2..) => painter.fill(rect.grown(-rect.height / 3), colour),
            _ if cell.status != SchedulingStatus::Ready => {
                painter.status_symbol(cell.status, rect.grown(-rect.height / 5), colour)
            }
            Emphasis::Normal if rect.width >= 34 && self.scale.value(cell).is_some() => {
                // The text moves down, out of the way of a flag.
                let y = y + if cell.missing_jobs.is_empty() { 1 } else { 4 };
                painter.text(&self.scale.cell_label(cell), (x, y), (11, FontStyle::Normal), colour, HPos::Center)
            }
            _ => Ok(()),
        }
    }

    /// The value, and below it the name, which then has the full width.
    fn two_lines(&self, cell: &NodeCell, rect: Rect, emphasis: Emphasis, colour: RGBColor) -> DrawResult<B> {
        const PADDING: i32 = 5;
        let painter = self.painter;
        let middle = rect.centre().1;
        let mut left = rect.x + PADDING;
        let name = self.labels.fit(&cell.name, rect.width - 2 * PADDING + 2, 11);
        painter.text(&name, (left, middle + 9), (11, FontStyle::Normal), colour, HPos::Left)?;
        if cell.status != SchedulingStatus::Ready {
            painter.status_symbol(cell.status, Rect { x: left, y: middle - 13, width: 10, height: 10 }, colour)?;
            left += 14;
        }
        let value = self.value_label(cell, emphasis);
        let Some(font) = value_font(&value, rect.right() - left - 2, 13) else { return Ok(()) };
        painter.text(&value, (left, middle - 7), font, colour, HPos::Left)
    }

    /// The name, the value and a detail.
    fn three_lines(&self, cell: &NodeCell, rect: Rect, emphasis: Emphasis, colour: RGBColor) -> DrawResult<B> {
        let (padding, name_size, value_size, line_height) = match (rect.height, rect.width) {
            (130.., 220..) => (16, 18, 40, 42),
            (80.., 94..) => (9, 13, 24, 26),
            _ => (8, 12, 16, 18),
        };
        let middle = rect.centre().1 + 1;
        let width = rect.width - 2 * padding;
        let write = |text: &str, line: i32, font: (i32, FontStyle)| {
            self.painter.text(text, (rect.x + padding, middle + line * line_height), font, colour, HPos::Left)
        };
        let flag_width = if cell.missing_jobs.is_empty() { 0 } else { flag_size(rect) - padding };
        write(&self.labels.fit(&cell.name, width - flag_width, name_size), -1, (name_size, FontStyle::Normal))?;

        let value = self.value_label(cell, emphasis);
        if let Some(font) = value_font(&value, width + padding - 2, value_size) {
            write(&value, 0, font)?;
        }

        let x = rect.right() - padding - SYMBOL_SIZE;
        let symbol = Rect { x, y: middle + line_height - 7, width: SYMBOL_SIZE, height: SYMBOL_SIZE };
        self.painter.status_symbol(cell.status, symbol, colour)?;
        let width = if cell.status == SchedulingStatus::Ready { width } else { width - SYMBOL_SIZE - 4 };
        let detail = self.details(cell).into_iter().find(|detail| text_width(detail, name_size - 1) <= width + 4);
        write(&text::printable(&detail.unwrap_or_default()), 1, (name_size - 1, FontStyle::Normal))
    }

    /// The ways to word a cell's third line, longest first.
    fn details(&self, cell: &NodeCell) -> Vec<String> {
        let missing = &cell.missing_jobs;
        match cell.status {
            status if !status.is_up() => Vec::new(),
            _ if !missing.is_empty() => vec![
                format!("missing {}", text::list(missing, 2)),
                format!("missing {}", text::count(missing.len(), "job")),
                text::count(missing.len(), "gap"),
            ],
            _ if let Some(stage) = cell.maintenance => {
                vec![stage.label().to_owned(), cell.status.into_str().to_owned()]
            }
            SchedulingStatus::Ready if self.scale.is_lower_bound(cell) => Vec::new(),
            SchedulingStatus::Ready => {
                let metric = self.scale.metric;
                let Some(gauge) = metric.resource_gauge(cell) else { return Vec::new() };
                let amount = metric.resource().format_amount(gauge.free().max(0));
                vec![format!("{amount} {}", metric.spare_word())]
            }
            status => vec![status.into_str().to_owned()],
        }
    }
}

/// A figure is bold and of `size`. A word such as "disconnected" is small, and is left out if even that does not fit.
fn value_font(value: &str, width: i32, size: i32) -> Option<(i32, FontStyle)> {
    let figure = value.contains(|character: char| character.is_ascii_digit()).then_some((size, FontStyle::Bold));
    figure.into_iter().chain([(11, FontStyle::Normal)]).find(|(size, _)| text_width(value, *size) <= width)
}
