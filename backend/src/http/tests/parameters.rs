//! Tests that no route ignores a parameter that the caller relies on. They walk the route table.

use super::*;

async fn expect_bad_request(app: &Arc<App>, line: &str, body: &Value) -> String {
    let response = send(app, line, &[BEARER], body).await;
    assert_eq!(response.status(), 400, "{line}: {}", response.body());
    response.body()["error"].as_str().unwrap().to_owned()
}

#[tokio::test(start_paused = true)]
async fn every_route_refuses_a_query_that_would_pick_the_wrong_region_or_namespace() {
    let app = app(Role::Viewer);
    let queries = [
        ("regoin=eu", "no parameter regoin"),
        ("Region=eu", "no parameter Region"),
        ("namespce=shop", "no parameter namespce"),
        ("region=global&region=eu", "region is given with different values"),
        ("namespace=default&namespace=shop", "parameter namespace"),
    ];
    for (route, (query, cause)) in routes::all().iter().cartesian_product(queries) {
        let line = format!("{}?{query}", example_request(route));
        assert!(expect_bad_request(&app, &line, &Value::Null).await.contains(cause), "{line}");
    }
    for route in routes::all().iter().filter(|route| !route.parameters.accepts("namespace")) {
        expect_bad_request(&app, &format!("{}?namespace=shop", example_request(route)), &Value::Null).await;
    }
    expect_bad_request(&app, "GET /api/v1/view?region=eu&link=/%3Fregion%3Dglobal", &Value::Null).await;
    expect_bad_request(&app, "GET /readyz?region=eu", &Value::Null).await;
    let cookie = send(&app, "POST /api/v1/session", &[], &json!({"key": KEY})).await.headers()["set-cookie"].clone();
    let session =
        send(&app, "GET /api/v1/session?region=eu", &[("cookie", cookie.to_str().unwrap())], &Value::Null).await;
    assert_eq!(session.status(), 404);
    assert!(get(&app, "/api/v1/view?region=eu&link=/").await.body().to_string().contains("There is no region eu"));
}

#[tokio::test(start_paused = true)]
async fn every_write_refuses_an_unknown_empty_or_contradictory_parameter_and_does_nothing() {
    let app = app(Role::Viewer);
    let plan = get(&app, "/api/v1/plan").await.into_body();
    for route in routes::all().iter().filter(|route| route.method != Method::GET) {
        let names = route.parameters.accepted.iter().map(|parameter| parameter.name.as_str()).collect_vec();
        let unknown = ["dry_run", "embed", "_"].into_iter().filter(|name| !names.contains(name));
        let queries = (unknown.map(|name| format!("{name}=true")))
            .chain(names.iter().chain(&["region"]).map(|name| format!("{name}=")))
            .chain(
                names
                    .iter()
                    .filter(|name| **name != "drain")
                    .map(|name| format!("{name}=true&{}=false", name.replace('_', "-"))),
            );
        for query in queries {
            assert!(
                expect_bad_request(&app, &format!("{}?{query}", example_request(route)), &plan)
                    .await
                    .contains("parameter")
            );
        }
    }
    let mut with_dry_run = plan.clone();
    with_dry_run["dry_run"] = json!(true);
    assert!(expect_bad_request(&app, "POST /api/v1/runs", &with_dry_run).await.contains("unknown field, dry_run"));
    assert_eq!(get(&app, "/api/v1/runs").await.body()["runs"], json!([]));

    let started = send(&app, "POST /api/v1/runs?step=true&region=global", &[BEARER], &plan).await;
    let run = format!("/api/v1/runs/{}", started.body()["id"].as_str().unwrap());
    expect_bad_request(&app, &format!("POST {run}/stop?dry_run=true"), &Value::Null).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(get(&app, &run).await.body()["summary"]["outcome"], Value::Null);
}

#[tokio::test(start_paused = true)]
async fn harmless_parameters_are_accepted_by_reads() {
    let app = app(Role::Viewer);
    for route in routes::all().iter().filter(|route| route.method == Method::GET) {
        let plain = example_request(route);
        let line = format!("{}?region=global&embed=1&scope=all&_=1", example_request(route));
        let status = async |line| send(&app, line, &[], &Value::Null).await.status();
        assert_eq!(status(&line).await, status(&plain).await, "{line}");
    }
    for path in [
        "/api/v1/plan?goal=coverage&goal=stacking&max-moves=3&region=&pool=",
        "/api/v1/what-if?drain=node-01&drain=node-02&region=global&region=global",
        "/heatmap.svg?v=2&utm_source=wiki",
        "/badge/default/autoscaler.svg?cacheSeconds=60",
        "/healthz?probe=1",
        "/coverage?utm_source=chat&reason=alert&version=2",
        "/rebalance?namespace=shop",
        "/jobs/shop/cache?namespace=shop",
    ] {
        assert_eq!(get(&app, path).await.status(), 200, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_page_shows_the_error_in_its_url_instead_of_other_data() {
    let app = app(Role::Viewer);
    for (url, cause) in [
        ("/coverage?regoin=eu", "There is no parameter regoin; did you mean region?"),
        ("/?scope=all&amp;region=eu", "There is no parameter amp;region; did you mean region?"),
        ("/rebalance?namespce=shop", "There is no parameter namespce; did you mean namespace?"),
        ("/?region=global&region=eu", "The parameter region is given with different values; keep only one."),
        ("/jobs/shop/cache?namespace=web", "The parameter namespace has no effect on this URL; remove it."),
    ] {
        assert_eq!(get(&app, url).await.status(), 400);
        // Request the view as the browser would.
        let link = PageUrl::parse(url).subscription_key().to_string();
        let view = get(&app, &format!("/api/v1/view?link={}", plimsoll_shared::text::url_encode(&link))).await;
        assert_eq!(view.body()[0]["whole"]["view"]["page"]["blank"]["detail"], cause);
    }
}
