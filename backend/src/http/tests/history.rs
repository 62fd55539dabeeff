//! Tests of `at` on every route, of the history's own routes, and of the demo's day of history.

use super::*;
use crate::files;

const MINUTE: &str = "1970-01-01T00:01:00Z";

/// The test cluster, whose gap was closed by a run that started after two minutes.
async fn after_a_run() -> Arc<App> {
    let app = app(Role::Guest);
    tokio::time::sleep(Duration::from_mins(2)).await;
    let plan = get(&app, "/api/v1/plan").await.into_body();
    assert_eq!(send(&app, "POST /api/v1/runs", &[], &plan).await.status(), 201);
    tokio::time::sleep(Duration::from_mins(3)).await;
    app
}

#[tokio::test(start_paused = true)]
async fn each_route_answers_for_the_past_or_refuses_the_parameter() {
    let app = after_a_run().await;
    let mut lines = Vec::new();
    for route in routes::all() {
        let request =
            async |at| send(&app, &format!("{}?at={at}", example_request(&route)), &[BEARER], &Value::Null).await;
        let [past, mistyped] = [request(MINUTE).await.status().as_u16(), request("02:55").await.status().as_u16()];
        assert!(route.method == Method::GET || past == 400, "{} ignores the time", route.path);
        lines.extend((route.method == Method::GET).then(|| format!("{past} {mistyped} {}", route.path)));
    }
    insta::assert_snapshot!(lines.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn the_exports_show_the_gap_at_its_time_and_not_after() {
    let app = after_a_run().await;
    let signs_of_the_gap = [
        ("/api/v1/coverage?", r#""covered":11"#),
        ("/heatmap.csv?", "autoscaler"),
        ("/badge/default/autoscaler.svg?", "11/12"),
        ("/api/v1/snapshot?", r#""taken_at":60000,"#),
    ];
    for (path, sign) in signs_of_the_gap {
        let has_sign = async |query: &str| get(&app, &format!("{path}{query}")).await.body().to_string().contains(sign);
        assert_eq!([has_sign(&format!("at={MINUTE}")).await, has_sign("").await], [true, false], "{path}");
    }
    let svg = get(&app, &format!("/heatmap.svg?at={MINUTE}")).await.into_body();
    assert!(svg.to_string().contains("00:01:00") && svg != get(&app, "/heatmap.svg").await.into_body());
}

#[tokio::test(start_paused = true)]
async fn the_json_of_events_changes_and_their_errors() {
    let app = after_a_run().await;
    let mut bodies = Vec::new();
    let changes = format!("changes?from={MINUTE}");
    let paths = [
        "events?kind=gap,run",
        &changes,
        "events?limit=0",
        "timeline?range=2h",
        "changes?from=1969-12-31T00:00:00Z",
        "coverage?at=1970-01-02T00:00:00Z",
    ];
    for path in paths {
        let response = get(&app, &format!("/api/v1/{path}")).await;
        bodies.push(json!([path, response.status().as_u16(), response.body()]));
    }
    let run = get(&app, "/api/v1/runs").await.body()["runs"][0]["id"].as_str().unwrap().to_owned();
    insta::assert_snapshot!(serde_json::to_string_pretty(&bodies).unwrap().replace(&run, "RUN"));
}

#[tokio::test(start_paused = true)]
async fn without_a_history_the_present_is_served_and_the_past_says_why_not() {
    let app = app_with(Role::Viewer, keys(), server_config(), |settings| {
        demo(&RegionSettings { history: None, ..settings.clone() })
    });
    assert_eq!(get(&app, "/api/v1/timeline").await.body()["began"], Value::Null);
    for path in ["events", "changes", "coverage?at=1970-01-01T00:00:00Z"] {
        let response = get(&app, &format!("/api/v1/{path}")).await;
        assert!(response.status() == 404 && response.body().to_string().contains("--retention 0"), "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_demo_has_a_day_with_a_rolling_drain_and_an_incident() {
    let app = app_with(Role::Guest, keys(), server_config(), |settings| {
        let recorded: Snapshot = files::parse(include_bytes!("../../../demo/cluster.json.gz")).unwrap();
        // The day of history starts at the epoch.
        let clock = Clock::Since(tokio::time::Instant::now().checked_sub(Duration::from_hours(24)).unwrap());
        Regions::from_demo(&recorded.into_cluster(), &RegionSettings { clock, ..settings.clone() })
    });
    let events = get(&app, "/api/v1/events?kind=gap,history").await.into_body();
    let events = events["events"].as_array().unwrap().iter().rev();
    let mut lines =
        events.map(|event| format!("{:>5} min  {}", event["at"].as_i64().unwrap() / 60_000, event["message"]));
    insta::assert_snapshot!(lines.join("\n"));
    assert_eq!(get(&app, "/api/v1/events?kind=node_drained").await.body()["events"].as_array().unwrap().len(), 35);
    assert_eq!(get(&app, "/api/v1/timeline").await.body()["unknown"], json!([]));
}
