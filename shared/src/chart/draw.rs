//! Draws a laid-out heatmap on any plotters back end. No state is told by colour alone.

use plotters::coord::Shift;
use plotters::drawing::DrawingAreaErrorKind;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::palette::{Palette, ink_on};
use super::{Layout, Metric, Rect, Theme};
use crate::names::NodeId;
use crate::view::{Cell, Gauge, Standing};
use crate::words;

const FONT: &str = "system-ui, sans-serif";
/// Of the load scale that [`draw_scale`] draws.
pub const SCALE_SIZE: (u32, u32) = (120, 10);

pub(super) type Drawn<B> = Result<(), DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

pub struct Picture<'a> {
    pub cells: &'a [Cell],
    pub layout: &'a Layout,
    pub metric: Metric,
    pub theme: Theme,
    /// The nodes that a plan or a run touches.
    pub ringed: &'a [NodeId],
}

impl Picture<'_> {
    pub fn draw<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>) -> Drawn<B> {
        let pen = Pen { area, palette: self.theme.palette() };
        area.fill(&pen.palette.surface)?;
        for group in &self.layout.groups {
            let members = || group.members.iter().filter_map(|&position| self.cells.get(position));
            let total: Gauge = members().filter(|cell| cell.standing.is_up()).map(|cell| self.metric.of(cell)).sum();
            let floor = if members().any(|cell| cell.uncertain) { "≥ " } else { "" };
            let share = total.share().map(|share| format!(" · {floor}{}", words::percent(share))).unwrap_or_default();
            let figures = words::count(group.members.len(), "node") + &share;
            let (left, right, middle) = (self.layout.left(), self.layout.width - self.layout.left(), group.top + 11);
            let name = fitted(&group.name, right - left - 130, 12);
            pen.text(&name, (left, middle), (12, FontStyle::Bold), pen.palette.muted, HPos::Left)?;
            pen.text(&figures, (right, middle), (12, FontStyle::Normal), pen.palette.muted, HPos::Right)?;
        }
        let placed = || self.layout.places().filter_map(|(position, rect)| Some((self.cells.get(position)?, rect)));
        placed().try_for_each(|(cell, rect)| pen.cell(cell, rect, self.metric))?;
        placed()
            .filter(|(cell, _)| self.ringed.contains(&cell.id))
            .try_for_each(|(_, rect)| pen.outline(rect.grown(2), pen.palette.accent, 2))
    }
}

pub fn draw_scale<B: DrawingBackend>(area: &DrawingArea<B, Shift>, theme: Theme) -> Drawn<B> {
    let pen = Pen { area, palette: theme.palette() };
    let (width, height) = (SCALE_SIZE.0 as i32, SCALE_SIZE.1 as i32);
    (0..width).step_by(4).try_for_each(|x| {
        pen.fill(Rect { x, y: 0, width: 4, height }, pen.palette.load(f64::from(x) / f64::from(width - 4)))
    })
}

pub(super) struct Pen<'a, B: DrawingBackend> {
    pub area: &'a DrawingArea<B, Shift>,
    pub palette: Palette,
}

