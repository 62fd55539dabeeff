//! The timeline chart: one panel for imbalance and one for coverage, with marks for gaps, node events and runs.

use itertools::Itertools;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::painter::{DrawResult, Painter};
use super::{Rect, Theme};
use crate::api::Timeline;
use crate::domain::{TimelineMarkKind, TimelineValues};
use crate::text;
use crate::time::Timestamp;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;
/// The time axis spans at least this long, even if the history has only just started.
const MIN_TIME_RANGE: i64 = 2 * MINUTE;
const TICK_MINUTES: [i64; 12] = [1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720, 1_440];
const MONTHS: [&str; 12] = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

const MARGIN_LEFT: i32 = 38;
const MARGIN_RIGHT: i32 = 14;
/// The vertical centre of the event marks.
const MARKS_Y: i32 = 9;
const TITLE_HEIGHT: i32 = 24;
/// In a narrower chart, as on a phone, a title with "percentage points" would be cut off.
const MIN_WIDTH_FOR_LONG_TITLE: i32 = 380;
/// The top and the height of each panel.
const PANELS: [(i32, i32); 2] = [(48, 72), (154, 44)];
const FONT: (i32, FontStyle) = (12, FontStyle::Normal);

#[derive(Clone, PartialEq)]
pub struct TimelineChart {
    pub timeline: Timeline,
    pub now: Timestamp,
    /// The past moment that the page shows.
    pub selected: Option<Timestamp>,
    /// How far the user's time zone is ahead of UTC, in milliseconds.
    pub utc_offset: i64,
    pub width: i32,
}

/// One of the two step charts.
struct Panel<'a> {
    title: String,
    /// The axis labels at the bottom and at the top.
    labels: [String; 2],
    /// The height of the line for some values, from 0 to 1.
    height: &'a dyn Fn(TimelineValues) -> Option<f64>,
    colour: RGBColor,
}

impl TimelineChart {
    pub const HEIGHT: i32 = 224;

    pub fn time_at(&self, x: i32) -> Timestamp {
        let (start, end) = self.time_range();
        let share = f64::from(x - MARGIN_LEFT) / f64::from((self.width - MARGIN_LEFT - MARGIN_RIGHT).max(1));
        Timestamp(start + (share.clamp(0.0, 1.0) * (end - start) as f64) as i64).min(self.end())
    }

    /// The time that a click at `x` asks for: that of a mark within a few pixels, or else the time under the pointer.
    /// `None` if nothing was recorded then.
    pub fn moment_at(&self, x: i32) -> Option<Timestamp> {
        const SNAP_DISTANCE: i32 = 4;
        let marks = self.timeline.marks.iter().map(|mark| ((self.x(mark.at) - x).abs(), mark.at));
        let nearest = marks.filter(|(distance, _)| *distance <= SNAP_DISTANCE).min();
        Some(nearest.map_or(self.time_at(x), |(_, at)| at)).filter(|at| self.is_recorded(*at))
    }

    /// Whether `x` is at the present, which is the right end of a chart that reaches it.
    pub fn is_present_at(&self, x: i32) -> bool {
        self.timeline.to.is_none_or(|to| self.now.0 - to.0 < MINUTE) && x >= self.x(self.end())
    }

    /// The moments at which something changed, oldest first. The arrow keys step through them.
    pub fn changes(&self) -> Vec<Timestamp> {
        let points = self.timeline.points.iter().map(|point| point.at);
        let marks = self.timeline.marks.iter().map(|mark| mark.at);
        points.merge(marks).dedup().filter(|at| self.is_recorded(*at)).collect()
    }

    fn is_recorded(&self, at: Timestamp) -> bool {
        !self.timeline.unknown.iter().any(|period| period.contains(at))
    }

    fn end(&self) -> Timestamp {
        self.timeline.to.unwrap_or(self.now)
    }

    pub fn values_at(&self, at: Timestamp) -> Option<TimelineValues> {
        self.timeline.points.iter().rfind(|point| point.at <= at).or(self.timeline.points.first())?.level
    }

