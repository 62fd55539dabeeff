//! The legend of a heatmap. A page renders it as HTML with small canvases; an SVG export draws it below the map.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::layout::MARGIN;
use super::pen::{Drawn, Pen, fitted, width_of};
use super::{Mode, Picture, Rect, Scale, Scene, Theme};
use crate::api::Cell;
use crate::domain::Standing;

const SWATCH: i32 = 14;
const RAMP: i32 = 120;
const LINE: i32 = 22;
const BETWEEN_KEYS: i32 = 20;
/// The plotters SVG back end divides every font size by this factor.
const SVG_FONTS: f64 = 1.24;

/// The sample of a colour or a symbol in a legend entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    /// The colour gradient. Like the cells, it is faded while a job is highlighted.
    Scale {
        faded: bool,
    },
    Lacks,
    Standing(Standing),
    NoData,
    Floor,
    Unsettled,
    Lit,
    Ring,
    Copies(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Legend {
    /// For each entry: the text before the swatch, the swatch, and the text after it.
    pub keys: Vec<(String, Key, String)>,
}

impl Legend {
    /// Lists only the symbols that appear on the map. `ring` is the label for cells with a ring.
    pub fn new(scene: &Scene, ring: Option<&str>) -> Self {
        let (scale, shown) = (scene.scale(), scene.shown());
        let mode = scene.lens.mode_for(shown.len());
        let any = |test: &dyn Fn(&Cell) -> bool| shown.iter().any(|cell| test(cell));
        let standing = |standing: Standing, meaning: &str, test: fn(Standing) -> bool| {
            any(&|cell| test(cell.standing)).then(|| (Key::Standing(standing), meaning.to_owned()))
        };
        let when = |applies: bool, key: Key, meaning: &str| applies.then(|| (key, meaning.to_owned()));
        let without = shown.iter().find(|cell| cell.standing.is_up() && scale.value(cell).is_none());
        let is_unsettled = |cell: &Cell| cell.blocks.iter().flatten().any(|block| !block.settled);
        let marks = [
            when(mode == Mode::Jobs, Key::Copies(1), "one allocation"),
            when(mode == Mode::Jobs, Key::Copies(2), "stacked allocations"),
            scene.picked.as_ref().map(|job| (Key::Lit, job.to_string())),
            when(any(&|cell| !cell.lacks.is_empty()), Key::Lacks, "missing a system job"),
            ring.map(|meaning| (Key::Ring, meaning.to_owned())),
            standing(Standing::Ineligible, "ineligible", |it| matches!(it, Standing::Ineligible | Standing::Fenced)),
            standing(Standing::Draining, "draining", |it| it == Standing::Draining),
            standing(Standing::Down, "down or disconnected", |it| !it.is_up()),
            without.map(|cell| (Key::NoData, scale.metric.absence(cell).replace("suspect", "no data"))),
            when(any(&|cell| cell.uncertain), Key::Floor, "may be fuller"),
            when(mode == Mode::Inside && any(&is_unsettled), Key::Unsettled, "starting or stopping"),
        ];
        let [low, high] = scale.ends();
        let ramp = (
            format!("{}: {low}", scale.metric.meaning()),
            Key::Scale { faded: scene.picked.is_some() && mode != Mode::Jobs },
            high,
        );
        let marks = marks.into_iter().flatten().map(|(key, meaning)| (String::new(), key, meaning));
        Self { keys: std::iter::once(ramp).chain(marks).collect() }
    }

    /// The position of each entry when the entries wrap in lines of `width` pixels.
    fn flow(&self, width: i32) -> impl Iterator<Item = (i32, i32)> {
        self.keys.iter().scan((MARGIN, LINE / 2), move |(x, y), (before, key, after)| {
            let needs = width_of(before, 12) + key.size().0 + width_of(after, 12) + 12;
            if *x > MARGIN && *x + needs > width {
                (*x, *y) = (MARGIN, *y + LINE);
            }
            Some((std::mem::replace(x, *x + needs + BETWEEN_KEYS), *y))
        })
    }
}

impl Key {
    pub fn size(self) -> (i32, i32) {
        (if matches!(self, Self::Scale { .. }) { RAMP } else { SWATCH }, SWATCH)
    }

    pub fn draw<B: DrawingBackend>(self, area: &DrawingArea<B, Shift>, scale: &Scale, theme: Theme) -> Drawn<B> {
        self.draw_at(&theme.pen(area), (0, 0), scale)
    }

    fn draw_at<B: DrawingBackend>(self, pen: &Pen<B>, (x, y): (i32, i32), scale: &Scale) -> Drawn<B> {
        let (rect, palette) = (Rect { x, y, width: SWATCH, height: SWATCH }, &pen.palette);
        let plain = || pen.fill(rect, palette.line);
        match self {
            Self::Scale { faded } => (0..RAMP).step_by(4).try_for_each(|along| {
                let colour = palette.on(scale, f64::from(along) / f64::from(RAMP - 4));
                let colour = if faded { palette.faded(colour) } else { colour };
                pen.fill(Rect { x: x + along, y: y + 2, width: 4, height: SWATCH - 4 }, colour)
            }),
            Self::Lacks => plain().and_then(|()| pen.flag(rect)),
            Self::Standing(standing) => {
                if standing.is_up() { plain() } else { pen.outline(rect.grown(-1), palette.muted, 1) }?;
                pen.standing(standing, rect.grown(-3), palette.text)
            }
            Self::NoData => pen.void(rect, true),
            Self::Floor | Self::Unsettled => plain().and_then(|()| pen.hatch(rect, palette.text.mix(0.6))),
            Self::Lit => pen.fill(rect, palette.accent),
            Self::Ring => pen.outline(rect.grown(-1), palette.accent, 2),
            Self::Copies(copies) => pen.copies(copies, rect, None),
        }
    }
}

/// Draws a standalone image: the map, its legend and a caption.
impl Picture<'_> {
    pub fn height_with_legend(&self, caption: &[String]) -> i32 {
        let last = Legend::new(self.scene, None).flow(self.layout.width).last();
        self.layout.height + last.map_or(0, |(_, y)| y) + LINE * (1 + caption.len() as i32)
    }

    /// Font sizes assume the SVG back end. The lines of `caption` go below the legend.
    pub fn draw_with_legend<B: DrawingBackend>(&self, area: &DrawingArea<B, Shift>, caption: &[String]) -> Drawn<B> {
        let (pen, legend) = (Pen { magnify: SVG_FONTS, ..self.theme.pen(area) }, Legend::new(self.scene, None));
        let write = |text: &str, at, side| pen.text(text, at, (12, FontStyle::Normal), pen.palette.muted, side);
        let (scale, width) = (self.scene.scale(), self.layout.width);
        self.draw_with(&pen)?;
        for ((before, key, after), (x, y)) in legend.keys.iter().zip(legend.flow(width)) {
            let y = self.layout.height + 8 + y;
            let before = fitted(before, width - x - key.size().0 - width_of(after, 12) - 12, 12);
            let swatch = if before.is_empty() { x } else { x + width_of(&before, 12) + 6 };
            write(&before, (swatch - 6, y), HPos::Right)?;
            key.draw_at(&pen, (swatch, y - SWATCH / 2), &scale)?;
            write(&fitted(after, width - swatch - key.size().0, 12), (swatch + key.size().0 + 6, y), HPos::Left)?;
        }
        (0..).zip(caption.iter().rev()).try_for_each(|(line, text)| {
            let y = self.height_with_legend(caption) - LINE / 2 - line * LINE;
            write(&fitted(text, width - 2 * MARGIN, 12), (MARGIN, y), HPos::Left)
        })
    }
}
