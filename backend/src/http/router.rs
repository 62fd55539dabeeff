//! Builds the axum router from the route table, and adds the middleware.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_request_with_state};
use axum::response::Redirect;
use axum::routing::{MethodRouter, any, get};
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;
use tower_http::trace::TraceLayer;

use super::app::App;
use super::caller::{Permission, authorize};
use super::error::{ApiError, ApiResult};
use super::headers::DEFAULT_HEADERS;
use super::route::Route;
use super::same_site::same_site_only;
use super::{assets, parameters, routes};

/// The longest allowed pause while a client sends a request's body.
const BODY_READ_TIMEOUT: Duration = Duration::from_secs(20);

pub fn router(app: Arc<App>) -> Router {
    let enabled = routes::all().into_iter().filter(|route| is_enabled(&app, route));
    let (health_checks, routes): (Vec<_>, Vec<_>) = enabled.partition(Route::is_health_check);

    let hint = if app.auth.is_read_only { "; this server is read-only" } else { "" };
    let not_found = ApiError::new(StatusCode::NOT_FOUND, format!("there is no such route{hint}"));
    let wrong_method =
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not accept that method{hint}"));

    let mut router = Router::new();
    for route in routes {
        router = router.route(route.path, with_middleware(&app, route));
    }
    router = router
        .method_not_allowed_fallback(async move || wrong_method)
        .route("/api/{*rest}", any(async move || not_found))
        .route("/assets/{build}/{name}", get(assets::file))
        .route("/help", get(async || Redirect::temporary("help/tour")))
        .route("/help/{topic}", get(assets::help))
        .fallback(get(assets::page))
        .layer(from_fn_with_state(app.clone(), same_site_only));
    // Health checks come after the same-site layer, because a health checker may use any host name.
    for route in health_checks {
        router = router.route(route.path, with_middleware(&app, route));
    }
    for (name, value) in DEFAULT_HEADERS {
        router = router.layer(SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value)));
    }

    // The span leaves out the query string, which may contain the badge key.
    let span =
        |request: &Request| tracing::debug_span!("request", method = %request.method(), path = request.uri().path());
    let router = router
        .layer(CompressionLayer::new())
        .layer(CatchPanicLayer::new())
        .layer(RequestBodyTimeoutLayer::new(BODY_READ_TIMEOUT))
        .layer(TraceLayer::new_for_http().make_span_with(span).on_failure(()))
        .with_state(app.clone());
    // A router's own layers run after routing, so an outer router has to remove the base path.
    Router::new().fallback_service(router).layer(map_request_with_state(app, strip_base_path))
}

/// A read-only server has no write routes, and has no sign-in unless viewers need one.
fn is_enabled(app: &App, route: &Route) -> bool {
    match route.access.permission {
        Permission::Operator => !app.auth.is_read_only,
        Permission::Viewer => true,
        _ => route.method == Method::GET || app.auth.offers_sign_in(),
    }
}

/// Wraps a route's handler in its checks. They run in this order: permission, query parameters, body size.
fn with_middleware(app: &Arc<App>, route: Route) -> MethodRouter<Arc<App>> {
    let handler = route
        .handler
        .route_layer(DefaultBodyLimit::max(route.body_limit))
        .route_layer(map_request_with_state(route.body_limit, reject_large_body))
        .route_layer(map_request_with_state(Arc::new(route.parameters), parameters::check));
    if route.access.permission == Permission::Public {
        handler
    } else {
        handler.route_layer(from_fn_with_state((app.clone(), route.access), authorize))
    }
}

/// Rejects a body by its `Content-Length`, before reading it. Without that header, `DefaultBodyLimit` applies.
async fn reject_large_body(State(limit): State<usize>, request: Request) -> ApiResult<Request> {
    let length =
        request.headers().get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<usize>().ok());
    match length {
        Some(length) if length > limit => {
            let message = format!("the body has {length} bytes, and this route accepts at most {limit}");
            Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message))
        }
        _ => Ok(request),
    }
}

/// Removes the base path from a request's URI. A request without it is served too, because a proxy may have removed
/// it already, and health checks do not use it.
async fn strip_base_path(State(app): State<Arc<App>>, mut request: Request) -> Request {
    let path_and_query = request.uri().path_and_query().map_or("/", |path_and_query| path_and_query.as_str());
    let rest = path_and_query
        .strip_prefix(&app.config.base_path)
        .filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
    let mut parts = request.uri().clone().into_parts();
    if let Some(rest) = rest.filter(|_| !app.config.base_path.is_empty()) {
        parts.path_and_query = format!("/{}", rest.strip_prefix('/').unwrap_or(rest)).parse().ok();
        if let Ok(uri) = parts.try_into() {
            *request.uri_mut() = uri;
        }
    }
    request
}
