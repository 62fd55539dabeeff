//! Tests what the pages say of the past.

use plimsoll_shared::chart::{Theme, TimelineChart};
use plotters::prelude::{IntoDrawingArea, SVGBackend};
use serde_json::Value;

use super::events::drain;
use super::*;

/// Has a gap from 02:01:00 to 02:12:02.
async fn after_an_incident() -> (Server, Timestamp) {
    let mut server = Server::start(small_cluster());
    let opened_at = server.open_gap("shop/flash-sale").await;
    server.close_gap("shop/flash-sale").await;
    server.wait(60).await;
    (server, opened_at)
}

fn refusal(server: &Server, url: &str) -> String {
    let Page::Blank(headline) = server.view(url).page else { panic!("{url} is shown") };
    headline.to_string()
}

#[tokio::test(start_paused = true)]
async fn a_gap_tells_when_it_opened_why_what_arrived_and_who_fixed_it() {
    let (server, opened_at) = after_an_incident().await;
    let url = "/history/gaps/default/agent/c";
    let Page::Gap(page) = server.view(url).page else { panic!() };
    let steps = page.steps.iter().map(|step| format!("{} {}", step.at.rfc3339(), step.sentence.text));
    let links = page.links.iter().map(|link| format!("{}: {}", link.label, link.href));
    insta::assert_snapshot!([page.answer.to_string()].into_iter().chain(steps).chain(links).join("\n"));

    // Another replica has seen the gap open at a slightly different time.
    for time in [opened_at - Duration::from_secs(2), opened_at + Duration::from_mins(5)] {
        assert_eq!(server.view(&format!("{url}?opened={}", time.rfc3339())).page, Page::Gap(page.clone()));
    }
    assert!(refusal(&server, &format!("{url}?opened=2026-12-24T00:00:00Z")).contains("no record of this gap"));
    for subject in ["/nodes/c", "/jobs/default/agent", "/coverage/default/agent"] {
        assert_eq!(server.view(subject).history.unwrap().gaps, std::slice::from_ref(&page.span), "{subject}");
    }
    assert_eq!(server.view("/nodes/a").history.unwrap().gaps, []);
}

/// A page without its activity and its usage, which are not recorded, and without remedies, which the past lacks.
fn as_recorded(page: &Page) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, _| !["activity", "used", "notes", "remedy"].contains(&key.as_str()));
                fields.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut json = serde_json::to_value(page).unwrap();
    strip(&mut json);
    json
}

