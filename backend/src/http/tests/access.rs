//! Tests of authentication, cross-site protection and request limits. Real Nomad tokens are tested end to end.

use super::*;

/// Calls each write route. Returns the statuses, and whether any run exists afterwards.
async fn try_writes(app: &Arc<App>, headers: &[(&str, &str)]) -> (Vec<u16>, bool) {
    let plan = get(app, "/api/v1/plan").await.into_body();
    let mut statuses = Vec::new();
    for line in WRITES {
        statuses.push(send(app, line, headers, &plan).await.status().as_u16());
    }
    (statuses, get(app, "/api/v1/runs").await.body()["runs"] != json!([]))
}

async fn sign_in(app: &Arc<App>, key: &str, headers: &[(&str, &str)]) -> Response<Value> {
    send(app, "POST /api/v1/session", headers, &json!({"key": key})).await
}

fn set_cookie(response: &Response<Value>) -> &str {
    response.headers()[header::SET_COOKIE].to_str().unwrap()
}

#[tokio::test]
async fn only_an_embedded_page_can_be_framed_and_it_offers_no_write() {
    let app = app(Role::Guest);
    let frame_ancestors = async |path| {
        let page = get(&app, path).await;
        page.headers()[header::CONTENT_SECURITY_POLICY]
            .to_str()
            .unwrap()
            .split("frame-ancestors ")
            .nth(1)
            .unwrap()
            .to_owned()
    };
    let allowed = [
        frame_ancestors("/rebalance?embed=1").await,
        frame_ancestors("/rebalance").await,
        frame_ancestors("/?embed=0").await,
    ];
    assert_eq!(allowed, ["https://wiki.example", "'none'", "'none'"]);
    let role = async |link| {
        get(&app, &format!("/api/v1/view?link={link}")).await.body()[0]["whole"]["view"]["frame"]["role"].clone()
    };
    assert_eq!([role("/%3Fembed%3D1").await, role("/").await], ["read_only", "guest"]);
}

