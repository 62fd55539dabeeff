//! Tests that a token sees no more of the past than of the present.

use plimsoll_shared::api::ReadPermissions;

use super::events::run_and_maintain;
use super::*;

/// The hidden namespace and its job have this word in their names, so that a text search finds a leak.
const HIDDEN: &str = "hush";

fn reader_of_default() -> Audience {
    Audience { namespaces: Some(["default".to_owned()].into()), ..operator() }
}

fn json(server: &Server, audience: &Audience, url: &str) -> String {
    serde_json::to_string(&server.view_for(audience, url)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn no_page_names_a_hidden_job_even_once_its_namespace_is_no_longer_in_use() {
    let job = format!("{HIDDEN}/{HIDDEN}-sale");
    let mut server = Server::start(small_cluster());
    let opened = server.open_gap(&job).await.0;
    server.close_gap(&job).await;
    let present = ["/history", "/history?kind=gap", "/history/gaps/default/agent/c", "/nodes/c", "/jobs/default/agent"];
    let past = ["/", "/placement?view=inside", "/coverage/default/agent", "/nodes/c", "/jobs", "/history"];
    let past = past.map(|url| format!("{url}{}at={opened}", if url.contains('?') { '&' } else { '?' }));
    let compare = format!("/history/compare?from={}&to={opened}", START.0);
    let urls = present.map(String::from).into_iter().chain(past).chain([compare]).collect_vec();

    for is_in_use in [true, false] {
        for url in &urls {
            assert!(json(&server, &operator(), url).contains(HIDDEN), "{url} has nothing to hide");
            assert!(!json(&server, &reader_of_default(), url).contains(HIDDEN), "{url}, in use: {is_in_use}");
        }
        server = server.restart(10, |cluster, _| *cluster = small_cluster()).await;
    }

    let url = format!("/jobs/{HIDDEN}/NAME?at={opened}");
    let shown = |name: &str| json(&server, &reader_of_default(), &url.replace("NAME", name)).replace(name, "NAME");
    assert_eq!(shown(&format!("{HIDDEN}-sale")), shown("ghost"));
}

#[tokio::test(start_paused = true)]
async fn an_event_needs_the_permission_that_its_subject_needs() {
    let mut server = Server::start(small_cluster());
    server.open_gap("sale").await;
    server.close_gap("sale").await;
    run_and_maintain(&mut server).await;
    let spread =
        |it: &mut Cluster| Arc::make_mut(&mut it.region_info).scheduler.as_mut().unwrap().algorithm = Algorithm::Spread;
    server.change(10, spread).await;

    let seen_with = |reads| {
        let events = server.events_for(&Audience { reads, ..operator() }, &EventsQuery::default()).unwrap().events;
        let has_topic = |topic| events.iter().any(|event| event.kind.topic() == topic);
        let names_who_fixed = events.iter().any(|event| event.message.contains("Ada"));
        (["gap", "run", "scheduler"].map(has_topic), names_who_fixed)
    };
    let all = ReadPermissions::ALL;
    assert_eq!(seen_with(all), ([true, true, true], true));
    assert_eq!(seen_with(ReadPermissions { runs: false, ..all }), ([true, false, true], false));
    assert_eq!(seen_with(ReadPermissions { scheduler: false, ..all }), ([true, true, false], true));
    assert_eq!(seen_with(ReadPermissions { nodes: false, ..all }), ([false; 3], false));
}
