//! The line chart of a plan's progress towards each goal, by number of moves.

use itertools::Itertools;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Theme;
use super::pen::Drawn;
use crate::domain::Curve;
use crate::text;

const LEFT: i32 = 42;
/// Leaves space for a label at the end of each line, so that lines do not differ only in colour.
const RIGHT: i32 = 104;
const TOP: i32 = 12;
const BOTTOM: i32 = 42;
const LINE_HEIGHT: i32 = 15;

#[derive(Clone, PartialEq)]
pub struct GainChart {
    pub curves: Vec<Curve>,
    pub width: i32,
    pub height: i32,
}

impl GainChart {
    pub fn moves(&self) -> usize {
        self.curves.iter().map(|curve| curve.reached.len()).max().unwrap_or(0).saturating_sub(1)
    }

    /// The number of moves that is nearest to the pixel column `x`.
    pub fn moves_at(&self, x: i32) -> usize {
        let share = f64::from(x - LEFT) / f64::from((self.width - LEFT - RIGHT).max(1));
        ((share * self.moves() as f64).round().max(1.0) as usize).min(self.moves())
    }

    /// `hovered` is the number of moves under the pointer. If it is set, the labels show the values at that point.
    pub fn draw<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        theme: Theme,
        pointed: Option<usize>,
    ) -> Drawn<B> {
        let pen = theme.pen(area);
        let (muted, font, moves) = (pen.palette.muted, (12, FontStyle::Normal), self.moves());
        area.fill(&pen.palette.surface)?;
        for share in [0.0, 0.5, 1.0] {
            let (left, right) = (self.point(0, share), self.point(moves, share));
            area.draw(&PathElement::new([left, right], muted.mix(if share == 0.0 { 0.6 } else { 0.2 })))?;
            pen.text(&text::percent(share), (left.0 - 7, left.1), font, muted, HPos::Right)?;
        }
        let most_ticks = ((self.width - LEFT - RIGHT) / 36).max(1) as usize;
        let steps = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
        let step = steps.into_iter().find(|step| moves / step <= most_ticks).unwrap_or(1);
        for tick in (0..=moves).step_by(step) {
            let (x, y) = self.point(tick, 0.0);
            pen.text(&text::number(tick as i64), (x, y + 14), font, muted, HPos::Center)?;
        }
        pen.text("moves", ((LEFT + self.width - RIGHT) / 2, self.height - 9), font, muted, HPos::Center)?;
        if let Some(made) = pointed {
            area.draw(&PathElement::new([self.point(made, 0.0), self.point(made, 1.0)], muted))?;
        }

        let end = |curve: &Curve| curve.reached.last().copied().unwrap_or(0.0);
        let mut label_at = i32::MIN / 2;
        for (place, curve) in self.curves.iter().sorted_by(|a, b| end(b).total_cmp(&end(a))).enumerate() {
            let colour = pen.palette.goals[curve.goal as usize];
            let points = curve.reached.iter().enumerate().map(|(made, share)| self.point(made, *share)).collect_vec();
            area.draw(&PathElement::new(points.clone(), colour.stroke_width(2)))?;
            for point in points.iter().filter(|_| moves <= 3 * most_ticks) {
                area.draw(&Circle::new(*point, 3, colour.filled()))?;
            }
            let lowest = self.height - BOTTOM - LINE_HEIGHT * (self.curves.len() - 1 - place) as i32;
            label_at = self.point(moves, end(curve)).1.min(lowest).max(label_at + LINE_HEIGHT);
            let share = pointed.and_then(|made| curve.reached.get(made).copied()).unwrap_or(end(curve));
            let label = format!("{} {}", curve.goal, text::percent(share));
            pen.text(&label, (self.width - RIGHT + 9, label_at), font, colour, HPos::Left)?;
        }
        Ok(())
    }

    fn point(&self, made: usize, share: f64) -> (i32, i32) {
        let x = f64::from(self.width - LEFT - RIGHT) * made as f64 / self.moves().max(1) as f64;
        (LEFT + x as i32, self.height - BOTTOM - (f64::from(self.height - TOP - BOTTOM) * share) as i32)
    }
}
