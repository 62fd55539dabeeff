//! The overview's timeline, downsampled to what a chart can show.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_engine::history::timeline::{MAX_AGE, MAX_NAMES_PER_MARK, NodeMark};
use plimsoll_shared::api::{Timeline, TimelineMark};
use plimsoll_shared::domain::{TimelineMarkKind, TimelinePoint, TimelineValues};
use plimsoll_shared::text::{self, number, singular_or_plural};
use plimsoll_shared::time::Timestamp;

use crate::{Presenter, run_summary};

/// The possible widths of a column, in seconds. The narrowest that covers the timeline in [`MAX_COLUMNS`] is used.
const COLUMN_WIDTHS: [i64; 5] = [10, 30, 60, 300, 600];
const MAX_COLUMNS: i64 = 150;

impl Presenter<'_> {
    pub fn timeline(&self) -> Timeline {
        let buffer = &self.state.timeline;
        let now = self.state.now;
        let Some(began) = buffer.started_at else { return Timeline::default() };
        let seconds = now.since(began).min(MAX_AGE).as_secs() as i64;
        let width =
            1_000 * COLUMN_WIDTHS.into_iter().find(|width| width * MAX_COLUMNS >= seconds).unwrap_or(COLUMN_WIDTHS[4]);
        let column = |at: Timestamp| at.0 / width;

        let columns = buffer.points.iter().copied().chunk_by(|point| column(point.at));
        let points = columns.into_iter().flat_map(|(_, points)| significant_points(&points.collect_vec()));
        let node_marks = buffer.marks.iter().into_group_map_by(|mark| (column(mark.at), mark.kind));
        let runs =
            self.state.runs.values().filter(|run| run.started_at >= began && now.since(run.started_at) < MAX_AGE);
        let runs = runs.map(|run| TimelineMark {
            at: run.started_at,
            kind: TimelineMarkKind::Run,
            text: run_summary(&self.audience.filter_run(run)).answer.headline,
            run: Some(run.id.clone()),
        });
        let marks = node_marks.into_values().filter_map(|marks_in_column| merge_marks(&marks_in_column)).chain(runs);
        Timeline {
            began: Some(began),
            points: points.collect(),
            marks: marks.sorted_by_key(|mark| (mark.at, mark.kind)).collect(),
            marked_since: buffer.marks_complete_since.filter(|since| now.since(*since) < MAX_AGE),
        }
    }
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

fn merge_marks(marks_in_column: &[&NodeMark]) -> Option<TimelineMark> {
    let NodeMark { at, kind, .. } = marks_in_column.first()?;
    let count = marks_in_column.iter().map(|mark| mark.count).sum::<usize>();
    let names = marks_in_column.iter().flat_map(|mark| mark.names.iter().cloned()).take(MAX_NAMES_PER_MARK);
    let others = (count > MAX_NAMES_PER_MARK).then(|| format!("{} more", number((count - MAX_NAMES_PER_MARK) as i64)));
    let verb = match kind {
        TimelineMarkKind::Drain => singular_or_plural(count, "was drained", "were drained"),
        TimelineMarkKind::Down => "went down",
        TimelineMarkKind::Join | TimelineMarkKind::Run => "joined",
    };
    let text = format!("{} {verb}", text::list(names.unique().chain(others), usize::MAX));
    Some(TimelineMark { at: *at, kind: *kind, text, run: None })
}
