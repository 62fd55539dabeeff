//! The line chart of a plan's progress towards each goal, by number of moves.

use itertools::Itertools;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Theme;
use super::painter::DrawResult;
use crate::domain::GoalProgress;
use crate::text;

const MARGIN_LEFT: i32 = 42;
/// Leaves space for a label at the end of each line, so that lines do not differ only in colour.
const MARGIN_RIGHT: i32 = 104;
const MARGIN_TOP: i32 = 12;
const MARGIN_BOTTOM: i32 = 42;
const LINE_HEIGHT: i32 = 15;

#[derive(Clone, PartialEq)]
pub struct GainChart {
    pub curves: Vec<GoalProgress>,
    pub width: i32,
    pub height: i32,
}

impl GainChart {
    pub fn move_count(&self) -> usize {
        self.curves.iter().map(|curve| curve.reached.len()).max().unwrap_or(0).saturating_sub(1)
    }

    /// The number of moves that is nearest to the pixel column `x`.
    pub fn moves_at(&self, x: i32) -> usize {
        let share = f64::from(x - MARGIN_LEFT) / f64::from((self.width - MARGIN_LEFT - MARGIN_RIGHT).max(1));
        ((share * self.move_count() as f64).round().max(1.0) as usize).min(self.move_count())
    }

    /// `hovered` is the number of moves under the pointer. If it is set, the labels show the values at that point.
    pub fn draw<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        theme: Theme,
        pointed: Option<usize>,
    ) -> DrawResult<B> {
        let pen = theme.painter(area);
        let muted = pen.palette.muted;
        let font = (12, FontStyle::Normal);
        let moves = self.move_count();
        area.fill(&pen.palette.surface)?;
        for share in [0.0, 0.5, 1.0] {
            let left = self.position(0, share);
            let right = self.position(moves, share);
            area.draw(&PathElement::new([left, right], muted.mix(if share == 0.0 { 0.6 } else { 0.2 })))?;
            pen.text(&text::percent(share), (left.0 - 7, left.1), font, muted, HPos::Right)?;
        }
        let most_ticks = ((self.width - MARGIN_LEFT - MARGIN_RIGHT) / 36).max(1) as usize;
        let steps = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
        let step = steps.into_iter().find(|step| moves / step <= most_ticks).unwrap_or(1);
        for tick in (0..=moves).step_by(step) {
            let (x, y) = self.position(tick, 0.0);
            pen.text(&text::number(tick as i64), (x, y + 14), font, muted, HPos::Center)?;
        }
        pen.text("moves", ((MARGIN_LEFT + self.width - MARGIN_RIGHT) / 2, self.height - 9), font, muted, HPos::Center)?;
        if let Some(made) = pointed {
            area.draw(&PathElement::new([self.position(made, 0.0), self.position(made, 1.0)], muted))?;
        }

        let end = |curve: &GoalProgress| curve.reached.last().copied().unwrap_or(0.0);
        let mut label_at = i32::MIN / 2;
        for (place, curve) in self.curves.iter().sorted_by(|a, b| end(b).total_cmp(&end(a))).enumerate() {
            let colour = pen.palette.goals[curve.goal as usize];
            let points =
                curve.reached.iter().enumerate().map(|(made, share)| self.position(made, *share)).collect_vec();
            area.draw(&PathElement::new(points.clone(), colour.stroke_width(2)))?;
            for point in points.iter().filter(|_| moves <= 3 * most_ticks) {
                area.draw(&Circle::new(*point, 3, colour.filled()))?;
            }
            let lowest = self.height - MARGIN_BOTTOM - LINE_HEIGHT * (self.curves.len() - 1 - place) as i32;
            label_at = self.position(moves, end(curve)).1.min(lowest).max(label_at + LINE_HEIGHT);
            let share = pointed.and_then(|made| curve.reached.get(made).copied()).unwrap_or(end(curve));
            let label = format!("{} {}", curve.goal, text::percent(share));
            pen.text(&label, (self.width - MARGIN_RIGHT + 9, label_at), font, colour, HPos::Left)?;
        }
        Ok(())
    }

    fn position(&self, made: usize, share: f64) -> (i32, i32) {
        let x = f64::from(self.width - MARGIN_LEFT - MARGIN_RIGHT) * made as f64 / self.move_count().max(1) as f64;
        (
            MARGIN_LEFT + x as i32,
            self.height - MARGIN_BOTTOM - (f64::from(self.height - MARGIN_TOP - MARGIN_BOTTOM) * share) as i32,
        )
    }
}
