//! The pages, the API and the live socket.

mod assets;
mod auth;
mod error;
mod lanes;
mod listen;
mod live;
mod openapi;
mod parameters;
mod previewed;
mod question;
mod routes;
mod site;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::{from_fn_with_state, map_request_with_state};
use axum::routing::{MethodRouter, any, get};
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::Options;
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::regions::Regions;
use plimsoll_runtime::sign_outs::SignOuts;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::timeout::RequestBodyTimeoutLayer;
use tower_http::trace::TraceLayer;

pub use self::auth::{Access, Keys};
use self::auth::{Need, guard};
use self::error::{ApiError, ApiResult};
use self::lanes::Lanes;
pub use self::listen::{Tls, serve};
pub use self::live::Streams;
use self::live::hub::Hub;
pub use self::openapi::describe;
use self::routes::Route;
pub use self::site::Site;

/// The longest pause within a request's body.
const BODY: Duration = Duration::from_secs(20);

/// A list of the origins that may frame a page follows it.
macro_rules! policy {
    () => {
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors "
    };
}
use policy;

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, concat!(policy!(), "'none'")),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
];

pub struct App {
    pub regions: Regions,
    access: Access,
    sign_outs: Arc<SignOuts>,
    site: Site,
    streams: Streams,
    redaction: Redaction,
    planning: Options,
    clock: Clock,
    hub: Arc<Hub>,
    lanes: Lanes,
}

impl App {
    pub fn new(
        regions: Regions,
        access: Access,
        site: Site,
        streams: Streams,
        redaction: Redaction,
        planning: Options,
        clock: Clock,
    ) -> Arc<Self> {
        let store = regions.sign_outs.clone().filter(|_| access.has_lasting_cookies());
        Arc::new(Self {
            sign_outs: SignOuts::start(store, &regions.home().region, clock),
            regions,
            access,
            site,
            streams,
            redaction,
            planning,
            clock,
            hub: Arc::default(),
            lanes: Lanes::default(),
        })
    }
}

pub fn router(app: Arc<App>) -> Router {
    let is_offered = |route: &Route| match route.need {
        Need::Operator => !app.access.is_read_only,
        _ => route.method == Method::GET || app.access.has_sign_in(),
    };
    let (probes, routes): (Vec<_>, Vec<_>) = routes::all().into_iter().filter(is_offered).partition(Route::is_a_probe);
    let add = |router: Router<_>, route: Route| router.route(route.path, guarded(&app, route));
    let hint = if app.access.is_read_only { "; this server is read-only" } else { "" };
    let refuse = |status, why: &str| ApiError::new(status, format!("{why}{hint}"));
    let unknown = refuse(StatusCode::NOT_FOUND, "there is no such route");
    let wrong_method = refuse(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method");

    let router = (routes.into_iter().fold(Router::new(), add))
        .method_not_allowed_fallback(async move || wrong_method)
        .route("/api/{*rest}", any(async move || unknown))
        .route("/assets/{build}/{name}", get(assets::file))
        .fallback(get(assets::page))
        .layer(from_fn_with_state(app.clone(), guard::same_site_only));
    let with_header = |router: Router<_>, (name, value)| {
        router.layer(SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value)))
    };
    // Without the query, which may hold a badge's key.
    let span =
        |request: &Request| tracing::debug_span!("request", method = %request.method(), path = request.uri().path());
    let router = (HEADERS.into_iter().fold(probes.into_iter().fold(router, add), with_header))
        .layer(CompressionLayer::new())
        .layer(CatchPanicLayer::new())
        .layer(RequestBodyTimeoutLayer::new(BODY))
        .layer(TraceLayer::new_for_http().make_span_with(span).on_failure(()))
        .with_state(app.clone());
    // A layer of the router itself would come after the routing.
    Router::new().fallback_service(router).layer(map_request_with_state(app, site::strip_base_path))
}

fn guarded(
    app: &Arc<App>,
    Route { handler, need, resource, body_limit, parameters, .. }: Route,
) -> MethodRouter<Arc<App>> {
    let handler = (handler.route_layer(DefaultBodyLimit::max(body_limit)))
        .route_layer(map_request_with_state(body_limit, refuse_a_large_body))
        .route_layer(map_request_with_state(Arc::new(parameters), parameters::check));
    if need == Need::Nothing {
        handler
    } else {
        handler.route_layer(from_fn_with_state((app.clone(), (need, resource)), auth::admit))
    }
}

/// Before any of it is read. One that does not tell its length is cut off at the same limit.
async fn refuse_a_large_body(State(limit): State<usize>, request: Request) -> ApiResult<Request> {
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
