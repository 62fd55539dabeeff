//! The overview's timeline, downsampled to what a chart can show.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_engine::history::timeline::{NAMES_KEPT, NodeMark, SPAN};
use plimsoll_shared::api::{TimeMark, Timeline};
use plimsoll_shared::domain::{Level, MarkKind, Point};
use plimsoll_shared::text::{self, agree, number};
use plimsoll_shared::time::Timestamp;

use crate::{Presenter, run_summary};

/// The possible widths of a column, in seconds. The narrowest that covers the timeline in [`MAX_COLUMNS`] is used.
const WIDTHS: [i64; 5] = [10, 30, 60, 300, 600];
const COLUMNS: i64 = 150;

impl Presenter<'_> {
    pub fn timeline(&self) -> Timeline {
        let (record, now) = (&self.situation.timeline, self.situation.now);
        let Some(began) = record.began else { return Timeline::default() };
        let seconds = now.since(began).min(SPAN).as_secs() as i64;
        let width = 1_000 * WIDTHS.into_iter().find(|width| width * COLUMNS >= seconds).unwrap_or(WIDTHS[4]);
        let column = |at: Timestamp| at.0 / width;

        let columns = record.points.iter().copied().chunk_by(|point| column(point.at));
        let points = columns.into_iter().flat_map(|(_, points)| telling(&points.collect_vec()));
        let of_nodes = record.marks.iter().into_group_map_by(|mark| (column(mark.at), mark.kind));
        let runs =
            self.situation.runs.values().filter(|run| run.started_at >= began && now.since(run.started_at) < SPAN);
        let runs = runs.map(|run| TimeMark {
            at: run.started_at,
            kind: MarkKind::Run,
            text: run_summary(&self.audience.run(run)).answer.headline,
            run: Some(run.id.clone()),
        });
        let marks = of_nodes.into_values().filter_map(|alike| merged(&alike)).chain(runs);
        Timeline {
            began: Some(began),
            points: points.collect(),
            marks: marks.sorted_by_key(|mark| (mark.at, mark.kind)).collect(),
            marked_since: record.marked_since.filter(|since| now.since(*since) < SPAN),
        }
    }
}

/// The points to keep from one column: the first, the last, the worst of each line, and one that has no data.
fn telling(points: &[Point]) -> Vec<Point> {
    let worst = |badness: fn(Option<Level>) -> Option<usize>| {
        points.iter().position_min_by_key(|point| Reverse(badness(point.level)))
    };
    let kept = [
        Some(0),
        worst(|level| Some(level?.imbalance as usize)),
        worst(|level| Some(level?.missing())),
        points.iter().position(|point| point.level.is_none()),
        points.len().checked_sub(1),
    ];
    kept.into_iter().flatten().sorted().dedup().filter_map(|place| points.get(place).copied()).collect()
}

fn merged(alike: &[&NodeMark]) -> Option<TimeMark> {
    let (NodeMark { at, kind, .. }, count) = (alike.first()?, alike.iter().map(|mark| mark.count).sum::<usize>());
    let names = alike.iter().flat_map(|mark| mark.names.iter().cloned()).take(NAMES_KEPT);
    let others = (count > NAMES_KEPT).then(|| format!("{} more", number((count - NAMES_KEPT) as i64)));
    let verb = match kind {
        MarkKind::Drain => agree(count, "was drained", "were drained"),
        MarkKind::Down => "went down",
        MarkKind::Join | MarkKind::Run => "joined",
    };
    let text = format!("{} {verb}", text::list(names.unique().chain(others), usize::MAX));
    Some(TimeMark { at: *at, kind: *kind, text, run: None })
}
