//! Signing in and out.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use plimsoll_shared::view::Credential;

use super::error::{ApiError, ApiResult};
use super::{Access, App};

pub async fn sign_in(
    State(app): State<Arc<App>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    body: Result<Json<Credential>, JsonRejection>,
) -> ApiResult<impl IntoResponse> {
    // The parser's own message could quote the key.
    let Json(credential) = body.map_err(|bad| ApiError::new(bad.status(), r#"send JSON of the form {"key": "…"}"#))?;
    let secure = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
    let cookie = app.access.sign_in(&credential, peer.ip(), secure, app.clock.now())?;
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie)]))
}

pub async fn sign_out() -> impl IntoResponse {
    (StatusCode::NO_CONTENT, [(header::SET_COOKIE, Access::sign_out())])
}
