//! Tests of the real router, backed by the simulator, and the helpers that the other HTTP tests share.

mod access;
mod history;
mod live;
mod maintenance;
mod parameters;
mod planner;
mod sign_outs;
mod supervision;
mod tokens;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::connect_info::MockConnectInfo;
use axum::http::{HeaderName, Method, Request, Response, StatusCode, header};
use itertools::Itertools;
use plimsoll_cluster::fixtures::{self, deploy, eleven_of_twelve, node, system};
use plimsoll_cluster::model::{Cluster, Job, Visibility};
use plimsoll_cluster::redaction::Redaction;
use plimsoll_cluster::snapshot::Snapshot;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_nomad::ServerInfo;
use plimsoll_present::Audience;
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::history::HistorySettings;
use plimsoll_runtime::regions::{RegionSettings, Regions};
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageUrl;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::caller::Permission;
use super::config::BUILD;
use super::live::{MessageCompression, RevisionReceiver, topic};
use super::route::Route;
use super::router::router;
use super::{App, Auth, Keys, ServerConfig, Streams, routes};

const KEY: &str = "the-operator-key";
const BEARER: (&str, &str) = ("authorization", "Bearer the-operator-key");
const WRITES: [&str; 9] = [
    "POST /api/v1/preflight",
    "POST /api/v1/runs",
    "POST /api/v1/runs/x/stop",
    "POST /api/v1/evaluation",
    "POST /api/v1/scheduler",
    "POST /api/v1/maintenance-preflight",
    "POST /api/v1/maintenance",
    "POST /api/v1/maintenance/x",
    "POST /api/v1/nodes/x/return",
];

fn keys() -> Keys {
    let [operator, cookie, badge, metrics] =
        [KEY, "the-cookie-key", "the+badge-key", "the-metrics-key"].map(|key| Some(key.into()));
    Keys { operator, cookie, badge, metrics }
}

fn server_config() -> ServerConfig {
    ServerConfig {
        allowed_hosts: vec!["plimsoll.example".into(), "*.ops.example".into()],
        frame_ancestors: vec!["https://wiki.example".into()],
        ..ServerConfig::default()
    }
}

fn demo(settings: &RegionSettings) -> Regions {
    Regions::simulated(eleven_of_twelve(), settings, |_| {})
}

fn settings(clock: Clock, read_only: bool) -> RegionSettings {
    RegionSettings {
        clock,
        limits: Default::default(),
        read_only,
        resync_interval: Duration::MAX,
        state_namespace: String::new(),
        notify: Default::default(),
        nomad_ui: None,
        history: Some(HistorySettings::in_memory()),
    }
}

fn app_with(
    anonymous_role: Role,
    keys: Keys,
    config: ServerConfig,
    regions: impl FnOnce(&RegionSettings) -> Regions,
) -> Arc<App> {
    let clock = Clock::Since(tokio::time::Instant::now());
    let read_only = anonymous_role == Role::ReadOnly;
    let settings = settings(clock, read_only);
    let auth = Auth::new(anonymous_role, read_only, keys).unwrap();
    App::new(regions(&settings), auth, config, Streams::new(1), Redaction::default(), PlanOptions::default(), clock)
}

fn app(anonymous_role: Role) -> Arc<App> {
    app_with(anonymous_role, keys(), server_config(), demo)
}

/// Sends one request. `line` is a method and a path, such as `GET /metrics`.
async fn send(app: &Arc<App>, line: &str, headers: &[(&str, &str)], body: &Value) -> Response<Value> {
    // The app's background tasks share this thread. Let them run, since a request may finish without yielding.
    tokio::task::yield_now().await;
    let (method, path) = line.split_once(' ').unwrap();
    let mut request = Request::builder().method(method).uri(path).header("content-type", "application/json");
    for (name, value) in [("host", "localhost:4680")].iter().chain(headers) {
        request.headers_mut().unwrap().insert(HeaderName::try_from(*name).unwrap(), value.parse().unwrap());
    }
    let router = router(app.clone()).layer(MockConnectInfo(SocketAddr::from(([127, 0, 0, 1], 1))));
    let (parts, body) = router.oneshot(request.body(Body::from(body.to_string())).unwrap()).await.unwrap().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    Response::from_parts(parts, serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into()))
}

