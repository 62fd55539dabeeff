//! Tests of how callers share the planner.

use plimsoll_cluster::fixtures::service;
use plimsoll_engine::plan::{Cancelled, make_plan};
use tokio::sync::oneshot;

use super::*;
use crate::http::workers::{MAX_PLANNER_PAGES, MAX_PLANNER_REQUESTS, MAX_VIEWER_MOVES, WorkerPool};

const PLAN_TEXT: &str = "capacity for autoscaler";

async fn wait_for_text(page: &mut RevisionReceiver, text: &str) {
    let shown = async {
        loop {
            let latest = page.wait_for(Option::is_some).await.unwrap().clone().unwrap();
            if latest.message(None, MessageCompression::Text).await.unwrap().to_text().unwrap().contains(text) {
                break;
            }
            page.changed().await.unwrap();
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(60), shown).await.is_ok(), "the page never showed {text}");
}

async fn get_as_operator(app: &Arc<App>, path: &str) -> Response<Value> {
    let signed_in = send(app, "POST /api/v1/session", &[], &json!({"key": KEY})).await;
    let cookie = signed_in.headers()[header::SET_COOKIE].to_str().unwrap().split(';').next().unwrap();
    send(app, &format!("GET {path}"), &[("cookie", cookie)], &Value::Null).await
}

#[tokio::test]
async fn the_plans_of_viewers_delay_no_other_route_and_no_operator() {
    let app = app(Role::Viewer);
    let worker = app.workers.semaphore(WorkerPool::ViewerPlans).acquire().await.unwrap();
    let mut requests = tokio::task::JoinSet::new();
    for _ in 0..=MAX_PLANNER_REQUESTS {
        let app = app.clone();
        requests.spawn(async move { get(&app, "/api/v1/plan").await.status() });
    }
    assert_eq!(requests.join_next().await.unwrap().unwrap(), 429);
    let others = ["coverage", "view?link=/", "what-if?drain=node-01", "snapshot"].map(|path| format!("/api/v1/{path}"));
    for path in others.iter().map(String::as_str).chain(["/heatmap.svg", "/metrics"]) {
        assert_eq!(get(&app, path).await.status(), 200, "{path}");
    }
    assert_eq!(get_as_operator(&app, "/api/v1/plan").await.status(), 200);
    assert!(requests.try_join_next().is_none());
    drop(worker);
    assert_eq!(requests.join_all().await, [200; MAX_PLANNER_REQUESTS]);
}

#[tokio::test(start_paused = true)]
async fn a_plan_page_over_the_limit_waits_until_another_is_closed() {
    let app = app(Role::Viewer);
    let open = |moves| subscribe(&app, &format!("/rebalance?max_moves={moves}"), Role::Viewer);
    let mut pages = (1..=MAX_PLANNER_PAGES).map(open).collect_vec();
    for page in &mut pages {
        wait_for_text(page, PLAN_TEXT).await;
    }
    let mut late = open(100);
    wait_for_text(&mut late, "The planner is busy").await;
    let unaffected = [
        open(1),
        subscribe(&app, "/rebalance", Role::Viewer),
        subscribe(&app, "/rebalance?max_moves=100", Role::Operator),
    ];
    for mut page in unaffected {
        wait_for_text(&mut page, PLAN_TEXT).await;
    }
    pages.pop();
    wait_for_text(&mut late, PLAN_TEXT).await;
}

#[tokio::test]
async fn only_an_operator_gets_a_plan_of_any_length() {
    let mut cluster = fixtures::cluster([node("a"), node("b")]);
    for number in 0..=MAX_VIEWER_MOVES {
        let mut job = service(&format!("s{number}"), 2, 1);
        job.groups[0].tasks[0].cpu = 1;
        job.groups[0].disk = 1;
        deploy(&mut cluster, job, &["a", "a"]);
    }
    let app = app_with(Role::Viewer, keys(), server_config(), |settings| Regions::simulated(cluster, settings, |_| {}));
    let path = "/api/v1/plan?goal=stacking&max_moves=100000";
    let summary = |plan: Response<Value>| {
        let advises_operator = plan.body()["notes"].to_string().contains("sign in as an operator");
        (plan.body()["moves"].as_array().unwrap().len(), advises_operator)
    };
    assert_eq!(summary(get(&app, path).await), (MAX_VIEWER_MOVES, true));
    assert_eq!(summary(get_as_operator(&app, path).await), (MAX_VIEWER_MOVES + 1, false));
    for (bearer, expected) in [(KEY, (MAX_VIEWER_MOVES + 1, false)), ("of.a.proxy", (MAX_VIEWER_MOVES, true))] {
        let headers = [("authorization", &*format!("Bearer {bearer}"))];
        assert_eq!(summary(send(&app, &format!("GET {path}"), &headers, &Value::Null).await), expected, "{bearer}");
    }
}

#[tokio::test]
async fn a_search_whose_caller_has_left_is_cancelled() {
    let app = app(Role::Viewer);
    let analysis = app.regions.home().region.state().analysis.unwrap();
    let (started, has_started) = oneshot::channel();
    let (left, has_left) = oneshot::channel();
    let (ended, outcome) = oneshot::channel();
    let search = app.workers.run(WorkerPool::ViewerPlans, move |options| {
        started.send(()).unwrap();
        has_left.blocking_recv().unwrap();
        let planned = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| make_plan(&analysis, options)));
        ended.send(planned.is_err_and(|payload| payload.is::<Cancelled>())).unwrap();
    });
    tokio::select! {
        _ = search => panic!("the search did not wait"),
        _ = has_started => {}
    }
    left.send(()).unwrap();
    assert!(outcome.await.unwrap());
    assert_eq!(get(&app, "/api/v1/plan").await.status(), 200);
}