#[tokio::test(start_paused = true)]
async fn a_past_page_is_the_page_of_that_time() {
    let mut server = Server::start(small_cluster());
    let at = server.open_gap("shop/flash-sale").await;
    let viewer = Audience { role: Role::Viewer, ..operator() };
    let urls = ["/placement", "/coverage", "/jobs"];
    let pages = urls.map(|url| as_recorded(&server.view_for(&viewer, url).page));
    server.close_gap("shop/flash-sale").await;
    for (url, page) in urls.into_iter().zip(pages) {
        let past = server.view(&format!("{url}?at={}", at.rfc3339()));
        assert_ne!(as_recorded(&server.view(url).page), page, "{url}");
        assert_eq!((as_recorded(&past.page), past.chrome.sync_status), (page, SyncStatus::Past { at }), "{url}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_is_read_as_people_write_it_and_a_bad_one_names_the_next_step() {
    let (server, at) = after_an_incident().await;
    let spellings = [
        "2026-12-25T02:01:00Z",
        "2026-12-25T02:01Z",
        "2026-12-25t02:01:00.000z",
        "2026-12-25%2002:01:00%20UTC",
        "2026-12-25T03:01:00%2B01:00",
        "2026-12-25T03:01:00+01:00",
        "2026-12-24%2021:01:00%20-0500",
        "%201798164060000%20",
    ];
    for typed in spellings {
        assert_eq!(server.view(&format!("/?at={typed}")).chrome.sync_status, SyncStatus::Past { at }, "{typed}");
    }
    let refused = [
        "/?at=02:55",
        "/?at=2026-12-25T02:01:00",
        "/?at=1798164060",
        "/?at=2026-12-25T01:00:00Z",
        "/?at=2026-12-25T03:00:00Z",
        "/rebalance?at=2026-12-25T02:01:00Z",
        "/history?kind=gaps",
        "/history?from=2026-12-25T02:02:00Z&to=2026-12-25T02:01:00Z",
        "/history?before=x",
    ];
    insta::assert_snapshot!(refused.iter().map(|url| format!("{url}\n  {}", refusal(&server, url))).join("\n"));
}

#[tokio::test(start_paused = true)]
async fn events_are_filtered_and_paged() {
    let (mut server, opened_at) = after_an_incident().await;
    drain(&mut server).await;
    let list = |query: &str| {
        let plimsoll_shared::url::PageRoute::History(query) = PageUrl::parse(&format!("/history?{query}")).route else {
            panic!("{query}")
        };
        server.events_for(&operator(), &query).unwrap()
    };
    let kinds = |query: &str| list(query).events.iter().map(|event| event.kind.into_str()).join(" ");
    assert_eq!(kinds("node=c"), "gap_closed gap_opened");
    assert_eq!(kinds("kind=Node-Drained,gap_closed"), "node_drained gap_closed");
    for query in ["job=flash-sale", "job=shop/flash-sale", "namespace=shop"] {
        assert_eq!(kinds(&format!("{query}&kind=job")), "job_stopped job_deployed", "{query}");
    }
    assert_eq!([kinds("job=default/flash-sale"), kinds("node=%27%20OR%201=1--")], ["", ""]);
    assert_eq!(kinds(&format!("kind=gap,job&from={0}&to={0}", opened_at.0)), "gap_opened job_deployed");

    let pages = std::iter::successors(Some(list("limit=3")), |page| {
        Some(list(&format!("limit=3&before={}", page.before.as_ref()?)))
    });
    assert_eq!(pages.flat_map(|page| page.events).collect_vec(), list("").events);
}

#[tokio::test(start_paused = true)]
async fn a_comparison_says_which_nodes_and_jobs_changed_and_by_how_much() {
    let mut server = Server::start(small_cluster());
    server.open_gap("shop/flash-sale").await;
    drain(&mut server).await;
    let Page::Compare(page) = server.view("/history/compare").page else { panic!() };
    let report = page.report.unwrap();
    assert_eq!(report.answer.headline, "3 nodes and 3 jobs changed in 90 s");
    let nodes = report.nodes.iter().map(|node| {
        (&*node.name, [node.before, node.after].map(|it| it.map(|it| (it.allocated.memory, it.gaps)).unwrap()))
    });
    assert_eq!(
        nodes.collect_vec(),
        [("c", [(1_024, 0), (3_584, 1)]), ("a", [(1_536, 0), (2_048, 0)]), ("b", [(1_536, 0), (1_024, 0)])]
    );
    let jobs = report
        .jobs
        .iter()
        .map(|job| (&*job.key.job, [job.before, job.after].map(|it| it.map(|it| it.allocated.allocations)), job.moved));
    assert_eq!(
        jobs.collect_vec(),
        [("flash-sale", [None, Some(1)], 0), ("agent", [Some(3), Some(2)], 0), ("web", [Some(2), Some(2)], 1)]
    );
}

#[tokio::test(start_paused = true)]
async fn the_timeline_shows_a_change_with_its_event_and_a_break_while_nomad_is_unreachable() {
    let (mut server, opened_at) = after_an_incident().await;
    server.region.set_sync_status(SyncStatus::Unreachable { since: None, cause: "refused".to_owned() });
    server.wait(120).await;
    let timeline = server.view("/").timeline.unwrap();
    let second = |at: Timestamp| at.since(START).as_secs();
    let points = timeline.points.iter().map(|point| (second(point.at), point.level.map(|level| level.covered)));
    assert_eq!(points.collect_vec(), [(0, Some(3)), (60, Some(2)), (660, Some(2)), (722, Some(3)), (782, None)]);
    let marks = timeline.marks.iter().map(|mark| (mark.at, mark.text.as_str())).collect_vec();
    assert_eq!(marks, [(opened_at, "agent went missing from c")]);

    let labels = |width, pointer| {
        let mut svg = String::new();
        let chart = TimelineChart {
            timeline: timeline.clone(),
            now: server.now(),
            selected: None,
            utc_offset: 90 * 60_000,
            width,
        };
        chart.draw(&SVGBackend::with_string(&mut svg, (600, 300)).into_drawing_area(), Theme::Light, pointer).unwrap();
        svg.lines().filter(|line| !line.starts_with('<')).map(str::to_owned).collect_vec()
    };
    let pointed = labels(600, Some(opened_at + Duration::from_mins(4)));
    assert!(
        ["Coverage at 03:35: 2/3", "03:30"].iter().all(|label| pointed.iter().any(|it| it == label)),
        "{pointed:?}"
    );
    assert!(labels(1, None).contains(&"Coverage: unknown".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn the_timeline_has_the_figures_of_the_moment_that_is_shown_even_between_its_samples() {
    let mut server = Server::start(small_cluster());
    let at = server.change(61, |cluster| cluster.edit_alloc(&"agent-0".into(), stop)).await;
    server.change(1, |cluster| cluster.edit_alloc(&"agent-1".into(), stop)).await;
    let points = server.view(&format!("/coverage?at={}", at.0)).timeline.unwrap().points;
    assert_eq!(points.iter().rfind(|point| point.at <= at).and_then(|point| Some(point.level?.covered)), Some(2));
}

#[tokio::test(start_paused = true)]
async fn two_days_of_flapping_make_a_small_timeline_in_which_one_short_gap_still_shows() {
    let mut server = Server::start_with(small_cluster(), |settings, _| settings.location = Location::Memory);
    for step in 0..3_500 {
        let status = if step % 2 == 0 { NodeStatus::Down } else { NodeStatus::Ready };
        server.change(50, |cluster| edit_node(cluster, "b", |node| node.status = status)).await;
        if step == 1_235 {
            server.open_gap("sale").await;
            server.change(10, |cluster| *cluster = small_cluster()).await;
        }
    }
    let timeline = server.view("/?range=all").timeline.unwrap();
    assert!(timeline.points.len() < 600 && timeline.marks.len() < 150);
    assert_eq!(timeline.points.iter().filter_map(|point| Some(point.level?.missing())).max(), Some(1));

    let hour_around_start = server.view(&format!("/?range=1h&at={}", START.0 + 7_200_000)).timeline.unwrap();
    let shown = Period { from: hour_around_start.from.unwrap(), to: hour_around_start.to.unwrap() };
    assert!(shown.contains(START + Duration::from_hours(2)) && shown.length() == Duration::from_hours(1));
}