async fn get(app: &Arc<App>, path: &str) -> Response<Value> {
    send(app, &format!("GET {path}"), &[], &Value::Null).await
}

/// A route's method and path, with names from the test cluster in place of its variables.
fn example_request(Route { method, path, .. }: &Route) -> String {
    let names =
        [("{namespace}", "default"), ("{job}", "autoscaler"), ("{*file}", "autoscaler.svg"), ("{name}", "node-12")];
    let filled = names.iter().fold((*path).to_owned(), |path, (variable, name)| path.replace(variable, name));
    format!("{method} {}", filled.replace(['{', '}'], ""))
}

#[tokio::test(start_paused = true)]
async fn the_json_contract() {
    let app = app(Role::Viewer);
    let mut job = get(&app, "/api/v1/coverage/default/autoscaler?region=global").await.into_body();
    job["nodes"].as_array_mut().unwrap().truncate(2);
    let plan = get(&app, "/api/v1/plan").await;
    let what_if = get(&app, "/api/v1/what-if?drain=node-12").await;
    let bodies = [get(&app, "/api/v1/coverage").await.into_body(), job, plan.into_body(), what_if.into_body()];
    insta::assert_snapshot!(serde_json::to_string_pretty(&bodies).unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_json_of_a_move() {
    let mut report =
        get(&app(Role::Viewer), "/api/v1/allocations/cache-0/move?to=node-02&method=start-first").await.into_body();
    report["destinations"].as_array_mut().unwrap().truncate(1);
    insta::assert_snapshot!(serde_json::to_string_pretty(&report).unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_json_of_findings_the_timeline_and_the_scheduler() {
    let app = app(Role::Viewer);
    let mut bodies = Vec::new();
    for path in ["findings", "scheduler?algorithm=spread", "timeline"] {
        bodies.push(get(&app, &format!("/api/v1/{path}")).await.into_body());
    }
    let change = &bodies[1]["proposal"]["change"].clone();
    for query in ["?dry_run=true", "?dry-run=true", "", "?dry_run=true", ""] {
        let response = send(&app, &format!("POST /api/v1/scheduler{query}"), &[BEARER], change).await;
        bodies.push(json!([query, response.status().as_u16(), response.body()]));
    }
    insta::assert_snapshot!(serde_json::to_string_pretty(&bodies).unwrap());
}

#[tokio::test]
async fn a_bad_request_gets_its_cause_as_json() {
    let app = app(Role::Viewer);
    let mut errors = Vec::new();
    let reads = [
        "coverage/shop/cache",
        "coverage/default/none",
        "coverage/%ff/x",
        "coverage?region=mars",
        "runs/x",
        "jobs/default/none",
        "fit?memory=lots",
        "fit?mem=9000",
        "fit?pool=nope",
        "evaluation?node=a",
        "evaluation",
        "evaluation?job=cache",
        "plan?goal=speed",
        "plan?tolerance=NaN",
        "plan?max_moves=-1",
        "plan?max_fence=65",
        "plan?pool=nope",
        "plan?exclude=nope",
        "plan?goals=pack",
        "plan?method=fast",
        "plan?accept=local_mounts",
        "plan?accept=everything",
        "plan?swap=a",
        "what-if",
        "what-if?drain=nope",
        "what-if?node=node-01",
        "what-if?add=2",
        "what-if?where=dc%3Dmars",
        "maintenance/x",
        "maintenance-preview",
        "maintenance-preview?nodes=node-01",
        "findings?kind=stacking",
        "scheduler?algorithm=even",
        "scheduler?memory_oversubscription=on",
        "nodes/none",
        "allocations/none",
        "allocations/cache-",
        "allocations/none/move",
        "allocations/cache-0/move?to=nope",
        "allocations/cache-0/move?method=fast",
        "search",
        "view",
        "x",
    ];
    for line in reads.map(|path| format!("GET /api/v1/{path}")).into_iter().chain(WRITES.map(String::from)) {
        let response = send(&app, &line, &[BEARER], &json!({"format": 1})).await;
        errors.push(format!("{line}: {} {}", response.status().as_u16(), response.body()["error"].as_str().unwrap()));
    }
    insta::assert_snapshot!(errors.join("\n"));
    assert_eq!([get(&app, "/nodes/a").await.status(), get(&app, "/a").await.status()], [200, 404]);
}

#[tokio::test(start_paused = true)]
async fn a_run_accepts_a_pace_and_commands_and_its_result_is_json() {
    let app = app(Role::Viewer);
    let plan = get(&app, "/api/v1/plan").await.into_body();
    let post = async |path: &str| send(&app, &format!("POST /api/v1/{path}"), &[BEARER], &plan).await;
    let mut responses = Vec::new();
    for query in ["parallel=0", "parallel=9", "step=maybe", "speed=1"] {
        responses.push(post(&format!("runs?{query}")).await);
    }
    responses.push(post("preflight?parallel=2").await);
    let id = post("runs?parallel=2").await.body()["id"].as_str().unwrap().to_owned();
    for command in ["resume", "fly", "pause", "pause", "resume", "stop"] {
        responses.push(post(&format!("runs/{id}/{command}")).await);
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let mut run = get(&app, &format!("/api/v1/runs/{id}")).await;
    run.body_mut().as_object_mut().unwrap().retain(|field, _| !["cells", "jobs", "log"].contains(&field.as_str()));
    let responses =
        responses.iter().chain([&run]).map(|response| format!("{} {:#}", response.status().as_u16(), response.body()));
    insta::assert_snapshot!(responses.format("\n").to_string().replace(&id, "ID"));
}

/// A read-only app whose cluster state changes only when the test changes it.
fn app_serving(cluster: Cluster) -> Arc<App> {
    let app = app_with(Role::ReadOnly, keys(), server_config(), |settings| {
        Regions::from_snapshot(Snapshot::of(&Cluster::default(), &Redaction::default(), Timestamp(0)), settings)
    });
    app.regions.home().region.set_cluster(cluster, SyncStatus::Streaming);
    app.regions.home().region.confirm_current();
    app
}

fn subscribe(app: &Arc<App>, link: &str, role: Role) -> RevisionReceiver {
    app.subscribe(topic(&PageUrl::parse(link), Audience::unrestricted(role, Redaction::default())))
}

async fn get_text(app: &Arc<App>, path: &str) -> String {
    get(app, path).await.body().as_str().unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn metrics_report_coverage_reasons_imbalance_and_age() {
    let app = app_serving(eleven_of_twelve());
    tokio::time::advance(Duration::from_secs(7)).await;
    let series = get_text(&app, "/metrics").await;
    let (heap, series): (Vec<_>, Vec<_>) =
        series.lines().filter(|line| !line.starts_with('#')).partition(|line| line.starts_with("plimsoll_heap"));
    assert!(heap[0].strip_prefix("plimsoll_heap_allocated_bytes ").unwrap().parse::<u64>().unwrap() > 100_000);
    insta::assert_snapshot!(series.join("\n"));
}

#[tokio::test]
async fn metrics_keep_the_worst_jobs_and_count_the_rest() {
    let mut cluster = fixtures::cluster([node("n")]);
    (0..600).for_each(|number| deploy(&mut cluster, system(&format!("job-{number}"), 1), &["n"]));
    cluster.put_job(system("z\"\n", 9000));
    let metrics = get_text(&app_serving(cluster), "/metrics").await;
    assert_eq!(metrics.lines().filter(|line| line.starts_with("plimsoll_coverage_covered_nodes")).count(), 500);
    assert!(metrics.contains("plimsoll_coverage_omitted_jobs{region=\"global\"} 101\n"));
    assert!(metrics.contains(r#"nomad_job="z\"\n",reason="memory""#));
}

#[tokio::test]
async fn a_badge_is_green_only_if_the_data_is_current_and_complete() {
    const GREEN: &str = "#1b7a3d";
    let mut complete = fixtures::cluster([node("n")]);
    deploy(&mut complete, system("ops/a/b", 1), &["n"]);
    complete.put_job(Job { stopped: true, ..system("old", 1) });
    let mut partial = complete.clone();
    Arc::make_mut(&mut partial.region_info).visibility = Visibility::Partial;
    let unreachable = SyncStatus::Unreachable { since: None, cause: String::new() };
    let cases = [
        (&complete, SyncStatus::Streaming, "ops/a%2Fb.svg", 200, "ops/a/b: 1/1", true),
        (&complete, SyncStatus::Streaming, "ops/a/b.svg", 200, "ops/a/b: 1/1", true),
        (&complete, SyncStatus::Streaming, "default/old.svg", 200, "old: stopped", false),
        (&complete, unreachable, "ops/a/b.svg", 200, "ops/a/b: stale: 1/1", false),
        (
            &complete,
            SyncStatus::Snapshot { taken_at: Timestamp(0) },
            "ops/a/b.svg",
            200,
            "ops/a/b: snapshot: 1/1",
            false,
        ),
        (&partial, SyncStatus::Streaming, "ops/a/b.svg", 200, "ops/a/b: unknown: 1/1", false),
        (&complete, SyncStatus::Streaming, "ops/a/b.svg?region=mars", 200, "ops/a/b: unknown", false),
        (
            &complete,
            SyncStatus::Streaming,
            "ops/%3Cb%3E%22%26%00.svg",
            404,
            "ops/&lt;b&gt;&quot;&amp;\u{fffd}: unknown",
            false,
        ),
    ];
    for (cluster, sync_status, path, status, title, is_green) in cases {
        let app = app_serving(cluster.clone());
        app.regions.home().region.set_sync_status(sync_status);
        let badge = get(&app, &format!("/badge/{path}")).await;
        let svg = badge.body().as_str().unwrap();
        let shown = svg.split("title>").nth(1).unwrap().trim_end_matches("</");
        assert_eq!((badge.status().as_u16(), shown, svg.contains(GREEN)), (status, title, is_green));
    }
}

#[tokio::test]
async fn heatmap_files_accept_the_page_parameters_and_reject_invalid_values() {
    let app = app_serving(eleven_of_twelve());
    let svg = get_text(&app, "/heatmap.svg?filter=node-12&job=shop/cache&theme=dark&width=400").await;
    let drawn = ["width=\"400\"", "#161D26", "node-12", "×3", "1 of 12 nodes matches the filter."];
    assert!(drawn.iter().all(|part| svg.contains(part)) && !svg.contains("node-11"), "{svg}");

    let queries = [
        "metric=heat",
        "group=rack",
        "sort=up",
        "view=3d",
        "job=none",
        "filter=memory%3Efull",
        "width=9",
        "theme=pink",
    ];
    let mut responses = vec![get_text(&app, "/heatmap.csv?view=jobs&filter=node-1&sort=highest").await];
    for query in queries {
        let response = get(&app, &format!("/heatmap.svg?{query}")).await;
        responses.push(format!(
            "{query}: {} {}",
            response.status().as_u16(),
            response.body()["error"].as_str().unwrap()
        ));
    }
    insta::assert_snapshot!(responses.join("\n").replace(['\r', '\u{feff}'], ""));
}

#[tokio::test]
async fn an_asset_is_cached_for_a_year_and_uses_the_smallest_accepted_encoding() {
    let app = app(Role::Viewer);
    let line = format!("GET /assets/{BUILD}/app.css");
    for (accepted, encoding) in [("gzip, br", Some("br")), ("br;q=0, GZIP", Some("gzip")), ("identity", None)] {
        let response = send(&app, &line, &[("accept-encoding", accepted)], &Value::Null).await;
        assert_eq!(response.headers().get("content-encoding").map(|value| value.to_str().unwrap()), encoding);
        assert_eq!(response.headers()["cache-control"], "public, max-age=31536000, immutable");
    }
    assert!(get_text(&app, &format!("/assets/{BUILD}/app.css")).await.contains(":root"));
    assert_eq!(get(&app, "/assets/older/app.css").await.status(), StatusCode::NOT_FOUND);
}
