//! Tests that the timeline shows changes, shows when data is missing, and stays within its size limits.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fixtures::system;
use plimsoll_cluster::model::NodeEventKind;
use plimsoll_engine::history::timeline::{MAX_MARKS, TimelineBuffer};
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::Timeline;
use plimsoll_shared::chart::{Theme, TimelineChart};
use plimsoll_shared::time::Timestamp;
use plotters::prelude::{IntoDrawingArea, SVGBackend};

use crate::scenario::{START, Scenario, ScenarioSteps};
use crate::with_presenter;

fn presented_timeline(buffer: &TimelineBuffer, now: Timestamp) -> Timeline {
    with_presenter(&RegionState { timeline: buffer.clone(), now, ..Scenario::balanced().state() }, |presenter| {
        presenter.timeline()
    })
}

/// The text labels of the chart, with the mouse pointer at the time `pointer`.
fn chart_text(timeline: Timeline, now: Timestamp, width: i32, pointer: Option<Timestamp>) -> Vec<String> {
    let mut svg = String::new();
    let chart = TimelineChart { timeline, now, utc_offset: 90 * 60_000, width };
    chart.draw(&SVGBackend::with_string(&mut svg, (600, 300)).into_drawing_area(), Theme::Light, pointer).unwrap();
    svg.lines().filter(|line| !line.starts_with('<')).map(str::to_owned).collect()
}

#[test]
fn the_timeline_shows_a_change_with_its_event_and_a_break_while_nomad_is_unreachable() {
    let mut scenario = Scenario::balanced();
    let mut buffer = TimelineBuffer::default();
    scenario.run_job(system("agent", 1), &["a", "b", "c", "d"]);
    buffer.record_point(None, START);
    let steps: [ScenarioSteps; 4] =
        [|s| s, |s| s.drain("d", &["a", "b", "c"]), |s| s.mark_eligible("d"), |s| s.join(&["e", "f", "g", "h", "i"])];
    for step in steps {
        let old = scenario.cluster.clone();
        buffer.record_point(Some(&Analysis::new(step(&mut scenario).cluster.clone())), scenario.now());
        buffer.record_node_events(&old, &scenario.cluster, scenario.now());
    }
    let now = scenario.now() + Duration::from_secs(120);
    buffer.record_point(None, now);

    let timeline = presented_timeline(&buffer, now);
    let minute = |at: Timestamp| at.since(START).as_secs() / 60;
    let points = timeline
        .points
        .iter()
        .map(|point| (minute(point.at), point.level.map(|values| (values.imbalance, values.covered, values.expected))));
    assert_eq!(timeline.began.map(minute), Some(6));
    assert_eq!(
        points.collect_vec(),
        [(6, Some((0, 4, 4))), (9, Some((7, 4, 4))), (10, Some((40, 4, 4))), (11, Some((42, 4, 9))), (13, None)]
    );
    let marks = timeline.marks.iter().map(|mark| (minute(mark.at), mark.text.as_str())).collect_vec();
    assert_eq!(marks, [(7, "d was drained"), (11, "e, f, g and 2 more joined")]);

    let text = chart_text(timeline.clone(), now, 600, Some(START + Duration::from_secs(630)));
    assert!(
        ["Imbalance at 15:40: 40 percentage points", "Coverage at 15:40: 4/4", "15:36"]
            .iter()
            .all(|label| text.iter().any(|line| line == label)),
        "{text:?}"
    );
    assert!(chart_text(timeline, now, 1, None).contains(&"Coverage: unknown".to_owned()));
}

#[test]
fn two_days_of_flapping_stay_bounded_and_one_short_spike_still_shows() {
    let cases: [ScenarioSteps; 3] =
        [|s| s, |s| s.join(&["e"]), |s| s.replace_allocs("d", &["a"], true).replace_allocs("c", &["a"], true)];
    let [even, uneven, spike] = cases.map(|steps| Analysis::new(steps(&mut Scenario::balanced()).cluster.clone()));
    let mut buffer = TimelineBuffer::default();
    let mut scenario = Scenario::balanced();
    let end = 2 * 86_400;
    let at = |second| START + Duration::from_secs(second);
    for second in (0..=end).step_by(5) {
        let analysis = if second / 10 == 12_345 {
            &spike
        } else if second % 20 < 10 {
            &even
        } else {
            &uneven
        };
        buffer.record_point(Some(analysis), at(second));
        if second % 60 == 0 {
            let old = scenario.cluster.clone();
            buffer.record_node_events(
                &old,
                &scenario.add_event("a", NodeEventKind::Other, "Node heartbeat missed").cluster,
                at(second),
            );
        }
    }
    assert_eq!((buffer.points.len(), buffer.marks.len()), (8_641, MAX_MARKS));
    let timeline = presented_timeline(&buffer, at(end));
    assert!(timeline.points.len() < 600 && timeline.marks.len() < 150 && timeline.marked_since.is_some());
    assert_eq!(timeline.points.iter().filter_map(|point| Some(point.level?.imbalance)).max(), Some(80));
}