impl<B: DrawingBackend> Pen<'_, B> {
    fn cell(&self, cell: &Cell, rect: Rect, metric: Metric) -> Drawn<B> {
        let share = metric.of(cell).share().filter(|_| cell.standing.is_up());
        let fill = share.map_or(self.palette.surface, |share| self.palette.load(share));
        let ink = if share.is_some() { ink_on(fill) } else { self.palette.muted };
        self.fill(rect, fill)?;
        if share.is_none() {
            self.outline(rect, self.palette.muted, 1)?;
        }
        if cell.standing.is_up() && (cell.uncertain || share.is_none()) {
            self.hatch(rect, ink)?;
        }
        let named = rect.width >= 80;
        let symbol = if named {
            Rect { x: rect.right() - 20, y: rect.bottom() - 22, width: 12, height: 12 }
        } else {
            rect.grown(-rect.height / 5)
        };
        self.standing(cell.standing, symbol, ink)?;
        if !cell.lacks.is_empty() {
            self.flag(rect)?;
        }

        let floor = if cell.uncertain { "≥" } else { "" };
        let figure = share.map(|share| format!("{floor}{}", words::percent(share)));
        match figure {
            _ if named => self.labels(cell, rect, metric, figure, ink),
            Some(figure) if rect.width >= 40 && cell.standing == Standing::Ready => {
                let centre = (rect.x + rect.width / 2, rect.y + rect.height / 2 + 1);
                self.text(&figure, centre, (11, FontStyle::Normal), ink, HPos::Center)
            }
            _ => Ok(()),
        }
    }

    fn labels(&self, cell: &Cell, rect: Rect, metric: Metric, figure: Option<String>, ink: RGBColor) -> Drawn<B> {
        let (pad, name_size, figure_size, lines) = match rect.height {
            80.. => (11, 13, 22, [17, 43, 68]),
            60.. => (8, 12, 16, [13, 32, 50]),
            _ => (6, 11, 13, [12, 31, 0]),
        };
        let flag = if cell.lacks.is_empty() { 0 } else { flag_size(rect) - pad };
        let symbol = if cell.standing == Standing::Ready { 0 } else { 16 };
        let write = |text: &str, line: usize, font: (i32, FontStyle), taken: i32| {
            let text = fitted(text, rect.width - 2 * pad - taken, font.0);
            self.text(&text, (rect.x + pad, rect.y + lines[line]), font, ink, HPos::Left)
        };
        write(&cell.name, 0, (name_size, FontStyle::Normal), flag)?;
        let Some(figure) = figure else {
            let word = if cell.standing.is_up() { "no data" } else { cell.standing.word() };
            return write(word, 1, (name_size, FontStyle::Bold), if rect.height < 60 { symbol } else { 0 });
        };
        write(&figure, 1, (figure_size, FontStyle::Bold), 0)?;
        let remark = match (&cell.lacks[..], cell.standing) {
            _ if rect.height < 60 => return Ok(()),
            ([only], _) if room_for(only, rect.width - 2 * pad - symbol, name_size - 1) >= only.chars().count() + 6 => {
                format!("lacks {only}")
            }
            (lacks @ [_, ..], _) => format!("lacks {}", words::count(lacks.len(), "job")),
            ([], Standing::Ready) if cell.uncertain => return Ok(()),
            ([], Standing::Ready) => format!("{} {} free", words::number(metric.of(cell).free().max(0)), metric.unit()),
            ([], standing) => standing.word().to_owned(),
        };
        write(&remark, 2, (name_size - 1, FontStyle::Normal), symbol)
    }

    /// A cross for a node that is out of touch, a chevron for a drain, a bar for a closed one.
    fn standing(&self, standing: Standing, within: Rect, ink: RGBColor) -> Drawn<B> {
        let side = within.width.min(within.height);
        let (left, top) = (within.x + (within.width - side) / 2, within.y + (within.height - side) / 2);
        let (right, bottom, centre, middle) = (left + side, top + side, left + side / 2, top + side / 2);
        let stroke = |points: &[(i32, i32)]| {
            self.area.draw(&PathElement::new(points, ink.stroke_width(if side >= 9 { 2 } else { 1 })))
        };
        match standing {
            Standing::Ready => Ok(()),
            Standing::Fenced | Standing::Ineligible => stroke(&[(left, middle), (right, middle)]),
            Standing::Draining => {
                stroke(&[(left, top + side / 4), (centre, bottom - side / 6), (right, top + side / 4)])
            }
            Standing::Initializing | Standing::Disconnected | Standing::Down => {
                stroke(&[(left, top), (right, bottom)])?;
                stroke(&[(left, bottom), (right, top)])
            }
        }
    }

    /// A folded corner marks a node that lacks a system job. Its rim sets it off from any fill.
    fn flag(&self, rect: Rect) -> Drawn<B> {
        let (size, right, top) = (flag_size(rect), rect.right(), rect.y);
        let corner = |size: i32, colour: RGBColor| {
            self.area.draw(&Polygon::new([(right - size, top), (right, top), (right, top + size)], colour.filled()))
        };
        corner((size + 2).min(rect.height), self.palette.surface)?;
        corner(size, self.palette.alarm)?;
        if size < 20 {
            return Ok(());
        }
        self.text("!", (right - size / 4 - 1, top + size / 3 + 1), (13, FontStyle::Bold), WHITE, HPos::Center)
    }

    fn hatch(&self, rect: Rect, ink: RGBColor) -> Drawn<B> {
        (4..rect.width + rect.height).step_by(8).try_for_each(|reach| {
            let from = (rect.x + (reach - rect.height).max(0), rect.y + reach.min(rect.height));
            let to = (rect.x + reach.min(rect.width), rect.y + (reach - rect.width).max(0));
            self.area.draw(&PathElement::new([from, to], ink.mix(0.22)))
        })
    }

    fn fill(&self, rect: Rect, colour: RGBColor) -> Drawn<B> {
        self.area.draw(&Rectangle::new([(rect.x, rect.y), (rect.right(), rect.bottom())], colour.filled()))
    }

    fn outline(&self, rect: Rect, colour: RGBColor, width: u32) -> Drawn<B> {
        self.area.draw(&Rectangle::new([(rect.x, rect.y), (rect.right(), rect.bottom())], colour.stroke_width(width)))
    }

    pub fn text(&self, text: &str, at: (i32, i32), font: (i32, FontStyle), colour: RGBColor, side: HPos) -> Drawn<B> {
        let font = FontDesc::new(FontFamily::Name(FONT), f64::from(font.0), font.1);
        self.area.draw_text(text, &font.color(&colour).pos(Pos::new(side, VPos::Center)), at)
    }
}

fn flag_size(rect: Rect) -> i32 {
    match rect.height {
        60.. => 26,
        30.. => 16,
        height => (height * 2 / 3).max(5),
    }
}

/// About how many letters like those of `text` go into `width` pixels.
fn room_for(text: &str, width: i32, size: i32) -> usize {
    let per_letter = if text.chars().any(|letter| letter > '\u{2e7f}') { 1.0 } else { 0.57 };
    (f64::from(width) / (f64::from(size) * per_letter)).max(2.0) as usize
}

/// Cuts text to `width` pixels, in the middle: names in a fleet differ at their ends.
fn fitted(text: &str, width: i32, size: i32) -> String {
    let (letters, room) = (words::printable(text).chars().collect::<Vec<_>>(), room_for(text, width, size));
    if letters.len() <= room {
        return letters.into_iter().collect();
    }
    let head = (room - 1) / 2;
    letters[..head].iter().chain(&['…']).chain(&letters[letters.len() - (room - 1 - head)..]).collect()
}
