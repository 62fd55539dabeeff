//! Drawing primitives (shapes, symbols and text) for any plotters back end.

use plotters::coord::Shift;
use plotters::drawing::DrawingAreaErrorKind;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::Rect;
pub(super) use super::palette::text_colour_on;
use super::palette::{Palette, Theme};
use crate::domain::{MaintenanceStage, SchedulingStatus};
use crate::text;

const FONT: &str = "system-ui, sans-serif";
/// A truncated text with fewer characters than this says nothing, so it is not drawn.
const MIN_TRUNCATED_CHARS: usize = 6;

pub(super) type DrawResult<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

pub(super) struct Painter<'a, B: DrawingBackend> {
    pub area: &'a DrawingArea<B, Shift>,
    pub palette: Palette,
    /// The factor that converts a font size in CSS pixels to the back end's unit.
    pub font_scale: f64,
}

impl Theme {
    pub(super) fn painter<B: DrawingBackend>(self, area: &DrawingArea<B, Shift>) -> Painter<'_, B> {
        Painter { area, palette: self.palette(), font_scale: 1.0 }
    }
}

impl<B: DrawingBackend> Painter<'_, B> {
    /// Draws a node's status: a bar if it is ineligible, a chevron if it is draining, and a cross if it is not up.
    pub fn status_symbol(&self, status: SchedulingStatus, within: Rect, colour: RGBColor) -> DrawResult<B> {
        let side = within.width.min(within.height);
        let left = within.x + (within.width - side) / 2;
        let top = within.y + (within.height - side) / 2;
        let right = left + side;
        let bottom = top + side;
        let centre = left + side / 2;
        let middle = top + side / 2;
        let stroke = |points: &[(i32, i32)]| {
            self.area.draw(&PathElement::new(points, colour.stroke_width(if side >= 9 { 2 } else { 1 })))
        };
        match status {
            SchedulingStatus::Ready => Ok(()),
            SchedulingStatus::Fenced | SchedulingStatus::Ineligible => stroke(&[(left, middle), (right, middle)]),
            SchedulingStatus::Draining => {
                stroke(&[(left, top + side / 4), (centre, bottom - side / 6), (right, top + side / 4)])
            }
            SchedulingStatus::Initializing | SchedulingStatus::Disconnected | SchedulingStatus::Down => {
                stroke(&[(left, top), (right, bottom)])?;
                stroke(&[(left, bottom), (right, top)])
            }
        }
    }

    /// Draws the corner flag of a node that is missing a system job. The flag and its border are the opposite ends of
    /// the theme's lightness, so one of them stands out on any fill.
    pub fn missing_job_flag(&self, rect: Rect) -> DrawResult<B> {
        let size = flag_size(rect);
        let right = rect.right();
        let top = rect.y;
        let corner = |size: i32, colour: RGBColor| {
            self.area.draw(&Polygon::new([(right - size, top), (right, top), (right, top + size)], colour.filled()))
        };
        corner((size + (size / 5).max(2)).min(rect.height), self.palette.surface)?;
        corner(size, self.palette.text)?;
        if size < 20 {
            return Ok(());
        }
        let centre = (right - size / 4 - 1, top + size / 3 + 1);
        self.text("!", centre, (13, FontStyle::Bold), self.palette.surface, HPos::Center)
    }

    /// Draws a progress bar along the bottom edge of a node that a maintenance includes. Its track and its fill are the
    /// opposite ends of the theme's lightness, so it shows on any colour.
    pub fn maintenance_bar(&self, stage: MaintenanceStage, rect: Rect) -> DrawResult<B> {
        let height = (rect.height / 4).clamp(3, 6);
        let track = Rect { y: rect.bottom() - height, height, ..rect };
        let width = match stage {
            MaintenanceStage::Skipped => return Ok(()),
            MaintenanceStage::Waiting => 0,
            MaintenanceStage::InProgress => rect.width / 2,
            MaintenanceStage::Done => rect.width,
        };
        self.fill(Rect { y: track.y - 1, height: height + 1, ..track }, self.palette.surface)?;
        self.fill(track, self.palette.line)?;
        if width == 0 { Ok(()) } else { self.fill(Rect { width, ..track }, self.palette.text) }
    }

    /// Draws diagonal hatching, which marks an uncertain value.
    pub fn hatch(&self, rect: Rect, colour: RGBAColor) -> DrawResult<B> {
        (4..rect.width + rect.height).step_by(8).try_for_each(|offset| {
            let from = (rect.x + (offset - rect.height).max(0), rect.y + offset.min(rect.height));
            let to = (rect.x + offset.min(rect.width), rect.y + (offset - rect.width).max(0));
            self.area.draw(&PathElement::new([from, to], colour))
        })
    }

    /// Draws the faint frame that marks an unknown value. If the cell has no other content, it gets a question mark.
    pub fn no_data_frame(&self, rect: Rect, is_empty: bool) -> DrawResult<B> {
        let (x, y) = rect.centre();
        let muted = self.palette.muted;
        self.area.draw(&Rectangle::new([(rect.x, rect.y), (rect.right(), rect.bottom())], muted.mix(0.3)))?;
        match rect.height {
            _ if !is_empty => Ok(()),
            ..14 => self.fill(Rect { x: x - 1, y: y - 1, width: 2, height: 2 }, muted),
            _ => self.text("?", (x, y + 1), (11, FontStyle::Normal), muted, HPos::Center),
        }
    }

    pub fn fill(&self, rect: Rect, colour: RGBColor) -> DrawResult<B> {
        self.area.draw(&Rectangle::new([(rect.x, rect.y), (rect.right(), rect.bottom())], colour.filled()))
    }

    pub fn outline(&self, rect: Rect, colour: RGBColor, width: u32) -> DrawResult<B> {
        self.area.draw(&Rectangle::new([(rect.x, rect.y), (rect.right(), rect.bottom())], colour.stroke_width(width)))
    }

    pub fn text(
        &self,
        text: &str,
        at: (i32, i32),
        font: (i32, FontStyle),
        colour: RGBColor,
        align: HPos,
    ) -> DrawResult<B> {
        if text.is_empty() {
            return Ok(());
        }
        self.area.draw_text(text, &self.font(font.0, font.1).color(&colour).pos(Pos::new(align, VPos::Center)), at)
    }

    /// Draws text that reads upwards from a point.
    pub fn vertical_text(&self, text: &str, at: (i32, i32), size: i32, colour: RGBColor) -> DrawResult<B> {
        let font = self.font(size, FontStyle::Normal).transform(FontTransform::Rotate270);
        self.area.draw_text(text, &font.color(&colour).pos(Pos::new(HPos::Left, VPos::Center)), at)
    }

    fn font(&self, size: i32, style: FontStyle) -> FontDesc<'static> {
        FontDesc::new(FontFamily::Name(FONT), f64::from(size) * self.font_scale, style)
    }
}