    /// The panel titles show the values at the `hovered` time, or else at the selected one, or else the latest.
    pub fn draw<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        theme: Theme,
        hovered: Option<Timestamp>,
    ) -> DrawResult<B> {
        let painter = theme.painter(area);
        area.fill(&painter.palette.surface)?;
        self.draw_time_axis(&painter)?;
        self.draw_marks(&painter)?;

        let levels = || self.timeline.points.iter().filter_map(|point| point.level);
        let shown = hovered.or(self.selected);
        let level = self.values_at(shown.unwrap_or(Timestamp(i64::MAX)));
        let when = shown.map(|at| format!(" {}", self.describe_time(at.0))).unwrap_or_default();
        let title =
            |name: &str, value: Option<String>| format!("{name}{when}: {}", value.as_deref().unwrap_or("unknown"));
        let max_imbalance = levels().map(|level| level.imbalance).max().unwrap_or(0).max(20).next_multiple_of(10);
        let coverage_fraction =
            |level: TimelineValues| (level.expected > 0).then(|| level.covered as f64 / level.expected as f64);
        // The coverage axis starts at the multiple of 5% below the lowest value.
        let min_coverage = (levels().filter_map(coverage_fraction).fold(0.99, f64::min) * 20.0).floor() / 20.0;
        let coverage = |level: TimelineValues| match level.expected {
            0 => "no system job".to_owned(),
            expected => format!("{}/{expected}", level.covered),
        };
        let unit = if self.width >= MIN_WIDTH_FOR_LONG_TITLE { "percentage point" } else { "point" };
        let panels = [
            Panel {
                title: title("Imbalance", level.map(|level| text::count(level.imbalance as usize, unit))),
                labels: [0, max_imbalance].map(|points| points.to_string()),
                height: &|level| Some(f64::from(level.imbalance) / f64::from(max_imbalance)),
                colour: painter.palette.accent,
            },
            Panel {
                title: title("Coverage", level.map(coverage)),
                labels: [min_coverage, 1.0].map(|fraction| {
                    if levels().filter_map(coverage_fraction).next().is_some() {
                        text::percent(fraction)
                    } else {
                        String::new()
                    }
                }),
                height: &|level| Some((coverage_fraction(level)? - min_coverage) / (1.0 - min_coverage)),
                colour: painter.palette.text,
            },
        ];
        panels.iter().zip(PANELS).try_for_each(|(panel, bounds)| self.draw_panel(&painter, panel, bounds))?;
        hovered.iter().try_for_each(|at| self.draw_vertical_line(&painter, *at, painter.palette.text.mix(0.7)))?;
        self.selected.iter().try_for_each(|at| self.draw_handle(&painter, *at))
    }

    /// Draws the selected moment as a thick line with a knob, which invites dragging.
    fn draw_handle<B: DrawingBackend>(&self, painter: &Painter<B>, at: Timestamp) -> DrawResult<B> {
        let x = self.x(at);
        let colour = painter.palette.text.filled();
        for (top, height) in PANELS {
            painter.area.draw(&Rectangle::new([(x - 1, top), (x + 1, top + height)], colour))?;
        }
        let [_, (top, height)] = PANELS;
        painter.area.draw(&Circle::new((x, top + height), 6, colour))
    }

    fn draw_panel<B: DrawingBackend>(
        &self,
        painter: &Painter<B>,
        panel: &Panel,
        (top, height): (i32, i32),
    ) -> DrawResult<B> {
        let muted = painter.palette.muted;
        let y = |share: f64| top + height - (share * f64::from(height)).round() as i32;
        painter.text(
            &panel.title,
            (MARGIN_LEFT, top - TITLE_HEIGHT / 2 - 2),
            (13, FontStyle::Bold),
            painter.palette.text,
            HPos::Left,
        )?;
        for (label, share) in panel.labels.iter().zip([0.0, 1.0]) {
            painter.area.draw(&PathElement::new(
                [(MARGIN_LEFT, y(share)), (self.width - MARGIN_RIGHT, y(share))],
                muted.mix(0.25),
            ))?;
            painter.text(label, (MARGIN_LEFT - 6, y(share)), (11, FontStyle::Normal), muted, HPos::Right)?;
        }
        let points = &self.timeline.points;
        let ends = points.iter().skip(1).map(|point| point.at).chain([self.end()]);
        let steps = points.iter().zip(ends).map(|(point, end)| (self.x(point.at), self.x(end), point.level));
        for (is_known, run) in &steps.chunk_by(|(.., level)| level.and_then(panel.height).is_some()) {
            let mut line = Vec::new();
            for (from, to, level) in run {
                match level {
                    Some(level) => {
                        line.extend(
                            (panel.height)(level)
                                .into_iter()
                                .flat_map(|fraction| [(from, y(fraction)), (to, y(fraction))]),
                        );
                    }
                    None => {
                        painter.hatch(Rect { x: from, y: top, width: (to - from).max(2), height }, muted.mix(0.35))?;
                    }
                }
            }
            let end = line.last().copied().filter(|(x, _)| is_known && *x == self.x(self.end()));
            painter.area.draw(&PathElement::new(line, panel.colour.stroke_width(2)))?;
            if let Some(end) = end {
                painter.area.draw(&Circle::new(end, 3, panel.colour.filled()))?;
            }
        }
        Ok(())
    }

    /// Draws the event marks. Each kind has its own shape, which the page's legend also shows.
    fn draw_marks<B: DrawingBackend>(&self, painter: &Painter<B>) -> DrawResult<B> {
        self.timeline.marks.iter().try_for_each(|mark| {
            let x = self.x(mark.at);
            let colour = painter.palette.mark_colour(mark.kind);
            self.draw_vertical_line(painter, mark.at, colour.mix(0.4))?;
            let corners = mark.kind.outline().iter().map(|(right, down)| (x + right, MARKS_Y + down));
            painter.area.draw(&Polygon::new(corners.collect_vec(), colour.filled()))
        })
    }

    /// Draws a vertical line through both panels, but not through their titles.
    fn draw_vertical_line<B: DrawingBackend>(
        &self,
        painter: &Painter<B>,
        at: Timestamp,
        colour: RGBAColor,
    ) -> DrawResult<B> {
        let x = self.x(at);
        PANELS
            .iter()
            .try_for_each(|(top, height)| painter.area.draw(&PathElement::new([(x, *top), (x, top + height)], colour)))
    }

    fn draw_time_axis<B: DrawingBackend>(&self, painter: &Painter<B>) -> DrawResult<B> {
        let (start, end) = self.time_range();
        let max_ticks = i64::from((self.width - MARGIN_LEFT - MARGIN_RIGHT) / 64).max(1);
        let mut steps = TICK_MINUTES.into_iter().map(|minutes| minutes * MINUTE);
        let step =
            steps.find(|step| (end - start) / step <= max_ticks).unwrap_or(((end - start) / DAY / max_ticks + 1) * DAY);
        // Ticks fall on round times in the user's time zone.
        let first = start + (-(start + self.utc_offset)).rem_euclid(step);
        (first..=end).step_by(step as usize).try_for_each(|at| {
            let x = self.x(Timestamp(at)).min(self.width - 18);
            let is_midnight = (at + self.utc_offset).rem_euclid(DAY) == 0;
            let label = if is_midnight { self.format_date(at) } else { self.format_time(at) };
            painter.text(&label, (x, Self::HEIGHT - 10), FONT, painter.palette.muted, HPos::Center)
        })
    }

    /// `at 02:55`, with the date in front if that is not today.
    fn describe_time(&self, at: i64) -> String {
        match self.format_date(at) {
            date if date == self.format_date(self.now.0) => format!("at {}", self.format_time(at)),
            date => format!("on {date}, {}", self.format_time(at)),
        }
    }

    fn format_date(&self, at: i64) -> String {
        let local = Timestamp(at + self.utc_offset).rfc3339();
        let [month, day] = [&local[5..7], &local[8..10]].map(|digits| digits.parse().unwrap_or(1_usize));
        format!("{day} {}", MONTHS[month - 1])
    }

    fn format_time(&self, at: i64) -> String {
        let minutes = (at + self.utc_offset).rem_euclid(DAY) / MINUTE;
        format!("{:02}:{:02}", minutes / 60, minutes % 60)
    }

    fn time_range(&self) -> (i64, i64) {
        let start = self.timeline.from.unwrap_or(self.now).0;
        (start, self.end().0.max(start + MIN_TIME_RANGE))
    }

    fn x(&self, at: Timestamp) -> i32 {
        let (start, end) = self.time_range();
        MARGIN_LEFT
            + (f64::from(self.width - MARGIN_LEFT - MARGIN_RIGHT) * (at.0.clamp(start, end) - start) as f64
                / (end - start) as f64) as i32
    }
}

impl TimelineMarkKind {
    /// The corners of this mark's polygon, as offsets of at most six pixels from its centre.
    pub fn outline(self) -> &'static [(i32, i32)] {
        match self {
            Self::Gap => &[(-2, -6), (2, -6), (2, 6), (-2, 6)],
            Self::Drain => &[(-6, -5), (6, -5), (0, 6)],
            Self::Down => &[(-4, -4), (4, -4), (4, 4), (-4, 4)],
            Self::Join => &[(-6, 5), (6, 5), (0, -6)],
            Self::Run => &[(-6, 0), (0, -6), (6, 0), (0, 6)],
        }
    }
}
