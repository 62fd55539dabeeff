//! Tests that the timeline shows changes, shows when data is missing, and stays within its size limits.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::system;
use plimsoll_cluster::model::NodeEventKind;
use plimsoll_engine::history::timeline::{MARKS_KEPT, Record};
use plimsoll_engine::state::Situation;
use plimsoll_shared::api::Timeline;
use plimsoll_shared::chart::{Theme, TimelineChart};
use plimsoll_shared::time::Timestamp;
use plotters::prelude::{IntoDrawingArea, SVGBackend};

use crate::present;
use crate::story::{Plot, START, Story};

fn shown(record: &Record, now: Timestamp) -> Timeline {
    present(&Situation { timeline: record.clone(), now, ..Story::even().situation() }, |it| it.timeline())
}

/// The text labels of the chart, with the pointer at `pointed`.
fn drawn(timeline: Timeline, now: Timestamp, width: i32, pointed: Option<Timestamp>) -> Vec<String> {
    let (mut svg, chart) = (String::new(), TimelineChart { timeline, now, zone: 90 * 60_000, width });
    chart.draw(&SVGBackend::with_string(&mut svg, (600, 300)).into_drawing_area(), Theme::Light, pointed).unwrap();
    svg.lines().filter(|line| !line.starts_with('<')).map(str::to_owned).collect()
}

#[test]
fn it_shows_the_step_with_its_mark_and_a_gap_while_nomad_is_away() {
    let (mut story, mut record) = (Story::even(), Record::default());
    story.run(system("agent", 1), &["a", "b", "c", "d"]);
    record.plot(None, START);
    let steps: [Plot; 4] =
        [|s| s, |s| s.drain("d", &["a", "b", "c"]), |s| s.open("d"), |s| s.join(&["e", "f", "g", "h", "i"])];
    for step in steps {
        let old = story.cluster.clone();
        record.plot(Some(&Analysis::new(step(&mut story).cluster.clone())), story.now());
        record.mark(&old, &story.cluster, story.now());
    }
    let now = story.now() + Duration::from_secs(120);
    record.plot(None, now);

    let (timeline, minute) = (shown(&record, now), |at: Timestamp| at.since(START).as_secs() / 60);
    let points =
        timeline.points.iter().map(|it| (minute(it.at), it.level.map(|it| (it.imbalance, it.covered, it.expected))));
    assert_eq!(timeline.began.map(minute), Some(6));
    assert_eq!(
        points.collect_vec(),
        [(6, Some((0, 4, 4))), (9, Some((7, 4, 4))), (10, Some((40, 4, 4))), (11, Some((42, 4, 9))), (13, None)]
    );
    let marks = timeline.marks.iter().map(|mark| (minute(mark.at), mark.text.as_str())).collect_vec();
    assert_eq!(marks, [(7, "d was drained"), (11, "e, f, g and 2 more joined")]);

    let text = drawn(timeline.clone(), now, 600, Some(START + Duration::from_secs(630)));
    assert!(
        ["Imbalance at 15:40: 40 points", "Coverage at 15:40: 4/4", "15:36"]
            .iter()
            .all(|it| text.iter().any(|line| line == it)),
        "{text:?}"
    );
    assert!(drawn(timeline, now, 1, None).contains(&"Coverage: not known".to_owned()));
}

#[test]
fn two_days_of_flapping_stay_bounded_and_one_short_spike_still_shows() {
    let plots: [Plot; 3] = [|s| s, |s| s.join(&["e"]), |s| s.replace("d", &["a"], true).replace("c", &["a"], true)];
    let [calm, uneven, spike] = plots.map(|plot| Analysis::new(plot(&mut Story::even()).cluster.clone()));
    let (mut record, mut story, end) = (Record::default(), Story::even(), 2 * 86_400);
    let at = |second| START + Duration::from_secs(second);
    for second in (0..=end).step_by(5) {
        let analysis = if second / 10 == 12_345 {
            &spike
        } else if second % 20 < 10 {
            &calm
        } else {
            &uneven
        };
        record.plot(Some(analysis), at(second));
        if second % 60 == 0 {
            let old = story.cluster.clone();
            record.mark(&old, &story.event("a", NodeEventKind::Other, "Node heartbeat missed").cluster, at(second));
        }
    }
    assert_eq!((record.points.len(), record.marks.len()), (8_641, MARKS_KEPT));
    let timeline = shown(&record, at(end));
    assert!(timeline.points.len() < 600 && timeline.marks.len() < 150 && timeline.marked_since.is_some());
    assert_eq!(timeline.points.iter().filter_map(|point| Some(point.level?.imbalance)).max(), Some(80));
}
