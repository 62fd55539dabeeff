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
        let fraction = f64::from(x - MARGIN_LEFT) / f64::from((self.width - MARGIN_LEFT - MARGIN_RIGHT).max(1));
        ((fraction * self.move_count() as f64).round().max(1.0) as usize).min(self.move_count())
    }

    /// `hovered` is the number of moves under the pointer. If it is set, the labels show the values at that point.
    pub fn draw<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        theme: Theme,
        hovered: Option<usize>,
    ) -> DrawResult<B> {
        let painter = theme.painter(area);
        let muted = painter.palette.muted;
        let font = (12, FontStyle::Normal);
        let moves = self.move_count();
        area.fill(&painter.palette.surface)?;
        for fraction in [0.0, 0.5, 1.0] {
            let left = self.position(0, fraction);
            let right = self.position(moves, fraction);
            area.draw(&PathElement::new([left, right], muted.mix(if fraction == 0.0 { 0.6 } else { 0.2 })))?;
            painter.text(&text::percent(fraction), (left.0 - 7, left.1), font, muted, HPos::Right)?;
        }
        let max_ticks = ((self.width - MARGIN_LEFT - MARGIN_RIGHT) / 36).max(1) as usize;
        let steps = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10usize.pow(power)));
        let step = steps.into_iter().find(|step| moves / step <= max_ticks).unwrap_or(1);
        for tick in (0..=moves).step_by(step) {
            let (x, y) = self.position(tick, 0.0);
            painter.text(&text::number(tick as i64), (x, y + 14), font, muted, HPos::Center)?;
        }
        painter.text(
            "moves",
            ((MARGIN_LEFT + self.width - MARGIN_RIGHT) / 2, self.height - 9),
            font,
            muted,
            HPos::Center,
        )?;
        if let Some(move_count) = hovered {
            area.draw(&PathElement::new([self.position(move_count, 0.0), self.position(move_count, 1.0)], muted))?;
        }

        let final_value = |curve: &GoalProgress| curve.reached.last().copied().unwrap_or(0.0);
        let mut label_y = i32::MIN / 2;
        for (index, curve) in self.curves.iter().sorted_by(|a, b| final_value(b).total_cmp(&final_value(a))).enumerate()
        {
            let colour = painter.palette.goals[curve.goal as usize];
            let points = curve
                .reached
                .iter()
                .enumerate()
                .map(|(move_count, fraction)| self.position(move_count, *fraction))
                .collect_vec();
            area.draw(&PathElement::new(points.clone(), colour.stroke_width(2)))?;
            for point in points.iter().filter(|_| moves <= 3 * max_ticks) {
                area.draw(&Circle::new(*point, 3, colour.filled()))?;
            }
            let max_y = self.height - MARGIN_BOTTOM - LINE_HEIGHT * (self.curves.len() - 1 - index) as i32;
            label_y = self.position(moves, final_value(curve)).1.min(max_y).max(label_y + LINE_HEIGHT);
            let fraction =
                hovered.and_then(|move_count| curve.reached.get(move_count).copied()).unwrap_or(final_value(curve));
            let label = format!("{} {}", curve.goal, text::percent(fraction));
            painter.text(&label, (self.width - MARGIN_RIGHT + 9, label_y), font, colour, HPos::Left)?;
        }
        Ok(())
    }

    fn position(&self, move_count: usize, fraction: f64) -> (i32, i32) {
        let x =
            f64::from(self.width - MARGIN_LEFT - MARGIN_RIGHT) * move_count as f64 / self.move_count().max(1) as f64;
        (
            MARGIN_LEFT + x as i32,
            self.height - MARGIN_BOTTOM - (f64::from(self.height - MARGIN_TOP - MARGIN_BOTTOM) * fraction) as i32,
        )
    }
}
