//! The pages, the API and the live socket.

mod assets;
mod auth;
mod config;
mod error;
mod listen;
mod live;
mod openapi;
mod parameters;
mod read_context;
mod routes;
mod strict_json;
#[cfg(test)]
mod tests;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_request_with_state};
use axum::routing::{MethodRouter, any, get};
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::regions::Regions;
use plimsoll_runtime::sign_outs::SignOuts;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;
use tower_http::trace::TraceLayer;

pub use self::auth::{Auth, Keys};
use self::auth::{Permission, same_site};
pub use self::config::ServerConfig;
use self::error::{ApiError, ApiResult};
pub use self::listen::{Tls, serve};
pub use self::live::Streams;
use self::live::hub::Hub;
pub use self::openapi::describe;
use self::routes::Route;
use self::workers::Workers;

/// The longest pause within a request's body.
const BODY_READ_TIMEOUT: Duration = Duration::from_secs(20);

/// A list of the origins that may frame a page follows it.
macro_rules! policy {
    () => {
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors "
    };
}
use policy;

const DEFAULT_HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, concat!(policy!(), "'none'")),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
];

pub struct App {
    pub regions: Regions,
    access: Auth,
    sign_outs: Arc<SignOuts>,
    config: ServerConfig,
    streams: Streams,
    redaction: Redaction,
    plan_options: PlanOptions,
    clock: Clock,
    hub: Arc<Hub>,
    workers: Workers,
}

impl App {
    pub fn new(
        regions: Regions,
        access: Auth,
        config: ServerConfig,
        streams: Streams,
        redaction: Redaction,
        plan_options: PlanOptions,
        clock: Clock,
    ) -> Arc<Self> {
        let store = regions.sign_outs.clone().filter(|_| access.has_persistent_cookies());
        Arc::new(Self {
            sign_outs: SignOuts::start(store, &regions.home().region, clock),
            regions,
            access,
            config,
            streams,
            redaction,
            plan_options,
            clock,
            hub: Arc::default(),
            workers: Workers::default(),
        })
    }
}

pub fn router(app: Arc<App>) -> Router {
    let is_offered = |route: &Route| match route.permission {
        Permission::Operator => !app.access.is_read_only,
        _ => route.method == Method::GET || app.access.offers_sign_in(),
    };
    let (probes, routes): (Vec<_>, Vec<_>) =
        routes::all().into_iter().filter(is_offered).partition(Route::is_health_check);
    let add = |router: Router<_>, route: Route| router.route(route.path, with_middleware(&app, route));
    let hint = if app.access.is_read_only { "; this server is read-only" } else { "" };
    let refuse = |status, why: &str| ApiError::new(status, format!("{why}{hint}"));
    let unknown = refuse(StatusCode::NOT_FOUND, "there is no such route");
    let wrong_method = refuse(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method");

    let router = (routes.into_iter().fold(Router::new(), add))
        .method_not_allowed_fallback(async move || wrong_method)
        .route("/api/{*rest}", any(async move || unknown))
        .route("/assets/{build}/{name}", get(assets::file))
        .fallback(get(assets::page))
        .layer(from_fn_with_state(app.clone(), same_site::same_site_only));
    let with_header = |router: Router<_>, (name, value)| {
        router.layer(SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value)))
    };
    // Without the query, which may hold a badge's key.
    let span =
        |request: &Request| tracing::debug_span!("request", method = %request.method(), path = request.uri().path());
    let router = (DEFAULT_HEADERS.into_iter().fold(probes.into_iter().fold(router, add), with_header))
        .layer(CompressionLayer::new())
        .layer(CatchPanicLayer::new())
        .layer(RequestBodyTimeoutLayer::new(BODY_READ_TIMEOUT))
        .layer(TraceLayer::new_for_http().make_span_with(span).on_failure(()))
        .with_state(app.clone());
    // A layer of the router itself would come after the routing.
    Router::new().fallback_service(router).layer(map_request_with_state(app, config::strip_base_path))
}

fn with_middleware(
    app: &Arc<App>,
    Route { handler, permission, resource, body_limit, parameters, .. }: Route,
) -> MethodRouter<Arc<App>> {
    let handler = (handler.route_layer(DefaultBodyLimit::max(body_limit)))
        .route_layer(map_request_with_state(body_limit, reject_large_body))
        .route_layer(map_request_with_state(Arc::new(parameters), parameters::check));
    if permission == Permission::Nothing {
        handler
    } else {
        handler.route_layer(from_fn_with_state((app.clone(), (permission, resource)), auth::authorize))
    }
}

/// Before any of it is read. One that does not tell its length is cut off at the same limit.
async fn reject_large_body(State(limit): State<usize>, request: Request) -> ApiResult<Request> {
    let length =
        request.headers().get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<usize>().ok());
    match length {
        Some(length) if length > limit => {
            let refusal = format!("the body has {length} bytes, and this route takes at most {limit}");
            Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, refusal))
        }
        _ => Ok(request),
    }
}
