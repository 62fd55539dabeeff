//! `GET /api/v1/snapshot`: downloads the mirror's cluster state.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use tokio::sync::OwnedSemaphorePermit;

use crate::http::app::App;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::read_context::ReadContext;

/// A response body that holds its download permit until it has been sent, however slowly the client reads.
struct Download {
    json: Vec<u8>,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Download {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

pub async fn snapshot(
    State(app): State<Arc<App>>,
    Caller { audience, .. }: Caller,
    context: ReadContext,
) -> ApiResult<impl IntoResponse> {
    let busy = "other snapshots are being downloaded; try again soon, or run plimsoll snapshot";
    let permit = app.workers.try_reserve_download().ok_or(ApiError::new(StatusCode::TOO_MANY_REQUESTS, busy))?;
    let json = context.compute_on_planner(move |presenter| {
        let snapshot = presenter.snapshot(&audience).map_err(ApiError::forbidden)?;
        serde_json::to_vec(&snapshot).map_err(ApiError::internal)
    });
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        Bytes::from_owner(Download { json: json.await?, _permit: permit }),
    ))
}