#[tokio::test]
async fn only_an_operator_writes() {
    let app = app(Role::Viewer);
    for headers in [
        &[][..],
        &[("authorization", "Bearer guess")],
        &[("cookie", r#"plimsoll_session={"name":"me","until":99999999}"#)],
    ] {
        assert_eq!(try_writes(&app, headers).await, (vec![401; WRITES.len()], false));
    }
    assert_eq!(try_writes(&app, &[BEARER]).await, (vec![200, 201, 404, 422, 422, 422, 422, 422, 409], true));
}

#[tokio::test]
async fn read_only_has_no_write_routes_even_for_the_key() {
    let app = app(Role::ReadOnly);
    assert_eq!(try_writes(&app, &[BEARER]).await, (vec![404, 405, 404, 405, 405, 404, 405, 405, 404], false));
    assert_eq!(sign_in(&app, KEY, &[]).await.status(), 405);
}

#[tokio::test]
async fn other_origins_and_unknown_host_names_are_refused() {
    let app = app(Role::Viewer);
    let foreign = [
        ("origin", "http://evil.example"),
        ("origin", "http://localhost:8080"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
        ("host", "rebound.example:4680"),
    ];
    for header in foreign {
        assert_eq!(try_writes(&app, &[BEARER, header]).await, (vec![403; WRITES.len()], false), "{header:?}");
        assert_eq!(
            send(&app, "GET /api/v1/live?link=/", &[("upgrade", "websocket"), header], &Value::Null).await.status(),
            403
        );
    }
    assert_eq!(send(&app, "GET /api/v1/coverage", &[foreign[4]], &Value::Null).await.status(), 403);
    assert_eq!(send(&app, "GET /readyz", &[foreign[4]], &Value::Null).await.status(), 200);
    for (host, status) in [("A.Ops.example", 200), ("ops.example", 403), ("loops.example", 403)] {
        assert_eq!(
            send(&app, "GET /api/v1/coverage", &[("host", host)], &Value::Null).await.status(),
            status,
            "{host}"
        );
    }
    let own = [BEARER, ("host", "plimsoll.example"), ("origin", "https://plimsoll.example")];
    assert_eq!(try_writes(&app, &own).await, (vec![200, 201, 404, 422, 422, 422, 422, 422, 409], true));
}

#[tokio::test(start_paused = true)]
async fn a_sign_in_is_valid_on_replicas_with_the_same_keys_until_it_expires() {
    let signed = sign_in(&app(Role::Viewer), KEY, &[("origin", "https://localhost:4680")]).await;
    let (cookie, attributes) = set_cookie(&signed).split_once("; ").unwrap();
    assert_eq!(attributes, "HttpOnly; SameSite=Strict; Secure; Path=/; Max-Age=43200");

    let role = async |key: &str, cookie_key: &str, hours: u64| {
        let keys = Keys { operator: Some(key.into()), cookie: Some(cookie_key.into()), ..Keys::default() };
        let replica = app_with(Role::Viewer, keys, server_config(), |settings| {
            Regions::simulated(Cluster::default(), settings, |_| {})
        });
        tokio::time::advance(Duration::from_secs(hours * 3_600)).await;
        send(&replica, "GET /api/v1/session", &[("cookie", cookie)], &Value::Null).await.body()["role"].clone()
    };
    assert_eq!(role(KEY, "the-cookie-key", 11).await, "operator");
    assert_eq!(
        [
            role(KEY, "the-cookie-key", 13).await,
            role(KEY, "other", 0).await,
            role("rotated", "the-cookie-key", 0).await
        ],
        ["viewer"; 3]
    );
}

#[tokio::test(start_paused = true)]
async fn failed_sign_ins_are_rate_limited() {
    let app = app(Role::Viewer);
    // A repeated wrong credential counts only once.
    for number in [0; 20].into_iter().chain(1..10) {
        assert_eq!(sign_in(&app, &format!("guess-{number}"), &[]).await.status(), 401);
    }
    assert_eq!(sign_in(&app, KEY, &[]).await.status(), 429);
    tokio::time::advance(Duration::from_secs(61)).await;
    assert_eq!(sign_in(&app, KEY, &[]).await.status(), 204);
}

#[tokio::test]
async fn every_route_answers_each_caller_without_a_token_as_it_should() {
    let callers = [
        ("stranger", &[][..]),
        ("badge", &[("authorization", "Bearer the+badge-key")]),
        ("metrics", &[("authorization", "bearer the-metrics-key")]),
        ("operator", &[BEARER]),
    ];
    let mut table = Vec::new();
    for route in routes::all() {
        let app = app(Role::Unauthenticated);
        let mut allowed = Vec::new();
        let line = example_request(&route).replace("/view", "/view?link=/");
        for (name, headers) in callers {
            let response = send(&app, &line, headers, &Value::Null).await;
            let reveals_data =
                ["node-12", "shop/cache", "global"].iter().any(|word| response.body().to_string().contains(word));
            assert!(
                !reveals_data || (response.status() != 401 && name != "stranger"),
                "{line} as {name}: {}",
                response.body()
            );
            allowed.extend((response.status() != 401).then_some(name));
        }
        table.push(format!("{} {}: {}", route.method, route.path, allowed.join(" ")));
    }
    insta::assert_snapshot!(table.join("\n"));
}

#[tokio::test]
async fn only_a_badge_accepts_its_key_in_the_url_and_wrong_keys_lock_nobody_out() {
    let app = app(Role::Unauthenticated);
    for path in ["/metrics?key=the-metrics-key", "/api/v1/coverage?key=the-operator-key"] {
        assert_eq!(get(&app, path).await.status(), 401);
    }
    for _ in 0..20 {
        let badge = get(&app, "/badge/default/autoscaler.svg?key=the-operator-key").await;
        assert!(badge.status() == 401 && badge.body().as_str().unwrap().contains("autoscaler: sign in"));
    }
    assert!(get_text(&app, "/badge/default/autoscaler.svg?key=the+badge-key").await.contains("11/12"));
    assert_eq!(sign_in(&app, KEY, &[]).await.status(), 204);
}

#[tokio::test]
async fn a_bearer_token_added_by_a_proxy_does_not_block_pages() {
    let foreign = [("authorization", "Bearer eyJhbGciOi.of.a-proxy")];
    assert_eq!(send(&app(Role::Viewer), "GET /api/v1/coverage", &foreign, &Value::Null).await.status(), 200);
    let view = send(&app(Role::Unauthenticated), "GET /api/v1/view?link=/", &foreign, &Value::Null).await;
    assert_eq!(view.body()[0]["whole"]["view"]["page"]["sign_in"]["headline"], "Sign in to see this page");
}

#[tokio::test]
async fn behind_a_trusted_proxy_each_client_has_its_own_rate_limit() {
    for (trusted_proxies, other) in [(vec!["127.0.0.0/8".parse().unwrap()], 204), (Vec::new(), 429)] {
        let app = app_with(Role::Viewer, keys(), ServerConfig { trusted_proxies, ..server_config() }, demo);
        for number in 0..10 {
            // The caller can forge every entry before the one that the proxy adds.
            let chain = format!("192.0.2.{number}, 2001:db8::{number}");
            assert_eq!(sign_in(&app, &chain, &[("x-forwarded-for", &chain)]).await.status(), 401);
        }
        assert_eq!(sign_in(&app, KEY, &[("x-forwarded-for", "2001:db8::99")]).await.status(), 429);
        assert_eq!(sign_in(&app, KEY, &[("x-forwarded-for", "192.0.2.1")]).await.status(), other);
    }
}

#[tokio::test]
async fn a_public_url_sets_the_host_the_origin_the_base_path_and_a_secure_cookie() {
    let public_url = Some("https://ops.example/tools/p".parse().unwrap());
    let app = app_with(
        Role::Viewer,
        keys(),
        ServerConfig { base_path: "/tools/p".into(), public_url, ..ServerConfig::default() },
        demo,
    );
    let post = async |header| send(&app, "POST /tools/p/api/v1/session", &[header], &json!({"key": KEY})).await;
    assert!(set_cookie(&post(("host", "ops.example")).await).contains("; Secure; Path=/tools/p/;"));
    assert_eq!(post(("origin", "https://ops.example")).await.status(), 204);
    assert_eq!(post(("origin", "http://ops.example")).await.status(), 403);
    for path in ["/tools/p", "/tools/p?region=global", "/tools/p/coverage", "/coverage"] {
        let page = get(&app, path).await;
        assert!(page.status() == 200 && page.body().as_str().unwrap().contains(r#"href="/tools/p/assets/"#), "{path}");
    }
    assert_eq!(get(&app, "/tools/placement").await.status(), 404);
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_with_or_without_content_length() {
    let app = app(Role::Viewer);
    let with_length = send(&app, "POST /api/v1/runs", &[BEARER, ("content-length", "9000000")], &Value::Null).await;
    assert_eq!(with_length.body()["error"], "the body has 9000000 bytes, and this route accepts at most 8388608");
    assert_eq!([with_length.status(), sign_in(&app, &"k".repeat(5_000), &[]).await.status()], [413, 413]);
}