pub(super) fn flag_size(rect: Rect) -> i32 {
    match (rect.height, rect.width) {
        (60.., _) | (28..30, 140..) => 24,
        (36.., _) => 16,
        (24.., 34..) => 11,
        (height, _) => (height * 2 / 3).clamp(5, 16),
    }
}

/// Estimates the width of text in pixels. It cannot be measured, because an SVG is rendered with the viewer's fonts.
pub(super) fn text_width(text: &str, size: i32) -> i32 {
    (text.chars().map(char_width).sum::<f64>() * f64::from(size)).ceil() as i32
}

fn char_width(character: char) -> f64 {
    match character {
        '\u{2e80}'.. | '%' | 'm' | 'w' | 'M' | 'W' | '…' => 1.0,
        ' ' | '.' | ',' | '·' | '-' | '/' | 'i' | 'j' | 'l' | 'f' | 'r' | 't' | '[' | ']' => 0.38,
        'A'..='Z' => 0.72,
        _ => 0.63,
    }
}

/// Truncates text to `width` pixels. The middle is removed, because names usually differ at the start or the end.
pub(super) fn truncate_to_width(text: &str, width: i32, size: i32) -> String {
    let text = text::printable(text);
    if text.is_empty() || text_width(&text, size) <= width {
        return text;
    }
    let half = (f64::from(width) / f64::from(size) - char_width('…')) / 2.0;
    let take_half = |characters: &mut dyn Iterator<Item = char>| {
        let mut used = 0.0;
        let fits = |character: &char| {
            used += char_width(*character);
            used <= half
        };
        characters.take_while(fits).collect::<Vec<_>>()
    };
    let head = take_half(&mut text.chars());
    let tail = take_half(&mut text.chars().rev());
    if head.len() + tail.len() < MIN_TRUNCATED_CHARS {
        return String::new();
    }
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}
