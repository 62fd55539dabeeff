//! The timeline, downsampled to what a chart can show.

use std::cmp::Reverse;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_engine::history::event::{Detail, Event};
use plimsoll_engine::history::reader::EventFilter;
use plimsoll_shared::api::{Timeline, TimelineMark};
use plimsoll_shared::domain::{EventKind, TimelineMarkKind, TimelinePoint, TimelineRange, TimelineValues};
use plimsoll_shared::text;
use plimsoll_shared::time::{Period, Timestamp};

use super::events::{all_events, gap_link};
use crate::past::{HistoryError, history_of, unknown_periods};
use crate::{Presenter, run_summary};

/// The possible widths of a column, in seconds. The narrowest that covers the timeline in [`MAX_COLUMNS`] is used.
const COLUMN_WIDTHS: [u64; 9] = [10, 30, 60, 300, 600, 1_800, 3_600, 6 * 3_600, 24 * 3_600];
const MAX_COLUMNS: u64 = 150;
const MAX_MARKED_EVENTS: usize = 2_000;
const MAX_NAMES_PER_MARK: usize = 3;
const MARKED_KINDS: [EventKind; 5] =
    [EventKind::GapOpened, EventKind::NodeDraining, EventKind::NodeDown, EventKind::NodeJoined, EventKind::RunStarted];

impl Presenter<'_> {
    /// The timeline up to the present, or around `at` if the range would not reach back to that.
    pub fn timeline(&self, range: TimelineRange, at: Option<Timestamp>) -> Result<Timeline, HistoryError> {
        let Ok(history) = history_of(self.state) else { return Ok(Timeline::default()) };
        let periods = history.periods()?;
        let Some(began) = periods.first().map(|first| first.from) else { return Ok(Timeline::default()) };
        let now = self.state.now.max(began);
        let window = window(range, at, Period { from: began, to: now });
        let seconds = window.length().as_secs();
        let width =
            COLUMN_WIDTHS.into_iter().find(|width| width * MAX_COLUMNS >= seconds).unwrap_or(seconds / MAX_COLUMNS);
        let column = |at: Timestamp| at.0 / (1_000 * width as i64);

        let unknown = unknown_periods(&periods, window, self.state);
        let points = with_breaks(history.points(window)?, &unknown, window.from);
        let columns = points.into_iter().chunk_by(|point| column(point.at));
        let points = columns.into_iter().flat_map(|(_, points)| significant_points(&points.collect_vec()));

        let filter =
            EventFilter { period: window, kinds: MARKED_KINDS.into(), limit: MAX_MARKED_EVENTS, ..all_events() };
        let events = self.visible_events(filter)?.into_iter().rev().map(|(_, event)| event).collect_vec();
        let marked_since = events.first().filter(|_| events.len() == MAX_MARKED_EVENTS).map(|oldest| oldest.at);
        // Each run has a mark of its own, which links to it.
        let groups = events.iter().into_group_map_by(|event| match &event.detail {
            Detail::RunStarted { id, .. } => (0, EventKind::RunStarted, Some(id)),
            detail => (column(event.at), detail.kind(), None),
        });
        let marks = groups.into_values().filter_map(|events| self.mark(&events));
        Ok(Timeline {
            began: Some(began),
            from: Some(window.from),
            to: at.map(|_| window.to),
            points: points.collect(),
            unknown,
            marks: marks.sorted_by_key(|mark| (mark.at, mark.kind)).collect(),
            marked_since,
        })
    }

    fn mark(&self, events: &[&Event]) -> Option<TimelineMark> {
        let first = events.first()?;
        let names = events.iter().filter_map(|event| event.node.as_deref()).unique().collect_vec();
        let nodes = text::list(&names, MAX_NAMES_PER_MARK);
        let mark = |kind, text| TimelineMark { at: first.at, kind, text, run: None, gap: gap_link(first) };
        Some(match &first.detail {
            Detail::GapOpened { .. } => {
                let jobs = events.iter().filter_map(|event| event.job.as_ref()).unique();
                let verb = if first.is_exact { "went" } else { "found" };
                mark(
                    TimelineMarkKind::Gap,
                    format!("{} {verb} missing from {nodes}", text::list(jobs, MAX_NAMES_PER_MARK)),
                )
            }
            Detail::NodeDraining { .. } => mark(TimelineMarkKind::Drain, format!("{nodes} started draining")),
            Detail::NodeDown { .. } => mark(TimelineMarkKind::Down, format!("{nodes} went down")),
            Detail::RunStarted { id, by, .. } => {
                let run =
                    self.state.runs.get(id).map(|run| run_summary(&self.audience.filter_run(run)).answer.headline);
                let text = run.unwrap_or_else(|| format!("A run was started by {by}"));
                TimelineMark { run: Some(id.clone()), ..mark(TimelineMarkKind::Run, text) }
            }
            _ => mark(TimelineMarkKind::Join, format!("{nodes} joined")),
        })
    }
}

/// The part of the history that a range shows. It moves in steps, so that it stays put while `at` moves a little.
fn window(range: TimelineRange, at: Option<Timestamp>, history: Period) -> Period {
    let Some(length) = range.length() else { return history };
    let step = (length / 4).as_millis() as i64;
    let around = at.filter(|at| history.to.since(*at) > length).map(|at| Timestamp(at.0 - at.0.rem_euclid(step)));
    let to = around.map_or(history.to, |at| (at + length * 5 / 8).max(history.from + length));
    let to = to.min(history.to);
    Period { from: (to - length).max(history.from), to }
}

/// Adds a point without values where each unknown period starts, and moves the first point up to `from`.
fn with_breaks(points: Vec<TimelinePoint>, unknown: &[Period], from: Timestamp) -> Vec<TimelinePoint> {
    let known = points.into_iter().map(|point| TimelinePoint { at: point.at.max(from), ..point });
    let known = known.filter(|point| !unknown.iter().any(|period| period.contains(point.at)));
    let breaks = unknown.iter().map(|period| TimelinePoint { at: period.from, level: None });
    known.merge_by(breaks, |one, other| one.at <= other.at).collect()
}

/// How long a timeline may be reused after the history has changed. A column of a long one takes long to fill.
pub(crate) fn max_age(timeline: &Timeline, now: Timestamp) -> Duration {
    (now.since(timeline.from.unwrap_or(now)) / 8_640).min(Duration::from_secs(60))
}

/// The points to keep from one column: the first, the last, the worst of each line, and one that has no data.
fn significant_points(points: &[TimelinePoint]) -> Vec<TimelinePoint> {
    let worst = |badness: fn(Option<TimelineValues>) -> Option<usize>| {
        points.iter().position_min_by_key(|point| Reverse(badness(point.level)))
    };
    let kept = [
        Some(0),
        worst(|level| Some(level?.imbalance as usize)),
        worst(|level| Some(level?.missing())),
        points.iter().position(|point| point.level.is_none()),
        points.len().checked_sub(1),
    ];
    kept.into_iter().flatten().sorted().dedup().filter_map(|index| points.get(index).copied()).collect()
}
