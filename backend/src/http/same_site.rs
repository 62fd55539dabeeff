//! The middleware that rejects cross-site writes, cross-site WebSockets and unknown host names (DNS rebinding).

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;

use super::app::App;
use super::error::{ApiError, ApiResult};

pub async fn same_site_only(State(app): State<Arc<App>>, request: Request, next: Next) -> ApiResult<Response> {
    let headers = request.headers();
    // HTTP/2 sends the host in the URI instead of a header.
    let host = request.uri().authority().map(Authority::as_str).or(header_text(headers, header::HOST.as_str()));
    if host.is_some_and(|host| !app.config.allows_host(host)) {
        return Err(ApiError::forbidden(
            "this server does not accept that host name; start it with --public-url or --allow-host",
        ));
    }
    // A browser always sends the origin of a write or a WebSocket, so a request without one comes from a script.
    let is_same_origin = match (header_text(headers, "sec-fetch-site"), header_text(headers, header::ORIGIN.as_str())) {
        (Some(site), _) => site == "same-origin",
        (None, origin) => origin.is_none_or(|origin| app.config.is_own_origin(origin, host)),
    };
    if !is_same_origin && (!request.method().is_safe() || headers.contains_key(header::UPGRADE)) {
        return Err(ApiError::forbidden(
            "a request from another site is refused; open Plimsoll's own page, or check --public-url",
        ));
    }
    Ok(next.run(request).await)
}

/// A header's value. A value that is not valid text is returned as empty, which every check rejects.
fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
