//! The pages, the API and the live socket.

mod access;
mod assets;
mod badge;
mod error;
mod guard;
mod heatmap;
mod hub;
mod lanes;
mod live;
mod metrics;
mod question;
mod reads;
mod session;
#[cfg(test)]
mod tests;
mod writes;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::routing::{any, get, post};
use plimsoll_shared::plan::Options;
use plimsoll_shared::present::Redaction;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::CompressionLayer;
use tower_http::set_header::SetResponseHeaderLayer;
use tower_http::trace::TraceLayer;

pub use self::access::Access;
use self::error::ApiError;
pub use self::guard::{Hosts, Sites};
use self::hub::Hub;
use self::lanes::Lanes;
use crate::clock::Clock;
use crate::regions::Regions;

/// A list of the origins that may frame a page follows it.
macro_rules! policy {
    () => {
        "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors "
    };
}
use policy;

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, concat!(policy!(), "'none'")),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct App {
    pub regions: Regions,
    access: Access,
    sites: Sites,
    redaction: Redaction,
    planning: Options,
    clock: Clock,
    hub: Hub,
    lanes: Lanes,
}

impl App {
    pub fn new(
        regions: Regions,
        access: Access,
        sites: Sites,
        redaction: Redaction,
        planning: Options,
        clock: Clock,
    ) -> Arc<Self> {
        Arc::new(Self {
            regions,
            access,
            sites,
            redaction,
            planning,
            clock,
            hub: Hub::default(),
            lanes: Lanes::default(),
        })
    }
}

pub fn router(app: Arc<App>) -> Router {
    let mut api = Router::new()
        .route("/coverage", get(reads::coverage))
        .route("/coverage/{namespace}/{job}", get(reads::job_coverage))
        .route("/jobs/{namespace}/{job}", get(reads::job_fit))
        .route("/nodes/{name}", get(reads::node))
        .route("/allocations/{id}", get(reads::alloc))
        .route("/search", get(reads::search))
        .route("/fit", get(reads::wish_fit))
        .route("/evaluation", get(reads::evaluation))
        .route("/what-if", get(reads::what_if))
        .route("/plan", get(reads::plan))
        .route("/findings", get(reads::findings))
        .route("/timeline", get(reads::timeline))
        .route("/scheduler", get(reads::scheduler))
        .route("/runs", get(reads::runs))
        .route("/runs/{id}", get(reads::run))
        .route("/view", get(live::once))
        .route("/live", any(live::socket));
    if !app.access.is_read_only() {
        api = api
            .route("/runs", post(writes::start))
            .route("/runs/{id}/{order}", post(writes::order))
            .route("/preflight", post(writes::preflight))
            .route("/evaluation", post(writes::evaluate))
            .route("/scheduler", post(writes::configure))
            .route("/session", post(session::sign_in).delete(session::sign_out));
    }
    let hint = if app.access.is_read_only() { "; this server is read-only" } else { "" };
    let api = api
        .fallback(move || async move { ApiError::new(StatusCode::NOT_FOUND, format!("there is no such route{hint}")) })
        .method_not_allowed_fallback(move || async move {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route does not take that method{hint}"))
        });

    let router = Router::new()
        .nest("/api/v1", api)
        .route("/metrics", get(metrics::metrics))
        .route("/heatmap.svg", get(heatmap::svg))
        .route("/heatmap.csv", get(heatmap::csv))
        .route("/badge/{namespace}/{*file}", get(badge::badge))
        .route("/assets/{build}/{name}", get(assets::file))
        .fallback(get(assets::page))
        .layer(axum::middleware::from_fn_with_state(app.clone(), guard::same_site_only))
        // A health check comes under whatever name its prober uses.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(reads::ready));
    let with_header = |router: Router<_>, (name, value)| {
        router.layer(SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value)))
    };
    HEADERS
        .into_iter()
        .fold(router, with_header)
        .layer(CompressionLayer::new())
        .layer(CatchPanicLayer::new())
        .layer(TraceLayer::new_for_http().on_failure(()))
        .with_state(app)
}
